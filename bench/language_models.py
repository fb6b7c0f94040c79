"""Writes GGUF files with the shapes of published language models and random weights."""

from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np


class Shape(NamedTuple):
    layers: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    vocabulary: int
    is_tied: bool


SHAPES = {
    "llama-3.2-1b": Shape(16, 2048, 8192, 32, 8, 128256, True),
    "llama-3.1-8b": Shape(32, 4096, 14336, 32, 8, 128256, False),
}
CONTEXT = 131072


def random_rows(kind: str, rows: int, columns: int, seed: int) -> Any:
    """The bytes of a matrix with elements of about 0.02. Its rows repeat, to be written quickly."""
    random = np.random.default_rng(seed)
    some = min(rows, 251)
    if kind == "BF16":
        real = random.standard_normal((some, columns), np.float32) * 0.02
        data = (real.view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)
    else:
        blocks = random.integers(0, 256, (some, columns // 256, 144), np.uint8)
        blocks[..., :4] = np.array([1e-4, 7.5e-4], np.float16).view(np.uint8)
        data = blocks.reshape(some, -1)
    return np.resize(data, (rows, data.shape[1]))


def write_model(path: Path, shape: Shape, kind: str) -> None:
    """`kind` is BF16 or Q4_K. The file has no tokenizer, which `frit bench` does not need."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(shape.layers)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_rope_freq_base(500000)
    keys = shape.width // shape.heads * shape.key_heads
    layer = {
        "attn_q": (shape.width, shape.width),
        "attn_k": (keys, shape.width),
        "attn_v": (keys, shape.width),
        "attn_output": (shape.width, shape.width),
        "ffn_gate": (shape.hidden, shape.width),
        "ffn_up": (shape.hidden, shape.width),
        "ffn_down": (shape.width, shape.hidden),
    }
    tables = ["token_embd"] if shape.is_tied else ["token_embd", "output"]
    matrices = dict.fromkeys(tables, (shape.vocabulary, shape.width))
    norms = ["output_norm"]
    for number in range(shape.layers):
        matrices |= {f"blk.{number}.{name}": sizes for name, sizes in layer.items()}
        norms += [f"blk.{number}.attn_norm", f"blk.{number}.ffn_norm"]
    stored = gguf.GGMLQuantizationType[kind]
    for name, sizes in matrices.items():
        rows, row_bytes = gguf.quant_shape_to_byte_shape(sizes, stored)
        writer.add_tensor_info(
            f"{name}.weight", (rows, row_bytes), np.dtype(np.uint8), rows * row_bytes, stored
        )
    for name in norms:
        writer.add_tensor_info(f"{name}.weight", (shape.width,), np.dtype("f4"), 4 * shape.width)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for seed, sizes in enumerate(matrices.values()):
        writer.write_tensor_data(random_rows(kind, *sizes, seed))
    for seed in range(len(norms)):
        writer.write_tensor_data(
            np.random.default_rng(seed).uniform(0.5, 1.5, shape.width).astype("f4")
        )
    writer.close()
