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


def is_container(value: object) -> bool:
    return isinstance(value, (tuple, list, dict)) or is_record(value)


def map_leaves(
    function: Callable[[Any], Any], tree: Any, is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """The same containers around new leaves, which are visited in the containers' own order.

    `is_leaf` may have a container count as a leaf.
    """
    if is_leaf is not None and is_leaf(tree):
        return function(tree)
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(function, item, is_leaf) for item in tree]
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    if isinstance(tree, dict):
        mapping = copy.copy(tree)
        mapping.update((name, map_leaves(function, item, is_leaf)) for name, item in tree.items())
        return mapping
    if is_record(tree):
        # The record is copied, since its __init__ may compute or check something.
        record = copy.copy(tree)
        for name, item in fields_of(tree).items():
            object.__setattr__(record, name, map_leaves(function, item, is_leaf))
        return record
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def nodes(tree: Any) -> list[Any]:
    """The tree itself, and all the containers and leaves in it."""
    if not is_container(tree):
        return [tree]
    items = fields_of(tree) if is_record(tree) else tree
    children = items.values() if isinstance(items, dict) else items
    return [tree, *(node for child in children for node in nodes(child))]


def with_leaves(tree: Any, new: Any) -> Any:
    remaining = iter(new)
    return map_leaves(lambda _: next(remaining), tree)
