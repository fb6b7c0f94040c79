"""Prints text from a model or its files, which must not control the terminal."""

import re
import sys

# The C0 and C1 controls but for tab and newline, and the overrides of the writing direction.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def show(text: str) -> None:
    print(_CONTROLS.sub("", text), end="", flush=True)


def note(message: str) -> None:
    print(f"frit: {_CONTROLS.sub('', message)}", file=sys.stderr, flush=True)
