"""The tensors of a network, by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _core
from ._creation import checked_seed, in_full, tensor
from ._device import Device, DeviceLike, native_device, wrap_device
from ._dtypes import BY_NUMBER, DType, DTypeLike, number_of
from ._tensor import Tensor, TensorLike, is_tensor


class Parameters:
    """The tensors of a network, by name. The seed gives the layers their first values."""

    __slots__ = ("__weakref__", "_native")
    __iter__ = None  # or Python would count through __getitem__
    _additions = 0  # to any network; jit watches it for a function that lists the tensors

    def __init__(
        self, device: DeviceLike = None, seed: int = 0, dtype: DTypeLike = DType.f32
    ) -> None:
        self._native = _core.Parameters(native_device(device), checked_seed(seed), number_of(dtype))

    @classmethod
    def _wrap(cls, native: _core.Parameters) -> Parameters:
        parameters = object.__new__(cls)
        parameters._native = native
        return parameters

    def __getitem__(self, name: str | int) -> Parameters:
        """The part whose names start with `name` and a dot."""
        return self._wrap(self._native.part(str(name)))

    @property
    def device(self) -> Device:
        return wrap_device(self._native.device())

    @property
    def dtype(self) -> DType:
        return BY_NUMBER[self._native.dtype()]

    def next_seed(self) -> int:
        return self._native.next_seed()

    def add(self, name: str, initial: TensorLike, trainable: bool = True) -> Tensor:
        """Keeps a copy of `initial` on the network's device. One that is not trainable is state."""
        Parameters._additions += 1
        return self._native.add(name, self._own(initial), bool(trainable))

    def trainable(self) -> list[Tensor]:
        return self._native.trainable()

    def freeze(self) -> None:
        """Takes the tensors of this part out of `trainable`."""
        Parameters._additions += 1
        self._native.freeze()

    def all(self) -> dict[str, Tensor]:
        """Every tensor by name, whether trainable or state, as `save_arrays` takes them."""
        return self._native.all()

    def load(self, tensors: Mapping[str, Any]) -> None:
        """Assigns to every tensor the one of its name, as from `load_arrays` or a `state_dict`.

        Refuses, and changes nothing, if one is missing, is left over or has another shape.
        """
        self._native.load({name: self._own(value) for name, value in tensors.items()})

    def _own(self, value: Any) -> Tensor:
        return value if is_tensor(value) else tensor(in_full(value, [self]), device=self.device)
