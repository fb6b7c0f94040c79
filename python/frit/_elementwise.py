"""Operations on each element, with NumPy's names and broadcasting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _core
from ._creation import as_operands, as_tensor
from ._dtypes import DType, DTypeLike, number_of
from ._tensor import Tensor, TensorLike, is_tensor


def _unary(native: Callable[[Tensor], Tensor], doc: str = "") -> Callable[[TensorLike], Tensor]:
    def function(x: TensorLike, /) -> Tensor:
        return native(as_tensor(x))

    return _named(function, native.__name__, doc)


def _binary(
    native: Callable[[Any, Any], Tensor], doc: str = ""
) -> Callable[[TensorLike, TensorLike], Tensor]:
    def function(a: TensorLike, b: TensorLike, /) -> Tensor:
        return native(*as_operands(a, b))

    return _named(function, native.__name__, doc)


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc or f"The {name} of each element."
    return function


abs = _unary(_core.abs)
sign = _unary(_core.sign)
floor = _unary(_core.floor)
ceil = _unary(_core.ceil)
round = _unary(_core.round, "Rounds to whole numbers, with ties to even.")
trunc = _unary(_core.trunc)
isnan = _unary(_core.isnan)
isinf = _unary(_core.isinf)
sqrt = _unary(_core.sqrt)
exp = _unary(_core.exp)
expm1 = _unary(_core.expm1)
log = _unary(_core.log)
log1p = _unary(_core.log1p)
sin = _unary(_core.sin)
cos = _unary(_core.cos)
tan = _unary(_core.tan)
asin = _unary(_core.asin)
acos = _unary(_core.acos)
atan = _unary(_core.atan)
sinh = _unary(_core.sinh)
cosh = _unary(_core.cosh)
tanh = _unary(_core.tanh)
erf = _unary(_core.erf)
relu = _unary(_core.relu)
sigmoid = _unary(_core.sigmoid)
gelu = _unary(_core.gelu)
stop_gradient = _unary(_core.stop_gradient, "The same elements, as a constant to every gradient.")

floor_divide = _binary(_core.floor_divide, "a // b. An integer divisor of 0 gives 0.")
remainder = _binary(_core.remainder, "a % b. An integer divisor of 0 gives 0.")
pow = _binary(_core.pow, "a ** b.")
atan2 = _binary(_core.atan2, "The angle of the point whose y is a and whose x is b.")
minimum = _binary(_core.minimum, "The smaller of each pair. NaN wins.")
maximum = _binary(_core.maximum, "The larger of each pair. NaN wins.")


def isfinite(x: TensorLike, /) -> Tensor:
    source = as_tensor(x)
    return ~(isnan(source) | isinf(source))


def astype(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """Converts the elements. From float to integer it truncates and saturates, and NaN gives 0."""
    return _core.astype(as_tensor(x), number_of(dtype))


def bitcast(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """The same bits as another type of the same size."""
    return _core.bitcast(as_tensor(x), number_of(dtype))


def clip(x: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    result = as_tensor(x) if min is None else maximum(x, min)
    return astype(result, result.dtype) if max is None else minimum(result, max)


def where(condition: TensorLike, if_true: TensorLike, if_false: TensorLike) -> Tensor:
    beside = next(filter(is_tensor, (if_true, if_false)), None)
    test = astype(as_tensor(condition, beside), DType.boolean)
    return _core.where(test, *as_operands(if_true, if_false, beside=test))
