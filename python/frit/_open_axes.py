"""The option `open_axes` of jit."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ._arguments import integers

# By parameter, which is a name or a position: its axes, with or without names for their sizes.
OpenAxes: TypeAlias = Mapping[Any, int | Sequence[int] | Mapping[int, str]]

_FIRST_KEYWORD = 1 << 30  # numbers the parameters that have no position
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


def resolve(
    function: Callable[..., Any], open_axes: OpenAxes
) -> tuple[list[tuple[int, int, str]], dict[str, int]]:
    """Gives each open axis as (parameter, axis, name), and the parameter for each keyword."""
    if not isinstance(open_axes, Mapping):
        raise TypeError("jit: open_axes maps parameters to their axes, as {'x': {0: 'batch'}} does")
    if not open_axes:
        return [], {}
    parameters = list(inspect.signature(function).parameters.values())
    kinds = {parameter.kind for parameter in parameters}
    positions = [parameter.name for parameter in parameters if parameter.kind in _POSITIONAL]
    numbers = {name: position for position, name in enumerate(positions)}
    for parameter in parameters:
        if parameter.kind is inspect.Parameter.KEYWORD_ONLY:
            numbers[parameter.name] = _FIRST_KEYWORD + len(numbers)
    rows = []
    for key, axes in open_axes.items():
        if not isinstance(key, str):
            number = operator.index(key)
            exists = number >= 0 and (
                number < len(positions) or inspect.Parameter.VAR_POSITIONAL in kinds
            )
        else:
            exists = key in numbers or inspect.Parameter.VAR_KEYWORD in kinds
            number = numbers.setdefault(key, _FIRST_KEYWORD + len(numbers))
        if not exists:
            raise TypeError(f"jit: open_axes has {key!r}, which is no parameter of the function")
        named = axes if isinstance(axes, Mapping) else dict.fromkeys(integers(axes), "")
        if not all(isinstance(name, str) for name in named.values()):
            raise TypeError(f"jit: the names of the open axes of {key!r} must be strings")
        rows += [(number, operator.index(axis), name) for axis, name in named.items()]
    return rows, numbers
