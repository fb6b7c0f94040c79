"""frit generate, bench and check with a language model."""

import json
import subprocess

import numpy as np
import pytest

import llm_oracle
import tokenizer_families
from frit import llm
from harness import PROGRAM, frit, refusal
from llm_files import write_folder
from llm_models import MODELS, random_weights

PROMPT = "Hello, 世界"
CPU = ("--device", "cpu")


@pytest.fixture(scope="module")
def tokenizer():
    return tokenizer_families.oracle("llama3")


@pytest.fixture(scope="module")
def config(tokenizer):
    return {**MODELS["llama"], "vocab_size": tokenizer.get_vocab_size()}


@pytest.fixture(scope="module")
def folder(config, tmp_path_factory):
    folder = tokenizer_families.write_folder("llama3", tmp_path_factory.mktemp("model"))
    return write_folder(folder, config, random_weights(config))


def report(*arguments, **options):
    return json.loads(frit(*arguments, *CPU, "--json", **options).stdout)


def test_generate_continues_the_text_as_it_is(folder, config, tokenizer):
    prompt, tokens, weights = tokenizer.encode(PROMPT).ids, [], random_weights(config)
    while len(tokens) < 12:
        tokens.append(llm_oracle.logits(config, weights, prompt + tokens)[-1].argmax())
    command = ("generate", folder, "--tokens", "12", "--temperature", "0", "--prompt")
    result = report(*command, PROMPT)
    assert (result["tokens"], result["text"]) == (tokens, tokenizer.decode(tokens))
    assert (result["finish"], result["prompt_tokens"]) == ("length", len(prompt))
    assert result["prompt_tokens_per_second"] > 0 and result["tokens_per_second"] > 0
    piped = subprocess.check_output([PROGRAM, *command, "-", *CPU], input=PROMPT.encode())
    assert piped.decode() == result["text"] + "\n"


def test_generate_passes_on_each_setting(folder):
    settings = {"tokens": 60, "temperature": 1.5, "top_k": 40, "top_p": 0.9, "min_p": 0.4}
    settings |= {"repetition_penalty": 1.2, "presence_penalty": -3, "frequency_penalty": 1}
    model, settings["seed"] = llm.Model(folder, device="cpu"), 2**64 - 1
    settings["stop"] = model.generate(PROMPT, **settings).text[-6:]
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    result = report("generate", folder, "--prompt", PROMPT, *options)
    assert (result["text"], result["tokens"], "stop") == model.generate(PROMPT, **settings)


@pytest.mark.parametrize(
    "prompt, tokens, more",
    [
        (8, 4, ()),
        (0, 4, ()),
        (8, 0, ()),
        (8, 4, ("--depth", 300, "--batch", 3)),
        (8, 20, ("--context", 30, "--batch", 3)),
    ],
)
def test_bench(prompt, tokens, more, folder, config):
    result = report("bench", folder, "--prompt", prompt, "--tokens", tokens, "--runs", 1, *more)
    assert (result["prompt_tokens_per_second"] > 0) == (prompt > 0)
    assert (result["tokens_per_second"] > 0) == (tokens > 0)
    weights = random_weights(config)
    assert result["parameters"] == sum(array.size for array in weights.values())
    assert result["bytes_per_token"] == 4 * (result["parameters"] - weights["lm_head.weight"].size)


def test_check_compares_with_the_reference(folder):
    assert report("check", folder, "--tokens", 3)["passed"]
    narrow = ("check", folder, "--precision", "bf16", "--against", "cpu")
    assert report(*narrow)["passed"]
    assert not report(*narrow, "--tolerance", 1e-6, status=1)["passed"]


def test_weights_that_are_not_numbers_fail(config, tmp_path):
    weights = random_weights(config)
    weights["model.norm.weight"][0] = np.nan
    write_folder(tokenizer_families.write_folder("llama3", tmp_path), config, weights)
    for command in (("generate", "--prompt", PROMPT), ("check", "--against", "cpu")):
        assert "not finite" in frit(*command, tmp_path, *CPU, status=1).stderr


@pytest.mark.parametrize(
    "words, cause",
    [
        ("generate", "--prompt is required"),
        ("generate other --prompt a", "'other' is one operand too many"),
        ("generate --prompt a --tokens 0", "at least 1"),
        ("generate --prompt a --temperature -1", "temperature must be from 0"),
        ("generate --prompt a --temperature nan", "temperature must be from 0"),
        ("generate --prompt a --top-p 1.5", "top_p must be from 0 to 1"),
        ("generate --prompt a --top-k many", "--top-k"),
        ("generate --prompt a --precision f64", "not in f64"),
        ("generate --prompt a,b,c,d,e --context 4", "exceeds the context of 4"),
        ("generate --prompt a --context 5000", "outside the model's 4096"),
        ("bench --prompt text", "--prompt of bench is a number of tokens"),
        ("bench --prompt -5", "--prompt of bench is a number of tokens"),
        ("bench --prompt 5000", "the context of 4096 tokens is too short"),
        ("bench --prompt 1 --tokens 28 --context 30", "the context of 30 tokens is too short"),
        ("bench --depth 9223372036854775807", "the context of 4096 tokens is too short"),
        ("bench --tokens -1", "must not be negative"),
        ("bench --batch 0", "--batch must be"),
        ("bench --batch 2000000000", "--batch must be"),
        ("bench --weights int8", "--weights does not apply to a language model"),
        ("check --tokens 0", "--tokens must be from 1 to the context"),
        ("check --against nowhere", "nowhere"),
        ("run", "is a language model"),
    ],
)
def test_bad_options(words, cause, folder):
    command, *options = words.split()
    assert cause in refusal(command, folder, *options, *CPU, "--threads", 1, memory=500 << 20)


def test_nothing_is_compiled_again_as_prompts_and_decoding_take_turns(device, tmp_path):
    config = MODELS["llama"]
    folder = write_folder(tmp_path, config, random_weights(config))
    command = ("bench", folder, "--device", device, "--prompt", 140, "--tokens", 2, "--runs")
    logs = [frit(*command, runs, env={"FRIT_DEBUG": "3"}).stderr for runs in (1, 3)]
    first, later = (log.count("=== after fuse") for log in logs)
    assert 0 < first == later
