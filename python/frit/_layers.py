"""Layers that own their weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _core
from ._arguments import Integers, integers
from ._arrangement import as_indices
from ._creation import as_tensor
from ._interchange import is_foreign
from ._parameters import Parameters
from ._tensor import Tensor, TensorLike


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


def _window(layer: str, kernel: Sequence[int], *settings: Integers) -> list[Any]:
    """The kernel and the settings, each with one integer per spatial axis."""
    if not isinstance(kernel, Sequence):
        raise TypeError(f"{layer}: the kernel has one size per axis, as ({kernel}, {kernel})")
    return [integers(each, len(kernel)) for each in (kernel, *settings)]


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
        window = _window("Conv", kernel, strides, padding, dilations)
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


class ConvTranspose(_Layer):
    """A transposed convolution. `output_padding` adds to the end of each spatial axis."""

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
        output_padding: Integers = 0,
        dilations: Integers = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(parameters)
        window = _window("ConvTranspose", kernel, strides, padding, dilations, output_padding)
        self._native = _core.ConvTranspose(
            parameters._native, inputs, outputs, *window, groups, bool(bias)
        )


class LoRA(_Layer):
    """A low-rank adapter: what to add to the result of a frozen linear layer. It starts as zero.

    The result is scaled by alpha / rank, where alpha is by default the rank.
    """

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        inputs: int,
        outputs: int,
        rank: int,
        *,
        alpha: float | None = None,
    ) -> None:
        super().__init__(parameters)
        self._native = _core.LoRA(parameters._native, inputs, outputs, rank, alpha)

    def delta(self) -> Tensor:
        """What to add to that layer's weight, [outputs, inputs], for the same effect."""
        return self._native.delta()


class RMSNorm(_Layer):
    __slots__ = ()

    def __init__(self, parameters: Parameters, size: int, *, epsilon: float = 1e-6) -> None:
        super().__init__(parameters)
        self._native = _core.RMSNorm(parameters._native, size, epsilon)


class GroupNorm(_Layer):
    """Normalises each group of adjacent channels, which are axis 1, with all later axes."""

    __slots__ = ()

    def __init__(
        self, parameters: Parameters, groups: int, channels: int, *, epsilon: float = 1e-5
    ) -> None:
        super().__init__(parameters)
        self._native = _core.GroupNorm(parameters._native, groups, channels, epsilon)


class _Recurrent(_Layer):
    __slots__ = ()
    _kind: type[_core.LSTM | _core.GRU]

    def __init__(
        self,
        parameters: Parameters,
        inputs: int,
        hidden: int,
        *,
        layers: int = 1,
        bidirectional: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__(parameters)
        self._native = self._kind(
            parameters._native, inputs, hidden, layers, bool(bidirectional), bool(bias)
        )

    def __call__(  # type: ignore[override]
        self, x: TensorLike, state: Any = None, *, lengths: TensorLike | None = None
    ) -> tuple[Tensor, Any]:
        """The outputs for [batch, steps, inputs], and the last state.

        With `lengths`, the later steps of each sequence are padding, which gives zeros.
        """
        rows = self._input(x)
        given = [] if state is None else state if isinstance(state, (tuple, list)) else [state]
        ends = None if lengths is None else as_tensor(lengths, rows)
        outputs, last = self._native(rows, list(map(self._input, given)), ends)
        return outputs, last[0] if len(last) == 1 else tuple(last)


class LSTM(_Recurrent):
    """Its state is the pair (hidden, cell), each [layers * directions, batch, hidden]."""

    __slots__ = ()
    _kind = _core.LSTM


class GRU(_Recurrent):
    """Its state is [layers * directions, batch, hidden]."""

    __slots__ = ()
    _kind = _core.GRU
