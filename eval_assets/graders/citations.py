"""Finds the citations in an answer, and the retrieved passage that each one names."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from eval_assets.graders.passages import LOCATOR, RetrievedPassage
from eval_assets.support.equality import without_emphasis

MARKER = re.compile(
    r"\[\^?([^\[\]\n]{1,200})\](?:\(([^()\s]{1,300})\))?|【([^】†\n]{1,300})[^】\n]{0,100}】|"
    r"\((?:(?:sources?|ref): ?|(?:sources?|doc(?:ument)?|passage) (?=\d{1,2}(?:, ?\d{1,2})*\)))([^()\n]{1,200})\)",
    re.IGNORECASE,
)
_LINK_IN_OTHER_BRACKETS = re.compile(
    r'\[\[([^\[\]\n]{1,200})\]\]\(([^()\s]{1,300})(?: "[^"\n]{0,200}")?\)|'
    r'\[([^\[\]\n]{1,200})\](?:\(([^()\s]{1,300}) "[^"\n]{0,200}"\)| \((https?://[^()\s]{1,300})\))'
)
_WEB_ADDRESS = re.compile(r"https?://(?:www\.)?([^?#]+)", re.IGNORECASE)
_PREFIX = re.compile(r"(?:sources?|doc(?:ument)?|passage|ref|id|context)(?:[:# ]+|(?=\d))", re.IGNORECASE)
_PLACE_IN_A_DOCUMENT = re.compile(rf"(?<=[^\s,;:])(?:[,:]? {LOCATOR}|(?<=\w)#[\w=-]+)", re.IGNORECASE)
_RANGE = re.compile(r"(\d{1,2})-(\d{1,2})")


def with_plain_links(answer: str) -> str:
    """The answer with `[1](url)` for `[[1]](url)`, `[1] (url)` and `[1](url "title")`."""
    return _LINK_IN_OTHER_BRACKETS.sub(lambda link: "[{}]({})".format(*filter(None, link.groups())), answer)


def cited_passage(citation: str, passages: Sequence[RetrievedPassage]) -> RetrievedPassage | None:
    """The passage with this id or other name or, unless the ids are numbers themselves, at this position from 1."""
    short = _PREFIX.sub("", citation, count=1) if _PREFIX.match(citation) else citation
    for name in (citation, short):
        named = [each for each in passages if each.id and each.id.casefold() == name.casefold()]
        if named := named or [each for each in passages if name.casefold() in map(str.casefold, each.aliases)]:
            return RetrievedPassage(named[0].id, "\n".join(each.text for each in named))  # chunks of one document
    by_position = short.isdecimal() and not any(each.id and each.id.isdecimal() for each in passages)
    return passages[int(short) - 1] if by_position and 1 <= int(short) <= len(passages) else None


def citations_in(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> list[str]:
    """What a pair of brackets cites. Nothing if it holds ordinary words, such as [your name], or an ordinary link."""
    written = (marker[1] or marker[3] or marker[4]).strip()
    inside = without_emphasis(written)
    documents = _PLACE_IN_A_DOCUMENT.sub("", inside)
    if known := [each for each in (written, inside, marker[2], documents) if each and cited_passage(each, passages)]:
        return [marker[2]] if marker[2] and links_elsewhere(marker[2], known[0], passages) else known[:1]
    parts = [part for each in re.split(r"[,;]", documents) if (part := each.strip())]
    if not marker[1]:  # only square brackets have other uses
        return parts
    looks_like_ids = all(" " not in _PREFIX.sub("", part) or cited_passage(part, passages) for part in parts)
    if not looks_like_ids or inside.lower() in ("sic", "x", "...") or (marker[2] and not inside.isdecimal()):
        return []
    ranges = ((part, _RANGE.fullmatch(part)) for part in parts)
    return [
        str(each) for part, ends in ranges for each in (range(int(ends[1]), int(ends[2]) + 1) if ends else ()) or [part]
    ]


def links_elsewhere(link: str, citation: str, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the cited passage has a web address, and the link leads to another page."""
    cited = cited_passage(citation, passages)
    chunks = [each for each in passages if cited and (each.id == cited.id if cited.id else each.text in cited.text)]
    pages = {page_at(name) for each in chunks for name in (each.id or "", *each.aliases)} - {None}
    return bool(pages) and page_at(link) not in {*pages, None}


def page_at(address: str) -> str | None:
    """The host and path of a web address, or None for any other text."""
    found = _WEB_ADDRESS.match(address)
    return unquote(found[1]).rstrip("/").casefold() if found else None
