"""x[key] and x[key] = value. The library has NumPy's rules, and this module converts the keys."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from . import _core
from ._arrangement import RAISE, Combine, IndexMode, as_values, combine_number, mode_number
from ._creation import as_tensor
from ._errors import IndexError
from ._size import is_size
from ._tensor import Tensor, TensorLike, is_tensor

_FARTHEST = 2**49  # a position that is past the end of any axis


def _bound(number: Any) -> Any:
    if number is None or is_size(number):
        return number
    return max(min(operator.index(number), _FARTHEST), -_FARTHEST)


def _as_item(item: Any) -> Any:
    """Converts to None, Ellipsis, a slice, a size, a tensor, or a dense array of i64 or bools."""
    if item is None or item is Ellipsis or is_tensor(item) or is_size(item):
        return item
    if isinstance(item, slice):
        return slice(_bound(item.start), _bound(item.stop), _bound(item.step))
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        if not -_FARTHEST <= int(item) <= _FARTHEST:
            raise IndexError(f"index {item} is out of range for any axis")
        return int(item)
    if isinstance(item, (list, tuple)) and item and is_tensor(item[0]):
        return as_tensor(item)
    array = np.asarray(item)
    if array.dtype.kind not in "biu" and (array.size or not isinstance(item, (list, tuple))):
        raise IndexError(
            "an index is an int, a slice, None, ..., or an array of integers or bools; "
            f"not {type(item).__name__} of {array.dtype}"
        )
    if array.dtype.kind == "u":  # the largest must not turn into negative indices
        array = np.minimum(array, np.uint64(_FARTHEST))
    return np.array(array, bool if array.dtype.kind == "b" else np.int64, order="C")


def _items(key: Any) -> list[Any]:
    return [_as_item(item) for item in (key if isinstance(key, tuple) else (key,))]


def gather(x: TensorLike, key: Any, *, mode: IndexMode = "raise") -> Tensor:
    """x[key], where `np.s_` writes a key. With `mode="fill"`, an array's index that is out of range
    reads zero.
    """
    source, items = as_tensor(x), _items(key)
    result = _core.gather(source, items, mode_number(mode))
    has_arrays = any(is_tensor(item) or isinstance(item, np.ndarray) for item in items)
    return result if has_arrays else result._as_view_of(source)


def scatter(
    x: TensorLike,
    key: Any,
    values: TensorLike,
    combine: Combine = "replace",
    *,
    mode: IndexMode = "raise",
) -> Tensor:
    """A copy of `x` with the values combined into x[key], as often as the key names each place."""
    source = as_tensor(x)
    updates = as_values(values, source)
    return _core.scatter(source, _items(key), updates, combine_number(combine), mode_number(mode))


def set_item(x: Tensor, key: Any, value: Any) -> None:
    _core.assign(x, _core.scatter(x, _items(key), as_values(value, x), 0, RAISE))
