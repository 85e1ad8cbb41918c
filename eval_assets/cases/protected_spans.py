"""Finds the spans of an input that a variant must leave alone, because the right answer may depend on them."""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from eval_assets.model import Case, Json, as_text

WORD = re.compile(r"[^\W\d_]+")

# Every pattern is bounded or consumes what it scans, so the time taken is linear in the text.
_VERBATIM = re.compile(
    r"""```.*?(?:```|\Z) | `[^`\n]*` | \{\{.*?(?:\}\}|\Z) | \{%.*?(?:%\}|\Z) | <[^<>\n]*>
    | "[^"\n]*" | “[^“”\n]*” | (?<!\w)['‘][^'‘’\n]{1,200}['’](?!\w)""",
    re.VERBOSE | re.DOTALL,
)
_CODE_LINE = re.compile(
    r"^(?: {4}|\t|\$ |>>> |(?:def|class|import) \w+[(:.]|import \w+$)|[{}]\s*$|\);|[=!]=|\w = |\bSELECT .{1,200} FROM\b"
)
_IDENTIFIER = re.compile(r"[\d_@#/\\=$€£{}]|\w[.:]\w|\w\(|[a-z][A-Z]|[A-Z]{2}|^--?\w|^\(?[B-HJ-Z][).:,]?$|^\(?A[).:]")
_OPTIONS = ("type", "name", "output", "expected")


@cache
def word_lists() -> dict[str, Json]:
    lists: dict[str, Json] = json.loads(files(__package__).joinpath("rewording.json").read_text(encoding="utf-8"))
    return lists


@cache
def listed(name: str) -> frozenset[str]:
    """A word list from rewording.json, as a set."""
    return frozenset(" ".join(word_lists()[name]).split())


def lowered(text: str) -> str:
    """The text in lower case and with the same length, so that positions in it still hold."""
    return text.replace("İ", "i").replace("’", "'").lower()


def _leaves_as_text(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves_as_text(part)
    elif value is not None:
        yield as_text(value)


class Answers:
    """The phrases and words in a case's labels and checks, over all its turns. A variant must not change them."""

    def __init__(self, case: Case) -> None:
        checks = [*case.checks, *(check for turn in case.turns for check in turn.checks)]
        values = [value for check in checks for key, value in check.items() if key not in _OPTIONS]
        texts = _leaves_as_text([case.expected, [turn.expected for turn in case.turns], values])
        self._phrases = {lowered(text).strip() for text in texts} - {""}
        # A regular expression's \b or \s is no part of the word after it.
        self.words = {word for text in self._phrases for word in WORD.findall(re.sub(r"\\\w", " ", text))}
        self._uncommon = self.words - listed("common")
        self._stems = {word[:5] for word in self._uncommon if len(word) > 4}

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """The spans of `text` that hold a whole answer, an uncommon word of an answer, or a word with the same stem."""
        low = lowered(text)
        for phrase in self._phrases:
            start = low.find(phrase)
            while start >= 0:
                end = start + len(phrase)
                if len(phrase) > 3 or not (low[start - 1 : start].isalpha() or low[end : end + 1].isalpha()):
                    yield start, end
                start = low.find(phrase, end)
        for word in WORD.finditer(low):
            if word[0] in self._uncommon or word[0][:5] in self._stems:
                yield word.span()


def protected(text: str, answers: Answers) -> bytearray:
    """A byte for each character of `text`: 1 if it must not change."""
    marks = bytearray(len(text))
    for start, end in (*answers.spans(text), *_literal_spans(text)):
        marks[start:end] = b"\1" * (end - start)
    return marks


def _literal_spans(text: str) -> Iterator[tuple[int, int]]:
    for found in _VERBATIM.finditer(text):
        yield found.span()
    for line in re.finditer(r".+", text):
        if _CODE_LINE.search(_VERBATIM.sub("x", line[0])):
            yield line.span()
    after_number = False
    for token in re.finditer(r"\S+", text):
        is_unit = after_number and len(token[0].rstrip(".,;:!?")) <= 3  # 5 mW is not 5 MW
        if is_unit or _IDENTIFIER.search(token[0]):
            yield token.span()
        after_number = token[0][-1].isdigit()
    negations, quantities = listed("negations"), listed("quantities")
    for word in re.finditer(r"[\w']+", lowered(text)):
        if word[0] in negations or word[0] in quantities or word[0].endswith("n't"):
            yield word.span()
