"""Operations on each element, with NumPy's names and broadcasting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _core
from ._creation import as_operands, as_tensor, zeros_like
from ._device import DeviceLike, as_device
from ._dtypes import DType, DTypeLike, as_dtype, number_of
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


negative = _unary(_core.negative, "-x.")
bitwise_invert = _unary(_core.bitwise_invert, "~x.")
logical_not = _unary(_core.logical_not, "Whether each element is zero.")
abs = _unary(_core.abs)
sign = _unary(_core.sign)
floor = _unary(_core.floor)
ceil = _unary(_core.ceil)
round = _unary(_core.round, "Rounds to whole numbers, with ties to even.")
trunc = _unary(_core.trunc)
isnan = _unary(_core.isnan)
isinf = _unary(_core.isinf)
isfinite = _unary(_core.isfinite)
signbit = _unary(_core.signbit, "Whether the sign is set, as it is in -0.0 too.")
square = _unary(_core.square)
reciprocal = _unary(_core.reciprocal)
sqrt = _unary(_core.sqrt)
rsqrt = _unary(_core.rsqrt, "1 / sqrt(x).")
exp = _unary(_core.exp)
expm1 = _unary(_core.expm1)
log = _unary(_core.log)
log1p = _unary(_core.log1p)
log2 = _unary(_core.log2)
log10 = _unary(_core.log10)
sin = _unary(_core.sin)
cos = _unary(_core.cos)
tan = _unary(_core.tan)
asin = _unary(_core.asin)
acos = _unary(_core.acos)
atan = _unary(_core.atan)
sinh = _unary(_core.sinh)
cosh = _unary(_core.cosh)
tanh = _unary(_core.tanh)
asinh = _unary(_core.asinh)
acosh = _unary(_core.acosh)
atanh = _unary(_core.atanh)
erf = _unary(_core.erf)
relu = _unary(_core.relu)
sigmoid = _unary(_core.sigmoid)
gelu = _unary(_core.gelu)
silu = _unary(_core.silu, "x * sigmoid(x).")
stop_gradient = _unary(_core.stop_gradient, "The same elements, as a constant to every gradient.")

add = _binary(_core.add, "a + b.")
subtract = _binary(_core.subtract, "a - b.")
multiply = _binary(_core.multiply, "a * b.")
divide = _binary(_core.divide, "a / b.")
bitwise_and = _binary(_core.bitwise_and, "a & b.")
bitwise_or = _binary(_core.bitwise_or, "a | b.")
bitwise_xor = _binary(_core.bitwise_xor, "a ^ b.")
bitwise_left_shift = _binary(_core.bitwise_left_shift, "a << b.")
bitwise_right_shift = _binary(_core.bitwise_right_shift, "a >> b.")
equal = _binary(_core.equal, "a == b.")
not_equal = _binary(_core.not_equal, "a != b.")
less = _binary(_core.less, "a < b.")
less_equal = _binary(_core.less_equal, "a <= b.")
greater = _binary(_core.greater, "a > b.")
greater_equal = _binary(_core.greater_equal, "a >= b.")
logical_and = _binary(_core.logical_and, "Whether neither is zero.")
logical_or = _binary(_core.logical_or, "Whether either is not zero.")
logical_xor = _binary(_core.logical_xor, "Whether exactly one is zero.")
hypot = _binary(_core.hypot, "sqrt(a * a + b * b), with no overflow on the way.")
logaddexp = _binary(_core.logaddexp, "log(exp(a) + exp(b)), with no overflow on the way.")
copysign = _binary(_core.copysign, "The magnitude of a with the sign of b.")
nextafter = _binary(_core.nextafter, "The float next to a in the direction of b.")
floor_divide = _binary(_core.floor_divide, "a // b. An integer divisor of 0 gives 0.")
remainder = _binary(_core.remainder, "a % b. An integer divisor of 0 gives 0.")
pow = _binary(_core.pow, "a ** b.")
atan2 = _binary(_core.atan2, "The angle of the point whose y is a and whose x is b.")
minimum = _binary(_core.minimum, "The smaller of each pair. NaN wins.")
maximum = _binary(_core.maximum, "The larger of each pair. NaN wins.")


def positive(x: TensorLike, /) -> Tensor:
    return +as_tensor(x)


def real(x: TensorLike, /) -> Tensor:
    """The same elements, since frit has no complex types."""
    return +as_tensor(x)


def conj(x: TensorLike, /) -> Tensor:
    """The same elements, since frit has no complex types."""
    return +as_tensor(x)


def imag(x: TensorLike, /) -> Tensor:
    """Zeros, since frit has no complex types."""
    return zeros_like(x)


def isclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where abs(a - b) <= atol + rtol * abs(b). An infinity is close to itself alone."""
    x, y = as_operands(a, b)
    return _core.isclose(x, y, float(rtol), float(atol), bool(equal_nan))


def allclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere. It reads the result, which a traced function cannot."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def astype(
    x: TensorLike, dtype: DTypeLike, *, copy: bool = True, device: DeviceLike = None
) -> Tensor:
    """Converts the elements. From float to integer it truncates and saturates, and NaN gives 0.

    With `copy=False`, a tensor that needs no change is returned itself.
    """
    source = as_tensor(x)
    stays = device is None or as_device(device) == source.device
    if not copy and stays and as_dtype(dtype) is source.dtype:
        return source
    result = _core.astype(source, number_of(dtype))
    return result if stays else result.to(device)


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
