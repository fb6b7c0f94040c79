"""The forms in which Python callers give sizes and paths."""

import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

from . import _core
from ._size import is_size

Integers = SupportsIndex | Sequence[SupportsIndex]
Path = str | os.PathLike[str]


def is_single(given: Integers) -> bool:
    return not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0


def integers(given: Integers, repeats: int = 1) -> list[int]:
    """Converts a sequence to a list of ints. A single number is repeated `repeats` times."""
    items = [given] * repeats if is_single(given) else given
    numbers = [operator.index(item) for item in items]  # type: ignore[union-attr, arg-type]
    if any(abs(number) >= 2**63 for number in numbers):
        raise OverflowError(f"{given} does not fit in 64 bits")
    return numbers


def sizes(given: Integers) -> list[Any]:
    """As `integers`, but open sizes stay open."""
    if not _core.is_tracing():
        return integers(given)
    items: Any = [given] if is_single(given) else given
    return [item if is_size(item) else integers([item])[0] for item in items]


def path_text(path: Path) -> str:
    text = os.fsdecode(path)
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise ValueError(f"the path {text!r} has a null character, or is not UTF-8")
    return text
