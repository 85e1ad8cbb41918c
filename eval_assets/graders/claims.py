"""Splits an answer into the claims that it makes, each with the passages that it cites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from eval_assets.graders.abstentions import ABSTENTION, NEXT_CLAUSE, after_abstention
from eval_assets.graders.citations import MARKER, citations_in, cited_passage
from eval_assets.graders.passages import RetrievedPassage
from eval_assets.graders.source_lists import with_sources_marked
from eval_assets.support.equality import plain_characters, without_emphasis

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
_FOR_MORE = r"for (?:more |further |full |the )?(?:details|information|info|help|assistance)"
_REFERRAL = (
    r"(?:please |you (?:may|might) want to |i(?: would|'d)? (?:recommend|suggest) )?"
    r"(?:contact(?:ing)?|ask(?:ing)?|check(?:ing)? with|reach(?:ing)? out to) "
    r"(?:us|(?:our |the )?(?:customer )?(?:support|service|help ?desk)(?: team)?)(?: directly)?"
)
_POINTER = r"(?:please |you can )?(?:see|visit|refer to|(?:read|learn|find out) more(?: at| in)?)"
"""The words before a citation that only points to its passage, as in `For more details, see [Returns](url).`"""
_FIXED_COURTESY = re.compile(
    r"(?:hi|hello|dear|hey)(?: \w+)?|(?:thanks|thank you)(?: for asking)?|(?:good|great) question|"
    r"(?:i'm |i am |we're |we are )?sorry(?: (?:to hear that|about that|for the \w+))?|"
    r"(?:i )?hope (?:this|that) helps|(?:i'm |i am )?(?:happy|glad) to help|(?:best |kind )?regards|"
    rf"(?:{_FOR_MORE},? )?(?:{_REFERRAL}|{_POINTER})(?: +{_FOR_MORE})?|have a \w+ day|sources?: (?:none|n/a)|"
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
    doubted_citation: str | None = field(default=None, compare=False)
    """One of its citations that seems to have nothing to do with it, and so has to support it alone."""

    @property
    def is_yes_or_no(self) -> bool:
        return _YES_OR_NO.fullmatch(self.text.rstrip(".!")) is not None


def claims_of(answer: str, passages: Sequence[RetrievedPassage], *, by_citation: bool = False) -> list[Claim]:
    """A claim for each sentence or item of a list, except for courtesies and for sentences that say "I don't know".

    With `by_citation`, each clause that has a citation of its own is a claim.
    """
    markers: list[list[str]] = []

    def set_aside(marker: re.Match[str]) -> str:
        if not (cited := citations_in(marker, passages)):
            return marker[1] if marker[2] else marker[0]
        markers.append(cited)
        return f"\0{len(markers) - 1}\0"

    claims: list[Claim] = []
    waiting: list[str] = []
    last_group = 0
    marked = with_sources_marked(plain_characters(answer).replace("\0", ""), passages, for_citations=by_citation)
    parts = sentences(MARKER.sub(set_aside, marked))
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
    a fixed phrase, such as `Let me know if you want your free upgrade.` So is a sentence whose words go on in a
    citation's link, as in `You get [a free upgrade](url).`
    """

    def own_words(marker: re.Match[str]) -> str:
        return marker[1] if marker[2] and " " in marker[1] and not cited_passage(marker[1], passages) else ""

    marked = with_sources_marked(plain_characters(answer), passages, for_citations=False)
    without_markers = sentences(MARKER.sub("", marked))
    seen = set(without_markers)
    asides = [_without_openers(each) for each in sentences(MARKER.sub(own_words, marked)) if each not in seen]
    for sentence in without_markers:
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
    said = (_without_openers(each).strip(_STOPS) for each in sentences(MARKER.sub("", plain_characters(answer))))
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


def _not_cited_yet(
    citations: Sequence[str], claims: Sequence[Claim], passages: Sequence[RetrievedPassage]
) -> tuple[str, ...]:
    """The citations that do not merely repeat, perhaps by another name, a passage that one of the claims cites."""
    earlier = {cited_passage(each, passages) for each in {each for claim in claims for each in claim.citations}}
    return tuple(each for each in citations if cited_passage(each, passages) not in earlier - {None})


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
    is_courtesy = _FIXED_COURTESY.fullmatch(words) or (_COURTESY.fullmatch(words) and not NEXT_CLAUSE.search(words))
    if is_courtesy or not re.search(r"\w", words):
        return None
    return sentence.rstrip(",;")
