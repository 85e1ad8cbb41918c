"""Finds the citations and web addresses in an answer, and the retrieved passage that each one names."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from eval_assets.graders.joined_names import as_one_citation, is_written_as_a_code, joined_names
from eval_assets.graders.pages import PAGE, PAGE_BESIDE, linked_pages, pages_in, with_pages
from eval_assets.graders.passage_names import (
    ENDS_IN_AN_ANCHOR,
    FILE,
    PREFIX,
    cited_chunks,
    cited_passage,
    has_form_of_an_id,
    is_unretrieved_id,
    without_places,
)
from eval_assets.graders.passages import LOCATOR, RetrievedPassage
from eval_assets.support.equality import plain_characters, without_emphasis

MARKER = re.compile(
    r"(?:\[\^?([^\[\]\n]{1,200})\](?:\(([^()\s]{1,300})\))?|【([^】†\n]{1,300})[^】\n]{0,100}】|"
    r"\((?:(?:sources?|ref): ?|(?:see )?(?:sources?|doc(?:ument)?|passage) (?=\d{1,2}(?:, ?\d{1,2})*\)))"
    rf"([^()\n]{{1,200}})\))(?P<page>{PAGE_BESIDE})?",
    re.IGNORECASE,
)
_PAGE_BEFORE = re.compile(rf"(?<=[\w%] )(\({PAGE}\)) ?({MARKER.pattern})", re.IGNORECASE)
_LINK_IN_OTHER_BRACKETS = re.compile(
    r'\[\[([^\[\]\n]{1,200})\]\]\(([^()\s]{1,300})(?: "([^"\n]{0,200})")?\)|'
    r'\[([^\[\]\n]{1,200})\](?:\(([^()\s]{1,300}) "([^"\n]{0,200})"\)| \((https?://[^()\s]{1,300})\))'
)
_WEB_ADDRESS = re.compile(r"https?://(?:www\.)?([^?#]+)", re.IGNORECASE)
_BETWEEN_CITATIONS = re.compile(rf";|,(?! {LOCATOR}| {PAGE})", re.IGNORECASE)
_AUTOLINK = re.compile(
    r"(?P<lead>\]: |\]\(|\b(?:at|to|on|via) )?"
    r"<(?P<address>https?://[^\s<>()\[\]|]{1,190})(?:\|(?P<text>[^<>\[\]\n]{1,200}))?>"
)
"""Markdown's `<url>` or Slack's `<url|text>`. In `Apply at <url>`, the address is part of the claim."""
_ESCAPED = re.compile(r"\\\[([\w ,^.-]{1,60})\\\]")
_FILE_SEARCH_MARK = re.compile(r"【\d+:\d+†(?!source】)")
"""OpenAI's file search numbers its own results before it names the file."""
_TRACKING = re.compile(r"[?&]utm_\w+=[\w.-]*\w")
_QUOTED = re.compile(r'"([^"]+)"')
_HTML_LINK = re.compile(r"""<a href=["']([^"'\s()]{1,300})["'][^<>]{0,100}>\[?([^<>\[\]\n]{1,200})\]?</a>""")
_CITE_TAG = re.compile(r"<cite>\[?([^<>\[\]\n]{1,200})\]?</cite>")
_LINK_DEFINITION = re.compile(
    r'^\[(?!\^)([^\[\]\n]{1,200})\]: <?((?:https?://|/)[^\s<>]{1,300})>?( "[^"\n]{0,200}")?$', re.MULTILINE
)
_REFERENCE_LINK = re.compile(r"\[([^\[\]\n]{1,200})\](?:\[([^\[\]\n]{0,200})\])?(?![(\]]|: <?(?:http|/))")
_IN_ROUND_BRACKETS = re.compile(r"(?<= )[*_]*\(([^()\n]{1,200})\)[*_]*(?=[.,;:!?]| *$| [A-Z])", re.MULTILINE)
_HYPHENATED = re.compile(r"[a-z]+(?:-[a-z]+)+")
_TITLE = re.compile(r"[A-Z][a-z]+(?: (?:(?:and|&|of|for) )?[A-Z][a-z]+)+")
"""Two styles of a source's name: `overdue-fines` and `Overdue Fines`."""
_NAME_WITH_A_PAGE = re.compile(
    rf"(?<= )[*_]*\((?:[Ss]ee )?(?P<bracketed>[^()\[\]\n]{{1,200}}?)(?P<inside>{PAGE_BESIDE})\)[*_]*|"
    r"(?P<lead>\b(?i:according to|based on|per|see|(?:stated|described|noted|mentioned) in) (?:the )?)"
    rf"(?P<name>[^()\[\]\n]{{1,100}}?)(?P<after>{PAGE_BESIDE})"
)
_RANGE = re.compile(r"(\d{1,2})-(\d{1,2})")
_SUPERSCRIPT = re.compile(
    r"<sup>\[?(\d{1,2}(?:, ?\d{1,2})*)\]?</sup>|<sup>(\[[^<\n]{1,400})</sup>|([⁰¹²³⁴-⁹]+(?:[,˒][⁰¹²³⁴-⁹]+)*)"
)
_PLAIN_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹˒", "0123456789,")
_BASE_OF_A_POWER = re.compile(r"(?:(?<![$€£\d.,])\d+(?:[.,]\d+)*|(?<![^\W\d])(?:[A-Za-z]|[kcm]m|ft|in|mc))\Z")
_DOMAIN_ENDING = r"(?:(?:com|org|net|io|gov|edu|co\.uk)\b|(?!js|ts|py|md|sh)(?:[a-z]{2}|app|dev|info|help|shop)/\w)"
"""A rarer ending needs a path after it, as in `bit.ly/a`, since `logo.ai` may be a file."""

ADDRESS = re.compile(
    r"(?<=\]\()[^()\s]+(?:\([^()\s]*\)[^()\s]*)?(?=\))|"
    r"""(?<=href=["'])[^"'\s]+|"""
    rf"(?:\b(?i:https?://|ftp://|www\.)|(?<![\w@./-])(?=(?:[A-Za-z\d-]+\.)+{_DOMAIN_ENDING}))"
    r"""(?:[^\s<>()\[\]"`|【】。、]|\([^\s()]*\))*(?:[^\s<>()\[\]"'`|【】。、.,;:!?*_]|(?<=_)\([^\s()]*\))"""
)
"""The target of a Markdown or HTML link, or a web address in running text."""
_SCHEME = re.compile(r"\A(?:[a-z]+://|mailto:|tel:)?(?:www\.)?")


def with_plain_citations(answer: str) -> str:
    """The answer with its citations in two forms: `[1]`, as for a superscript, and `[1](url)`, as for `[[1]](url)`."""

    def bracketed(mark: re.Match[str]) -> str:
        if mark[2]:
            return mark[2]
        number = (mark[1] or mark[3]).translate(_PLAIN_DIGITS)
        is_power = number != "1" and _BASE_OF_A_POWER.search(answer, max(mark.start() - 20, 0), mark.start())
        return mark[0] if is_power or answer.endswith("⁻", 0, mark.start()) else f"[{number}]"

    def plain(link: re.Match[str]) -> str:
        name, address, title = link[1] or link[4], link[2] or link[5] or link[7], link[3] or link[6]
        return f"[{name}]({address})" + (f"[{title}]({address})" if title else "")

    def inline(link: re.Match[str]) -> str:
        if link["lead"] and not link["text"]:
            return link[0]
        return f"{link['lead'] or ''}[{link['text'] or link['address']}]({link['address']})"

    answer = _TRACKING.sub("", _FILE_SEARCH_MARK.sub("【", _ESCAPED.sub(r"[\1]", answer)))
    answer = _HTML_LINK.sub(r"[\2](\1)", _with_inline_links(answer)).replace("]()", "](#)")
    answer = _CITE_TAG.sub(r"【\1】", _AUTOLINK.sub(inline, answer))
    answer = _LINK_IN_OTHER_BRACKETS.sub(plain, _SUPERSCRIPT.sub(bracketed, answer))
    return _PAGE_BEFORE.sub(r"\2 \1", answer)


def _with_inline_links(answer: str) -> str:
    """The answer with each Markdown reference link, such as `[Returns][1]` above `[1]: url`, as `[Returns](url)`.

    A number such as `[1]` stays as it is, also in `[1][2]`. Its definition is read as a footnote.
    """
    targets = {each[1].casefold(): each[2] + (each[3] or "") for each in _LINK_DEFINITION.finditer(answer)}
    used: set[str] = set()

    def inline(link: re.Match[str]) -> str:
        text, label = link[1], (link[2] or link[1]).casefold()
        if label not in targets or text.isdecimal():
            return link[0]
        if link[2] and text.casefold() in targets:  # two links side by side
            return _REFERENCE_LINK.sub(inline, f"[{text}] [{link[2]}]")
        used.add(label)
        return f"[{text}]({targets[label]})"

    def unless_spent(definition: re.Match[str]) -> str:
        label = f"[{definition[1]}]"
        is_spent = definition[1].casefold() in used and answer.count(label) - answer.count(f"{label}(") == 1
        return "" if is_spent else definition[0]

    answer = _REFERENCE_LINK.sub(inline, answer)
    return _LINK_DEFINITION.sub(unless_spent, answer)


def with_titles_cited(answer: str, passages: Sequence[RetrievedPassage]) -> str:
    """The answer with a citation for each `(Returns Policy)` or `(REG-03)` that ends a clause.

    In an answer that cites in this way, an unknown name of the same style is a citation too, of an invented source.
    It stays text if a passage mentions it, since it may be the name of a product or a fault.
    """
    names = {alias for each in passages for alias in each.aliases if not _WEB_ADDRESS.match(alias)}
    names |= {each.id for each in passages if each.id and _HYPHENATED.fullmatch(each.id)}
    used = names.intersection(map(_name_inside, _IN_ROUND_BRACKETS.finditer(answer)))
    styles = [style for style in (_HYPHENATED, _TITLE) if any(map(style.fullmatch, used))]

    def is_quoted(name: str) -> bool:
        return not cited_passage(name, passages) and any(name.casefold() in each.text.casefold() for each in passages)

    def is_cited_id(name: str) -> bool:
        return is_written_as_a_code(name, passages) and not is_quoted(name)

    def cited(found: re.Match[str]) -> str:
        inside = _name_inside(found)
        if inside in names or (any(style.fullmatch(inside) for style in styles) and not is_quoted(inside)):
            return f"【{inside}】"
        groups, has_other_words = joined_names(without_places(inside, passages), passages)
        has_an_id = any(is_cited_id(name) for group in groups for name in group)
        return f"【{inside}】" if has_an_id and not (has_other_words or MARKER.search(found[0])) else found[0]

    return _IN_ROUND_BRACKETS.sub(cited, answer)


def _name_inside(brackets: re.Match[str]) -> str:
    return without_emphasis(brackets[1]).removeprefix("see ").removeprefix("See ").strip('"')


def with_paged_names_cited(answer: str, passages: Sequence[RetrievedPassage]) -> str:
    """The answer with a citation for each `(Returns, p. 3)` or `According to Returns (p. 3)` that names a passage."""

    def cited(found: re.Match[str]) -> str:
        name = without_emphasis(found["bracketed"] or found["name"]).strip('",')
        page = found["inside"] or found["after"]
        if name.isdecimal() or MARKER.search(found[0]) or not cited_passage(name, passages):
            return found[0]
        is_an_id = has_form_of_an_id(name + page, passages)
        return (found["lead"] or "") + (f"【{name}{page}】" if is_an_id else f"【{name}】{page}")

    return _NAME_WITH_A_PAGE.sub(cited, answer)


def invented_addresses(answer: str, passages: Sequence[RetrievedPassage], given: Iterable[str]) -> list[str]:
    """The answer's addresses that stand neither in a passage's text, id or metadata, nor in the `given` texts."""
    texts = [*given, *(text for each in passages for text in (each.id or "", each.text, *each.addresses))]
    known = unquote(plain_characters("\n".join(texts))).casefold()
    found = dict.fromkeys(ADDRESS.findall(with_plain_citations(plain_characters(answer))))
    return [each for each in found if not (cited_passage(each, passages) or _stands_in(each, known))]


def _stands_in(address: str, known: str) -> bool:
    """An address may add an anchor or parameters to a known one, but not change its parameters, as in `?article=7`."""
    page, parameters, _ = _parts(address)
    if not page:
        return True
    start = "" if page.startswith("/") else r"(?<![\w.-])(?:www\.)?"
    end = r"/?(?![\w/-]|\.\w)" if "/" in page else r"(?![\w-]|\.\w)"
    queries = re.findall(rf"{start}{re.escape(page)}{end}(?:\?([\w=&+-]+))?", known)
    return any(not (parameters and each) or set(each.split("&")) <= parameters for each in queries)


def written_in(marker: re.Match[str]) -> str:
    """The text between a `MARKER`'s brackets, whichever kind they are."""
    return marker[1] or marker[3] or marker[4]


def citations_in(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> list[str]:
    """What a pair of brackets cites. Nothing if it holds ordinary words, such as [your name], or an ordinary link."""
    written = written_in(marker).strip()
    inside = _QUOTED.sub(r"\1", without_emphasis(written))
    if not (names := _names_in(marker, written, inside, passages)):
        return []
    parts = _BETWEEN_CITATIONS.split(inside) if len(names) > 1 else [inside]
    # Each name has the pages that follow it. Those of the link and those beside the brackets belong to the last.
    pages = [pages_in(each) for each in parts] if len(parts) == len(names) else [[] for _ in names]
    pages[-1] += [*linked_pages(marker[2] or "", passages), *pages_in(marker["page"] or "")]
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
    if not (is_title or looks_like_ids) or is_ordinary_link or inside.lower() in ("sic", "x", "..."):
        return []
    ranges = ((part, None if has_form_of_an_id(part, passages) else _RANGE.fullmatch(part)) for part in parts)
    return [
        str(each) for part, ends in ranges for each in (range(int(ends[1]), int(ends[2]) + 1) if ends else ()) or [part]
    ]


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
        return bool(chunks) and not is_its_own and any(leads_to(link, each) for each in web_addresses(passages))
    if _WEB_ADDRESS.match(link) and ENDS_IN_AN_ANCHOR.search(link):  # It must match any anchor that the passage has.
        addresses = [each for each in addresses if ENDS_IN_AN_ANCHOR.search(each)] or addresses
    return not re.match(r"#\w", link) and not any(leads_to(link, each) for each in addresses)


def web_addresses(passages: Sequence[RetrievedPassage]) -> list[str]:
    return [name for each in passages for name in (each.id or "", *each.aliases) if _WEB_ADDRESS.match(name)]


def leads_to(link: str, address: str) -> bool:
    """A link may be relative, and may add parameters or an anchor. It may not change those that the address has."""
    (page, parameters, anchor), (its_page, its_parameters, its_anchor) = _parts(link), _parts(address)
    is_relative = page and not _WEB_ADDRESS.match(link) and its_page.endswith(f"/{page.lstrip('./')}")
    has_its_anchor = anchor == its_anchor or not (anchor and its_anchor)
    return bool(page == its_page or is_relative) and parameters >= its_parameters and has_its_anchor


def _parts(address: str) -> tuple[str, set[str], str]:
    """The host with the path, the parameters and the anchor."""
    rest, _, anchor = _SCHEME.sub("", unquote(address.strip("<>")).casefold()).partition("#")
    page, _, query = rest.partition("?")
    return page.rstrip("/"), {each for each in query.split("&") if each and not each.startswith("utm_")}, anchor
