"""What is known of a node's value before the graph runs."""

import dataclasses
import functools
import math
from typing import Any

import torch
from torch.fx import Node

import frit

from ._sizes import Expression, expression_of, typical

# Keys in a node's `meta`.
CHANNELS_LAST = "frit_channels_last"
_SPEC = "frit_spec"

DTYPES = {
    torch.bool: frit.boolean,
    torch.int8: frit.i8,
    torch.int16: frit.i16,
    torch.int32: frit.i32,
    torch.int64: frit.i64,
    torch.uint8: frit.u8,
    torch.uint16: frit.u16,
    torch.uint32: frit.u32,
    torch.uint64: frit.u64,
    torch.float16: frit.f16,
    torch.bfloat16: frit.bf16,
    torch.float32: frit.f32,
    torch.float64: frit.f64,
}


@dataclasses.dataclass(frozen=True)
class TensorSpec:
    dtype: torch.dtype
    device: torch.device
    shape: tuple[Expression, ...]
    strides: tuple[Expression, ...]
    offset: Expression

    @functools.cached_property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @functools.cached_property
    def order(self) -> list[int]:
        """The axes, from the one with the longest stride to that with the shortest."""
        moving = [axis for axis, size in enumerate(self.shape) if size != 1]
        ranked = iter(sorted(moving, key=lambda axis: -typical(self.strides[axis])))
        return [axis if size == 1 else next(ranked) for axis, size in enumerate(self.shape)]

    @functools.cached_property
    def is_dense(self) -> bool:
        """Whether the elements fill their memory, once each."""
        sizes = [typical(self.shape[axis]) for axis in self.order]
        return 0 in sizes or all(
            sizes[place] == 1 or typical(self.strides[axis]) == math.prod(sizes[place + 1 :])
            for place, axis in enumerate(self.order)
        )


@dataclasses.dataclass(frozen=True)
class SizeSpec:
    size: Expression


@dataclasses.dataclass(frozen=True)
class NumberSpec:
    """A float or a bool that is known only at run time."""

    kind: type


@dataclasses.dataclass(frozen=True)
class OtherSpec:
    """What frit cannot hold."""

    description: str


def _describe(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(_describe, value))
    if isinstance(value, (torch.SymFloat, float, torch.SymBool, bool)):
        return NumberSpec(float if isinstance(value, (torch.SymFloat, float)) else bool)
    if isinstance(value, (torch.SymInt, int)):
        return SizeSpec(expression_of(value))
    if not isinstance(value, torch.Tensor):
        return None if value is None else OtherSpec(f"a {type(value).__name__}")
    if value.layout != torch.strided or value.is_nested or value.is_neg():
        return OtherSpec("a sparse, nested or negated tensor")
    if value.dtype not in DTYPES:
        return OtherSpec(f"a tensor of {value.dtype}")
    if value.device.type not in ("cpu", "cuda"):
        return OtherSpec(f"a tensor on {value.device}")
    shape, strides = (tuple(map(expression_of, each)) for each in (value.shape, value.stride()))
    offset = expression_of(value.storage_offset())
    return TensorSpec(value.dtype, value.device, shape, strides, offset)


def _with_channels_last(spec: TensorSpec) -> TensorSpec:
    order = [0, *range(2, len(spec.shape)), 1]
    strides = [
        math.prod(spec.shape[later] for later in order[order.index(axis) + 1 :])
        for axis in range(len(order))
    ]
    return dataclasses.replace(spec, strides=tuple(strides))


def spec_of(node: Node) -> Any:
    """One of the classes above, None, or a tuple of those.

    It is kept, since PyTorch may later rewrite its symbols.
    """
    if _SPEC not in node.meta:
        spec = _describe(node.meta.get("val"))
        node.meta[_SPEC] = _with_channels_last(spec) if CHANNELS_LAST in node.meta else spec
    return node.meta[_SPEC]


def forget_spec(node: Node) -> None:
    node.meta.pop(_SPEC, None)


def parts_of(spec: Any) -> tuple[Any, ...]:
    return spec if isinstance(spec, tuple) else (spec,)


def sizes_in(spec: Any) -> list[Expression]:
    """The sizes that frit needs to compute with a value."""
    if isinstance(spec, tuple):
        return [size for part in spec for size in sizes_in(part)]
    if isinstance(spec, TensorSpec):
        return list(spec.shape)
    return [spec.size] if isinstance(spec, SizeSpec) else []
