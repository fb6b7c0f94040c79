"""Divides a graph of ATen between frit and PyTorch.

The graph runs in rounds: PyTorch's nodes, and then a segment of frit's for each device. Views and
arithmetic on sizes belong to no round. Whoever uses one computes it. So a segment gives only
tensors with memory of their own, and PyTorch's views of them have eager mode's strides and aliases.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ._options import Options
from ._segment import Segment
from ._sizes import Expression, evaluate, symbols_of
from ._specs import NumberSpec, SizeSpec, TensorSpec, parts_of, sizes_in, spec_of
from ._support import device_of, is_view, obstacle_of, report_fallbacks

aten = torch.ops.aten

_MEASURES = aten.sym_size.int, aten.sym_numel.default


def _symbols_in(node: Node) -> set[Expression]:
    """Those that are needed to allocate a node's results."""
    sizes = sizes_in(spec_of(node))
    if node.op == "call_function" and not is_view(node):
        for part in parts_of(spec_of(node)):
            sizes += part.strides if isinstance(part, TensorSpec) else ()
    return {symbol for size in sizes for symbol in symbols_of(size)}


class _Placement:
    """Gives each node its round and its side."""

    def __init__(self, graph: Graph) -> None:
        self.rounds: dict[Node, int] = {}
        self.devices: dict[Node, torch.device] = {}  # of frit's nodes
        self.floating: dict[Node, set[Node]] = {}  # with the placed nodes that each stands on
        self.obstacles: dict[Node, str] = {}
        self.origins: dict[Expression, tuple[Node, int | None]] = {}  # of symbols, with an axis
        self._barrier = self._latest_of_torch = 0
        for node in graph.nodes:
            # Tracing has checked it, and it would have its tensor stored.
            if node.target is not aten._assert_tensor_metadata.default:
                self._place(node)

    def supports_of(self, node: Node) -> set[Node]:
        """The placed nodes that must run before this one."""
        found = {self.origins[name][0] for name in _symbols_in(node) if name in self.origins}
        for source in () if self.is_measured(node) else node.all_input_nodes:
            found |= self.floating.get(source, {source})
        return found - {node}

    def is_measured(self, node: Node) -> bool:
        """Whether a node is a size of a tensor, and follows from the symbols."""
        return node.target in _MEASURES and _symbols_in(node) <= self.origins.keys()

    def _obstacle(self, node: Node) -> str | None:
        if node.target is operator.getitem:
            is_frits = node.args[0] in self.devices or node.args[0] in self.floating
            return None if is_frits else "it is a part of PyTorch's result"
        if why := obstacle_of(node):
            return why
        if any(_symbols_in(each) - self.origins.keys() for each in (node, *node.all_input_nodes)):
            return "a size of it depends on data"
        return None

    def _place(self, node: Node) -> None:
        if node.op in ("placeholder", "get_attr"):
            self.rounds[node] = 0
            return self._note_origins(node)
        if self.is_measured(node):
            self.floating[node] = self.supports_of(node)
        elif node.op == "output":
            self._place_in_torch(node)
        elif why := self._obstacle(node):
            self.obstacles[node] = why
            self._place_in_torch(node)
        elif is_view(node):
            self.floating[node] = self.supports_of(node)
        elif node.target is operator.getitem:
            self.rounds[node], self.devices[node] = (
                self.rounds[node.args[0]],
                self.devices[node.args[0]],
            )
        else:
            device = self.devices[node] = device_of(node)
            self.rounds[node] = max(self._barrier, self._first_round(node, device))

    def _first_round(self, node: Node, device: torch.device | None) -> int:
        return max(
            (
                self.rounds[each] + (each in self.devices and self.devices[each] != device)
                for each in self.supports_of(node)
            ),
            default=0,
        )

    def _place_in_torch(self, node: Node) -> None:
        first = max(self._barrier, self._first_round(node, None))
        if node.op == "output" or getattr(getattr(node.target, "_schema", None), "is_mutable", 0):
            first = self._barrier = max(self.rounds.values(), default=0) + 1
        # Operators keep their order, since they may draw random numbers or talk to other ranks.
        is_pure = is_view(node) or isinstance(spec_of(node), (SizeSpec, NumberSpec))
        if not is_pure and node.target is not operator.getitem:
            first = self._latest_of_torch = max(first, self._latest_of_torch)
        self.rounds[node] = first
        self._note_origins(node)

    def _note_origins(self, node: Node) -> None:
        spec = spec_of(node)
        places = dict(enumerate(spec.shape)) if isinstance(spec, TensorSpec) else {}
        for axis, size in ({None: spec.size} if isinstance(spec, SizeSpec) else places).items():
            if getattr(size, "is_Symbol", False):
                self.origins.setdefault(size, (node, axis))


def _measurer(size: Expression, symbols: Sequence[Expression]) -> Callable[..., int]:
    def measure(*values: int) -> int:
        return evaluate(size, dict(zip(symbols, values, strict=True)))

    return measure


def _runner(segment: Segment) -> Callable[..., list[torch.Tensor]]:
    def run_in_frit(inputs: list[Any], sizes: tuple[int, ...]) -> list[torch.Tensor]:
        return segment(inputs, sizes)

    return run_in_frit


class _Rewriter:
    """Writes the graph that PyTorch runs, in which each segment is one call."""

    def __init__(self, placement: _Placement, weights: set[Node], options: Options) -> None:
        self.graph = Graph()
        self._placement, self._weights, self._options = placement, weights, options
        self._copies: dict[Any, Node] = {}  # of nodes and symbols
        sides = {
            node: (turn, placement.devices.get(node)) for node, turn in placement.rounds.items()
        }
        self._shared = {
            support
            for node, side in sides.items()
            for support in placement.supports_of(node)
            if sides[support] != side
        }
        groups: dict[tuple[int, torch.device | None], list[Node]] = {}
        for node, side in sides.items():
            groups.setdefault(side, []).append(node)
        for side in sorted(groups, key=lambda side: (side[0], side[1] is not None)):
            if side[1] is not None:
                self._add_segment(groups[side], side[1])
                continue
            for node in groups[side]:
                self._copies[node] = self.graph.node_copy(node, self._copy_of)

    def _copy_of(self, node: Node) -> Node:
        if node in self._copies:
            return self._copies[node]
        if self._placement.is_measured(node):
            symbols = list(_symbols_in(node))
            measure = _measurer(spec_of(node).size, symbols)
            copy = self.graph.call_function(measure, tuple(map(self._value_of, symbols)))
        else:
            copy = self.graph.node_copy(node, self._copy_of)
        return self._copies.setdefault(node, copy)

    def _value_of(self, symbol: Expression) -> Node:
        if symbol not in self._copies:
            node, axis = self._placement.origins[symbol]
            value = self._copies[node]
            self._copies[symbol] = (
                value if axis is None else self.graph.call_method("size", (value, axis))
            )
        return self._copies[symbol]

    def _add_segment(self, members: list[Node], device: torch.device) -> None:
        outputs = [node for node in members if node in self._shared]
        if not outputs:
            return
        own = set(members)
        nodes: dict[Node, None] = {}  # in the order in which they are computed
        inputs: dict[Node, None] = {}

        def add(node: Node) -> None:
            for source in node.all_input_nodes:
                if source in own or source in nodes:
                    continue
                if isinstance(spec_of(source), SizeSpec):
                    nodes[source] = None
                elif source in self._placement.floating:
                    add(source)
                else:
                    inputs[source] = None
            nodes[node] = None

        for member in members:
            add(member)
        symbols = sorted(
            {name for node in (*inputs, *nodes) for name in _symbols_in(node)}, key=str
        )
        segment = Segment(
            list(inputs), list(nodes), outputs, symbols, device, self._weights, self._options
        )
        arguments = list(map(self._copy_of, inputs)), tuple(map(self._value_of, symbols))
        call = self.graph.call_function(_runner(segment), arguments)
        for position, node in enumerate(outputs):
            self._copies[node] = self.graph.call_function(operator.getitem, (call, position))


def partition(module: GraphModule, weights: set[Node], options: Options) -> GraphModule:
    """A module that does the same, with as much as possible in frit."""
    for node in module.graph.find_nodes(op="get_attr"):
        node.meta.setdefault("val", operator.attrgetter(node.target)(module))
    placement = _Placement(module.graph)
    report_fallbacks(placement.obstacles)
    return GraphModule(module, _Rewriter(placement, weights, options).graph)
