"""Losses. Each gives a mean."""

from __future__ import annotations

from . import _core
from ._creation import as_tensors
from ._tensor import Tensor, TensorLike


def cross_entropy(
    logits: TensorLike, labels: TensorLike, *, ignore_index: int = -100, label_smoothing: float = 0
) -> Tensor:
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
