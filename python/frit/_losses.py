"""Losses. Each gives a mean."""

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

from ._parameters import Parameters

def cross_entropy(logits: TensorLike, labels: TensorLike, *, ignore_index: int = -100, label_smoothing: float = 0) -> Tensor:
    """The mean cross-entropy. The last axis of `logits` has the classes.

    Rows with the label `ignore_index` do not count. Any other that is no class is an IndexError.
    `label_smoothing` is the share of each label that is spread over all classes.
    """
    return _core.cross_entropy(*as_tensors(logits, labels), ignore_index, label_smoothing)


def mse_loss(x: TensorLike, target: TensorLike) -> Tensor:
    return _core.mse_loss(*as_tensors(x, target))


def binary_cross_entropy(probabilities: TensorLike, target: TensorLike) -> Tensor:
    """A logarithm counts as -100 at the least, as in PyTorch."""
    return _core.binary_cross_entropy(*as_tensors(probabilities, target))


def binary_cross_entropy_with_logits(logits: TensorLike, target: TensorLike) -> Tensor:
    return _core.binary_cross_entropy_with_logits(*as_tensors(logits, target))


def kl_div(log_probabilities: TensorLike, target: TensorLike) -> Tensor:
    """The Kullback-Leibler divergence from the probabilities `target`, along the last axis."""
    return _core.kl_div(*as_tensors(log_probabilities, target))
