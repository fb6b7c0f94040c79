"""What a piece of code may read or write, from its instructions.

A path such as `self.options["gain"]` is recognised as a whole. Any instruction that is not known
here ends the paths before it, which then count as used in every way.
"""

import dataclasses
import dis
import functools
import operator
import types
from typing import Any

Step = tuple[str, Any]
# A path starts with one of
#   ("global", name), ("local", name), ("constant", value), ("unknown", None),
#   ("slice", paths), ("tuple", paths), (an operator of ARITHMETIC, two paths)
# and goes on with any of
#   ("attribute", name), ("store", name), ("length", None), ("call", None),
#   ("getattr", path of the name), ("item", path of the key), ("get", path of the key)
Path = tuple[Step, ...]

# These reach attributes by names that the code does not spell out.
REFLECTIVE = frozenset(
    {"getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller"}
    | {"__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__", "format_map"}
)

# These may compute a key, as in data[i * size : (i + 1) * size].
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_MOST_PARTS = 32

_UNKNOWN: Path = (("unknown", None),)
_NO_EFFECT = {"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL", "RESUME", "MAKE_CELL"}


@dataclasses.dataclass
class Accesses:
    paths: list[Path]
    rebound: set[str]  # local variables that the code assigns to
    stored: set[str]  # attributes, globals and closure variables that it assigns to
    keys: set[str]  # local variables that are a part of a key
    imports: list[tuple[str, int]]  # the name and the level of each
    compares: bool = False  # whether it tests two objects for equality


def parts(path: Path) -> list[Path]:
    """A path, and all those inside it that give its keys."""
    found = [path]
    for kind, detail in path:
        inner = detail if kind in ("slice", "tuple", *ARITHMETIC) else ()
        for each in [detail] if kind in ("getattr", "item", "get") else inner:
            found += parts(each)
    return found


class _Reader:
    """Follows the top of the interpreter's stack. What lies below the known part is unknown."""

    def __init__(self, code: types.CodeType) -> None:
        self.found = Accesses([], set(), set(), set(), [])
        self._stack: list[Path] = []
        self._cells = {*code.co_cellvars, *code.co_freevars}
        self._self = code.co_varnames[0] if code.co_argcount else None

    def end_paths(self) -> None:
        self.found.paths.extend(self._stack)
        self._stack.clear()

    def _pop(self, count: int) -> list[Path]:
        return [self._stack.pop() if self._stack else _UNKNOWN for _ in range(count)][::-1]

    def _extend(self, step: Step) -> None:
        self._stack.append((*self._pop(1)[0], step))

    def _call(self, count: int) -> None:
        callee, *given = self._pop(count + 1)
        builtin = callee[0][1] if len(callee) == 1 and callee[0][0] == "global" else None
        is_store = count == 3 and callee[-1] == ("attribute", "__setattr__")
        if is_store or (builtin in ("getattr", "hasattr", "setattr", "delattr") and count >= 2):
            result, used = (*given[0], ("getattr", given[1])), given[2:]
        elif builtin == "vars" and count == 1:
            result, used = (*given[0], ("attribute", "__dict__")), []
        elif builtin == "len" and count == 1:
            result, used = (*given[0], ("length", None)), []
        elif callee[-1] == ("attribute", "get") and count in (1, 2):
            result, used = (*callee[:-1], ("get", given[0])), given[1:]
        else:
            result, used = _UNKNOWN, [(*callee, ("call", None)), *given]
        self.found.paths.extend(used)
        self._stack.append(result)

    def _variables(self, operation: str, names: tuple[str, ...]) -> None:
        # From Python 3.13, one instruction may load or store two variables.
        verbs = [word for word in operation.split("_") if word in ("LOAD", "STORE", "DELETE")]
        if verbs != ["LOAD"] * len(names) or operation.endswith(("_CLEAR", "_OR_DEREF")):
            self.end_paths()
        for verb, name in zip(verbs, names, strict=True):
            is_cell = name in self._cells
            if verb != "LOAD":
                (self.found.stored if is_cell else self.found.rebound).add(name)
            elif is_cell and not operation.endswith("DEREF"):  # for an inner function's closure
                self._stack.append(_UNKNOWN)
            else:
                self._stack.append((("local", name),))

    def read(self, instruction: dis.Instruction) -> None:
        operation, value = instruction.opname, instruction.argval
        if instruction.is_jump_target:
            self.end_paths()
        if operation in _NO_EFFECT:
            return
        if operation in ("LOAD_CONST", "LOAD_SMALL_INT"):
            self._stack.append((("constant", value),))
        elif operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            self._stack.append((("global", value),))
            if value == "super" and self._self:
                self.found.paths.append((("local", self._self),))
        elif instruction.opcode in dis.haslocal or instruction.opcode in dis.hasfree:
            self._variables(operation, value if isinstance(value, tuple) else (value,))
        elif operation in ("LOAD_ATTR", "LOAD_METHOD"):
            self._extend(("attribute", value))
        elif operation == "BINARY_SUBSCR" or (operation, instruction.argrepr) == (
            "BINARY_OP",
            "[]",
        ):
            self._extend(("item", self._pop(1)[0]))
        elif operation == "BINARY_SLICE":
            self._extend(("item", (("slice", self._pop(2)),)))
        elif operation in ("BUILD_SLICE", "BUILD_TUPLE"):
            self._stack.append(((operation.removeprefix("BUILD_").lower(), self._pop(value)),))
        elif operation == "BINARY_OP" and instruction.argrepr in ARITHMETIC:
            self._stack.append(((instruction.argrepr, self._pop(2)),))
            if len(parts(self._stack[-1])) > _MOST_PARTS:
                self.end_paths()
        elif operation == "CALL":
            self._call(value)
        else:
            self._other(instruction)
            self.end_paths()

    def _other(self, instruction: dis.Instruction) -> None:
        operation, name = instruction.opname, instruction.argval
        if operation in ("STORE_ATTR", "DELETE_ATTR"):
            self._extend(("store", name))
            self.found.stored.add(name)
        elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            self._stack.append((("global", name),))
            self.found.stored.add(name)
        elif operation == "IMPORT_NAME":
            self.found.imports.append((name, self._pop(2)[0][0][1] or 0))
        elif operation in ("COMPARE_OP", "CONTAINS_OP"):
            operands = self._pop(2)
            self._stack += operands
            is_order = operation == "COMPARE_OP" and name not in ("==", "!=")
            if not is_order and all(operand[0][0] != "constant" for operand in operands):
                self.found.compares = True
        elif operation == "MATCH_CLASS":
            self._stack.append((*_UNKNOWN, ("getattr", _UNKNOWN)))
        elif instruction.opcode in dis.hasname:
            self._stack.append((*_UNKNOWN, ("attribute", name)))


@functools.lru_cache(maxsize=4096)
def accesses_of(code: types.CodeType) -> Accesses:
    """Those of the code itself, without the functions that it defines."""
    reader = _Reader(code)
    for instruction in dis.get_instructions(code):
        reader.read(instruction)
    reader.end_paths()
    found = reader.found
    stepped = [part for path in found.paths for part in parts(path) if len(part) > 1]
    keys = [key for path in stepped for key in parts(path)[1:]]
    found.keys.update(key[0][1] for key in keys if key[0][0] == "local")
    return found
