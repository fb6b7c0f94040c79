"""A tiny random model, and `frit chat` and `frit serve` as processes."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import openai
from safetensors.numpy import save_file

import frit
from tokenizer_families import oracle, write_folder

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
# The tiny model takes minutes to fill this, so a sequence with no limit is as good as endless.
CONTEXT = 200_000


def write_tokenizer(folder: Path, template: str | None, family: str = "smollm") -> Path:
    path = write_folder(family, folder) / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"chat_template": template}))
    return folder


def write_model(folder: Path, template: str | None = CHATML, damaged: bool = False) -> Path:
    """A Llama whose likeliest token is never a special one."""
    vocabulary, width = oracle("smollm").get_vocab_size(), 64
    config = {"model_type": "llama", "vocab_size": vocabulary, "max_position_embeddings": CONTEXT}
    config |= {"hidden_size": width, "intermediate_size": width, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 2, "num_key_value_heads": 2, "tie_word_embeddings": False}
    generator = np.random.default_rng(0)
    layer = "model.layers.0"
    matrices = {"model.embed_tokens": vocabulary, "lm_head": vocabulary}
    matrices |= {f"{layer}.self_attn.{name}_proj": width for name in "qkvo"}
    matrices |= {f"{layer}.mlp.{name}_proj": width for name in ("gate", "up", "down")}
    weights: dict[str, Any] = {
        name: generator.standard_normal((rows, width), np.float32) / 4
        for name, rows in matrices.items()
    }
    weights["lm_head"][list(oracle("smollm").get_added_tokens_decoder())] = 0
    for name in "model.norm", f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm":
        weights[name] = np.full(width, np.nan if damaged else 1, np.float32)
    write_tokenizer(folder, template)
    (folder / "config.json").write_text(json.dumps(config))
    save_file({f"{name}.weight": w for name, w in weights.items()}, folder / "model.safetensors")
    return folder


def user(content: Any) -> list[Any]:
    return [{"role": "user", "content": content}]


def start(*arguments: object, env: Mapping[str, str] | None = None, **options: Any) -> Any:
    package = {"PYTHONPATH": str(Path(frit.__file__).parents[1]), "FRIT_DEVICE": "cpu"}
    pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-m", "frit", *map(str, arguments)],
        env={"FRIT_THREADS": "1", **os.environ, **package, **(env or {})},
        encoding="utf-8",
        **pipes | options,
    )


def run(*arguments: object, lines: str = "", **options: Any) -> tuple[int, str, str]:
    """The exit status, standard output and standard error."""
    process = start(*arguments, **options)
    try:
        output, errors = process.communicate(lines, timeout=300)
    finally:
        process.kill()
    return process.returncode, output, errors


def wait_until(is_done: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server:
    def __init__(self, process: Any, key: str | None) -> None:
        self.process, self.log = process, ""
        while not (match := re.search(r"serving (.*) at (http://127.0.0.1:(\d+)/v1)", self.log)):
            self.log += (line := process.stderr.readline())
            assert line, self.log
        self.name, self.port = match[1], int(match[3])
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.client = openai.OpenAI(base_url=match[2], api_key=key or "none", max_retries=0)

    def send(self, path: str, body: Any = None, **headers: str) -> http.client.HTTPConnection:
        """A dict is sent as JSON with the model's name, and an iterator in chunks."""
        if isinstance(body, dict):
            body = json.dumps({"model": self.name} | body)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request("GET" if body is None else "POST", path, body, self.headers | headers)
        return connection

    def ask(self, path: str, body: Any = None, **headers: str) -> tuple[int, Any]:
        with contextlib.closing(self.send(path, body, **headers)) as connection:
            response = connection.getresponse()
            return response.status, json.load(response)

    def health(self) -> Any:
        return self.ask("/health")[1]

    def wait_for(self, **counts: int) -> None:
        wait_until(lambda: counts.items() <= self.health().items())

    def chat(self, content: Any, **options: Any) -> Any:
        options = {"max_tokens": 12, "temperature": 0} | options
        return self.client.chat.completions.create(
            model=self.name, messages=user(content), **options
        )

    def complete(self, prompt: Any, **options: Any) -> Any:
        options = {"temperature": 0} | options
        return self.client.completions.create(model=self.name, prompt=prompt, **options)


@contextlib.contextmanager
def serving(
    model: object, *arguments: object, key: str | None = None, **options: Any
) -> Iterator[Server]:
    keys = ["--api-key", key] if key else []
    with start("serve", model, "--port", 0, *keys, *arguments, **options) as process:
        try:
            yield Server(process, key)
        finally:
            process.kill()
