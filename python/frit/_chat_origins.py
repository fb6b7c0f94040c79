"""Tells the characters that a chat template wrote from those that came out of a message.

A string has a shadow of the same length, in which all but the template's own characters and white
space are hidden. Each operation on strings runs again on the shadows. A string whose origin was
lost on the way counts as a message's, so a message never gains the template's rights.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from jinja2 import Undefined
from jinja2.nodes import EvalContext
from markupsafe import Markup

# The last entry stands for all higher characters.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])


class _Text(str):
    _shadow: str

    def __str__(self) -> str:
        return self

    def __getitem__(self, key: Any) -> str:
        return _shadowed(str.__getitem__(self, key), self._shadow[key])


class _Markup(Markup):
    _shadow: str

    def __str__(self) -> str:
        text = str.__str__(self)
        return _shadowed(text, self._shadow) if hasattr(self, "_shadow") else text


def _codes(text: str) -> Any:
    return np.frombuffer(str.encode(text, "utf-32-le", "surrogatepass"), np.uint32)


def _shadowed(text: str, shadow: str) -> str:
    result = _Markup(text) if isinstance(text, Markup) else _Text(text)
    result._shadow = shadow
    return result


def _shadow_of(value: Any) -> Any:
    if isinstance(value, _Text | _Markup) and hasattr(value, "_shadow"):
        return value._shadow
    if isinstance(value, int | float | None | Undefined | EvalContext):
        return value
    if isinstance(value, dict):
        return {_shadow_of(key): _shadow_of(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_shadow_of, value))
    codes = _codes(str(value))
    hidden = np.where(_IS_SPACE.take(codes, mode="clip"), codes, np.uint32(0x7F))
    return hidden.tobytes().decode("utf-32-le")


def own(text: str) -> str:
    return _shadowed(text, str.__str__(text))


def foreign(text: str) -> str:
    return _shadowed(text, _shadow_of(str.__str__(text)))


def join(parts: Iterable[str], separator: str = "") -> str:
    parts = list(parts)
    shadow = _shadow_of(separator).join(map(_shadow_of, parts))
    return _shadowed(str.join(separator, parts), shadow)


def apply(operation: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Calls a function that has no side effects, and keeps the origins if it gives a string."""
    given = [list(item) if isinstance(item, Iterator) else item for item in arguments]
    result = operation(*given, **options)
    if not isinstance(result, str):
        return result
    try:
        hidden = {name: _shadow_of(option) for name, option in options.items()}
        shadow = operation(*map(_shadow_of, given), **hidden)
    except (LookupError, TypeError, ValueError):
        shadow = ""
    return _shadowed(result, str.__str__(shadow)) if len(shadow) == len(result) else result


# These search the text, which they cannot do in its shadow.


def split(text: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    parts, end = [], 0
    for part in str.split(text, sep, maxsplit):
        begin = text.index(part, end)
        parts.append(text[begin : begin + len(part)])
        end = begin + len(part) + len(sep or "")
    return parts


def replace(text: str, old: str, new: str, count: int = -1) -> str:
    return join(split(text, old, count), new) if old else apply(str.replace, text, old, new, count)


def foreign_ranges(text: str) -> list[tuple[int, int]]:
    """The ranges of a text's UTF-8 bytes that the template did not write."""
    codes = _codes(text)
    # A range runs over white space, which keeps their number small.
    visible = np.flatnonzero(~_IS_SPACE.take(codes, mode="clip"))
    is_foreign = (codes != _codes(_shadow_of(text)))[visible]
    edges = np.flatnonzero(np.diff(is_foreign, prepend=False, append=False))
    data = np.frombuffer(str.encode(text, errors="surrogatepass") + b"\0", np.uint8)
    offsets = np.flatnonzero(data & 0xC0 != 0x80)
    begins, ends = offsets[visible[edges[::2]]], offsets[visible[edges[1::2] - 1] + 1]
    return list(zip(begins.tolist(), ends.tolist(), strict=True))
