"""Reads what a retriever returned: ids, or passages as the usual frameworks shape them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from eval_assets.model import Json, as_text, pick
from eval_assets.support.equality import listed, prose
from eval_assets.support.json_text import python_list, structured

_ID_FIELDS = ("id", "doc_id", "docid", "document_id", "chunk_id", "id_", "_id", "source", "url")
_HOLDERS = ("", "metadata.", "node.", "document.")
_TEXT_FIELDS = ("text", "content", "page_content", "passage", "chunk", "body", "snippet")
_NAME_FIELDS = ("source", "url", "link", "uri", "title", "file_name", "filename", "file_path", "doc_id", "document_id")
_PAGE_FIELDS = (
    *("page", "page_number", "page_no", "page_num", "page_label"),
    *("Page", "pageNumber", "pageNo", "pageNum", "pageLabel", "loc.pageNumber"),
)
_ABOUT_A_PASSAGE = {*_ID_FIELDS, *_NAME_FIELDS, *_PAGE_FIELDS, "score", "rank", "distance", "similarity"}
_ADDRESS_OR_PATH = re.compile(r"/|\w\.[a-z]{2}")

LOCATOR = r"(?:(?:pp?|para|sec|ch)\. ?|(?:pp?|pages?|sections?|chapter|paragraph|lines?) |§ ?)\d+(?:[.-]\d+)*"
"""A pattern for a place in a document, such as `p. 3` or `section 4.2`."""


@dataclass(frozen=True, slots=True)
class RetrievedPassage:
    id: str | None
    text: str
    aliases: tuple[str, ...] = ()
    """The other names by which an answer may cite it: its source, that file's name or its title."""
    addresses: tuple[str, ...] = ()
    """The web addresses and paths in any of its fields."""
    pages: tuple[int, ...] = ()
    """The numbers by which its page may be cited."""


def id_text(value: Json) -> str:
    """An id as text. The number 7 is the id `7`, also where pandas has made it 7.0."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else as_text(value).strip()


def id_of(entry: Json, field: str | None) -> str | None:
    """The id of an entry of a ranking: the entry itself, its `field`, or the first of the usual fields that it has."""
    if isinstance(entry, list):  # a pair of an entry and its score
        return id_of(entry[0], field) if entry else None
    if not isinstance(entry, dict):
        return id_text(entry) or None
    paths = [field] if field else [holder + name for name in _ID_FIELDS for holder in _HOLDERS]
    return next((text for path in paths if (text := id_text(pick(entry, path)))), None)


def entries(value: Json) -> list[Json]:
    """The entries of a list, or of a text that lists them: as JSON, as Python prints a list, or with separators."""
    value = python_list(structured(value))
    if isinstance(value, str):
        return [part for each in re.split(r"[,;|\n]", value.strip().strip("[]{}")) if (part := each.strip())]
    return [] if value is None else listed(value)


def passages_of(context: Json, id_field: str | None) -> list[RetrievedPassage]:
    """From a text, a list of texts or of objects, or a mapping of id to text."""
    context = python_list(structured(context))
    if isinstance(context, dict) and _own_text(context) is None:
        return [RetrievedPassage(key, _text(each), (), _addresses(each)) for key, each in context.items()]
    return [
        RetrievedPassage(id_of(each, id_field), _text(each), _aliases(each), _addresses(each), _pages(each))
        if isinstance(each, dict)
        else RetrievedPassage(None, prose(each))
        for each in listed(context)
    ]


def texts_in(value: Json) -> Iterator[str]:
    """Every text in a value, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def _addresses(entry: Json) -> tuple[str, ...]:
    words = (word for text in texts_in(entry) for word in text.split())
    return tuple(sorted(set(filter(_ADDRESS_OR_PATH.search, words))))


def _aliases(entry: dict[str, Json]) -> tuple[str, ...]:
    """A number is no alias, since it would be mistaken for a position."""
    given = [pick(entry, holder + name) for name in _NAME_FIELDS for holder in _HOLDERS]
    names = [each.strip() for each in (*listed(entry.get("aliases")), *given) if isinstance(each, str)]
    names += [re.split(r"[/\\]", each)[-1] for each in names]
    names += [re.split(r" [|\u2013\u2014-] ", each)[0] for each in names]  # A page's title may end in the site's name.
    return tuple(each for each in dict.fromkeys(names) if each and not each.isdecimal())


def _pages(entry: dict[str, Json]) -> tuple[int, ...]:
    """LangChain counts `metadata.page` from 0, so the next number is right too."""
    given = [pick(entry, holder + name) for name in _PAGE_FIELDS for holder in _HOLDERS]
    given += [from_zero + 1] if isinstance(from_zero := pick(entry, "metadata.page"), int) else []
    given += listed(entry.get("page_numbers"))
    return tuple(int(page) for page in dict.fromkeys(map(id_text, given)) if page.isdecimal() and len(page) < 10)


def _text(entry: Json) -> str:
    if (text := _own_text(entry)) is not None:
        return text
    return "" if _only_names_a_passage(entry) else prose(entry)


def _only_names_a_passage(entry: Json) -> bool:
    """Whether an object says which passage was retrieved, and nothing of what that says."""
    return isinstance(entry, dict) and all(
        _only_names_a_passage(value) if f"{name}." in _HOLDERS else name in _ABOUT_A_PASSAGE
        for name, value in entry.items()
    )


def _own_text(entry: Json) -> str | None:
    """The entry's text under its title, or None if it has no field for a text. A title alone is no text."""
    values = (pick(entry, holder + name) for name in _TEXT_FIELDS for holder in _HOLDERS)
    texts = [each for each in values if isinstance(each, str)]
    if text := next((each for each in texts if each.strip()), None):
        return f"{title}\n{text}" if isinstance(title := pick(entry, "title"), str) else text
    has_null_text = isinstance(entry, dict) and any(entry.get(name, "") is None for name in _TEXT_FIELDS)
    return "" if texts or has_null_text else None
