"""Memory shared with other libraries: DLPack, NumPy's arrays and the CUDA array interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._arguments import Integers, integers
from ._device import Device, DeviceLike, Event, as_device, is_host
from ._dtypes import NUMPY_LACKS, DType, DTypeLike, as_dtype, number_of
from ._errors import InputError
from ._tensor import Tensor

# DLPack's device types.
_CPU, _CUDA, _CUDA_HOST, _ROCM, _ROCM_HOST, _EXTENSION = 1, 2, 3, 10, 11, 12
_HOST_TYPES = _CPU, _CUDA_HOST, _ROCM_HOST
_GPU_NAMES = {_CUDA: "cuda", _ROCM: "hip"}
# Special streams, as DLPack and the CUDA array interface number them.
_UNORDERED, _ROCM_DEFAULT, _CUDA_LEGACY, _CUDA_PER_THREAD = -1, 0, 1, 2


def dlpack_device(device: Device) -> tuple[int, int]:
    if is_host(device):
        return _CPU, 0
    name, _, index = device.name.partition(":")
    return {"cuda": _CUDA, "hip": _ROCM}.get(name, _EXTENSION), int(index or 0)


def _stream_number(device: Device) -> int:
    is_cuda = dlpack_device(device)[0] == _CUDA
    return device.native_stream or (_CUDA_LEGACY if is_cuda else _ROCM_DEFAULT)


def _queue_for(device: Device, stream: int | None) -> Device:
    """The queue that a consumer or producer on a GPU means by a stream number."""
    is_cuda = dlpack_device(device)[0] == _CUDA
    if stream is None:
        stream = _CUDA_LEGACY if is_cuda else _ROCM_DEFAULT
    if not isinstance(stream, int):
        raise TypeError(f"a stream is an int or None, not {type(stream).__name__}")
    undefined = (0,) if is_cuda else (_CUDA_LEGACY, _CUDA_PER_THREAD)
    if stream < _UNORDERED or stream in undefined:
        raise BufferError(f"{stream} is not a stream on {device.name}")
    return device if stream in (_UNORDERED, _stream_number(device)) else device.on_stream(stream)


def host_device() -> Device:
    default = Device()
    return default if is_host(default) else Device("cpu")


def is_foreign(value: object) -> bool:
    """Whether a value is an array of a library other than NumPy and frit."""
    kind = type(value)
    return not isinstance(value, (np.ndarray, np.generic, _core.Handle)) and (
        hasattr(kind, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    )


def is_on_gpu(array: Any) -> bool:
    """Whether an array that passes `is_foreign` lies outside the host's memory."""
    place = getattr(array, "__dlpack_device__", None)
    return place is None or place()[0] not in _HOST_TYPES


def refuse_masked(data: object) -> None:
    """Refuses a masked array, since np.asarray would uncover whatever lies under its mask."""
    if isinstance(data, np.ndarray) and type(data) is not np.ndarray and np.ma.is_masked(data):
        raise InputError("frit has no masked arrays; choose the masked values with filled()")


def from_dlpack(array: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """Shares another library's array. The host does not wait for a GPU's queued work.

    `device` chooses the stream or the threads. If it is another processor, the result is a copy.
    """
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{type(array).__name__} has no __dlpack__")
    kind, index = array.__dlpack_device__()
    if kind in _HOST_TYPES:
        home = host_device()
    elif kind in _GPU_NAMES:
        home = Device(f"{_GPU_NAMES[kind]}:{index}")
    else:
        raise BufferError(f"frit cannot use memory of the DLPack device type {int(kind)}")
    wanted = home if device is None else as_device(device)
    if dlpack_device(wanted) == dlpack_device(home):
        home = wanted
    elif copy is False:
        raise BufferError(f"memory on {home.name} cannot reach {wanted.name} without a copy")
    stream = {} if is_host(home) else {"stream": _stream_number(home)}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # a producer from before DLPack 1
        capsule = array.__dlpack__(**stream)
    shared = _core.from_capsule(capsule, home._native)._sharing(array)
    if wanted != home:
        return shared.to(wanted)
    if copy:
        shared = shared.copy()
        home.wait()  # or the caller's next write could overtake the copy
    return shared


def can_share(tensor: Tensor) -> bool:
    """Whether a tensor can be exported with no copy: it is not traced, constant or read-only."""
    try:
        _core.expose(tensor)
    except InputError:
        return False
    return True


def to_dlpack(
    tensor: Tensor,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    place = dlpack_device(tensor.device)
    is_copy = bool(copy)
    is_read_only = not copy and tensor._is_temporary_view()
    if dl_device is not None and tuple(dl_device) != place:
        if tuple(dl_device) != (_CPU, 0) or copy is False:
            raise BufferError(f"cannot share {tensor.device.name} with the device {dl_device}")
        tensor, place, is_copy = tensor.to("cpu"), (_CPU, 0), True
    elif place[0] == _EXTENSION:
        raise BufferError(f"other libraries cannot use the memory of {tensor.device.name}")
    elif copy or not can_share(tensor):
        if copy is False:
            raise BufferError("the tensor's memory must not be written; allow a copy")
        tensor, is_copy, is_read_only = tensor.copy(), True, not copy
    if place[0] == _CPU and stream is not None:
        raise BufferError("the CPU has no streams")
    consumer = None if place[0] == _CPU else _queue_for(tensor.device, stream)._native
    is_versioned = max_version is not None and max_version[0] >= 1
    return _core.to_capsule(tensor, consumer, is_versioned, is_copy, is_read_only)


def _in_elements(strides: Sequence[int], shape: Sequence[int], dtype: DType) -> list[int]:
    item = dtype.itemsize
    if any(size > 1 and step % item for step, size in zip(strides, shape, strict=True)):
        raise InputError(f"the strides {tuple(strides)} are not whole elements of {dtype}")
    return [step // item for step in strides]


def can_wrap(array: np.ndarray[Any, Any]) -> bool:
    return array.dtype.isnative and array.flags.aligned


def from_numpy(array: np.ndarray[Any, Any], device: Device) -> Tensor:
    dtype = as_dtype(array.dtype)
    if not can_wrap(array):
        raise InputError("the array is unaligned or byte-swapped; copy it with frit.tensor")
    address, is_read_only = array.__array_interface__["data"]
    strides = [] if array.flags.c_contiguous else _in_elements(array.strides, array.shape, dtype)
    return _core.from_address(
        address,
        array.shape,
        strides,
        dtype.value,
        device._native,
        is_read_only,
        None,
        (array,),
        True,
    )._sharing(array)


def _from_cuda_array(array: Any, device: DeviceLike) -> Tensor:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise InputError("frit has no masked arrays")
    if not np.dtype(interface["typestr"]).isnative:
        raise InputError("the array's byte order is not the machine's")
    home, dtype = as_device(device or "cuda"), as_dtype(np.dtype(interface["typestr"]))
    if dlpack_device(home)[0] != _CUDA:
        return _from_cuda_array(array, None).to(home)
    shape, strides, stream = interface["shape"], interface.get("strides"), interface.get("stream")
    address, is_read_only = interface["data"]
    strides = _in_elements(strides, shape, dtype) if strides else []
    ready = None if stream is None else Event(_queue_for(home, stream))._native
    return _core.from_address(
        address,
        shape,
        strides,
        dtype.value,
        home._native,
        bool(is_read_only),
        ready,
        (array,),
        True,
    )._sharing(array)


def cuda_array_interface(tensor: Tensor) -> dict[str, Any]:
    # Consumers probe for the interface with hasattr, so its absence is an AttributeError.
    if dlpack_device(tensor.device)[0] != _CUDA or tensor.dtype in NUMPY_LACKS:
        raise AttributeError("__cuda_array_interface__ needs cuda, and a dtype that NumPy has")
    if not can_share(tensor):
        raise AttributeError("the tensor is traced, or wraps memory that must not be written")
    address, strides = _core.expose(tensor)
    return {
        "version": 3,
        "shape": tensor.shape,
        "typestr": tensor.dtype.dtype.str,
        "data": (address if tensor.size else 0, tensor._is_temporary_view()),
        "strides": tuple(step * tensor.dtype.itemsize for step in strides),
        "stream": _stream_number(tensor.device),
    }


def from_foreign(array: Any, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """Shares another library's array, through DLPack or else through the CUDA array interface."""
    if hasattr(array, "__dlpack__"):
        return from_dlpack(array, device=device, copy=copy)
    return _from_cuda_array(array, device)


def from_blob(
    address: int,
    shape: Integers,
    dtype: DTypeLike,
    device: DeviceLike = None,
    *,
    strides: Sequence[int] = (),
    read_only: bool = False,
    owner: object = None,
    ready: Event | None = None,
) -> Tensor:
    """Wraps the memory at an address. The strides are in elements.

    It is read when a result is evaluated, and not at each operation. `owner` is kept until
    the last kernel that uses the memory has ended.
    """
    return _core.from_address(
        address,
        integers(shape),
        integers(strides),
        number_of(dtype),
        as_device(device)._native,
        read_only,
        None if ready is None else ready._native,
        (owner,),
        False,
    )
