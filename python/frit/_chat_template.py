"""Renders a model's chat template as transformers does, within limits of time and size."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sized
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes, pass_context
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from . import _chat_origins as origins
from ._errors import InputError

SECONDS = 2
LONGEST = 1 << 25
_ROLES = ("system", "developer", "user", "assistant", "tool")
_TEXT_FILTERS = "capitalize center format indent join lower safe title trim upper"

_deadline: ContextVar[float] = ContextVar("deadline")


def _check_time() -> None:
    if time.thread_time() > _deadline.get():
        raise TemplateError(f"it runs for more than {SECONDS} seconds")


def _check_size(size: int) -> None:
    if size > LONGEST:
        raise TemplateError(f"it makes a value that is longer than {LONGEST}")


def _join(parts: Iterable[str]) -> str:
    kept, size = [], 0
    for part in parts:
        _check_size(size := size + len(part))
        kept.append(part)
    return origins.join(kept)


def _replace(text: Any, old: Any, new: Any, count: int | None = None) -> str:
    text, old, new = str(text), str(old), str(new)
    _check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return origins.replace(text, old, new, -1 if count is None else count)


_SEARCHES: dict[str, Callable[..., Any]] = {"split": origins.split, "replace": _replace}


def _followed(operation: Callable[..., Any]) -> Callable[..., Any]:
    """The operation on strings, with their origins and within the limits."""

    @functools.wraps(operation)
    def call(*arguments: Any, **options: Any) -> Any:
        _check_time()
        result = origins.apply(operation, *arguments, **options)
        _check_size(len(result) if isinstance(result, Sized) else 0)
        return result

    return call


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


class _Generation(Extension):
    """Marks the assistant's words for training, and changes no text."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class _Instrument(NodeTransformer):
    """Sends literals, `~` and each trip of a loop through the sandbox's filters."""

    def _filter(self, name: str, operand: nodes.Expr) -> nodes.Filter:
        return nodes.Filter(operand, name, [], [], None, None)

    def visit_Const(self, node: nodes.Const) -> nodes.Expr:
        return self._filter("_own", node) if isinstance(node.value, str) else node

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Expr:
        return self._filter("_own", nodes.Const(node.data))

    def visit_Concat(self, node: nodes.Concat) -> nodes.Expr:
        return self._filter("_join", nodes.List([self.visit(part) for part in node.nodes]))

    def visit_For(self, node: nodes.For) -> nodes.For:
        self.generic_visit(node)
        node.body.insert(0, nodes.ExprStmt(self._filter("_trip", nodes.Const(None))))
        return node


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "%", "**"])
    concat = staticmethod(_join)  # type: ignore[assignment]

    def __init__(self) -> None:
        extensions = [_Generation, loopcontrols]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self.filters |= {name: _followed(self.filters[name]) for name in _TEXT_FILTERS.split()}
        self.filters |= {"replace": _replace, "tojson": _to_json}
        # Jinja folds no filter that takes the context. A folded string would lose its origin.
        self.filters["_own"] = pass_context(lambda _, text: origins.own(text))
        self.filters["_join"] = pass_context(lambda _, parts: _join(map(str, parts)))
        self.filters["_trip"] = pass_context(lambda *_: _check_time())
        self.globals["raise_exception"] = _raise_exception
        self.globals["strftime_now"] = lambda format: datetime.now().strftime(format)
        del self.globals["lipsum"]

    def getattr(self, obj: Any, attribute: str) -> Any:
        lookup = super().getattr
        if not isinstance(obj, str) or attribute.startswith("_") or not hasattr(str, attribute):
            return lookup(obj, attribute)
        if attribute in _SEARCHES:
            return functools.partial(_SEARCHES[attribute], obj)

        def method(text: str, /, *arguments: Any, **options: Any) -> Any:
            return lookup(text, attribute)(*arguments, **options)

        return lambda *arguments, **options: _followed(method)(obj, *arguments, **options)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        _check_time()
        return super().call(context, function, *arguments, **options)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            if left.bit_length() * (right if operator == "**" else 1) > 4096:
                raise TemplateError("it makes a number of more than 4096 bits")
        elif operator == "*":
            for items, times in (left, right), (right, left):
                if isinstance(items, Sized) and isinstance(times, int):
                    _check_size(len(items) * times)
        if isinstance(left, str) or isinstance(right, str):
            return _followed(self.binop_table[operator])(left, right)
        result = self.binop_table[operator](left, right)
        _check_size(len(result) if isinstance(result, Sized) else 0)
        return result


def _data(value: Any) -> Any:
    """A copy in the types of JSON, so that a template reaches no method of the caller's objects."""
    if isinstance(value, str):
        return origins.foreign(value)
    if isinstance(value, Mapping):
        return {_data(key): _data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_data(item) for item in value]
    if value is None or type(value) in (bool, int, float):
        return value
    raise TypeError(f"a message holds the types of JSON, not {type(value).__name__}")


def _message(message: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise TypeError("a message is a dict with a 'role' and a 'content'")
    copy = {key: value for key, value in _data(message).items() if value is not None}
    # Some templates spell a special token as '<|' + role + '|>'.
    if copy["role"] in _ROLES:
        copy["role"] = origins.own(copy["role"])
    return copy


class ChatTemplate:
    def __init__(self, source: str, token_spellings: Mapping[str, str]) -> None:
        self._spellings = {name: origins.own(text) for name, text in token_spellings.items()}
        sandbox = _Sandbox()
        token = _deadline.set(time.thread_time() + SECONDS)
        try:
            tree = _Instrument().visit(sandbox.parse(source))
            tree.set_lineno(1).set_environment(sandbox)
            self._template = sandbox.from_string(tree)
        except (TemplateError, SyntaxError, RecursionError) as error:
            raise InputError(f"the model's chat template is not valid: {error}") from None
        finally:
            _deadline.reset(token)

    def render(
        self,
        messages: Iterable[Mapping[str, Any]],
        add_generation_prompt: bool,
        switches: Mapping[str, Any],
    ) -> tuple[str, list[tuple[int, int]]]:
        """The text, and the ranges of its bytes that came from the messages."""
        variables = {
            "messages": [_message(message) for message in messages],
            "add_generation_prompt": add_generation_prompt,
            "tools": None,
            "documents": None,
        }
        for name, value in switches.items():
            if name in variables or name in self._spellings or name in self._template.globals:
                raise InputError(f"the template's variable {name!r} cannot be set")
            variables[name] = _data(value)
        token = _deadline.set(time.thread_time() + SECONDS)
        try:
            text = self._template.render(variables | self._spellings)
        except Exception as error:
            reason = str(error)[:500] or type(error).__name__
            raise InputError(f"the model's chat template failed: {reason}") from None
        finally:
            _deadline.reset(token)
        return str.__str__(text), origins.foreign_ranges(text)
