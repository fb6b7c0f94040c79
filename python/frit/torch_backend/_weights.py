"""Weights as frit's constants, for as long as nothing asks to write to them.

A tensor's version misses writes through `.data`, and those of batch norm to its statistics. So the
storage is marked copy-on-write, which PyTorch undoes for whatever takes a writable pointer. It has
no second owner, and is therefore never copied.
"""

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch

import frit
from frit import _core

from ._list_operators import watch_list_operators
from ._memory import wrap

_is_marked = torch._C._is_cow_tensor

_lock = threading.Lock()
# No storage is marked twice, since whoever undid the mark may have kept its pointer.
_once_marked: weakref.WeakSet[Any] = weakref.WeakSet()


def _mark(tensor: torch.Tensor) -> bool:
    """Gives whether a write to the tensor will now be seen."""
    storage = tensor.untyped_storage()
    # NumPy's memory and files cannot be resized, and other processes may write to shared memory.
    if not storage.resizable() or (tensor.is_cpu and storage.is_shared()) or not tensor.numel():
        return False
    with _lock:
        if tensor.is_cuda:
            watch_list_operators()
        if storage not in _once_marked:
            try:
                torch._lazy_clone(tensor.detach())
            except RuntimeError:  # an allocator that has no copy-on-write
                return False
            _once_marked.add(storage)
    return bool(_is_marked(tensor))


def _places_of(tensors: Sequence[torch.Tensor]) -> tuple[list[int], list[int]]:
    """Dynamo's guards cover the shapes and the strides."""
    addresses = map(torch._C._data_address, tensors)
    return list(addresses), list(map(torch.Tensor.storage_offset, tensors))


class Weights:
    """The constants of one segment, by their positions among its inputs."""

    def __init__(self, inputs: Sequence[Any], positions: Sequence[int], queue: frit.Device) -> None:
        marked = {position: inputs[position] for position in positions if _mark(inputs[position])}
        copies = _core.copy_constants([wrap(tensor, queue) for tensor in marked.values()])
        self.constants = dict(zip(marked, copies, strict=True))
        self._places = _places_of(list(marked.values()))
        # Once a storage is freed, its address may be another's.
        freed: set[int] = set()
        self._freed = freed
        self._storages = [
            weakref.ref(tensor.untyped_storage(), lambda _, at=at: freed.add(at))  # type: ignore[misc]
            for at, tensor in marked.items()
        ]

    def drop_changed(self, inputs: Sequence[Any]) -> bool:
        """Forgets the constants that may differ from this call's inputs. Gives whether any did."""
        tensors = [inputs[position] for position in self.constants]
        places = _places_of(tensors)
        is_alive = self.constants.keys().isdisjoint(self._freed)
        if is_alive and places == self._places and all(map(_is_marked, tensors)):
            return False
        pairs = zip(zip(*places, strict=True), zip(*self._places, strict=True), strict=True)
        self.constants = {
            at: constant
            for (at, constant), (now, before) in zip(self.constants.items(), pairs, strict=True)
            if now == before and at not in self._freed and _is_marked(inputs[at])
        }
        self._places = _places_of([inputs[position] for position in self.constants])
        return True
