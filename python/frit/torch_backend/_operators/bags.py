"""embedding_bag: look-ups whose rows are joined in runs, which start at the offsets."""

from typing import Any

from torch.fx import Node

import frit
from frit import Tensor

from .rules import Call, argument, rule, widen

_SUM, _MEAN, _MAX = range(3)


def _obstacle(node: Node) -> str | None:
    is_special = argument(node, "sparse") or argument(node, "scale_grad_by_freq")
    return "its gradient is sparse, or scaled by frequency" if is_special else None


def _bags_of(call: Call, indices: Tensor, offsets: Tensor) -> Tensor:
    return frit.searchsorted(offsets, call.positions(indices.shape[0]), side="right") - 1


def _members(call: Call, indices: Tensor, offsets: Tensor, padding: int, bags: Any) -> Any:
    """Each index's bag, which for padding is past the last; and the sizes of the bags."""
    places = frit.where(indices == padding, bags, _bags_of(call, indices, offsets))
    return places, frit.scatter(call.full([bags], 0, frit.i64), places, 1, "add", mode="fill")


@rule("_embedding_bag", obstacle=_obstacle, checks_indices=True)
@rule("_embedding_bag_forward_only", checks_indices=True)
def _bag(
    call: Call,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding: int = -1,
) -> tuple[Any, ...]:
    call.checked(offsets, indices.shape[0] + 1)
    call.checked(offsets[:1], 1)
    rows = widen(frit.take(table, call.checked(indices, table.shape[0]), 0, mode="fill"))
    places, sizes = _members(call, indices, offsets, padding, call.shape[0])

    def combined(values: Tensor, start: Any, combine: Any) -> Tensor:
        starts = call.full(call.shape, start, values.dtype)
        return frit.scatter(starts, places, values, combine, mode="fill")

    if mode == _MAX:
        result = frit.where(sizes[:, None] > 0, combined(rows, -frit.inf, "maximum"), 0)
    else:
        result = combined(rows if weights is None else rows * widen(weights)[:, None], 0, "add")
    if mode == _MEAN:
        result = result / frit.maximum(sizes, 1)[:, None]

    def padded_sizes(position: int) -> Tensor:
        return frit.take(sizes, call.positions(call.shape_of(position)[0]), mode="fill")

    def winners() -> Tensor:
        if mode != _MAX:
            return padded_sizes(3)
        count, is_largest = indices.shape[0], rows == frit.take(result, places, 0, mode="fill")
        first = combined(frit.where(is_largest, call.positions(count, 1), count), count, "minimum")
        return frit.take(indices, first, mode="fill")

    return result, lambda: _bags_of(call, indices, offsets), lambda: padded_sizes(2), winners


@rule("_embedding_bag_backward", obstacle=_obstacle)
def _bag_backward(
    call: Call,
    gradient: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bags: Tensor,
    sizes: Tensor,
    winners: Tensor,
    rows: Any,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    padding: int = -1,
) -> Tensor:
    gradient = widen(gradient)
    places, sizes = _members(call, indices, offsets, padding, gradient.shape[0])
    zeros = call.full(call.shape, 0, gradient.dtype)
    if mode == _MAX:
        updates = frit.where(sizes[:, None] > 0, gradient, 0)
        return frit.put_along_axis(zeros, winners, updates, 0, "add", mode="fill")
    if mode == _MEAN:
        gradient = gradient / frit.maximum(sizes, 1)[:, None]
    updates = frit.take(gradient, places, 0, mode="fill")
    if weights is not None:
        updates = updates * widen(weights)[:, None]
    return frit.scatter(zeros, indices, updates, "add", mode="fill")


@rule("_embedding_bag_per_sample_weights_backward")
def _weights_backward(
    call: Call,
    gradient: Tensor,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bags: Tensor,
    mode: int,
    padding: int = -1,
) -> Tensor:
    places = _members(call, indices, offsets, padding, gradient.shape[0])[0]
    rows = frit.take(table, indices, 0, mode="fill")
    return frit.sum(widen(frit.take(gradient, places, 0, mode="fill")) * widen(rows), -1)
