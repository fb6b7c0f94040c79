"""Which nodes frit computes, and why it leaves the others to PyTorch."""

import operator
import warnings
from typing import Any

import torch
from torch.fx import Node

from ._operators import RULES
from ._operators.rules import KEEPING_STORAGE
from ._specs import NumberSpec, OtherSpec, TensorSpec, parts_of, spec_of

aten = torch.ops.aten


class FallbackWarning(UserWarning):
    """An operator of a compiled graph runs in PyTorch."""


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def _used_results(node: Node) -> list[Any]:
    spec = spec_of(node)
    if isinstance(spec, tuple) and all(user.target is operator.getitem for user in node.users):
        return [spec[user.args[1]] for user in node.users]
    return list(parts_of(spec))


def device_of(node: Node) -> torch.device | None:
    """Where a node's results lie."""
    return next((each.device for each in _used_results(node) if isinstance(each, TensorSpec)), None)


def _has_gaps(node: Node) -> bool:
    """Whether eager mode may give a result more memory than its elements fill. frit never does."""
    spec = spec_of(node)
    if isinstance(spec, TensorSpec) and (not spec.is_dense or spec.offset != 0):
        return True
    return node.target in KEEPING_STORAGE and _has_gaps(node.args[0])


def _is_addressed(node: Node) -> bool:
    return any(
        "as_strided" in str(user.target)
        or ((is_view(user) or user.target in KEEPING_STORAGE) and _is_addressed(user))
        for user in node.users
        if user.args and user.args[0] is node
    )


def obstacle_of(node: Node) -> str | None:
    """Why frit cannot compute a call of an operator, or None if it can."""
    rule = RULES.get(node.target)
    if rule is None:
        return "frit lacks it"
    results, device = _used_results(node), device_of(node)
    given = [spec_of(source) for source in node.all_input_nodes]
    for spec in *results, *given:
        if isinstance(spec, OtherSpec):
            return f"it has {spec.description}"
        if isinstance(spec, NumberSpec) and not rule.is_pointwise:
            return "a number of it is known only at run time"
        # A GPU takes a number from the host as an argument.
        if isinstance(spec, TensorSpec) and spec.device != device:
            is_number = not spec.shape and spec.device.type == "cpu"
            if not is_number or is_view(node):
                return "it has tensors on two devices"
    if device is None or None in given:
        return "its values are not known"
    if node.kwargs.get("generator") is not None or node.kwargs.get("pin_memory"):
        return "it has a generator of its own, or pins memory"
    if not is_view(node) and _is_addressed(node) and _has_gaps(node):
        return "as_strided may read between its elements"
    return rule.obstacle(node)


def _computes(node: Node) -> bool:
    """Views, assertions, reading a number and copies between devices are no work for a compiler."""
    if is_view(node) or node.target is operator.getitem:
        return False
    if node.target in (aten._to_copy.default, torch.ops.prims.device_put.default):
        return device_of(node) == device_of(node.args[0])
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return True
    return any(isinstance(part, (TensorSpec, OtherSpec)) for part in parts_of(spec_of(node)))


def report_fallbacks(obstacles: dict[Node, str]) -> None:
    named = {(str(node.target), why) for node, why in obstacles.items() if _computes(node)}
    for name, why in sorted(named):
        warnings.warn(f"{name} runs in PyTorch: {why}", FallbackWarning, stacklevel=1)
