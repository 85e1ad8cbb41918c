"""Finds the retrieved passage that an id, a title or a position names."""

import re
from collections.abc import Sequence
from dataclasses import replace

from eval_assets.graders.rag.pages import PAGE, is_on, split_pages
from eval_assets.graders.rag.passages import LOCATOR, RetrievedPassage

PREFIX = re.compile(
    r"(?:sources?|doc(?:ument)?|passage|ref|id|context|chunk|cite|citation)(?:[:# ]+|(?=\d))", re.IGNORECASE
)
_PLACE_IN_A_DOCUMENT = re.compile(
    rf"(?<=[^\s,;:])(?:[,:]? (?:{PAGE}|{LOCATOR}|\({PAGE}\))|(?<=\w)#[\w=-]+)", re.IGNORECASE
)
_SECTION = re.compile(r"(?:section |rule |clause |article |paragraph |§ ?)(\d[\d.]*)", re.IGNORECASE)
"""It names the passage with that id, and never a position."""
FILE = re.compile(r"\w\.[a-z]{2,4}\Z")
ENDS_IN_AN_ANCHOR = re.compile(r"\w#[\w=-]+\Z")
_CASE_MATTERS = re.compile(r"\A(?=.*[a-z])(?=.+[A-Z])(?=.*\d)[\w-]+\Z")
"""An id such as `aB3x`, which is another id in other letter case."""


def cited_passage(citation: str, passages: Sequence[RetrievedPassage]) -> RetrievedPassage | None:
    """The passage with this id or other name or, unless an id could be taken for one, at this position from 1."""
    chunks = cited_chunks(citation, passages)
    return replace(chunks[0], text="\n".join(each.text for each in chunks)) if chunks else None


def cited_chunks(citation: str, passages: Sequence[RetrievedPassage]) -> list[RetrievedPassage]:
    """The chunks of the cited document. A page leaves only those that are on it."""
    if named := _with_name(citation, passages):
        return named
    if (section := _SECTION.fullmatch(citation)) and (named := [each for each in passages if each.id == section[1]]):
        return named
    name, pages = split_pages(citation)
    if pages and not has_form_of_an_id(citation, passages):
        return [each for each in cited_chunks(name, passages) if all(is_on(each, page) for page in pages)]
    return list(filter(None, [_at_position(citation, passages)]))


def _with_name(citation: str, passages: Sequence[RetrievedPassage]) -> list[RetrievedPassage]:
    short = _without_prefix(citation)
    is_prefix_in_id = has_form_of_an_id(citation, passages) and not ENDS_IN_AN_ANCHOR.search(short)
    for name in [citation] if is_prefix_in_id else [citation, short]:
        if exact := [each for each in passages if each.id == name]:
            return exact
        alike = [each for each in passages if each.id and each.id.casefold() == name.casefold()]
        if alike and not any(_CASE_MATTERS.search(each.id or "") for each in alike):
            return alike if len({each.id for each in alike}) == 1 else []
        has_alias = [each for each in passages if name.casefold() in map(str.casefold, each.aliases)]
        if has_alias and not alike:
            return has_alias
    return []


def _at_position(citation: str, passages: Sequence[RetrievedPassage]) -> RetrievedPassage | None:
    by_position = {str(at): each for at, each in enumerate(passages, start=1)}
    if any(each.id == "0" or each.id in by_position for each in passages):
        return None
    is_read_strictly = has_form_of_an_id(citation, passages)
    return by_position.get(citation if is_read_strictly else _without_prefix(citation).lstrip("0"))


def _without_prefix(citation: str) -> str:
    return PREFIX.sub("", citation, count=1) if PREFIX.match(citation) else citation


def has_form_of_an_id(name: str, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the name is written like a retrieved id, as `doc1` is like `doc7`. No part of it may then be ignored."""
    form = _form(name)
    return any(each.id and _form(each.id) == form for each in passages)


def _form(name: str) -> str:
    """All names with an anchor have one form. Other names have the same form if only their numbers differ."""
    return "#" if ENDS_IN_AN_ANCHOR.search(name) else re.sub(r"\d+", "0", name.casefold().replace(",", ""))


def is_unretrieved_id(name: str, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the name is written like a retrieved id, but names no passage. A number may only label a link."""
    is_like_an_id = any(
        has_form_of_an_id(each, passages) for each in (name, _without_prefix(name)) if not each.isdecimal()
    )
    return is_like_an_id and not cited_passage(name, passages)


def without_places(inside: str, passages: Sequence[RetrievedPassage]) -> str:
    """The citations without their pages and anchors, except where those are part of an id, as in `hotels#0`."""

    def unless_in_an_id(place: re.Match[str]) -> str:
        name = re.split(r"[,;]", inside[: place.start()])[-1].strip() + place[0]
        return place[0] if any(has_form_of_an_id(each, passages) for each in (name, _without_prefix(name))) else ""

    return _PLACE_IN_A_DOCUMENT.sub(unless_in_an_id, inside)
