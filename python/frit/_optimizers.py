"""Optimisers, and what lies between them and the gradients."""

from __future__ import annotations

from typing import Any

from . import _core, _trees
from ._creation import as_tensor, tensor
from ._device import DeviceLike, native_device
from ._errors import InputError
from ._parameters import Parameters
from ._tensor import Tensor, TensorLike, is_tensor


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

    def step(self, gradients: Any, applies: TensorLike | None = None) -> None:
        """Updates the parameters, unless the bool `applies` is false.

        The gradients come in the same containers as the parameters.
        """
        if _names(gradients) != self._names:
            raise InputError("step: the gradients' keys are not the parameters', in their order")
        beside = self._tensors[0]
        tensors = [as_tensor(leaf, beside) for leaf in _trees.leaves(gradients)]
        self._native.step(tensors, None if applies is None else as_tensor(applies, beside))

    @property
    def steps(self) -> Tensor:
        """How many it has made, for a schedule."""
        return self.state.all()["steps"]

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


def clip_grad_norm(gradients: Any, max_norm: float) -> tuple[Any, Tensor]:
    """The gradients, scaled so that their joint norm is at most `max_norm`, and the norm before."""
    clipped, norm = _core.clip_grad_norm(list(map(as_tensor, _trees.leaves(gradients))), max_norm)
    return _trees.with_leaves(gradients, clipped), norm


def cosine_schedule(
    steps: TensorLike, peak: float, *, total: int, warmup: int = 0, last: float = 0
) -> Tensor:
    """A rate that rises in a line from 0 to `peak`, and falls to `last` after `total` steps."""
    return _core.schedule(as_tensor(steps), True, peak, warmup, total, last)


def linear_schedule(
    steps: TensorLike, peak: float, *, total: int, warmup: int = 0, last: float = 0
) -> Tensor:
    """As `cosine_schedule`, but it also falls in a line."""
    return _core.schedule(as_tensor(steps), False, peak, warmup, total, last)


class Accumulator:
    """Sums gradients over several batches. It takes tensors, or containers of them."""

    __slots__ = ("__weakref__", "_native", "_parameters")

    def __init__(self, parameters: Any) -> None:
        if not all(map(is_tensor, _trees.leaves(parameters))):
            raise TypeError("an Accumulator takes tensors, such as parameters.trainable()")
        self._parameters = _trees.map_leaves(lambda _: ..., parameters)
        self._native = _core.Accumulator(_trees.leaves(parameters))

    def add(self, gradients: Any) -> None:
        if _names(gradients) != _names(self._parameters):
            raise InputError("add: the gradients' keys are not the parameters', in their order")
        self._native.add(list(map(self.state._own, _trees.leaves(gradients))))

    def take(self) -> Any:
        """The mean of what was added since the last call, or zeros."""
        return _trees.with_leaves(self._parameters, self._native.take())

    @property
    def state(self) -> Parameters:
        return Parameters._wrap(self._native.state())


class LossScaler:
    """Keeps the gradients of float16 from underflowing.

    The scale halves at each overflow, and doubles after `patience` steps without one.
    """

    __slots__ = ("__weakref__", "_native")

    def __init__(
        self, device: DeviceLike = None, *, scale: float = 65536, patience: int = 2000
    ) -> None:
        self._native = _core.LossScaler(native_device(device), scale, patience)

    def scaled(self, loss: Tensor) -> Tensor:
        """The loss to differentiate."""
        return self._native.scaled(loss)

    def unscale(self, gradients: Any) -> tuple[Any, Tensor]:
        """The plain loss's gradients, and whether all are finite. It also updates the scale."""
        plain, finite = self._native.unscale(list(map(self.state._own, _trees.leaves(gradients))))
        return _trees.with_leaves(gradients, plain), finite

    @property
    def state(self) -> Parameters:
        return Parameters._wrap(self._native.state())
