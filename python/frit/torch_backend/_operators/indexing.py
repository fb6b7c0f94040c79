"""Gathers and scatters."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

import frit
from frit import Tensor

from .._specs import spec_of
from .rules import Call, along, argument, rule, widen, with_an_axis

_COMBINATIONS: dict[str | None, Any] = {
    None: "replace",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amin": "minimum",
    "amax": "maximum",
}

_checking = functools.partial(rule, checks_indices=True)


@_checking("embedding")
def _embedding(call: Call, table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return frit.take(table, call.checked(indices, table.shape[0]), 0, mode="fill")


@rule("embedding_dense_backward")
def _embedding_backward(
    call: Call, gradient: Tensor, indices: Tensor, rows: Any, padding: Any, by_frequency: bool
) -> Tensor:
    indices = indices.reshape(-1)
    updates = widen(gradient).reshape(indices.shape[0], call.shape[1])
    if by_frequency:
        counts = frit.scatter(call.full([rows], 0, updates.dtype), indices, 1, "add", mode="fill")
        updates = updates / frit.take(counts, indices, mode="fill")[:, None]
    if padding >= 0:
        updates = frit.where((indices == padding)[:, None], 0, updates)
    zeros = call.full(call.shape, 0, updates.dtype)
    return frit.scatter(zeros, indices, updates, "add", mode="fill")


@_checking("index_select")
def _index_select(call: Call, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    x = with_an_axis(x)
    return frit.take(x, call.checked(indices.reshape(-1), x.shape[dim]), dim, mode="fill")


def _leading(x: Tensor, shape: Sequence[Any], but_for: int | None = None) -> Tensor:
    """The corner of `x` that has this shape."""
    spared = None if but_for is None else but_for % x.ndim
    if all(axis == spared or size == x.shape[axis] for axis, size in enumerate(shape)):
        return x
    return x[tuple(slice(None if axis == spared else size) for axis, size in enumerate(shape))]


@_checking("gather")
def _gather(call: Call, x: Tensor, dim: int, indices: Tensor, sparse_grad: bool = False) -> Tensor:
    x, indices = with_an_axis(x), with_an_axis(indices)
    places = call.checked(indices, x.shape[dim])
    return frit.take_along_axis(_leading(x, indices.shape, dim), places, dim, mode="fill")


def _scatter_along(x: Tensor, dim: int, places: Tensor, values: Tensor, combine: Any) -> Tensor:
    corner = _leading(x, places.shape, dim)
    updates = _leading(values, places.shape) if values.ndim else values
    changed = frit.put_along_axis(corner, places, updates, dim, combine, mode="fill")
    return changed if corner is x else frit.scatter(x, tuple(map(slice, corner.shape)), changed)


@_checking("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(
    call: Call, x: Tensor, dim: int, indices: Tensor, values: Any, reduce: str | None = None
) -> Tensor:
    if 0 in spec_of(call.node.args[2]).shape:
        return x
    x = with_an_axis(x)
    places = call.checked(with_an_axis(indices), x.shape[dim])
    combine = _COMBINATIONS[reduce]
    if x.dtype.kind == "b":
        combine = {"add": "maximum", "multiply": "minimum"}.get(combine, combine)
    return _scatter_along(x, dim, places, call.cast(values), combine)


@_checking("scatter_add")
def _scatter_add(call: Call, x: Tensor, dim: int, indices: Tensor, values: Tensor) -> Tensor:
    return _scatter(call, x, dim, indices, values, "add")


@_checking("scatter_reduce.two")
def _scatter_reduce(
    call: Call,
    x: Tensor,
    dim: int,
    indices: Tensor,
    values: Tensor,
    reduce: str,
    include_self: bool = True,
) -> Tensor:
    if not include_self:
        # For an extreme, any one of a place's values is as good as the identity.
        start = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, values)
        x = _scatter(call, x, dim, indices, start)
    result = _scatter(call, x, dim, indices, values, reduce)
    if reduce != "mean":
        return result
    counts = _scatter(call, call.full(x.shape, include_self), dim, indices, 1, "add")
    return (frit.divide if x.dtype.kind == "f" else frit.floor_divide)(
        result, frit.maximum(counts, 1)
    )


def _has_mask(node: Node) -> str | None:
    kinds = [spec_of(each).dtype for each in argument(node, "indices") if each is not None]
    if torch.bool not in kinds and torch.uint8 not in kinds:
        return None
    values = argument(node, "values")
    is_choice = len(kinds) == 1 and values is not None and set(spec_of(values).shape) <= {1}
    return None if is_choice else "the size of what its mask picks depends on data"


def _key(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> tuple[Any, ...]:
    is_trusted = "unsafe" in str(call.node.target)
    return tuple(
        slice(None)
        if each is None
        else each
        if is_trusted
        else call.checked(each, x.shape[axis], from_end=True)
        for axis, each in enumerate(indices)
    )


def _index(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return frit.gather(x, _key(call, x, indices), mode="fill")


def _index_put(
    call: Call, x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False
) -> Tensor:
    values = call.cast(values)
    for axis, mask in enumerate(indices):
        if mask is not None and mask.dtype in (frit.boolean, frit.u8):
            mask = mask.reshape([*mask.shape] + [1] * (x.ndim - axis - mask.ndim))
            value = values.reshape(())
            return frit.where(mask, x + value if accumulate else value, x)
    combine: Any = "replace" if not accumulate else "maximum" if x.dtype.kind == "b" else "add"
    return frit.scatter(x, _key(call, x, indices), values, combine, mode="fill")


_checking("index.Tensor", obstacle=_has_mask)(_index)
_checking("index_put", obstacle=_has_mask)(_index_put)
rule("_unsafe_index.Tensor", obstacle=_has_mask)(_index)
rule("_unsafe_index_put", obstacle=_has_mask)(_index_put)


@_checking("index_add")
def _index_add(
    call: Call, x: Tensor, dim: int, indices: Tensor, values: Tensor, alpha: Any = 1
) -> Tensor:
    x, values = with_an_axis(x), with_an_axis(values)
    key = along(dim, x.ndim, call.checked(indices.reshape(-1), x.shape[dim]))
    if x.dtype.kind == "b":
        return frit.scatter(x, key, values & call.cast(alpha), "maximum", mode="fill")
    return frit.scatter(x, key, values * call.cast(alpha), "add", mode="fill")


def _ranks(mask: Tensor) -> Tensor:
    """For each element, how many before it are true."""
    flags = mask.reshape(-1).astype(frit.i64)
    return frit.cumsum(flags) - flags


@_checking("masked_scatter")
def _masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask, source = frit.broadcast_to(mask, call.shape), source.reshape(-1)
    call.checked(mask.sum(), source.shape[0] + 1)
    picked = frit.take(source, _ranks(mask), mode="fill") if source.shape[0] else x
    return frit.where(mask, picked.reshape(call.shape), x)


@rule("masked_scatter_backward")
def _masked_scatter_backward(call: Call, gradient: Tensor, mask: Tensor, sizes: Any) -> Tensor:
    mask, zeros = frit.broadcast_to(mask, gradient.shape), call.full(call.shape, 0).reshape(-1)
    places = frit.where(mask.reshape(-1), _ranks(mask), zeros.shape[0])
    return frit.scatter(zeros, places, gradient.reshape(-1), mode="fill").reshape(call.shape)
