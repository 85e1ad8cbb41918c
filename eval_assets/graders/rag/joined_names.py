"""Reads a citation that gives several names, as `Resits (REG-03)` does, and checks that they name one passage."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from eval_assets.graders.rag.passage_names import FILE, PREFIX, cited_chunks, has_form_of_an_id
from eval_assets.graders.rag.passages import RetrievedPassage

_PART = re.compile(r"[\w\0]+(?: +[\w\0]+)*")
"""The words between two punctuation marks. A name among them is masked with null characters."""
_MASK = re.compile(r"\0+")
_JOINS_A_LIST = re.compile(r"[,;|&]|\band\b")
_LONGEST_LABEL = 2
"""An id beside more words than in `Academic regulation REG-03` belongs to a remark, which may mention any passage."""


class JoinedNames(NamedTuple):
    groups: list[list[str]]
    """The names that the text gives for each of its sources."""
    has_other_words: bool

    @property
    def is_joined(self) -> bool:
        """Whether the text has only names, and more than one for some source."""
        return not self.has_other_words and any(len(each) > 1 for each in self.groups)


def joined_names(text: str, passages: Sequence[RetrievedPassage]) -> JoinedNames:
    """The parts of the text that name a passage or are shaped like an id, whatever punctuation joins them.

    A comma starts another source only before a second name of one kind. `REG-03, REG-07` is a list of two, and
    `Resits, REG-07` is one source.
    """
    masked = _any_name(passages).sub(lambda name: "\0" * len(name[0]), text)
    groups: list[list[str]] = []
    has_other_words, last_end = False, 0
    for part in _PART.finditer(masked):
        words = [each for each in _MASK.sub(" ", part[0]).split() if each != "and" and not PREFIX.fullmatch(f"{each} ")]
        has_other_words = has_other_words or bool(words)
        for mask in _MASK.finditer(masked, *part.span()):
            name = text[mask.start() : mask.end()]
            if words and not (len(words) <= _LONGEST_LABEL and is_written_as_a_code(name, passages)):
                continue
            kinds = {_kind(each, passages) for each in groups[-1]} if groups else set()
            if not groups or (_kind(name, passages) in kinds and _JOINS_A_LIST.search(text, last_end, mask.start())):
                groups.append([])
            groups[-1].append(name)
            last_end = mask.end()
    return JoinedNames(groups, has_other_words)


def as_one_citation(names: Sequence[str], passages: Sequence[RetrievedPassage]) -> str:
    """The most exact of one source's names. If they disagree, the result names no passage."""
    if not names_agree(names, passages):
        return " named as ".join(names)
    return min(names, key=lambda name: (len(cited_chunks(name, passages)), not has_form_of_an_id(name, passages)))


def names_agree(names: Sequence[str], passages: Sequence[RetrievedPassage]) -> bool:
    return bool(set(passages).intersection(*(cited_chunks(each, passages) for each in names)))


def is_written_as_a_code(name: str, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the name has the form of an id that is neither a number nor a word, as `REG-03` and `resits.md` are."""
    is_code = FILE.search(name) or (re.search(r"[^\W\d]", name) and re.search(r"[\d_]", name))
    return bool(is_code) and has_form_of_an_id(name, passages)


def _kind(name: str, passages: Sequence[RetrievedPassage]) -> str:
    return "id" if has_form_of_an_id(name, passages) else "file" if FILE.search(name) else "title"


def _any_name(passages: Sequence[RetrievedPassage]) -> re.Pattern[str]:
    """A pattern for each alias, and each id with any numbers in it. A bare number is no name."""
    patterns = {alias: re.escape(alias) for each in passages for alias in each.aliases}
    for each in passages:
        if each.id and re.search(r"[^\W\d]", each.id):
            patterns[each.id] = r"\d+".join(map(re.escape, re.split(r"\d+", each.id)))
    longest_first = dict.fromkeys(patterns[each] for each in sorted(patterns, key=len, reverse=True))
    return re.compile(rf"(?<!\w)(?:{'|'.join(longest_first) or '(?!)'})(?!\w)", re.IGNORECASE)
