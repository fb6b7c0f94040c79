"""Linear algebra on the last two axes; the others are a batch. Integers give f32."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from . import _core
from ._arguments import Integers, integers
from ._arrangement import choice, matrix_transpose, moveaxis
from ._creation import as_tensor, as_tensors
from ._errors import InputError
from ._reductions import matmul, reduce, tensordot, vecdot
from ._tensor import Tensor, TensorLike

__all__ = [
    "QR", "SignAndLog", "cholesky", "det", "inv", "matmul", "matrix_norm", "matrix_transpose",
    "norm", "qr", "slogdet", "solve", "svdvals", "tensordot", "vecdot", "vector_norm",
]  # fmt: skip

MatrixOrder = float | Literal["fro", "nuc"]


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class SignAndLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _vector_norm(order: float, x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    return _core.vector_norm(x, axes, keepdims, order)


def vector_norm(
    x: TensorLike, /, *, axis: Integers | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    return reduce(functools.partial(_vector_norm, float(ord)), x, axis, keepdims)


def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: MatrixOrder = "fro") -> Tensor:
    """`ord` is "fro", "nuc", 1, 2, infinity, or the negative of one of those numbers."""
    if not isinstance(ord, str):
        return _core.matrix_norm(as_tensor(x), bool(keepdims), float(ord))
    if choice("norm", ord, ("fro", "nuc")):
        total = svdvals(x).sum(-1)
        return _core.reshape(total, [*total.shape, 1, 1]) if keepdims else total
    return _core.matrix_norm(as_tensor(x), bool(keepdims), None)


def norm(
    x: TensorLike,
    ord: MatrixOrder | None = None,
    axis: Integers | None = None,
    keepdims: bool = False,
) -> Tensor:
    """NumPy's norm: that of vectors along one axis, or of matrices along two."""
    source = as_tensor(x)
    axes = list(range(source.ndim)) if axis is None else integers(axis)
    if ord is None and (axis is None or len(axes) <= 2):
        return vector_norm(source, axis=axis, keepdims=keepdims)
    if ord is not None and len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(source, axis=axes, keepdims=keepdims, ord=ord)
    if ord is None or len(axes) != 2:
        raise InputError(f"norm: there is none of the order {ord!r} along {len(axes)} axes")
    result = matrix_norm(moveaxis(source, axes, (-2, -1)), keepdims=keepdims, ord=ord)
    return moveaxis(result, (-2, -1), axes) if keepdims else result


def svdvals(x: TensorLike, /) -> Tensor:
    """The singular values, in falling order."""
    return _core.svdvals(as_tensor(x))


def solve(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The x of a @ x = b, where `b` is one vector or has matrices."""
    return _core.solve(*as_tensors(a, b))


def inv(x: TensorLike, /) -> Tensor:
    return _core.inv(as_tensor(x))


def det(x: TensorLike, /) -> Tensor:
    return _core.det(as_tensor(x))


def slogdet(x: TensorLike, /) -> SignAndLog:
    return SignAndLog(*_core.slogdet(as_tensor(x)))


def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The lower factor, for which it reads the lower triangle, or else the upper one."""
    return _core.cholesky(as_tensor(x), bool(upper))


def qr(x: TensorLike, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QR:
    return QR(*_core.qr(as_tensor(x), bool(choice("mode", mode, ("reduced", "complete")))))
