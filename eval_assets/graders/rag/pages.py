"""Reads the page references that stand in or beside a citation, and writes them in one form: `Returns, p. 3`."""

import re
from collections.abc import Iterable, Sequence

from eval_assets.graders.rag.passages import RetrievedPassage

_SPAN = r"\d{1,6}(?: ?[-\u2013] ?\d{1,6})?"
PAGE = rf"\b(?i:(?:pp\.?|pages) ?{_SPAN}(?:(?:, ?| and ){_SPAN}){{0,9}}|(?:pg?[. ]|page:?) ?{_SPAN})(?!\w|\.\d)"
"""A pattern for `p. 3`, `page 3` or `pp. 3-4, 7`."""
PAGE_BESIDE = (
    rf"(?:,? ?\((?:see )?{PAGE}\)| ?\[{PAGE}\](?!\()|"
    rf"(?:[,:]| [-\u2013\u2014|])? (?<!\b[Ss]ee )(?<!\bon ){PAGE}(?! [a-z]))"
)
"""A pattern for a page that follows a source. In `[1], page 3 lists the fees`, the page opens a statement instead."""
_IN_A_LINK = re.compile(r"[#?&]page=(\d{1,6})\b", re.IGNORECASE)
_APPENDED = re.compile(r"(?:, p\. \d{1,6}(?:[-+]\d{1,6}){0,20}){1,5}\Z")


def pages_in(text: str) -> list[str]:
    """Each page reference in a short form: `3`, or `3-4+7` for `pp. 3-4, 7`."""
    spans = (re.findall(_SPAN, each) for each in re.findall(PAGE, text))
    return ["+".join(re.sub(r"\D+", "-", span) for span in each) for each in spans]


def linked_pages(link: str, passages: Sequence[RetrievedPassage]) -> list[str]:
    """The page in `#page=3` or `?page=3`, unless the link is a passage's own address, which may count differently."""
    return [] if any(link in each.addresses for each in passages) else _IN_A_LINK.findall(link)


def with_pages(citation: str, pages: Iterable[str], passages: Sequence[RetrievedPassage]) -> str:
    """The citation with its pages, if the passages say which pages they are from."""
    if not any(each.pages for each in passages):
        return citation
    return citation + "".join(f", p. {each}" for each in dict.fromkeys(pages))


def split_pages(citation: str) -> tuple[str, list[str]]:
    """The citation and the pages that `with_pages` was given."""
    found = _APPENDED.search(citation)
    return (citation[: found.start()], found[0].split(", p. ")[1:]) if found else (citation, [])


def is_on(passage: RetrievedPassage, reference: str) -> bool:
    """Whether the reference includes the passage's page. A passage without a page agrees with any."""
    spans = [[int(end) for end in span.split("-")] for span in reference.split("+")]
    return not passage.pages or any(span[0] <= page <= span[-1] for span in spans for page in passage.pages)
