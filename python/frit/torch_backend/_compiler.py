"""From Dynamo's graph to graphs of ATen, and from those to functions."""

import functools
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from ._decompositions import decompositions
from ._options import Options, read_options
from ._partition import partition
from ._recording import held_by, record
from ._saved import cut
from ._support import FallbackWarning


def _weights_of(module: GraphModule) -> set[Node]:
    """The parameters and buffers of an inference graph that it does not itself change."""
    facts = TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    if len(inputs) != len(facts.input_info):  # tensor subclasses, or the tokens of effects
        return set()
    return {
        inputs[position]
        for position in facts.static_input_indices
        if not facts.input_info[position].mutates_data
    }


def _is_static(node: Node) -> bool:
    """Whether an input of Dynamo's graph is a parameter or a buffer."""
    return bool(node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type"))


def _assigns_data(node: Node) -> bool:
    """`x.data = y`, in the two forms that releases of Dynamo give it."""
    return node.target is torch.Tensor.set_ or str(node.target) == "aten.shallow_copy_data_"


def _function_of(module: GraphModule, weights: set[Node], options: Options) -> Callable[..., Any]:
    constants = {*weights, *module.graph.find_nodes(op="get_attr")} if options.freeze else set()
    return partition(module, constants, options).forward


def _compile_aten(
    module: GraphModule, examples: Sequence[Any], options: Options, is_inference: bool = False
) -> Callable[..., Any]:
    weights = _weights_of(module) if is_inference else set()
    return make_boxed_func(_function_of(module, weights, options))


def _compile_recorded(
    module: GraphModule, recorded: GraphModule, options: Options
) -> Callable[..., Any]:
    held, inputs = held_by(module), recorded.graph.find_nodes(op="placeholder")
    are_weights = [*map(_is_static, module.graph.find_nodes(op="placeholder")), *[True] * len(held)]
    function = _function_of(recorded, set(itertools.compress(inputs, are_weights)), options)
    return (lambda *given: function(*given, *held)) if held else function


def compile_graph(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """The backend that torch.compile knows as "frit"."""
    chosen = read_options(mode, options)
    if (recorded := record(module, examples)) is not None:
        return _compile_recorded(module, recorded, chosen)
    if any(map(_assigns_data, module.graph.nodes)):
        # Only a backend that changes its inputs itself may have this from AOTAutograd.
        message = (
            "aten.set_ runs in PyTorch, and its whole graph too: it replaces a tensor's memory"
        )
        warnings.warn(message, FallbackWarning, stacklevel=1)
        return module.forward  # type: ignore[no-any-return]
    compiler = functools.partial(_compile_aten, options=chosen)
    backend = aot_autograd(
        fw_compiler=compiler,
        bw_compiler=compiler,
        inference_compiler=functools.partial(compiler, is_inference=True),
        decompositions=decompositions(),
        partition_fn=cut,
        # The graphs are then pure functions, and AOTAutograd copies into the changed inputs.
        keep_inference_input_mutations=False,
    )
    # A cached graph would name neither its fallbacks nor its weights.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        return backend(module, examples)
