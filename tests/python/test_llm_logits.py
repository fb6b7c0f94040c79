"""The logits of each architecture, from each kind of file, against the oracle in NumPy."""

import functools

import numpy as np
import pytest

import llm_oracle
from frit import llm
from llm_files import gguf_keys, gguf_tensors, save_gguf, write_folder, write_gguf
from llm_models import (
    MODELS,
    in_new_style,
    random_tokens,
    random_weights,
    with_fused_experts,
)

TOKENS = random_tokens(300)
TOLERANCE = 1e-4
# GGUF has no keys for these.
IN_GGUF = [name for name in MODELS if name not in ("qwen2-window", "qwen3-moe-with-a-dense-layer")]


@functools.cache
def case(name):
    weights = random_weights(MODELS[name])
    return MODELS[name], weights, llm_oracle.logits(MODELS[name], weights, TOKENS)


def assert_logits(path, expected, device, chunks=(None,), tokens=TOKENS):
    model = llm.Model(path, device=device, text=False)
    for chunk in chunks:
        errors = llm_oracle.errors(model.logits(tokens, chunk=chunk).numpy(), expected)
        print(f"chunks of {chunk}: relative L2 error {errors.max():.1e}")
        assert errors.max() < TOLERANCE, f"chunks of {chunk}, token {errors.argmax()}"


@pytest.mark.parametrize("name", MODELS)
def test_a_folder_whole_in_chunks_and_by_token(name, device, tmp_path):
    config, weights, expected = case(name)
    assert_logits(write_folder(tmp_path, config, weights), expected, device, (300, 47, 1))


@pytest.mark.parametrize("name", MODELS)
def test_a_split_folder_in_the_style_of_transformers_5(name, device, tmp_path):
    config, weights, expected = case(name)
    weights = with_fused_experts(weights, config.get("num_experts", 0))
    if name == "gpt2":
        weights = {f"transformer.{key}": array for key, array in weights.items()}
    assert_logits(write_folder(tmp_path, in_new_style(config), weights, parts=3), expected, device)


@pytest.mark.parametrize("name", IN_GGUF)
def test_gguf(name, device, tmp_path):
    config, weights, expected = case(name)
    assert_logits(write_gguf(tmp_path / "a.gguf", config, weights), expected, device, (None, 1))


def test_any_part_of_a_split_gguf_file_stands_for_all(device, tmp_path):
    config, weights, expected = case("llama")
    write_gguf(tmp_path / "a.gguf", config, weights, parts=3)
    for part in (1, 3):
        assert_logits(tmp_path / f"a-0000{part}-of-00003.gguf", expected, device)


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_gemma_with_a_network_for_pictures(prefix, device, tmp_path):
    config, weights, expected = case("gemma3")
    weights = {key.replace("model.", prefix): array for key, array in weights.items()}
    weights["vision_tower.vision_model.post_layernorm.weight"] = np.ones(8, np.float32)
    weights["multi_modal_projector.mm_soft_emb_norm.weight"] = np.ones(8, np.float32)
    whole = {"model_type": "gemma3", "text_config": config, "vision_config": {"hidden_size": 8}}
    assert_logits(write_folder(tmp_path, whole, weights), expected, device)


def test_masks_and_frequencies_of_old_files_are_passed_over(device, tmp_path):
    for name, extra in {"gpt2": "h.0.attn.bias", "llama": "model.rotary_emb.inv_freq"}.items():
        config, weights, expected = case(name)
        weights = weights | {extra: np.ones(8, np.float32)}
        assert_logits(write_folder(tmp_path / name, config, weights), expected, device)


@pytest.mark.parametrize(
    "name, changes",
    [
        ("gemma3", {"attention.sliding_window_pattern": [True, False, True]}),
        (
            "llama-linear-biases",
            {"rope.scaling.type": None, "rope.scaling.factor": None, "rope.scale_linear": 2.5},
        ),
        ("llama", {"rope.scaling.type": "none", "rope.scaling.factor": 3.0}),
        ("llama", {"attention.key_length": None, "attention.value_length": None}),
        ("llama-yarn", {"rope.scaling.original_context_length": None, "context_length": 1024}),
        (
            "llama-yarn-tuned",
            {
                "rope.scaling.yarn_attn_factor": None,
                "rope.scaling.attn_factor": float(1.25 / (1 + 0.1 * np.log(4))),
            },
        ),
    ],
)
def test_other_keys_that_mean_the_same_to_llama_cpp(name, changes, device, tmp_path):
    config, weights, expected = case(name)
    keys, tensors = gguf_keys(config) | changes, gguf_tensors(config, weights)
    path = save_gguf(tmp_path / "a.gguf", name.split("-")[0], keys, tensors)
    assert_logits(path, expected, device)


def test_yarn_without_a_factor_takes_that_of_the_contexts(device, tmp_path):
    config, weights, expected = case("llama-yarn")
    config = {**config, "rope_scaling": config["rope_scaling"] | {"factor": None}}
    assert_logits(write_folder(tmp_path, config, weights), expected, device)


def test_an_original_context_outside_the_scaling_comes_first(device, tmp_path):
    config, weights, expected = case("llama-yarn")
    key = "original_max_position_embeddings"
    scaling = config["rope_scaling"]
    config = {**config, key: scaling[key], "rope_scaling": scaling | {key: 64}}
    assert_logits(write_folder(tmp_path, config, weights), expected, device)


def test_yarn_lengthens_a_context_that_was_left_as_it_was(tmp_path):
    config, weights, _ = case("llama-yarn")
    folder = write_folder(tmp_path, config | {"max_position_embeddings": 1024}, weights)
    assert llm.Model(folder, device="cpu", text=False).info.context == 4096


def test_more_tokens_than_any_device_takes_at_a_time(device, tmp_path):
    config, weights, _ = case("mistral")
    config = {**config, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    config, tokens = config | {"sliding_window": 1500}, random_tokens(2200)
    expected = llm_oracle.logits(config, weights, tokens)
    assert_logits(write_folder(tmp_path, config, weights), expected, device, tokens=tokens)


@pytest.mark.parametrize("form", ["folder", pytest.param("gguf", marks=pytest.mark.full)])
def test_gemma_with_a_divisor_of_its_own(form, device, tmp_path):
    """In GGUF, only the 62 layers tell of it."""
    config = {**MODELS["gemma3"], "query_pre_attn_scalar": 16}
    config["num_hidden_layers"] = 62 if form == "gguf" else 2
    weights, tokens = random_weights(config), TOKENS[:50]
    path = {"folder": write_folder, "gguf": write_gguf}[form](tmp_path / "a", config, weights)
    assert_logits(path, llm_oracle.logits(config, weights, tokens), device, tokens=tokens)


@pytest.mark.parametrize(
    "name, key, value",
    [
        ("llama", "rope_theta", 505.0),
        ("llama", "rms_norm_eps", 1e-5),
        ("llama-first", "rms_norm_eps", 1e-3),
        ("llama3-tied", "rope_scaling.low_freq_factor", 1.0),
        ("llama3-tied", "rope_scaling.high_freq_factor", 19.0),
        ("llama-yarn", "rope_scaling.attention_factor", 1.0),
        ("llama-yarn", "rope_scaling.truncate", False),
        ("llama-yarn-tuned", "rope_scaling.beta_fast", 32.0),
        ("llama-yarn-tuned", "rope_scaling.beta_slow", 1.0),
        ("mistral", "sliding_window", 71),
        ("qwen2", "use_sliding_window", True),
        ("qwen2-window", "max_window_layers", 0),
        ("qwen3-moe", "norm_topk_prob", False),
        ("gemma3", "sliding_window", 36),
        ("gemma3", "sliding_window_pattern", 3),
        ("gemma3", "rope_local_base_freq", 500.0),
        ("gemma3", "rope_scaling", None),
        ("gemma3", "final_logit_softcapping", None),
        ("gpt2", "layer_norm_epsilon", 1e-5),
    ],
)
def test_a_wrong_setting_could_not_hide_in_the_tolerance(name, key, value):
    config, weights, expected = case(name)
    outer, _, inner = key.partition(".")
    changed = {**config, outer: config[outer] | {inner: value} if inner else value}
    errors = llm_oracle.errors(llm_oracle.logits(changed, weights, TOKENS), expected)
    assert errors.max() > 10 * TOLERANCE
