"""The cut between the forward and the backward graph, and the layout of what crosses it."""

from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from ._specs import CHANNELS_LAST, TensorSpec, forget_spec, spec_of
from ._support import is_view, obstacle_of

aten = torch.ops.aten


def _has_free_layout(node: Node) -> bool:
    """Whether only frit's kernels read a tensor, which they do with any strides."""
    return all(
        user.op == "output"
        or not (is_view(user) or "as_strided" in str(user.target) or obstacle_of(user))
        for user in node.users
    )


def cut(joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **options: Any) -> Any:
    """Saves images with their channels last, as frit's convolutions write and read them."""
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **options
    )
    convolutions = forward.graph.find_nodes(op="call_function", target=aten.convolution.default)
    shapes = {spec.shape[2:] for spec in map(spec_of, convolutions) if isinstance(spec, TensorSpec)}
    outputs = forward.graph.output_node().args[0]
    loaded = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    for node in set(outputs[num_fwd_outputs:]) - set(outputs[:num_fwd_outputs]):
        spec, twin = spec_of(node), loaded.get(node.name)
        is_image = isinstance(spec, TensorSpec) and spec.shape[2:] in shapes
        if not is_image or twin is None or node.op != "call_function" or is_view(node):
            continue
        if _has_free_layout(node) and _has_free_layout(twin):
            node.meta[CHANNELS_LAST] = twin.meta[CHANNELS_LAST] = True
    for node in *forward.graph.nodes, *backward.graph.nodes:
        forget_spec(node)
    return forward, backward
