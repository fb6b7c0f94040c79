"""Converts the host's numbers to a dtype, and refuses a conversion that would lose them."""

import math
import numbers
from typing import Any

import numpy as np

from ._dtypes import NUMPY_LACKS, DType, for_numpy
from ._errors import InputError

Array = np.ndarray[Any, Any]

_EXACT_IN_F64 = 2**53
# The least magnitude that rounds to infinity, or to NaN in a type without one.
_OVERFLOWS = {
    DType.f8_e4m3: math.nextafter(464.0, math.inf),
    DType.f8_e5m2: 61440.0,
    DType.f16: 65520.0,
    DType.bf16: 2.0**128 - 2.0**119,
    DType.f32: 2.0**128 - 2.0**103,
}


def as_array(data: Any) -> Array:
    """The data's own values. Integers that NumPy would round stay Python's, as objects."""
    array = np.asarray(data)
    is_mixed = isinstance(data, (list, tuple)) and array.dtype == np.float64
    if is_mixed and (np.isfinite(array) & (abs(array) >= _EXACT_IN_F64)).any():
        exact = np.asarray(data, object)
        return exact if any(isinstance(item, numbers.Integral) for item in exact.flat) else array
    return array


def _refuse_others(array: Array, what: str) -> None:
    others = array.flat if array.dtype.kind in "OSUc" else ()
    for item in others:
        if not isinstance(item, numbers.Real | np.bool_) and not hasattr(item, "as_integer_ratio"):
            shown = item.item() if isinstance(item, np.generic) else item
            raise TypeError(f"{what}: {shown!r} is not a real number")


def _misfits(array: Array, dtype: DType, truncates: bool) -> Any:
    """A mask of the elements that `dtype` cannot hold, even after rounding to a float."""
    if dtype.kind == "f":
        size = abs(array.astype(np.float64))
        return (size >= _OVERFLOWS.get(dtype, np.inf)) & (
            (size != np.inf) | (dtype is DType.f8_e4m3)
        )
    limits = None if dtype is DType.boolean else np.iinfo(dtype.dtype)
    low, high = (0, 1) if limits is None else (limits.min, limits.max)
    if array.dtype.kind in "biu":
        return (array < low) | (array > high) if array.dtype.kind != "b" else np.False_
    values = array if array.dtype.kind == "O" else array.astype(np.float64)
    # The bounds are powers of two, which a float holds exactly.
    fits = ((values >= low) | (truncates & (values > low - 1))) & (values < high + 1)
    return ~np.asarray(fits if truncates else fits & (values % 1 == 0), bool)


def _refuse_misfits(array: Array, dtype: DType, what: str, truncates: bool = False) -> None:
    if array.size == 0 or np.can_cast(array.dtype, for_numpy(dtype)) and dtype not in NUMPY_LACKS:
        return
    with np.errstate(invalid="ignore"):
        misfits = _misfits(array, dtype, truncates)
    if np.any(misfits):
        raise InputError(f"{what}: {dtype} cannot hold {array[misfits].flat[0]}")


def checked(data: Any, dtype: DType, what: str) -> Array:
    """The data as an array, if a cast to `dtype` would do no more than round to a float."""
    array = as_array(data)
    _refuse_others(array, what)
    _refuse_misfits(array, dtype, what)
    return array


def check_number(number: float, dtype: DType, what: str) -> None:
    """As `checked`, but quick for the usual number. The library checks an integer's range."""
    is_small = abs(number) < _OVERFLOWS.get(dtype, _OVERFLOWS[DType.f32])
    if not (is_small if dtype.kind == "f" else isinstance(number, int) and dtype.kind != "b"):
        checked(number, dtype, what)


def cast(data: Any, dtype: DType) -> Array:
    """Casts as NumPy does, to a dtype that the user named. What has no such cast is refused."""
    array = as_array(data)
    _refuse_others(array, "tensor")
    wraps = isinstance(data, np.ndarray | np.generic) and array.dtype.kind in "iu"
    if dtype.kind in "iu" and not wraps:
        _refuse_misfits(array, dtype, "tensor", truncates=True)
    if dtype in NUMPY_LACKS:  # which the device rounds to
        return array.astype(np.float64) if array.dtype.kind == "O" else array
    return array.astype(dtype.dtype, copy=False)


def with_default_dtype(data: Any) -> Array:
    """Python's numbers, of which floats become f32."""
    array = as_array(data)
    if array.dtype.kind == "O" and all(isinstance(item, numbers.Integral) for item in array.flat):
        dtype = DType.i64 if array.min() < 0 else DType.u64
    elif array.dtype.kind == "O" or array.dtype == np.float64:
        dtype = DType.f32
    else:
        return array
    return checked(array, dtype, "tensor").astype(dtype.dtype)
