"""Small language models with random weights, under the keys and names of published folders."""

from typing import Any

import numpy as np

from llm_oracle import Config, window_of, with_defaults

VOCABULARY = 101
SIZES: Config = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
}
LLAMA: Config = {
    **SIZES,
    "model_type": "llama",
    "max_position_embeddings": 4096,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-3,
    "rope_theta": 500.0,
}
STRETCHED: Config = {"factor": 4.0, "original_max_position_embeddings": 1024}
EXPERTS: Config = {
    **LLAMA,
    "model_type": "qwen3_moe",
    "num_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
}
MODELS: dict[str, Config] = {
    "llama": LLAMA,
    "llama-first": {
        **SIZES,
        "model_type": "llama",
        "max_position_embeddings": 4096,
        "num_attention_heads": 4,
        "rope_scaling": None,
    },
    "llama-linear-biases": {
        **LLAMA,
        "rope_scaling": {"type": "linear", "factor": 2.5},
        "attention_bias": True,
        "mlp_bias": True,
    },
    "llama3-tied": {
        **LLAMA,
        "rope_scaling": {
            **STRETCHED,
            "rope_type": "llama3",
            "low_freq_factor": 2.0,
            "high_freq_factor": 20.0,
        },
        "tie_word_embeddings": True,
    },
    "llama-yarn": {**LLAMA, "rope_scaling": {**STRETCHED, "type": "yarn"}},
    "llama-yarn-tuned": {
        **LLAMA,
        "rope_scaling": {
            **STRETCHED,
            "rope_type": "yarn",
            "beta_fast": 20.0,
            "beta_slow": 2.0,
            "attention_factor": 1.25,
            "truncate": False,
        },
    },
    "mistral": {**LLAMA, "model_type": "mistral", "sliding_window": 70, "head_dim": 24},
    "qwen2": {**LLAMA, "model_type": "qwen2", "sliding_window": 9, "use_sliding_window": False},
    "qwen2-window": {
        **LLAMA,
        "model_type": "qwen2",
        "sliding_window": 9,
        "use_sliding_window": True,
        "max_window_layers": 1,
    },
    # transformers ignores attn_factor, which llama.cpp's converter takes for attention_factor.
    "qwen3": {
        **LLAMA,
        "model_type": "qwen3",
        "num_key_value_heads": 1,
        "rope_scaling": {**STRETCHED, "rope_type": "yarn", "attn_factor": 0.878},
        "tie_word_embeddings": True,
    },
    "qwen3-moe": {**EXPERTS, "norm_topk_prob": True},
    "qwen3-moe-with-a-dense-layer": {**EXPERTS, "mlp_only_layers": [0], "head_dim": 32},
    "gemma3": {
        **LLAMA,
        "model_type": "gemma3_text",
        "num_hidden_layers": 3,
        "head_dim": 32,
        "query_pre_attn_scalar": 32,
        "sliding_window": 37,
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 100.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        "final_logit_softcapping": 5.0,
    },
    "gemma3-defaults": {
        **SIZES,
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "sliding_window": 37,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "gpt2": {
        "model_type": "gpt2",
        "vocab_size": VOCABULARY,
        "n_embd": 64,
        "n_head": 4,
        "n_layer": 2,
        "n_ctx": 320,
        "n_positions": 320,
        "layer_norm_epsilon": 1e-3,
    },
}


def random_tokens(count: int, seed: int = 0) -> list[int]:
    return np.random.default_rng(seed).integers(0, VOCABULARY, count).tolist()


def gpt2_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width = config["n_embd"]
    modules: dict[str, tuple[int, ...]] = {"ln_f": (width,)}
    for layer in range(config["n_layer"]):
        block = {"ln_1": (width,), "ln_2": (width,)}
        modules |= {f"h.{layer}.{name}": shape for name, shape in block.items()}
        modules[f"h.{layer}.attn.c_attn"] = (width, 3 * width)
        modules[f"h.{layer}.attn.c_proj"] = (width, width)
        modules[f"h.{layer}.mlp.c_fc"] = (width, 4 * width)
        modules[f"h.{layer}.mlp.c_proj"] = (4 * width, width)
    shapes = {f"{name}.weight": shape for name, shape in modules.items()}
    shapes |= {f"{name}.bias": shape[-1:] for name, shape in modules.items()}
    return shapes | {"wte.weight": (VOCABULARY, width), "wpe.weight": (config["n_ctx"], width)}


def layer_shapes(config: Config, layer: int) -> dict[str, tuple[int, ...]]:
    kind, width, size = config["model_type"], config["hidden_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    shapes: dict[str, tuple[int, ...]] = {}

    def add(name: str, *shape: int, bias: bool = False) -> None:
        shapes.update({f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {}))

    def add_mlp(at: str, hidden: int) -> None:
        for name in ("gate", "up", "down"):
            shape = (width, hidden) if name == "down" else (hidden, width)
            add(f"{at}.{name}_proj", *shape, bias=config.get("mlp_bias", False))

    has_bias = config.get("attention_bias", False)
    for name, rows in {"q": queries, "k": keys, "v": keys}.items():
        add(f"self_attn.{name}_proj", rows, width, bias=has_bias or kind == "qwen2")
        if name != "v" and kind.startswith(("qwen3", "gemma3")):
            add(f"self_attn.{name}_norm", size)
    add("self_attn.o_proj", width, queries, bias=has_bias)
    more = ["pre_feedforward", "post_feedforward"] if kind == "gemma3_text" else []
    for name in ["input", "post_attention", *more]:
        add(f"{name}_layernorm", width)
    if kind == "qwen3_moe" and layer not in config.get("mlp_only_layers", []):
        add("mlp.gate", config["num_experts"], width)
        for expert in range(config["num_experts"]):
            add_mlp(f"mlp.experts.{expert}", config["moe_intermediate_size"])
    else:
        add_mlp("mlp", config["intermediate_size"])
    return {f"model.layers.{layer}.{name}": shape for name, shape in shapes.items()}


def shapes_of(config: Config) -> dict[str, tuple[int, ...]]:
    if config["model_type"] == "gpt2":
        return gpt2_shapes(config)
    config = with_defaults(config)
    table = (config["vocab_size"], config["hidden_size"])
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": table[1:]}
    if not config.get("tie_word_embeddings", config["model_type"] == "gemma3_text"):
        shapes["lm_head.weight"] = table
    for layer in range(config["num_hidden_layers"]):
        shapes |= layer_shapes(config, layer)
    return shapes


def random_weights(config: Config) -> dict[str, Any]:
    """Each layer changes its input as much as it keeps, and attention is far from even."""
    generator, weights = np.random.default_rng(0), {}
    for name, shape in shapes_of(config).items():
        noise = generator.standard_normal(shape, np.float32)
        if len(shape) == 2:
            weights[name] = noise / shape[1] ** 0.5
        else:
            is_factor = name.endswith("weight") and config["model_type"] != "gemma3_text"
            weights[name] = noise * 0.3 + is_factor
    return weights


def in_new_style(config: Config) -> Config:
    """As transformers 5 writes it."""
    if config["model_type"] == "gpt2":
        return {**config, "n_inner": None, "activation_function": "gelu_new"}
    new = dict(with_defaults(config))
    windows = [window_of(new, layer) for layer in range(new["num_hidden_layers"])]
    rope = {"rope_theta": new.pop("rope_theta"), **(new.pop("rope_scaling", None) or {})}
    rope.setdefault("rope_type", rope.pop("type", "default"))
    if new["model_type"] == "gemma3_text":
        local = {"rope_type": "default", "rope_theta": new.pop("rope_local_base_freq")}
        rope = {"full_attention": rope, "sliding_attention": local}
        del new["sliding_window_pattern"]
    if new["model_type"] in ("gemma3_text", "qwen2", "qwen3"):
        new["layer_types"] = ["sliding_attention" if w else "full_attention" for w in windows]
    if "num_experts" in new:
        new["num_local_experts"] = new.pop("num_experts")
    return new | {"rope_parameters": rope}


def with_stacked_experts(weights: dict[str, Any], experts: int) -> dict[str, Any]:
    """A tensor for all of a layer's experts, named experts.gate_proj and so on."""
    stacked = {name: array for name, array in weights.items() if ".experts." not in name}
    for name in filter(lambda name: ".experts.0." in name, weights):
        each = [weights[name.replace(".experts.0.", f".experts.{n}.")] for n in range(experts)]
        stacked[name.replace(".experts.0.", ".experts.").removesuffix(".weight")] = np.stack(each)
    return stacked


def with_fused_experts(weights: dict[str, Any], experts: int) -> dict[str, Any]:
    """As transformers 5 holds them."""
    fused = with_stacked_experts(weights, experts)
    for name in [name for name in fused if name.endswith("experts.gate_proj")]:
        halves = [fused.pop(name), fused.pop(name.replace("gate_", "up_"))]
        fused[name.replace("gate_", "gate_up_")] = np.concatenate(halves, 1)
    return fused


def table_model(scores: Any) -> tuple[Config, dict[str, Any]]:
    """A model whose logits after token t are scores[t % len(scores)]."""
    rows, vocabulary = scores.shape
    config = {**LLAMA, "vocab_size": vocabulary, "num_hidden_layers": 1, "rms_norm_eps": 1e-12}
    config |= {"hidden_size": -(-rows // 64) * 64, "head_dim": 16}
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes_of(config).items()}
    weights["model.embed_tokens.weight"][range(vocabulary), np.arange(vocabulary) % rows] = 1
    weights["model.norm.weight"] += config["hidden_size"] ** -0.5
    weights["lm_head.weight"][:, :rows] = scores.T
    return config, weights
