"""Nested tuples, lists, dicts and dataclasses, whose other contents are leaves."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any


def is_record(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def fields_of(record: Any) -> dict[str, Any]:
    """A dataclass's fields and its undeclared attributes, such as those from __post_init__."""
    declared = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    others = getattr(record, "__dict__", {})
    return declared | {name: item for name, item in others.items() if not name.startswith("__")}


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same containers around new leaves, which are visited in the containers' own order."""
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(function, item) for item in tree]
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    if isinstance(tree, dict):
        mapping = copy.copy(tree)
        mapping.update((name, map_leaves(function, item)) for name, item in tree.items())
        return mapping
    if is_record(tree):
        # The record is copied, since its __init__ may compute or check something.
        record = copy.copy(tree)
        for name, item in fields_of(tree).items():
            object.__setattr__(record, name, map_leaves(function, item))
        return record
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def with_leaves(tree: Any, new: Any) -> Any:
    remaining = iter(new)
    return map_leaves(lambda _: next(remaining), tree)
