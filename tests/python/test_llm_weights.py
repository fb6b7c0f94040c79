"""Weights of 16 bits and quantised ones, against what the package gguf decodes them to."""

import itertools

import gguf
import numpy as np
import pytest

import frit
import llm_oracle
from frit import llm
from llm_files import Type, architecture_of, gguf_keys, gguf_tensors, save_gguf, write_folder
from llm_models import MODELS, random_tokens, random_weights

TOKENS = random_tokens(140)
ENCODINGS = ["Q4_K", "Q6_K", "Q8_0", "Q5_K", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "MXFP4"]
# For the types that the package cannot encode: the offset of a block's scales, and their ratio.
SCALES = {"Q4_K": (0, [1, 7.5]), "Q5_K": (0, [1, 15.5]), "Q6_K": (208, [1]), "IQ4_NL": (0, [1])}
WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}
WIDE |= {"num_attention_heads": 8}


def encode(array, name, generator):
    if name not in SCALES:
        return gguf.quantize(array, Type[name])
    (size, length), (offset, ratio) = gguf.GGML_QUANT_SIZES[Type[name]], SCALES[name]
    blocks = generator.integers(0, 256, (array.size // size, length), np.uint8)
    scales = blocks[:, offset : offset + 2 * len(ratio)].view(np.float16)
    scales[:] = generator.uniform(0.5, 1.5, (len(blocks), 1)) * ratio
    scales[:] = scales * (array.std() / gguf.dequantize(blocks, Type[name]).std())
    return blocks.reshape(len(array), -1)


def write_encoded(path, config, names):
    """Matrices take the types in turn. Returns the weights that the file stands for."""
    weights, generator, turns = random_weights(config), np.random.default_rng(0), {}
    stored, labels, types = dict(weights), dict(weights), itertools.cycle(names)
    for key, array in weights.items():
        if array.ndim == 2 and not key.endswith("mlp.gate.weight"):
            module = key.split(".")[-2]
            name = turns[module] = turns.get(module) or next(types)
            stored[key] = encode(array, name, generator)
            weights[key] = gguf.dequantize(stored[key], Type[name])
            labels[key] = np.full(len(array), Type[name])
    kinds = gguf_tensors(config, labels).items()
    kinds = {key: Type(array.flat[0]) for key, array in kinds if array.dtype.kind == "i"}
    save_gguf(path, architecture_of(config), gguf_keys(config), gguf_tensors(config, stored), kinds)
    return weights


def assert_logits(path, config, weights, device):
    expected = llm_oracle.logits(config, weights, TOKENS)
    for precision in ("f32", None):
        model = llm.Model(path, device=device, precision=precision, text=False)
        assert (model.info.precision == frit.f32) == (precision == "f32")
        for chunk in (None, 1):
            errors = llm_oracle.errors(model.logits(TOKENS, chunk=chunk).numpy(), expected)
            print(f"{precision}: error {np.median(errors):.1e}, at most {errors.max():.1e}")
            if precision:
                assert errors.max() < 1e-4
            else:
                # Activations are rounded to as few as 8 bits, and a close call picks other experts.
                assert np.quantile(errors, 0.9 if "num_experts" in config else 1) < 0.05


@pytest.mark.parametrize(
    "name, dtype", [("llama", "BF16"), ("gemma3", "BF16"), ("gpt2", "F16"), ("qwen3-moe", "F16")]
)
def test_a_folder_of_16_bits(name, dtype, device, tmp_path):
    config, kind = MODELS[name], Type[dtype]
    weights = random_weights(config)
    rounded = {key: gguf.dequantize(gguf.quantize(weights[key], kind), kind) for key in weights}
    assert_logits(write_folder(tmp_path, config, weights, dtype), config, rounded, device)


def test_gguf_of_16_bits(device, tmp_path):
    config, path = MODELS["llama-linear-biases"], tmp_path / "a.gguf"
    assert_logits(path, config, write_encoded(path, config, ["F16", "BF16"]), device)


@pytest.mark.parametrize(
    "turn", [0, *(pytest.param(turn, marks=pytest.mark.full) for turn in range(1, len(ENCODINGS)))]
)
@pytest.mark.parametrize("name, first", [("llama", 0), ("qwen3-moe", 4), ("gemma3", 1)])
def test_each_encoding_in_each_place(name, first, turn, device, tmp_path):
    config, path = {**MODELS[name], **WIDE, "head_dim": 32}, tmp_path / "a.gguf"
    if name == "qwen3-moe":
        config |= {"moe_intermediate_size": 256, "num_experts": 4, "num_experts_per_tok": 2}
    weights = write_encoded(path, config, np.roll(ENCODINGS, -first - turn).tolist())
    assert_logits(path, config, weights, device)
