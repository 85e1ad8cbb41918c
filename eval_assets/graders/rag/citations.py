"""Reads what a marker cites: one or more names of passages, each with its pages."""

import re
from collections.abc import Sequence

from eval_assets.graders.rag.addresses import as_linked, leads_to, web_addresses
from eval_assets.graders.rag.joined_names import as_one_citation, joined_names
from eval_assets.graders.rag.markers import written_in
from eval_assets.graders.rag.pages import PAGE, linked_pages, pages_in, with_pages
from eval_assets.graders.rag.passage_names import (
    FILE,
    PREFIX,
    cited_passage,
    has_form_of_an_id,
    is_unretrieved_id,
    without_places,
)
from eval_assets.graders.rag.passages import LOCATOR, RetrievedPassage
from eval_assets.support.equality import without_emphasis

_BETWEEN_CITATIONS = re.compile(rf";|,(?! {LOCATOR}| {PAGE})", re.IGNORECASE)
_NO_CITATIONS = ("sic", "x", "...", "note", "tip", "important", "caution", "warning", "danger")
_QUOTED = re.compile(r'"([^"]+)"')
_RANGE = re.compile(r"(\d{1,2})-(\d{1,2})")


def citations_in(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> list[str]:
    """What a pair of brackets cites. Nothing if it holds ordinary words, such as [your name], or an ordinary link."""
    written = written_in(marker).strip()
    inside = _QUOTED.sub(r"\1", without_emphasis(written))
    if not (names := _names_in(marker, written, inside, passages)):
        return []
    parts = _BETWEEN_CITATIONS.split(inside) if len(names) > 1 else [inside]
    # Each name has the pages that follow it. Those of the link and those beside the brackets belong to the last.
    pages = [pages_in(each) for each in parts] if len(parts) == len(names) else [[] for _ in names]
    pages[-1] += [*linked_pages(marker[2] or inside, passages), *pages_in(marker["page"] or "")]
    return [
        with_pages(name, [page for page in its_pages if page not in pages_in(name)], passages)
        for name, its_pages in zip(names, pages, strict=True)
    ]


def _names_in(marker: re.Match[str], written: str, inside: str, passages: Sequence[RetrievedPassage]) -> list[str]:
    """The names in the brackets. `inside` is the `written` text without emphasis and quotation marks."""
    documents = without_places(inside, passages)
    spellings = (written, inside, documents) if documents == inside else (documents, written, inside)
    if known := [each for each in spellings if each and cited_passage(each, passages)]:
        return [as_linked(known[0], marker[2], passages) if marker[2] else known[0]]
    if (joined := joined_names(documents, passages)).is_joined:
        cited = [as_one_citation(each, passages) for each in joined.groups]
        return [as_linked(each, marker[2], passages) for each in cited] if marker[2] else cited
    if not _BETWEEN_CITATIONS.search(documents) and is_unretrieved_id(documents, passages):
        return [documents]
    if marker[2] and cited_passage(marker[2], passages):
        return [marker[2]]
    if linked_pages(link := marker[2] or "", passages) and (
        addresses := [each for each in web_addresses(passages) if leads_to(link, each)]
    ):
        return addresses[:1]
    parts = [part for each in _BETWEEN_CITATIONS.split(documents) if (part := each.strip())]
    if not marker[1]:  # only square brackets have other uses
        return parts
    is_title = inside[:1].isupper() or FILE.search(documents) or any(cited_passage(part, passages) for part in parts)
    looks_like_ids = all(" " not in PREFIX.sub("", part) for part in parts)
    is_ordinary_link = marker[2] and not inside.isdecimal()
    if not (is_title or looks_like_ids) or is_ordinary_link or inside.lower() in _NO_CITATIONS:
        return []
    if " " in inside and any(f"[{written}]" in each.text for each in passages):  # copied, as `[P/N 84-2210]` may be
        return []
    ranges = ((part, None if has_form_of_an_id(part, passages) else _RANGE.fullmatch(part)) for part in parts)
    return [
        str(each) for part, ends in ranges for each in (range(int(ends[1]), int(ends[2]) + 1) if ends else ()) or [part]
    ]
