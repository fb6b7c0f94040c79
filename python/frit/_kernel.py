from __future__ import annotations

import pathlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._arguments import Integers, Path, integers
from ._device import Device, DeviceLike, native_device
from ._dtypes import DType, number_of
from ._size import is_size
from ._tensor import is_nameless_view, is_tensor, references


class Launch(NamedTuple):
    grid: Integers  # blocks, in one to three dimensions
    block: Integers  # threads of a block, in one to three dimensions
    shared_bytes: int = 0
    stream: Device | None = None  # another stream of the tensors' processor


def _argument(value: Any) -> Any:
    if value is None or is_tensor(value):
        return value
    if isinstance(value, np.generic):
        return number_of(value.dtype), value.item()
    if isinstance(value, bool):
        return DType.boolean.value, value
    if isinstance(value, float):
        return DType.f64.value, value
    if isinstance(value, int) or is_size(value):
        value = int(value)
        # A Python int gets the type that C would give it as a literal.
        for dtype in (DType.i32, DType.i64, DType.u64):
            if np.iinfo(dtype.dtype).min <= value <= np.iinfo(dtype.dtype).max:
                return dtype.value, value
        raise OverflowError(f"{value} does not fit in 64 bits")
    raise TypeError(
        f"a kernel takes tensors, numbers and None, not {type(value).__name__}; "
        "frit.asarray shares an array"
    )


class _Probe:
    """Counts the references to a temporary that is passed as one is to a Kernel."""

    def __call__(self, launch: None, *arguments: object) -> int:
        return references(arguments)[0]


_NAMELESS = _Probe()(None, object())


class Kernel:
    """A kernel of the user's own: C on `cpu`, CUDA C++, PTX or a cubin on `cuda`, and so on.

    `code` is source or a binary, and `name` the function in it.
    """

    def __init__(
        self,
        code: str | bytes,
        name: str,
        device: DeviceLike = None,
        defines: Mapping[str, object] | None = None,
    ) -> None:
        macros = {macro: _c_text(value) for macro, value in (defines or {}).items()}
        contents = code.encode() if isinstance(code, str) else code
        self._native = _core.Kernel(contents, name, native_device(device), macros)

    def __call__(self, launch: Launch, *arguments: Any) -> None:
        """Queues one launch, or inside `jit` makes it a part of the plan.

        What the kernel writes counts as an `assign`.
        """
        counts = references(arguments)
        grid, block, shared_bytes, stream = Launch(*launch)
        self._native.launch(
            [
                [value] if is_nameless_view(value, count, _NAMELESS) else _argument(value)
                for value, count in zip(arguments, counts, strict=True)
            ],
            integers(grid),
            integers(block),
            shared_bytes,
            None if stream is None else stream._native,
        )

    def tune(
        self,
        threads: Integers,
        *arguments: Any,
        shared_bytes: Callable[[tuple[int, ...]], int] = lambda block: 0,
    ) -> Launch:
        """The fastest launch, timed on copies of the tensors, that has at least these threads."""
        grid, block, needed = self._native.tune(
            list(map(_argument, arguments)),
            integers(threads),
            lambda block: shared_bytes(tuple(block)),
        )
        return Launch(tuple(grid), tuple(block), needed)


def _c_text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def load_kernel(
    path: Path, name: str, device: DeviceLike = None, defines: Mapping[str, object] | None = None
) -> Kernel:
    return Kernel(pathlib.Path(path).read_bytes(), name, device, defines)
