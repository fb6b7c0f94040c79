"""The slow paths of a jit function, such as tracing. bindings/jit.cpp has the fast path of a call,
and calls the methods here.
"""

from __future__ import annotations

import functools
import itertools
import sys
import types
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from . import _aliases, _captures, _core, _interchange, _open_axes, _results, _trees
from ._arguments import Path, path_text
from ._creation import as_tensor, share_for_call
from ._device import Device, is_host, wrap_device
from ._dtypes import DTypeLike, number_of, precision_and_tf32
from ._guards import Guard
from ._open_axes import OpenAxes
from ._size import is_size
from ._state import is_key
from ._tensor import Tensor

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
_Watched = tuple[Any, _aliases.Check | None]
_Check = Callable[[Any, Any], None]  # of a call's args and kwargs, before its plan runs

_SCALAR_CODES = "?bhilqBHILQefd"
_MOST_NUMBERED = 1024
_TRACES_TO_SETTLE = 3  # the first may import modules and fill caches
_numbers = itertools.count()

_core.set_array_type(np.ndarray)
for _code in _SCALAR_CODES:
    _core.add_scalar_type(np.dtype(_code).type, number_of(np.dtype(_code)))


def plan_options(
    target: str = "",
    threads: int = 0,
    self_test: bool = False,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
) -> _core.PlanOptions:
    return _core.PlanOptions(target, threads, self_test, list(input_names), list(output_names))


def _is_traced(leaf: Any) -> bool:
    is_number = isinstance(leaf, np.generic) and leaf.dtype.char in _SCALAR_CODES
    return is_number or isinstance(leaf, (Tensor, np.ndarray)) or _interchange.is_foreign(leaf)


def _attributes_as_key(value: Any) -> Any:
    """Tells apart objects that a class's own __eq__ calls equal, but a function need not."""
    own = _core.own_dict(value)
    if not own or not isinstance(type(value).__eq__, types.FunctionType):
        return None
    leaves = _trees.leaves(own)
    return *own, *(repr(leaf) if is_key(leaf) else id(leaf) for leaf in leaves)


def _check_both(aliases: _aliases.Check | None, changed: list[int], args: Any, kwargs: Any) -> None:
    if aliases:
        aliases.check(args, kwargs)
    _results.refuse_repeated(changed, args, kwargs)


class _Methods:
    """The jit methods of one object. A deep copy or a pickle of the object starts with none."""

    def __init__(self, instance: object = None) -> None:
        self.instance = instance
        self.bound: dict[object, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()


class Jit(_core.Jit, Generic[Parameters, Result]):
    """A function that is traced once per signature and then replayed, with one submission per call.

    `frit.jit` makes one. Calls from several threads run side by side, or take turns once it has
    assigned to a tensor.
    """

    def __init__(
        self,
        function: Callable[Parameters, Result],
        options: tuple[Any, ...],
        open_axes: OpenAxes | None = None,
        check_state: bool = True,
    ) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        axes, self._open_keywords = _open_axes.resolve(
            function, {} if open_axes is None else open_axes
        )
        super().__init__(*((*options, axes) if options else ()))
        functools.update_wrapper(self, function, updated=())
        self._function, self._options, self._open_axes = function, options, open_axes
        self._check_state = check_state
        # The epoch whose traces may be replayed, and their guards: in order, and by their keys.
        self._valid: tuple[int, tuple[Guard, ...], dict[Any, Guard]] | None = None
        self._last_epoch = -1  # that was ever valid
        self._unsettled = 0  # traces in a row that could not be replayed
        self._numbered: dict[Any, int] = {}

    if TYPE_CHECKING:

        def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...

    def save(
        self,
        path: Path,
        *,
        target: str = "",
        threads: int = 0,
        self_test: bool = False,
        input_names: Sequence[str] = (),
        output_names: Sequence[str] = (),
    ) -> None:
        """Saves the function as it was last called, with its state. `frit.load` opens the plan."""
        options = plan_options(target, threads, self_test, input_names, output_names)
        self._save(path_text(path), options)

    def to_bytes(self, **options: Any) -> bytes:
        """The plan that `save` writes, with the same options."""
        return self._to_bytes(plan_options(**options))

    def __get__(self, instance: object, owner: type | None = None) -> Jit[..., Result]:
        """Binds a jit method. Each object gets its own traces, which are freed with the object."""
        if instance is None or not hasattr(self._function, "__get__"):
            return self
        methods = vars(instance).get("_frit_methods")
        # A shallow copy of an object holds the original's bound methods, and needs its own.
        if methods is None or methods.instance is not instance:
            methods = vars(instance)["_frit_methods"] = _Methods(instance)
        if self not in methods.bound:
            methods.bound[self] = Jit(
                self._function.__get__(instance), self._options, self._open_axes, self._check_state
            )
        return methods.bound[self]

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function is pickled by its name, as any other. Traces are left behind."""
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jit, (self._function, self._options, self._open_axes, self._check_state)

    @functools.cached_property
    def _native_host(self) -> _core.Device:
        return _interchange.host_device()._native

    def _host_beside(self, tensor: Tensor | None) -> Device:
        """The device for a NumPy argument: that of `tensor` if it is a CPU, else the host's."""
        if tensor is not None and is_host(tensor.device):
            return tensor.device
        return wrap_device(self._native_host)

    def _new_epoch(self) -> int:
        """Forgets all traces. No other call has the number until this one's trace proves valid."""
        self._valid = None
        return next(_numbers)

    def _number(self, value: Any) -> int:
        """Interns a non-tensor argument: equal values of one type get the same number."""
        try:
            is_number = isinstance(value, (float, complex))
            key = type(value), value, repr(value) if is_number else _attributes_as_key(value)
            if key not in self._numbered and len(self._numbered) >= _MOST_NUMBERED:
                self._numbered.clear()
                self._valid = None
            return self._numbered.setdefault(key, next(_numbers))
        except TypeError:
            raise TypeError(
                f"jit: an argument of type {type(value).__name__} is not a tensor, an array or a "
                "container of them, and is not hashable"
            ) from None

    def _simplify(self, value: Any, beside: Tensor | None) -> Any:
        """Converts an argument to one of the few types that bindings/jit.cpp handles."""
        if type(value) is np.ndarray and not _core.is_tracing():
            return _interchange.from_numpy(value, self._host_beside(beside))
        if isinstance(value, (tuple, list)):
            return self._number(type(value)), list(value)
        if isinstance(value, dict):
            return self._number(type(value)), dict(value.items())
        if _trees.is_record(value):
            return self._number(type(value)), _trees.fields_of(value)
        if is_size(value) and _core.is_tracing():
            return None  # a part of another trace needs no key
        if not _is_traced(value):
            return self._number(value)
        if _core.is_tracing():
            return as_tensor(value, beside)
        return share_for_call(value, self._host_beside(beside))

    def _trace(
        self, epoch: int | None, args: Any, kwargs: Any, parameters: list[Tensor]
    ) -> tuple[list[Tensor], _results.Structure | tuple[_Check, _results.Structure]]:
        remaining, given = iter(parameters), (args, kwargs)
        args, kwargs = _trees.map_leaves(
            lambda leaf: self._parameter_for(leaf, next(remaining)) if _is_traced(leaf) else leaf,
            given,
        )
        arguments = _results.Arguments(args, kwargs)
        if epoch is None:  # a part of another trace, which watches it
            traced = arguments.structure_of(self._function(*args, **kwargs), is_nested=True)
            _results.refuse_repeated(arguments.changed, *given)
            return traced
        result, aliases = self._call_watched(epoch, arguments.nodes, args, kwargs)
        tensors, structure = arguments.structure_of(result)
        if not arguments.changed:
            return tensors, (aliases.check, structure) if aliases else structure
        return tensors, (functools.partial(_check_both, aliases, arguments.changed), structure)

    @staticmethod
    def _parameter_for(given: Any, parameter: Tensor) -> Tensor:
        """An outer trace learns from this call what the parameter stands for."""
        return parameter

    def _call_watched(self, epoch: int, nodes: list[Any], args: Any, kwargs: Any) -> _Watched:
        """Calls the function, and lets later calls replay its trace if that would be right."""
        if not self._check_state:
            result = self._function(*args, **kwargs)
            self._add_guards(epoch, {})
            return result, None
        # The signature covers what the containers hold, but not their classes or the leaves' state.
        roots = [type(node) if _trees.is_container(node) else node for node in nodes]
        roots += [key for node in nodes if isinstance(node, dict) for key in node]
        writes = _aliases.Writes(nodes)
        watch = _captures.Watch(roots, writes)
        result = watch.call(self._function, args, kwargs)
        watch.note_results(_trees.leaves((result, args, kwargs)))
        state = watch.state
        changed = [] if state.obstacle is None else state.guards.buffers(only_changed=True)
        check = _aliases.Check(writes, state.guards.buffers(), changed, bool(self._open_axes))
        if state.obstacle is not None:
            self._valid = None
            self._unsettled += 1
            if self._unsettled == _TRACES_TO_SETTLE:
                name = getattr(self, "__qualname__", "the function")
                message = f"jit traces {name} at each call, which is slow: it {state.obstacle}"
                warnings.warn(message, RuntimeWarning, stacklevel=3)
        else:
            self._add_guards(epoch, state.guards.found)
        return result, check

    def _add_guards(self, epoch: int, guards: dict[Any, Guard]) -> None:
        """Other threads may have ended the epoch meanwhile, or changed what its guards cover."""
        if (valid := self._valid) is not None and valid[0] == epoch:
            if _core.broken_guard(valid[1]) is not None:
                self._valid = None
                return
            guards = guards | valid[2]
        elif valid is not None or epoch <= self._last_epoch:
            return
        self._valid = epoch, tuple(guards.values()), guards
        self._last_epoch, self._unsettled = epoch, 0


class _Once(Jit[Parameters, Result]):
    """For a single call, which needs no guards."""

    def _call_watched(self, epoch: int, nodes: list[Any], args: Any, kwargs: Any) -> _Watched:
        return self._function(*args, **kwargs), None


def call_once(function: Callable[[], Result]) -> Result:
    """Traces a function with the default options, and runs it. Equal traces share their code."""
    return _Once(function, ())()


@overload
def jit(
    function: Callable[Parameters, Result],
    /,
    *,
    precision: DTypeLike | None = None,
    fast_math: bool = False,
    tune: bool = False,
    winograd: bool = True,
    images: bool = False,
    open_axes: OpenAxes | None = None,
    check_state: bool = True,
) -> Jit[Parameters, Result]: ...


@overload
def jit(
    *,
    precision: DTypeLike | None = None,
    fast_math: bool = False,
    tune: bool = False,
    winograd: bool = True,
    images: bool = False,
    open_axes: OpenAxes | None = None,
    check_state: bool = True,
) -> Callable[[Callable[Parameters, Result]], Jit[Parameters, Result]]: ...


def jit(
    function: Any = None,
    /,
    *,
    precision: DTypeLike | None = None,
    fast_math: bool = False,
    tune: bool = False,
    winograd: bool = True,
    images: bool = False,
    open_axes: OpenAxes | None = None,
    check_state: bool = True,
) -> Any:
    """Compiles a function into one plan for each signature. It also serves as a decorator.

    Tensors, arrays and NumPy scalars are data. Any other argument is part of the signature.
    `open_axes`, such as `{"x": {0: "batch"}}`, lists axes whose sizes are not: one plan serves all.
    With `check_state=False`, a trace is replayed whatever becomes of the Python state that it read.
    """
    options = *precision_and_tf32(precision), *map(bool, (fast_math, tune, winograd, images))
    if function is None:
        return lambda later: Jit(later, options, open_axes, check_state)
    return Jit(function, options, open_axes, check_state)
