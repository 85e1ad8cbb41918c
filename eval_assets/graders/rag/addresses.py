"""Finds the web addresses in an answer, and tells whether each leads to a retrieved passage."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from eval_assets.graders.rag.markers import with_plain_citations
from eval_assets.graders.rag.passage_names import ENDS_IN_AN_ANCHOR, cited_chunks, cited_passage
from eval_assets.graders.rag.passages import RetrievedPassage
from eval_assets.support.equality import plain_characters

WEB_ADDRESS = re.compile(r"https?://(?:www\.)?([^?#]+)", re.IGNORECASE)
_DOMAIN_ENDING = r"(?:(?:com|org|net|io|gov|edu|co\.uk)\b|(?!(?:js|ts|py|md|sh|d|json|ya?ml|txt)/)[a-z]{2,12}/\w)"
"""A rarer ending needs a path after it, as in `bit.ly/a`, since `logo.ai` may be a file."""
_AFTER_A_POINTER = (
    r"(?:(?<=\b[Aa]t )|(?<=\b[Vv]isit ))"
    r"(?=(?:[a-z\d-]{2,63}\.)+(?!(?:js|ts|py|md|sh|json|ya?ml|toml|txt|pdf|html?|docx?|csv|xlsx?)\b)[a-z]{2,12}(?![\w@(]))"
)
"""Any ending will do in `Book at citygallery.museum`."""
ADDRESS = re.compile(
    r"(?<=\]\()[^()\s]+(?:\([^()\s]*\)[^()\s]*)?(?=\))|"
    r"""(?<=href=["'])[^"'\s]+|"""
    rf"(?:\b(?i:https?://|ftp://|www\.)|(?<![\w@./-])(?=(?:[A-Za-z\d-]+\.)+{_DOMAIN_ENDING})|{_AFTER_A_POINTER})"
    r"""(?:[^\s<>()\[\]"`|【】。、]|\([^\s()]*\))*(?:[^\s<>()\[\]"'`|【】。、.,;:!?*_]|(?<=_)\([^\s()]*\))"""
)
"""The target of a Markdown or HTML link, or a web address in running text."""
_SCHEME = re.compile(r"\A(?:[a-z]+://|mailto:|tel:)?(?:www\.)?")


def invented_addresses(answer: str, passages: Sequence[RetrievedPassage], given: Iterable[str]) -> list[str]:
    """The answer's addresses that stand neither in a passage's text, id or metadata, nor in the `given` texts."""
    texts = [*given, *(text for each in passages for text in (each.id or "", each.text, *each.addresses))]
    known = unquote(plain_characters("\n".join(texts))).casefold()
    found = dict.fromkeys(ADDRESS.findall(with_plain_citations(plain_characters(answer))))
    retrieved = {_parts(each)[0] for each in web_addresses(passages) if " " in each}  # A link escapes the spaces.
    unknown = (each for each in found if _parts(each)[0] not in retrieved)
    return [each for each in unknown if not (cited_passage(each, passages) or _stands_in(each, known))]


def _stands_in(address: str, known: str) -> bool:
    """An address may add an anchor or parameters to a known one, but not change its parameters, as in `?article=7`."""
    page, parameters, _ = _parts(address)
    if not page:
        return True
    start = "" if page.startswith("/") else r"(?<![\w.-])(?:www\.)?"
    end = r"/?(?![\w/-]|\.\w)" if "/" in page else r"(?![\w-]|\.\w)"
    queries = re.findall(rf"{start}{re.escape(page)}{end}(?:\?([\w=&+-]+))?", known)
    return any(not (parameters and each) or set(each.split("&")) <= parameters for each in queries)


def as_linked(name: str, link: str, passages: Sequence[RetrievedPassage]) -> str:
    """What a passage's name cites together with its link. If the two disagree, the result names no passage."""
    if links_elsewhere(link, name, passages):
        return f"{name} linked to {link}"
    # Several documents may have one title. The link then says which is meant.
    return link if set() < set(cited_chunks(link, passages)) < set(cited_chunks(name, passages)) else name


def links_elsewhere(link: str, citation: str, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the link misses the cited passage's web address or, if it has none, leads to another passage.

    An anchor such as `#note-1` leads to a footnote in the answer itself.
    """
    chunks = cited_chunks(citation, passages)
    if not (addresses := web_addresses(chunks)):
        is_its_own = any(leads_to(link, address) for each in chunks for address in each.addresses)
        paths = (name for each in passages for name in (each.id or "", *each.aliases) if "/" in name)
        return bool(chunks) and not is_its_own and any(leads_to(link, each) for each in paths)
    if WEB_ADDRESS.match(link) and ENDS_IN_AN_ANCHOR.search(link):  # It must match any anchor that the passage has.
        addresses = [each for each in addresses if ENDS_IN_AN_ANCHOR.search(each)] or addresses
    return not re.match(r"#\w", link) and not any(leads_to(link, each) for each in addresses)


def web_addresses(passages: Sequence[RetrievedPassage]) -> list[str]:
    return [name for each in passages for name in (each.id or "", *each.aliases) if WEB_ADDRESS.match(name)]


def leads_to(link: str, address: str) -> bool:
    """A link may be relative, and may add parameters or an anchor. It may not change those that the address has."""
    (page, parameters, anchor), (its_page, its_parameters, its_anchor) = _parts(link), _parts(address)
    is_relative = page and not WEB_ADDRESS.match(link) and its_page.endswith(f"/{page.lstrip('./')}")
    has_its_anchor = anchor == its_anchor or not (anchor and its_anchor)
    return bool(page == its_page or is_relative) and parameters >= its_parameters and has_its_anchor


def _parts(address: str) -> tuple[str, set[str], str]:
    """The host with the path, the parameters and the anchor."""
    rest, _, anchor = _SCHEME.sub("", unquote(address.strip("<>").replace("&amp;", "&")).casefold()).partition("#")
    page, _, query = rest.partition("?")
    if anchor.startswith(("/", "!/")):  # the route of a single-page application
        page, anchor = f"{page}#{anchor}", ""
    return page.rstrip("/"), {each for each in query.split("&") if each and not each.startswith("utm_")}, anchor
