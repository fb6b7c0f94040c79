"""Operations that combine elements: reductions, scans, sorts and products."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import _core
from ._arguments import Integers, integers
from ._arrangement import concatenate, resolve_axes
from ._creation import as_tensor, as_tensors
from ._dtypes import DTypeLike
from ._errors import InputError
from ._tensor import Tensor, TensorLike


def reduce(
    native: Callable[..., Tensor], x: TensorLike, axis: Integers | None, keepdims: bool
) -> Tensor:
    source = as_tensor(x)
    axes = [] if axis is None else integers(axis)
    if axis is not None and not axes:  # to the library, no axes means all
        return native(_core.expand_dims(source, 0), [0], False)
    return native(source, axes, bool(keepdims))


def _converted(x: TensorLike, dtype: DTypeLike | None) -> Tensor:
    return as_tensor(x) if dtype is None else as_tensor(x).astype(dtype)


def sum(
    x: TensorLike,
    axis: Integers | None = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Tensor:
    """The sum over some axes, or over all. With no `dtype`, bools and integers give 64 bits."""
    return _converted(reduce(_core.sum, _converted(x, dtype), axis, keepdims), dtype)


def prod(
    x: TensorLike,
    axis: Integers | None = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Tensor:
    return _converted(reduce(_core.prod, _converted(x, dtype), axis, keepdims), dtype)


def logsumexp(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), with no overflow on the way."""
    return reduce(_core.logsumexp, x, axis, keepdims)


def count_nonzero(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return reduce(_core.count_nonzero, x, axis, keepdims)


def min(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return reduce(_core.min, x, axis, keepdims)


def max(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return reduce(_core.max, x, axis, keepdims)


def mean(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return reduce(_core.mean, x, axis, keepdims)


def any(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return reduce(_core.any, x, axis, keepdims)


def all(x: TensorLike, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    return reduce(_core.all, x, axis, keepdims)


def _corrected(
    native: Callable[..., Tensor], ddof: float, correction: float
) -> Callable[..., Tensor]:
    if ddof and correction:
        raise InputError("ddof and correction are two names for one number; give only one")
    return lambda *arguments: native(*arguments, float(ddof or correction))


def var(
    x: TensorLike,
    axis: Integers | None = None,
    *,
    ddof: float = 0,
    correction: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance. Its divisor is the number of elements less `ddof`, which the array API calls
    `correction`. PyTorch has 1 there.
    """
    return reduce(_corrected(_core.var, ddof, correction), x, axis, keepdims)


def std(
    x: TensorLike,
    axis: Integers | None = None,
    *,
    ddof: float = 0,
    correction: float = 0,
    keepdims: bool = False,
) -> Tensor:
    return reduce(_corrected(_core.std, ddof, correction), x, axis, keepdims)


def argmin(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the minimum, or of the first NaN. With no axis, it indexes the flat tensor."""
    return _core.argmin(as_tensor(x), axis, bool(keepdims))


def argmax(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the maximum, or of the first NaN. With no axis, it indexes the flat tensor."""
    return _core.argmax(as_tensor(x), axis, bool(keepdims))


def _along(
    native: Callable[..., Tensor], x: TensorLike, axis: int | None, *options: bool
) -> Tensor:
    """With no axis, along the flattened tensor."""
    return native(as_tensor(x).flatten() if axis is None else as_tensor(x), axis or 0, *options)


def cumsum(x: TensorLike, axis: int | None = None) -> Tensor:
    return _along(_core.cumsum, x, axis, False)


def cumprod(x: TensorLike, axis: int | None = None) -> Tensor:
    return _along(_core.cumprod, x, axis, False)


def _cumulative(
    native: Callable[..., Tensor],
    x: TensorLike,
    axis: int | None,
    dtype: DTypeLike | None,
    include_initial: bool,
) -> Tensor:
    source = _converted(x, dtype)
    if axis is None and source.ndim > 1:
        raise InputError(f"a running total of the shape {source.shape} needs an axis")
    return _converted(_along(native, source, axis, bool(include_initial)), dtype)


def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The array API's `cumsum`. With `include_initial`, the result starts with 0."""
    return _cumulative(_core.cumsum, x, axis, dtype, include_initial)


def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The array API's `cumprod`. With `include_initial`, the result starts with 1."""
    return _cumulative(_core.cumprod, x, axis, dtype, include_initial)


def cummin(x: TensorLike, axis: int | None = None) -> Tensor:
    return _along(_core.cummin, x, axis)


def cummax(x: TensorLike, axis: int | None = None) -> Tensor:
    return _along(_core.cummax, x, axis)


def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    *,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The differences of neighbours, taken `n` times over, after joining the ends to `x`."""
    source = as_tensor(x)
    (along,) = resolve_axes("diff", axis, source.ndim)
    edge = [1 if each == along else size for each, size in enumerate(source.shape)]
    parts = as_tensors(*(part for part in (prepend, source, append) if part is not None))
    whole = concatenate(
        [part if part.ndim else _core.broadcast_to(part, edge) for part in parts], along
    )
    return _core.diff(whole, along, operator.index(n))


def sort(
    x: TensorLike, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """Sorts along one axis, or with None the flattened tensor. NaN is the largest value.

    The sort is stable, whatever `stable` says.
    """
    return _along(_core.sort, x, axis, bool(descending))


def argsort(
    x: TensorLike, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    return _along(_core.argsort, x, axis, bool(descending))


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def topk(x: TensorLike, k: int, axis: int = -1, *, largest: bool = True) -> TopK:
    return TopK(*_core.topk(as_tensor(x), k, axis, bool(largest)))


def matmul(a: TensorLike, b: TensorLike) -> Tensor:
    return _core.matmul(*as_tensors(a, b))


def einsum(equation: str, *operands: TensorLike) -> Tensor:
    return _core.einsum(equation, as_tensors(*operands))


def tensordot(a: TensorLike, b: TensorLike, /, axes: int | Sequence[Integers] = 2) -> Tensor:
    """Sums over the last `axes` axes of `a` and the first of `b`, or over two lists of axes."""
    if not isinstance(axes, Sequence):
        return _core.tensordot(*as_tensors(a, b), operator.index(axes))
    of_a, of_b = axes
    return _core.tensordot(*as_tensors(a, b), integers(of_a), integers(of_b))


def vecdot(a: TensorLike, b: TensorLike, /, *, axis: int = -1) -> Tensor:
    """Dot products along an axis of each. The other axes broadcast."""
    return _core.vecdot(*as_tensors(a, b), axis)


def rfft(x: TensorLike, n: int | None = None, axis: int = -1) -> Tensor:
    """The Fourier transform of real signals, cut or padded with zeros to the length `n`.

    The axis gets n // 2 + 1 frequencies, and a new last axis holds the real and the imaginary part.
    """
    return _core.rfft(as_tensor(x), None if n is None else operator.index(n), axis)
