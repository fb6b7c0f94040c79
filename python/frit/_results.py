"""How a replay rebuilds a jit function's result, and its changes to the containers it was given."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _trees
from ._errors import InputError
from ._size import is_size
from ._tensor import Tensor, is_tensor

# None stands for one tensor and True for a tuple of them. A function takes the replay's tensors,
# and the call's args and kwargs.
Structure = Callable[[tuple[Tensor, ...], Any, Any], Any] | bool | None

_PLACE = object()  # of a tensor


class _Given:
    """The place of an argument, or of a part of one."""

    def __init__(self, position: int) -> None:
        self.position = position


class _Before(NamedTuple):
    position: int
    container: Any
    parts: list[Any]


def nodes_of(args: Any, kwargs: Any) -> list[Any]:
    return _trees.nodes([*args, *(kwargs or {}).values()])[1:]


def _contents(container: Any) -> list[Any] | dict[Any, Any]:
    if not _trees.is_record(container):
        return dict(container) if isinstance(container, dict) else list(container)
    return {  # a cached property may be filled at any time
        sys.intern(name): item
        for name, item in _trees.fields_of(container).items()
        if not isinstance(getattr(type(container), name, None), functools.cached_property)
    }


def _parts(container: Any) -> list[Any]:
    contents = _contents(container)
    return [*contents, *contents.values()] if isinstance(contents, dict) else contents


def _store(container: Any, contents: Any) -> None:
    if _trees.is_record(container):
        for name in _contents(container).keys() - contents.keys():  # type: ignore[union-attr]
            object.__delattr__(container, name)
        for name, item in contents.items():
            object.__setattr__(container, name, item)
    elif isinstance(container, dict):
        container.clear()
        container.update(contents)
    else:
        container[:] = contents


class Arguments:
    """The copies of a call's arguments that the traced function is about to get."""

    def __init__(self, args: Any, kwargs: Any) -> None:
        self.nodes = nodes_of(args, kwargs)
        self.changed: list[int] = []  # the positions of containers, as `structure_of` finds them
        self._before = [
            _Before(position, node, _parts(node))
            for position, node in enumerate(self.nodes)
            if _trees.is_container(node)
        ]

    def structure_of(self, result: Any, is_nested: bool = False) -> tuple[list[Tensor], Structure]:
        """The tensors that a replay must compute, and how it puts them in their places."""
        changes = {
            position: _contents(container)
            for position, container, parts in self._before
            if list(map(id, _parts(container))) != list(map(id, parts))
        }
        self.changed = list(changes)
        if not changes:
            if is_tensor(result):
                return [result], None
            if type(result) is tuple and all(map(is_tensor, result)):
                return list(result), True
            if type(result) is dict and all(map(is_tensor, result.values())):
                return list(result.values()), functools.partial(_named, list(result))
        tensors: list[Tensor] = []

        def skeleton(tree: Any, kept: dict[int, _Given]) -> Any:
            def place(leaf: Any) -> Any:
                if is_size(leaf) and not is_nested:
                    return int(leaf)
                if id(leaf) in kept or not is_tensor(leaf):
                    return kept.get(id(leaf), leaf)
                tensors.append(leaf)
                return _PLACE

            return _trees.map_leaves(place, tree, lambda node: id(node) in kept)

        if not changes:
            return tensors, functools.partial(_filled, skeleton(result, {}))
        containers = {id(each.container): _Given(each.position) for each in self._before}
        given = {id(node): _Given(position) for position, node in enumerate(self.nodes)}
        skeletons = skeleton(result, containers), skeleton(changes, given)
        return tensors, functools.partial(_filled_and_stored, skeletons)


def refuse_repeated(changed: list[int], args: Any, kwargs: Any) -> None:
    nodes = nodes_of(args, kwargs)
    for position in changed:
        if sum(node is nodes[position] for node in nodes) > 1:
            name = type(nodes[position]).__name__
            raise InputError(f"jit: the function changes a {name} that is given to it twice")


def _named(names: list[Any], tensors: tuple[Tensor, ...], args: Any, kwargs: Any) -> Any:
    return dict(zip(names, tensors, strict=True))


def _filled(skeleton: Any, tensors: tuple[Tensor, ...], args: Any, kwargs: Any) -> Any:
    remaining = iter(tensors)
    return _trees.map_leaves(lambda leaf: next(remaining) if leaf is _PLACE else leaf, skeleton)


def _filled_and_stored(skeletons: Any, tensors: tuple[Tensor, ...], args: Any, kwargs: Any) -> Any:
    nodes = nodes_of(args, kwargs)
    result, changes = _trees.map_leaves(
        lambda leaf: nodes[leaf.position] if type(leaf) is _Given else leaf,
        _filled(skeletons, tensors, args, kwargs),
    )
    for position, contents in changes.items():
        _store(nodes[position], contents)
    return result
