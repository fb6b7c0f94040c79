"""Weights in a few bits each. docs/weights.md lists the encodings."""

from __future__ import annotations

import operator
from typing import NamedTuple

from . import _core
from ._creation import as_tensor
from ._dtypes import DTypeLike, number_of
from ._tensor import Tensor, TensorLike, is_tensor


class Quantized(NamedTuple):
    """Bytes whose last axis holds the blocks of one row, as GGUF or MatMulNBits has them.

    Where the blocks have no scales, a weight is (level - zero point) * scale. Each of these has one
    element, or else the rank of the weights and sizes that divide theirs.
    """

    data: TensorLike
    encoding: str
    scales: TensorLike | None = None
    zero_points: TensorLike | None = None


def _parts(
    weights: Quantized, beside: Tensor | None = None
) -> tuple[Tensor, str, Tensor | None, Tensor | None]:
    if not isinstance(weights, Quantized):
        raise TypeError(f"the weights must be a frit.Quantized, not {type(weights).__name__}")
    data = as_tensor(weights.data, beside)
    scales, zero_points = (None if part is None else as_tensor(part, data) for part in weights[2:])
    return data, weights.encoding, scales, zero_points


def quantize(weights: TensorLike, encoding: str, *, group_size: int = 0) -> Quantized:
    """Rounds to the nearest level.

    Unless its blocks have their own, the encoding gets a scale for each `group_size` elements of
    the last axis, or for each row if that is 0.
    """
    data, *tables = _core.quantize(as_tensor(weights), encoding, operator.index(group_size))
    return Quantized(data, encoding, *tables)


def dequantize(weights: Quantized, dtype: DTypeLike = "float32") -> Tensor:
    """The weights. An operation that uses them decodes only what it reads, as `take` does."""
    return _core.dequantize(*_parts(weights), number_of(dtype))


def quantized_matmul(x: TensorLike, weights: Quantized) -> Tensor:
    """x @ dequantize(weights).mT, in the type of x."""
    parts = _parts(weights, x if is_tensor(x) else None)
    return _core.quantized_matmul(as_tensor(x, parts[0]), *parts)
