"""New tensors, from Python's and NumPy's values and from files."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from . import _core, _interchange, _numbers
from ._arguments import Integers, Path, path_text, sizes
from ._device import DeviceLike, as_device, device_of, is_host, native_device
from ._dtypes import NUMPY_LACKS, DType, DTypeLike, as_dtype, number_of
from ._errors import InputError
from ._size import is_size
from ._tensor import Tensor, TensorLike, is_tensor


def is_weak(value: object) -> bool:
    """Whether a value is a Python number, which takes the dtype of the tensor it is used with."""
    return isinstance(value, (int, float)) and not isinstance(value, np.generic)


def _first_leaf(data: Any) -> Any:
    deepest = 64  # a list may hold itself
    for _ in range(deepest):
        if isinstance(data, (list, tuple)):
            data = data[0] if data else 0.0
    return data


def _refuse_masked(data: Any) -> None:
    """Also among the rows of a list of arrays."""
    if isinstance(data, (list, tuple)) and isinstance(_first_leaf(data), np.ndarray):
        for row in data:
            _refuse_masked(row)
    _interchange.refuse_masked(data)


def in_full(value: Any, others: Iterable[Any]) -> Any:
    """Keeps Python floats in f64 if one of `others` is f64. `tensor` would round them to f32."""
    if is_weak(_first_leaf(value)) and any(
        DType.f64 == getattr(other, "dtype", None) for other in others
    ):
        return np.asarray(value)
    return value


def tensor(data: Any, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Tensor:
    """A copy of an array, a number or nested lists. Python's floats become f32, its ints i64."""
    wanted = None if dtype is None else as_dtype(dtype)
    if is_size(data):
        return full((), data, wanted, device)
    if not is_tensor(data) and _interchange.is_foreign(data):
        shared = _interchange.from_foreign(data)
        result = tensor(shared, wanted, as_device(device))
        shared.device.wait()  # or the caller's next write could overtake the copy
        return result
    if is_tensor(data):
        return data.astype(wanted or data.dtype).to(device or data.device).copy()
    first = _first_leaf(data)
    if is_tensor(first):
        rows = [in_full(row, [first]) for row in data]
        return _core.stack([tensor(row, wanted, device or first.device) for row in rows], 0)
    _refuse_masked(data)
    if wanted is not None:
        array = _numbers.cast(data, wanted)
    else:
        is_plain = is_weak(first) or is_size(first)
        array = _numbers.with_default_dtype(data) if is_plain else np.asarray(data)
    own = as_dtype(array.dtype)
    dense = np.ascontiguousarray(array, array.dtype if own in NUMPY_LACKS else own.dtype)
    # The array is passed as bytes, since NumPy shares no buffer of bf16 or fp8.
    memory = dense.reshape(-1).view(np.uint8)
    result = _core.upload(memory, array.shape, own.value, native_device(device))
    return result if wanted in (None, own) else result.astype(wanted)


def tensor_for(what: str, data: Any, dtype: DType, device: DeviceLike) -> Tensor:
    """As `tensor`, for a dtype that the user did not name, and so must hold the values."""
    if is_tensor(data) or _interchange.is_foreign(data):
        source = tensor(data, device=device)
        if "buif".index(source.dtype.kind) > "buif".index(dtype.kind.replace("u", "i")):
            raise TypeError(f"{what}: cannot store {source.dtype} in {dtype}")
        return source.astype(dtype)
    if is_tensor(_first_leaf(data)):
        return _core.stack([tensor_for(what, row, dtype, device) for row in data], 0)
    _refuse_masked(data)
    return tensor(_numbers.checked(data, dtype, what), dtype, device)


def asarray(
    data: Any,
    /,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    *,
    copy: bool | None = None,
) -> Tensor:
    """Shares the memory of an array or a buffer where it can, and else copies as `tensor` does.

    With no device, an array stays where it is. `copy=False` refuses to copy.
    """
    shared = None
    if is_tensor(data):
        shared = data
    elif _interchange.is_foreign(data):
        shared = _interchange.from_foreign(data, device, copy=False if copy is False else None)
    elif not isinstance(data, (list, tuple, range, int, float, np.generic)):
        _interchange.refuse_masked(data)
        data = np.asarray(memoryview(data) if isinstance(data, bytes) else data)
        device = _interchange.host_device() if device is None else as_device(device)
        if is_host(device) and _interchange.can_wrap(data) and not _core.is_tracing():
            shared = _interchange.from_numpy(data, device)
    if shared is not None:
        fits = device is None or as_device(device) == shared.device
        if fits and not copy and (dtype is None or as_dtype(dtype) is shared.dtype):
            return shared
    if copy is False:
        raise InputError("asarray: this needs a copy")
    result = tensor(data if shared is None else shared, dtype, device)
    if shared is not None and shared is not data:
        shared.device.wait()  # or the caller's next write could overtake the copy
    return result


def constant(data: Any, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Tensor:
    """A copy of the data that never changes.

    A jit function that captures it treats it as a model does its weights: it is packed, and folded
    with other constants, once and not in each call.
    """
    return _core.constant(asarray(data, dtype, device))


def share_for_call(array: Any, device: DeviceLike, copy: bool | None = None) -> Tensor:
    """Wraps an array that is passed to a model or a jit function.

    Refuses another library's GPU array, since nothing would order the two streams after the call.
    """
    if _interchange.is_foreign(array) and _interchange.is_on_gpu(array):
        raise TypeError(
            "pass another library's GPU array through frit.from_dlpack, which orders the two "
            "libraries' streams"
        )
    return asarray(array, device=device, copy=copy)


def as_tensor(value: Any, beside: Tensor | None = None) -> Tensor:
    """Returns a tensor unchanged, and copies any other value to the device of `beside`."""
    if is_tensor(value):
        return value
    device = None if beside is None else device_of(beside)
    if is_size(value):
        return _core.size_tensor(value, DType.i64.value, native_device(device))
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return full((), value, device=device)
    return tensor(in_full(value, [beside]), device=device)


def size_operand(size: Any, dtype: DType, device: DeviceLike) -> Any:
    """An open size as an operand that acts as its int would beside a tensor of this dtype."""
    dtype = DType.i64 if dtype is DType.boolean else dtype
    is_wide = dtype in (DType.f32, DType.f64, DType.i64)
    if is_wide or (dtype is DType.i32 and -(2**31) <= size < 2**31):
        return _core.size_tensor(size, dtype.value, native_device(device))
    return int(size)


def as_tensors(*values: Any) -> list[Tensor]:
    beside = next(filter(is_tensor, values), None)
    return [as_tensor(in_full(value, values), beside) for value in values]


def as_operands(*values: Any, beside: Tensor | None = None) -> list[Any]:
    """Converts an operation's operands to tensors on one device, but leaves Python numbers alone.

    If all are numbers and no `beside` gives the device, the first becomes a tensor.
    """
    beside = next(filter(is_tensor, values), beside)
    if any(map(is_size, values)):
        dtype = next((each.dtype for each in values if is_tensor(each)), DType.i64)
        device = None if beside is None else beside.device
        values = tuple(size_operand(v, dtype, device) if is_size(v) else v for v in values)
    if beside is None and all(map(is_weak, values)):
        return [tensor(values[0]), *values[1:]]
    return [each if is_weak(each) else as_tensor(in_full(each, values), beside) for each in values]


def full(
    shape: Integers, fill_value: Any, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Tensor:
    if isinstance(fill_value, np.generic) and fill_value.dtype.kind in "biuf":
        dtype, fill_value = fill_value.dtype if dtype is None else dtype, fill_value.item()
    if is_size(fill_value):
        fill_value = size_operand(
            fill_value, as_dtype(DType.i64 if dtype is None else dtype), device
        )
    if not is_weak(fill_value):
        source = fill_value if is_tensor(fill_value) else tensor(fill_value, dtype, device)
        source = source.astype(source.dtype if dtype is None else dtype)
        return _core.broadcast_to(source.to(device or source.device), sizes(shape))
    if dtype is None:
        dtype = DType.f32 if isinstance(fill_value, float) else type(fill_value)
        _numbers.check_number(fill_value, as_dtype(dtype), "full")
    return _core.full(sizes(shape), fill_value, number_of(dtype), native_device(device))


def zeros(
    shape: Integers, dtype: DTypeLike | None = DType.f32, device: DeviceLike = None
) -> Tensor:
    return full(shape, False, _or_f32(dtype), device)


def ones(shape: Integers, dtype: DTypeLike | None = DType.f32, device: DeviceLike = None) -> Tensor:
    return full(shape, True, _or_f32(dtype), device)


def empty(shape: Integers, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Tensor:
    """Zeros, which cost nothing until they are read."""
    return zeros(shape, dtype, device)


def _or_f32(dtype: DTypeLike | None) -> DType:
    return DType.f32 if dtype is None else as_dtype(dtype)


def full_like(
    x: TensorLike, fill_value: Any, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    like = as_tensor(x)
    if dtype is None and not is_tensor(fill_value) and not _interchange.is_foreign(fill_value):
        _numbers.checked(fill_value, like.dtype, "full_like")
    return full(
        like.shape, fill_value, like.dtype if dtype is None else dtype, device or like.device
    )


def zeros_like(
    x: TensorLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    return full_like(x, False, dtype, device=device)


def ones_like(
    x: TensorLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    return full_like(x, True, dtype, device=device)


def empty_like(
    x: TensorLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    """Zeros, which cost nothing until they are read."""
    return zeros_like(x, dtype, device=device)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> Tensor:
    if stop is None:
        start, stop = 0, start
    home = native_device(device)
    if any(isinstance(number, (float, np.floating)) for number in (start, stop, step)):
        number = _or_f32(dtype).value
        return _core.arange_of_floats(float(start), float(stop), float(step), number, home)
    bounds: Any = start, stop, step
    first, last, stride = sizes(bounds)
    return _core.arange(
        first, last, int(stride), number_of(DType.i64 if dtype is None else dtype), home
    )


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    *,
    endpoint: bool = True,
    dtype: DTypeLike | None = DType.f32,
    device: DeviceLike = None,
) -> Tensor:
    number, home = _or_f32(dtype).value, native_device(device)
    return _core.linspace(
        float(start), float(stop), operator.index(num), bool(endpoint), number, home
    )


def eye(
    rows: int,
    columns: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = DType.f32,
    device: DeviceLike = None,
) -> Tensor:
    """A matrix with ones on diagonal `k` and zeros elsewhere. 0 is the main diagonal."""
    height, width = sizes((rows, rows if columns is None else columns))
    return _core.eye(height, width, operator.index(k), _or_f32(dtype).value, native_device(device))


def meshgrid(*vectors: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """The grids of some vectors. With "xy" the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise InputError(f"meshgrid: the indexing is 'xy' or 'ij', not {indexing!r}")
    return tuple(_core.meshgrid(as_tensors(*vectors), indexing == "xy"))


def checked_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise InputError(f"the seed {seed} is not in 0 to 2**64 - 1")
    return int(seed)


def _seed_on(device: DeviceLike, seed: int | Tensor) -> Tensor:
    if not is_tensor(seed):
        return tensor(np.array(checked_seed(operator.index(seed)), np.uint64), device=device)
    if device is not None and as_device(device) != device_of(seed):
        raise InputError(f"the seed is on {device_of(seed)}, and not on {as_device(device)}")
    return seed


def random_bits(shape: Integers, seed: int | Tensor, device: DeviceLike = None) -> Tensor:
    """Random u32 values. A seed gives the same bits on every device and in every release."""
    return _core.random_bits(sizes(shape), _seed_on(device, seed))


def random_uniform(
    shape: Integers, seed: int | Tensor, dtype: DTypeLike = DType.f32, device: DeviceLike = None
) -> Tensor:
    """Random floats, distributed uniformly in [0, 1)."""
    return _core.random_uniform(sizes(shape), _seed_on(device, seed), number_of(dtype))


def random_normal(
    shape: Integers, seed: int | Tensor, dtype: DTypeLike = DType.f32, device: DeviceLike = None
) -> Tensor:
    return _core.random_normal(sizes(shape), _seed_on(device, seed), number_of(dtype))


def load_arrays(path: Path, device: DeviceLike = None) -> dict[str, Tensor]:
    """Reads a .safetensors, .npz, .npy or ONNX tensor .pb file. A .npy's array is named ""."""
    return _core.load_arrays(path_text(path), native_device(device))


def save_arrays(path: Path, tensors: Mapping[str, TensorLike]) -> None:
    """Writes a .safetensors file if the name ends so, and else a .npz file."""
    _core.save_arrays(path_text(path), {name: as_tensor(item) for name, item in tensors.items()})
