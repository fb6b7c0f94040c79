"""The forms in which Python callers give sizes and paths."""

import operator
import os
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

Integers = SupportsIndex | Sequence[SupportsIndex]
Path = str | os.PathLike[str]


def integers(given: Integers, repeats: int = 1) -> list[int]:
    """A single number is repeated."""
    is_single = not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0
    items = [given] * repeats if is_single else given
    numbers = [operator.index(item) for item in items]  # type: ignore[union-attr, arg-type]
    if any(abs(number) >= 2**63 for number in numbers):
        raise OverflowError(f"{given} does not fit in 64 bits")
    return numbers


def path_text(path: Path) -> str:
    text = os.fsdecode(path)
    if "\0" in text:
        raise ValueError("the path has a null character")
    return text
