"""A part of a graph that runs as one jit function, on PyTorch's memory."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx import Node

import frit

from ._memory import Port, queue_for, wrap
from ._operators import RULES
from ._options import Options
from ._sizes import Expression, atoms_of, evaluate
from ._specs import DTYPES, NumberSpec, TensorSpec, sizes_in, spec_of
from ._tracing import Trace
from ._weights import Weights

aten = torch.ops.aten

_LARGEST_OPEN_SIZE = 2**31 - 1
_REMEMBERED_SIZES = 256

_Layout = tuple[list[int], list[int]]  # a shape and its strides


class _Program(NamedTuple):
    """The function for one queue and one choice of constants."""

    function: Callable[..., Any]
    inputs: list[tuple[int, Port]]
    outputs: list[Port]
    status: Port


def _host_number(value: Any) -> Any:
    """A run-time scalar, from a Python number or from a tensor of the host that has no axes."""
    number = value.item() if isinstance(value, torch.Tensor) else value
    return np.array(number)[()]


def _is_looked_up(node: Node) -> bool:
    """A table gains nothing as a constant, and would take its memory twice."""
    return all(user.target is aten.embedding.default for user in node.users)


class Segment:
    def __init__(
        self,
        inputs: list[Node],
        nodes: list[Node],
        outputs: list[Node],
        symbols: list[Expression],
        device: torch.device,
        weights: set[Node],
        options: Options,
    ) -> None:
        self._inputs, self._nodes, self._outputs = inputs, nodes, outputs
        self._symbols, self._device = symbols, device
        self._options = options.for_jit(device, {node.target for node in nodes})
        self._output_specs: list[TensorSpec] = [spec_of(node) for node in outputs]
        specs = [spec_of(node) for node in inputs]
        self._numbers = [
            position
            for position, spec in enumerate(specs)
            if isinstance(spec, NumberSpec) or spec.device != device
        ]
        self._weight_positions = [
            position
            for position, node in enumerate(inputs)
            if node in weights and position not in self._numbers and specs[position].is_static
            if not _is_looked_up(node)
        ]
        sizes = {size for node in (*inputs, *nodes) for size in sizes_in(spec_of(node))}
        self._atoms = sorted({atom for size in sizes for atom in atoms_of(size)}, key=str)
        rules = {node: RULES[node.target] for node in nodes if node.target in RULES}
        self._is_random = any(rule.is_random for rule in rules.values())
        self._checked = [node for node, rule in rules.items() if rule.checks_indices]
        self._status_spec = TensorSpec(torch.int32, device, (), (), 0)
        self._lock = threading.Lock()
        self._programs: dict[int, tuple[Weights, _Program]] = {}  # by the id of a queue
        self._bind_sizes = functools.lru_cache(_REMEMBERED_SIZES)(self._sizes_for)

    def __call__(self, inputs: list[Any], sizes: tuple[int, ...]) -> list[torch.Tensor]:
        queue = queue_for(self._device)
        program = self._program_for(inputs, queue)
        carriers, layouts = self._bind_sizes(sizes, id(queue))
        copies: list[torch.Tensor] = []
        arguments: list[Any] = [port.wrap(inputs[at], copies) for at, port in program.inputs]
        results = [
            torch.empty_strided(shape, strides, dtype=spec.dtype, device=self._device)
            for (shape, strides), spec in zip(layouts, self._output_specs, strict=True)
        ]
        arguments += [
            port.wrap(result, copies) for port, result in zip(program.outputs, results, strict=True)
        ]
        arguments += carriers
        arguments += [_host_number(inputs[position]) for position in self._numbers]
        seed = status = None
        if self._is_random:
            # From PyTorch's generator for the device, so that `manual_seed` decides every draw.
            copies.append(torch.randint(2**62, (), device=self._device))
            seed = wrap(copies[-1], queue)
        if self._checked:
            copies.append(torch.empty((), dtype=torch.int32, device=self._device))
            status = program.status.wrap(copies[-1], copies)
        program.function(*arguments, seed=seed, status=status)
        if self._checked:
            self._raise_for(copies[-1])
        return results

    def _raise_for(self, status: torch.Tensor) -> None:
        """The status is 0 or, counting from the end, the first operator that had a bad index."""
        if status.is_cuda:
            # As PyTorch's own kernels do, so that the host need not wait.
            torch._assert_async(status == 0, "frit: an index is out of range")
        elif number := status.item():
            raise frit.IndexError(f"{self._checked[-number].target}: an index is out of range")

    def _sizes_for(self, sizes: tuple[int, ...], _queue: int) -> tuple[list[Any], list[_Layout]]:
        """An empty tensor with an open axis for each atom, and the layouts of the outputs."""
        values = dict(zip(self._symbols, sizes, strict=True))
        queue = queue_for(self._device)
        carriers = [
            frit.from_blob(0, (size, 0), frit.u8, queue)
            if 0 <= size <= _LARGEST_OPEN_SIZE
            else size
            for size in (evaluate(atom, values) for atom in self._atoms)
        ]
        layouts = []
        for spec in self._output_specs:
            shape = [evaluate(size, values) for size in spec.shape]
            strides = [evaluate(stride, values) for stride in spec.strides]
            if not spec.is_dense:  # as when a result keeps the layout of a slice
                strides = torch.empty_permuted(shape, spec.order, device="meta").stride()
            layouts.append((shape, strides))
        return carriers, layouts

    def _program_for(self, inputs: Sequence[Any], queue: frit.Device) -> _Program:
        with self._lock:
            weights, program = self._programs.get(id(queue), (None, None))
            if weights is None:
                weights = Weights(inputs, self._weight_positions, queue)
            # A weight that has changed once is an argument from then on.
            if weights.drop_changed(inputs) or program is None:
                program = self._new_program(weights.constants, queue)
                self._programs[id(queue)] = weights, program
            return program

    def _new_program(self, constants: dict[int, frit.Tensor], queue: frit.Device) -> _Program:
        others = {*constants, *self._numbers}
        given = [position for position in range(len(self._inputs)) if position not in others]
        ports = [self._inputs[position] for position in given] + self._outputs
        open_axes: dict[Any, Any] = {}
        for parameter, spec in enumerate(map(spec_of, ports)):
            shape = [spec.shape[axis] for axis in spec.order]
            if not spec.is_static:
                open_axes[parameter] = {
                    axis: str(size) for axis, size in enumerate(shape) if not isinstance(size, int)
                }
        for parameter, atom in enumerate(self._atoms, len(ports)):
            open_axes[parameter] = {0: str(atom)}

        def compute(*arguments: Any, seed: frit.Tensor | None, status: frit.Tensor | None) -> None:
            remaining = iter(arguments)
            tensors = {node: next(remaining) for node in ports}
            trace = Trace(queue, {atom: _size_of(next(remaining)) for atom in self._atoms}, seed)
            for node in (self._inputs[position] for position in self._numbers):
                spec, number = spec_of(node), next(remaining)
                is_tensor = isinstance(spec, TensorSpec)
                trace.values[node] = number.astype(DTYPES[spec.dtype]) if is_tensor else number
            trace.values |= {self._inputs[position]: each for position, each in constants.items()}
            for node in ports[: len(given)]:
                trace.read(node, tensors[node])
            for node in self._nodes:
                trace.compute(node)
            for node in self._outputs:
                trace.write(node, tensors[node])
            if status is not None:
                status.assign(trace.status(self._checked))

        return _Program(
            frit.jit(compute, open_axes=open_axes, check_state=False, **self._options),
            [(position, Port(spec_of(self._inputs[position]), queue)) for position in given],
            [Port(spec, queue) for spec in self._output_specs],
            Port(self._status_spec, queue),
        )


def _size_of(carrier: Any) -> Any:
    return carrier if isinstance(carrier, int) else carrier.shape[0]
