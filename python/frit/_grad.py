"""Reverse-mode gradients. The function is traced as by `jit`, and may itself take gradients."""

from collections.abc import Callable
from typing import Any, TypeVar

from . import _core, _trees
from ._jit import call_once
from ._tensor import Tensor, is_tensor

Tree = TypeVar("Tree")


def value_and_grad(
    function: Callable[[], Any], parameters: Tree, *, has_aux: bool = False
) -> tuple[Any, Tree]:
    """Calls `function`, which gives one float, and differentiates it by tensors that it uses.

    `parameters` is a tensor or containers of them, and the gradients have the same form. With
    `has_aux` the function gives a pair, of which the first is differentiated.
    """
    tensors = _trees.leaves(parameters)
    if not callable(function) or not all(map(is_tensor, tensors)):
        raise TypeError("grad takes a function of no arguments, and the tensors that it uses")

    def differentiate() -> tuple[Any, Tree]:
        extras = []

        def scalar() -> Tensor:
            value = function()
            if has_aux and not (isinstance(value, tuple) and len(value) == 2):
                raise TypeError("grad: with has_aux, the function must give a pair")
            if has_aux:
                value, extra = value
                extras.append(extra)
            if not is_tensor(value):
                raise TypeError(
                    f"grad: the function must give a tensor, not {type(value).__name__}"
                )
            return value

        *gradients, value = _core.gradients_and_value(scalar, tensors)
        return (value, *extras) if has_aux else value, _trees.with_leaves(parameters, gradients)

    return differentiate() if _core.is_tracing() else call_once(differentiate)


def grad(function: Callable[[], Tensor], parameters: Tree) -> Tree:
    """The gradients of `function` by `parameters`, as `value_and_grad` computes them."""
    return value_and_grad(function, parameters)[1]


def recompute(function: Callable[..., Tree], *arguments: Any) -> Tree:
    """Gives `function(*arguments)`, and saves memory in a gradient of that.

    The backward pass computes again what the function made from the tensors among its arguments.
    """
    results = []

    def tensors_of(tree: Any) -> list[Tensor]:
        return [leaf for leaf in _trees.leaves(tree) if is_tensor(leaf)]

    def with_tensors(tree: Any, tensors: list[Tensor]) -> Any:
        remaining = iter(tensors)
        return _trees.map_leaves(lambda leaf: next(remaining) if is_tensor(leaf) else leaf, tree)

    def call(given: list[Tensor]) -> list[Tensor]:
        results.append(function(*with_tensors(arguments, given)))
        return tensors_of(results[0])

    if not callable(function) or not tensors_of(arguments):
        raise TypeError("recompute takes a function, and at least one tensor as its argument")
    outputs = _core.recompute(call, tensors_of(arguments))
    result: Tree = with_tensors(results[0], outputs)
    return result
