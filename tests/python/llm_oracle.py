"""What transformers computes for a config.json and its weights, in NumPy and f64."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Config = Mapping[str, Any]
Weights = Mapping[str, Any]

DEFAULTS: dict[str, Config] = {
    "gemma3_text": {
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 131072,
        "query_pre_attn_scalar": 256,
        "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
        "sliding_window_pattern": 6,
    },
    "qwen3": {"head_dim": 128},
}


def with_defaults(config: Config) -> Config:
    given = {"rms_norm_eps": 1e-6, "rope_theta": 1e4, **DEFAULTS.get(config["model_type"], {})}
    given |= config
    heads = given["num_attention_heads"]
    return {"num_key_value_heads": heads, "head_dim": given["hidden_size"] // heads} | given


def window_of(config: Config, layer: int) -> int | None:
    if config["model_type"] == "gemma3_text":
        has_window = (layer + 1) % config["sliding_window_pattern"] != 0
    else:
        has_window = config.get("use_sliding_window", config["model_type"] == "mistral")
        has_window = has_window and layer >= config.get("max_window_layers", 0)
    return config["sliding_window"] if has_window else None


def frequencies(size: int, base: float, scaling: Config | None) -> tuple[Any, float]:
    """Those of a head's pairs, and the factor of the rotated vectors."""
    pairs = np.arange(size // 2)
    plain = base ** (-2 * pairs / size)
    if not scaling:
        return plain, 1
    kind, factor = scaling.get("rope_type", scaling.get("type")), scaling["factor"]
    if kind == "linear":
        return plain / factor, 1
    turns = scaling["original_max_position_embeddings"] / (2 * np.pi)
    if kind == "llama3":
        bounds = [scaling["low_freq_factor"], scaling["high_freq_factor"]]
        return plain * np.interp(turns * plain, bounds, [1 / factor, 1]), 1
    betas = np.array([scaling.get("beta_fast", 32), scaling.get("beta_slow", 1)])
    low, high = size * np.log(turns / betas) / (2 * np.log(base))
    if scaling.get("truncate", True):
        low, high = np.floor(low), np.ceil(high)
    slowed = plain * np.interp(pairs, [max(low, 0), min(high, size - 1)], [1, 1 / factor])
    return slowed, scaling.get("attention_factor", 1 + 0.1 * np.log(factor))


def rotate(x: Any, rates: Any, gain: float) -> Any:
    first, second = np.split(x, 2, -1)
    turned = gain * (first + 1j * second) * np.exp(1j * np.arange(len(x))[:, None, None] * rates)
    return np.concatenate([turned.real, turned.imag], -1)


def softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def gelu(x: Any) -> Any:
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x * x * x)))


def attend(query: Any, key: Any, value: Any, divisor: float, window: int | None = None) -> Any:
    """Takes [tokens, heads, features]."""
    ages = np.subtract.outer(*[np.arange(len(query))] * 2)
    mask = np.where((ages >= 0) & (ages < (window or np.inf)), 0, -np.inf)
    group = query.shape[1] // key.shape[1]
    heads = [
        softmax(query[:, head] @ key[:, head // group].T / np.sqrt(divisor) + mask)
        @ value[:, head // group]
        for head in range(query.shape[1])
    ]
    return np.concatenate(heads, -1)


def gpt2_logits(config: Config, weights: Weights, tokens: Sequence[int]) -> Any:
    def linear(name: str, x: Any) -> Any:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name: str, x: Any) -> Any:
        spread = np.sqrt(x.var(-1, keepdims=True) + config["layer_norm_epsilon"])
        x = (x - x.mean(-1, keepdims=True)) / spread
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for layer in range(config["n_layer"]):
        at = f"h.{layer}."
        heads = linear(at + "attn.c_attn", norm(at + "ln_1", x))
        query, key, value = heads.reshape(len(x), 3, config["n_head"], -1).swapaxes(0, 1)
        x = x + linear(at + "attn.c_proj", attend(query, key, value, query.shape[-1]))
        x = x + linear(at + "mlp.c_proj", gelu(linear(at + "mlp.c_fc", norm(at + "ln_2", x))))
    return norm("ln_f", x) @ weights["wte.weight"].T


def logits(config: Config, weights: Weights, tokens: Sequence[int]) -> Any:
    weights = {name: array.astype(np.float64) for name, array in weights.items()}
    if config["model_type"] == "gpt2":
        return gpt2_logits(config, weights, tokens)
    config = with_defaults(config)
    is_gemma, size = config["model_type"] == "gemma3_text", config["head_dim"]

    def linear(name: str, x: Any) -> Any:
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(name: str, x: Any) -> Any:
        spread = np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
        return x / spread * (weights[f"{name}.weight"] + is_gemma)

    def attention(at: str, x: Any, window: int | None) -> Any:
        query, key, value = (linear(f"{at}{n}_proj", x).reshape(len(x), -1, size) for n in "qkv")
        if f"{at}q_norm.weight" in weights:
            query, key = norm(at + "q_norm", query), norm(at + "k_norm", key)
        turn = frequencies(size, config["rope_theta"], config.get("rope_scaling"))
        if is_gemma and window:
            turn = frequencies(size, config["rope_local_base_freq"], None)
        divisor = config.get("query_pre_attn_scalar", size)
        mixed = attend(rotate(query, *turn), rotate(key, *turn), value, divisor, window)
        return linear(at + "o_proj", mixed)

    def mlp(at: str, x: Any) -> Any:
        if f"{at}gate.weight" not in weights:
            gate = linear(at + "gate_proj", x)
            gate = gelu(gate) if is_gemma else gate / (1 + np.exp(-gate))
            return linear(at + "down_proj", gate * linear(at + "up_proj", x))
        shares = softmax(linear(at + "gate", x))
        shares *= shares >= np.sort(shares)[:, [-config["num_experts_per_tok"]]]
        if config.get("norm_topk_prob"):
            shares /= shares.sum(-1, keepdims=True)
        return sum(shares[:, [n]] * mlp(f"{at}experts.{n}.", x) for n in range(shares.shape[1]))

    table = weights["model.embed_tokens.weight"]
    x = table[tokens] * (np.sqrt(config["hidden_size"]) if is_gemma else 1)
    for layer in range(config["num_hidden_layers"]):
        at, window = f"model.layers.{layer}.", window_of(config, layer)
        mixed = attention(at + "self_attn.", norm(at + "input_layernorm", x), window)
        if is_gemma:
            x = x + norm(at + "post_attention_layernorm", mixed)
            gated = mlp(at + "mlp.", norm(at + "pre_feedforward_layernorm", x))
            x = x + norm(at + "post_feedforward_layernorm", gated)
        else:
            x = x + mixed
            x = x + mlp(at + "mlp.", norm(at + "post_attention_layernorm", x))
    result = norm("model.norm", x) @ weights.get("lm_head.weight", table).T
    cap = config.get("final_logit_softcapping")
    return np.tanh(result / cap) * cap if cap else result


def errors(actual: Any, expected: Any) -> Any:
    """The relative L2 error of each token's logits."""
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
