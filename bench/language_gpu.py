"""Times language models of published shapes on an NVIDIA GPU, beside its bandwidth and PyTorch."""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import transformers

from language_models import CONTEXT, SHAPES, Shape, write_model

FRIT = Path(__file__).resolve().parents[1] / "build/bin/frit"
SMALL, LARGE = SHAPES
PROMPT = 2048
# The shape, the type of the weights, and the options of `frit bench`.
CASES = {
    "one sequence": (SMALL, "BF16", f"--prompt {PROMPT}"),
    "32,768 tokens in the cache": (SMALL, "BF16", "--prompt 0 --depth 32768"),
    "32 sequences": (SMALL, "BF16", "--prompt 0 --batch 32"),
    "large, bf16": (LARGE, "BF16", "--prompt 0"),
    "large, Q4_K": (LARGE, "Q4_K", "--prompt 0"),
}


def seconds_of(work: Callable[[], object]) -> float:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(11)]
    for event in events:
        work()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(map(torch.cuda.Event.elapsed_time, events[:-1], events[1:])) / 1e3


def copy_bandwidth() -> float:
    """In GB/s, of the bytes read and written."""
    source, target = torch.ones((2, 1 << 30), device="cuda")
    return 2 * source.nbytes / seconds_of(lambda: target.copy_(source)) / 1e9


def compiled_prompt(shape: Shape) -> Callable[[], object]:
    """transformers' Llama under torch.compile, as a CUDA graph. It fills no cache."""
    config = transformers.LlamaConfig(
        vocab_size=shape.vocabulary,
        hidden_size=shape.width,
        intermediate_size=shape.hidden,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        max_position_embeddings=CONTEXT,
    )
    with torch.device("cuda"):
        model = transformers.LlamaForCausalLM(config).bfloat16().eval()
        tokens = torch.randint(shape.vocabulary, (1, PROMPT))
        positions = torch.arange(PROMPT)[None]

    def last_logits() -> Any:
        # With no mask, each layer takes the causal kernel of its attention.
        x = model.model.embed_tokens(tokens)
        turns = model.model.rotary_emb(x, positions)
        for layer in model.model.layers:
            x = layer(x, position_embeddings=turns, attention_mask=None)
        return model.lm_head(model.model.norm(x[:, -1])).argmax()

    compiled = torch.compile(last_logits, options={"freezing": True})
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        compiled()
        with torch.cuda.graph(graph):
            compiled()
    return lambda: (graph.replay(), compiled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help="default: all")
    names = parser.parse_args().cases
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:

        def path_of(shape: str, kind: str) -> Path:
            return Path(folder, f"{shape}-{kind}.gguf")

        def bench(name: str, runs: int) -> Any:
            options = f"--device cuda --mapped --json --runs {runs} {CASES[name][2]}".split()
            command = [str(FRIT), "bench", str(path_of(*CASES[name][:2])), *options]
            return json.loads(subprocess.check_output(command))

        files = {CASES[name][:2] for name in names}
        list(pool.map(lambda file: write_model(path_of(*file), SHAPES[file[0]], file[1]), files))
        # Side by side, these only fill the cache of compiled code.
        warming = pool.map(bench, names, [1] * len(names))
        peer = compiled_prompt(SHAPES[SMALL])
        list(warming)
        bandwidth = copy_bandwidth()
        print(f"{torch.cuda.get_device_name()}, {bandwidth:.0f} GB/s in a copy")
        for name in names:
            result = bench(name, 5)
            share = result["gigabytes_per_second"] / bandwidth
            print(f"{name}: {result['tokens_per_second']:.0f} tokens a second, {share:.1%}")
            if rate := result["prompt_tokens_per_second"]:
                own, other = PROMPT / rate, seconds_of(peer)
                print(f"prompt: {own * 1e6:.0f} us, PyTorch {other * 1e6:.0f}, {other / own:.2f}")
            print(end="", flush=True)


if __name__ == "__main__":
    main()
