"""PyTorch's symbolic sizes, which are SymPy expressions, as ints or as frit's open sizes."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import sympy
import torch
from torch.utils._sympy import functions

Expression: TypeAlias = Any  # an int, or an expression of SymPy

# What an open size can do.
_OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    functions.FloorDiv: operator.floordiv,
    functions.CleanDiv: operator.floordiv,
    functions.Mod: operator.mod,
    functions.PythonMod: operator.mod,
    functions.Max: max,
    functions.Min: min,
}


def expression_of(size: Any) -> Expression:
    """Unlike a comparison of a SymInt, one of its expression adds no guard to the graph."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_number else size.node.expr


def _is_open_power(size: Expression) -> bool:
    return bool(size.is_Pow and size.exp.is_Integer and size.exp > 0)


def _is_open_operation(size: Expression) -> bool:
    return type(size) in _OPERATIONS and all(
        each.is_Integer or not each.is_number for each in size.args
    )


def atoms_of(size: Expression) -> Iterator[Expression]:
    """The symbols of a size, and its parts that open sizes cannot compute, such as a rounding."""
    if isinstance(size, int) or size.is_Integer:
        return
    if _is_open_operation(size) or _is_open_power(size):
        for part in size.args:
            yield from atoms_of(part)
    else:
        yield size


def evaluate(size: Expression, values: Mapping[Expression, Any]) -> Any:
    """`values` has ints for the symbols, or open sizes for the atoms."""
    if isinstance(size, int) or size.is_Integer:
        return int(size)
    if size in values:
        return values[size]
    if _is_open_power(size):
        return functools.reduce(operator.mul, [evaluate(size.base, values)] * int(size.exp))
    if _is_open_operation(size):
        parts = [evaluate(part, values) for part in size.args]
        return functools.reduce(_OPERATIONS[type(size)], parts)
    return int(size.xreplace({name: sympy.Integer(values[name]) for name in size.free_symbols}))


def symbols_of(size: Expression) -> set[Expression]:
    return set() if isinstance(size, int) else size.free_symbols


def typical(size: Expression) -> int:
    """The value where all symbols are large, which serves to put strides in order."""
    return evaluate(size, dict.fromkeys(symbols_of(size), 4096))
