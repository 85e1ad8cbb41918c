"""The code blocks of a page of the manual."""

import re
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
SHELLS = ("sh", "bash", "shell", "console")


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str
    file: str | None
    """The file that the sentence before it ends with."""

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for found in FENCE.finditer(text):
        before = text[: found.start()]
        file = re.search(r"`([\w./-]*\.\w+)`:\s*\Z", before[-200:])
        yield Block(page, before.count("\n") + 1, found[1], found[2], file and file[1])
