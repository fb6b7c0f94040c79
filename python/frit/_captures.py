"""The variables that a function reads from outside. A trace is stale once one is rebound."""

import dis
import functools
import types
from collections.abc import Iterator
from typing import Any

# A cell and None, or a dict and a name; and then the value that it held.
Variable = tuple[Any, str | None, Any]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _now(holder: Any, name: str | None) -> Variable:
    if name is not None:
        return holder, name, holder.get(name)
    try:
        return holder, None, holder.cell_contents
    except ValueError:  # it is unset
        return holder, None, None


def variables_of(function: Any) -> list[Variable]:
    """Its own closure and globals and, for a method, the attributes of `self` that it names."""
    while isinstance(function, functools.partial):
        function = function.func
    if not isinstance(function, (types.FunctionType, types.MethodType)):
        function = function.__call__
    code = getattr(function, "__code__", None)
    if code is None:
        return []
    used = {
        (each.opname, each.argval)
        for each in _instructions(code)
        if "LOAD_" in each.opname and isinstance(each.argval, str)
    }
    attributes = getattr(getattr(function, "__self__", None), "__dict__", None)
    found = [_now(cell, None) for cell in function.__closure__ or ()]
    for operation, name in used:
        if operation == "LOAD_GLOBAL" and name in function.__globals__:
            found.append(_now(function.__globals__, name))
        elif operation in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(attributes, dict):
            found += [_now(attributes, name)] if name in attributes else []
    return found


def refreshed(variables: list[Variable]) -> list[Variable]:
    return [_now(holder, name) for holder, name, _ in variables]
