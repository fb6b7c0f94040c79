"""The operations of neural networks. Images are [batch, channels, spatial...].

A size of a window is one number for all spatial axes, or one for each.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Literal

from . import _core
from ._arguments import Integers, integers, is_single, sizes
from ._arrangement import choice
from ._creation import as_tensor, as_tensors
from ._dtypes import DType, DTypeLike, number_of
from ._errors import InputError
from ._tensor import Tensor, TensorLike


def _per_axis(image: Tensor, *settings: Integers) -> list[list[int]]:
    return [integers(setting, image.ndim - 2) for setting in settings]


def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    return _core.softmax(as_tensor(x), axis)


def log_softmax(x: TensorLike, axis: int = -1) -> Tensor:
    return _core.log_softmax(as_tensor(x), axis)


def layer_norm(x: TensorLike, *, epsilon: float = 1e-5) -> Tensor:
    """Zero mean and unit variance along the last axis. A scale and shift that follow are fused."""
    return _core.layer_norm(as_tensor(x), epsilon)


def one_hot(labels: TensorLike, classes: int, dtype: DTypeLike = DType.f32) -> Tensor:
    """A new last axis with a 1 at each label. One outside 0 to classes - 1 is an IndexError."""
    return _core.one_hot(as_tensor(labels), sizes(classes)[0], number_of(dtype))


def _scaled(size: int, factor: float) -> int:
    ratio = Fraction(factor).limit_denominator(1000)
    if float(ratio) != factor or size * ratio.numerator % ratio.denominator:
        raise InputError(f"interpolate: {factor} times {size} is not whole; give the size")
    return size * ratio.numerator // ratio.denominator


def interpolate(
    x: TensorLike,
    size: Integers | None = None,
    *,
    scale_factor: float | None = None,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    align_corners: bool = False,
) -> Tensor:
    """Resizes the spatial axes as PyTorch does, with no antialiasing.

    A `scale_factor` in place of the size must give whole numbers. "linear" and "cubic" serve any
    number of axes, and so stand for PyTorch's "bilinear", "trilinear" and "bicubic" too.
    """
    image, number = as_tensor(x), choice("mode", mode, ("nearest", "linear", "cubic"))
    if size is not None and scale_factor is None:
        wanted = sizes(size) * (image.ndim - 2 if is_single(size) else 1)
    elif size is None and scale_factor is not None:
        wanted = [_scaled(each, scale_factor) for each in image.shape[2:]]
    else:
        raise InputError("interpolate: give either a size or a scale_factor")
    return _core.interpolate(image, wanted, number, bool(align_corners))


def conv(
    x: TensorLike,
    weights: TensorLike,
    *,
    strides: Integers = 1,
    padding: Integers = 0,
    dilations: Integers = 1,
    groups: int = 1,
) -> Tensor:
    """Convolution. The weights are [outputs, channels / groups, kernel...]."""
    image, filters = as_tensors(x, weights)
    return _core.conv(image, filters, *_per_axis(image, strides, padding, dilations), groups)


def conv_transpose(
    x: TensorLike,
    weights: TensorLike,
    *,
    strides: Integers = 1,
    padding: Integers = 0,
    dilations: Integers = 1,
    groups: int = 1,
) -> Tensor:
    """Transposed convolution. The weights are [channels, outputs / groups, kernel...]."""
    image, filters = as_tensors(x, weights)
    window = _per_axis(image, strides, padding, dilations)
    return _core.conv_transpose(image, filters, *window, groups)


def max_pool(
    x: TensorLike,
    kernel: Integers,
    *,
    strides: Integers | None = None,
    padding: Integers = 0,
    ceil_mode: bool = False,
) -> Tensor:
    """The maximum of each window. The strides are by default the kernel's sizes."""
    image = as_tensor(x)
    window = _per_axis(image, kernel, kernel if strides is None else strides, padding)
    return _core.max_pool(image, *window, bool(ceil_mode))


def avg_pool(
    x: TensorLike,
    kernel: Integers,
    *,
    strides: Integers | None = None,
    padding: Integers = 0,
    ceil_mode: bool = False,
) -> Tensor:
    """The mean of each window, without padding. The strides are by default the kernel's sizes."""
    image = as_tensor(x)
    window = _per_axis(image, kernel, kernel if strides is None else strides, padding)
    return _core.avg_pool(image, *window, bool(ceil_mode))


def attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    *,
    mask: TensorLike | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(query @ key.mT * scale) @ value, where the scale is by default 1 / sqrt(depth).

    The mask has bools that say which keys take part, or numbers to add. Keys and values may have
    fewer heads (axis -3) than the queries: each then serves a group of adjacent heads, as with
    PyTorch's enable_gqa.
    """
    queries, keys, values = as_tensors(query, key, value)
    keep = None if mask is None else as_tensor(mask, queries)
    return _core.attention(queries, keys, values, keep, bool(causal), scale)
