"""grid_sample, in two and three dimensions."""

import functools
import itertools
import operator
from typing import Any

import frit
from frit import Tensor

from .rules import Call, pull_back, rule, widen

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_CUBIC_SLOPE = -0.75


def _folded(place: Tensor, size: Tensor, padding: int, align_corners: bool) -> Tensor:
    """Brings a coordinate into the image. At the border it has no gradient."""
    if padding == _ZEROS:
        return place
    if padding == _REFLECTION:
        low, span = (0.0, size - 1) if align_corners else (-0.5, size)
        distance = frit.where(place < low, low - place, place - low)
        period = frit.where(span > 0, span, 1)
        flips = frit.stop_gradient(frit.floor(distance / period))
        rest = distance - flips * period
        place = frit.where(flips % 2 == 0, rest, span - rest) + low
    return frit.where(place <= 0, 0, frit.where(place >= size - 1, size - 1, place))


def _cubic_weight(distance: Tensor, is_outer: bool) -> Tensor:
    if is_outer:
        return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC_SLOPE
    return ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3)) * distance * distance + 1


def _taps(
    coordinate: Tensor, size: Tensor, mode: int, padding: int, align_corners: bool
) -> list[tuple[Tensor, Any]]:
    """Along one axis: the positions that a coordinate reads, with their weights."""
    place = (
        (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    )
    if mode != _CUBIC:
        place = _folded(place, size, padding, align_corners)
    if mode == _NEAREST:
        return [(frit.round(place), 1.0)]
    first = frit.stop_gradient(frit.floor(place))
    rest = place - first
    if mode == _LINEAR:
        return [(first, 1 - rest), (first + 1, rest)]
    return [
        (
            _folded(first + step, size, padding, align_corners),
            _cubic_weight(step - rest if step > 0 else rest - step, step in (-1, 2)),
        )
        for step in range(-1, 3)
    ]


@rule("grid_sampler_2d grid_sampler_3d")
def _sample(call: Call, x: Tensor, grid: Tensor, *settings: Any) -> Tensor:
    image, grid, sizes = frit.moveaxis(widen(x), 1, -1), widen(grid), x.shape[2:]
    # A grid lists the last axis first.
    axes = [
        _taps(grid[..., -1 - axis], call.cast(size, grid.dtype), *settings)
        for axis, size in enumerate(sizes)
    ]
    items, terms = call.positions(x.shape[0], len(sizes)), []
    for corner in itertools.product(*axes):
        places, weights = zip(*corner, strict=True)
        tests = [(place >= 0) & (place < size) for place, size in zip(places, sizes, strict=True)]
        key = items, *(place.astype(frit.i64) for place in places)
        weight = call.cast(functools.reduce(operator.mul, weights), image.dtype)
        term = frit.gather(image, key, mode="fill") * weight[..., None]
        terms.append(frit.where(functools.reduce(operator.and_, tests)[..., None], term, 0))
    return frit.moveaxis(functools.reduce(operator.add, terms), -1, 1)


@rule("grid_sampler_2d_backward grid_sampler_3d_backward")
def _sample_backward(call: Call, gradient: Tensor, x: Tensor, grid: Tensor, *settings: Any) -> Any:
    return pull_back(lambda *both: _sample(call, *both, *settings[:-1]), [x, grid], gradient)
