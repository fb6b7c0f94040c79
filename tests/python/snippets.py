"""The fenced blocks of code in the README and the docs."""

import re
from pathlib import Path
from typing import NamedTuple

from harness import ROOT


class Snippet(NamedTuple):
    page: Path
    line: int
    language: str
    code: str


def snippets(language: str | None = None) -> list[Snippet]:
    found = []
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text()
        for block in re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, block.start(2)) + 1
            found.append(Snippet(page, line, block[1], block[2]))
    return [snippet for snippet in found if language in (None, snippet.language)]
