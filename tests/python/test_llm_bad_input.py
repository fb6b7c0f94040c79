"""Models and requests that frit refuses, each with its cause, and files that change."""

import math
import os
import re
from pathlib import Path

import numpy as np
import pytest

import frit
import llm_oracle
from frit import llm
from harness import refusal
from llm_files import (
    Type,
    architecture_of,
    gguf_keys,
    gguf_tensors,
    save_gguf,
    write_folder,
    write_gguf,
    write_safetensors,
)
from llm_models import MODELS, random_tokens, random_weights

CONFIG = MODELS["llama"]
WEIGHTS = random_weights(CONFIG)
UP = "model.layers.1.mlp.up_proj.weight"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 269060552\n"


def assert_refused(path, cause):
    """The command has little memory, so a large allocation would end it in another way."""
    options = ("--device", "cpu", "--threads", 1, "--tokens", 1)
    message = refusal("bench", path, "--prompt", 1, *options, memory=300 << 20)
    assert str(path.parent) in message and cause in message


def load(path, **options):
    return llm.Model(path, device="cpu", text=False, **options)


@pytest.mark.parametrize(
    "name, changes, cause",
    [
        ("llama", {"model_type": "mamba"}, 'its architecture is "mamba", and frit runs gemma3'),
        ("llama", {"model_type": None}, "lacks model_type"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, 'quantised by "awq"'),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2}}, 'rotation by "dynamic"'),
        ("llama", {"rope_parameters": {"rope_type": "longrope"}}, 'rotation by "longrope"'),
        ("llama", {"rope_scaling": "linear"}, "rope_scaling in config.json has the wrong type"),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 0}}, "factor of the rotation"),
        ("llama", {"rope_scaling": {"type": "linear"}}, "lacks the factor"),
        ("llama", {"rope_theta": -1}, "the base of the rotation must be positive"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor to 0.5"),
        ("llama", {"hidden_act": "relu"}, 'hidden_act to "relu"'),
        ("llama", {"rms_norm_eps": -1}, "epsilon"),
        ("llama", {"hidden_size": None}, "lacks hidden_size"),
        ("llama", {"hidden_size": "64"}, "hidden_size in config.json has the wrong type"),
        ("llama", {"hidden_size": 64.5}, "hidden_size is 64.5"),
        ("llama", {"hidden_size": 1e30}, "hidden_size is 1e+30"),
        ("llama", {"hidden_size": 2**24}, "the size of a head is 4194304"),
        ("llama", {"hidden_size": 2**24, "head_dim": 16}, "call for [32, 16777216]"),
        ("llama", {"intermediate_size": 2**24}, "call for [16777216, 64]"),
        ("llama", {"num_hidden_layers": 10**9}, "num_hidden_layers is 1000000000"),
        ("llama", {"num_hidden_layers": 1000}, "blk.2."),
        ("llama", {"num_hidden_layers": 1}, 'it has the weight "model.layers.1.'),
        ("llama", {"num_attention_heads": 0}, "num_attention_heads is 0"),
        ("llama", {"num_key_value_heads": 3}, "4 heads are no multiple of the 3"),
        ("llama", {"head_dim": 15}, "odd size 15"),
        (
            "llama",
            {"num_attention_heads": 4096, "num_key_value_heads": 4096, "head_dim": 4096},
            "call for [16777216, 64]",
        ),
        ("llama", {"max_position_embeddings": 2**40}, "max_position_embeddings is 1099511627776"),
        ("llama3-tied", {"tie_word_embeddings": False}, "lacks lm_head.weight"),
        ("mistral", {"sliding_window": -1}, "sliding_window is -1"),
        ("gemma3", {"layer_types": ["linear_attention"] * 3}, 'of the type "linear_attention"'),
        ("gemma3", {"layer_types": ["full_attention"]}, "3 layers, but 1 "),
        ("gemma3", {"attn_logit_softcapping": 50}, "attn_logit_softcapping to 50"),
        ("gemma3", {"final_logit_softcapping": -1}, "the cap of the logits"),
        ("qwen3-moe", {"num_experts_per_tok": 13}, "13 experts of 12"),
        ("qwen3-moe", {"num_experts": 4096}, "lacks the same weight of the expert 12"),
        ("llama-linear-biases", {"attention_bias": False}, "asks for no such bias"),
        ("llama-linear-biases", {"mlp_bias": None}, 'mlp.down_proj.bias", but its config.json'),
        ("gpt2", {"n_head": 5}, "no multiple of the 5 heads"),
        ("gpt2", {"n_positions": 2**24}, "call for [16777216, 64]"),
        ("gpt2", {"activation_function": "relu"}, 'activation_function to "relu"'),
    ],
)
def test_settings_of_a_folder(name, changes, cause, tmp_path):
    write_folder(tmp_path, {**MODELS[name], **changes}, random_weights(MODELS[name]))
    assert_refused(tmp_path, cause)


@pytest.mark.parametrize(
    "name, changes, cause",
    [
        ("llama", {"block_count": None}, "lacks the key llama.block_count"),
        ("llama", {"block_count": 2**40}, "llama.block_count is 1099511627776"),
        ("llama", {"block_count": "2"}, "llama.block_count is "),
        ("llama", {"attention.head_count": -4}, "llama.attention.head_count is -4"),
        ("llama", {"attention.head_count_kv": [2, 1]}, "llama.attention.head_count_kv is "),
        ("llama", {"attention.head_count": 4096, "attention.head_count_kv": 4096}, "call for"),
        (
            "llama-first",
            {"block_count": 1024, "attention.key_length": 4096, "attention.value_length": 4096},
            "call for [16384, 64]",
        ),
        ("llama", {"attention.layer_norm_rms_epsilon": math.nan}, "epsilon"),
        ("llama", {"attention.causal": False}, "not causal"),
        ("llama", {"rope.scaling.type": "longrope"}, 'rotation by "longrope"'),
        ("llama", {"rope.dimension_count": 8}, "rope.dimension_count"),
        ("llama", {"rope.freq_base": math.inf}, "the base of the rotation"),
        ("llama", {"rope.scaling.attn_factor": math.nan}, "the gain of the rotation"),
        ("llama", {"expert_count": 8}, "llama with experts"),
        ("gemma3", {"attention.sliding_window_pattern": [True, False]}, "3 layers, but 2 "),
        ("qwen3-moe", {"expert_count": 2**20}, "expert_count is 1048576"),
    ],
)
def test_keys_of_gguf(name, changes, cause, tmp_path):
    config = MODELS[name]
    keys, tensors = gguf_keys(config) | changes, gguf_tensors(config, random_weights(config))
    assert_refused(save_gguf(tmp_path / "a.gguf", architecture_of(config), keys, tensors), cause)


def test_an_unknown_architecture_or_type_in_gguf(tmp_path):
    keys, tensors, path = gguf_keys(CONFIG), gguf_tensors(CONFIG, WEIGHTS), tmp_path / "a.gguf"
    assert_refused(save_gguf(path, "mamba", keys, tensors), 'its architecture is "mamba"')
    tensors["output.weight"] = np.zeros((101, 84), np.uint8)
    save_gguf(path, "llama", keys, tensors, {"output.weight": Type.Q2_K})
    assert_refused(path, '"output.weight" has the type q2_k')


@pytest.mark.parametrize("form", ["folder", "gguf"])
@pytest.mark.parametrize(
    "name, array, cause",
    [
        (UP, None, "lacks the weight that GGUF calls blk.1.ffn_up.weight"),
        ("model.embed_tokens.weight", None, "no table of token embeddings"),
        (UP, WEIGHTS[UP].T, "has the shape [64, 96], where the model's sizes call for [96, 64]"),
        (UP, WEIGHTS[UP][:0], "has the shape [0, 64]"),
        ("lm_head.weight", WEIGHTS[UP], "call for [101, 64]"),
        ("model.norm.bias", WEIGHTS[UP][0], "which is no part of llama"),
        ("model.layers.0.mlp.gate.weight", WEIGHTS[UP], "is no part of llama"),
    ],
)
def test_a_missing_misshapen_or_extra_weight(name, array, cause, form, tmp_path):
    weights = {key: value for key, value in (WEIGHTS | {name: array}).items() if value is not None}
    write = {"folder": write_folder, "gguf": write_gguf}[form]
    assert_refused(write(tmp_path / "a", CONFIG, weights), cause)


@pytest.mark.parametrize("write", [write_folder, write_gguf])
def test_wrong_sizes_are_refused_before_the_file_is_copied(write, tmp_path):
    def bytes_written():
        return int(Path("/proc/self/io").read_text().split()[3])

    weights = WEIGHTS | {UP: np.zeros((1 << 16, 64), np.float32)}
    path = write(tmp_path / "a", {**CONFIG, "num_key_value_heads": 4}, weights)
    before = bytes_written()
    with pytest.raises(frit.InputError, match="the model's sizes call for"):
        load(path)
    assert bytes_written() - before < weights[UP].nbytes


def test_an_unknown_type_in_a_folder(tmp_path):
    write_folder(tmp_path, CONFIG, WEIGHTS)
    write_safetensors(tmp_path / "model.safetensors", {UP: np.ones((96, 64), np.uint8)}, "U8")
    assert_refused(tmp_path, f'"{UP}" has the type u8')


def test_a_missing_part(tmp_path):
    path = write_gguf(tmp_path / "a.gguf", CONFIG, WEIGHTS, parts=3)
    (tmp_path / "a-00002-of-00003.gguf").unlink()
    assert_refused(path, "a-00002-of-00003.gguf' is missing")
    assert_refused(path.rename(tmp_path / "b.gguf"), "must end in -00003-of-00003.gguf")
    write_folder(tmp_path, CONFIG, WEIGHTS, parts=3)
    (tmp_path / "model-00002-of-00003.safetensors").unlink()
    assert_refused(tmp_path, "model-00002-of-00003.safetensors")


@pytest.mark.parametrize(
    "file, text, cause",
    [
        ("config.json", "", "config.json is damaged"),
        ("config.json", "[]", "config.json holds no object"),
        ("config.json", "[" * 10000, "nested more than 64 deep"),
        ("config.json", POINTER, "Git LFS pointer"),
        ("model.safetensors", POINTER, "Git LFS pointer"),
        ("model.safetensors", "", "model.safetensors"),
        ("model.safetensors.index.json", POINTER, "Git LFS pointer"),
        ("model.safetensors.index.json", "{}", "has no weight_map"),
        ("model.safetensors.index.json", '{"weight_map": {"a": "../b"}}', "no file of the folder"),
    ],
    ids=lambda text: text[:28],
)
def test_a_damaged_file_of_a_folder(file, text, cause, tmp_path):
    write_folder(tmp_path, CONFIG, WEIGHTS, parts=2)
    (tmp_path / file).write_text(text)
    assert_refused(tmp_path, cause)


def test_paths_that_are_no_model(tmp_path):
    (tmp_path / "a.gguf").write_text(POINTER)
    (tmp_path / "b.gguf").write_text("")
    causes = {"a.gguf": "Git LFS pointer", "b.gguf": "not a GGUF file", "c.gguf": "No such file"}
    for name, cause in (causes | {"": "no config.json"}).items():
        with pytest.raises(frit.InputError, match=cause):
            load(tmp_path / name)
    (write_folder(tmp_path, CONFIG, WEIGHTS) / "model.safetensors").unlink()
    assert_refused(tmp_path, "does not read PyTorch's pickled weights")


def test_a_config_as_windows_saves_it(tmp_path):
    expected = load(write_folder(tmp_path, CONFIG, WEIGHTS)).logits([1, 2]).numpy()
    path = tmp_path / "config.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert np.array_equal(load(tmp_path).logits([1, 2]).numpy(), expected)


@pytest.mark.parametrize("form", ["folder", "gguf"])
@pytest.mark.parametrize("kept", [0, 1], ids=["truncated", "overwritten"])
def test_nothing_that_happens_to_a_loaded_file_matters(form, kept, device, tmp_path):
    write = {"folder": write_folder, "gguf": write_gguf}[form]
    model = llm.Model(write(tmp_path / "a", CONFIG, WEIGHTS), device=device, text=False)
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        path.write_bytes(b"\xff" * path.stat().st_size * kept)
    tokens = random_tokens(10)
    expected = llm_oracle.logits(CONFIG, WEIGHTS, tokens)
    assert llm_oracle.errors(model.logits(tokens).numpy(), expected).max() < 1e-4


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"context": 4097}, "the context of 4097 tokens is outside the model's 4096"),
        ({"context": -1}, "the context of -1 tokens"),
        ({"cache_tokens": 100}, "a cache of 100 tokens cannot hold the context of 4096"),
        ({"sequences": 0}, "needs room for a sequence"),
        ({"precision": "f64"}, "not in f64"),
    ],
)
def test_options_of_a_model(options, cause, tmp_path):
    with pytest.raises(frit.InputError, match=cause):
        load(write_folder(tmp_path, CONFIG, WEIGHTS), **options)


def test_requests_leave_the_model_as_it_was(tmp_path):
    model = load(write_folder(tmp_path, CONFIG, WEIGHTS), context=100)
    requests = [
        ([], {}, "the prompt has no tokens"),
        ([1] * 101, {}, "101 tokens, which exceeds the context of 100"),
        ([1] * 100, {}, "100 tokens, which leaves no room in the context of 100"),
        ([101], {}, "the token 101 is outside the model's vocabulary of 101"),
        ([-1], {}, "the token -1 is outside"),
        ([2**31], {}, "a token is 2147483648"),
        ("text", {}, "loaded without its text"),
        ([1], {"stop": "a"}, "loaded with its text"),
        ([1], {"stop": ""}, "a stop string must have from 1 to 1024 bytes"),
        ([1], {"stop": ["a"] * 65}, "more than 64 stop strings"),
        ([1], {"tokens": 0}, "at least 1, but is 0"),
        ([1], {"top_k": -1}, "top_k must not be negative"),
        ([1], {"repetition_penalty": 0}, "repetition_penalty must be from"),
    ]
    for name in ("temperature", "top_p", "min_p", "presence_penalty", "frequency_penalty"):
        requests += [([1], {name: x}, f"{name} must be from") for x in (-101, math.nan, math.inf)]
    for prompt, settings, cause in requests:
        with pytest.raises(frit.InputError, match=re.escape(cause)):
            model.start(prompt, **settings)
    with pytest.raises(frit.InputError, match="exceeds the context"):
        model.logits([1] * 101)
    with pytest.raises(frit.InputError, match="the chunk must not be negative"):
        model.logits([1], chunk=-1)
    assert model.usage()[:2] == (0, 0)
    assert len(model.generate([1], tokens=2**63 - 1, top_k=2**63 - 1).tokens) == 99
