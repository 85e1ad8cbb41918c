"""Splits an answer into the claims that it makes, each with the passages that it cites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from urllib.parse import unquote

from eval_assets.graders.abstentions import ABSTENTION, NEXT_CLAUSE, after_abstention
from eval_assets.graders.passages import LOCATOR, RetrievedPassage
from eval_assets.support.equality import plain_characters, without_emphasis

_MARKER = re.compile(
    r"\[\^?([^\[\]\n]{1,200})\](?:\(([^()\s]{1,300})\))?|【([^】†\n]{1,100})[^】\n]{0,100}】|"
    r"\((?:sources?|ref): ?([^()\n]{1,200})\)",
    re.IGNORECASE,
)
_LINE_OF_SOURCES = re.compile(r"^[*_]*(?:sources?|references?)[*_]*:[*_]* ([^\[\]【\n]{1,100}?)\.? ?$", re.I | re.M)
_LIST_OF_SOURCES = re.compile(
    r"^(?:#+ )?[*_]*sources?[*_]*:?[*_]* ?\n+((?:(?:[-*•]|\d{1,2}[.)]) [^\n]+\n?)+)", re.IGNORECASE | re.MULTILINE
)
_FOOTNOTE = re.compile(r"^(\[\^?\d{1,3}\]):? ([^\[\]【\n]{1,100}?)\.? ?$", re.MULTILINE)
_WEB_ADDRESS = re.compile(r"https?://(?:www\.)?([^?#]+)", re.IGNORECASE)
_PREFIX = re.compile(r"(?:sources?|doc(?:ument)?|passage|ref|id|context)(?:[:# ]+|(?=\d))", re.IGNORECASE)
_PLACE_IN_A_DOCUMENT = re.compile(rf"(?<=[^\s,;:])(?:[,:]? {LOCATOR}|(?<=\w)#[\w=-]+)", re.IGNORECASE)
_RANGE = re.compile(r"(\d{1,2})-(\d{1,2})")
_PLACEHOLDER = re.compile(r" ?\0(\d+)\0")
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|[ap]\.m|vs|approx|Mrs?|Ms|Dr|St|Prof|Inc|[A-Z])\.\Z")
_SENTENCE_END = re.compile(r"(?:[.!?][\"')]*(?=\s|\0|\Z)|[。;])(?: ?\0\d+\0[.,]?)*|\n|,(?= (?:but|however)\b)")
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,2}[.)]|#+)[ \t]+", re.MULTILINE)
_SOURCE = (
    r"(?:(?:the|our|this|these) )?(?:(?:[\w'-]+ ){0,3}(?:context|passages?|doc(?:ument)?s?|documentation|sources?|"
    r"polic(?:y|ies)|handbook|manual|guide|faq|articles?|page|section|terms|information)"
    r"(?: #?\d[\d.]*(?: and \d+)?| provided| above)?|[\w/-]+\.[a-z]{2,4})"
)
_ATTRIBUTION = rf"(?:according to|based on|(?:as )?per|as (?:stated|described|noted|mentioned) in)(?: {_SOURCE})?"
_OPENER = re.compile(
    r"(?:(?:yes|no|sure|certainly|of course|also),|(?:(?:i'm |i am )?sorry|i apologi[sz]e)(?:,|(?= but | i ))|"
    r"(?:unfortunately|sadly|however|but|and|so(?= i\b| please)|i'm afraid),?|"
    rf"{_ATTRIBUTION},|{_SOURCE} (?:says?|states?) that) +",
    re.IGNORECASE,
)
_CLOSING_ATTRIBUTION = re.compile(rf", {_ATTRIBUTION}(?=[.!]?\Z)", re.IGNORECASE)
_AFTER_A_CITED_CLAUSE = re.compile(
    r"(?<=\d\0)(?:, ?(?:(?:and|while|whereas|so) )?| (?:and|but|while|whereas|so) )(?=[^\0]+\0)|"
    r",? (?:and|but|while|whereas) (?=according to ?\0)",
    re.IGNORECASE,
)
_FIXED_COURTESY = re.compile(
    r"(?:hi|hello|dear|hey)(?: \w+)?|(?:thanks|thank you)(?: for asking)?|(?:good|great) question|"
    r"(?:i'm |i am |we're |we are )?sorry(?: (?:to hear that|about that|for the \w+))?|"
    r"(?:i )?hope (?:this|that) helps|(?:i'm |i am )?(?:happy|glad) to help|(?:best |kind )?regards|"
    r"(?:please )?(?:contact|ask) (?:our |customer )?(?:support|service)(?: team)?|have a \w+ day|"
    r"here(?:'s| is| are) (?:what i found|the (?:steps|details)|how(?: it works)?)|sources?|references?",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    rf"{_FIXED_COURTESY.pattern}|sure|certainly|of course|(?:thanks|thank you) for (?:\w+ ?){{1,4}}|"
    r"(?:please )?(?:let (?:me|us) know|feel free to ask) if (?:you|there|this|that)[a-z' ]{0,50}|"
    r"(?:is there anything else|can i help)[a-z' ]{0,40}",
    re.IGNORECASE,
)
"""Beyond the fixed ones, these may mean yes, or end in words of the answer's own choosing."""
_STOPS = " .,;:!?"
_YES_OR_NO = re.compile(r"yes|no", re.IGNORECASE)
_OPENING_YES_OR_NO = re.compile(r"\b(yes|no|sure|certainly|of course),", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Claim:
    text: str
    citations: tuple[str, ...] = ()
    """As the answer writes them. A sentence without any shares those of the next that has some, or else the last."""
    group: int = field(default=0, compare=False)
    """The same number for the claims that share their citations in that way."""
    is_aside: bool = False
    """Whether it only may state something. An aside can count against an answer, but never for it."""

    @property
    def is_yes_or_no(self) -> bool:
        return _YES_OR_NO.fullmatch(self.text.rstrip(".!")) is not None


def claims_of(answer: str, passages: Sequence[RetrievedPassage], *, by_citation: bool = False) -> list[Claim]:
    """A claim for each sentence or item of a list, except for courtesies and for sentences that say "I don't know".

    With `by_citation`, each clause that has a citation of its own is a claim.
    """
    markers: list[list[str]] = []

    def set_aside(marker: re.Match[str]) -> str:
        if not (cited := _citations_in(marker, passages)):
            return marker[1] if marker[2] else marker[0]
        markers.append(cited)
        return f"\0{len(markers) - 1}\0"

    claims: list[Claim] = []
    waiting: list[str] = []
    last_group = 0
    marked = _with_sources_marked(plain_characters(answer).replace("\0", ""), passages, unknown_too=by_citation)
    parts = sentences(_MARKER.sub(set_aside, marked))
    for sentence in chain.from_iterable(map(_cited_clauses, parts)) if by_citation else parts:
        cited = tuple(each for number in _PLACEHOLDER.findall(sentence) for each in markers[int(number)])
        if text := _claim_in(_PLACEHOLDER.sub("", sentence)):
            waiting.append(text)
        if cited and waiting:
            last_group = len(claims)
            claims += [Claim(each, cited, last_group) for each in waiting]
            waiting = []
        elif cited:  # a line of sources under the text
            further = _not_cited_yet(cited, claims, passages)
            claims[last_group:] = [replace(each, citations=each.citations + further) for each in claims[last_group:]]
    claims += [Claim(each, claims[-1].citations if claims else (), last_group) for each in waiting]
    return list(dict.fromkeys([each for each in claims if not each.is_yes_or_no] or claims))


def asides_of(answer: str, passages: Sequence[RetrievedPassage]) -> list[Claim]:
    """What `claims_of` leaves out, but a judge may find to state something.

    That is a yes or no, which can reverse a supported sentence beside it, and any courtesy or abstention that is not
    a fixed phrase, such as `Let me know if you want your free upgrade.`
    """
    text = _MARKER.sub("", _with_sources_marked(plain_characters(answer), passages, unknown_too=False))
    asides = []
    for sentence in sentences(text):
        rest = _without_openers(sentence)
        asides += [f"{each}." for each in _OPENING_YES_OR_NO.findall(sentence.removesuffix(rest))]
        words = rest.strip(_STOPS)
        is_fixed = _FIXED_COURTESY.fullmatch(words) or ABSTENTION.fullmatch(words) or not re.search(r"\w", words)
        if _YES_OR_NO.fullmatch(words) or (_claim_in(sentence) is None and not is_fixed):
            asides.append(rest)
    claimed = {each.text.strip(_STOPS) for each in claims_of(answer, passages)}
    return [Claim(each, is_aside=True) for each in dict.fromkeys(asides) if each.strip(_STOPS) not in claimed]


def abstains(answer: str) -> bool:
    """Whether the answer says that it does not know, and claims nothing."""
    return admits_not_knowing(answer) and not claims_of(answer, [])


def admits_not_knowing(answer: str) -> bool:
    """Whether any part of the answer says that it does not know."""
    said = (_without_openers(each).strip(_STOPS) for each in sentences(_MARKER.sub("", plain_characters(answer))))
    return any(after_abstention(each) is not None for each in said)


def sentences(text: str) -> list[str]:
    """The sentences, clauses after a semicolon, lines and items of a text, without Markdown."""
    text = _BULLET.sub("", without_emphasis(text))
    # A line break inside a sentence, as in text from a PDF, ends nothing.
    text = re.sub(r"(?<=[a-z,])\n(?=[a-z])", " ", text)
    found, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        if end[0] != "." or not _ABBREVIATION.search(text, max(start, end.start() - 8), end.end()):
            found.append(text[start : end.end()])
            start = end.end()
    return [sentence for each in (*found, text[start:]) if (sentence := each.strip())]


def cited_passage(citation: str, passages: Sequence[RetrievedPassage]) -> RetrievedPassage | None:
    """The passage with this id or other name or, unless the ids are numbers themselves, at this position from 1."""
    short = _PREFIX.sub("", citation, count=1) if _PREFIX.match(citation) else citation
    for name in (citation, short):
        named = [each for each in passages if each.id and each.id.casefold() == name.casefold()]
        if named := named or [each for each in passages if name.casefold() in map(str.casefold, each.aliases)]:
            return RetrievedPassage(named[0].id, "\n".join(each.text for each in named))  # chunks of one document
    by_position = short.isdecimal() and not any(each.id and each.id.isdecimal() for each in passages)
    return passages[int(short) - 1] if by_position and 1 <= int(short) <= len(passages) else None


def _not_cited_yet(
    citations: Sequence[str], claims: Sequence[Claim], passages: Sequence[RetrievedPassage]
) -> tuple[str, ...]:
    """The citations that do not merely repeat, perhaps by another name, a passage that one of the claims cites."""
    earlier = {cited_passage(each, passages) for each in {each for claim in claims for each in claim.citations}}
    return tuple(each for each in citations if cited_passage(each, passages) not in earlier - {None})


def _with_sources_marked(answer: str, passages: Sequence[RetrievedPassage], *, unknown_too: bool) -> str:
    """The answer with a citation for a line such as `Source: returns.md`, if that names a retrieved passage.

    With `unknown_too`, it is a citation whatever it names. `Reference: 4711` is not, as it may be an order's number.
    Each item of a list under the heading `Sources` is read as such a line, and so is a footnote.
    """

    def in_brackets(line: re.Match[str]) -> str:
        if unknown_too and line[0].lstrip("*_").lower().startswith("source"):
            return f"【{line[1]}】"
        marker = _MARKER.fullmatch(f"[{line[1]}]")
        cited = _citations_in(marker, passages) if marker else []
        return f"[{line[1]}]" if any(cited_passage(each, passages) for each in cited) else line[0]

    def as_lines(listed: re.Match[str]) -> str:
        return _BULLET.sub("Source: ", listed[1])

    def as_citations(note: re.Match[str]) -> str:
        return f"{note[1]}[{note[2]}]" if cited_passage(note[2], passages) else note[0]

    return _LINE_OF_SOURCES.sub(in_brackets, _FOOTNOTE.sub(as_citations, _LIST_OF_SOURCES.sub(as_lines, answer)))


def _citations_in(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> list[str]:
    """What a pair of brackets cites. Nothing if it holds ordinary words, such as [your name], or an ordinary link."""
    written = (marker[1] or marker[3] or marker[4]).strip()
    inside = without_emphasis(written)
    documents = _PLACE_IN_A_DOCUMENT.sub("", inside)
    if known := [each for each in (written, inside, marker[2], documents) if each and cited_passage(each, passages)]:
        return [marker[2]] if marker[2] and _links_elsewhere(marker[2], known[0], passages) else known[:1]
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


def _links_elsewhere(link: str, citation: str, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the cited passage has a web address, and the link leads to another page."""
    cited = cited_passage(citation, passages)
    chunks = [each for each in passages if cited and (each.id == cited.id if cited.id else each.text in cited.text)]
    pages = {_page_at(name) for each in chunks for name in (each.id or "", *each.aliases)} - {None}
    return bool(pages) and _page_at(link) not in {*pages, None}


def _page_at(address: str) -> str | None:
    """The host and path of a web address, or None for any other text."""
    found = _WEB_ADDRESS.match(address)
    return unquote(found[1]).rstrip("/").casefold() if found else None


def _cited_clauses(sentence: str) -> list[str]:
    """The clauses of `Returns are free [1], and repairs cost $5 [2].` But `Bikes [1] and hats [2] are new.` is one."""
    ends_with_citation = sentence.rstrip(_STOPS).endswith("\0")
    clauses, start = [], 0
    for joint in _AFTER_A_CITED_CLAUSE.finditer(sentence):
        clause = sentence[start : joint.start()]
        words = _without_openers(_PLACEHOLDER.sub("", clause) + ", ").split()
        if "\0" in clause and len(words) >= (2 if ends_with_citation else 4):
            clauses.append(clause)
            start = joint.end()
    return [*clauses, sentence[start:]]


def _without_openers(sentence: str) -> str:
    start = 0
    while opener := _OPENER.match(sentence, start):
        start = opener.end()
    return sentence[start:]


def _claim_in(sentence: str) -> str | None:
    """The sentence without the words that state nothing: an opener, the name of its source, or an abstention."""
    sentence = _without_openers(_CLOSING_ATTRIBUTION.sub("", sentence))
    while (rest := after_abstention(sentence.strip(_STOPS))) is not None:
        sentence = _without_openers(rest)
    words = sentence.strip(_STOPS)
    if not re.search(r"\w", words) or (_COURTESY.fullmatch(words) and not NEXT_CLAUSE.search(words)):
        return None
    return sentence.rstrip(",;")
