"""Weights as frit's constants, for as long as nothing writes to them.

A tensor's version misses writes through `.data`, and those of batch norm to its statistics. So the
storage is marked copy-on-write, which PyTorch undoes for whatever asks to write. It has no second
owner, and is therefore never copied.
"""

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch

import frit

from ._memory import wrap

_is_marked = torch._C._is_cow_tensor
_storage_address = torch._C._data_address
_offset = torch.Tensor.storage_offset

_lock = threading.Lock()
# By storage: the number of its latest mark. Segments share weights, so one may mark a storage again
# before another has seen that it was written.
_marks: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_latest_mark = 0


def _mark(tensor: torch.Tensor) -> int | None:
    """The number of a tensor's mark, or None if it may change unseen."""
    global _latest_mark
    storage = tensor.untyped_storage()
    # NumPy's memory and files cannot be resized, and other processes may write to shared memory.
    if not storage.resizable() or (tensor.is_cpu and storage.is_shared()) or not tensor.numel():
        return None
    with _lock:
        if not _is_marked(tensor) or storage not in _marks:
            try:
                torch._lazy_clone(tensor.detach())
            except RuntimeError:  # an allocator that has no copy-on-write
                return None
            _marks[storage] = _latest_mark = _latest_mark + 1
        return _marks[storage]


def _has_elements(tensor: torch.Tensor, constant: frit.Tensor) -> bool:
    kept = torch.from_dlpack(constant.to("cpu").reshape(-1))
    given = tensor.detach().cpu().contiguous().view(-1)
    return bool(torch.equal(given.view(torch.uint8), kept.view(torch.uint8)))


class Weights:
    """The constants of one segment, by their positions among its inputs."""

    def __init__(self, inputs: Sequence[Any], positions: Sequence[int], queue: frit.Device) -> None:
        self.constants: dict[int, frit.Tensor] = {}
        self._origins: dict[int, tuple[int, int]] = {}  # the mark and the offset
        for position in positions:
            if (mark := _mark(inputs[position])) is not None:
                self._origins[position] = mark, _offset(inputs[position])
                self.constants[position] = frit.constant(wrap(inputs[position], queue))
        self._seen: Any = None

    def drop_changed(self, inputs: Sequence[Any]) -> bool:
        """Forgets the constants that differ from this call's inputs. Gives whether any did."""
        tensors = [inputs[position] for position in self.constants]
        places = list(map(_storage_address, tensors)), list(map(_offset, tensors))
        if (_latest_mark, places) == self._seen and all(map(_is_marked, tensors)):
            return False
        latest, kept = _latest_mark, {}
        for tensor, (position, constant) in zip(tensors, self.constants.items(), strict=True):
            mark = _mark(tensor)
            if mark is None:
                continue
            # Some readers ask for the right to write, and a checkpoint may be loaded twice.
            origin = mark, _offset(tensor)
            if origin == self._origins[position] or _has_elements(tensor, constant):
                kept[position], self._origins[position] = constant, origin
        self.constants, self._seen = kept, (latest, places)
        return len(kept) < len(tensors)
