"""The command lines of `frit chat` and `frit serve`."""

from __future__ import annotations

import argparse
import importlib.util
import os
import signal
from collections.abc import Callable
from pathlib import Path

from . import _chat, llm
from ._chat_terminal import note
from ._device import Device
from ._errors import Error, InputError
from ._serve_hub import find_model

_SAMPLING = [
    ("tokens", int, "N", "the most tokens of an answer; default: until the context ends"),
    ("temperature", float, "T", "0 takes the likeliest token; default: 0.7"),
    ("top_k", int, "K", "keep the K likeliest tokens"),
    ("top_p", float, "P", "keep the likeliest that add up to P"),
    ("min_p", float, "P", "keep those with P of the likeliest one's probability"),
    ("repetition_penalty", float, "R", "above 1, avoid earlier tokens"),
    ("presence_penalty", float, "X", "taken from generated tokens' logits"),
    ("frequency_penalty", float, "X", "the same, for each time"),
    ("seed", int, "S", "default: a random one"),
]


def _within(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return int(text)

    return integer


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    add = shared.add_argument
    add("model", metavar="MODEL", help="a GGUF file, a folder, or OWNER/NAME[:TYPE] on the hub")
    add("--device", default="", metavar="NAME", help="from `frit devices`; default: the best")
    add("--threads", type=_within(1), metavar="N", help="CPU threads; default: every allowed core")
    add("--precision", choices=["f32", "f16", "bf16"], help="float type inside")
    add("--context", type=_within(1), metavar="N", help="the most tokens of a text")
    add("--mapped", action="store_true", help="read weights in place; the files must not change")

    parser = argparse.ArgumentParser("frit")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, description: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, parents=[shared], description=description, allow_abbrev=False
        )

    chat = command("chat", "Chat with a language model")
    chat.add_argument("--system", metavar="TEXT", help="the system message")
    for name, kind, letter, meaning in _SAMPLING:
        chat.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=letter, help=meaning)
    chat.add_argument("--stop", action="append", metavar="TEXT", help="end before this text")
    chat.set_defaults(temperature=0.7)

    add = command("serve", "Serve a language model over OpenAI's API").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on; default: 127.0.0.1")
    add("--port", type=_within(0, 65535), default=8000, help="0 takes a free one; default: 8000")
    add("--api-key", metavar="KEY", help="the key that clients must send; default: FRIT_API_KEY")
    add("--name", help="the model's name in the API; default: from MODEL")
    add("--cache-tokens", type=_within(1), metavar="N", help="the most tokens in the cache")
    for flag, least, default, meaning in [
        ("--sequences", 1, 64, "the most sequences in the batch"),
        ("--queue", 0, 256, "the most sequences that wait"),
        ("--request-bytes", 1, 4 << 20, "the largest body of a request"),
    ]:
        meaning += f"; default: {default}"
        add(flag, type=_within(least), default=default, metavar="N", help=meaning)
    return parser


def _need(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(f"this needs {module}; run pip install 'frit[serve]'")


def _load(options: argparse.Namespace, **limits: int) -> llm.Model:
    device = Device(options.device, options.threads or 0)
    path = find_model(options.model, before_download=lambda: _need("huggingface_hub"))
    return llm.Model(
        path,
        device=device,
        precision=options.precision,
        context=options.context,
        mapped=options.mapped,
        **limits,  # type: ignore[arg-type]
    )


def _run_chat(options: argparse.Namespace) -> int:
    _need("jinja2")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    names = [name for name, *_ in _SAMPLING] + ["stop"]
    sampling = {name: value for name in names if (value := getattr(options, name)) is not None}
    return _chat.chat(_load(options), options.system, sampling)


def _run_serve(options: argparse.Namespace) -> int:
    _need("jinja2", "starlette", "uvicorn")
    from . import _serve

    key = os.environ.get("FRIT_API_KEY") if options.api_key is None else options.api_key
    if key is not None and (not key or key != key.strip()):
        raise InputError("the API key is empty, or has white space at an end")
    listener = _serve.listen(options.host, options.port)
    model = _load(options, sequences=options.sequences, cache_tokens=options.cache_tokens)
    name = options.model
    if os.path.exists(name):
        name = Path(os.path.abspath(name)).name.removesuffix(".gguf")
    names = [options.name] if options.name else [name, options.model]
    limits = _serve.Limits(options.sequences + options.queue, options.request_bytes)
    _serve.serve(model, names, listener, options.host, key, limits)


def run(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    # Python's handler would wait for the end of a load.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return _run_chat(options) if options.command == "chat" else _run_serve(options)
    except (Error, OSError) as error:
        note(str(error))
        return 2 if isinstance(error, InputError) else 1
