"""The table of operators, and what their rules share.

A rule takes a `Call` and then the operator's arguments, with frit's tensors and sizes in place of
PyTorch's. Its result is converted to the dtype that PyTorch gives. Of several results, one that is
seldom used may be a function that computes it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import torch
from torch.fx import Node

import frit
from frit import DType, Tensor

from .._specs import DTYPES, parts_of, spec_of

if TYPE_CHECKING:
    from .._tracing import Trace

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    function: Callable[..., Any]
    obstacle: Callable[[Node], str | None] = lambda node: None  # why a node is left to PyTorch
    is_pointwise: bool = False  # its numbers may be tensors with no axes
    is_random: bool = False
    checks_indices: bool = False


RULES: dict[Any, Rule] = {}


def overloads(names: str) -> list[Any]:
    """From "add.Tensor relu prims::iota". Those that this release of PyTorch lacks are left out."""
    found = []
    for name in names.split():
        space, _, rest = name.rpartition("::")
        packet, _, overload = rest.partition(".")
        family = getattr(getattr(torch.ops, space or "aten"), packet, None)
        found.append(getattr(family, overload or "default", None))
    return [each for each in found if each is not None]


# Their results start as a copy of the first argument's whole storage.
KEEPING_STORAGE = overloads("copy slice_scatter select_scatter diagonal_scatter as_strided_scatter")


def rule(names: str, **traits: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(overloads(names), Rule(function, **traits)))
        return function

    return register


def argument(node: Node, name: str) -> Any:
    """A node's argument by its name in the schema, or None if it has no such parameter."""
    for position, parameter in enumerate(node.target._schema.arguments):
        if parameter.name == name:
            default = node.kwargs.get(name, parameter.default_value)
            return node.args[position] if position < len(node.args) else default
    return None


def wide(dtype: DType) -> DType:
    """The type in which PyTorch computes."""
    return frit.f32 if dtype in (frit.f16, frit.bf16) else dtype


def widen(x: Tensor) -> Tensor:
    return frit.astype(x, wide(x.dtype), copy=False)


class Call:
    """What a rule knows besides its arguments. `dtype` and `shape` are the first result's."""

    def __init__(self, trace: Trace, node: Node) -> None:
        self.trace, self.node, self.device = trace, node, trace.device

    @functools.cached_property
    def dtype(self) -> DType:
        return DTYPES[next(filter(None, parts_of(spec_of(self.node)))).dtype]

    @functools.cached_property
    def shape(self) -> list[Any]:
        return self.trace.shape_of(next(filter(None, parts_of(spec_of(self.node)))))

    def shape_of(self, result: int) -> list[Any]:
        return self.trace.shape_of(spec_of(self.node)[result])

    def cast(self, value: Any, dtype: DType | None = None) -> Tensor:
        """A tensor, a size or a number as a tensor, by default of the result's type."""
        dtype = dtype or self.dtype
        if isinstance(value, frit.Size):
            value = frit.full((), value, frit.i64, self.device)
        if isinstance(value, Tensor):
            # frit would saturate, where PyTorch wraps.
            if value.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
                value = value.astype(frit.i64)
            return frit.astype(value, dtype, copy=False)
        if dtype.kind == "f":
            return frit.full((), float(value), dtype, self.device)
        if dtype.kind == "b":
            return frit.full((), bool(value), dtype, self.device)
        span = 2 ** (8 * dtype.itemsize)
        least = -span // 2 if dtype.kind == "i" else 0
        return frit.full((), (int(value) - least) % span + least, dtype, self.device)

    def full(self, shape: Sequence[Any], value: Any, dtype: DType | None = None) -> Tensor:
        return frit.broadcast_to(self.cast(value, dtype), shape)

    def positions(self, size: Any, axes_after: int = 0) -> Tensor:
        """0 to size - 1, along an axis with so many behind it."""
        return frit.arange(size, device=self.device).reshape([size] + [1] * axes_after)

    def checked(self, indices: Tensor, size: Any, from_end: bool = False) -> Tensor:
        """Has the call fail if an index is out of range. Use the result with mode="fill"."""
        indices = frit.astype(indices, frit.i64, copy=False)
        is_outside = (indices < (-size if from_end else 0)) | (indices >= size)
        self.trace.note_fault(self.node, frit.any(is_outside))
        return indices


def pull_back(function: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor) -> Any:
    """The gradients of a function's inputs, from that of its result."""
    copies = [+each for each in inputs]
    return frit.grad(lambda: frit.sum(function(*copies) * gradient), copies)


def along(axis: int, rank: int, item: Any) -> tuple[Any, ...]:
    """The key that applies `item` to one axis."""
    return (slice(None),) * (axis % rank) + (item,)


def with_an_axis(x: Tensor) -> Tensor:
    """PyTorch lets a tensor with no axes have the axis 0."""
    return x if x.ndim else x.reshape(1)
