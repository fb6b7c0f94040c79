"""Operators that view, join and pad."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

import frit
from frit import Tensor

from .._specs import TensorSpec, spec_of
from .rules import KEEPING_STORAGE, RULES, Call, along, pull_back, rule, with_an_axis

aten = torch.ops.aten

_PAST_ANY_END = 2**31


@rule(
    "view _unsafe_view _reshape_alias squeeze squeeze.dim squeeze.dims unsqueeze alias detach "
    "lift_fresh"
)
def _reshape(call: Call, x: Tensor, *_: Any) -> Tensor:
    return x.reshape(call.shape)


def _changes_width(node: Node) -> str | None:
    old, new = spec_of(node.args[0]).dtype, spec_of(node).dtype
    is_plain = old.itemsize == new.itemsize and torch.bool not in (old, new)
    return None if is_plain else "it changes the size of an element"


@rule("view.dtype", obstacle=_changes_width)
def _bitcast(call: Call, x: Tensor, *_: Any) -> Tensor:
    return frit.bitcast(x, call.dtype)


@rule("expand")
def _expand(call: Call, x: Tensor, size: Any, implicit: bool = False) -> Tensor:
    return frit.broadcast_to(x, call.shape)


@rule("permute")
def _permute(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return frit.permute_dims(x, dims)


@rule("t transpose.int")
def _transpose(call: Call, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    return frit.swapaxes(with_an_axis(x), first, second)


def _slice_key(x: Tensor, dim: int, start: Any, end: Any, step: Any) -> tuple[Any, ...]:
    is_open_ended = (
        isinstance(end, int) and end >= _PAST_ANY_END and isinstance(x.shape[dim], frit.Size)
    )
    return along(dim, x.ndim, slice(start, None if is_open_ended else end, step))


@rule("slice.Tensor")
def _slice(
    call: Call, x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Tensor:
    size, first = x.shape[dim], start or 0
    first = max(first + size, 0) if first < 0 else first
    # PyTorch has worked out the length, which spares the open sizes a second clamping.
    return x[along(dim, x.ndim, slice(first, first + (call.shape[dim] - 1) * step + 1, step))]


@rule("select.int")
def _select(call: Call, x: Tensor, dim: int, index: Any) -> Tensor:
    return x[along(dim, x.ndim, index)]


@rule("split.Tensor split_with_sizes")
def _split(call: Call, x: Tensor, sizes: Any, dim: int = 0) -> list[Tensor]:
    parts, start = [], 0
    for spec in spec_of(call.node):
        end = start + call.trace.shape_of(spec)[dim]
        parts.append(x[along(dim, x.ndim, slice(start, end))])
        start = end
    return parts


@rule("unbind.int")
def _unbind(call: Call, x: Tensor, dim: int = 0) -> list[Tensor]:
    return [_select(call, x, dim, index) for index in range(len(spec_of(call.node)))]


@rule("slice_scatter")
def _slice_scatter(
    call: Call,
    x: Tensor,
    part: Tensor,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Tensor:
    return frit.scatter(x, _slice_key(x, dim, start, end, step), part)


@rule("select_scatter")
def _select_scatter(call: Call, x: Tensor, part: Tensor, dim: int, index: Any) -> Tensor:
    return frit.scatter(x, along(dim, x.ndim, index), part)


def _diagonal_key(call: Call, x: Tensor, offset: int) -> tuple[Any, ...]:
    """Of the last two axes."""
    row, column = max(-offset, 0), max(offset, 0)
    places = call.positions(max(min(x.shape[-2] - row, x.shape[-1] - column), 0))
    return ..., places + row, places + column


@rule("diagonal")
def _diagonal(call: Call, x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    moved = frit.moveaxis(x, (dim1, dim2), (-2, -1))
    return frit.gather(moved, _diagonal_key(call, moved, offset), mode="fill")


@rule("diagonal_scatter")
def _diagonal_scatter(
    call: Call, x: Tensor, part: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    moved = frit.moveaxis(x, (dim1, dim2), (-2, -1))
    changed = frit.scatter(moved, _diagonal_key(call, moved, offset), part, mode="fill")
    return frit.moveaxis(changed, (-2, -1), (dim1, dim2))


@rule("unfold")
def _unfold(call: Call, x: Tensor, dim: int, size: Any, step: Any) -> Tensor:
    x = with_an_axis(x)
    dim %= x.ndim
    places = call.positions((x.shape[dim] - size) // step + 1, 1) * step + call.positions(size)
    return frit.moveaxis(frit.take(x, places, dim, mode="fill"), dim + 1, -1)


def _reaches_other_memory(node: Node) -> str | None:
    """Strides mean something to frit only on a whole tensor that the graph has computed."""
    source = node.args[0]
    spec: TensorSpec = spec_of(source)
    is_computed = source.target in RULES and not source.target.is_view
    # The results of these may keep their argument's storage, whatever their specs say.
    is_computed &= source.target not in KEEPING_STORAGE
    if is_computed and spec.is_dense and spec.offset == 0:
        return None
    if node.target is aten.as_strided_scatter.default and spec.is_dense and spec.offset == 0:
        return None
    return "it addresses memory beyond its tensor"


def _addresses(call: Call, sizes: Sequence[Any], strides: Sequence[Any], offset: Any) -> Tensor:
    places = call.cast(offset or 0, frit.i64)
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        places = places + call.positions(size, len(sizes) - 1 - axis) * stride
    return places


@rule("as_strided", obstacle=_reaches_other_memory)
def _as_strided(call: Call, x: Tensor, sizes: Any, strides: Any, offset: Any = None) -> Tensor:
    source, result = spec_of(call.node.args[0]), spec_of(call.node)
    memory = frit.permute_dims(x, source.order).reshape(-1)
    if result.is_dense and not offset and math.prod(result.shape) == math.prod(source.shape):
        ordered = memory.reshape([call.shape[axis] for axis in result.order])
        return frit.moveaxis(ordered, range(len(sizes)), result.order)
    return frit.take(memory, _addresses(call, sizes, strides, offset), mode="fill")


@rule("as_strided_scatter", obstacle=_reaches_other_memory)
def _as_strided_scatter(
    call: Call, x: Tensor, part: Tensor, sizes: Any, strides: Any, offset: Any = None
) -> Tensor:
    order = spec_of(call.node.args[0]).order
    ordered, places = frit.permute_dims(x, order), _addresses(call, sizes, strides, offset)
    memory = frit.scatter(ordered.reshape(-1), places, part, mode="fill")
    return frit.moveaxis(memory.reshape(ordered.shape), range(x.ndim), order)


@rule("cat")
def _concatenate(call: Call, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    # An empty vector goes with tensors of any rank.
    return frit.concatenate(
        [call.cast(part) for part in parts if part.ndim == len(call.shape)], dim
    )


@rule("stack")
def _stack(call: Call, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    return frit.stack([call.cast(part) for part in parts], dim)


@rule("flip prims::rev")
def _flip(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return frit.flip(with_an_axis(x), dims)


@rule("roll")
def _roll(call: Call, x: Tensor, shifts: Sequence[Any], dims: Sequence[int] = ()) -> Tensor:
    result = x if dims else x.reshape(-1)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        if isinstance(shift, int):
            result = frit.roll(result, shift, dim)
        else:
            size = result.shape[dim]
            result = frit.take(result, (call.positions(size) - shift) % size, dim, mode="fill")
    return result.reshape(x.shape)


@rule("repeat")
def _repeat(call: Call, x: Tensor, repeats: Sequence[Any]) -> Tensor:
    sizes = [1] * (len(repeats) - x.ndim) + list(x.shape)
    spaced = x.reshape([each for size in sizes for each in (1, size)])
    pairs = [each for pair in zip(repeats, sizes, strict=True) for each in pair]
    return frit.broadcast_to(spaced, pairs).reshape(call.shape)


@rule("tril")
def _lower(call: Call, x: Tensor, diagonal: Any = 0) -> Tensor:
    kept = call.positions(x.shape[-1]) <= call.positions(x.shape[-2], 1) + diagonal
    return frit.where(kept, x, call.cast(0))


@rule("triu")
def _upper(call: Call, x: Tensor, diagonal: Any = 0) -> Tensor:
    kept = call.positions(x.shape[-1]) >= call.positions(x.shape[-2], 1) + diagonal
    return frit.where(kept, x, call.cast(0))


def _widths(x: Tensor, amounts: Sequence[Any]) -> list[tuple[Any, Any]]:
    """PyTorch lists the last axis first."""
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


@rule("constant_pad_nd")
def _pad(call: Call, x: Tensor, amounts: Sequence[Any], value: Any = 0) -> Tensor:
    fill = call.cast(value)
    is_small = isinstance(value, (int, float)) and (value == 0 or x.dtype in (frit.f32, frit.f64))
    if is_small and all(isinstance(amount, int) for amount in amounts):
        return frit.pad(x, _widths(x, amounts), constant_values=value) if amounts else x
    for axis, (before, _) in enumerate(_widths(x, amounts)):
        if axis >= x.ndim - len(amounts) // 2:
            places = call.positions(call.shape[axis], x.ndim - 1 - axis) - before
            moved = frit.take(x, places.reshape(-1), axis, mode="fill")
            x = frit.where((places >= 0) & (places < x.shape[axis]), moved, fill)
    return x


def _add_border(name: str, mode: Any) -> None:
    def pad(call: Call, x: Tensor, amounts: Sequence[Any]) -> Tensor:
        widths = _widths(x, amounts)
        # A negative amount crops the result, and not the source.
        padded = frit.pad(x, [[max(int(each), 0) for each in pair] for pair in widths], mode)
        return frit.pad(padded, [[min(int(each), 0) for each in pair] for pair in widths])

    def backward(call: Call, gradient: Tensor, x: Tensor, amounts: Sequence[Any]) -> Tensor:
        return pull_back(lambda source: pad(call, source, amounts), [x], gradient)[0]

    for rank in 1, 2, 3:
        rule(f"{name}_pad{rank}d")(pad)
        rule(f"{name}_pad{rank}d_backward")(backward)


_add_border("reflection", "reflect")
_add_border("replication", "edge")
