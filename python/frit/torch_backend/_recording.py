"""Records the operators of ATen in one run of a graph that needs no gradient.

AOTAutograd runs every graph twice, under several layers of wrappers, which is a quarter of the
time to compile. It still takes all that this declines: gradients, symbolic sizes, changes to
inputs or through views, and operators that frit leaves to PyTorch.
"""

import operator
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensor
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

from ._decompositions import decompositions
from ._operators import RULES
from ._specs import spec_of
from ._support import obstacle_of

aten = torch.ops.aten

_SETTERS = _enter_autocast, _exit_autocast, torch._C._set_grad_enabled
_CALLS_WITHOUT_VALUE = *_SETTERS, operator.setitem, torch._C._log_api_usage_once


class _Declined(Exception):  # noqa: N818
    pass


def _storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _layout_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


def _pure_form(function: Any) -> Any:
    """Of `add_` it is `add`."""
    name, kinds = function.overloadpacket.__name__, function._schema.arguments
    form = getattr(getattr(aten, name[:-1], None), function._overloadname, None)
    is_plain = function.namespace == "aten" and name.endswith("_") and form is not None
    if not is_plain or form._schema.is_mutable:
        raise _Declined
    if [(each.name, each.type) for each in form._schema.arguments] != [
        (each.name, each.type) for each in kinds
    ]:
        raise _Declined
    return form


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, inputs: Sequence[FakeTensor]) -> None:
        super().__init__()
        self.graph, self.constants = Graph(), torch.nn.Module()
        # By storage and then by id. Each tensor is kept, so that neither is used again.
        self._known: dict[int, dict[int, tuple[FakeTensor, Node]]] = {}
        for position, tensor in enumerate(inputs):
            self._note(tensor, self.graph.placeholder(f"input{position}"))
        self._given = set(self._known)

    def _note(self, value: Any, node: Node) -> None:
        node.meta["val"] = value
        spec_of(node)  # before an operator changes the strides
        if isinstance(value, FakeTensor):
            self._known.setdefault(_storage_of(value), {})[id(value)] = value, node
        elif isinstance(value, (tuple, list)):
            for position, part in enumerate(value):
                self._note(part, self.graph.call_function(operator.getitem, (node, position)))

    def node_of(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if (entry := self._known.get(_storage_of(value), {}).get(id(value))) is None:
            raise _Declined
        return entry[1]

    def _change(self, function: Any, target: FakeTensor, *args: Any, **kwargs: Any) -> FakeTensor:
        """The target takes a new value. Its aliases are forgotten, so that any use declines."""
        storage = _storage_of(target)
        is_whole = target.nbytes == target.untyped_storage().nbytes()
        if not is_whole or not spec_of(self.node_of(target)).is_dense:
            raise _Declined
        result = self.__torch_dispatch__(_pure_form(function), (), (target, *args), kwargs)
        is_shared = len(self._known[_storage_of(result)]) > 1 or _storage_of(result) in self._given
        if is_shared or _layout_of(result) != _layout_of(target):
            raise _Declined
        self._known[storage] = {id(target): (target, self.node_of(result))}
        return target

    def _restride(self, function: Any, target: FakeTensor, *args: Any, **kwargs: Any) -> FakeTensor:
        """The target becomes a view of what it was."""
        view = self.__torch_dispatch__(_pure_form(function), (), (target, *args), kwargs)
        self._known[_storage_of(target)][id(target)] = target, self.node_of(view)
        return function(target, *args, **kwargs)

    def _lift(self, constant: torch.Tensor) -> FakeTensor:
        """What `torch.tensor` makes."""
        name = f"constant{len(self.constants._buffers)}"
        self.constants.register_buffer(name, constant)
        source = self.graph.get_attr(name)
        source.meta["val"] = value = aten.lift_fresh.default(constant)
        self._note(value, self.graph.call_function(aten.lift_fresh_copy.default, (source,)))
        return value

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.ops.prim.device.default:
            return args[0].fake_device
        if function is aten.lift_fresh.default and not isinstance(args[0], FakeTensor):
            return self._lift(args[0])
        if function._schema.is_mutable:
            if (
                not args
                or not isinstance(args[0], FakeTensor)
                or _storage_of(args[0]) in self._given
            ):
                raise _Declined
            change = self._restride if _pure_form(function).is_view else self._change
            return change(function, *args, **kwargs)
        if function not in RULES or function in decompositions():
            with self:
                result = decompositions().get(function, function.decompose)(*args, **kwargs)
            if result is not NotImplemented:
                return result
            if function not in RULES:
                raise _Declined
        node = self.graph.call_function(function, *map_aggregate((args, kwargs), self.node_of))
        self._note(result := function(*args, **kwargs), node)
        return result


class _Run(Interpreter):  # type: ignore[misc]
    """Leaves the modes of autocast and of gradients as they were, however it ends."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module, garbage_collect_values=False)
        self.extra_traceback = False
        self._autocasts: list[Any] = []

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        result = target(*args, **kwargs)
        if target is _enter_autocast:
            self._autocasts.append(result)
        elif target is _exit_autocast:
            self._autocasts.remove(args[0])
        return result

    def results(self, inputs: Sequence[Any]) -> Any:
        had_gradients = torch.is_grad_enabled()
        try:
            results = self.run(*inputs, enable_io_processing=False)
            if self._autocasts or torch.is_grad_enabled() != had_gradients:
                raise _Declined
            return results
        finally:
            for mode in reversed(self._autocasts):
                _exit_autocast(mode)
            torch._C._set_grad_enabled(had_gradients)


def _is_plain(node: Node, inputs: set[int]) -> bool:
    """Whether a node of Dynamo's only computes, and takes no part in a gradient."""
    if node.op not in ("call_function", "call_method"):
        return node.op in ("placeholder", "output")
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return False
    if node.target in _CALLS_WITHOUT_VALUE:
        return True
    value = node.meta.get("example_value")
    return all(
        type(part) is FakeTensor
        and (not part.requires_grad or id(part) in inputs or (part._is_view() and part.is_leaf))
        for part in (value if isinstance(value, (tuple, list)) else [value])
        if part is not None or value is None
    )


def _stand_ins(module: GraphModule, examples: Sequence[Any]) -> list[FakeTensor]:
    """Dynamo's own fake inputs."""
    fakes = [node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder")]
    if not fakes or not all(type(each) is FakeTensor for each in fakes):
        raise _Declined
    if (symbols := fakes[0].fake_mode.shape_env) is not None and symbols.var_to_range:
        raise _Declined
    for fake, real in zip(fakes, examples, strict=True):
        if type(real) not in (torch.Tensor, torch.nn.Parameter) or real.layout != torch.strided:
            raise _Declined
        if real.is_nested or (_layout_of(fake), fake.requires_grad) != (
            _layout_of(real),
            real.requires_grad,
        ):
            raise _Declined
        if real.requires_grad and torch.is_grad_enabled():
            raise _Declined
    inputs = set(map(id, fakes))
    if not all(_is_plain(node, inputs) for node in module.graph.nodes):
        raise _Declined
    return fakes


def record(module: GraphModule, examples: Sequence[Any]) -> GraphModule | None:
    """A pure graph of ATen with the same ports, which frit computes whole, or None."""
    try:
        inputs = _stand_ins(module, examples)
        recorder = _Recorder(inputs)
        with ExitStack() as modes:
            # Autocast would otherwise keep fake copies of the weights.
            modes.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
            torch.set_autocast_cache_enabled(False)
            for mode in enable_python_dispatcher(), inputs[0].fake_mode, recorder:
                modes.enter_context(mode)
            results = _Run(module).results(inputs)
        recorder.graph.output(map_aggregate(results, recorder.node_of))
    except _Declined:
        return None
    recorded = GraphModule(recorder.constants, recorder.graph)
    recorded.graph.eliminate_dead_code()
    nodes = recorded.graph.nodes
    return None if any(node.target in RULES and obstacle_of(node) for node in nodes) else recorded
