"""The methods and operators of Tensor that are written with the package's operations.

The operations import Tensor, so the class cannot import them in turn. It declares these members,
and importing this module defines them.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, Self, SupportsIndex

import numpy as np

from . import _arrangement, _core, _elementwise, _indexing, _interchange, _reductions
from ._arguments import Integers
from ._creation import as_tensor, is_weak, size_operand, tensor
from ._device import is_host
from ._dtypes import NUMPY_LACKS
from ._errors import InputError
from ._inspection import API_VERSIONS
from ._size import is_size
from ._tensor import Operator, Tensor, TensorLike, is_tensor


def _operand(value: Any, beside: Tensor) -> Any:
    """Converts an operator's other operand, or gives None if that operand should handle it."""
    if is_tensor(value) or is_weak(value):
        return value
    if is_size(value):
        return size_operand(value, beside.dtype, beside.device)
    is_array = isinstance(value, (np.ndarray, np.generic, list, tuple, range))
    return as_tensor(value, beside) if is_array or _interchange.is_foreign(value) else None


def _forward(native: Callable[[Any, Any], Tensor]) -> Operator:
    def method(self: Tensor, other: Any) -> Any:
        operand = _operand(other, self)
        return NotImplemented if operand is None else native(self, operand)

    return method


def _operators(native: Callable[[Any, Any], Tensor]) -> tuple[Operator, Operator, Operator]:
    """The plain, reflected and in-place methods of an operator, as __add__, __radd__, __iadd__."""

    def reflected(self: Tensor, other: Any) -> Any:
        # Another library's array is declined, or its `array += tensor` would not write in place.
        operand = None if _interchange.is_foreign(other) else _operand(other, self)
        return NotImplemented if operand is None else native(operand, self)

    def in_place(self: Tensor, other: Any) -> Any:
        if (operand := _operand(other, self)) is None:
            return NotImplemented
        if hasattr(self, "_is_row"):
            self._refuse_if_view("`for part in ...: part += value`", "`x[i] += value`")
        result = native(self, operand)
        if "buif".index(result.dtype.kind) > "buif".index(self.dtype.kind):
            raise TypeError(f"cannot store a result of {result.dtype} in {self.dtype}")
        # Tensor.assign is bypassed, since it refuses the view that x[i] += y works on.
        _core.assign(self, _arrangement.as_values(result, self))
        return self

    return _forward(native), reflected, in_place


def _gathered(numbers: tuple[Any, ...]) -> Any:
    return numbers[0] if len(numbers) == 1 else numbers


class _Methods(Tensor):
    """Holds the definitions, and has no instances. As a subclass, it is checked by mypy against the
    declarations in Tensor.
    """

    def assign(self, source: TensorLike) -> Self:
        """Replaces the elements, which are converted and broadcast. What was computed from this
        tensor earlier keeps its value.
        """
        self._refuse_if_view("x[i].assign(value)", "x[i] = value")
        _core.assign(self, _arrangement.as_values(source, self))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor, (self.numpy(), self.dtype.name, self.device)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        """The package `frit`, which has the functions of the array API standard."""
        if api_version not in (None, *API_VERSIONS):
            raise InputError(
                f"frit has the array API's versions {API_VERSIONS}, not {api_version!r}"
            )
        return sys.modules["frit"]

    # Sharing.

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return _interchange.to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _interchange.dlpack_device(self.device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _interchange.cuda_array_interface(self)

    def _for_buffer(self) -> Tensor:
        """The tensor whose memory the buffer protocol exposes: this one, or a read-only copy."""
        if not is_host(self.device) or self.dtype in NUMPY_LACKS:
            raise BufferError(f"{self.dtype} on {self.device.name} has no buffer; use numpy()")
        is_writable = not self._is_temporary_view() and _interchange.can_share(self)
        return self if is_writable else self.copy()

    # Indexing.

    def __contains__(self, value: TensorLike) -> bool:
        return bool(_reductions.any(self == value))

    def __getitem__(self, key: Any) -> Tensor:
        return _indexing.gather(self, key)

    def __setitem__(self, key: Any, value: TensorLike) -> None:
        self._refuse_if_view("x[i][j] = value", "x[i, j] = value")
        _indexing.set_item(self, key, value)

    # Operations.

    __add__, __radd__, __iadd__ = _operators(_core.add)
    __sub__, __rsub__, __isub__ = _operators(_core.subtract)
    __mul__, __rmul__, __imul__ = _operators(_core.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(_core.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(_core.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(_core.remainder)
    __pow__, __rpow__, __ipow__ = _operators(_core.pow)
    __matmul__, __rmatmul__, __imatmul__ = _operators(_reductions.matmul)
    __and__, __rand__, __iand__ = _operators(_core.bitwise_and)
    __or__, __ror__, __ior__ = _operators(_core.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(_core.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(_core.bitwise_left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(_core.bitwise_right_shift)
    __lt__ = _forward(_core.less)
    __le__ = _forward(_core.less_equal)
    __gt__ = _forward(_core.greater)
    __ge__ = _forward(_core.greater_equal)
    __eq__ = _forward(_core.equal)  # type: ignore[assignment]
    __ne__ = _forward(_core.not_equal)  # type: ignore[assignment]

    @property
    def T(self) -> Tensor:
        return _arrangement.transpose(self)

    @property
    def mT(self) -> Tensor:
        """The tensor with its last two axes swapped."""
        return _arrangement.matrix_transpose(self)

    def reshape(self, *shape: SupportsIndex | Integers) -> Tensor:
        return _arrangement.reshape(self, _gathered(shape))

    def transpose(self, *axes: SupportsIndex | Integers) -> Tensor:
        """Takes the whole new order, as NumPy does. `swapaxes` exchanges two."""
        # transpose(0, 1) swaps two axes in PyTorch, but changes nothing in NumPy.
        if all(type(axis) is int for axis in axes) and axes in ((0, 1), (-2, -1)):
            raise InputError(f"transpose{axes} would change nothing; use swapaxes{axes}")
        return _arrangement.transpose(self, _gathered(axes) if axes else None)

    astype = _elementwise.astype
    clip = _elementwise.clip
    squeeze = _arrangement.squeeze
    swapaxes = _arrangement.swapaxes
    sum = _reductions.sum
    prod = _reductions.prod
    min = _reductions.min
    max = _reductions.max
    mean = _reductions.mean
    var = _reductions.var
    std = _reductions.std
    any = _reductions.any
    all = _reductions.all
    argmin = _reductions.argmin
    argmax = _reductions.argmax
    cumsum = _reductions.cumsum
    cumprod = _reductions.cumprod


for _name, _member in vars(_Methods).items():
    if inspect.isfunction(_member) or isinstance(_member, property):
        setattr(Tensor, _name, _member)
    if inspect.isfunction(_member):
        # Python's message about a wrong argument shows this name.
        _member.__qualname__ = _member.__qualname__.replace(_Methods.__name__, Tensor.__name__)
