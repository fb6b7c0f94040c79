"""Reductions, scans and sorts."""

from collections.abc import Callable, Sequence
from typing import Any

import frit
from frit import Tensor

from .rules import Call, rule, wide, widen, with_an_axis


def _axes(x: Tensor, dim: int | Sequence[int] | None) -> Any:
    """To PyTorch, an empty list means all axes."""
    return None if not x.ndim or dim is None or dim in ([], ()) else dim


def _add_reduction(names: str, function: Callable[..., Tensor]) -> None:
    def reduce(call: Call, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        return function(call.cast(x), _axes(x, dim), keepdims=keepdim)

    rule(names)(reduce)


def _add_test(name: str) -> None:
    def reduce(call: Call, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        axes = dim if x.ndim else None
        return getattr(frit, name)(x.astype(frit.boolean), axes, keepdims=keepdim)

    rule(f"{name} {name}.dim {name}.dims")(reduce)


def _add_extreme(name: str) -> None:
    def position(call: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return getattr(frit, f"arg{name}")(with_an_axis(x), dim, keepdims=keepdim)

    def both(call: Call, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Any, ...]:
        value = getattr(frit, name)(with_an_axis(x), dim, keepdims=keepdim)
        return value, lambda: position(call, x, dim, keepdim)

    rule(f"arg{name}")(position)
    rule(f"{name}.dim")(both)
    _add_reduction(f"{name} a{name}", getattr(frit, name))


_add_reduction("sum sum.dim_IntList prims::sum", frit.sum)
_add_reduction("prod prod.dim_int", frit.prod)
_add_reduction("mean mean.dim", frit.mean)
_add_reduction("logsumexp", frit.logsumexp)
_add_test("any")
_add_test("all")
_add_extreme("min")
_add_extreme("max")


@rule("var.correction prims::var")
def _variance(
    call: Call, x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Tensor:
    lost = 1 if correction is None else correction
    return frit.var(widen(x), _axes(x, dim), correction=lost, keepdims=keepdim)


@rule("var_mean.correction")
def _variance_and_mean(
    call: Call, x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = frit.mean(widen(x), _axes(x, dim), keepdims=keepdim)
    return _variance(call, x, dim, correction, keepdim), mean


@rule("linalg_vector_norm")
def _norm(call: Call, x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    source = call.cast(x, wide(call.dtype))
    return frit.linalg.vector_norm(source, axis=_axes(x, dim), keepdims=keepdim, ord=ord)


@rule("cumsum")
def _cumsum(call: Call, x: Tensor, dim: int) -> Tensor:
    return frit.cumsum(widen(with_an_axis(call.cast(x))), dim)


@rule("cumprod")
def _cumprod(call: Call, x: Tensor, dim: int) -> Tensor:
    return frit.cumprod(widen(with_an_axis(call.cast(x))), dim)


@rule("_softmax")
def _softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return frit.softmax(with_an_axis(call.cast(x)), dim)


def softmax_or_zeros(scores: Tensor, dim: int) -> Tensor:
    largest = frit.broadcast_to(frit.max(widen(scores), dim, keepdims=True), scores.shape)
    return frit.where(largest == -frit.inf, 0, frit.softmax(scores, dim))


@rule("_safe_softmax")
def _safe_softmax(call: Call, x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return softmax_or_zeros(with_an_axis(call.cast(x)), dim)


@rule("_log_softmax")
def _log_softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return frit.log_softmax(with_an_axis(call.cast(x)), dim)


@rule("sort sort.stable")
def _sort(
    call: Call, x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> tuple[Tensor, Tensor]:
    x = with_an_axis(x)
    order = frit.argsort(x, dim, descending=descending)
    return frit.take_along_axis(x, order, dim, mode="fill"), order


@rule("topk")
def _topk(
    call: Call, x: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    return frit.topk(with_an_axis(x), int(k), dim, largest=largest)
