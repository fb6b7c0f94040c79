"""The slow paths of a jit function, such as tracing. bindings/jit.cpp has the fast path of a call,
and calls the methods here.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from . import _captures, _core, _interchange, _trees
from ._arguments import Path, path_text
from ._creation import as_tensor, share_for_call
from ._device import Device, is_host, wrap_device
from ._dtypes import DTypeLike, number_of, precision_number
from ._tensor import Tensor, is_tensor

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_SCALAR_CODES = "?bhilqBHILQefd"
_MOST_NUMBERED = 1024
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


def _object_or_none(argument: Any) -> Any:
    """The argument if its attributes must be watched, or None if the signature covers its parts."""
    is_split = isinstance(argument, (tuple, list, dict)) or _trees.is_record(argument)
    return None if is_split or is_tensor(argument) else argument


def _structure_of(result: Any) -> tuple[list[Tensor], Any]:
    """The tensors of a result, and how a replay puts its own in their places."""
    if is_tensor(result):
        return [result], None
    if type(result) is tuple and all(map(is_tensor, result)):
        return list(result), True
    if type(result) is dict and all(map(is_tensor, result.values())):
        names = list(result)
        return list(result.values()), lambda tensors: dict(zip(names, tensors, strict=True))
    tensors = [leaf for leaf in _trees.leaves(result) if is_tensor(leaf)]
    skeleton = _trees.map_leaves(lambda leaf: _PLACE if is_tensor(leaf) else leaf, result)
    return tensors, functools.partial(_filled, skeleton)


_PLACE = object()


def _filled(skeleton: Any, tensors: tuple[Tensor, ...]) -> Any:
    remaining = iter(tensors)
    return _trees.map_leaves(lambda leaf: next(remaining) if leaf is _PLACE else leaf, skeleton)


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

    def __init__(self, function: Callable[Parameters, Result], options: tuple[Any, ...]) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        super().__init__(*options)
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, options
        self._variables: _captures.Variables = {}
        self._epoch = 0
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
            methods.bound[self] = Jit(self._function.__get__(instance), self._options)
        return methods.bound[self]

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function is pickled by its name, as any other. Traces are left behind."""
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jit, (self._function, self._options)

    @functools.cached_property
    def _native_host(self) -> _core.Device:
        return _interchange.host_device()._native

    def _host_beside(self, tensor: Tensor | None) -> Device:
        """The device for a NumPy argument: that of `tensor` if it is a CPU, else the host's."""
        if tensor is not None and is_host(tensor.device):
            return tensor.device
        return wrap_device(self._native_host)

    def _forget_traces(self) -> None:
        self._epoch += 1
        self._variables = {}

    def _number(self, value: Any) -> int:
        """Interns a non-tensor argument: equal values of one type get the same number."""
        try:
            key = type(value), value, repr(value) if isinstance(value, (float, complex)) else None
            if key not in self._numbered and len(self._numbered) >= _MOST_NUMBERED:
                self._numbered.clear()
                self._forget_traces()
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
        if not _is_traced(value):
            return self._number(value)
        if _core.is_tracing():
            return as_tensor(value, beside)
        return share_for_call(value, self._host_beside(beside))

    def _trace(self, args: Any, kwargs: Any, parameters: list[Tensor]) -> tuple[list[Tensor], Any]:
        remaining = iter(parameters)
        args, kwargs = _trees.map_leaves(
            lambda leaf: next(remaining) if _is_traced(leaf) else leaf, (args, kwargs)
        )
        result = self._function(*args, **kwargs)
        # What the function itself rebinds, such as a count of its runs, does not make it stale.
        self._variables = _captures.refreshed(self._variables) | _captures.variables_of(
            self._function,
            [_object_or_none(value) for value in args],
            {name: _object_or_none(value) for name, value in kwargs.items()},
        )
        return _structure_of(result)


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
) -> Jit[Parameters, Result]: ...


@overload
def jit(
    *,
    precision: DTypeLike | None = None,
    fast_math: bool = False,
    tune: bool = False,
    winograd: bool = True,
    images: bool = False,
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
) -> Any:
    """Compiles a function into one plan for each signature. It also serves as a decorator.

    Tensors, arrays and NumPy scalars are data. Any other argument is part of the signature.
    """
    options = precision_number(precision), *map(bool, (fast_math, tune, winograd, images))
    return (lambda later: Jit(later, options)) if function is None else Jit(function, options)
