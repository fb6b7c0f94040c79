"""PyTorch's memory and streams, as frit's tensors and devices."""

import functools
from typing import Any

import torch

import frit

from ._specs import DTYPES, TensorSpec

_MOST_WRAPPERS = 16


@functools.cache
def _host(threads: int) -> frit.Device:
    return frit.Device("cpu", threads)


@functools.cache
def _gpu(index: int, stream: int) -> frit.Device:
    return frit.Device(f"{'hip' if torch.version.hip else 'cuda'}:{index}").on_stream(stream)


def queue_for(device: torch.device) -> frit.Device:
    """With as many threads as PyTorch has, or on its current stream."""
    if device.type == "cpu":
        return _host(torch.get_num_threads())
    return _gpu(device.index, torch._C._cuda_getCurrentRawStream(device.index))


def address_of(tensor: torch.Tensor) -> int:
    """Unlike `data_ptr`, this does not count as a write for whoever watches the tensor."""
    return int(torch._C._data_address(tensor) + tensor.storage_offset() * tensor.itemsize)


def wrap(tensor: torch.Tensor, queue: frit.Device) -> frit.Tensor:
    """The wrapper does not keep the memory.

    A CPU has finished when a call returns, and PyTorch reuses a GPU's memory in the stream's order.
    """
    address = address_of(tensor) if tensor.numel() else 0
    dtype = DTYPES[tensor.dtype]
    return frit.from_blob(address, tensor.shape, dtype, queue, strides=tensor.stride())


class Port:
    """An input or output of a segment, with its axes in the order in which they lie in memory.

    It is then row-major, so that other sizes need no other code.
    """

    def __init__(self, spec: TensorSpec, queue: frit.Device) -> None:
        self._spec, self._queue = spec, queue
        # PyTorch's allocators mostly come back to the same few addresses.
        self._wrappers: dict[Any, frit.Tensor] = {}

    def wrap(self, tensor: torch.Tensor, copies: list[torch.Tensor]) -> frit.Tensor:
        """`copies` gets what must be kept until the call is queued."""
        key = address_of(tensor), tensor.shape, tensor.stride()
        if (wrapper := self._wrappers.get(key)) is not None:
            return wrapper
        ordered = tensor.permute(self._spec.order)
        if not self._spec.is_static and not ordered.is_contiguous():
            copies.append(ordered.contiguous())
            return wrap(copies[-1], self._queue)
        if len(self._wrappers) >= _MOST_WRAPPERS:
            self._wrappers.clear()
        return self._wrappers.setdefault(key, wrap(ordered, self._queue))
