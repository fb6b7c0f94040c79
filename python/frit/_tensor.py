"""The class Tensor. Every operation imports this module, so it imports none of them."""

from __future__ import annotations

import contextlib
import dis
import math
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self, SupportsIndex, TypeAlias, TypeGuard

import numpy as np
import numpy.typing as npt

from . import _core, _sites, _trees
from ._arguments import Integers
from ._device import Device, DeviceLike, device_of, native_device
from ._dtypes import BY_NUMBER, NUMPY_LACKS, DType, DTypeLike, for_numpy
from ._errors import InputError

TensorLike: TypeAlias = "Tensor | npt.ArrayLike"
Operator: TypeAlias = Callable[["Tensor", TensorLike], "Tensor"]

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


class Tensor(_core.Handle):
    """An array on a device. Operations are lazy: they are fused, compiled and run when a result is
    read or passed to `eval`. `frit.tensor` and `frit.asarray` make one.
    """

    __slots__ = ("__weakref__", "_is_row", "_owner", "_site", "_source")
    _owner: weakref.ref[Any]  # the array of another library whose memory this tensor shares
    _source: weakref.ref[Any]  # the tensor or array that this would be a view of in NumPy
    _site: _sites.Site | None  # where the user's code made that view
    _is_row: bool  # set if a loop over that tensor, or over its parts, gave this one
    __hash__: ClassVar[None] = None  # type: ignore[assignment]  # == compares element by element

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("make a tensor with frit.tensor(data) or frit.asarray(data)")

    @property
    def shape(self) -> tuple[int, ...]:
        """In a jit function, the size of an open axis is a `Size`, which acts as an int."""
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

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        """The array API's name for `to`. A stream is a part of a `Device` here."""
        if stream is not None:
            raise InputError("to_device: give the stream as device.on_stream(stream)")
        return self.to(device)

    def copy(self) -> Tensor:
        """A tensor that no later write to this one, or to memory that it shares, can change."""
        result = self.to(self.device)
        _core.eval([result])
        return result

    def data_ptr(self) -> int:
        """Evaluates the tensor and gives the address of its first element on the device."""
        return _core.address(self)

    # Reading.

    def numpy(self) -> npt.NDArray[Any]:
        """A copy on the host, in which bf16 and the 8-bit floats become float32."""
        if _core.is_tracing():
            raise InputError(
                "cannot read a tensor's value while jit or grad traces a function, or in one of "
                "scan, while_loop or cond: a replay would not repeat it. Return the tensor, or "
                "choose with frit.where or frit.cond"
            )
        dtype = DType.f32 if self.dtype in NUMPY_LACKS else self.dtype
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

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.ndim > 0:
            raise TypeError("only an integer tensor of rank 0 is an index")
        return int(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __repr__(self) -> str:
        traits = f"dtype={self.dtype}, device={self.device.name!r}"
        outline = f"Tensor(shape={self.shape}, {traits})"
        if _core.is_tracing() or self.size == 0 or self.size > _MOST_PRINTED:
            return outline
        try:
            array = self.numpy()
        except InputError:  # it is traced, and has no value
            return outline
        return f"Tensor({np.array2string(array, separator=', ', prefix='Tensor(')}, {traits})"

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.copy()

    # NumPy's protocols.

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        # NumPy calls this method when the buffer protocol has failed.
        if copy is False:
            raise ValueError(f"{self.dtype} on {self.device.name} reaches NumPy only as a copy")
        array = self.numpy().astype(for_numpy(self.dtype) if dtype is None else dtype, copy=False)
        array.flags.writeable = bool(copy) or not self._is_temporary_view()
        return array

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call_on_copies(getattr(function, "_implementation", function), args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        """Handles NumPy's ufuncs. `array + tensor` gives a tensor, and any other call runs in NumPy
        on copies. That includes `array += tensor`, which passes `out` and so writes to the array.
        """
        is_operator = method == "__call__" and not kwargs and ufunc in _REFLECTED
        if is_operator and isinstance(args[0], (np.ndarray, np.generic)):
            return getattr(self, _REFLECTED[ufunc])(args[0])
        if method == "at" and is_tensor(args[0]):  # ufunc.at would write to a read-only copy
            raise TypeError(f"{ufunc.__name__}.at cannot write to a tensor; use put_along_axis")
        return _call_on_copies(getattr(ufunc, method), args, kwargs)

    # Indexing.

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        rows = map(self.__getitem__, range(len(self)))
        # `a, b = x` gives each row a name of its own, under which it is a value like any other.
        caller = sys._getframe().f_back
        if caller and dis.opname[caller.f_code.co_code[caller.f_lasti]].startswith("UNPACK_"):
            return rows
        return map(Tensor._as_row, rows)

    def __reversed__(self) -> Iterator[Tensor]:
        return (self[number]._as_row() for number in reversed(range(len(self))))

    def _as_row(self) -> Self:
        self._is_row = True
        _core.note_view(self, True)
        return self

    def _refuse_if_view(self, wrong: str, right: str) -> None:
        if self._live_source() is not None:
            raise InputError(
                "this tensor is a slice or view of another, which an assignment to it would not "
                f"change. Write {right} in place of {wrong}, or take a copy() first"
            )

    def _live_source(self) -> object:
        return self._source() if hasattr(self, "_source") else None

    def _is_temporary_view(self) -> bool:
        """Whether this is a view that a loop gave, or the statement that is now running."""
        if self._live_source() is None:
            return False
        return hasattr(self, "_is_row") or (self._site is not None and self._site.is_running())

    def _as_view_of(self, source: Tensor, is_in_list: bool = False) -> Self:
        root = source._owner() if hasattr(source, "_owner") else source._live_source()
        self._source = weakref.ref(source if root is None else root)
        self._site = site = _sites.current()
        _core.note_view(self, False)
        return self._as_row() if site is not None and site.only_lends(is_in_list) else self

    def _sharing(self, array: object) -> Self:
        """Notes whose memory this is, since a write into a view would miss that array too."""
        while isinstance(base := getattr(array, "base", None), np.ndarray):
            array = base
        with contextlib.suppress(TypeError):  # it takes no weak reference
            self._owner = weakref.ref(array)
        return self

    # Operations.

    def __neg__(self) -> Tensor:
        return _core.negative(self)

    def __pos__(self) -> Tensor:
        return self.to(self.device)

    def __abs__(self) -> Tensor:
        return _core.abs(self)

    def __invert__(self) -> Tensor:
        return _core.bitwise_invert(self)

    def flatten(self) -> Tensor:
        return _core.flatten(self)

    # The members below are written with the operations, which import this module. _methods.py
    # defines them and adds them to this class; these declarations are for type checkers.
    if TYPE_CHECKING:
        __add__: ClassVar[Operator]
        __radd__: ClassVar[Operator]
        __iadd__: ClassVar[Operator]
        __sub__: ClassVar[Operator]
        __rsub__: ClassVar[Operator]
        __isub__: ClassVar[Operator]
        __mul__: ClassVar[Operator]
        __rmul__: ClassVar[Operator]
        __imul__: ClassVar[Operator]
        __truediv__: ClassVar[Operator]
        __rtruediv__: ClassVar[Operator]
        __itruediv__: ClassVar[Operator]
        __floordiv__: ClassVar[Operator]
        __rfloordiv__: ClassVar[Operator]
        __ifloordiv__: ClassVar[Operator]
        __mod__: ClassVar[Operator]
        __rmod__: ClassVar[Operator]
        __imod__: ClassVar[Operator]
        __pow__: ClassVar[Operator]
        __rpow__: ClassVar[Operator]
        __ipow__: ClassVar[Operator]
        __matmul__: ClassVar[Operator]
        __rmatmul__: ClassVar[Operator]
        __imatmul__: ClassVar[Operator]
        __and__: ClassVar[Operator]
        __rand__: ClassVar[Operator]
        __iand__: ClassVar[Operator]
        __or__: ClassVar[Operator]
        __ror__: ClassVar[Operator]
        __ior__: ClassVar[Operator]
        __xor__: ClassVar[Operator]
        __rxor__: ClassVar[Operator]
        __ixor__: ClassVar[Operator]
        __lshift__: ClassVar[Operator]
        __rlshift__: ClassVar[Operator]
        __ilshift__: ClassVar[Operator]
        __rshift__: ClassVar[Operator]
        __rrshift__: ClassVar[Operator]
        __irshift__: ClassVar[Operator]
        __lt__: ClassVar[Operator]
        __le__: ClassVar[Operator]
        __gt__: ClassVar[Operator]
        __ge__: ClassVar[Operator]
        __eq__: ClassVar[Operator]  # type: ignore[assignment]
        __ne__: ClassVar[Operator]  # type: ignore[assignment]

        def __array_namespace__(self, /, *, api_version: str | None = None) -> Any: ...
        def __contains__(self, value: TensorLike) -> bool: ...
        def __getitem__(self, key: Any) -> Tensor: ...
        def __setitem__(self, key: Any, value: TensorLike) -> None: ...
        def __reduce__(self) -> tuple[Any, ...]: ...
        def __dlpack__(
            self,
            *,
            stream: int | None = None,
            max_version: tuple[int, int] | None = None,
            dl_device: tuple[int, int] | None = None,
            copy: bool | None = None,
        ) -> Any: ...
        def __dlpack_device__(self) -> tuple[int, int]: ...
        @property
        def __cuda_array_interface__(self) -> dict[str, Any]: ...
        def _for_buffer(self) -> Tensor: ...
        def assign(self, source: TensorLike) -> Self: ...
        @property
        def T(self) -> Tensor: ...
        @property
        def mT(self) -> Tensor: ...
        def reshape(self, *shape: SupportsIndex | Integers) -> Tensor: ...
        def transpose(self, *axes: SupportsIndex | Integers) -> Tensor: ...
        def astype(
            self, dtype: DTypeLike, *, copy: bool = True, device: DeviceLike = None
        ) -> Tensor: ...
        def clip(self, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor: ...
        def squeeze(self, axis: Integers | None = None) -> Tensor: ...
        def swapaxes(self, axis1: int, axis2: int) -> Tensor: ...
        def sum(
            self,
            axis: Integers | None = None,
            *,
            dtype: DTypeLike | None = None,
            keepdims: bool = False,
        ) -> Tensor: ...
        def prod(
            self,
            axis: Integers | None = None,
            *,
            dtype: DTypeLike | None = None,
            keepdims: bool = False,
        ) -> Tensor: ...
        def min(self, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor: ...
        def max(self, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor: ...
        def mean(self, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor: ...
        def any(self, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor: ...
        def all(self, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor: ...
        def var(
            self,
            axis: Integers | None = None,
            *,
            ddof: float = 0,
            correction: float = 0,
            keepdims: bool = False,
        ) -> Tensor: ...
        def std(
            self,
            axis: Integers | None = None,
            *,
            ddof: float = 0,
            correction: float = 0,
            keepdims: bool = False,
        ) -> Tensor: ...
        def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor: ...
        def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor: ...
        def cumsum(self, axis: int | None = None) -> Tensor: ...
        def cumprod(self, axis: int | None = None) -> Tensor: ...


def is_tensor(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, _core.Handle)


def references(values: Iterable[object]) -> list[int]:
    return [sys.getrefcount(value) for value in values]


def is_nameless_view(value: object, count: int, nameless: int) -> bool:
    """Whether a value is a view of a tensor, such as `x[0]`, that only a call or a loop refers to.

    `count` is what `references` gave for it, and `nameless` what that gives for a temporary.
    """
    if not is_tensor(value) or value._live_source() is None:
        return False
    return count <= nameless or hasattr(value, "_is_row")


def _call_on_copies(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Calls a NumPy function on read-only copies of tensors, so that a write to one fails."""

    def frozen(leaf: Any) -> Any:
        if not is_tensor(leaf):
            return leaf
        array = leaf.numpy()
        array.flags.writeable = False
        return array

    args, kwargs = _trees.map_leaves(frozen, (args, kwargs))
    return function(*args, **kwargs)


def eval(*tensors: Any) -> None:
    """Queues the work for tensors, or containers of them, as one program."""
    _core.eval([leaf for leaf in _trees.leaves(tensors) if is_tensor(leaf)])


_core.set_tensor_class(Tensor)
