"""Operations that combine elements: reductions, scans, sorts and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from . import _core
from ._arguments import Integers, integers
from ._creation import as_tensor, as_tensors
from ._tensor import Tensor, TensorLike


def _reduce(
    native: Callable[..., Tensor], x: TensorLike, axis: Integers | None, keepdims: bool
) -> Tensor:
    source = as_tensor(x)
    axes = [] if axis is None else integers(axis)
    if axis is not None and not axes:  # to the library, no axes means all
        return native(_core.expand_dims(source, 0), [0], False)
    return native(source, axes, bool(keepdims))


def sum(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    """The sum over some axes, or over all. Bools and integers are added in 64 bits."""
    return _reduce(_core.sum, x, axis, keepdims)


def prod(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return _reduce(_core.prod, x, axis, keepdims)


def min(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return _reduce(_core.min, x, axis, keepdims)


def max(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return _reduce(_core.max, x, axis, keepdims)


def mean(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return _reduce(_core.mean, x, axis, keepdims)


def any(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return _reduce(_core.any, x, axis, keepdims)


def all(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return _reduce(_core.all, x, axis, keepdims)


def var(
    x: TensorLike, axis: Integers | None = None, *, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """The variance, with the number of elements less `ddof` as divisor. PyTorch has ddof=1."""
    source = as_tensor(x)
    result = _reduce(_core.var, source, axis, keepdims)
    if ddof == 0 or result.size == 0:
        return result
    count = source.size // result.size
    return result * (count / (count - ddof) if count > ddof else float("inf"))


def std(
    x: TensorLike, axis: Integers | None = None, *, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    variance = var(x, axis, ddof=ddof, keepdims=keepdims)
    # The root has no slope at 0, where the gradient is taken to be 0.
    is_flat = variance == 0
    return _core.where(is_flat, 0, _core.sqrt(_core.where(is_flat, 1, variance)))


def argmin(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the minimum, or of the first NaN. With no axis, it indexes the flat tensor."""
    return _core.argmin(as_tensor(x), axis, bool(keepdims))


def argmax(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the maximum, or of the first NaN. With no axis, it indexes the flat tensor."""
    return _core.argmax(as_tensor(x), axis, bool(keepdims))


def _scan(native: Callable[[Tensor, int], Tensor], x: TensorLike, axis: int | None) -> Tensor:
    source = as_tensor(x)
    return native(_core.reshape(source, [source.size]), 0) if axis is None else native(source, axis)


def cumsum(x: TensorLike, axis: int | None = None) -> Tensor:
    return _scan(_core.cumsum, x, axis)


def cumprod(x: TensorLike, axis: int | None = None) -> Tensor:
    return _scan(_core.cumprod, x, axis)


def cummin(x: TensorLike, axis: int | None = None) -> Tensor:
    return _scan(_core.cummin, x, axis)


def cummax(x: TensorLike, axis: int | None = None) -> Tensor:
    return _scan(_core.cummax, x, axis)


def sort(x: TensorLike, axis: int = -1, *, descending: bool = False) -> Tensor:
    """A stable sort along one axis, in which NaN is the largest value."""
    return _core.sort(as_tensor(x), axis, bool(descending))


def argsort(x: TensorLike, axis: int = -1, *, descending: bool = False) -> Tensor:
    return _core.argsort(as_tensor(x), axis, bool(descending))


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def topk(x: TensorLike, k: int, axis: int = -1, *, largest: bool = True) -> TopK:
    return TopK(*_core.topk(as_tensor(x), k, axis, bool(largest)))


def matmul(a: TensorLike, b: TensorLike) -> Tensor:
    return _core.matmul(*as_tensors(a, b))


def einsum(equation: str, *operands: TensorLike) -> Tensor:
    return _core.einsum(equation, as_tensors(*operands))
