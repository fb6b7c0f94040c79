"""Seeded calls of each function of the array API standard, with NumPy's arrays and dtypes in place
of a library's. Some are wrong on purpose: an axis is out of range, or shapes do not fit.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Call = tuple[tuple[Any, ...], dict[str, Any]]

FLOATS = ["float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*FLOATS * 3, *INTEGERS]
BITS = ["bool", *INTEGERS]
ALL = ["bool", *NUMBERS]


def call(*args: Any, **kwargs: Any) -> Call:
    return args, kwargs


class Draw:
    def __init__(self, seed: Sequence[int]) -> None:
        self.random = np.random.default_rng(seed)

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def among(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def whole(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def flag(self) -> bool:
        return self.chance(0.5)

    def dtype(self, names: list[str] = ALL) -> np.dtype[Any]:
        return np.dtype(self.among(*names))

    def size(self) -> int:
        return self.among(0, 1, 1, 2, 2, 3, 3, 3, 4, 5, 5, 9, 17)

    def shape(self, low: int = 0, high: int = 3) -> tuple[int, ...]:
        return tuple(self.size() for _ in range(self.whole(low, high)))

    def nearly(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The shape, or now and then one that does not fit it."""
        return tuple(size + 2 if self.chance(0.04) else size for size in shape)

    def beside(self, shape: Sequence[int]) -> tuple[int, ...]:
        """A shape that mostly broadcasts to this one."""
        kept = shape[self.whole(0, len(shape)) :] if self.chance(0.3) else shape
        return self.nearly([1 if self.chance(0.2) else size for size in kept])

    def array(self, names: Any = ALL, shape: Any = None, wild: bool = True) -> Array:
        """With `wild`, some elements are extremes, infinities, NaN or subnormal."""
        dtype = self.dtype(names) if isinstance(names, list) else names
        shape = self.shape() if shape is None else shape
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        if dtype.kind == "f":
            plain = np.asarray(self.random.normal(0, 2, shape), dtype)
            plain = np.where(self.random.random(shape) < 0.3, np.round(plain * 2) / 2, plain)
            info: Any = np.finfo(dtype)
            rare = np.array(
                [0, 1, np.inf, np.nan, info.max, info.tiny / 8, 1e-20, 1e20, 1000], dtype
            )
            rare = np.concatenate([rare, -rare])
        else:
            info = np.iinfo(dtype)
            plain = self.random.integers(max(info.min, -6), 7, shape, dtype)
            rare = np.array([info.min, info.max, info.max - 1, info.max // 3], dtype)
        is_rare = self.random.random(shape) < (0.3 if wild else 0)
        return np.asarray(np.where(is_rare, self.random.choice(rare, shape), plain), dtype)

    def mate(self, x: Array, shape: Any, wild: bool = True) -> Array:
        """An array of a dtype that the standard mostly lets meet that of `x`."""
        names = {"b": ["bool"], "f": FLOATS}.get(x.dtype.kind, INTEGERS)
        return self.array(x.dtype if self.flag() else names, shape, wild)

    def partner(self, x: Array, shape: Any, wild: bool = False) -> Array:
        """As `mate`, for the functions in which array-api-strict lets u64 meet a signed type."""
        y = self.mate(x, shape, wild)
        return y.astype(x.dtype) if "uint64" in (x.dtype, y.dtype) else y

    def number(self, x: Array) -> Any:
        """A Python number that may meet `x`."""
        if x.dtype.kind == "f":
            return self.among(0.0, -0.0, 2, 0.5, -1.25, np.inf, np.nan)
        return self.flag() if x.dtype.kind == "b" else self.whole(-2, 6)

    def pair(self, names: list[str]) -> tuple[Any, Any]:
        x = self.array(names)
        y = self.number(x) if self.chance(0.25) else self.mate(x, self.beside(x.shape))
        return (x, y) if self.flag() else (y, x)

    def axis(self, rank: int) -> int:
        if rank == 0 or self.chance(0.06):
            return self.among(rank + 1, -rank - 2)
        return self.whole(-rank, rank - 1)

    def axes(self, rank: int) -> tuple[int, ...]:
        if self.chance(0.08):
            return self.axis(rank), self.axis(rank)
        chosen = self.random.permutation(rank)[: self.whole(0, rank)]
        return tuple(int(axis) - rank * self.flag() for axis in chosen)

    def any_axes(self, rank: int) -> Any:
        return self.among(None, self.axis(rank), self.axes(rank))

    def indices(self, size: int, shape: Any) -> Array:
        reach = size + 1 if self.chance(0.1) else size
        return self.random.integers(-reach, max(reach, 1), shape)

    def matrices(self, is_square: bool = True) -> Array:
        """They are well conditioned, and need their rows exchanged."""
        rows = self.size()
        columns = rows if is_square and self.chance(0.93) else self.size()
        x = self.array(FLOATS, (*self.shape(0, 2), rows, columns), wild=False)
        strong = self.random.permutation(np.eye(rows, columns)) * self.among(-15, 15)
        return x + strong.astype(x.dtype)


Maker = Callable[[Draw], Call]
CALLS: dict[str, Maker] = {}


def calls(names: str) -> Callable[[Maker], Maker]:
    def register(maker: Maker) -> Maker:
        CALLS.update(dict.fromkeys(names.split(), maker))
        return maker

    return register


def of_one(names: str, dtypes: list[str]) -> None:
    calls(names)(lambda d: call(d.array(dtypes)))


def of_two(names: str, dtypes: list[str]) -> None:
    calls(names)(lambda d: call(*d.pair(dtypes)))


of_one("acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2", FLOATS)
of_one("reciprocal signbit sin sinh sqrt tan tanh", FLOATS)
of_one("abs ceil conj floor isfinite isinf isnan negative positive real round sign", NUMBERS)
of_one("square trunc", NUMBERS)
of_one("bitwise_invert", BITS)
of_one("logical_not", ["bool"])
of_one("from_dlpack matrix_transpose nonzero unique_all unique_counts unique_values", ALL)
# The order among NaNs is open, and array-api-strict keeps it only in unique_all.
calls("unique_inverse")(lambda d: call(np.where((x := d.array()) == x, x, np.ones_like(x))))
of_two("atan2 copysign divide hypot logaddexp nextafter", FLOATS)
of_two("add floor_divide greater greater_equal less less_equal maximum minimum", NUMBERS)
of_two("multiply remainder subtract", NUMBERS)
of_two("bitwise_and bitwise_or bitwise_xor", BITS)
of_two("equal not_equal", ALL)
of_two("logical_and logical_or logical_xor", ["bool"])
calls("iinfo finfo")(lambda d: call(d.among(d.dtype(), d.array())))
calls("can_cast")(lambda d: call(d.among(d.dtype(), d.array()), d.dtype()))
# array-api-strict ignores `invert`, so test_module_functions.py compares that with NumPy.
calls("isin")(lambda d: call(*d.pair(INTEGERS)))
calls("tril triu")(lambda d: call(d.array(shape=d.shape(1, 3)), k=d.whole(-4, 4)))
calls("broadcast_to")(lambda d: call(d.array(shape=d.beside(shape := d.shape())), shape))
calls("flip")(lambda d: call(x := d.array(), axis=d.any_axes(x.ndim)))
calls("unstack")(lambda d: call(x := d.array(), axis=d.axis(x.ndim)))
calls("tile")(lambda d: call(d.array(), tuple(d.whole(0, 3) for _ in d.shape())))
calls("zeros ones empty")(lambda d: call(d.among(d.shape(), d.whole(-1, 4)), dtype=d.dtype()))
calls("zeros_like ones_like empty_like")(lambda d: call(d.array(), dtype=d.among(None, d.dtype())))
calls("full")(lambda d: call(d.shape(), d.number(x := d.array()), dtype=x.dtype))
calls("full_like")(lambda d: call(x := d.array(), d.number(x)))
calls("linalg.det linalg.slogdet")(lambda d: call(d.matrices()))
calls("linalg.svdvals")(lambda d: call(d.matrices(False)))
calls("linalg.qr")(lambda d: call(d.matrices(False), mode=d.among("reduced", "complete")))


@calls("bitwise_left_shift bitwise_right_shift")
def _shift(d: Draw) -> Call:
    """The standard leaves negative shifts and negative powers of integers open."""
    x = d.array(INTEGERS)
    return call(x, d.among(d.whole(0, 7), abs(d.mate(x, d.beside(x.shape), wild=False))))


@calls("pow")
def _pow(d: Draw) -> Call:
    if d.flag():
        return _shift(d)
    x, y = d.pair(FLOATS)
    # For an array of one 0.5, NumPy takes the root, which differs at -0 and -inf.
    return call(x, y * 3 if isinstance(y, np.ndarray) and np.all(y == 0.5) else y)


@calls("asarray")
def _asarray(d: Draw) -> Call:
    x = d.array(wild=False)
    if d.flag():
        return call(x.tolist(), dtype=x.dtype)
    return call(x, dtype=d.among(None, x.dtype, d.dtype(FLOATS)), copy=d.among(None, True))


@calls("astype")
def _astype(d: Draw) -> Call:
    x, dtype = d.array(), d.dtype()
    if x.dtype.kind == "f" and dtype.kind in "iu":  # only what fits has a defined result
        x = np.asarray(abs(d.array(x.dtype, wild=False)))
    return call(x, dtype, copy=d.flag())


@calls("arange")
def _arange(d: Draw) -> Call:
    if d.flag():
        return call(
            d.whole(0, 9), d.among(None, d.whole(0, 9)), d.whole(1, 3), dtype=d.dtype(NUMBERS)
        )
    if d.flag():
        return call(d.whole(-9, 9), d.whole(-9, 9), d.whole(-3, 3))
    return call(d.whole(-9, 9) / 7, d.whole(-9, 9), d.among(0.3, -0.25), dtype=d.dtype(FLOATS))


@calls("linspace")
def _linspace(d: Draw) -> Call:
    ends = d.whole(-9, 9) / 7, d.whole(-9, 9)
    return call(*ends, d.whole(-1, 9), dtype=d.dtype(FLOATS), endpoint=d.flag())


@calls("eye")
def _eye(d: Draw) -> Call:
    return call(d.whole(-1, 5), d.among(None, d.size()), k=d.whole(-3, 3), dtype=d.dtype())


@calls("meshgrid")
def _meshgrid(d: Draw) -> Call:
    dtype = d.dtype(NUMBERS)
    vectors = [d.array(dtype, (size,)) for size in d.shape()]
    return call(*vectors, indexing=d.among("xy", "xy", "ij", "ij", "yx"))


@calls("broadcast_arrays")
def _broadcast_arrays(d: Draw) -> Call:
    shape = d.shape()
    return call(*(d.array(shape=d.beside(shape)) for _ in range(d.whole(0, 3))))


calls("broadcast_shapes")(lambda d: call(*(x.shape for x in _broadcast_arrays(d)[0])))


@calls("isdtype")
def _isdtype(d: Draw) -> Call:
    names = "bool", "signed integer", "unsigned integer", "integral", "real floating", "numeric"
    kinds = [d.among(*names, "complex floating", d.dtype()) for _ in range(2)]
    return call(d.dtype(), d.among(kinds[0], kinds[0], tuple(kinds), "no kind"))


@calls("result_type")
def _result_type(d: Draw) -> Call:
    x = d.array()
    return call(
        *d.among(
            (x,),
            (x.dtype, d.mate(x, ()).dtype),
            (x, d.mate(x, ()), d.number(x) > 0 if x.dtype == bool else 2),
        )
    )


@calls("clip")
def _clip(d: Draw) -> Call:
    x = d.array(NUMBERS)
    low = d.among(None, 1, np.minimum(d.array(x.dtype, d.beside(x.shape)), 2))
    high = d.among(None, 3, np.maximum(d.array(x.dtype, d.beside(x.shape)), 2))
    return call(x, min=low, max=high)


@calls("where")
def _where(d: Draw) -> Call:
    x, y = d.pair(ALL)
    return call(d.array(["bool"], d.beside(max(np.shape(x), np.shape(y), key=len))), x, y)


@calls("take")
def _take(d: Draw) -> Call:
    x = d.array(shape=tuple(max(size, 1) for size in d.shape(1)))
    axis = d.axis(x.ndim)
    indices = d.indices(x.shape[axis % x.ndim], d.size())
    return call(x, indices, axis=None if x.ndim == 1 and d.flag() else axis)


@calls("take_along_axis")
def _take_along_axis(d: Draw) -> Call:
    x = d.array(shape=tuple(max(size, 1) for size in d.shape(1)))
    axis = d.axis(x.ndim)
    shape = [1 if d.chance(0.2) else size for size in d.nearly(x.shape)]
    shape[axis % x.ndim] = d.size()
    return call(x, d.indices(x.shape[axis % x.ndim], shape), axis=axis)


@calls("matmul")
def _matmul(d: Draw) -> Call:
    batch, inner = d.shape(0, 2), d.size()
    a = d.array(NUMBERS, d.among((inner,), (*batch, d.size(), inner)), wild=False)
    shape = d.among(d.nearly([inner]), (*d.beside(batch), *d.nearly([inner]), d.size()), ())
    return call(a, d.partner(a, shape))


@calls("tensordot")
def _tensordot(d: Draw) -> Call:
    shared = d.shape(0, 2)
    a = d.array(NUMBERS, (*d.shape(0, 2), *shared), wild=False)
    b = d.partner(a, (*d.nearly(shared), *d.shape(0, 2)))
    lists = tuple(range(-len(shared), 0))[::-1], tuple(range(len(shared)))[::-1]
    return call(a, b, axes=d.among(len(shared), lists))


@calls("vecdot")
def _vecdot(d: Draw) -> Call:
    a = d.array(NUMBERS, d.shape(1), wild=False)
    axis = d.whole(-a.ndim, -1)
    shape = [1 if d.chance(0.3) else size for size in a.shape]
    shape[axis] = a.shape[axis]
    return call(a, d.partner(a, d.nearly(shape)), axis=axis)


@calls("concat")
def _concat(d: Draw) -> Call:
    x = d.array(shape=d.shape(1))
    axis, shape = d.axis(x.ndim), list(d.nearly(x.shape))
    shape[axis % x.ndim] = d.size()
    return call([x, d.mate(x, shape), x][: d.whole(1, 3)], axis=d.among(axis, axis, None))


@calls("stack")
def _stack(d: Draw) -> Call:
    x = d.array()
    return call([x, d.mate(x, d.nearly(x.shape))][: d.whole(1, 2)], axis=d.axis(x.ndim + 1))


@calls("expand_dims")
def _expand_dims(d: Draw) -> Call:
    x = d.array()
    return call(x, axis=d.among(d.axis(x.ndim + 1), (d.axis(x.ndim + 2), d.axis(x.ndim + 2))))


@calls("squeeze")
def _squeeze(d: Draw) -> Call:
    x = d.array(shape=[d.among(1, 1, 1, 3) for _ in d.shape(1)])
    return call(x, axis=d.among(d.axis(x.ndim), d.axes(x.ndim)))


@calls("moveaxis")
def _moveaxis(d: Draw) -> Call:
    x = d.array(shape=d.shape(1, 4))
    one, other = d.axes(x.ndim), d.axes(x.ndim)
    pairs = one[: len(other)], other[: len(one)]
    return call(x, *d.among((d.axis(x.ndim), d.axis(x.ndim)), pairs, pairs, (one, other)))


@calls("permute_dims")
def _permute_dims(d: Draw) -> Call:
    x = d.array()
    return call(
        x, d.axes(x.ndim) if d.chance(0.2) else tuple(d.random.permutation(x.ndim).tolist())
    )


@calls("repeat")
def _repeat(d: Draw) -> Call:
    x = d.array(shape=d.shape(1))
    axis = d.among(None, d.axis(x.ndim))
    length = x.size if axis is None else x.shape[axis % x.ndim]
    counts = d.random.integers(-d.chance(0.1), 4, d.among(d.nearly([length]), (1,)))
    return call(x, d.among(d.whole(0, 3), counts), axis=axis)


@calls("reshape")
def _reshape(d: Draw) -> Call:
    x = d.array()
    shape = [*d.random.permutation(d.nearly(x.shape)).tolist(), 1]
    if d.flag():
        shape[: d.whole(1, 2)] = [-1]
    return call(x, tuple(shape), copy=d.among(None, True))


@calls("roll")
def _roll(d: Draw) -> Call:
    x = d.array(shape=d.shape(1))
    axis = d.among(None, d.axis(x.ndim), d.axes(x.ndim) or 0)
    if isinstance(axis, tuple) and d.flag():
        return call(x, tuple(d.whole(-20, 20) for _ in axis), axis=axis)
    return call(x, d.whole(-20, 20), axis=axis)


@calls("argmax argmin")
def _argmax(d: Draw) -> Call:
    x = d.array(NUMBERS)
    return call(x, axis=d.among(None, d.axis(x.ndim)), keepdims=d.flag())


@calls("searchsorted")
def _searchsorted(d: Draw) -> Call:
    x, side = d.array(NUMBERS, (d.size(),)), d.among("left", "right")
    values = d.partner(x, d.shape(), wild=True) if d.chance(0.8) else abs(d.number(x))
    if d.flag():
        return call(x, values, side=side, sorter=np.argsort(x))
    return call(np.sort(x), values, side=side)


@calls("sort argsort")
def _sort(d: Draw) -> Call:
    x = d.array(NUMBERS, d.shape(1))
    return call(x, axis=d.axis(x.ndim), descending=d.flag(), stable=True)


def _reduction(d: Draw, names: list[str], wild: bool, **options: Any) -> Call:
    x = d.array(names, wild=wild)
    return call(x, axis=d.any_axes(x.ndim), keepdims=d.flag(), **options)


def _total_type(d: Draw) -> Any:
    return d.among(None, None, d.dtype(FLOATS))


calls("all any count_nonzero")(lambda d: _reduction(d, ALL, True))
calls("min max")(lambda d: _reduction(d, NUMBERS, True))
calls("mean")(lambda d: _reduction(d, FLOATS, False))
calls("std var")(lambda d: _reduction(d, FLOATS, False, correction=d.among(0, 1, 0.5)))


@calls("sum prod")
def _sum(d: Draw) -> Call:
    if d.chance(0.3):
        return _reduction(d, INTEGERS, True, dtype=d.among(None, d.dtype(INTEGERS)))
    (x,), options = _reduction(d, NUMBERS, False, dtype=_total_type(d))
    # A product that overflows on the way depends on the order of its factors.
    return call(np.clip(x, None, 2)[(slice(4),) * x.ndim], **options)


@calls("cumulative_sum cumulative_prod")
def _cumulative(d: Draw) -> Call:
    x = d.array(NUMBERS, d.shape(1), wild=False)
    axis = d.among(None, d.axis(x.ndim), d.axis(x.ndim))
    # With an initial element, array-api-strict takes an axis below -rank.
    initial = d.flag() and (axis is None or axis >= -x.ndim)
    return call(x, axis=axis, dtype=_total_type(d), include_initial=initial)


@calls("diff")
def _diff(d: Draw) -> Call:
    x = d.array(NUMBERS, d.shape(1), wild=False)
    axis, shape = d.axis(x.ndim), list(d.nearly(x.shape))
    shape[axis % x.ndim] = d.size()
    ends = {name: d.array(x.dtype, shape, False) for name in ("prepend", "append") if d.flag()}
    return call(x, axis=axis, n=d.among(-1, 1, 1, 1, 2, 3), **ends)


@calls("linalg.vector_norm")
def _vector_norm(d: Draw) -> Call:
    return _reduction(d, FLOATS, False, ord=d.among(2, 2, 1, 0, 3, 0.5, -1, -2, np.inf, -np.inf))


@calls("linalg.matrix_norm")
def _matrix_norm(d: Draw) -> Call:
    order = d.among("fro", "nuc", 1, 2, np.inf, -1, -2, -np.inf, 3)
    return call(d.matrices(False), keepdims=d.flag(), ord=order)


@calls("linalg.inv")
def _inv(d: Draw) -> Call:
    x = d.matrices()
    if d.chance(0.1):
        x[..., -1:, :] = 0
    return call(x)


@calls("linalg.solve")
def _solve(d: Draw) -> Call:
    (a,), _ = _inv(d)
    rows = d.nearly(a.shape[-1:])
    return call(a, d.mate(a, d.among(rows, (*d.beside(a.shape[:-2]), *rows, d.size())), False))


@calls("linalg.cholesky")
def _cholesky(d: Draw) -> Call:
    x = d.matrices()
    return call(x @ x.mT * d.among(1, 1, 1, 1, 1, -1), upper=d.flag())
