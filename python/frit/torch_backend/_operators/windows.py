"""Pooling."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import frit
from frit import Tensor

from .rules import Call, pull_back, rule, widen


class _Taps(NamedTuple):
    """Along one axis, by place and tap: the position in the source, and whether it counts."""

    positions: Tensor
    counts: Tensor


def _per_axis(rank: int, setting: Any) -> list[Any]:
    items = list(setting) if isinstance(setting, Sequence) else [setting]
    return items * (rank // len(items))


def _settings(rank: int, kernel: Any, stride: Any, *others: Any) -> list[list[Any]]:
    return [_per_axis(rank, each) for each in (kernel, stride or kernel, *others)]


def _sliding(call: Call, sizes: Sequence[Any], places: Sequence[Any], *window: Any) -> list[_Taps]:
    taps = []
    for size, count, kernel, stride, padding, dilation in zip(sizes, places, *window, strict=True):
        positions = call.positions(count, 1) * stride + call.positions(kernel) * dilation - padding
        taps.append(_Taps(positions, (positions >= 0) & (positions < size)))
    return taps


def _adaptive(call: Call, sizes: Sequence[Any], places: Sequence[Any]) -> list[_Taps]:
    taps = []
    for size, count in zip(sizes, places, strict=True):
        place = call.positions(count, 1)
        positions = place * size // count + call.positions((size + count - 1) // count + 1)
        taps.append(_Taps(positions, positions * count < (place + 1) * size))
    return taps


def _spread(tables: Sequence[Tensor]) -> list[Tensor]:
    """Gives the tables of all axes the shape [places..., taps...], for broadcasting."""
    rank = len(tables)
    return [
        table.reshape([size if each == axis else 1 for size in table.shape for each in range(rank)])
        for axis, table in enumerate(tables)
    ]


def _windows(x: Tensor, taps: Sequence[_Taps]) -> tuple[Tensor, Tensor]:
    """[..., places..., taps...], and which of those elements count."""
    windows = frit.gather(x, (..., *_spread([each.positions for each in taps])), mode="fill")
    return windows, functools.reduce(operator.and_, _spread([each.counts for each in taps]))


def _flat_positions(sizes: Sequence[Any], taps: Sequence[_Taps]) -> Tensor:
    parts = _spread([each.positions for each in taps])
    return functools.reduce(
        operator.add, (part * math.prod(sizes[axis + 1 :]) for axis, part in enumerate(parts))
    )


def _sums(x: Tensor, taps: Sequence[_Taps]) -> tuple[Tensor, Tensor]:
    """Of each window's elements, and their number."""
    windows, counts = _windows(widen(x), taps)
    axes = range(-len(taps), 0)
    return frit.sum(frit.where(counts, windows, 0), axes), frit.sum(counts, axes)


def _lowest(x: Tensor) -> Any:
    return -frit.inf if x.dtype.kind == "f" else frit.iinfo(x.dtype).min


def _maxima(x: Tensor, taps: Sequence[_Taps]) -> Tensor:
    windows, counts = _windows(x, taps)
    return frit.max(frit.where(counts, windows, _lowest(x)), range(-len(taps), 0))


def _places_of(maxima: Tensor, x: Tensor, taps: Sequence[_Taps]) -> Tensor:
    """In the flattened image: the first of equal elements, or the last NaN."""
    rank = len(taps)
    windows, counts = _windows(x, taps)
    flat, area = _flat_positions(x.shape[-rank:], taps), math.prod(x.shape[-rank:])
    is_largest = windows == maxima.reshape([*maxima.shape] + [1] * rank)
    ranks = frit.where(windows != windows, -1 - flat, frit.where(is_largest, flat, area))
    best = frit.min(frit.where(counts, ranks, area), range(-rank, 0))
    return frit.where(best < 0, -1 - best, best)


def _to_chosen(gradient: Tensor, x: Tensor, chosen: Tensor, taps: Sequence[_Taps]) -> Tensor:
    """As the transpose of a window, this is a gather, where a scatter would need a sort."""
    rank = len(taps)
    is_chosen = _flat_positions(x.shape[-rank:], taps) == chosen.reshape(
        [*chosen.shape] + [1] * rank
    )

    def pick(source: Tensor) -> Tensor:
        windows, counts = _windows(source, taps)
        return frit.sum(frit.where(counts & is_chosen, windows, 0), range(-rank, 0))

    return pull_back(pick, [frit.zeros_like(x)], gradient)[0]


def _batched(x: Tensor, rank: int) -> Tensor:
    return x if x.ndim == rank + 2 else x[None]


def _max_pool(
    rank: int,
    call: Call,
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> tuple[Any, ...]:
    window = kernel, stride, padding, dilation = _settings(rank, kernel, stride, padding, dilation)
    taps = _sliding(call, x.shape[-rank:], call.shape[-rank:], *window)
    if set(dilation) == {1}:
        maxima = frit.max_pool(
            _batched(x, rank), kernel, strides=stride, padding=padding, ceil_mode=ceil_mode
        ).reshape(call.shape)
    else:
        maxima = _maxima(x, taps)
    return maxima, lambda: _places_of(maxima, x, taps)


def _max_pool_backward(
    rank: int, call: Call, gradient: Tensor, x: Tensor, *settings: Any
) -> Tensor:
    *window, _, chosen = settings
    taps = _sliding(call, x.shape[-rank:], gradient.shape[-rank:], *_settings(rank, *window))
    return _to_chosen(gradient, x, chosen, taps)


def _average(
    rank: int,
    call: Call,
    shape: Sequence[Any],
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    window = kernel, stride, padding = _settings(rank, kernel, stride, padding)
    if divisor_override or x.dtype.kind != "f":
        taps = _sliding(call, x.shape[-rank:], shape[-rank:], *window, [1] * rank)
        sums, counts = _sums(x, taps)
        if count_include_pad:
            padded = [size + 2 * more for size, more in zip(x.shape[-rank:], padding, strict=True)]
            taps = _sliding(call, padded, shape[-rank:], kernel, stride, [0] * rank, [1] * rank)
            counts = _sums(x, taps)[1]
        return sums.astype(frit.f64 if x.dtype.kind != "f" else sums.dtype) / (
            divisor_override or counts
        )
    source = _batched(x, rank)
    if count_include_pad and any(padding):
        source = frit.pad(source, [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
        padding = [0] * rank
    means = frit.avg_pool(source, kernel, strides=stride, padding=padding, ceil_mode=ceil_mode)
    # A last window that starts in the padding does not count.
    return means[(..., *map(slice, shape[-rank:]))].reshape(shape)


def _adaptive_average(call: Call, x: Tensor, places: Sequence[Any]) -> Tensor:
    rank = len(places)
    pairs = list(zip(x.shape[-rank:], places, strict=True))
    if all(isinstance(size, int) and size % count == 0 for size, count in pairs):
        kernel = [size // count for size, count in pairs]
        return frit.avg_pool(_batched(x, rank), kernel).reshape([*x.shape[:-rank], *places])
    sums, counts = _sums(x, _adaptive(call, x.shape[-rank:], places))
    return sums / counts


def _add_pools(rank: int) -> None:
    rule(f"max_pool{rank}d_with_indices")(functools.partial(_max_pool, rank))
    rule(f"max_pool{rank}d_with_indices_backward")(functools.partial(_max_pool_backward, rank))

    @rule(f"avg_pool{rank}d")
    def average(call: Call, x: Tensor, *settings: Any) -> Tensor:
        return _average(rank, call, call.shape, x, *settings)

    @rule(f"avg_pool{rank}d_backward")
    def average_backward(call: Call, gradient: Tensor, x: Tensor, *settings: Any) -> Tensor:
        def pool(source: Tensor) -> Tensor:
            return _average(rank, call, gradient.shape, source, *settings)

        return pull_back(pool, [frit.zeros_like(x)], gradient)[0]

    @rule(f"_adaptive_avg_pool{rank}d")
    def adaptive_average(call: Call, x: Tensor, size: Any) -> Tensor:
        return _adaptive_average(call, x, call.shape[-rank:])

    @rule(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_average_backward(call: Call, gradient: Tensor, x: Tensor) -> Tensor:
        def pool(source: Tensor) -> Tensor:
            return _adaptive_average(call, source, gradient.shape[-rank:])

        return pull_back(pool, [frit.zeros_like(x)], gradient)[0]

    @rule(f"adaptive_max_pool{rank}d")
    def adaptive_max(call: Call, x: Tensor, size: Any) -> tuple[Any, ...]:
        taps = _adaptive(call, x.shape[-rank:], call.shape[-rank:])
        maxima = _maxima(x, taps)
        return maxima, lambda: _places_of(maxima, x, taps)

    @rule(f"adaptive_max_pool{rank}d_backward")
    def adaptive_max_backward(call: Call, gradient: Tensor, x: Tensor, chosen: Tensor) -> Tensor:
        taps = _adaptive(call, x.shape[-rank:], gradient.shape[-rank:])
        return _to_chosen(gradient, x, chosen, taps)


_add_pools(2)
_add_pools(3)
