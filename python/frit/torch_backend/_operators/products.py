"""Matrix products, convolutions and distances."""

from collections.abc import Sequence
from typing import Any

import frit
from frit import Tensor

from .rules import Call, pull_back, rule, widen


@rule("mm bmm mv dot")
def _product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@rule("addmm baddbmm addmv")
def _biased_product(
    call: Call, bias: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    product = a @ b
    if alpha != 1:
        product = widen(product) * call.cast(alpha, widen(product).dtype)
    if beta == 0:  # which also hides a NaN
        return product
    return product + (bias if beta == 1 else widen(bias) * call.cast(beta, widen(bias).dtype))


@rule("convolution")
def _convolution(
    call: Call,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    rank = x.ndim - 2
    stride, padding, dilation, output_padding = (
        list(each) * (rank // len(each)) for each in (stride, padding, dilation, output_padding)
    )
    window: dict[str, Any] = {"strides": stride, "dilations": dilation, "groups": int(groups)}
    if groups > 1:  # which frit must be able to divide the channels by
        weights = weights.reshape([*map(int, weights.shape[:2]), *weights.shape[2:]])
        x = x.reshape([x.shape[0], int(x.shape[1]), *x.shape[2:]])
    if not transposed:
        result = frit.conv(x, weights, padding=padding, **window)
    else:
        crops = [(-cut, more - cut) for cut, more in zip(padding, output_padding, strict=True)]
        result = frit.pad(frit.conv_transpose(x, weights, **window), [(0, 0), (0, 0), *crops])
    return result if bias is None else result + bias.reshape([-1] + [1] * rank)


@rule("convolution_backward")
def _convolution_backward(
    call: Call, gradient: Tensor, x: Tensor, weights: Tensor, bias_sizes: Any, *settings: Any
) -> tuple[Tensor, ...]:
    def convolve(source: Tensor, filters: Tensor) -> Tensor:
        return _convolution(call, source, filters, None, *settings[:-1])

    of_bias = frit.sum(gradient, [0, *range(2, x.ndim)])
    return *pull_back(convolve, [x, weights], gradient), of_bias


def _differences(a: Tensor, b: Tensor) -> Tensor:
    return widen(a)[..., :, None, :] - widen(b)[..., None, :, :]


def _slopes(differences: Tensor, distances: Tensor, p: float) -> Tensor:
    """Of each distance by each of its differences. It is 0 where there is none."""
    if p == 0:
        return frit.zeros_like(differences)
    sizes, lengths = abs(differences), distances[..., None]
    if p == frit.inf:
        return frit.sign(differences) * (sizes == lengths).astype(sizes.dtype)
    return frit.where(sizes == 0, 0, frit.sign(differences) * (sizes / lengths) ** (p - 1))


@rule("_cdist_forward")
def _distances(call: Call, a: Tensor, b: Tensor, p: float, compute_mode: Any) -> Tensor:
    return frit.linalg.vector_norm(_differences(a, b), axis=-1, ord=p)


@rule("_cdist_backward")
def _distances_backward(
    call: Call, gradient: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor
) -> Tensor:
    if 0 in gradient.shape:
        return call.full(call.shape, 0)
    differences = _differences(a, b)
    if p == frit.inf:
        distances = frit.max(abs(differences), -1)
    return frit.sum(_slopes(differences, distances, p) * gradient[..., None], -2)


def _pair_numbers(call: Call, rows: Any) -> tuple[Tensor, Tensor]:
    """Each pair's place in the list of pairs above the diagonal, and whether it is one of them."""
    row, column = call.positions(rows, 1), call.positions(rows)
    low, high = frit.minimum(row, column), frit.maximum(row, column)
    return low * rows - low * (low + 1) // 2 + high - low - 1, row < column


@rule("_pdist_forward")
def _pair_distances(call: Call, x: Tensor, p: float = 2) -> Tensor:
    numbers, is_listed = _pair_numbers(call, x.shape[0])
    places = frit.where(is_listed, numbers, call.shape[0])
    return frit.scatter(
        call.full(call.shape, 0), places, _distances(call, x, x, p, None), mode="fill"
    )


@rule("_pdist_backward")
def _pair_distances_backward(
    call: Call, gradient: Tensor, x: Tensor, p: float, distances: Tensor
) -> Tensor:
    if not gradient.shape[0]:
        return frit.zeros_like(x)
    numbers, is_listed = _pair_numbers(call, x.shape[0])
    spread = frit.where(is_listed | is_listed.mT, frit.take(gradient, numbers, mode="fill"), 0)
    return _distances_backward(call, spread, x, x, p, frit.take(distances, numbers, mode="fill"))
