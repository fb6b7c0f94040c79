from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np
import numpy.typing as npt


class DType(enum.Enum):
    """The type of a tensor's elements. It equals the NumPy dtype of the same kind and size."""

    # The numbers are those of the C++ enum.
    boolean = 0
    i8 = 1
    i16 = 2
    i32 = 3
    i64 = 4
    u8 = 5
    u16 = 6
    u32 = 7
    u64 = 8
    f16 = 9
    bf16 = 10
    f32 = 11
    f64 = 12
    f8_e4m3 = 13
    f8_e5m2 = 14

    @functools.cached_property
    def itemsize(self) -> int:
        return 1 if self is DType.boolean else int(self.name.lstrip("biuf").split("_")[0]) // 8

    @functools.cached_property
    def kind(self) -> str:
        """As in NumPy: "b" for bool, "i" signed, "u" unsigned or "f" float."""
        return "f" if self is DType.bf16 else self.name[0]

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """Lets NumPy take this as a dtype."""
        if self in NUMPY_LACKS:
            raise TypeError(f"NumPy has no {self}")
        return np.dtype(f"{self.kind}{self.itemsize}")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return self._value_

    def __repr__(self) -> str:
        return f"frit.{self.name}"

    def __str__(self) -> str:
        return self.name


DTypeLike = DType | npt.DTypeLike

BY_NUMBER = tuple(DType)
# With the names that ml_dtypes, ONNX's arrays and PyTorch give them.
NUMPY_LACKS = {DType.bf16: "bfloat16", DType.f8_e4m3: "float8_e4m3fn", DType.f8_e5m2: "float8_e5m2"}
_BY_NAME = dict(DType.__members__) | {name: dtype for dtype, name in NUMPY_LACKS.items()}
_BY_NUMPY = {dtype.dtype: dtype for dtype in DType if dtype not in NUMPY_LACKS}


def as_dtype(given: DTypeLike) -> DType:
    """Converts a dtype of frit or NumPy, or its name. "i8" is frit's 8 bits, not NumPy's 64."""
    if isinstance(given, DType):
        return given
    if isinstance(given, np.dtype) and given in _BY_NUMPY:
        return _BY_NUMPY[given]
    if isinstance(given, str) and given in _BY_NAME:
        return _BY_NAME[given]
    if given is None:  # which NumPy would take for f64
        raise TypeError("None is not a dtype")
    dtype = np.dtype(given)
    if dtype.name in NUMPY_LACKS.values():
        return _BY_NAME[dtype.name]
    if (found := _BY_NUMPY.get(dtype if dtype.isnative else dtype.newbyteorder())) is None:
        raise TypeError(f"frit has no dtype for {dtype}")
    return found


def number_of(given: DTypeLike) -> int:
    return as_dtype(given).value


def precision_number(given: DTypeLike | None) -> int | None:
    return None if given is None else number_of(given)


def precision_and_tf32(given: DTypeLike | None) -> tuple[int | None, bool]:
    tf32 = isinstance(given, str) and given == "tf32"
    return None if tf32 else precision_number(given), tf32


def for_numpy(dtype: DType) -> np.dtype[Any]:
    """The NumPy dtype that holds every value of this one."""
    return np.dtype(np.float32) if dtype in NUMPY_LACKS else dtype.dtype
