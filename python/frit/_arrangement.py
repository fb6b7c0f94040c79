"""Operations that view, join and pick elements. A negative axis or index counts from the end."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core, _interchange, _numbers
from ._arguments import Integers, integers, is_single, sizes
from ._creation import (
    as_tensor,
    as_tensors,
    diagonal_numbers,
    full,
    is_weak,
    tensor,
    tensor_for,
    zeros_like,
)
from ._errors import IndexError, InputError
from ._size import is_size
from ._tensor import Tensor, TensorLike, is_tensor

IndexMode: TypeAlias = Literal["raise", "fill"]
RAISE, FILL = range(2)


def choice(what: str, given: str, names: tuple[str, ...]) -> int:
    if given not in names:
        raise InputError(f"{given!r} is not a {what}; choose from {', '.join(names)}")
    return names.index(given)


def resolve_axes(name: str, axes: Integers, rank: int) -> list[int]:
    given = integers(axes)
    if any(not -rank <= axis < rank for axis in given):
        raise InputError(f"{name}: axis {axes} is out of range for rank {rank}")
    resolved = [axis % rank for axis in given]
    if len(set(resolved)) < len(resolved):
        raise InputError(f"{name}: an axis of {axes} is repeated")
    return resolved


def reshape(x: TensorLike, shape: Integers) -> Tensor:
    """Gives the elements a new shape, in which one size may be -1 and is then inferred."""
    source = as_tensor(x)
    return _core.reshape(source, sizes(shape))._as_view_of(source)


def transpose(x: TensorLike, axes: Integers | None = None) -> Tensor:
    """Puts the axes in the order `axes`, or by default reverses them."""
    source = as_tensor(x)
    return _core.transpose(source, [] if axes is None else integers(axes))._as_view_of(source)


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Tensor:
    source = as_tensor(x)
    order = list(range(source.ndim))
    (first,), (second,) = (resolve_axes("swapaxes", axis, source.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(source, order)


def moveaxis(x: TensorLike, source: Integers, destination: Integers) -> Tensor:
    moved = as_tensor(x)
    old, new = (resolve_axes("moveaxis", axes, moved.ndim) for axes in (source, destination))
    if len(old) != len(new):
        raise InputError(f"moveaxis: {source} and {destination} differ in length")
    order = [axis for axis in range(moved.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return transpose(moved, order)


def broadcast_to(x: TensorLike, shape: Integers) -> Tensor:
    return _core.broadcast_to(as_tensor(x), sizes(shape))


def expand_dims(x: TensorLike, axis: Integers) -> Tensor:
    source = as_tensor(x)
    shape = list(source.shape)
    for new in sorted(resolve_axes("expand_dims", axis, len(shape) + len(integers(axis)))):
        shape.insert(new, 1)
    return reshape(source, shape)


def squeeze(x: TensorLike, axis: Integers | None = None) -> Tensor:
    source = as_tensor(x)
    shape = source.shape
    if axis is None:
        axis = [index for index, size in enumerate(shape) if size == 1]
    dropped = resolve_axes("squeeze", axis, len(shape))
    if any(shape[index] != 1 for index in dropped):
        raise InputError(f"squeeze: axis {axis} of the shape {shape} does not have the size 1")
    return reshape(source, [size for index, size in enumerate(shape) if index not in dropped])


def flip(x: TensorLike, axis: Integers | None = None) -> Tensor:
    source = as_tensor(x)
    result = source.to(source.device)
    for each in range(source.ndim) if axis is None else resolve_axes("flip", axis, source.ndim):
        result = _core.flip(result, each)
    return result._as_view_of(source)


def roll(x: TensorLike, shift: Integers, axis: Integers | None = None) -> Tensor:
    result = as_tensor(x)
    if axis is None:
        return _core.reshape(roll(reshape(result, -1), shift, 0), result.shape)
    for amount, each in np.broadcast(integers(shift), integers(axis)):
        result = _core.roll(result, amount, each)
    return result


def tile(x: TensorLike, reps: Integers) -> Tensor:
    source, repeats = as_tensor(x), integers(reps)
    source = _core.reshape(source, [1] * (len(repeats) - source.ndim) + list(source.shape))
    return _core.tile(source, [1] * (source.ndim - len(repeats)) + repeats)


def repeat(x: TensorLike, repeats: int, axis: int | None = None) -> Tensor:
    """Repeats each element `repeats` times along an axis, or with none in the flattened tensor."""
    source = reshape(x, -1) if axis is None else as_tensor(x)
    (along,) = resolve_axes("repeat", axis or 0, source.ndim)
    before, (size, *after) = source.shape[:along], source.shape[along:]
    spread = broadcast_to(expand_dims(source, along + 1), (*before, size, repeats, *after))
    return _core.reshape(spread, [*before, size * repeats, *after])


def _diagonals_of(name: str, source: Tensor) -> Tensor:
    if source.ndim < 2:
        raise InputError(f"{name}: needs matrices, but got the shape {source.shape}")
    return diagonal_numbers(source.shape[-2], source.shape[-1], source.device)


def tril(x: TensorLike, k: int = 0) -> Tensor:
    """The lower triangle: zeroes what lies above diagonal `k`, where 0 is the main diagonal."""
    source = as_tensor(x)
    return _core.where(_diagonals_of("tril", source) <= k, source, zeros_like(source))


def triu(x: TensorLike, k: int = 0) -> Tensor:
    """The upper triangle: zeroes what lies below diagonal `k`, where 0 is the main diagonal."""
    source = as_tensor(x)
    return _core.where(_diagonals_of("triu", source) >= k, source, zeros_like(source))


def concatenate(parts: Iterable[TensorLike], axis: int = 0) -> Tensor:
    return _core.concatenate(as_tensors(*parts), axis)


def stack(parts: Iterable[TensorLike], axis: int = 0) -> Tensor:
    return _core.stack(as_tensors(*parts), axis)


def split(x: TensorLike, indices_or_sections: Integers, axis: int = 0) -> list[Tensor]:
    """Cuts an axis into a given number of equal parts, or before each of a list of positions."""
    source, cuts = as_tensor(x), sizes(indices_or_sections)
    size = source.shape[resolve_axes("split", axis, source.ndim)[0]]
    if is_single(indices_or_sections):
        if cuts[0] < 1 or size % cuts[0]:
            raise InputError(f"split: {cuts[0]} equal parts do not make the size {size}")
        cuts = [part * (size // cuts[0]) for part in range(1, cuts[0])]
    bounds = zip([0, *cuts], [*cuts, size], strict=True)
    parts = [_core.slice(source, axis, start, stop, 1) for start, stop in bounds]
    return [part._as_view_of(source, is_in_list=True) for part in parts]


def pad(
    x: TensorLike,
    pad_width: Any,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    *,
    constant_values: float = 0,
) -> Tensor:
    """`pad_width` is one amount, a pair (before, after), or a pair per axis. Negative ones crop."""
    source = as_tensor(x)
    before, after = np.broadcast_to(pad_width, (source.ndim, 2)).T
    if isinstance(constant_values, Integral) and source.dtype.kind in "iu":
        fill, limits = int(constant_values), np.iinfo(source.dtype.dtype)
        # The library takes the fill as a float, and would saturate it.
        if float(fill) != fill or not limits.min <= fill <= limits.max:
            raise InputError(f"pad: cannot fill {source.dtype} with exactly {fill}")
    _numbers.check_number(constant_values, source.dtype, "pad")
    number = choice("mode", mode, ("constant", "edge", "reflect", "wrap"))
    return _core.pad(source, integers(before), integers(after), number, float(constant_values))


def as_indices(indices: Any, source: Tensor, axis: int, mode: int = RAISE) -> Tensor:
    """Converts indices to a tensor. Those that are on the host are checked at once."""
    if is_tensor(indices):
        return indices
    array = np.asarray(indices)
    if array.size and array.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {array.dtype}")
    size = source.shape[resolve_axes("index", axis, source.ndim)[0]]
    for index in (int(array.min()), int(array.max())) if array.size and mode == RAISE else ():
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range for axis {axis} of size {size}")
    return as_tensor(array if array.dtype == np.uint64 else array.astype(np.int64), source)


def _indices_and_mode(
    indices: Any, source: Tensor, axis: int, mode: IndexMode
) -> tuple[Tensor, int]:
    number = choice("mode", mode, ("raise", "fill"))
    return as_indices(indices, source, axis, number), number if is_tensor(indices) else FILL


def take(
    x: TensorLike, indices: TensorLike, axis: int | None = None, *, mode: IndexMode = "raise"
) -> Tensor:
    """Picks elements along an axis, or with no axis from the flattened tensor.

    An index out of range is an IndexError, here or when the result is computed or first read. With
    `mode="fill"` it reads zero.
    """
    source = as_tensor(x, indices if is_tensor(indices) else None)
    if axis is None:
        source, axis = source if source.ndim == 1 else reshape(source, -1), 0
    numbers, rule = _indices_and_mode(indices, source, axis, mode)
    return _core.take(source, numbers, axis, rule)


def take_along_axis(
    x: TensorLike, indices: TensorLike, axis: int = -1, *, mode: IndexMode = "raise"
) -> Tensor:
    source = as_tensor(x, indices if is_tensor(indices) else None)
    numbers, rule = _indices_and_mode(indices, source, axis, mode)
    return _core.take_along_axis(source, numbers, axis, rule)


def put_along_axis(
    x: TensorLike,
    indices: TensorLike,
    values: TensorLike,
    axis: int,
    combine: Literal["replace", "add", "multiply", "minimum", "maximum"] = "replace",
    *,
    mode: IndexMode = "raise",
) -> Tensor:
    """A copy of `x` with the values combined into it. Unlike NumPy's, it leaves `x` alone.

    With `mode="fill"`, a value whose index is out of range is dropped.
    """
    source = as_tensor(x)
    updates = as_values(values, source)
    how = choice("way to combine", combine, ("replace", "add", "multiply", "minimum", "maximum"))
    numbers, rule = _indices_and_mode(indices, source, axis, mode)
    return _core.put_along_axis(source, numbers, updates, axis, how, rule)


def as_values(values: Any, target: Tensor) -> Tensor:
    """Converts values that will be stored in `target` to a tensor of its dtype."""
    if is_size(values):
        return full((), values, target.dtype, target.device)
    if is_weak(values):
        _numbers.check_number(values, target.dtype, "assignment")
        return _core.full([], values, target.dtype.value, _core.device(target))
    if is_tensor(values):
        return values if values.dtype is target.dtype else values.astype(target.dtype)
    if _interchange.is_foreign(values):
        return tensor(values, target.dtype, target.device)
    return tensor_for("assignment", values, target.dtype, target.device)
