"""Watches a function while it is traced, to learn which Python state its trace depends on.

Before each piece of code runs, the paths that it spells out are followed from its globals and
arguments. So a guard holds the value from before the function could change it.
"""

import functools
import importlib.util
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _bytecode, _core, _libraries
from ._aliases import Writes
from ._bytecode import Path
from ._guards import UNSET
from ._state import UNKNOWN, State, is_key

_CONTAINERS = (tuple, list, dict, set, frozenset, np.ndarray)


def _attribute_names(path: Path) -> list[str]:
    return [name for kind, name in path if kind in ("attribute", "store")]


@functools.cache
def _asking_for(is_enabled_for: Callable[..., bool], level: int) -> Callable[[Any], bool]:
    return functools.partial(is_enabled_for, level=level)


class Watch:
    """One observed call. `state` has the guards, or the reason that none would do."""

    def __init__(self, roots: Iterable[Any], writes: Writes) -> None:
        self.state = State()
        self._writes = writes
        self._seen: dict[tuple[Any, ...], types.CodeType] = {}
        self._stored: set[str] = set()
        self._followed: list[tuple[Path, list[Any]]] = []
        self._has_started = False
        for root in roots:
            self.state.expose(root)

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        state = self.state
        state.expose(function)
        result = _core.call_observed(
            lambda: function(*args, **kwargs), self._on_frame, self._on_builtin
        )
        if not self._has_started:
            state.obstacle = "is called from a debugger's or a profiler's hook"
        for path, values in self._followed:
            self._allow_for_stores(path, values)
        state.finish()
        return result

    def note_results(self, leaves: list[Any]) -> None:
        """Each replay would give the very same objects, so none may be both new and changeable."""
        for leaf in leaves:
            if not self.state.is_reached(leaf) and not _libraries.is_value(leaf):
                self.state.obstacle = f"returns a new {type(leaf).__name__}"

    # The hooks. True leaves all that happens inside the call unobserved.

    def _on_builtin(self, frame: types.FrameType, builtin: Any) -> bool:
        if not _libraries.is_own_affair(frame, builtin):
            self.state.note_call(builtin)
        return builtin is print

    def _on_frame(self, frame: types.FrameType) -> bool:
        self._has_started = True
        state, package = self.state, _libraries.package_of(frame.f_globals.get("__name__"))
        # An obstacle does not end the watch, since even one run must know the arrays that it read.
        if state.obstacle is not None and package == "importlib":
            return True
        is_trusted = _libraries.is_trusted(package)
        if is_trusted and _libraries.is_message(package, frame):
            return True
        if is_trusted and package == "logging" and self._follow_logging(frame):
            return True
        if package == "frit":
            self._writes.note(frame)
        if package == "os" and frame.f_code.co_qualname == "_Environ.__getitem__":
            environment, name = frame.f_locals["self"], frame.f_locals["key"]
            state.guards.entry(environment._data, environment.encodekey(name))
            return True
        if is_trusted and _libraries.is_source(package, frame):
            state.obstacle = f"calls {frame.f_code.co_qualname}()"
        elif package != "frit":
            _Frame(self, frame, is_trusted).read()
        elif frame.f_code.co_qualname in ("Parameters.trainable", "Parameters.all"):
            state.guards.entry(_core.class_dict(frame.f_globals["Parameters"]), "_additions")
        return False

    def _follow_logging(self, frame: types.FrameType) -> bool:
        """Guards the results of the queries that fill a cache. Whether the frame is one of them."""
        name, given = frame.f_code.co_qualname, frame.f_locals
        if name == "Logger.isEnabledFor" and type(given["level"]) is int:
            ask = _asking_for(frame.f_globals["Logger"].isEnabledFor, given["level"])
            self.state.guards.result(ask, given["self"])
        elif name == "getLogger" and type(given["name"]) in (str, type(None)):
            self.state.expose(frame.f_globals["getLogger"](given["name"]))
        elif name == "Manager.getLogger" and type(given["name"]) is str:
            self.state.expose(given["self"].getLogger(given["name"]))
        else:
            return False
        return True

    def is_new(self, code: types.CodeType, *circumstances: Any) -> bool:
        key = id(code), *circumstances
        is_new = key not in self._seen
        self._seen[key] = code
        return is_new

    def note_stores(self, names: set[str]) -> None:
        self._stored |= names

    def note_path(self, path: Path, values: list[Any]) -> None:
        if len(path) > 1 and not self._allow_for_stores(path, values):
            self._followed.append((path, values))

    def _allow_for_stores(self, path: Path, values: list[Any]) -> bool:
        """A path may lead elsewhere by the time it is read, if the function assigns to a part."""
        named = path[:-1] if path[-1][0] == "call" else path
        steps = [*named[:-1], *(step for part in _bytecode.parts(path)[1:] for step in part)]
        names = [name for kind, name in steps if kind in ("global", "local", "attribute")]
        if self._stored.isdisjoint(names):
            return False
        for value in values:
            self.state.expose(value)
        self.state.loosen(_attribute_names(path))
        return True


class _Frame:
    """Follows the paths of code that is about to run."""

    def __init__(self, watch: Watch, frame: types.FrameType, is_trusted: bool) -> None:
        self._watch, self._state, self._is_trusted = watch, watch.state, is_trusted
        self._code, self._globals = frame.f_code, frame.f_globals
        self._state.enter(self._code)
        is_function = self._code.co_flags & inspect.CO_OPTIMIZED
        self._locals = dict(frame.f_locals) if is_function else {}
        self._reached = list(filter(self._state.is_reached, self._locals.values()))

    def read(self) -> None:
        state, code = self._state, self._code
        if not self._is_trusted:
            self._expose_starred()
        elif all(type(value) in _CONTAINERS for value in self._reached):
            for value in self._reached:
                state.expose(value)
            return
        accesses = _bytecode.accesses_of(code)
        given = [
            id(value) if state.is_reached(value) else (name in accesses.keys and self._key(value))
            for name, value in self._locals.items()
        ]
        if not self._watch.is_new(code, id(self._globals), *self._locals, *given):
            return
        self._watch.note_stores(accesses.stored)
        for name in accesses.rebound & self._locals.keys():
            if state.is_reached(value := self._locals.pop(name)):
                state.expose(value)
        for path in accesses.paths:
            self._use(value := self._follow(path))
            if accesses.compares and issubclass(type(value), types.SimpleNamespace):
                state.expose_whole(value)  # its == is compiled
        for name, level in () if self._is_trusted else accesses.imports:
            self._import(name, level)

    def _key(self, value: Any) -> Any:
        """Tells apart the values that select different things as keys."""
        return (repr(value),) if is_key(value) else None

    def _expose_starred(self) -> None:
        """*args may start with the object of a method. The caller has exposed the others."""
        code = self._code
        if code.co_flags & inspect.CO_VARARGS and code.co_argcount == 0:
            starred = self._locals.get(code.co_varnames[code.co_kwonlyargcount])
            if type(starred) is tuple and starred:
                self._use(starred[0])

    def _use(self, value: Any) -> None:
        if self._state.is_reached(value):
            self._state.expose(value)

    def _import(self, name: str, level: int) -> None:
        package = self._globals.get("__package__")
        if level == 0 or package:
            name = importlib.util.resolve_name("." * level + name, package)
            for each in name, name.partition(".")[0]:
                self._state.expose(self._state.guards.entry(sys.modules, each))
            self._state.loosen(name.split(".")[1:])

    def _reflect(self) -> None:
        if not self._is_trusted:
            return self._state.loosen_all()
        for value in self._reached:
            self._state.expose_whole(value)

    def _start(self, kind: str, detail: Any) -> Any:
        if kind == "constant":
            return detail
        if kind == "local":
            value = self._locals.get(detail, UNKNOWN)
            return value if self._state.is_reached(value) or is_key(value) else UNKNOWN
        if kind == "global":
            if detail in _bytecode.REFLECTIVE:
                self._reflect()
            if self._is_trusted:
                return UNKNOWN
            self._state.reach(value := self._state.guards.entry(self._globals, detail))
            return value
        if kind == "unknown":
            return UNKNOWN
        values = [self._follow(part) for part in detail]
        for value in values:
            self._use(value)
        if kind in _bytecode.ARITHMETIC:
            are_integers = all(type(value) is int for value in values)
            return _bytecode.ARITHMETIC[kind](*values) if are_integers else UNKNOWN
        if any(value is UNKNOWN or value is UNSET for value in values):
            return UNKNOWN
        return slice(*values) if kind == "slice" else tuple(values)

    def _follow(self, path: Path) -> Any:
        """The value at the end of a path, or UNKNOWN, with guards on the way there."""
        state, values = self._state, [self._start(*path[0])]
        for kind, detail in path[1:]:
            if kind in ("getattr", "item", "get"):
                self._use(detail := self._follow(detail))
            value = self._step(values[-1], kind, detail)
            state.reach(value)
            values.append(value)
        if any(map(state.is_reached, values)):
            self._watch.note_path(path, list(filter(state.is_reached, values)))
        return UNKNOWN if path[-1][0] == "store" else values[-1]

    def _step(self, owner: Any, kind: str, detail: Any) -> Any:
        state = self._state
        if kind == "get" and type(owner) is not dict:
            state.expose(self._step(owner, "attribute", "get"))
            return UNKNOWN
        if kind in ("attribute", "store", "getattr"):
            if type(detail) is not str or detail in _bytecode.REFLECTIVE:
                self._use(owner)
                self._reflect()
            elif detail == "format" and type(owner) is str:  # as in "{0.gain}"
                state.loosen(re.findall(r"\.(\w+)", owner))
            elif state.is_reached(owner):
                return state.attribute(owner, detail)
            elif owner is UNKNOWN or owner is UNSET:
                state.loosen([detail])
            return UNKNOWN
        if not state.is_reached(owner):
            return UNKNOWN
        if kind in ("item", "get"):
            return state.item(owner, detail)
        (state.length if kind == "length" else state.call)(owner)
        return UNKNOWN
