from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self, SupportsIndex

import numpy as np
import numpy.typing as npt

from . import _arrangement, _core, _elementwise, _indexing, _interchange, _reductions, _trees
from ._arguments import Integers
from ._creation import TensorLike, as_tensor, is_tensor, is_weak, tensor
from ._device import Device, DeviceLike, device_of, is_host, native_device
from ._dtypes import BY_NUMBER, DType, for_numpy
from ._errors import InputError

_Operator = Callable[["Tensor", TensorLike], "Tensor"]
_MOST_PRINTED = 1 << 24

# NumPy turns `array + tensor` into a call of one of these functions.
_REFLECTED = {
    np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__",
    np.divide: "__rtruediv__", np.floor_divide: "__rfloordiv__", np.remainder: "__rmod__",
    np.power: "__rpow__", np.matmul: "__rmatmul__", np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__", np.bitwise_xor: "__rxor__", np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__", np.less: "__gt__", np.less_equal: "__ge__",
    np.greater: "__lt__", np.greater_equal: "__le__", np.equal: "__eq__", np.not_equal: "__ne__",
}  # fmt: skip


def _operand(value: Any, beside: Tensor) -> Any:
    """None for what an operator leaves to the other side."""
    if is_tensor(value) or is_weak(value):
        return value
    is_array = isinstance(value, (np.ndarray, np.generic, list, tuple, range))
    return as_tensor(value, beside) if is_array or _interchange.is_foreign(value) else None


def _forward(native: Callable[[Any, Any], Tensor]) -> _Operator:
    def method(self: Tensor, other: Any) -> Any:
        operand = _operand(other, self)
        return NotImplemented if operand is None else native(self, operand)

    return method


def _operators(native: Callable[[Any, Any], Tensor]) -> tuple[_Operator, _Operator, _Operator]:
    """The plain, reflected and in-place forms."""

    def reflected(self: Tensor, other: Any) -> Any:
        # With an answer here, another library's `array += tensor` would leave its array alone.
        operand = None if _interchange.is_foreign(other) else _operand(other, self)
        return NotImplemented if operand is None else native(operand, self)

    def in_place(self: Tensor, other: Any) -> Any:
        if (operand := _operand(other, self)) is None:
            return NotImplemented
        result = native(self, operand)
        if "buif".index(result.dtype.kind) > "buif".index(self.dtype.kind):
            raise TypeError(f"cannot store a result of {result.dtype} in {self.dtype}")
        # Not through `assign`, which refuses the view that x[i] += y works on.
        _core.assign(self, _arrangement.as_values(result, self))
        return self

    return _forward(native), reflected, in_place


class Tensor(_core.Handle):
    """An array on a device. Operations are lazy: they are fused, compiled and run when a result is
    read or passed to `eval`. `frit.tensor` and `frit.asarray` make one.
    """

    __slots__ = ("__weakref__", "_source")
    _source: weakref.ref[Tensor]  # of which NumPy would have made this a view

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("make a tensor with frit.tensor(data) or frit.asarray(data)")

    @property
    def shape(self) -> tuple[int, ...]:
        return _core.shape(self)

    @property
    def ndim(self) -> int:
        return len(_core.shape(self))

    @property
    def size(self) -> int:
        return math.prod(_core.shape(self))

    @property
    def dtype(self) -> DType:
        return BY_NUMBER[_core.dtype(self)]

    @property
    def device(self) -> Device:
        return device_of(self)

    def to(self, device: DeviceLike) -> Tensor:
        """The same elements on another device or stream."""
        return _core.to(self, native_device(device))

    def copy(self) -> Tensor:
        """A tensor that no later write to this one, or to memory that it shares, can change."""
        result = self.to(self.device)
        _core.eval([result])
        return result

    def assign(self, source: TensorLike) -> Self:
        """Replaces the elements, which are converted and broadcast. What was computed from this
        tensor earlier keeps its value.
        """
        self._refuse_if_view("x[i].assign(value)", "x[i] = value")
        _core.assign(self, _arrangement.as_values(source, self))
        return self

    def data_ptr(self) -> int:
        """Evaluates the tensor and gives the address of its first element on the device."""
        return _core.address(self)

    # Reading.

    def numpy(self) -> npt.NDArray[Any]:
        """A copy on the host, in which bf16 becomes float32."""
        if _core.is_tracing():
            raise InputError(
                "cannot read a tensor's value while jit or grad traces a function: a replay would "
                "not repeat it. Return the tensor, or choose between values with frit.where"
            )
        dtype = DType.f32 if self.dtype is DType.bf16 else self.dtype
        array = np.empty(self.shape, dtype.dtype)
        _core.download(self, array, dtype.value)
        return array

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self) -> Any:
        if self.size != 1:
            raise InputError(f"a tensor of shape {self.shape} is not one number")
        return self.numpy().item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise InputError(f"a tensor of shape {self.shape} has no truth; use any() or all()")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.ndim > 0:
            raise TypeError("only an integer tensor of rank 0 is an index")
        return int(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __repr__(self) -> str:
        traits = f"dtype={self.dtype}, device={self.device.name!r}"
        outline = f"Tensor(shape={self.shape}, {traits})"
        if self.size == 0 or self.size > _MOST_PRINTED:
            return outline
        try:
            array = self.numpy()
        except InputError:  # it is traced, and has no value
            return outline
        return f"Tensor({np.array2string(array, separator=', ', prefix='Tensor(')}, {traits})"

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor, (self.numpy(), self.dtype.name, self.device)

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.copy()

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
        """What the buffer protocol shows."""
        if not is_host(self.device) or self.dtype is DType.bf16:
            raise BufferError(f"{self.dtype} on {self.device.name} has no buffer; use numpy()")
        return self if _interchange.can_share(self) else self.copy()

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        # NumPy comes here when there is no buffer.
        if copy is False:
            raise ValueError(f"{self.dtype} on {self.device.name} reaches NumPy only as a copy")
        return self.numpy().astype(for_numpy(self.dtype) if dtype is None else dtype, copy=False)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call_on_copies(getattr(function, "_implementation", function), args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        """`array += tensor` comes with `out`, and so writes to the array."""
        is_operator = method == "__call__" and not kwargs and ufunc in _REFLECTED
        if is_operator and isinstance(args[0], (np.ndarray, np.generic)):
            return getattr(self, _REFLECTED[ufunc])(args[0])
        if method == "at" and is_tensor(args[0]):  # it ignores that an array is read-only
            raise TypeError(f"{ufunc.__name__}.at cannot write to a tensor; use put_along_axis")
        return _call_on_copies(getattr(ufunc, method), args, kwargs)

    # Indexing.

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: TensorLike) -> bool:
        return bool(_reductions.any(self == value))

    def __getitem__(self, key: Any) -> Tensor:
        return _indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: TensorLike) -> None:
        self._refuse_if_view("x[i][j] = value", "x[i, j] = value")
        _indexing.set_item(self, key, value)

    def _refuse_if_view(self, wrong: str, right: str) -> None:
        if self._live_source() is not None:
            raise InputError(
                "this tensor is a slice or view of another, which an assignment to it would not "
                f"change. Write {right} in place of {wrong}, or take a copy() first"
            )

    def _live_source(self) -> Tensor | None:
        return self._source() if hasattr(self, "_source") else None

    def _as_view_of(self, source: Tensor) -> Self:
        root = source._live_source()
        self._source = weakref.ref(source if root is None else root)
        return self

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
    __lshift__, __rlshift__, __ilshift__ = _operators(_core.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(_core.right_shift)
    __lt__ = _forward(_core.less)
    __le__ = _forward(_core.less_equal)
    __gt__ = _forward(_core.greater)
    __ge__ = _forward(_core.greater_equal)
    __eq__ = _forward(_core.equal)  # type: ignore[assignment]
    __ne__ = _forward(_core.not_equal)  # type: ignore[assignment]

    def __neg__(self) -> Tensor:
        return _core.negative(self)

    def __pos__(self) -> Tensor:
        return self.to(self.device)

    def __abs__(self) -> Tensor:
        return _core.abs(self)

    def __invert__(self) -> Tensor:
        return _core.invert(self)

    @property
    def T(self) -> Tensor:
        return _arrangement.transpose(self)

    @property
    def mT(self) -> Tensor:
        """With the last two axes swapped."""
        return _arrangement.swapaxes(self, -1, -2)

    def reshape(self, *shape: SupportsIndex | Integers) -> Tensor:
        return _arrangement.reshape(self, _gathered(shape))

    def transpose(self, *axes: SupportsIndex | Integers) -> Tensor:
        """Takes the whole new order, as NumPy does. `swapaxes` exchanges two."""
        # To PyTorch this is a swap, and to NumPy it is nothing.
        if all(type(axis) is int for axis in axes) and axes in ((0, 1), (-2, -1)):
            raise InputError(f"transpose{axes} would change nothing; use swapaxes{axes}")
        return _arrangement.transpose(self, _gathered(axes) if axes else None)

    def flatten(self) -> Tensor:
        return _core.reshape(self, [self.size])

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


def _call_on_copies(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """NumPy's functions work on copies, which they cannot write to by mistake."""

    def frozen(leaf: Any) -> Any:
        if not is_tensor(leaf):
            return leaf
        array = leaf.numpy()
        array.flags.writeable = False
        return array

    args, kwargs = _trees.map_leaves(frozen, (args, kwargs))
    return function(*args, **kwargs)


def _gathered(numbers: tuple[Any, ...]) -> Any:
    return numbers[0] if len(numbers) == 1 else numbers


def eval(*tensors: Any) -> None:
    """Queues the work for tensors, or containers of them, as one program."""
    _core.eval([leaf for leaf in _trees.leaves(tensors) if is_tensor(leaf)])


_core.set_tensor_class(Tensor)
