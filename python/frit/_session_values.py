"""ONNX Runtime's OrtValue and IOBinding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._creation import asarray, tensor
from ._device import Device, is_host
from ._dtypes import DType
from ._errors import InputError
from ._interchange import from_blob
from ._tensor import Tensor

_NUMBERS = {
    DType.f32: 1, DType.u8: 2, DType.i8: 3, DType.u16: 4, DType.i16: 5, DType.i32: 6, DType.i64: 7,
    DType.boolean: 9, DType.f16: 10, DType.f64: 11, DType.u32: 12, DType.u64: 13, DType.bf16: 16,
}  # fmt: skip
_NAMES = {DType.f32: "float", DType.f64: "double", DType.bf16: "bfloat16"}


def onnx_type(dtype: DType | None) -> str:
    """Such as tensor(float)."""
    return f"tensor({'undefined' if dtype is None else _NAMES.get(dtype) or dtype.dtype})"


def _dtype_for(element_type: Any) -> DType:
    """Of a NumPy type, or of a number in onnx.TensorProto."""
    for dtype, number in _NUMBERS.items():
        if element_type == number if isinstance(element_type, int) else dtype == element_type:
            return dtype
    raise InputError(f"an OrtValue cannot have the element type {element_type!r}")


def _device_named(device_type: str, device_id: int) -> Device:
    if device_type not in ("cpu", "cuda"):
        raise InputError(f"the device type must be 'cpu' or 'cuda', not {device_type!r}")
    return Device("cpu" if device_type == "cpu" else f"cuda:{device_id}")


class OrtValue:
    """A row-major array that stays at one address of the host or a GPU."""

    __slots__ = ("_read_only", "_tensor")

    def __init__(self, elements: Tensor, read_only: bool = False) -> None:
        """Takes over the memory of a row-major tensor."""
        self._tensor, self._read_only = elements, read_only
        self._tensor = self._shared_with(elements.device)
        elements.device.wait()

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Any, /, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """On the CPU it shares the memory of a row-major array."""
        array = np.asarray(numpy_obj, order="C")
        device = _device_named(device_type, device_id)
        return cls(asarray(array, device=device), is_host(device) and not array.flags.writeable)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        dtype, device = _dtype_for(element_type), _device_named(device_type, device_id)
        memory = tensor(np.zeros(shape, f"u{dtype.itemsize}"), device=device)
        return cls(from_blob(memory.data_ptr(), shape, dtype, device, owner=memory))

    def _shared_with(self, device: Device) -> Tensor:
        """The same memory, for any queue of the same processor."""
        own = self._tensor
        return from_blob(
            own.data_ptr(), own.shape, own.dtype, device, read_only=self._read_only, owner=own
        )

    def _is_on(self, device: Device) -> bool:
        return self._tensor.device.name == device.name

    def _as_input(self, device: Device) -> Tensor:
        return self._shared_with(device) if self._is_on(device) else self._tensor.to(device)

    def numpy(self) -> Any:
        """Shares the memory on the CPU, and copies that of a GPU."""
        return np.asarray(self._tensor)

    def update_inplace(self, data: Any) -> None:
        """Copies an array or an OrtValue of the same shape and type to this one's memory."""
        own = self._tensor
        source = data._tensor if isinstance(data, OrtValue) else asarray(data)
        if (source.shape, source.dtype) != (own.shape, own.dtype):
            raise InputError(
                f"the OrtValue is {own.dtype}{[*own.shape]}, and cannot take "
                f"{source.dtype}{[*source.shape]}"
            )
        own.assign(source.to(own.device))
        own.device.wait()

    def data_ptr(self) -> int:
        return self._tensor.data_ptr()

    def device_name(self) -> str:
        return self._tensor.device.name.partition(":")[0]

    def shape(self) -> list[int]:
        return [*self._tensor.shape]

    def data_type(self) -> str:
        return onnx_type(self._tensor.dtype)

    def element_type(self) -> int:
        return _NUMBERS[self._tensor.dtype]

    def tensor_size_in_bytes(self) -> int:
        return self._tensor.size * self._tensor.dtype.itemsize

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return (np.array if copy else np.asarray)(self._tensor, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()


def _wrapped(device: Device, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    return OrtValue(from_blob(address, tuple(shape), _dtype_for(element_type), device))


class IOBinding:
    """The memory of a session's inputs and outputs, for `run_with_iobinding`."""

    def __init__(self, session: Any) -> None:
        self._inputs: dict[str, OrtValue] = {}
        # An output's place, or the device on which each run makes a new one.
        self._outputs: dict[str, OrtValue | Device] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = OrtValue.ortvalue_from_numpy(arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = _device_named(device_type, device_id)
        self._inputs[name] = _wrapped(device, element_type, shape, buffer_ptr)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = _required(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        device = _device_named(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = device
        elif element_type is None or shape is None:
            raise InputError("an output with a buffer_ptr needs its element_type and its shape")
        else:
            self._outputs[name] = _wrapped(device, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = _required(ortvalue)

    def synchronize_inputs(self) -> None:
        """Waits for frit's queues. Wait for another library's stream with that library."""
        for value in self._inputs.values():
            value._tensor.device.wait()

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for: a run has ended when it returns."""

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        known = self._results | {
            name: place for name, place in self._outputs.items() if isinstance(place, OrtValue)
        }
        if missing := [name for name in self._outputs if name not in known]:
            raise InputError(f"the output {missing[0]!r} has no value before a run")
        return [known[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value._tensor.numpy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()


def _required(value: object) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise TypeError(f"this takes a frit.OrtValue, not {type(value).__name__}")
    return value
