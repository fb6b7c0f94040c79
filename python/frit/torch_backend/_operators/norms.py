"""Normalisation layers."""

import math
from collections.abc import Sequence
from typing import Any

import frit
from frit import Tensor

from .rules import Call, rule, widen


def _standardised(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, ...]:
    """The result, the mean, the variance and the inverse deviation, all with the rank of `x`."""
    source = widen(x)
    mean = frit.mean(source, axes, keepdims=True)
    centred = source - mean
    variance = frit.mean(centred * centred, axes, keepdims=True)
    inverse = frit.rsqrt(variance + epsilon)
    return centred * inverse, mean, variance, inverse


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    scaled = x if weight is None else x * weight.astype(x.dtype)
    return scaled if bias is None else scaled + bias.astype(x.dtype)


def _by_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    shape = [x.shape[1]] + [1] * (x.ndim - 2)
    return [None if each is None else widen(each).reshape(shape) for each in vectors]


@rule("native_layer_norm")
def layer_norm(
    call: Call, x: Tensor, shape: Sequence[Any], weight: Any, bias: Any, epsilon: float
) -> tuple[Tensor, ...]:
    result, mean, _, inverse = _standardised(x, range(x.ndim - len(shape), x.ndim), epsilon)
    return _affine(result, weight, bias), mean, inverse


@rule("native_group_norm")
def _group_norm(
    call: Call,
    x: Tensor,
    weight: Any,
    bias: Any,
    batch: Any,
    channels: Any,
    area: Any,
    groups: int,
    epsilon: float,
) -> tuple[Tensor, ...]:
    grouped = x.reshape([x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]])
    result, mean, _, inverse = _standardised(grouped, range(2, grouped.ndim), epsilon)
    return _affine(result.reshape(x.shape), *_by_channel(x, weight, bias)), mean, inverse


@rule("_native_batch_norm_legit_no_training")
def _fixed_batch_norm(
    call: Call,
    x: Tensor,
    weight: Any,
    bias: Any,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> tuple[Tensor, ...]:
    inverse = frit.rsqrt(widen(variance) + epsilon)
    scale = _affine(inverse, weight, None)
    shift = _affine(-widen(mean) * scale, None, bias)
    return _affine(widen(x), *_by_channel(x, scale, shift)), mean, inverse


@rule("_native_batch_norm_legit_functional")
def _batch_norm(
    call: Call,
    x: Tensor,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_variance: Any,
    training: bool,
    momentum: float,
    epsilon: float,
) -> tuple[Any, ...]:
    running = running_mean, running_variance
    if not training:
        return *_fixed_batch_norm(call, x, weight, bias, *running, momentum, epsilon), *running
    axes = [0, *range(2, x.ndim)]
    result, mean, variance, inverse = _standardised(x, axes, epsilon)
    count = call.cast(math.prod(x.shape[axis] for axis in axes), variance.dtype)

    def blend(old: Tensor, new: Tensor) -> Tensor:
        return (1 - momentum) * widen(old) + momentum * new.reshape(-1)

    return (
        _affine(result, *_by_channel(x, weight, bias)),
        mean,
        inverse,
        lambda: blend(running_mean, mean),
        lambda: blend(running_variance, variance * (count / (count - 1))),
    )


@rule("_native_batch_norm_legit.no_stats")
def _batch_norm_without_statistics(
    call: Call, x: Tensor, weight: Any, bias: Any, *settings: Any
) -> tuple[Any, ...]:
    return _batch_norm(call, x, weight, bias, None, None, *settings)[:3]
