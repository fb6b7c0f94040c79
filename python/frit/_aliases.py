"""Refuses a jit call that reaches one memory as a tensor and as a captured array, and writes to it.

Python reads and writes an array while tracing, and the plan a tensor afterwards. So neither would
see the other's write in its place. Only a trace that has both kinds of access pays for the check.
"""

import types
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from . import _core, _interchange, _results, _trees
from ._device import is_host
from ._errors import InputError
from ._tensor import Tensor, is_tensor

# What a tensor of the trace stands for: the position of an argument among its nodes, a tensor from
# elsewhere, or None for the copy of an array that an inner jit function was given.
_Origin = int | weakref.ref[Tensor] | None


def _assigned_by(frame: types.FrameType) -> list[Any]:
    """The values that a function of frit's is about to assign to."""
    code = frame.f_code
    if code.co_qualname == "Optimizer.step":
        return frame.f_locals["self"]._tensors
    if code.co_qualname == "Kernel.__call__":  # it may write to any
        return list(frame.f_locals["arguments"])
    if code.co_qualname == "Model.run":
        return _trees.leaves(frame.f_locals["outputs"])
    if code.co_argcount and "assign" in code.co_names and "_core" in code.co_names:
        return [frame.f_locals[code.co_varnames[0]]]
    return []


class Writes:
    """The tensors that a trace assigns to. It keeps none alive, as none may outlast the trace."""

    def __init__(self, nodes: list[Any]) -> None:
        self.positions: set[int] = set()
        self.leading_leaves = [*map(_trees.is_container, nodes), True].index(True)
        self.others: dict[int, weakref.ref[Tensor]] = {}
        self.is_any_lost = False
        self._origins: dict[int, tuple[weakref.ref[Tensor], _Origin]] = {
            id(node): (weakref.ref(node), position)
            for position, node in enumerate(nodes)
            if is_tensor(node)
        }

    def _origin(self, tensor: Tensor) -> _Origin:
        known = self._origins.get(id(tensor))
        return known[1] if known and known[0]() is tensor else weakref.ref(tensor)

    def note(self, frame: types.FrameType) -> None:
        """Takes each frame of frit's own code, before it runs."""
        if frame.f_code.co_qualname == "Jit._parameter_for":
            given, parameter = frame.f_locals["given"], frame.f_locals["parameter"]
            if not isinstance(given, np.generic):
                origin = self._origin(given) if is_tensor(given) else None
                self._origins[id(parameter)] = weakref.ref(parameter), origin
        for tensor in filter(is_tensor, _assigned_by(frame)):
            if (origin := self._origin(tensor)) is None:
                self.is_any_lost = True
            elif isinstance(origin, int):
                self.positions.add(origin)
            else:
                self.others[id(origin())] = origin


def _as_array(buffer: Any) -> np.ndarray[Any, Any]:
    return buffer if isinstance(buffer, np.ndarray) else np.asarray(memoryview(buffer))


def _bounds(array: np.ndarray[Any, Any]) -> tuple[int, int]:
    """The range of addresses of the array that this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    start = array.ctypes.data
    spans = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return start + low, start + high + array.itemsize


def _elements_of(tensor: Tensor) -> np.ndarray[Any, Any]:
    """An array with the addresses of a tensor, whatever its dtype."""
    address, strides = _core.expose(tensor)
    item = tensor.dtype.itemsize
    interface = {
        "version": 3,
        "shape": tensor.shape,
        "typestr": f"|V{item}",
        "data": (address, True),
        "strides": tuple(step * item for step in strides),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


class _Memory:
    """Captured arrays and other buffers."""

    def __init__(self, buffers: list[Any]) -> None:
        self._buffers = buffers
        self._bounds = {_bounds(each) for each in buffers if isinstance(each, np.ndarray)}
        # These may move, and a view that was kept would forbid that.
        self._movable = [each for each in buffers if not isinstance(each, np.ndarray)]

        self._host_bytes: dict[int, int] = {}  # by position, for which a trace has one signature

    def _is_near(self, tensor: Tensor, position: int | None) -> bool:
        if position is None or (size := self._host_bytes.get(position)) is None:
            size = tensor.size * tensor.dtype.itemsize if is_host(tensor.device) else 0
            if position is not None:
                self._host_bytes[position] = size
        if size == 0:
            return False
        start, bounds = _core.address(tensor), self._bounds
        if self._movable:
            bounds = bounds | {_bounds(_as_array(each)) for each in self._movable}
        return any(low < start + size and start < high for low, high in bounds)

    def overlaps(self, value: Any, position: int | None = None) -> bool:
        if is_tensor(value):
            # Only exposing a tensor gives its strides, and that would slow one that is not shared.
            if not self._is_near(value, position):
                return False
            if not _interchange.can_share(value):
                return True
            value = _elements_of(value)
        elif not isinstance(value, np.ndarray):
            if not _interchange.is_foreign(value):
                return False
            if not _interchange.can_share(tensor := _interchange.from_foreign(value)):
                return self.overlaps(tensor)
            return tensor.size > 0 and self.overlaps(_elements_of(tensor))
        return any(np.shares_memory(value, _as_array(each)) for each in self._buffers)


def _refuse(action: str) -> NoReturn:
    raise InputError(
        f"jit: the function {action}, and the two share memory. Use one tensor or one argument "
        "for both, or copy the array"
    )


class Check:
    """The check of one trace. It is true if the trace needs one."""

    def __init__(
        self, writes: Writes, read: list[Any], changed: list[Any], has_open_sizes: bool
    ) -> None:
        if writes.is_any_lost:
            raise InputError(
                "jit: the function passes a captured or new array to a jit function that assigns "
                "to it, but would get a copy. Pass a tensor, or an argument of the outer function"
            )
        self._positions = sorted(writes.positions)
        self._has_open_sizes = has_open_sizes
        self._leading_leaves = writes.leading_leaves
        self._others = [each for each in writes.others.values() if each() is not None]
        self._read = _Memory(read) if read and (self._positions or self._others) else None
        self._changed = _Memory(changed) if changed else None

    def __bool__(self) -> bool:
        return self._read is not None or self._changed is not None

    def _check(self, nodes: Sequence[Any]) -> None:
        if self._read is not None:
            for position in self._positions:
                if self._read.overlaps(nodes[position], None if self._has_open_sizes else position):
                    _refuse("assigns to an argument and uses a captured array")
        if self._changed is not None and any(map(self._changed.overlaps, nodes)):
            _refuse("changes a captured array and takes an argument")

    def check(self, args: Any, kwargs: Any) -> None:
        """Takes each call once its trace has ended, and before its plan runs."""
        if self._changed is not None:
            self._check(_results.nodes_of(args, kwargs))
        elif self._positions:
            last = self._positions[-1]
            is_flat = last < self._leading_leaves and last < len(args)
            self._check(args if is_flat else _results.nodes_of(args, kwargs))
        if self._others and self._read is not None:
            if any(self._read.overlaps(each()) for each in self._others):
                _refuse("assigns to a tensor and uses a captured array")
            self._others = []  # shared memory stays where it is, and a trace has the same captures
