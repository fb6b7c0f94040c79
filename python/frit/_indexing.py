"""x[key] and x[key] = value, by NumPy's rules."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from . import _core
from ._arrangement import FILL, RAISE, as_indices, as_values
from ._creation import arange, as_tensor
from ._dtypes import DType
from ._elementwise import where
from ._errors import IndexError, InputError
from ._size import is_size
from ._tensor import Tensor, is_tensor

# A slice that leaves out at most this many elements may be a stencil's shift, so its start is
# compiled into the kernel. The start of a narrower slice is an argument.
_WIDEST_HALO = 16
_FARTHEST = 2**49  # a bound of a slice that is past the end of any axis


def _as_item(item: Any) -> Any:
    """Converts one item of a key to None, Ellipsis, a slice, an int, a tensor or a NumPy array."""
    if item is None or item is Ellipsis or isinstance(item, slice) or is_size(item):
        return item
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        return operator.index(item)
    if isinstance(item, (list, tuple)) and item and is_tensor(item[0]):
        item = as_tensor(item)
    array = item if is_tensor(item) else np.asarray(item)
    if isinstance(item, (list, tuple)) and array.size == 0:
        array = array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise IndexError(
            "an index is an int, a slice, None, ..., or an array of integers or bools; "
            f"not {type(item).__name__} of {array.dtype}"
        )
    return array


def _is_array(item: Any) -> bool:
    return is_tensor(item) or isinstance(item, np.ndarray)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype.kind == "b"


def _axes_used(item: Any) -> int:
    return item.ndim if _is_mask(item) else 0 if item is None or item is Ellipsis else 1


def _items(key: Any, rank: int) -> list[Any]:
    items = [_as_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can have only one ellipsis")
    if (used := sum(map(_axes_used, items))) > rank:
        raise IndexError(f"{used} indices are too many for rank {rank}")
    return items


def _check_mask(mask: Any, sizes: tuple[int, ...]) -> None:
    if mask.shape != sizes:
        raise IndexError(f"the mask of shape {mask.shape} does not fit the sizes {sizes}")


def _true_positions(mask: Any) -> tuple[Any, ...]:
    if is_tensor(mask) and _core.is_tracing():
        raise InputError(
            "a mask gives a shape that depends on values, which jit cannot trace; use frit.where"
        )
    return np.nonzero(np.atleast_1d(mask.numpy() if is_tensor(mask) else mask))


class _Selection:
    """What the key of x[key] picks along each axis of x."""

    def __init__(self, x: Tensor, items: list[Any]) -> None:
        self.shape: list[int] = []  # of the tensor, with a 1 for each new axis
        self.picks: list[Any] = []  # for each of those axes: a range, an int or an index tensor
        # Indices that come from the host are checked there.
        self.mode = RAISE if any(is_tensor(i) and not _is_mask(i) for i in items) else FILL
        items = [int(item) if is_size(item) else item for item in items]
        has_arrays = any(map(_is_array, items))
        # Beside arrays, ints count as arrays. All of them make one group of axes, which comes
        # first unless they are neighbours in the key.
        grouped = [
            place
            for place, item in enumerate(items)
            if _is_array(item) or (has_arrays and isinstance(item, int))
        ]
        self.group_leads = bool(grouped) and grouped[-1] - grouped[0] >= len(grouped)
        sizes, axis = tuple(map(int, x.shape)), 0
        spare = len(sizes) - sum(map(_axes_used, items))
        for item in items if any(item is Ellipsis for item in items) else [*items, Ellipsis]:
            own = sizes[axis : axis + (spare if item is Ellipsis else _axes_used(item))]
            self.shape += own or ([] if item is Ellipsis else [1])
            self.picks += self._picks_for(item, own, x, axis)
            axis += len(own)
        self.arrays = [axis for axis, pick in enumerate(self.picks) if is_tensor(pick)]
        try:
            self.group = np.broadcast_shapes(*(self.picks[axis].shape for axis in self.arrays))
        except ValueError:
            shapes = [self.picks[axis].shape for axis in self.arrays]
            raise IndexError(f"index arrays of the shapes {shapes} do not broadcast") from None

    @staticmethod
    def _picks_for(item: Any, sizes: tuple[int, ...], x: Tensor, axis: int) -> list[Any]:
        if item is None:
            return [range(1)]
        if item is Ellipsis:
            return [range(size) for size in sizes]
        if isinstance(item, slice):
            return [range(sizes[0])[item]]
        if _is_mask(item):
            _check_mask(item, sizes)
            return [as_tensor(positions, x) for positions in _true_positions(item)]
        if _is_array(item):
            return [as_indices(item, x, axis)]
        if not -sizes[0] <= item < sizes[0]:
            raise IndexError(f"index {item} is out of range for axis {axis} of size {sizes[0]}")
        return [item % sizes[0]]

    def restricted(self) -> list[int]:
        """The axes that are not taken whole."""
        pairs = enumerate(zip(self.picks, self.shape, strict=True))
        return [axis for axis, (pick, size) in pairs if is_tensor(pick) or pick != range(size)]

    def result_shape(self) -> list[int]:
        sizes = [len(pick) for pick in self.picks if isinstance(pick, range)]
        place = self.group_place()
        return [*sizes[:place], *self.group, *sizes[place:]]

    def group_place(self) -> int:
        if self.group_leads or not self.arrays:
            return 0
        return sum(isinstance(pick, range) for pick in self.picks[: self.arrays[0]])


def _as_range(pick: range | int) -> range:
    return pick if isinstance(pick, range) else range(pick, pick + 1)


def _positions(pick: range, x: Tensor) -> Tensor:
    """A range as a tensor. Outside a trace all starts, 0 among them, share one kernel."""
    if _core.is_tracing():
        return arange(pick.start, pick.stop, pick.step, device=x.device)
    if len(pick) == 1:
        return _core.full([1], pick.start, DType.i64.value, _core.device(x))
    steps = arange(len(pick), device=x.device)
    return (steps if pick.step == 1 else steps * pick.step) + pick.start


def _narrow(x: Tensor, axis: int, pick: range) -> Tensor:
    size = x.shape[axis]
    if len(pick) == 0:
        return _core.slice(x, axis, 0, 0, 1)
    if len(pick) == 1:
        pick = range(pick.start, pick.start + 1)
    is_shift = len(pick) > 1 and size - len(pick) * abs(pick.step) <= _WIDEST_HALO
    if pick.start != 0 and not is_shift and not _core.is_tracing():
        return _core.take(x, _positions(pick, x), axis, FILL)
    return _core.slice(x, axis, pick.start, pick.stop if pick.stop >= 0 else None, pick.step)


def _flat_index(selection: _Selection) -> Tensor:
    """One index for all the axes that have arrays. Each is checked against its own axis."""
    flat: Any = 0
    is_valid: Any = True
    for axis in selection.arrays:
        index, size = selection.picks[axis], selection.shape[axis]
        numbers = _core.reshape(arange(1, size + 1, device=index.device), [1] * axis + [size])
        number = _core.reshape(_core.take(numbers, index, axis, selection.mode), index.shape)
        flat, is_valid = flat * size + number - 1, (number > 0) & is_valid
    return where(is_valid, flat, math.prod(selection.shape))


def _select(x: Tensor, selection: _Selection) -> Tensor:
    picks, arrays = selection.picks, selection.arrays
    # Even a reshape that changes nothing would copy memory that is shared with other code.
    result = x if list(x.shape) == selection.shape else _core.reshape(x, selection.shape)
    for axis in selection.restricted():
        if axis not in arrays:
            result = _narrow(result, axis, _as_range(picks[axis]))
    if len(arrays) == 1 and not any(isinstance(pick, int) for pick in picks):
        return _core.take(result, picks[arrays[0]], arrays[0], selection.mode)
    if arrays:
        slices = [axis for axis, pick in enumerate(picks) if isinstance(pick, range)]
        ints = [axis for axis, pick in enumerate(picks) if isinstance(pick, int)]
        place, sizes = selection.group_place(), [selection.shape[axis] for axis in arrays]
        kept = [len(picks[axis]) for axis in slices]
        result = _core.transpose(result, [*slices[:place], *arrays, *slices[place:], *ints])
        result = _core.reshape(result, [*kept[:place], math.prod(sizes), *kept[place:]])
        return _core.take(result, _flat_index(selection), place, FILL)
    return _core.reshape(result, selection.result_shape())._as_view_of(x)


def _has_open_size(x: Tensor, items: list[Any]) -> bool:
    numbers = list(x.shape)
    for item in items:
        is_slice = isinstance(item, slice)
        numbers += (
            (item.start, item.stop) if is_slice else item.shape if is_tensor(item) else [item]
        )
    return any(map(is_size, numbers))


def _is_axis_by_axis(items: list[Any]) -> bool:
    """Whether each item acts on its own axis alone, which no mask or group of arrays does."""
    picks = [item for item in items if _axes_used(item) and not isinstance(item, slice)]
    return not any(map(_is_mask, items)) and (len(picks) == 1 or not any(map(_is_array, picks)))


def _bound(number: Any) -> Any:
    if number is None or is_size(number):
        return number
    return max(min(operator.index(number), _FARTHEST), -_FARTHEST)


def _select_open(x: Tensor, items: list[Any]) -> Tensor:
    """As `_select`, but needs the value of no open size."""
    result, axis, own_axis = _core.reshape(x, x.shape), 0, 0
    for item in items:
        used = x.ndim - sum(map(_axes_used, items)) if item is Ellipsis else _axes_used(item)
        rank = result.ndim
        if item is None:
            result = _core.expand_dims(result, axis)
        elif isinstance(item, slice):
            start, stop, step = map(_bound, (item.start, item.stop, item.step))
            result = _core.slice(result, axis, start, stop, 1 if step is None else int(step))
        elif _is_array(item):
            indices = as_indices(item, x, own_axis)
            result = _core.take(result, indices, axis, RAISE if is_tensor(item) else FILL)
        elif item is not Ellipsis:
            if not -(size := x.shape[own_axis]) <= item < size:
                raise IndexError(f"index {item} is out of range for axis {own_axis} of size {size}")
            start = item + size if item < 0 else item
            result = _core.squeeze(_core.slice(result, axis, start, start + 1, 1), axis)
        axis, own_axis = axis + used + result.ndim - rank, own_axis + used
    return result if any(map(_is_array, items)) else result._as_view_of(x)


def get_item(x: Tensor, key: Any) -> Tensor:
    items = _items(key, x.ndim)
    if _core.is_tracing() and _has_open_size(x, items) and _is_axis_by_axis(items):
        return _select_open(x, items)
    return _select(x, _Selection(x, items))


def _spread(values: Tensor, shape: list[int]) -> Tensor:
    """Broadcasts assigned values. As in NumPy, they may have extra leading axes of size 1."""
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = _core.squeeze(values, 0)
    return _core.broadcast_to(values, shape)


def _with_block(x: Tensor, picks: list[range], block: Tensor) -> Tensor:
    """Replaces a block of `x` through `where`, which fuses with what computes the block."""
    before = [pick.start for pick in picks]
    after = [size - pick.start - len(pick) for pick, size in zip(picks, x.shape, strict=True)]
    inside = _core.full(block.shape, True, DType.boolean.value, _core.device(x))
    return _core.where(*(_core.pad(part, before, after, 0, 0.0) for part in (inside, block)), x)


def _with_rows(x: Tensor, axis: int, pick: Any, values: Tensor, mode: int) -> Tensor:
    """Replaces slices of `x` by a scatter along one axis, which a jit function does in place."""
    index = pick if is_tensor(pick) else _positions(_as_range(pick), x)
    index = _core.reshape(index, [index.size if other == axis else 1 for other in range(x.ndim)])
    shape = [index.size if other == axis else size for other, size in enumerate(x.shape)]
    return _core.put_along_axis(x, index, _core.reshape(values, shape), axis, 0, mode)


def _with_elements(x: Tensor, selection: _Selection, values: Tensor) -> Tensor:
    # The elements are numbered from 1: until it is reported, an index out of range reads 0.
    numbers = _select(_core.reshape(arange(1, x.size + 1, device=x.device), x.shape), selection)
    index = _core.reshape(where(numbers == 0, x.size, numbers - 1), [numbers.size])
    flat = _core.reshape(x, [x.size])
    return _core.put_along_axis(flat, index, _core.reshape(values, [values.size]), 0, 0, FILL)


def _updated(x: Tensor, selection: _Selection, values: Tensor) -> Tensor:
    restricted, picks = selection.restricted(), selection.picks
    whole = x if x.ndim == len(selection.shape) else _core.reshape(x, selection.shape)
    ranges = [] if selection.arrays else [_as_range(pick) for pick in picks]
    is_block = not selection.arrays and all(pick.step == 1 for pick in ranges)
    is_small = values.size * 8 <= x.size
    if len(restricted) == 1 and not selection.group_leads and (is_small or not is_block):
        return _with_rows(whole, restricted[0], picks[restricted[0]], values, selection.mode)
    if is_block and (_core.is_tracing() or not is_small):
        return _with_block(whole, ranges, _core.reshape(values, [len(pick) for pick in ranges]))
    return _with_elements(x, selection, values)


def _fill_row(x: Tensor, row: int, number: float) -> bool:
    """Does x[row] = number with little work, for loops. Leaves a bad index to the general way."""
    shape = x.shape
    if not shape or not -shape[0] <= row < shape[0]:
        return False
    index = _core.full([1] * len(shape), row % shape[0], DType.i64.value, _core.device(x))
    _core.assign(x, _core.put_along_axis(x, index, as_values(number, x), 0, 0, FILL))
    return True


def set_item(x: Tensor, key: Any, value: Any) -> None:
    is_plain = type(key) is int and type(value) in (int, float) and not _core.is_tracing()
    if is_plain and _fill_row(x, key, value):
        return
    items, values = _items(key, x.ndim), as_values(value, x)
    if len(items) == 1 and _is_mask(items[0]) and values.size == 1:
        # Storing one value under a mask needs no list of positions, so it can be traced.
        mask = as_tensor(items[0], x)
        _check_mask(mask, x.shape[: mask.ndim])
        mask = _core.reshape(mask, [*mask.shape, *[1] * (x.ndim - mask.ndim)])
        _core.assign(x, _core.where(mask, _core.reshape(values, []), x))
        return
    selection = _Selection(x, items)
    values = _spread(values, selection.result_shape())
    if values.size > 0:
        result = _updated(x, selection, values)
        _core.assign(x, result if result.shape == x.shape else _core.reshape(result, x.shape))
    elif selection.mode == RAISE:
        _select(x, selection)  # checks the indices
