"""Sets apart the list of sources under an answer. A system adds it whatever its model says, so it answers nothing."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eval_assets.graders.rag.markers import MARKER
from eval_assets.graders.rag.passage_names import cited_passage
from eval_assets.graders.rag.passages import RetrievedPassage
from eval_assets.graders.rag.sentences import words_of
from eval_assets.graders.rag.source_lists import SOURCES_HEADING
from eval_assets.support.equality import without_emphasis

_ENTRY_START = re.compile(
    r" {0,3}(?:(?:[-*•>] )?\[\^?(?P<label>[^\[\]\n]{1,100})\]:? |[-*•>] |(?P<position>\d{1,2})[.)] )"
)
_MEANS_ONLY_SOURCES = re.compile(r"source|cit", re.IGNORECASE)
"""A list under `References` may be the answer itself, as to `What does a tenant need?`"""
_HEADING_IN_A_PROMPT = re.compile(r"\W{0,8}(?:\w+ )?(?:context|passages|excerpts|documents)\W{0,4}", re.IGNORECASE)
"""A system that echoes its prompt lists the passages under such a heading."""
_ANSWER_FOLLOWS = re.compile(r"\W{0,4}(?:final )?(?:answer|response|reply)\W{0,2}:", re.IGNORECASE)
_SHORTEST_QUOTATION = 4


class _Part(NamedTuple):
    text: str
    is_listed: bool = False
    """Whether it is an entry of a list of sources, with all its lines."""


def without_source_lists(answer: str) -> str:
    return "\n".join(each.text for each in _parts(answer) if not each.is_listed)


def pastes_all(answer: str, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the answer's own text holds three or more passages word for word, and they are all that there are."""
    own_text = _words_without_citations(without_source_lists(answer))
    bodies = (each.text.partition("\n")[2] or each.text for each in passages)  # without the title
    texts = set(map(_words_without_citations, bodies))
    return len(texts) >= 3 and all(each and each in own_text for each in texts)


def _words_without_citations(text: str) -> str:
    return " ".join(words_of(MARKER.sub(" ", text)))


def without_quoted_passages(answer: str, passages: Sequence[RetrievedPassage]) -> str:
    """The answer without each entry such as `[2] Returns are free.` that only copies the passage that it names.

    The citation stays if the answer itself cites none of these entries, since the list is then all that it cites.
    """
    parts = list(_parts(answer))
    quoted = {each: label for each in parts if each.is_listed and (label := _passage_quoted(each.text, passages))}
    own_text = "\n".join(each.text for each in parts if not each.is_listed)
    is_key = any(re.search(rf"[\[^, ]{re.escape(label)}[\],]", own_text) for label in quoted.values())
    return "\n".join(each.text if each not in quoted else "" if is_key else f"[{quoted[each]}]" for each in parts)


def _passage_quoted(entry: str, passages: Sequence[RetrievedPassage]) -> str | None:
    """The label or number of an entry, if the rest stands word for word in that passage, perhaps cut short."""
    start = _ENTRY_START.match(entry)
    label = start and (start["label"] or start["position"])
    if not start or not label or not (passage := cited_passage(label, passages)):
        return None
    words = entry[start.end() :].strip().strip('"“”.…').split()
    return label if len(words) >= _SHORTEST_QUOTATION and " ".join(words) in " ".join(passage.text.split()) else None


def _parts(answer: str) -> Iterator[_Part]:
    """Each line of the answer. An entry of a list of sources runs on until the next, an empty line or `Answer:`."""
    heading: str | None = None
    entry: list[str] = []
    for line in answer.split("\n"):
        start = _ENTRY_START.match(line) if heading else None
        starts_entry = start is not None and bool(start["label"] or _MEANS_ONLY_SOURCES.search(heading or ""))
        if entry and (starts_entry or not line.strip() or _ANSWER_FOLLOWS.match(line)):
            yield _Part("\n".join(entry), is_listed=True)
            entry = []
        if starts_entry or entry:
            entry.append(line)
            continue
        if line.strip():
            words = without_emphasis(line.strip())
            heading = line if SOURCES_HEADING.fullmatch(words) or _HEADING_IN_A_PROMPT.fullmatch(words) else None
        yield _Part(line)
    if entry:
        yield _Part("\n".join(entry), is_listed=True)
