"""Reads the footnotes and the list of sources under an answer, and rewrites them as citations."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from eval_assets.graders.rag.addresses import as_linked, leads_to, links_elsewhere, web_addresses
from eval_assets.graders.rag.citations import citations_in
from eval_assets.graders.rag.joined_names import as_one_citation, joined_names, names_agree
from eval_assets.graders.rag.markers import MARKER, written_in
from eval_assets.graders.rag.pages import PAGE_BESIDE, linked_pages, pages_in, split_pages, with_pages
from eval_assets.graders.rag.passage_names import cited_chunks, cited_passage, has_form_of_an_id, is_unretrieved_id
from eval_assets.graders.rag.passages import RetrievedPassage
from eval_assets.graders.rag.phrases import claim_in
from eval_assets.support.equality import without_emphasis

_BEFORE_SOURCES = r"\W{0,8}(?:(?:relevant|related|cited|retrieved|supporting|additional|key|main) )?"
_AFTER_SOURCES = r"(?: (?:documents?|material|list|(?:and|&) references))?(?: (?:used|cited|consulted|referenced))?"
SOURCES_HEADING = re.compile(
    rf"{_BEFORE_SOURCES}(?:(?:sources?|references?|citations?|footnotes){_AFTER_SOURCES}|bibliography|works cited|"
    r"(?:documents|articles) (?:cited|consulted|referenced)|further reading|see also)\W{0,4}",
    re.IGNORECASE,
)
_LINE_OF_SOURCES = re.compile(
    rf"(?![-*•(]){_BEFORE_SOURCES}(?:(sources?|citations?)|references?){_AFTER_SOURCES}: (.{{1,600}})", re.IGNORECASE
)
_NO_SOURCE = re.compile(r"(?:none|n/a)\.?", re.IGNORECASE)
_ENTRY = re.compile(
    r"(?:(?P<bullet>[-*•]) |(?P<position>\d{1,2})[.)] )?"
    r"(?:\[(?P<label>\^[\w-]{1,40}|\d{1,3})\](?P<colon>:)? )?(?P<body>.{1,600})"
)
_BEFORE_A_LABEL = re.compile(r"(?:[,;]| and| \|)? (?=\[\d{1,3}\](?!\())")
_LABELLED_NOTE = re.compile(r"\[\d{1,3}\] \S")
_LINK = re.compile(r"\[([^\[\]]+)\]\((https?://[^()\s]+)\)|[(<]?(https?://[^\s()<>]*[^\s()<>.,;])[)>]?")
_BEFORE_A_REMARK = re.compile(r" [-\u2013\u2014|] |[:.] | (?=\()")
_AROUND_A_NAME = ' .,:|"-\u2013\u2014'
_SHORTEST_REMARK = 4
"""Fewer words after a source's name, as in `Returns - Help Centre`, only describe it, and are no claim."""


class _Source(NamedTuple):
    citation: str
    remark: str = ""
    """What its line says besides, such as a quotation. That is a claim like any other."""


def with_sources_marked(answer: str, passages: Sequence[RetrievedPassage], *, for_citations: bool) -> str:
    """The answer with a citation for each footnote, item under `Sources`, or line such as `Source: returns.md`.

    A source that was not retrieved stays as text, unless `for_citations` is set. `Reference: 4711` always does, as it
    may be an order's number. Where the text cites `[1]` and a note says what 1 is, the text cites what the note names.
    """
    lines: list[str] = []
    cited_above: set[str] = set()
    notes: dict[str, str] = {}
    under_heading = False
    for line in _with_sources_bulleted(_with_footers_as_lists(answer.split("\n"))):
        text = line.strip()
        if SOURCES_HEADING.fullmatch(without_emphasis(text)):
            under_heading = True
            lines.append("")
        elif (entry := _ENTRY.fullmatch(text)) and _is_note(entry, under_heading, cited_above, passages):
            label = (entry["label"] or entry["position"] or "").removeprefix("^")
            source = _source_in(entry["body"], passages, label if entry["label"] else None)
            if source is None or not (for_citations or _is_retrieved(source, passages)):
                is_description = source is None and len(entry["body"].split()) < _SHORTEST_REMARK and entry["label"]
                lines.append(_marker(label) if is_description and not MARKER.search(entry["body"]) else line)
                continue
            if label in cited_above:
                notes[label] = source.citation
            # A numbered list beside numbered citations is their key, and may hold passages that none of them uses.
            is_key = label and any(map(str.isdecimal, cited_above)) and cited_passage(source.citation, passages)
            remark = _remark_of(source)
            lines.append(remark + _marker(source.citation) if remark or not is_key else "")
        else:
            under_heading = under_heading and not text
            lines.append(_line_marked(line, passages, for_citations))
            cited = (each for marker in MARKER.finditer(line) for each in citations_in(marker, passages))
            cited_above.update(split_pages(each)[0] for each in cited)
    return MARKER.sub(lambda marker: _as_noted(marker, notes, passages), "\n".join(lines))


def without_sources_heading(line: str) -> str:
    """What a line says after any heading such as `Sources:`."""
    heading, _, rest = line.partition(":")
    return ("" if _NO_SOURCE.fullmatch(rest.strip()) else rest) if SOURCES_HEADING.fullmatch(heading) else line


def _with_footers_as_lists(lines: Iterable[str]) -> Iterator[str]:
    """The lines, with one such as `Sources: [1] Hotels, [2] Meals` as a heading and a line for each source."""
    for line in lines:
        footer = _LINE_OF_SOURCES.fullmatch(without_emphasis(line.strip()))
        notes = _BEFORE_A_LABEL.split(footer[2]) if footer else []
        yield from ["Sources:", *notes] if notes and all(map(_LABELLED_NOTE.match, notes)) else [line]


def _with_sources_bulleted(lines: Iterable[str]) -> Iterator[str]:
    """The lines, with a bullet before each source in a list that has neither bullets nor numbers."""
    listed: int | None = None  # how many sources the list has so far, or None outside such a list
    for line in lines:
        if SOURCES_HEADING.fullmatch(without_emphasis(line.strip())):
            listed = 0
        elif listed is not None and line[:1].isalpha() and claim_in(line) and not _NO_SOURCE.fullmatch(line):
            line, listed = f"- {line}", listed + 1
        elif line or listed:
            listed = None
        yield line


def _is_note(
    entry: re.Match[str], under_heading: bool, cited_above: set[str], passages: Sequence[RetrievedPassage]
) -> bool:
    """Whether the line gives a source. Without a heading, `[1] Returns are free.` is a claim with its citation."""
    if not (label := entry["label"]):
        return under_heading and bool(entry["bullet"] or entry["position"])
    if under_heading or entry["colon"] or cited_passage(re.sub(PAGE_BESIDE, "", entry["body"]).rstrip("."), passages):
        return True
    return label.removeprefix("^") in cited_above and not entry["body"].endswith((".", "!", "?"))


def _source_in(body: str, passages: Sequence[RetrievedPassage], label: str | None = None) -> _Source | None:
    """What a note cites. None if it has citations of its own, or only describes the passage that its label names."""
    links = [each[2] or each[3] for each in _LINK.finditer(body)]
    without_links = _LINK.sub(lambda link: link[1] if link[1] and link[1] != link[2] else "", body)
    words = _with_names_unmarked(without_emphasis(without_links), passages).strip(_AROUND_A_NAME)
    if MARKER.search(re.sub(PAGE_BESIDE, "", words)) and not links:
        return None
    pages = [page for each in links for page in linked_pages(each, passages)]

    def set_aside(page: re.Match[str]) -> str:
        name = page.string[1 : page.end()]
        if has_form_of_an_id(name, passages) or any(name in each.aliases for each in passages):
            return page[0]
        pages.extend(pages_in(page[0]))
        return ""

    words = re.sub(PAGE_BESIDE, set_aside, f" {words}").strip(_AROUND_A_NAME)
    if source := _source_named(words, links, passages, label):
        return source._replace(citation=with_pages(source.citation or body, pages, passages))
    described = with_pages(label or "", pages, passages)
    return None if cited_passage(described, passages) else _Source(described)


def _with_names_unmarked(words: str, passages: Sequence[RetrievedPassage]) -> str:
    """`Resits [REG-03]` as `Resits (REG-03)`: beside a source's name, a citation is one more of its names."""

    def unmarked(marker: re.Match[str]) -> str:
        name = written_in(marker)
        return marker[0] if joined_names(name, passages).has_other_words else f"({name}){marker['page'] or ''}"

    is_named = MARKER.search(words) and joined_names(MARKER.sub(",", words), passages).groups
    return MARKER.sub(unmarked, words) if is_named else words


def _source_named(
    words: str, links: Sequence[str], passages: Sequence[RetrievedPassage], label: str | None
) -> _Source | None:
    """The source that a note's words and links name. None if they only describe the passage that its label names."""
    name, remark = _name_and_remark(words, passages)
    if not cited_passage(words, passages):
        joined = joined_names(words, passages)
        if at_odds := [each for each in joined.groups if len(each) > 1 and not names_agree(each, passages)]:
            return _Source(as_one_citation(at_odds[0], passages))
        if joined.is_joined:
            name, remark = "; ".join(as_one_citation(each, passages) for each in joined.groups), ""
    openings = (words, words.partition(" ")[0].strip(_AROUND_A_NAME))
    if name is None and (invented := [each for each in openings if is_unretrieved_id(each, passages)]):
        return _Source(invented[-1])
    if name is None and links:
        name = next((each for each in web_addresses(passages) if leads_to(links[0], each)), None)
        remark = _name_and_remark(words, passages, any_name=True)[1]
    is_described = name is None and label is not None and _describes(words, cited_chunks(label, passages))
    cited = label if is_described else name
    if cited and (stray := [each for each in links if links_elsewhere(each, cited, passages)]):
        return _Source(as_linked(cited, stray[0], passages), remark)
    return None if is_described else _Source(name or words or next(iter(links), ""), remark)


def _name_and_remark(
    words: str, passages: Sequence[RetrievedPassage], *, any_name: bool = False
) -> tuple[str | None, str]:
    """The longest opening of the words that names a passage, and the remark after it."""
    for end in reversed([*(each.start() for each in _BEFORE_A_REMARK.finditer(words)), *([] if any_name else [None])]):
        name, remark = words[:end].strip(_AROUND_A_NAME), words[end or len(words) :].strip(_AROUND_A_NAME)
        if any_name or cited_passage(name, passages):
            return name, remark
    return None, ""


def _describes(words: str, chunks: Sequence[RetrievedPassage]) -> bool:
    """Whether a note quotes the cited chunks or loosely names them, so that half of its words are there."""
    if not chunks:
        return False
    wanted, present = _stems(words), _stems(" ".join(f"{each.id or ''} {each.text}" for each in chunks))
    if added := wanted - present:
        # `TX510 Service Manual` is another document than `TX410 Service Manual`, however much they share.
        titles = (_stems(name) for each in chunks for name in each.aliases if " " in name)
        if re.search(r"[^\W\d]\d", " ".join(added)) or any(title & wanted and title - wanted for title in titles):
            return False
    return 2 * len(wanted & present) >= len(wanted)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:5] for word in re.findall(r"\w{3,}", text.casefold())}


def _is_retrieved(source: _Source, passages: Sequence[RetrievedPassage]) -> bool:
    marker = MARKER.fullmatch(_marker(source.citation))
    return marker is not None and any(cited_passage(each, passages) for each in citations_in(marker, passages))


def _marker(citation: str) -> str:
    return f"【{citation[:300]}】"


def _remark_of(source: _Source) -> str:
    return "" if len(source.remark.split()) < _SHORTEST_REMARK else source.remark


def _line_marked(line: str, passages: Sequence[RetrievedPassage], for_citations: bool) -> str:
    """A line such as `Source: returns.md` as a citation, and any other line as it is."""
    found = _LINE_OF_SOURCES.fullmatch(without_emphasis(line.strip()))
    if not found or _NO_SOURCE.fullmatch(found[2]):
        return line
    if len(_LINK.findall(found[2])) > 1 or not (source := _source_in(found[2], passages)):
        return line
    is_citation = (for_citations and found[1]) or _is_retrieved(source, passages)
    return _remark_of(source) + _marker(source.citation) if is_citation else line


def _as_noted(marker: re.Match[str], notes: dict[str, str], passages: Sequence[RetrievedPassage]) -> str:
    """A citation such as `[1]`, rewritten if its note names something other than the passage with that number."""

    def meant(citation: str) -> str:
        label, pages = split_pages(citation)
        own, noted = cited_passage(label, passages), cited_passage(notes.get(label, label), passages)
        # A note that names a document agrees with the number of any of its chunks.
        if label not in notes or (own and noted and own.text in noted.text):
            return citation
        return with_pages(notes[label], pages, passages)

    written = citations_in(marker, passages)
    cited = list(map(meant, written))
    return marker[0] if cited == written else "".join(map(_marker, cited))
