"""Operations that view, join and pick elements. A negative axis or index counts from the end."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core, _interchange, _numbers
from ._arguments import Integers, integers, is_single, sizes
from ._creation import as_tensor, as_tensors, full, is_weak, tensor, tensor_for
from ._errors import IndexError, InputError
from ._size import is_size
from ._tensor import Tensor, TensorLike, is_tensor

IndexMode: TypeAlias = Literal["raise", "fill"]
Combine: TypeAlias = Literal["replace", "add", "multiply", "minimum", "maximum"]
RAISE, FILL = range(2)


def choice(what: str, given: str, names: tuple[str, ...]) -> int:
    if given not in names:
        raise InputError(f"{given!r} is not a {what}; choose from {', '.join(names)}")
    return names.index(given)


def mode_number(mode: IndexMode) -> int:
    return choice("mode", mode, ("raise", "fill"))


def combine_number(combine: Combine) -> int:
    return choice("way to combine", combine, ("replace", "add", "multiply", "minimum", "maximum"))


def resolve_axes(name: str, axes: Integers, rank: int) -> list[int]:
    given = integers(axes)
    if any(not -rank <= axis < rank for axis in given):
        raise InputError(f"{name}: axis {axes} is out of range for rank {rank}")
    resolved = [axis % rank for axis in given]
    if len(set(resolved)) < len(resolved):
        raise InputError(f"{name}: an axis of {axes} is repeated")
    return resolved


def reshape(x: TensorLike, shape: Integers, *, copy: bool | None = None) -> Tensor:
    """Gives the elements a new shape, in which one size may be -1 and is then inferred.

    It moves no elements. With `copy=True` the result may be written while `x` exists.
    """
    source = as_tensor(x)
    result = _core.reshape(source, sizes(shape))
    return +result if copy else result._as_view_of(source)


def transpose(x: TensorLike, axes: Integers | None = None) -> Tensor:
    """Puts the axes in the order `axes`, or by default reverses them."""
    source = as_tensor(x)
    return _core.transpose(source, [] if axes is None else integers(axes))._as_view_of(source)


def permute_dims(x: TensorLike, /, axes: Integers) -> Tensor:
    source = as_tensor(x)
    if len(integers(axes)) != source.ndim:
        raise InputError(f"permute_dims: {axes} is not an order of {source.ndim} axes")
    return transpose(source, axes)


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """Swaps the last two axes."""
    source = as_tensor(x)
    return _core.matrix_transpose(source)._as_view_of(source)


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Tensor:
    source = as_tensor(x)
    return _core.swapaxes(source, *integers((axis1, axis2)))._as_view_of(source)


def moveaxis(x: TensorLike, source: Integers, destination: Integers) -> Tensor:
    moved = as_tensor(x)
    return _core.moveaxis(moved, integers(source), integers(destination))._as_view_of(moved)


def broadcast_to(x: TensorLike, shape: Integers) -> Tensor:
    return _core.broadcast_to(as_tensor(x), sizes(shape))


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    return tuple(_core.broadcast_arrays(as_tensors(*arrays)))


def broadcast_shapes(*shapes: Integers) -> tuple[int, ...]:
    return tuple(functools.reduce(_core.broadcast_shapes, map(sizes, shapes), sizes(())))


def expand_dims(x: TensorLike, axis: Integers = 0) -> Tensor:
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
    return _core.tile(as_tensor(x), integers(reps))


def repeat(x: TensorLike, repeats: TensorLike, axis: int | None = None) -> Tensor:
    """Repeats each element along an axis, or with none in the flattened tensor.

    `repeats` is one count, or has one for each element. The size then depends on their values.
    """
    source = as_tensor(x).flatten() if axis is None else as_tensor(x)
    if isinstance(repeats, Integral):
        return _core.repeat(source, sizes(repeats)[0], axis or 0)
    return _core.repeat_each(source, as_tensor(repeats, source), axis or 0)


def tril(x: TensorLike, k: int = 0) -> Tensor:
    """The lower triangle: zeroes what lies above diagonal `k`, where 0 is the main diagonal."""
    return _core.tril(as_tensor(x), operator.index(k))


def triu(x: TensorLike, k: int = 0) -> Tensor:
    """The upper triangle: zeroes what lies below diagonal `k`, where 0 is the main diagonal."""
    return _core.triu(as_tensor(x), operator.index(k))


def concatenate(parts: Iterable[TensorLike], axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis, or with None joins the flattened ones."""
    tensors = as_tensors(*parts)
    return _core.concatenate(
        [each.flatten() for each in tensors] if axis is None else tensors, axis or 0
    )


def concat(arrays: Iterable[TensorLike], /, *, axis: int | None = 0) -> Tensor:
    """The array API's name for `concatenate`."""
    return concatenate(arrays, axis)


def stack(parts: Iterable[TensorLike], axis: int = 0) -> Tensor:
    return _core.stack(as_tensors(*parts), axis)


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    source = as_tensor(x)
    return tuple(
        [part._as_view_of(source, is_in_list=True) for part in _core.unstack(source, axis)]
    )


def split(x: TensorLike, indices_or_sections: Integers, axis: int = 0) -> list[Tensor]:
    """Cuts an axis into a given number of equal parts, or before each of a list of positions."""
    source, cuts = as_tensor(x), sizes(indices_or_sections)
    if is_single(indices_or_sections):
        parts = _core.split(source, int(cuts[0]), axis)
    else:
        parts = _core.split_at(source, cuts, axis)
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
    number = mode_number(mode)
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
    combine: Combine = "replace",
    *,
    mode: IndexMode = "raise",
) -> Tensor:
    """A copy of `x` with the values combined into it. Unlike NumPy's, it leaves `x` alone.

    With `mode="fill"`, a value whose index is out of range is dropped.
    """
    source = as_tensor(x)
    updates = as_values(values, source)
    numbers, rule = _indices_and_mode(indices, source, axis, mode)
    return _core.put_along_axis(source, numbers, updates, axis, combine_number(combine), rule)


def scatter_add(
    x: TensorLike, indices: TensorLike, values: TensorLike, axis: int, *, mode: IndexMode = "raise"
) -> Tensor:
    """PyTorch's scatter_add: as `put_along_axis` with "add", but the indices are not broadcast."""
    source = as_tensor(x)
    numbers, rule = _indices_and_mode(indices, source, axis, mode)
    return _core.scatter_add(source, numbers, as_values(values, source), axis, rule)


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
