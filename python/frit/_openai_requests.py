"""Checks the body of a request for completions, and turns its prompts into tokens."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from . import llm
from ._errors import InputError
from ._openai_errors import ApiError

MOST_CHOICES = 128
MOST_MESSAGES = 4096
MOST_STOPS, LONGEST_STOP = 16, 1024

_RANGES = {
    "temperature": (0, 2),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "repetition_penalty": (0.01, 100),
}
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_TYPE_NAMES = {
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "an array",
    dict: "an object",
}

# What is not implemented, with the values that ask for nothing.
_TEXT_DEFAULTS: dict[str, list[Any]] = {
    "best_of": [1],
    "echo": [False],
    "logit_bias": [{}],
    "suffix": [""],
}
_CHAT_DEFAULTS: dict[str, list[Any]] = {
    "function_call": ["none", "auto"],
    "functions": [[]],
    "logit_bias": [{}],
    "logprobs": [False],
    "metadata": [{}],
    "modalities": [["text"]],
    "parallel_tool_calls": [True, False],
    "response_format": [{"type": "text"}],
    "service_tier": ["auto", "default"],
    "store": [False],
    "tool_choice": ["none", "auto"],
    "tools": [[]],
    "top_logprobs": [0],
}
_MESSAGE_DEFAULTS: dict[str, list[Any]] = {"annotations": [[]], "tool_calls": [[]]}


class Request(NamedTuple):
    is_chat: bool
    prompts: list[list[int]]
    n: int
    seed: int | None
    sampling: dict[str, Any]
    stream: bool
    include_usage: bool


def _refuse(param: str, problem: str, code: str = "invalid_value") -> NoReturn:
    raise ApiError(400, f"'{param}' {problem}", param=param, code=code)


class _Fields:
    """A JSON object whose fields must all be read. Null stands for a field that is absent."""

    def __init__(self, value: Any, path: str = "") -> None:
        if not isinstance(value, dict):
            _refuse(path, "must be an object", "invalid_type")
        self._prefix = path and f"{path}."
        self._unread = {name: item for name, item in value.items() if item is not None}

    def get(self, name: str, *types: type) -> Any:
        value = self._unread.pop(name, None)
        kind = float if type(value) is int and float in types else type(value)
        if value is not None and kind not in types:
            expected = " or ".join(_TYPE_NAMES[kind] for kind in types)
            _refuse(self._prefix + name, f"must be {expected}", "invalid_type")
        return value

    def require(self, name: str, *types: type) -> Any:
        if (value := self.get(name, *types)) is None:
            _refuse(self._prefix + name, "is required", "missing_required_parameter")
        return value

    def number(self, name: str, kind: type, least: float, most: float = 2**63 - 1) -> Any:
        if (value := self.get(name, kind)) is not None and not least <= value <= most:
            _refuse(self._prefix + name, f"must be from {least} to {most}")
        return value

    def finish(self, defaults: dict[str, list[Any]] | None = None) -> None:
        for name, value in self._unread.items():
            allowed = (defaults or {}).get(name, [])
            if not any(type(value) is type(item) and value == item for item in allowed):
                but = f", except as {' or '.join(map(json.dumps, allowed))}" if allowed else ""
                _refuse(self._prefix + name, f"is not supported{but}", "unsupported_parameter")


def _content(value: str | list[Any], path: str) -> str:
    if isinstance(value, str):
        return value
    texts = []
    for index, item in enumerate(value):
        part = _Fields(item, f"{path}[{index}]")
        if part.require("type", str) != "text":
            _refuse(f"{path}[{index}].type", "must be 'text'", "unsupported_value")
        texts.append(part.require("text", str))
        part.finish()
    return "".join(texts)


def _messages(items: list[Any]) -> list[dict[str, Any]]:
    if not 1 <= len(items) <= MOST_MESSAGES:
        _refuse("messages", f"must have from 1 to {MOST_MESSAGES} items")
    messages = []
    for index, item in enumerate(items):
        path = f"messages[{index}]"
        fields = _Fields(item, path)
        if (role := _ROLES.get(fields.require("role", str))) is None:
            _refuse(f"{path}.role", f"must be one of {', '.join(_ROLES)}", "unsupported_value")
        name = fields.get("name", str)
        content = fields.get("content", str, list)
        fields.finish(_MESSAGE_DEFAULTS)
        if content is None:
            _refuse(f"{path}.content", "is required", "missing_required_parameter")
        content = _content(content, f"{path}.content")
        messages.append({"role": role, "content": content, "name": name})
    return messages


def _prompts(value: str | list[Any], vocabulary: int) -> list[Any]:
    is_single = isinstance(value, str) or not value or type(value[0]) is int
    prompts = [value] if is_single else list(value)
    for prompt in prompts:
        if isinstance(prompt, str):
            continue
        if not isinstance(prompt, list) or set(map(type, prompt)) - {int}:
            _refuse("prompt", "must be a text, tokens, or an array of those", "invalid_type")
        if prompt and not 0 <= min(prompt) <= max(prompt) < vocabulary:
            _refuse("prompt", f"has a token outside the model's vocabulary of {vocabulary}")
    return prompts


def _stops(value: str | list[Any] | None) -> list[str]:
    stops = [value] if isinstance(value, str) else value or []
    if len(stops) > MOST_STOPS:
        _refuse("stop", f"must have at most {MOST_STOPS} strings")
    for stop in stops:
        if not isinstance(stop, str):
            _refuse("stop", "must be a string or an array of strings", "invalid_type")
        if not 1 <= len(stop.encode(errors="replace")) <= LONGEST_STOP:
            _refuse("stop", f"must have strings of 1 to {LONGEST_STOP} bytes")
    return stops


def _token_limit(fields: _Fields, is_chat: bool) -> int | None:
    older = fields.number("max_tokens", int, 1)
    newer = fields.number("max_completion_tokens", int, 1) if is_chat else None
    if older and newer and older != newer:
        _refuse("max_tokens", "differs from 'max_completion_tokens'; give one of them")
    return newer or older


def _sampling(fields: _Fields) -> dict[str, Any]:
    given = {name: fields.number(name, float, *bounds) for name, bounds in _RANGES.items()}
    sampling = {name: float(value) for name, value in given.items() if value is not None}
    # Other servers take -1 for all tokens.
    top_k = max(fields.number("top_k", int, -1) or 0, 0)
    return sampling | {"top_k": top_k, "stop": _stops(fields.get("stop", str, list))}


def _includes_usage(options: dict[str, Any] | None, stream: bool) -> bool:
    fields = _Fields(options or {}, "stream_options")
    includes = bool(fields.get("include_usage", bool))
    fields.finish({"include_obfuscation": [False]})
    if includes and not stream:
        _refuse("stream_options", "needs 'stream' to be true")
    return includes


def _switches(value: dict[str, Any] | None) -> dict[str, Any]:
    if any(isinstance(item, dict | list) for item in (value or {}).values()):
        _refuse("chat_template_kwargs", "may hold only booleans, numbers and strings")
    return value or {}


def _encode(
    model: llm.Model, prompt: Any, param: str, limit: int | None, switches: dict[str, Any]
) -> list[int]:
    try:
        if param == "messages":
            prompt = model.tokenizer.encode_chat(prompt, variables=switches)
        elif isinstance(prompt, str):
            prompt = model.tokenizer.encode(prompt)
    except InputError as error:
        raise ApiError(400, str(error), param=param) from None
    if not prompt:
        _refuse(param, "has no tokens")
    if len(prompt) + (limit or 1) > model.info.context:
        raise ApiError(
            400,
            f"This model's maximum context length is {model.info.context} tokens, but the prompt "
            f"has {len(prompt)} and the completion needs room for {limit or 1}",
            param=param,
            code="context_length_exceeded",
        )
    return prompt


def _parse(body: bytes) -> dict[str, Any]:
    def refuse_constant(name: str) -> NoReturn:
        raise ValueError(f"{name} is not a number")

    try:
        value = json.loads(body, parse_constant=refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ApiError(400, "the body must be a JSON object")
    return value


def check_model(name: str, names: Sequence[str]) -> None:
    if name not in names:
        message = f"the model '{name[:200]}' does not exist; this server has '{names[0]}'"
        raise ApiError(404, message, param="model", code="model_not_found")


def read_request(
    body: bytes, is_chat: bool, model: llm.Model, names: Sequence[str], most_sequences: int
) -> Request:
    fields = _Fields(_parse(body))
    check_model(fields.require("model", str), names)
    param = "messages" if is_chat else "prompt"
    if is_chat:
        prompts = [_messages(fields.require(param, list))]
    else:
        prompts = _prompts(fields.require(param, str, list), model.info.vocabulary)
    n = fields.number("n", int, 1, MOST_CHOICES) or 1
    if n * len(prompts) > (most := min(MOST_CHOICES, most_sequences)):
        _refuse("n" if n > 1 else param, f"asks for more than {most} choices in all")
    limit = _token_limit(fields, is_chat)
    sampling = _sampling(fields) | {"tokens": limit or (None if is_chat else 16)}
    seed = fields.number("seed", int, -(2**63), 2**64 - 1)
    stream = bool(fields.get("stream", bool))
    include_usage = _includes_usage(fields.get("stream_options", dict), stream)
    fields.get("user", str)  # names the end user, and asks for nothing
    switches = _switches(fields.get("chat_template_kwargs", dict) if is_chat else None)
    fields.finish(_CHAT_DEFAULTS if is_chat else _TEXT_DEFAULTS)
    tokens = [_encode(model, prompt, param, limit, switches) for prompt in prompts]
    return Request(is_chat, tokens, n, seed, sampling, stream, include_usage)
