"""Writes a model as a Hugging Face folder, or as llama.cpp's converter would."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from llm_models import with_stacked_experts
from llm_oracle import Config, frequencies, window_of, with_defaults

Type: Any = gguf.GGMLQuantizationType
ARCHITECTURES = {"mistral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}


def write_safetensors(path: Path, weights: Mapping[str, Any], dtype: str = "F32") -> None:
    header, data = {}, bytearray()
    for name, array in weights.items():
        stored = gguf.quantize(array, Type[dtype]) if dtype in Type.__members__ else array
        offsets = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += stored.tobytes()
    text = json.dumps({"__metadata__": {"format": "pt"}} | header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_folder(
    folder: Path, config: Config, weights: Mapping[str, Any], dtype: str = "F32", parts: int = 1
) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    if parts == 1:
        write_safetensors(folder / "model.safetensors", weights, dtype)
        return folder
    files = [f"model-{part + 1:05}-of-{parts:05}.safetensors" for part in range(parts)]
    places = {name: files[index % parts] for index, name in enumerate(weights)}
    for file in files:
        own = {name: array for name, array in weights.items() if places[name] == file}
        write_safetensors(folder / file, own, dtype)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def architecture_of(config: Config) -> str:
    kind: str = config["model_type"]
    return ARCHITECTURES.get(kind, kind)


def gguf_keys(config: Config) -> dict[str, Any]:
    """Those under the architecture's name. One that is None is left out."""
    if config["model_type"] == "gpt2":
        return {
            "block_count": config["n_layer"],
            "context_length": config["n_ctx"],
            "embedding_length": config["n_embd"],
            "feed_forward_length": 4 * config["n_embd"],
            "attention.head_count": config["n_head"],
            "attention.layer_norm_epsilon": config["layer_norm_epsilon"],
        }
    config = with_defaults(config)
    scaling = dict(config.get("rope_scaling") or {})
    kind = scaling.get("rope_type", scaling.get("type"))
    if kind == "llama3":
        scaling, kind = {}, None
    pattern = config.get("sliding_window_pattern", 6)
    return {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config["head_dim"],
        "attention.value_length": config["head_dim"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.sliding_window": window_of(config, 0),
        "attention.sliding_window_pattern": None if pattern == 6 else pattern,
        "rope.freq_base": config["rope_theta"],
        "rope.freq_base_swa": config.get("rope_local_base_freq"),
        "rope.scaling.type": kind,
        "rope.scaling.factor": scaling.get("factor"),
        "rope.scaling.original_context_length": scaling.get("original_max_position_embeddings"),
        "rope.scaling.yarn_beta_fast": scaling.get("beta_fast"),
        "rope.scaling.yarn_beta_slow": scaling.get("beta_slow"),
        "rope.scaling.yarn_attn_factor": scaling.get("attention_factor")
        or scaling.get("attn_factor"),
        "rope.scaling.yarn_truncate": scaling.get("truncate"),
        "expert_count": config.get("num_experts"),
        "expert_used_count": config.get("num_experts_per_tok"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
        "final_logit_softcapping": config.get("final_logit_softcapping"),
    }


def gguf_tensors(config: Config, weights: Mapping[str, Any]) -> dict[str, Any]:
    """It moves whole rows of a matrix, except GPT-2's, so those may be encoded already."""
    architecture, tensors = architecture_of(config), {}
    number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    keys = gguf_keys(config)
    names, size = gguf.TensorNameMap(number, keys["block_count"]), keys.get("attention.key_length")
    for name, array in with_stacked_experts(dict(weights), config.get("num_experts", 0)).items():
        ours = names.get_name(name + ".weight" * name.endswith("_proj"), (".weight", ".bias"))
        assert ours, name
        if architecture == "gpt2" and ours.startswith("blk."):
            array = array.T
        if architecture == "gemma3" and name.endswith("norm.weight"):
            array = array + 1
        if architecture == "llama" and ours.split(".")[-2] in ("attn_q", "attn_k"):
            assert size
            array = array[np.arange(len(array)).reshape(-1, 2, size // 2).swapaxes(1, 2).ravel()]
        tensors[ours] = np.ascontiguousarray(array)
    scaling = config.get("rope_scaling") or {}
    if scaling.get("rope_type") == "llama3":
        assert size
        plain, slowed = (frequencies(size, config["rope_theta"], s)[0] for s in (None, scaling))
        tensors["rope_freqs.weight"] = (plain / slowed).astype(np.float32)
    return tensors


def save_gguf(
    path: Path,
    architecture: str,
    keys: Mapping[str, Any],
    tensors: Mapping[str, Any],
    types: Mapping[str, Any] | None = None,
    parts: int = 1,
) -> Path:
    """`types` has those of the tensors that are bytes. Gives the path of the last part."""
    most = -(-len(tensors) // parts) if parts > 1 else 0
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=most)
    for key, value in keys.items():
        if value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            if type(value) is int:
                kind = gguf.GGUFValueType["UINT32" if 0 <= value < 2**32 else "INT64"]
            writer.add_key_value(f"{architecture}.{key}", value, kind)
    for name, array in tensors.items():
        writer.add_tensor(name, array, raw_dtype=(types or {}).get(name))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[-1]


def write_gguf(path: Path, config: Config, weights: Mapping[str, Any], parts: int = 1) -> Path:
    tensors = gguf_tensors(config, weights)
    return save_gguf(path, architecture_of(config), gguf_keys(config), tensors, parts=parts)
