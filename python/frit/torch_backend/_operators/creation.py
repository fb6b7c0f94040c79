"""New tensors, and random ones."""

from typing import Any

import frit
from frit import Tensor

from .rules import Call, rule, wide, widen


@rule(
    "empty.memory_format empty_strided empty_permuted empty_like new_empty new_empty_strided "
    "zeros zeros_like new_zeros _efficientzerotensor"
)
def _zeros(call: Call, *_: Any) -> Tensor:
    return call.full(call.shape, 0)


@rule("ones ones_like new_ones")
def _ones(call: Call, *_: Any) -> Tensor:
    return call.full(call.shape, 1)


@rule("full full_like new_full fill.Scalar fill.Tensor scalar_tensor", is_pointwise=True)
def _full(call: Call, *arguments: Any) -> Tensor:
    return call.full(call.shape, arguments[-1])


@rule("arange.start_step arange.start prims::iota")
def _arange(call: Call, *bounds: Any, start: Any = None, step: Any = 1) -> Tensor:
    if start is None:
        start, step = bounds[0], bounds[2] if len(bounds) > 2 else step
    is_whole = call.dtype.kind != "f" or not any(isinstance(x, float) for x in (start, step))
    dtype = frit.i64 if is_whole else frit.f64
    places = call.cast(call.positions(call.shape[0]), dtype)
    return places * call.cast(step, dtype) + call.cast(start, dtype)


@rule("arange")
def _count(call: Call, end: Any) -> Tensor:
    return call.positions(call.shape[0])


def _uniform(call: Call, dtype: frit.DType) -> Tensor:
    return frit.random_uniform(call.shape, call.trace.next_seed(), dtype)


@rule("rand rand_like", is_random=True)
def _rand(call: Call, *_: Any) -> Tensor:
    return _uniform(call, call.dtype)


@rule("uniform", is_random=True)
def _between(call: Call, x: Tensor, low: float = 0, high: float = 1) -> Tensor:
    return widen(_uniform(call, call.dtype)) * (high - low) + low


@rule("randn randn_like", is_random=True)
def _randn(call: Call, *_: Any) -> Tensor:
    return frit.random_normal(call.shape, call.trace.next_seed(), wide(call.dtype))


@rule("normal_functional", is_random=True)
def _normal(call: Call, x: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    return _randn(call) * std + mean


@rule("randperm", is_random=True)
def _permutation(call: Call, size: Any) -> Tensor:
    return frit.argsort(_uniform(call, frit.f64))


@rule("bernoulli bernoulli.p", is_random=True)
def _bernoulli(call: Call, x: Tensor, p: float | None = None) -> Tensor:
    return _uniform(call, frit.f32) < (widen(x) if p is None else p)


@rule("native_dropout", is_random=True)
def _dropout(call: Call, x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, call.full(x.shape, True, frit.boolean)
    kept = _uniform(call, frit.f32) >= p
    return widen(x) * kept.astype(wide(x.dtype)) * (1 / (1 - p) if p < 1 else 0.0), kept
