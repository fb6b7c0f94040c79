"""What jit knows about code that it does not look into: Python's own, NumPy's and frit's."""

import functools
import os
import sys
import sysconfig
import types
import weakref
from typing import Any

import numpy as np

from . import _core

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8

# The compiled functions of these packages depend on their arguments alone, but for _IMPURE.
_PURE = {
    *("abc", "array", "binascii", "bisect", "blake2", "builtins", "cmath", "codecs", "collections"),
    *("contextvars", "datetime", "decimal", "frit", "functools", "hashlib", "heapq", "itertools"),
    *("json", "math", "md5", "ml_dtypes", "numpy", "operator", "re", "sha1", "sha2", "sha256"),
    *("sre", "statistics", "string", "struct", "sys", "thread", "types", "typing", "unicodedata"),
    *("warnings", "weakref", "zlib"),
}
_IMPURE = {
    *("eval", "exec", "globals", "input", "__import__", "fromfile", "now", "today", "utcnow"),
    *("get_ident", "start_new_thread", "start_joinable_thread"),
}
# Python functions that reach a file, or state in compiled code, with no call that can be seen.
_SOURCES = {
    "frit": {"load", "load_arrays", "load_kernel", "save_arrays", "Parameters.next_seed"}
    | {"Solver.time", "Solver.steps", "Solver.fields", "Solver.balance", "Solver.advance_to"},
    "importlib": {"import_module"},
    "logging": {"disable"},
}
_WARNINGS = ("warnings", "_py_warnings")
_LOGS = {
    *("debug", "info", "warning", "warn", "error", "exception", "critical", "fatal", "log"),
    *("_log", "handle", "basicConfig"),
}
# The attributes of a logger or a handler that a message passes through.
LOG_MACHINERY = frozenset({"_cache", "manager", "handlers", "lock", "stream"})
# Compiled classes that look for an attribute in another object.
_FORWARDERS = (*weakref.ProxyTypes, super, types.MethodType, types.GenericAlias)
_COMPILED_FUNCTIONS = (
    types.BuiltinFunctionType,
    types.MethodWrapperType,
    types.WrapperDescriptorType,
)
_REFLECTIVE = {"getattr", "hasattr", "setattr", "delattr", "vars", "dir", "__getattribute__"}


def package_of(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def package_of_class(kind: type) -> str:
    return package_of(getattr(kind, "__module__", None))


@functools.cache
def is_trusted(package: str) -> bool:
    """Whether a package's own globals count as constants."""
    if package in ("frit", "numpy"):
        return True
    # A user's module may have the name of a standard one.
    file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD_LIBRARY
    return package in sys.stdlib_module_names and file.startswith(_STANDARD_LIBRARY)


def is_trusted_class(kind: type) -> bool:
    """A class that `exec` or a factory made may name a standard module that does not have it."""
    if not is_trusted(package_of_class(kind)):
        return False
    return vars(sys.modules.get(kind.__module__, object)).get(kind.__name__) is kind


def is_source(package: str, frame: types.FrameType) -> bool:
    """Whether the result of a trusted package's function may differ from call to call."""
    name = frame.f_code.co_qualname
    if package == "random" and name == "Random.seed":
        return frame.f_locals["a"] is None
    return name in _SOURCES.get(package, ())


def is_message(package: str, frame: types.FrameType) -> bool:
    """Whether a trusted package's function only speaks, which it then does only while tracing."""
    return package in _WARNINGS or (package == "logging" and frame.f_code.co_name in _LOGS)


def is_of_logging(kind: type) -> bool:
    return any(package_of_class(base) == "logging" for base in kind.__mro__)


def is_reflective(value: Any) -> bool:
    """Whether it is a compiled function that reaches attributes by names which it is given."""
    return type(value) in _COMPILED_FUNCTIONS and value.__name__ in _REFLECTIVE


def is_standard_hook(name: str, hook: Any) -> bool:
    """Whether a hook such as `__getattribute__` looks only in an object's dict and its classes."""
    if type(hook) is not types.WrapperDescriptorType or hook.__name__ != name:
        return False
    return hook.__objclass__ not in _FORWARDERS and is_pure(hook.__objclass__.__module__)


def is_pure(module: object) -> bool:
    return package_of(module).lstrip("_") in _PURE


def is_pure_builtin(builtin: Any) -> bool:
    """A method counts as pure, since its object is either new or watched."""
    owner = builtin.__self__
    if issubclass(type(owner), type):
        return builtin.__name__ not in _IMPURE
    if owner is None or type(owner) is types.ModuleType or builtin.__module__:
        module = builtin.__module__ or getattr(owner, "__name__", "builtins")
        return builtin.__name__ == "fspath" or (is_pure(module) and builtin.__name__ not in _IMPURE)
    return True


def is_own_affair(frame: types.FrameType, builtin: Any) -> bool:
    """Whether a library calls a builtin for a purpose that does not bear on its result."""
    package = package_of(frame.f_globals.get("__name__"))
    if package in ("dataclasses", "reprlib"):  # to notice a repr that contains itself
        return builtin.__name__ == "get_ident"
    return package == "frit" or (builtin is globals and is_trusted(package))


def can_change(kind: type) -> bool:
    """Whether a class's attributes can be assigned to."""
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def compiled_base(kind: type) -> type:
    """The class that lays out the instances of `kind`: `object` if they have only attributes."""
    for base in kind.__mro__:
        members = vars(base)
        is_compiled = not can_change(base) or (
            isinstance(members.get("__new__"), types.BuiltinFunctionType)
            or isinstance(members.get("__init__"), types.WrapperDescriptorType)
        )
        if is_compiled and base.__basicsize__ > object.__basicsize__:
            return base
    return object


def is_generator_of_numbers(kind: type) -> bool:
    """Whether it is a class of seeded random generators, whose state can be pickled."""
    random, numpy = sys.modules.get("random"), sys.modules.get("numpy.random")
    if random and issubclass(kind, random.Random):
        return not issubclass(kind, random.SystemRandom)
    return numpy is not None and issubclass(
        kind, (numpy.Generator, numpy.RandomState, numpy.BitGenerator, numpy.SeedSequence)
    )


def is_constant_type(kind: type) -> bool:
    """Whether no instance has state that a trace can depend on. Tensors are read by each call."""
    return (
        kind in _CONSTANT_TYPES
        or (issubclass(kind, (np.generic, np.dtype)) and not issubclass(kind, np.void))
        or (package_of_class(kind) in ("frit", *_WARNINGS) and not issubclass(kind, _core.Jit))
    )


def is_value(value: object) -> bool:
    """Whether an object is as good as any equal one."""
    kind = type(value)
    return is_constant_type(kind) or (
        kind.__hash__ is not None and kind.__eq__ is not object.__eq__
    )


_CONSTANT_TYPES = {
    *(type(None), bool, int, float, complex, str, bytes, range, type(...), object, np.ufunc),
    *(types.CodeType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.ClassMethodDescriptorType),
}
