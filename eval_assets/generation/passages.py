"""Cuts documents into passages, and finds the passages that are nearest to a question."""

import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.generation.masking import without_secrets
from eval_assets.support.limits import MAX_CELL_BYTES
from eval_assets.tables.files import blocks, megabytes

TEXT_FILES = (".md", ".mdx", ".markdown", ".txt", ".rst", ".adoc")
MAX_TOTAL_BYTES = 100 * 2**20

_LONGEST = 1500
_SHORTEST = 40
"""A passage with fewer letters, such as a title alone, has nothing to ask about."""
_PARAGRAPH = re.compile(r"\S(?:.|\n(?!\s*\n))*")
_TERM = re.compile(r"[\u2e80-\ud7ff]|[^\W\u2e80-\ud7ff]+")
"""A word, or one character of a script that puts no spaces between its words."""


@dataclass(frozen=True, slots=True)
class Passage:
    file: str
    line: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.file} line {self.line}"


@dataclass
class Documents:
    passages: list[Passage] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)
    """The files in the folders that are not text."""


def read_documents(paths: Sequence[Path]) -> Documents:
    """The passages of these files, and of those in these folders, with their secrets masked.

    Hidden files and links in a folder are left out.
    """
    found, files = Documents(), {}
    for path in paths:
        if path.is_dir():
            for file in _files_in(path):
                if file.suffix.lower() in TEXT_FILES:
                    files[file.resolve()] = file
                else:
                    found.passed_over.append(file)
        elif not path.exists():
            raise BadInput(f"{path}: there is no such file or folder. Check the path.")
        elif path.suffix.lower() in TEXT_FILES:
            files[path.resolve()] = path
        else:
            raise BadInput(f"{path}: only text is read ({', '.join(TEXT_FILES)}). Save it as Markdown or plain text.")
    if sum(file.stat().st_size for file in files) > MAX_TOTAL_BYTES:
        raise BadInput(f"the documents come to more than {megabytes(MAX_TOTAL_BYTES)}. Name fewer.")
    by_text: dict[str, Passage] = {}
    for file in files.values():
        text = re.sub(r"\r\n?", "\n", "".join(blocks(file, MAX_CELL_BYTES)))
        for line, passage in _passages(without_secrets(text, file.name)):
            if sum(map(str.isalpha, passage)) >= _SHORTEST:
                by_text.setdefault(passage, Passage(file.as_posix(), line, passage))
    found.passages = list(by_text.values())
    if not found.passages:
        raise BadInput(f"there is no text to draft cases from. Name files that end in {', '.join(TEXT_FILES)}.")
    return found


def _files_in(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith(".") and not entry.is_symlink():
            yield from _files_in(entry) if entry.is_dir() else [entry]


def _passages(text: str) -> Iterator[tuple[int, str]]:
    """Runs of whole paragraphs, each with its first line. A heading starts a new one."""
    first, held, line, at = 1, "", 1, 0
    for paragraph in _PARAGRAPH.finditer(text):
        line, at = line + text.count("\n", at, paragraph.start()), paragraph.start()
        whole, piece_line = paragraph[0].rstrip(), line
        pieces = [whole]
        if len(whole) > _LONGEST:
            pieces = textwrap.wrap(whole, _LONGEST, replace_whitespace=False, drop_whitespace=False, expand_tabs=False)
        for piece in pieces:
            is_full = len(held) + len(piece) > _LONGEST or piece.startswith("#")
            if is_full and len(held) > 2 * _SHORTEST:
                yield first, held.strip()
                held = ""
            first, held = (first, f"{held}\n\n{piece}") if held else (piece_line, piece)
            piece_line += piece.count("\n")
    yield first, held.strip()


class PassageIndex:
    """Ranks passages by the words that they share with a question, with the rarer words counting for more."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        self._with_term: dict[str, list[int]] = defaultdict(list)
        for number, passage in enumerate(passages):
            for term in _terms(passage.text):
                self._with_term[term].append(number)

    def nearest(self, question: str, limit: int) -> list[Passage]:
        scores: dict[int, float] = dict.fromkeys(range(min(limit, len(self._passages))), 0.0)
        for term in sorted(_terms(question)):
            numbers = self._with_term.get(term, [])
            weight = math.log(1 + len(self._passages) / (len(numbers) or 1))
            for number in numbers:
                scores[number] = scores.get(number, 0.0) + weight
        return [self._passages[number] for number, _ in Counter(scores).most_common(limit)]


def _terms(text: str) -> set[str]:
    """The first five letters of a word stand for it, so that `refunds` finds `refunded`."""
    return {word[:5] for word in _TERM.findall(text.casefold())}
