"""Guards: records of Python state as a trace found it. bindings/guards.cpp checks them."""

import contextlib
import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core

# (kind, holder, key, value), with no value for what is unset.
Guard = tuple[Any, ...]

# The numbers are those of the C++ enum.
_ENTRY, _CELL, _OBJECT, _LACKS, _ITEMS, _ELEMENT, _ATTRIBUTE, _CALL, _BYTES, _FUNCTION = range(10)

UNSET: Any = object()


def _attempt(read: Callable[..., Any], *arguments: Any) -> Any:
    with contextlib.suppress(AttributeError, LookupError, ValueError):
        return read(*arguments)
    return UNSET


class Guards:
    """Each method guards one thing, unless it is guarded already, and gives its present value."""

    def __init__(self) -> None:
        self.found: dict[tuple[Any, ...], Guard] = {}

    def _add(self, kind: int, holder: Any, key: Any, value: Any) -> Any:
        guard = (kind, holder, key) if value is UNSET else (kind, holder, key, value)
        self.found.setdefault((kind, id(holder), key), guard)
        return value

    def entry(self, holder: dict[Any, Any], key: Any) -> Any:
        return self._add(_ENTRY, holder, key, dict.get(holder, key, UNSET))

    def cell(self, cell: types.CellType, name: str) -> Any:
        return self._add(_CELL, cell, name, _attempt(getattr, cell, "cell_contents"))

    def own_dict(self, owner: object) -> dict[str, Any] | None:
        """An object's dict of attributes, if it has one. Its class is guarded too."""
        own = _core.own_dict(owner)
        if type(owner) not in (types.ModuleType, types.FunctionType):
            self._add(_OBJECT, owner, type(owner), UNSET if own is None else own)
        return own

    def lacks(self, holder: dict[str, Any], names: frozenset[str]) -> None:
        self._add(_LACKS, holder, names, UNSET)

    def size(self, holder: dict[str, Any], first: int) -> None:
        self._add(_CALL, holder, len, first)

    def items(self, container: list[Any] | dict[Any, Any]) -> tuple[Any, ...]:
        """A list's elements, or a dict's keys and values."""
        if issubclass(type(container), list):
            return self._add(_ITEMS, container, None, tuple(list.__iter__(container)))  # type: ignore[arg-type]
        pairs = dict.items(container)  # type: ignore[arg-type]
        return self._add(_ITEMS, container, None, tuple(itertools.chain.from_iterable(pairs)))

    def element(self, holder: list[Any], index: int) -> Any:
        return self._add(_ELEMENT, holder, index, _attempt(holder.__getitem__, index))

    def attribute(self, owner: object, name: str) -> Any:
        """Only for an attribute that runs none of the user's code."""
        return self._add(_ATTRIBUTE, owner, name, _attempt(getattr, owner, name))

    def result(self, function: Callable[[Any], Any], argument: object) -> Any:
        return self._add(_CALL, argument, function, _attempt(function, argument))

    def function(self, function: types.FunctionType) -> tuple[Any, ...]:
        """A function's code and defaults."""
        parts = function.__code__, function.__defaults__, function.__kwdefaults__
        return self._add(_FUNCTION, function, None, parts)

    def layout(self, array: np.ndarray[Any, Any]) -> None:
        self.attribute(array, "shape")
        self.attribute(array, "dtype")

    def memory(self, buffer: Any) -> None:
        """The bytes of an array or another buffer, of which this keeps a copy."""
        if not isinstance(buffer, np.ndarray):
            self._add(_BYTES, buffer, None, memoryview(buffer).tobytes())
            return
        # The view has each element once, in the order of the memory.
        view = np.asarray(buffer)
        view = view[(*(slice(None if step else 1) for step in view.strides), ...)]
        view = view.transpose(np.argsort([-abs(step) for step in view.strides]).tolist())
        key = _BYTES, view.ctypes.data, view.shape, view.strides, view.itemsize
        if key not in self.found:
            self.found[key] = _BYTES, view, None, view.tobytes()

    def buffers(self, only_changed: bool = False) -> list[Any]:
        """The arrays and other buffers whose bytes are guarded."""
        return [
            guard[1]
            for guard in self.found.values()
            if guard[0] == _BYTES and (not only_changed or _core.broken_guard((guard,)))
        ]

    def change(self) -> str | None:
        """Describes something that is no longer as it was first seen."""
        guard = _core.broken_guard(tuple(self.found.values()))
        if guard is None:
            return None
        kind, holder, key = guard[:3]
        if kind == _LACKS:
            return repr(min(key & holder.keys()))
        is_named = kind in (_ENTRY, _CELL, _ATTRIBUTE)
        return repr(key) if is_named else f"an object of type {type(holder).__name__}"
