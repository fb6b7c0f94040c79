"""Turns nodes of ATen into frit's operations, inside a jit function."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch.fx import Node
from torch.fx.node import map_arg

import frit

from ._operators import RULES
from ._operators.rules import Call
from ._sizes import Expression, evaluate
from ._specs import DTYPES, SizeSpec, TensorSpec, spec_of

# The spec of the result has all that these say.
_IMPLIED = {
    "dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad",
    "generator",
}  # fmt: skip


class Trace:
    def __init__(
        self, device: frit.Device, atoms: Mapping[Expression, Any], seed: frit.Tensor | None
    ) -> None:
        self.device = device
        self.values: dict[Node, Any] = {}
        self._atoms, self._seed, self._draws = atoms, seed, 0
        self._faults: dict[Node, frit.Tensor] = {}

    def shape_of(self, spec: TensorSpec) -> list[Any]:
        return [evaluate(size, self._atoms) for size in spec.shape]

    def next_seed(self) -> frit.Tensor:
        assert self._seed is not None
        self._draws += 1
        return self._seed + self._draws

    def note_fault(self, node: Node, is_faulty: frit.Tensor) -> None:
        self._faults[node] = self._faults[node] | is_faulty if node in self._faults else is_faulty

    def status(self, checked: Sequence[Node]) -> frit.Tensor:
        status = frit.zeros((), frit.i32, self.device)
        for number, node in enumerate(reversed(checked), 1):
            if node in self._faults:
                status = frit.where(self._faults[node], number, status)
        return status

    def read(self, node: Node, port: frit.Tensor) -> None:
        spec = spec_of(node)
        value = frit.permute_dims(port, np.argsort(spec.order).tolist())
        self.values[node] = self._conformed(value, spec)

    def write(self, node: Node, port: frit.Tensor) -> None:
        port.assign(frit.permute_dims(self.values[node], spec_of(node).order).reshape(port.shape))

    def compute(self, node: Node) -> None:
        try:
            self.values[node] = self._value_of(node)
        except Exception as error:
            error.add_note(f"while frit compiled {node.format_node()}")
            raise

    def _value_of(self, node: Node) -> Any:
        spec = spec_of(node)
        if isinstance(spec, SizeSpec):
            return evaluate(spec.size, self._atoms)
        if spec is None:
            return None
        if isinstance(spec, TensorSpec) and 0 in spec.shape:
            return frit.zeros(self.shape_of(spec), DTYPES[spec.dtype], self.device)
        if node.target is operator.getitem:
            part = self.values[node.args[0]]()[node.args[1]]
            return self._conformed(part() if callable(part) else part, spec)
        args, kwargs = map_arg((node.args, node.kwargs), self.values.__getitem__)
        named = {name: value for name, value in kwargs.items() if name not in _IMPLIED}
        apply = functools.partial(RULES[node.target].function, Call(self, node), *args, **named)
        # Several results are computed when the first is picked, since all that are may be empty.
        return functools.cache(apply) if isinstance(spec, tuple) else self._conformed(apply(), spec)

    def _conformed(self, value: frit.Tensor, spec: TensorSpec) -> frit.Tensor:
        """With PyTorch's dtype, and its spelling of the sizes, so that equal ones look equal."""
        value = frit.astype(value, DTYPES[spec.dtype], copy=False)
        shape = self.shape_of(spec)
        if repr(value.shape) == repr(tuple(shape)):
            return value
        is_fixed = spec.is_static and not any(isinstance(size, frit.Size) for size in value.shape)
        if is_fixed and [size for size in value.shape if size != 1] != [s for s in shape if s != 1]:
            raise frit.Error(f"the result has the shape {value.shape}, and not {tuple(shape)}")
        return value.reshape(shape)
