"""The objects that a traced function has got hold of, and the guards on what it reads of them.

An object is *reached* if it existed before the call and a path led to it. It is *exposed* if the
function may have used it in ways that no path shows: it was passed on, iterated or stored. Then all
its elements are guarded, and each attribute whose name is *loose*: one that the code reads from a
value of unknown origin. None of the user's code runs for any of this.
"""

import collections
import contextvars
import functools
import gc
import operator
import pickle
import sys
import threading
import types
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _core, _interchange, _libraries
from ._guards import UNSET, Guards

UNKNOWN: Any = object()  # a value that only running the code would give

_LAYOUT = {"shape", "ndim", "size", "dtype", "itemsize", "nbytes"}
_KEY_TYPES = {type(None), bool, int, float, str, bytes}
# Compiled classes whose state is the objects that they refer to.
_WRAPPERS: tuple[type, ...] = (
    *(tuple, frozenset, slice, property, staticmethod, classmethod, functools.partial),
    *(types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items())),
    *(operator.itemgetter, type(functools.cache(len)), collections.defaultdict),
    *(super, types.GenericAlias),
)
_HOOKS = ("__getattribute__", "__getattr__", "__setattr__", "__delattr__")


def is_key(value: object) -> bool:
    """Whether a value can be hashed and compared with none of the user's code."""
    return type(value) in _KEY_TYPES or (type(value) is tuple and all(map(is_key, value)))


def _is_basic_index(key: Any) -> bool:
    if type(key) is slice:
        return {type(key.start), type(key.stop), type(key.step)} <= {int, type(None)}
    return key is None or key is ... or type(key) is int


def _is_slot(member: Any) -> bool:
    return type(member) is types.MemberDescriptorType and _libraries.can_change(member.__objclass__)


def _is_observed(function: Any) -> bool:
    """Whether a call of it starts with a frame that shows what it reads."""
    return type(function) is types.FunctionType


def _opaque_hooks(owner: Any) -> dict[str, Any]:
    """The hooks for an object's attributes that run with no frame to follow."""
    hooks = {
        name: vars(base)[name]
        for base in reversed(type(owner).__mro__)
        for name in _HOOKS
        if name in vars(base)
    }
    return {
        name: hook
        for name, hook in hooks.items()
        if not _is_observed(hook) and not _libraries.is_standard_hook(name, hook)
    }


def _in_order(container: Any) -> tuple[Any, ...]:
    return tuple(_libraries.compiled_base(type(container)).__iter__(container))  # type: ignore[attr-defined]


def _address(array: Any) -> tuple[Any, ...]:
    view = np.from_dlpack(array)
    return view.ctypes.data, view.shape, view.strides, view.dtype.str


class State:
    def __init__(self) -> None:
        self.guards = Guards()
        self._obstacle: str | None = None
        self._reached: dict[int, Any] = {}  # keeps the objects, so no id is reused
        self._exposed: set[int] = set()
        self._waiting: list[Any] = []
        self._owners: list[Any] = []  # exposed objects that have attributes
        self._first_names: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self._loose: set[str] = set()
        self._is_all_loose = False
        self._functions: dict[int, list[types.FunctionType]] = {}  # by the id of their code
        self._generators: list[tuple[Any, bytes]] = []

    @property
    def obstacle(self) -> str | None:
        """The first reason why the trace cannot be replayed."""
        return self._obstacle

    @obstacle.setter
    def obstacle(self, reason: str) -> None:
        self._obstacle = self._obstacle or reason

    def is_reached(self, value: object) -> bool:
        return id(value) in self._reached

    @staticmethod
    def is_constant(value: object) -> bool:
        if type(value) is types.FunctionType:
            return _libraries.package_of(value.__globals__.get("__name__")) == "frit"
        is_stream = value is sys.stdout or value is sys.stderr
        return is_stream or _libraries.is_constant_type(type(value))

    def reach(self, value: Any) -> None:
        if _libraries.is_reflective(value):
            self.loosen_all()
        if self.is_reached(value) or self.is_constant(value):
            return
        self._reached[id(value)] = value
        kind = type(value)
        if kind is types.FunctionType:
            self._functions.setdefault(id(value.__code__), []).append(value)
        elif kind is types.MethodType:
            is_python = type(value.__func__) is types.FunctionType
            self.expose(value.__func__)
            (self.reach if is_python else self.expose)(value.__self__)
        elif issubclass(kind, _core.Jit):
            self.expose(value._function)
        elif issubclass(kind, type):
            self._reach_class(value)
        elif _libraries.is_generator_of_numbers(kind):
            self._generators.append((value, pickle.dumps(value)))
        if _libraries.can_change(kind):
            self.reach(kind)

    def _reach_class(self, kind: type) -> None:
        """Reaches the methods that Python calls without a name in the code."""
        for members in self._class_dicts(kind):
            for name, member in list(members.items()):
                is_descriptor = hasattr(type(member), "__get__") and not self.is_constant(member)
                if name.startswith("__") and (is_descriptor or callable(member)):
                    self.expose(self.guards.entry(members, name))

    @staticmethod
    def _class_dicts(kind: type) -> list[dict[str, Any]]:
        """Those of the user's classes among the bases."""
        return [
            _core.class_dict(base)
            for base in kind.__mro__
            if _libraries.can_change(base) and not _libraries.is_trusted_class(base)
        ]

    def enter(self, code: types.CodeType) -> None:
        """Guards the closures and defaults of the reached functions that have this code."""
        for function in self._functions.pop(id(code), []):
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                self.reach(self.guards.cell(cell, name))
            self._expose_each(self.guards.function(function))

    # Steps of a path, from a reached object. A value that one gives may be UNSET or UNKNOWN.

    def attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        if kind in (np.ndarray, np.memmap) and name in _LAYOUT:
            self.guards.layout(owner)
            return UNKNOWN
        if issubclass(kind, threading.local):
            return self._thread_attribute(owner, name)
        is_standard = _libraries.is_standard_hook(
            "__getattribute__", self._members(kind, "__getattribute__")[0]
        )
        if not is_standard or _opaque_hooks(owner):
            self.expose_whole(owner)
            self.loosen([name])  # a hook may pass the name on to another object
            if not is_standard:
                return UNKNOWN
        value = self._standard_attribute(owner, name)
        if value is UNSET:
            self._members(kind, "__getattr__")
            if issubclass(kind, types.ModuleType):
                self._expose_module_hook(owner)
        return value

    def _expose_module_hook(self, module: types.ModuleType) -> None:
        own = _core.own_dict(module) or {}
        if not _libraries.is_trusted(_libraries.package_of(own.get("__name__"))):
            self.expose(self.guards.entry(own, "__getattr__"))

    def _standard_attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        is_class = issubclass(kind, type)
        own = None if is_class else self.guards.own_dict(owner)
        if name == "__dict__" and own is not None:
            return own
        members = self._members(owner if is_class else kind, name)
        if is_class:  # a data descriptor of the metaclass comes first
            above = self._members(kind, name)
            if not members or (above and hasattr(type(above[0]), "__set__")):
                self._expose_each(members)
                members = above
        value = UNSET if own is None else self.guards.entry(own, name)
        first = members[0] if members else UNSET
        if value is not UNSET and not hasattr(type(first), "__set__"):
            return value
        if not hasattr(type(first), "__get__"):
            return first
        if not is_class and _is_slot(first):
            return self.guards.result(first.__get__, owner)
        self.expose(first)
        self.expose(value)
        if issubclass(type(first), property):
            parts = first.fget, first.fset, first.fdel
            if not all(part is None or _is_observed(part) for part in parts):
                self.expose_whole(owner)
        elif not issubclass(type(first), (types.FunctionType, _core.Jit)):
            self.expose(owner)
        return UNKNOWN

    def _thread_attribute(self, owner: threading.local, name: str) -> Any:
        if type(owner) is threading.local:
            return self.guards.attribute(owner, name)
        self.obstacle = "uses a subclass of threading.local"
        return UNKNOWN

    def _members(self, kind: type, name: str) -> list[Any]:
        """What the class and each of its bases has under a name."""
        for members in self._class_dicts(kind):
            self.guards.entry(members, name)
        return [vars(base)[name] for base in kind.__mro__ if name in vars(base)]

    def item(self, owner: Any, key: Any) -> Any:
        kind = type(owner)
        if kind is dict and is_key(key):
            return self.guards.entry(owner, key)
        if kind is list and type(key) is int:
            return self.guards.element(owner, key)
        if kind is tuple and type(key) is int:
            return owner[key] if -len(owner) <= key < len(owner) else UNSET
        keys = key if type(key) is tuple else (key,)
        is_array = kind in (np.ndarray, np.memmap) and not owner.dtype.hasobject
        if is_array and all(map(_is_basic_index, keys)):
            self.guards.layout(owner)
            try:
                return owner[keys if ... in keys else (*keys, ...)]  # a view, even of one element
            except (IndexError, ValueError):
                return UNSET
        self.expose(owner)
        return UNKNOWN

    def length(self, owner: Any) -> None:
        if type(owner) in (np.ndarray, np.memmap):
            self.guards.layout(owner)
        elif type(owner) in (list, tuple, dict, set, collections.deque):
            self.guards.result(len, owner)
        else:
            self.expose(owner)

    def call(self, function: Any) -> None:
        """A builtin that is named in a call counts only if the call happens, which is observed."""
        is_builtin = type(function) is types.BuiltinFunctionType
        (self._expose_owner_of if is_builtin else self.expose)(function)

    # Uses that no path shows.

    def expose(self, value: Any) -> None:
        if _libraries.is_reflective(value):
            self.loosen_all()
        if id(value) in self._exposed or self.is_constant(value):
            return
        self._exposed.add(id(value))
        self._waiting.append(value)
        if len(self._waiting) > 1:  # an outer call goes on with it, so depth takes no stack
            return
        for each in self._waiting:
            self.reach(each)
            self._expose_contents(each)
            self._expose_attributes(each)
        self._waiting.clear()

    def _expose_each(self, values: Iterable[Any]) -> None:
        kinds = set(map(type, values))
        if types.WrapperDescriptorType in kinds or not all(map(_libraries.is_constant_type, kinds)):
            for value in values:
                self.expose(value)

    def _expose_contents(self, value: Any) -> None:
        kind, base = type(value), _libraries.compiled_base(type(value))
        if issubclass(kind, (list, dict)):
            self._expose_each(self.guards.items(value))
        if issubclass(kind, (set, collections.deque, collections.OrderedDict)):
            self._expose_each(self.guards.result(_in_order, value))
        elif issubclass(kind, _WRAPPERS):
            self._expose_each(gc.get_referents(value))
        elif issubclass(kind, (np.ndarray, np.void)):
            self._expose_array(value)
        elif kind is types.BuiltinFunctionType or kind is types.MethodWrapperType:
            self.note_call(value)  # compiled code, such as `map`, would call it unobserved
            self._expose_owner_of(value)
        elif issubclass(kind, weakref.ref):
            self.expose(self.guards.result(weakref.ref.__call__, value))
        elif kind is contextvars.ContextVar:
            self.expose(self.guards.result(kind.get, value))
        elif kind is operator.attrgetter or kind is operator.methodcaller:
            self.loosen_all()
        elif base.__name__ in ("bytearray", "memoryview", "array", "mmap"):
            self.guards.memory(value)
        elif hasattr(kind, "__dlpack__") and not issubclass(kind, _core.Handle):
            self._expose_foreign(value)
        elif base is not object and not _libraries.is_generator_of_numbers(kind):
            self._expose_compiled(value, base)

    def _expose_array(self, array: Any) -> None:
        if isinstance(array, np.ndarray):
            self.guards.layout(array)
        self.guards.memory(np.asarray(array))
        if array.dtype.hasobject:
            self.expose(np.asarray(array).tolist())
        if type(array) not in (np.ndarray, np.memmap):  # as the mask of a masked array
            self.expose(self.guards.own_dict(array))

    def _expose_foreign(self, array: Any) -> None:
        try:
            if _interchange.is_on_gpu(array):
                raise BufferError
            self.guards.memory(np.from_dlpack(array))
            self.guards.result(_address, array)
        except (BufferError, RuntimeError, TypeError):
            self.obstacle = f"uses a {type(array).__name__} whose memory NumPy cannot read"

    def _expose_compiled(self, value: Any, base: type) -> None:
        # Cython's functions have a class of their own, and name their package themselves.
        is_function = base.__name__ in ("cython_function_or_method", "fused_cython_function")
        module = value.__module__ if is_function else base.__module__
        is_transparent = issubclass(type(value), (type, dict, list))
        is_proxy = base in weakref.ProxyTypes
        if not is_transparent and (
            is_proxy or hasattr(base, "__next__") or not _libraries.is_pure(module)
        ):
            self.obstacle = f"uses an object of type {type(value).__name__}, whose state is hidden"
        elif is_function:
            self._expose_owner_of(value)

    def _expose_owner_of(self, function: Any) -> None:
        """The object that a compiled function works on."""
        if (getattr(function, "__module__", None) or "").startswith("numpy.random"):
            self.reach(np.random.random.__self__)  # type: ignore[attr-defined]
        if type(owner := getattr(function, "__self__", None)) is not types.ModuleType:
            self.expose(owner)

    def note_call(self, function: Any) -> None:
        if type(function) is types.BuiltinFunctionType and not _libraries.is_pure_builtin(function):
            self.obstacle = f"calls {function.__name__}()"

    def _expose_attributes(self, owner: Any) -> None:
        kind = type(owner)
        if issubclass(kind, (_core.Jit, types.MethodType)):
            return
        is_class = issubclass(kind, type)
        own = None if is_class else _core.own_dict(owner)
        if own is None and not is_class and not _libraries.can_change(kind):
            if kind is threading.local:
                self.obstacle = "passes on a threading.local"
            return
        self._owners.append(owner)
        dicts = self._class_dicts(owner if is_class else kind)
        if own is not None:
            self.guards.own_dict(owner)
            dicts.append(own)
        for each in dicts:
            self._first_names.setdefault(id(each), (each, set(each)))
        self._expose_names(owner, self._loose)
        hooks = _opaque_hooks(owner)
        self._expose_each(hooks.values())
        if self._is_all_loose or hooks:
            self.expose_whole(owner)
        if issubclass(kind, types.ModuleType):
            self._expose_module_hook(owner)

    def _expose_names(self, owner: Any, names: set[str]) -> None:
        is_class = issubclass(type(owner), type)
        own = None if is_class else _core.own_dict(owner)
        if "__dict__" in names:
            self.expose_whole(owner)
        for name in names & own.keys() if own else ():
            self.expose(self.guards.entry(own, name))  # type: ignore[arg-type]
        if is_class and _libraries.can_change(type(owner)):
            self._expose_members(owner, type(owner), names)
        self._expose_members(owner, owner if is_class else type(owner), names)

    def _expose_members(self, owner: Any, kind: type, names: set[str]) -> None:
        is_class = issubclass(type(owner), type)
        for name in {name for base in kind.__mro__[:-1] for name in names & vars(base).keys()}:
            if name not in ("__dict__", "__weakref__"):
                for member in self._members(kind, name):
                    self.expose(member)
                    if not is_class and _is_slot(member):
                        self.expose(self.guards.result(member.__get__, owner))

    def expose_whole(self, owner: Any) -> None:
        """Exposes every attribute of an object and of its class."""
        self.expose(owner)
        is_class = issubclass(type(owner), type)
        if type(owner) in weakref.ProxyTypes:
            return
        if type(owner) is types.ModuleType:
            names = {name for name in vars(owner) if not name.startswith("__")}
            if not _libraries.is_trusted(_libraries.package_of(owner.__name__)):
                self._expose_names(owner, names)
            return
        if not is_class and (own := self.guards.own_dict(owner)) is not None:
            if _libraries.is_of_logging(type(owner)):
                self._expose_names(owner, own.keys() - _libraries.LOG_MACHINERY)
            else:
                self.expose(own)
        kind = owner if is_class else type(owner)
        names = {name for each in self._class_dicts(kind) for name in each}
        self._expose_names(owner, {name for name in names if not name.startswith("__")})

    def loosen(self, names: Iterable[str]) -> None:
        if new := set(names) - self._loose:
            self._loose |= new
            for owner in list(self._owners):
                self._expose_names(owner, new)

    def loosen_all(self) -> None:
        if not self._is_all_loose:
            self._is_all_loose = True
            for owner in list(self._owners):
                self.expose_whole(owner)

    def finish(self) -> None:
        """Completes the guards once the function has returned, and looks for what it changed."""
        if self.obstacle is not None:
            return
        for members, first in self._first_names.values():
            if absent := frozenset(self._loose - first):
                self.guards.lacks(members, absent)
            if self._is_all_loose:
                self.guards.size(members, len(first))
        if any(pickle.dumps(generator) != state for generator, state in self._generators):
            self.obstacle = "draws random numbers in Python"
        elif (change := self.guards.change()) is not None:
            self.obstacle = f"changes {change}"
