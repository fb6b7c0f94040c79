"""Operations that find elements.

The sizes of what `nonzero` and the `unique_` functions give depend on values. Outside jit they wait
for the device. In a traced function such a size is measured in each call, and cannot be read.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from . import _core
from ._arrangement import choice, take
from ._creation import as_operands, as_tensor
from ._errors import InputError
from ._tensor import Tensor, TensorLike


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the coordinates of the elements that are not zero."""
    return tuple(_core.nonzero(as_tensor(x)))


def unique_all(x: TensorLike, /) -> UniqueAll:
    """The distinct values in rising order. Each NaN counts as a value of its own."""
    return UniqueAll(*_core.unique(as_tensor(x)))


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    return unique_all(x).values


def searchsorted(
    sorted: TensorLike,
    values: TensorLike,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each value would go in a vector that is sorted, or that `sorter` sorts."""
    table, wanted = as_operands(sorted, values)
    table = as_tensor(table)
    if sorter is not None:
        order = as_tensor(sorter, table)
        if order.shape != table.shape:
            raise InputError(f"searchsorted: the sorter {order.shape} does not fit {table.shape}")
        table = take(table, order, 0)
    return _core.searchsorted(table, wanted, bool(choice("side", side, ("left", "right"))))


def isin(elements: TensorLike, candidates: TensorLike, /, *, invert: bool = False) -> Tensor:
    found = _core.isin(*as_operands(elements, candidates))
    return ~found if invert else found
