"""The survey's rows for frit's own functions, each under jit. `s` is the scale: 1 or 10."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional as nn

import frit
from operator_case import Case, Constant, Function, normal, truths, unit, whole
from operator_cases import maps, operator_cases, rows

# These touch no elements, or run other functions.
WITHOUT_WORK = """asarray cond constant devices eval from_blob from_dlpack grad jit load load_arrays
    load_kernel save_arrays scan stop_gradient tensor value_and_grad while_loop broadcast_shapes
    can_cast finfo iinfo isdtype result_type recompute get_device get_all_providers
    get_available_providers set_default_logger_severity""".split()  # noqa: SIM905


def alike(name: str, inputs: Function, *arguments: Any, peer: Function | None = None) -> Case:
    """A function that NumPy has under the same name, and PyTorch too unless there is a `peer`."""
    function = name.split()[0]

    def of(module: Any) -> Function:
        return lambda *arrays: getattr(module, function)(*arrays, *arguments)

    def copied(*arrays: Any) -> Any:
        result = of(np)(*arrays)
        return [
            part.copy() if part is arrays[0] else np.require(part, requirements=["C", "O"])
            for part in (result if isinstance(result, list | tuple) else [result])
        ]

    return Case(name, inputs, peer or of(torch), own=of(frit), numpy=copied)


def one(s: int) -> list[Any]:
    return [unit(*rows(s))]


def two(s: int) -> list[Any]:
    return [unit(*rows(s)), unit(*rows(s))]


def dense(function: Function) -> Function:
    return lambda *arrays: function(*arrays).clone(memory_format=torch.contiguous_format)


def arithmetic() -> Iterator[Case]:
    names = "abs acos asin atan ceil cos cosh exp expm1 floor isfinite isinf isnan log log1p round"
    for name in [*names.split(), "sign", "sin", "sinh", "sqrt", "tan", "tanh", "trunc"]:
        yield alike(name, one)
    for name in "atan2", "floor_divide", "maximum", "minimum", "pow", "remainder":
        yield alike(name, two)
    for name in "exp", "log", "sin", "tanh":
        yield alike(f"{name} f64", lambda s: [unit(*rows(s)).astype(float)])
    yield alike("clip", one, 0.2, 0.8)
    yield alike("where", lambda s: [truths(*rows(s)), *two(s)])
    yield alike("astype", one, np.int32, peer=torch.Tensor.int)
    yield Case(
        "bitcast",
        one,
        torch.clone,
        own=lambda x: frit.bitcast(x, frit.i32),
        numpy=lambda x: x.view(np.int32).copy(),
    )
    yield alike("matmul", lambda s: [normal(128 * s, 768), normal(768, 768)])
    for axis, kind in (1, "of rows"), (0, "of columns"):
        for name in (
            "sum",
            "prod",
            "mean",
            "max",
            "min",
            "argmax",
            "argmin",
            "std",
            "var",
            "cumsum",
            "cumprod",
        ):
            yield alike(f"{name} {kind}", lambda s: [unit(*rows(s)) / 50 + 0.99], axis)
        for name in "all", "any":
            yield alike(f"{name} {kind}", lambda s: [truths(*rows(s))], axis)
    for name, ufunc in ("cummax", np.maximum), ("cummin", np.minimum):
        own, peer = getattr(frit, name), getattr(torch, name)
        yield Case(
            name,
            one,
            partial(peer, dim=1),
            own=partial(own, axis=1),
            numpy=partial(ufunc.accumulate, axis=1),
        )


def movements() -> Iterator[Case]:
    yield alike("reshape", one, (-1, 64), peer=torch.clone)
    yield alike("expand_dims", one, 0, peer=torch.clone)
    yield alike("squeeze", lambda s: [unit(1, *rows(s))], peer=torch.clone)
    yield alike("transpose", one, peer=dense(torch.t))
    for name in "swapaxes", "moveaxis":
        yield alike(name, lambda s: [unit(*maps(s))], 1, 3, peer=dense(lambda x: x.swapaxes(1, 3)))
    yield Case(
        "broadcast_to",
        lambda s: [unit(256 * s, 1)],
        dense(lambda x: x.expand(-1, 1024)),
        own=lambda x: frit.broadcast_to(x, (len(x), 1024)),
        numpy=lambda x: np.broadcast_to(x, (len(x), 1024)).copy(),
    )
    yield alike("flip", one, (1,))
    yield alike("roll", one, 5, 1)
    yield alike("tile", lambda s: [unit(64 * s, 256)], (4, 4))
    yield alike("repeat", one, 3, 1, peer=lambda x: x.repeat_interleave(3, 1))
    yield alike("pad", one, 2, peer=lambda x: nn.pad(x, [2] * 4))
    yield alike("split", one, 4, 1, peer=lambda x: torch.split_copy(x, 256, 1))
    for name in "tril", "triu":
        yield alike(name, one)
    for name in "stack", "concatenate":
        sides = [
            partial(lambda join, *parts: join(parts, -1), getattr(module, name))
            for module in (torch, frit, np)
        ]
        yield Case(name, two, sides[0], own=sides[1], numpy=sides[2])
    yield alike("take", lambda s: [*one(s), whole(2**18 * s, 2**18 * s)])
    yield alike(
        "take_along_axis",
        lambda s: [*one(s), whole(1024, *rows(s))],
        1,
        peer=lambda x, at: x.gather(1, at),
    )

    def add_at(x: Any, at: Any, y: Any) -> Any:
        np.add.at(total := x.copy(), at[:, 0], y)
        return total

    yield Case(
        "put_along_axis adding rows",
        lambda s: [unit(8000, 256), whole(8000, 4096 * s, 1), unit(4096 * s, 256)],
        lambda x, at, y: x.index_add(0, at[:, 0], y),
        own=lambda x, at, y: frit.put_along_axis(x, frit.broadcast_to(at, y.shape), y, 0, "add"),
        numpy=add_at,
    )


def standard() -> Iterator[Case]:
    """The names of the array API standard that the other groups lack."""
    names = "asinh atanh log10 log2 logical_not negative reciprocal signbit square"
    for name in names.split():
        yield alike(name, one)
    for name in "conj", "positive", "real":
        yield alike(name, one, peer=torch.clone)
    yield alike("imag", one, peer=torch.zeros_like)
    yield alike("acosh", lambda s: [unit(*rows(s)) + 1])
    names = """add copysign divide greater greater_equal hypot isclose less less_equal logaddexp
        logical_and logical_or logical_xor multiply nextafter not_equal subtract"""
    for name in names.split():
        yield alike(name, two)
    yield alike("equal", two, peer=torch.eq)
    for name in "and", "or", "xor", "left_shift", "right_shift":
        yield alike(f"bitwise_{name}", lambda s: [whole(16, *rows(s), dtype=np.int32)] * 2)
    yield alike("bitwise_invert", lambda s: [whole(16, *rows(s))], peer=torch.bitwise_not)
    yield alike("count_nonzero", lambda s: [truths(*rows(s))], 1)
    yield alike("diff", one)
    yield alike("matrix_transpose", one, peer=dense(torch.t))
    yield alike("permute_dims", one, (1, 0), peer=dense(torch.t))
    yield alike("unstack", lambda s: [unit(4, *rows(s))], peer=torch.unbind_copy)
    yield alike("vecdot", two, peer=torch.linalg.vecdot)
    yield alike("tensordot", lambda s: [normal(128 * s, 24, 32), normal(24, 32, 768)])
    yield alike(
        "meshgrid",
        lambda s: [unit(256 * s), unit(1024)],
        peer=lambda *lines: [x.contiguous() for x in torch.meshgrid(*lines, indexing="xy")],
    )
    yield alike(
        "broadcast_arrays",
        lambda s: [unit(256 * s, 1), unit(1024)],
        peer=lambda *parts: [x.contiguous() for x in torch.broadcast_tensors(*parts)],
    )
    for name, peer in ("cumulative_sum", torch.cumsum), ("cumulative_prod", torch.cumprod):
        own, numpy = (partial(getattr(module, name), axis=1) for module in (frit, np))
        yield Case(name, one, partial(peer, dim=1), own=own, numpy=numpy)
    joins = [partial(lambda m, *parts: m.concat(parts), module) for module in (torch, frit, np)]
    yield Case("concat", two, joins[0], own=joins[1], numpy=joins[2])


def searches() -> Iterator[Case]:
    def numbers(s: int) -> list[Any]:
        return [whole(10**4, 10**5 * s)]

    yield alike("nonzero", lambda s: [truths(*rows(s))])
    yield alike("searchsorted", lambda s: [np.sort(normal(10**4)), normal(10**5 * s)])
    yield alike("isin", lambda s: [*numbers(s), whole(10**4, 1000)])
    yield Case("unique_values", numbers, torch.unique, own=frit.unique_values, numpy=np.unique)
    for kind in "all", "counts", "inverse":
        peer = partial(
            torch.unique, return_inverse=kind != "counts", return_counts=kind != "inverse"
        )
        yield alike(f"unique_{kind}", numbers, peer=peer)


def beyond_numpy() -> Iterator[Case]:
    """NumPy has these under other names, or as short expressions."""

    def added(x: Any, key: Any, y: Any) -> Any:
        np.add.at(total := x.copy(), key, y)
        return total

    def points(s: int) -> list[Any]:
        return [*one(s), whole(256 * s, 10**5 * s), whole(1024, 10**5 * s)]

    def pairs(x: Any) -> Any:
        return np.fft.rfft(x).view(np.float32).reshape(len(x), -1, 2)

    yield Case("rsqrt", one, torch.rsqrt, own=frit.rsqrt, numpy=lambda x: 1 / np.sqrt(x))
    yield Case("silu", one, nn.silu, own=frit.silu, numpy=lambda x: x / (1 + np.exp(-x)))
    yield Case("rfft", one, torch.fft.rfft, own=frit.rfft, numpy=pairs)
    yield Case(
        "allclose",  # without the reading of its result, which jit cannot trace
        lambda s: one(s) * 2,
        torch.allclose,
        own=lambda a, b: frit.isclose(a, b).all(),
        numpy=lambda a, b: np.array(np.allclose(a, b)),
    )
    yield Case(
        "logsumexp",
        one,
        partial(torch.logsumexp, dim=1),
        own=partial(frit.logsumexp, axis=1),
        numpy=lambda x: np.log(np.exp(x - x.max(1)[:, None]).sum(1)) + x.max(1),
    )
    yield Case(
        "one_hot",
        lambda s: [whole(1024, 256 * s)],
        lambda labels: nn.one_hot(labels, 1024),
        own=lambda labels: frit.one_hot(labels, 1024),
        numpy=lambda labels: (labels[:, None] == np.arange(1024)).astype(np.float32),
    )
    yield Case(
        "interpolate",
        lambda s: [unit(*maps(s))],
        partial(nn.interpolate, scale_factor=2),
        own=partial(frit.interpolate, scale_factor=2),
        numpy=lambda x: x.repeat(2, 2).repeat(2, 3),
    )
    yield Case(
        "gather",
        points,
        lambda x, *key: x[key],
        own=lambda x, *key: frit.gather(x, key),
        numpy=lambda x, *key: x[key],
    )
    yield Case(
        "scatter",
        points,
        lambda x, *key: x.index_put(key, x.new_ones(()), accumulate=True),
        own=lambda x, *key: frit.scatter(x, key, 1, "add"),
        numpy=lambda x, *key: added(x, key, np.float32(1)),
    )
    yield Case(
        "scatter_add",
        lambda s: [*two(s), whole(1024, *rows(s))],
        lambda x, y, at: x.scatter_add(1, at, y),
        own=lambda x, y, at: frit.scatter_add(x, at, y, 1),
        numpy=lambda x, y, at: added(x, (np.arange(len(x))[:, None], at), y),
    )


def sorts() -> Iterator[Case]:
    inputs = {
        "of 100,000": lambda s: [normal(10**5 * s)],
        "of i64": lambda s: [whole(2**62, 10**5 * s)],
        "of rows of 1,000": lambda s: [normal(100 * s, 1000)],
        "of rows of 16": lambda s: [normal(10**4 * s, 16)],
    }
    for kind, made in inputs.items():
        yield alike(f"sort {kind}", made)
        stable = partial(np.argsort, stable=True)
        yield Case(
            f"argsort {kind}",
            made,
            partial(torch.argsort, stable=True),
            own=frit.argsort,
            numpy=stable,
        )


def generators() -> Iterator[Case]:
    filled = {
        "zeros": lambda x: frit.zeros(x.shape, device=x.device),
        "ones": lambda x: frit.ones(x.shape, device=x.device),
        "full": lambda x: frit.full(x.shape, 1.0, device=x.device),
        "empty": lambda x: frit.empty(x.shape, device=x.device),
        "empty_like": frit.empty_like,
        "zeros_like": frit.zeros_like,
        "ones_like": frit.ones_like,
        "full_like": lambda x: frit.full_like(x, 1.0),
    }
    for name, own in filled.items():
        # NumPy's own zeros are pages that the system has yet to make.
        fill = partial(np.full_like, fill_value=name.startswith(("ones", "full")))
        yield Case(name, one, torch.ones_like, own=own, numpy=fill)
    sides = {
        "arange": lambda module, x: module.arange(len(x) * 1024, device=x.device),
        "linspace": lambda module, x: module.linspace(0, 1, len(x) * 1024, device=x.device),
        "eye": lambda module, x: module.eye(*x.shape, device=x.device),
    }
    for name, make in sides.items():
        yield Case(
            name, one, partial(make, torch), own=partial(make, frit), numpy=partial(make, np)
        )
    random = np.random.default_rng(0)
    draws = {
        "random_bits": lambda x: random.integers(2**32, size=x.shape, dtype=np.uint32),
        "random_uniform": lambda x: random.random(x.shape, np.float32),
        "random_normal": lambda x: random.standard_normal(x.shape, np.float32),
    }
    for name, draw in draws.items():
        own = partial(lambda make, x, seed: make(x.shape, seed), getattr(frit, name))
        inputs = lambda s: [*one(s), np.array(1)]  # noqa: E731
        numpy = partial(lambda draw, x, _: draw(x), draw)
        yield Case(
            name, inputs, lambda x, _: torch.randn_like(x), own=own, numpy=numpy, compared=False
        )


def layers() -> Iterator[Case]:
    """NumPy lacks these, so each takes the inputs and the peers of an operator's row."""
    operators = {case.name: case for case in operator_cases()}
    functions: dict[str, tuple[str, Function]] = {
        "relu": ("Relu", frit.relu),
        "gelu": ("Gelu", frit.gelu),
        "erf": ("Erf", frit.erf),
        "sigmoid": ("Sigmoid", frit.sigmoid),
        "softmax": ("Softmax of rows", frit.softmax),
        "log_softmax": ("LogSoftmax of rows", frit.log_softmax),
        "layer_norm": ("LayerNormalization", lambda x, w, b: frit.layer_norm(x) * w + b),
        "conv": ("Conv 3x3", partial(frit.conv, padding=1)),
        "conv_transpose": ("ConvTranspose", partial(frit.conv_transpose, strides=2)),
        "max_pool": ("MaxPool", lambda x: frit.max_pool(x, 3, strides=2)),
        "avg_pool": ("AveragePool", lambda x: frit.avg_pool(x, 3, strides=2)),
        "attention": ("Attention", frit.attention),
        "einsum": ("Einsum", partial(frit.einsum, "bqhd,bkhd->bhqk")),
        "topk": ("TopK 50 of a vocabulary", lambda x: tuple(frit.topk(x, 50))),
    }
    for name, (row, own) in functions.items():
        yield replace(operators[row], name=name, own=own, operator=row.split()[0])


def quantised() -> Iterator[Case]:
    """The encoding is int8, with a scale for each row."""

    def rounded(module: Any, x: Any) -> Any:
        scales = module.amax(abs(x), 1)[:, None] / 127
        return module.asarray(module.round(x / scales), dtype=module.int8)

    def parts(s: int) -> list[Any]:
        return [whole(127, *rows(s), dtype=np.int8), unit(256 * s, 1)]

    yield Case(
        "quantize",
        one,
        partial(rounded, torch),
        own=lambda x: frit.quantize(x, "int8").data,
        numpy=partial(rounded, np),
        compared=False,
    )
    yield Case(
        "dequantize",
        parts,
        torch.mul,
        own=lambda codes, scales: frit.dequantize(encoded(codes, scales)),
        numpy=np.multiply,
    )
    yield Case(
        "quantized_matmul",
        lambda s: [normal(16, 1024), *map(Constant, parts(s))],
        lambda x, codes, scales: x @ (codes * scales).T,
        own=lambda x, *weights: frit.quantized_matmul(x, encoded(*weights)),
        numpy=lambda x, codes, scales: x @ (codes * scales).T,
    )


def encoded(codes: frit.Tensor, scales: frit.Tensor) -> frit.Quantized:
    return frit.Quantized(frit.bitcast(codes, frit.u8), "int8", scales)


def function_cases() -> Iterator[Case]:
    groups = arithmetic, movements, standard, searches, beyond_numpy, sorts, generators, layers
    for group in *groups, quantised:
        yield from group()
