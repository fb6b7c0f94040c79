"""Layers that own their weights, losses and optimisers.

The names, layouts and first values of the weights are PyTorch's, so its checkpoints load.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from . import _core, _trees
from ._arguments import Integers, integers
from ._arrangement import as_indices
from ._creation import as_tensor, as_tensors, checked_seed, in_full, tensor
from ._device import Device, DeviceLike, native_device, wrap_device
from ._dtypes import BY_NUMBER, DType, DTypeLike, number_of
from ._errors import InputError
from ._interchange import is_foreign
from ._tensor import Tensor, TensorLike, is_tensor

__all__ = [
    "SGD",
    "AdamW",
    "Attention",
    "BatchNorm",
    "Conv",
    "Dropout",
    "Embedding",
    "LayerNorm",
    "Linear",
    "Optimizer",
    "Parameters",
    "cross_entropy",
    "mse_loss",
]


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


class _Layer:
    # Slots make an error of `layer.weight = x` or `optimizer.lr = x`, which would do nothing.
    __slots__ = ("__weakref__", "_input", "_native")
    _native: Any

    def __init__(self, parameters: Parameters) -> None:
        if not isinstance(parameters, Parameters):
            raise TypeError('a layer first takes its part of the Parameters, as parameters["name"]')
        self._input = parameters._own
        Parameters._additions += 1

    def __call__(self, x: TensorLike) -> Tensor:
        return self._native(self._input(x))


class Linear(_Layer):
    __slots__ = ()

    def __init__(
        self, parameters: Parameters, inputs: int, outputs: int, *, bias: bool = True
    ) -> None:
        super().__init__(parameters)
        self._native = _core.Linear(parameters._native, inputs, outputs, bool(bias))


class Conv(_Layer):
    """A convolution layer. `kernel` has one size per spatial axis, as (3, 3)."""

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        inputs: int,
        outputs: int,
        kernel: Sequence[int],
        *,
        strides: Integers = 1,
        padding: Integers = 0,
        dilations: Integers = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(parameters)
        if not isinstance(kernel, Sequence):
            raise TypeError(f"Conv: the kernel has one size per axis, as ({kernel}, {kernel})")
        window = [integers(each, len(kernel)) for each in (kernel, strides, padding, dilations)]
        self._native = _core.Conv(parameters._native, inputs, outputs, *window, groups, bool(bias))


class LayerNorm(_Layer):
    __slots__ = ()

    def __init__(self, parameters: Parameters, size: int, *, epsilon: float = 1e-5) -> None:
        super().__init__(parameters)
        self._native = _core.LayerNorm(parameters._native, size, epsilon)


class Embedding(_Layer):
    __slots__ = ("_weight",)

    def __init__(self, parameters: Parameters, entries: int, size: int) -> None:
        super().__init__(parameters)
        self._native = _core.Embedding(parameters._native, entries, size)
        self._weight = parameters.all()["weight"]

    def __call__(self, x: TensorLike) -> Tensor:
        return self._native(self._input(x) if is_foreign(x) else as_indices(x, self._weight, 0))


class BatchNorm(_Layer):
    """Normalises each channel, which is axis 1, over all other axes.

    In training it uses the batch's statistics, and updates their running averages.
    """

    __slots__ = ()

    def __init__(
        self, parameters: Parameters, channels: int, *, epsilon: float = 1e-5, momentum: float = 0.1
    ) -> None:
        super().__init__(parameters)
        self._native = _core.BatchNorm(parameters._native, channels, epsilon, momentum)

    def __call__(self, x: TensorLike, training: bool) -> Tensor:  # type: ignore[override]
        return self._native(self._input(x), bool(training))


class Dropout(_Layer):
    """Zeroes random elements in training. Each call draws anew, also inside a jit function."""

    __slots__ = ()

    def __init__(self, parameters: Parameters, probability: float) -> None:
        super().__init__(parameters)
        self._native = _core.Dropout(parameters._native, probability)

    def __call__(self, x: TensorLike, training: bool) -> Tensor:  # type: ignore[override]
        return self._native(self._input(x), bool(training))


class Attention(_Layer):
    """Multi-head self-attention over [..., tokens, size], with the options of `frit.attention`."""

    __slots__ = ()

    def __init__(self, parameters: Parameters, size: int, heads: int) -> None:
        super().__init__(parameters)
        self._native = _core.Attention(parameters._native, size, heads)

    def __call__(
        self,
        x: TensorLike,
        *,
        mask: TensorLike | None = None,
        causal: bool = False,
        scale: float | None = None,
    ) -> Tensor:
        tokens = self._input(x)
        return self._native(
            tokens, None if mask is None else as_tensor(mask, tokens), bool(causal), scale
        )


def cross_entropy(logits: TensorLike, labels: TensorLike, *, ignore_index: int = -100) -> Tensor:
    """The mean cross-entropy. The last axis of `logits` has the classes.

    Rows with the label `ignore_index` do not count. Any other that is no class is an IndexError.
    """
    return _core.cross_entropy(*as_tensors(logits, labels), ignore_index)


def mse_loss(x: TensorLike, target: TensorLike) -> Tensor:
    return _core.mse_loss(*as_tensors(x, target))


class Optimizer:
    """The base of SGD and AdamW. They take tensors, or containers of them."""

    __slots__ = ("__weakref__", "_names", "_native", "_tensors")
    _native: _core.Optimizer

    def __init__(self, parameters: Any) -> None:
        if type(self) is Optimizer:
            raise TypeError("Optimizer is a base; make an SGD or an AdamW")
        self._names = _names(parameters)
        self._tensors = _trees.leaves(parameters)
        if not all(map(is_tensor, self._tensors)):
            raise TypeError("an optimiser takes tensors, such as parameters.trainable()")

    def step(self, gradients: Any) -> None:
        """Updates the parameters. The gradients come in the same containers as the parameters."""
        if _names(gradients) != self._names:
            raise InputError("step: the gradients' keys are not the parameters', in their order")
        self._native.step([as_tensor(leaf, self._tensors[0]) for leaf in _trees.leaves(gradients)])

    @property
    def state(self) -> Parameters:
        """The learning rate, the count of steps and the moments. Saving them lets a run go on."""
        return Parameters._wrap(self._native.state())

    @property
    def learning_rate(self) -> Tensor:
        """The learning rate, as a tensor. Setting it assigns in place, so jit need not retrace."""
        return self.state.all()["learning_rate"]

    @learning_rate.setter
    def learning_rate(self, rate: TensorLike) -> None:
        own = self.learning_rate
        own.assign(rate if is_tensor(rate) else tensor(rate, own.dtype, own.device))


def _names(tree: Any) -> list[Any]:
    """The keys of all dicts in a tree of containers."""
    if isinstance(tree, dict):
        return [*tree, *_names(list(tree.values()))]
    is_sequence = isinstance(tree, (list, tuple))
    return [name for item in tree for name in _names(item)] if is_sequence else []


class SGD(Optimizer):
    __slots__ = ()

    def __init__(
        self,
        parameters: Any,
        learning_rate: float = 1e-3,
        *,
        momentum: float = 0,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(parameters)
        self._native = _core.sgd(self._tensors, learning_rate, momentum, weight_decay)


class AdamW(Optimizer):
    __slots__ = ()

    def __init__(
        self,
        parameters: Any,
        learning_rate: float = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(parameters)
        self._native = _core.adamw(
            self._tensors, learning_rate, beta1, beta2, epsilon, weight_decay
        )
