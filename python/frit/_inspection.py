"""What the array API standard lets a program ask about dtypes and devices."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from . import _core
from ._creation import is_weak
from ._device import Device, DeviceLike, as_device, devices
from ._dtypes import BY_NUMBER, DType, DTypeLike, as_dtype
from ._errors import InputError
from ._tensor import Tensor, is_tensor

API_VERSIONS = "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"

Kind = DType | str | tuple[DType | str, ...]

_KINDS = {
    "bool": "b", "signed integer": "i", "unsigned integer": "u", "integral": "iu",
    "real floating": "f", "complex floating": "", "numeric": "iuf",
}  # fmt: skip
_STANDARD = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"
# The bits of the fraction, the exponent of the smallest normal number, and the largest number.
_FLOATS = {
    DType.f8_e4m3: (3, -6, 448.0),
    DType.f8_e5m2: (2, -14, 57344.0),
    DType.f16: (10, -14, 65504.0),
    DType.bf16: (7, -126, math.ldexp(2 - 2**-7, 127)),
    DType.f32: (23, -126, math.ldexp(2 - 2**-23, 127)),
    DType.f64: (52, -1022, math.ldexp(2 - 2**-52, 1023)),
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(given: Any) -> DType:
    return given.dtype if is_tensor(given) else as_dtype(given)


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    if (dtype := _dtype_of(type)) not in _FLOATS:
        raise InputError(f"finfo: {dtype} is not a float type")
    fraction, least, largest = _FLOATS[dtype]
    return FloatInfo(8 * dtype.itemsize, 2.0**-fraction, largest, -largest, 2.0**least, dtype)


def iinfo(type: DTypeLike | Tensor, /) -> IntegerInfo:
    if (dtype := _dtype_of(type)).kind not in "iu":
        raise InputError(f"iinfo: {dtype} is not an integer type")
    bits = 8 * dtype.itemsize
    low = -(2 ** (bits - 1)) if dtype.kind == "i" else 0
    return IntegerInfo(bits, low + 2**bits - 1, low, dtype)


def isdtype(dtype: DTypeLike, kind: Kind) -> bool:
    """Whether a dtype is a given one, is of a kind such as "integral", or fits one in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        raise InputError(f"{kind!r} is not a kind of dtype; choose from {', '.join(_KINDS)}")
    return as_dtype(dtype).kind in _KINDS[kind]


def result_type(*operands: DTypeLike | Tensor | float) -> DType:
    """The dtype in which tensors, dtypes and Python's numbers meet."""
    numbers = [_dtype_of(each).value for each in operands if not is_weak(each)]
    if not numbers:
        raise InputError("result_type: needs a tensor or a dtype")
    dtype = BY_NUMBER[functools.reduce(_core.result_type, numbers)]
    if dtype.kind != "f" and any(is_weak(each) and isinstance(each, float) for each in operands):
        return DType.f32
    has_int = any(is_weak(each) and not isinstance(each, bool) for each in operands)
    return DType.i64 if dtype is DType.boolean and has_int else dtype


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /) -> bool:
    """Whether the standard promotes one to the other. It never does from one kind to another."""
    source, target = _dtype_of(from_), as_dtype(to)
    if source.kind != target.kind:
        return source.kind + target.kind == "ui" and source.itemsize < target.itemsize
    return result_type(source, target) is target


class NamespaceInfo:
    """What `frit.__array_namespace_info__()` gives."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 16}

    def default_device(self) -> Device:
        return Device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(Device(status.name) for status in devices() if status.available)

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType | None]:
        as_device(device)
        real = {"real floating": DType.f32, "integral": DType.i64, "indexing": DType.i64}
        return {**real, "complex floating": None}

    def dtypes(self, *, device: DeviceLike = None, kind: Kind | None = None) -> dict[str, DType]:
        as_device(device)
        named = {name: as_dtype(name) for name in _STANDARD.split()}
        return {name: each for name, each in named.items() if kind is None or isdtype(each, kind)}
