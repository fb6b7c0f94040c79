"""DLPack and the CUDA array interface between two streams of `hip`, with frit on both sides."""

import types
import weakref
from typing import Any
from unittest import mock

import numpy as np
import pytest

import frit


class Producer:
    def __init__(self, tensor: frit.Tensor) -> None:
        self.tensor = tensor
        self.streams: list[int] = []

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        self.streams.append(options["stream"])
        return self.tensor.__dlpack__(**options)


def dlpack(first: frit.Device, second: frit.Device) -> None:
    producer = Producer(frit.tensor([1.0, 2.0], device=first) + 1)
    shared = frit.from_dlpack(producer, device=second)
    assert producer.__dlpack_device__() == (10, 0) and producer.streams == [second.native_stream]
    assert shared.device == second and shared.data_ptr() == producer.tensor.data_ptr()
    shared *= 10
    assert frit.from_dlpack(shared).tolist() == [20, 30]
    assert np.from_dlpack(shared, device="cpu").tolist() == [20, 30]
    for stream in None, -1, 0:
        shared.__dlpack__(stream=stream)
    for stream in 1, 2, -2:
        with pytest.raises(BufferError):
            shared.__dlpack__(stream=stream)
    with pytest.raises(TypeError, match="from_dlpack"):
        frit.jit(lambda x: x)(producer)


def release_on_the_devices_thread(device: frit.Device) -> None:
    owner = Producer(frit.tensor([3.0], device=device))
    alive = weakref.ref(owner)
    wrapper = frit.from_blob(owner.tensor.data_ptr(), 1, frit.f32, device, owner=owner)
    result = (wrapper + 1).copy()
    del owner, wrapper
    device.wait()
    assert alive() is None and result.item() == 4


def array_interface(first: frit.Device, second: frit.Device) -> None:
    """The interface is CUDA's alone, so `hip` poses as that."""
    tensor = frit.tensor(np.arange(6, dtype=np.int16).reshape(2, 3), device=first)
    with mock.patch.object(frit._interchange, "dlpack_device", return_value=(2, 0)):
        interface = tensor.__cuda_array_interface__
        assert interface == {
            "version": 3,
            "shape": (2, 3),
            "typestr": "<i2",
            "data": (tensor.data_ptr(), False),
            "strides": (6, 2),
            "stream": first.native_stream,
        }
        transposed = interface | {"shape": (3, 2), "strides": (2, 6)}
        shared = frit.asarray(
            types.SimpleNamespace(__cuda_array_interface__=transposed), None, second
        )
    assert shared.data_ptr() == tensor.data_ptr() and shared.tolist() == [[0, 3], [1, 4], [2, 5]]


if __name__ == "__main__":
    gpu = frit.Device("hip")
    other = gpu.new_stream()
    dlpack(gpu, other)
    release_on_the_devices_thread(gpu)
    array_interface(gpu, other)
