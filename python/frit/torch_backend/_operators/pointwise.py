"""Operators on each element, with PyTorch's promotion."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

import frit
from frit import DType, Tensor

from .._specs import DTYPES, NumberSpec, SizeSpec, TensorSpec, spec_of
from .rules import Call, rule, wide, widen


def _pointwise(names: str) -> Any:
    return rule(names, is_pointwise=True)


def _working_type(call: Call, *operands: Any) -> DType:
    """frit computes on 16-bit floats in f32, but would round a number or a wider operand first."""
    is_uniform = all(isinstance(each, Tensor) and each.dtype is call.dtype for each in operands)
    return call.dtype if is_uniform else wide(call.dtype)


def _promoted(call: Call, *operands: Any) -> list[Tensor]:
    dtype = _working_type(call, *operands)
    return [call.cast(each, dtype) for each in operands]


def _add_promoting(names: str, function: Callable[..., Tensor]) -> None:
    _pointwise(names)(lambda call, *operands: function(*_promoted(call, *operands)))


def _add_widening(names: str, function: Callable[..., Tensor]) -> None:
    """For a formula of several steps, whose result is rounded once."""

    def apply(call: Call, *operands: Any, **options: Any) -> Tensor:
        dtype = wide(call.dtype)
        tensors = [call.cast(x, dtype) if isinstance(x, Tensor) else x for x in operands]
        return function(*tensors, **options)

    _pointwise(names)(apply)


def _stand_in(operand: Any) -> Any:
    spec = spec_of(operand) if isinstance(operand, Node) else None
    if isinstance(spec, TensorSpec):
        return torch.empty([1] * len(spec.shape[:1]), dtype=spec.dtype, device="meta")
    if isinstance(spec, NumberSpec):
        return spec.kind()
    return 0 if isinstance(spec, SizeSpec) else operand


def _add_comparison(name: str, function: Callable[..., Tensor]) -> None:
    def compare(call: Call, a: Any, b: Any) -> Tensor:
        dtype = DTYPES[torch.result_type(*map(_stand_in, call.node.args))]
        return function(call.cast(a, dtype), call.cast(b, dtype))

    _pointwise(f"{name}.Tensor {name}.Scalar")(compare)


def _add_test(name: str, function: Callable[..., Tensor]) -> None:
    _pointwise(name)(lambda call, *operands: function(*operands))


def _add_rounding(name: str) -> None:
    _add_promoting(name, lambda x: getattr(frit, name)(x) if x.dtype.kind == "f" else x)


def _truncated_quotient(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind == "f":
        return frit.trunc(a / b)
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0))).astype(a.dtype)


def _fmod(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind == "f":
        return frit.copysign(abs(a) % abs(b), a)
    return a - _truncated_quotient(a, b) * b


def _sign(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "b" else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return frit.gelu(x)
    return 0.5 * x * (1 + frit.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))


def _elu(x: Tensor, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Tensor:
    return frit.where(x > 0, x * scale, frit.expm1(x * input_scale) * (alpha * scale))


def _hardsigmoid(x: Tensor) -> Tensor:
    return frit.clip(x + 3, 0, 6) * (1 / 6)


for _name in """abs acos acosh asin asinh atan atan2 atanh cos cosh erf exp expm1 hypot log log10
    log1p log2 logaddexp maximum minimum reciprocal relu rsqrt sigmoid silu sin sinh sqrt tan
    tanh""".split():  # noqa: SIM905
    _add_promoting(_name, getattr(frit, _name))
for _name in "ceil", "floor", "round", "trunc":
    _add_rounding(_name)
for _name in "and", "or", "xor", "left_shift", "right_shift":
    _add_promoting(
        f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar bitwise_{_name}.Scalar_Tensor "
        f"bitwise_{_name}.Tensor_Scalar",
        getattr(frit, f"bitwise_{_name}"),
    )
for _name in "isnan", "isinf", "signbit", "logical_and", "logical_or", "logical_xor", "logical_not":
    _add_test(_name, getattr(frit, _name))
_add_comparison("eq", frit.equal)
_add_comparison("ne", frit.not_equal)
_add_comparison("lt", frit.less)
_add_comparison("le", frit.less_equal)
_add_comparison("gt", frit.greater)
_add_comparison("ge", frit.greater_equal)
_add_promoting("neg", frit.negative)
_add_promoting("bitwise_not", frit.bitwise_invert)
_add_promoting("sign sgn", _sign)
_add_promoting("copysign.Tensor copysign.Scalar", frit.copysign)
_add_promoting("mul.Tensor mul.Scalar", lambda a, b: a & b if a.dtype.kind == "b" else a * b)
_add_promoting("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", frit.remainder)
_add_promoting("fmod.Tensor fmod.Scalar", _fmod)
_add_promoting("floor_divide floor_divide.Scalar", frit.floor_divide)
_add_promoting("pow.Tensor_Tensor pow.Scalar", frit.pow)
_add_promoting("clamp_min clamp_min.Tensor", frit.maximum)
_add_promoting("clamp_max clamp_max.Tensor", frit.minimum)
_add_promoting("fmax", lambda a, b: frit.where((a != a) | (b > a), b, a))
_add_promoting("fmin", lambda a, b: frit.where((a != a) | (b < a), b, a))
_add_promoting("exp2", lambda x: frit.pow(2.0, x))
_add_widening("gelu", _gelu)
_add_widening("elu", _elu)
_add_widening("hardsigmoid", _hardsigmoid)
_add_widening("hardswish", lambda x: x * _hardsigmoid(x))
_add_widening("leaky_relu", lambda x, slope=0.01: frit.where(x > 0, x, x * slope))


@_pointwise("add.Tensor add.Scalar")
def _add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    if call.dtype.kind == "b":
        return call.cast(a) | (call.cast(b) & call.cast(alpha))
    if isinstance(alpha, (int, float)) and alpha == 1:
        return frit.add(*_promoted(call, a, b))
    a, b, alpha = _promoted(call, a, b, alpha)
    return a + b * alpha


@_pointwise("sub.Tensor sub.Scalar")
def _subtract(call: Call, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    if isinstance(alpha, (int, float)) and alpha == 1:
        return frit.subtract(*_promoted(call, a, b))
    a, b, alpha = _promoted(call, a, b, alpha)
    return a - b * alpha


@_pointwise(
    "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor true_divide.Scalar"
)
def _divide(call: Call, a: Any, b: Any, rounding_mode: str | None = None) -> Tensor:
    ways: dict[str | None, Callable[..., Tensor]] = {
        None: frit.divide,
        "floor": frit.floor_divide,
        "trunc": _truncated_quotient,
    }
    return ways[rounding_mode](*_promoted(call, a, b))


@_pointwise("pow.Tensor_Scalar")
def _power(call: Call, x: Tensor, exponent: Any) -> Tensor:
    base = widen(call.cast(x))
    if not isinstance(exponent, (int, float)):
        return frit.pow(base, call.cast(exponent, base.dtype))
    if exponent in (0.5, -0.5):
        return frit.sqrt(base) if exponent > 0 else frit.rsqrt(base)
    return frit.pow(base, float(exponent) if base.dtype.kind == "f" else int(exponent))


@_pointwise("clamp clamp.Tensor")
def _clamp(call: Call, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return frit.clip(call.cast(x), *(None if end is None else call.cast(end) for end in (min, max)))


@_pointwise("hardtanh")
def _hardtanh(call: Call, x: Tensor, min_val: Any = -1, max_val: Any = 1) -> Tensor:
    if call.dtype.kind == "u":
        min_val = max(min_val, 0)
    return _clamp(call, x, min_val, max_val)


@_pointwise("where.self")
def _where(call: Call, condition: Tensor, a: Any, b: Any) -> Tensor:
    return frit.where(condition, call.cast(a), call.cast(b))


@_pointwise("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(call: Call, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return frit.where(mask, call.cast(value), x)


@rule("_to_copy prims::convert_element_type clone lift_fresh_copy")
def _convert(call: Call, x: Tensor, *_: Any) -> Tensor:
    return call.cast(x)


@rule("copy")
def _copy(call: Call, target: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    return call.full(call.shape, source)
