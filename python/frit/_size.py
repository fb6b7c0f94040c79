"""The open sizes of a jit function, which a tensor's shape has in place of ints."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core

_LARGEST_OPERAND = 2**31  # of arithmetic that stays open, and so must not overflow

_Method = Callable[["Size", Any], Any]


def is_size(value: object) -> bool:
    return isinstance(value, _core.OpenSize)


def _as_operand(value: Any) -> Any:
    """An open size or a small int, and None for anything else."""
    if is_size(value):
        return value
    return int(value) if isinstance(value, int) and abs(value) <= _LARGEST_OPERAND else None


def _operators(
    plain: Callable[[Any, Any], Any], on_sizes: Callable[[Any, Any], Any] | None = None
) -> tuple[_Method, _Method]:
    """An operator and its reflection. Where `on_sizes` does not apply, they take the value."""

    def apply(self: Size, other: Any, order: int) -> Any:
        if isinstance(other, _core.Handle):
            return NotImplemented
        if on_sizes is not None and (operand := _as_operand(other)) is not None:
            return on_sizes(*(self, operand)[::order])
        return plain(*(int(self), other)[::order])

    return (lambda self, other: apply(self, other, 1)), (lambda self, other: apply(self, other, -1))


def _dividing(native: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def divide(a: Any, b: Any) -> Any:
        if b == 0:
            raise ZeroDivisionError("integer division or modulo by zero")
        return native(a, b)

    return divide


class Size(_core.OpenSize):
    """A size that stays open while a jit function is traced. It acts as the int that it has in this
    call, and the trace then serves only the calls for which that gives the same.

    `+`, `-`, `*`, `//` and `%` with ints keep it open, and so does its use in a shape, a slice or
    an operation on tensors.
    """

    __slots__ = ()
    __array_priority__ = 1.0  # NumPy's scalars and arrays then leave their operators to this class

    __add__, __radd__ = _operators(operator.add, _core.size_add)
    __sub__, __rsub__ = _operators(operator.sub, _core.size_subtract)
    __mul__, __rmul__ = _operators(operator.mul, _core.size_multiply)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, _dividing(_core.size_divide))
    __mod__, __rmod__ = _operators(operator.mod, _dividing(_core.size_remainder))
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __divmod__, __rdivmod__ = _operators(divmod, lambda a, b: (a // b, a % b))
    __pow__, __rpow__ = _operators(operator.pow)
    __lshift__, __rlshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__ = _operators(operator.rshift)
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __lt__, __gt__ = _operators(operator.lt, _core.size_less)
    __ge__, __le__ = _operators(operator.ge, lambda a, b: not _core.size_less(a, b))
    _equals = _operators(operator.eq, _core.size_equal)[0]
    _differs = _operators(operator.ne, lambda a, b: not _core.size_equal(a, b))[0]

    def __init__(self) -> None:
        raise TypeError("only the shape of a traced tensor has a Size")

    def __eq__(self, other: object) -> Any:
        return self._equals(other) if _is_numeric(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return self._differs(other) if _is_numeric(other) else NotImplemented

    def __index__(self) -> int:
        return _core.size_value(self)

    __int__ = __trunc__ = __floor__ = __ceil__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __round__(self, digits: int | None = None) -> int:
        return round(int(self), digits)

    def __bool__(self) -> bool:
        return not _core.size_equal(self, 0)

    def __hash__(self) -> int:
        return hash(int(self))

    def __pos__(self) -> Size:
        return self

    def __neg__(self) -> Any:
        return _core.size_subtract(0, self)

    def __invert__(self) -> Any:
        return _core.size_subtract(-1, self)

    def __abs__(self) -> Any:
        return -self if _core.size_less(self, 0) else self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(int(self), dtype)

    def __copy__(self) -> Size:
        return self

    def __deepcopy__(self, memo: object) -> Size:
        return self

    def __format__(self, specification: str) -> str:
        return format(int(self), specification)

    def __str__(self) -> str:
        return str(int(self))

    def __repr__(self) -> str:
        return _core.size_text(self)


def _is_numeric(value: object) -> bool:
    return isinstance(value, (numbers.Number, np.generic, np.ndarray))


numbers.Integral.register(Size)
_core.set_size_class(Size)
