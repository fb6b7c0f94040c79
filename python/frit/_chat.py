"""`frit chat`: each line of standard input is a message."""

from __future__ import annotations

import contextlib
import importlib
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from . import llm
from ._chat_terminal import note, show
from ._errors import InputError


@contextlib.contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Ctrl-C sets the event, and raises nothing."""
    event = threading.Event()
    before = signal.signal(signal.SIGINT, lambda *_: event.set())
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, before)


def _answer(model: llm.Model, prompt: list[int], sampling: Mapping[str, Any]) -> str:
    """Prints the answer as it comes."""
    context = model.info.context
    full = f"the context of {context} tokens is full; /clear starts a new chat"
    if len(prompt) >= context:
        raise InputError(f"the chat would have {len(prompt)} tokens, and {full}")
    text, length, finish = "", len(prompt), None
    with _interruption() as interrupted:
        sequence = model.start(prompt, **sampling)
        while finish is None:
            if interrupted.is_set():
                sequence.cancel()
            model.step()
            part, tokens, finish = sequence.take()
            show(part)
            text += part
            length += len(tokens)
        show("\n")
    if finish == "length" and length == context:
        note(full)
    return text


def _lines(is_interactive: bool) -> Iterator[str]:
    while True:
        try:
            yield input("> " if is_interactive else "").removesuffix("\r")
        except EOFError:
            return


def chat(model: llm.Model, system: str | None, sampling: Mapping[str, Any]) -> int:
    if model.tokenizer.chat_template is None:
        raise InputError("the model has no chat template; `frit generate` continues a text with it")
    model.start([0], **sampling).cancel()  # refuses bad options before the first message
    for stream in sys.stdin, sys.stdout:
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    is_typed = sys.stdin.isatty()
    is_interactive = is_typed and sys.stdout.isatty()
    if is_interactive:
        with contextlib.suppress(ImportError):
            importlib.import_module("readline")
        note("Ctrl-C stops an answer, /clear starts a new chat, and Ctrl-D ends")
    start = [] if system is None else [{"role": "system", "content": system}]
    history = start
    signal.signal(signal.SIGINT, signal.default_int_handler)
    status = 0
    try:
        for line in _lines(is_interactive):
            if line.strip() == "/clear":
                history = start
            elif line.strip():
                asked = [*history, {"role": "user", "content": line}]
                try:
                    answer = _answer(model, model.tokenizer.encode_chat(asked), sampling)
                    history = [*asked, {"role": "assistant", "content": answer}]
                except InputError as error:
                    if not is_typed:
                        raise
                    note(str(error))
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    if is_interactive:
        show("\n")
    return status
