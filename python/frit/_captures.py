"""The variables that a function reads from outside. A trace is stale once one is rebound.

They are found by following the paths that its code spells out, such as self.options["gain"], and
then those of the functions that these lead to. None of the user's code runs for that.
"""

import contextlib
import dis
import functools
import inspect
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# A watched variable is (closure cell, None, value) or (dict, name, value), with the value that it
# held when it was seen. An unset variable has no third item.
Variable = tuple[Any, ...]
# Watched variables, keyed by the id of their cell or dict and by their name.
Variables = dict[tuple[int, str | None], Variable]

_UNKNOWN = object()
_MOST_ITEMS = 1024  # a longer list holds data, and no layers


def _paths(code: types.CodeType) -> Iterator[list[tuple[str, str]]]:
    """Yields the access paths in the code, such as a.b["c"], as lists of (kind, name).

    A path starts with a "global" or "local" name, and goes on with "attribute" and "key" steps.
    """
    path: list[tuple[str, str]] = []
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if path and operation in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(("attribute", name))
        elif path and operation == "LOAD_CONST" and isinstance(name, str):
            path.append(("key", name))
        elif operation == "EXTENDED_ARG" or (path and _is_subscript(instruction, path)):
            continue
        else:
            yield from [path] if path else []
            path = []
            if "LOAD_FAST" in operation or operation in ("LOAD_DEREF", "LOAD_GLOBAL"):
                # From Python 3.13, one instruction may load two variables.
                *others, name = name if isinstance(name, tuple) else (name,)
                yield from ([("local", other)] for other in others)
                path = [("global" if operation == "LOAD_GLOBAL" else "local", name)]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _paths(constant)


def _is_subscript(instruction: dis.Instruction, path: list[tuple[str, str]]) -> bool:
    spelled = instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"
    return spelled and path[-1][0] == "key"


def _now(holder: Any, name: str | None) -> Variable:
    with contextlib.suppress(ValueError):  # an empty cell
        value = holder.cell_contents if name is None else dict.get(holder, name, _UNKNOWN)
        if value is not _UNKNOWN:
            return holder, name, value
    return holder, name


def _package_of(module: Mapping[str, Any]) -> str:
    return str(module.get("__name__")).partition(".")[0]


class _Search:
    def __init__(self) -> None:
        self.found: Variables = {}
        self._home: str | None = None  # the package of the first function
        self._seen: dict[tuple[int, ...], object] = {}  # keeps the objects, so no id is reused

    def _is_library(self, module: Mapping[str, Any]) -> bool:
        package, file = _package_of(module), str(module.get("__file__"))
        is_installed = "/site-packages/" in file or "/dist-packages/" in file
        is_foreign = is_installed or package in sys.stdlib_module_names
        return package == "frit" or (is_foreign and self._home not in (None, package))

    def _watch(self, holder: Any, name: str | None) -> Any:
        variable = self.found[id(holder), name] = _now(holder, name)
        return variable[2] if len(variable) > 2 else _UNKNOWN

    def _attribute(self, owner: Any, name: str) -> Any:
        own = getattr(owner, "__dict__", None) if type(owner).__dictoffset__ else None
        if isinstance(owner, types.ModuleType) and self._is_library(vars(owner)):
            return _UNKNOWN
        # An unset attribute counts too, since it may have a default in the class.
        if isinstance(own, dict) and (value := self._watch(own, name)) is not _UNKNOWN:
            return value
        member = inspect.getattr_static(owner, name, _UNKNOWN)
        if isinstance(member, property):
            self.call(member.fget, [owner], {})
        is_method = callable(member) and hasattr(type(member), "__get__")
        if is_method and not isinstance(member, staticmethod) and not isinstance(owner, type):
            return types.MethodType(member, owner)
        return member

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Watches the variables that `function` reads, given those arguments that are known."""
        if isinstance(function, types.MethodType):
            return self.call(function.__func__, [function.__self__, *args], kwargs)
        key = id(function), *map(id, args)
        if not callable(function) or isinstance(function, type) or key in self._seen:
            return None
        self._seen[key] = function, args
        if isinstance(function, functools.partial):
            return self.call(
                function.func, [*function.args, *args], {**function.keywords, **kwargs}
            )
        if not isinstance(function, types.FunctionType):
            method = inspect.getattr_static(type(function), "__call__", None)
            if hasattr(method, "__wrapped__") or isinstance(method, types.FunctionType):
                self.call(method, [function, *args], kwargs)
        elif not self._is_library(function.__globals__):
            self._home = self._home or _package_of(function.__globals__)
            positional = function.__code__.co_varnames[: function.__code__.co_argcount]
            self._read(function, {**dict(zip(positional, args, strict=False)), **kwargs})
        return self.call(inspect.getattr_static(function, "__wrapped__", None), args, kwargs)

    def _read(self, function: types.FunctionType, known: dict[str, Any]) -> None:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            known[name] = self._watch(cell, None)
        for (scope, name), *steps in _paths(code):
            is_global = scope == "global"
            value = self._watch(function.__globals__, name) if is_global else known.get(name)
            for kind, step in steps:
                if kind == "attribute":
                    value = self._attribute(value, step)
                elif isinstance(value, dict):
                    value = self._watch(value, step)
                else:  # the string is an argument of what the path leads to
                    break
            items = value if isinstance(value, (list, tuple)) else [value]
            for item in items if len(items) <= _MOST_ITEMS else ():
                self.call(item, [], {})


def variables_of(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Variables:
    search = _Search()
    search.call(function, args, kwargs)
    return search.found


def refreshed(variables: Variables) -> Variables:
    return {key: _now(holder, name) for key, (holder, name, *_) in variables.items()}
