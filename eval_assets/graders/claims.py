"""Splits an answer into the claims that it makes, each with the passages that it cites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from eval_assets.graders.passages import RetrievedPassage
from eval_assets.support.equality import plain_characters, without_emphasis

_MARKER = re.compile(
    r"\[\^?([^\[\]\n]{1,200})\](?:\(([^()\s]{1,300})\))?|【([^】†\n]{1,100})[^】\n]{0,100}】|"
    r"\((?:sources?|ref): ?([^()\n]{1,200})\)",
    re.IGNORECASE,
)
_PREFIX = re.compile(r"(?:sources?|doc(?:ument)?|passage|ref|id|context)(?:[:# ]+|(?=\d))", re.IGNORECASE)
_RANGE = re.compile(r"(\d{1,2})-(\d{1,2})")
_PLACEHOLDER = re.compile(r" ?\0(\d+)\0")
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|[ap]\.m|vs|approx|Mrs?|Ms|Dr|St|Prof|Inc|[A-Z])\.\Z")
_SENTENCE_END = re.compile(r"(?:[.!?][\"')]*(?=\s|\0|\Z)|[。;])(?: ?\0\d+\0[.,]?)*|\n|,(?= (?:but|however)\b)")
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,2}[.)]|#+)[ \t]+", re.MULTILINE)
_OPENER = re.compile(
    r"(?:(?:yes|no|sure|certainly|of course|sorry|unfortunately|however|also|i'm sorry|i am sorry),|but|i'm afraid|"
    r"(?:according to|based on) (?:the|our) (?:\w+ )?(?:context|passages?|documents?|documentation|sources?),) +",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"(?:hi|hello|dear|hey)(?: \w+)?|(?:thanks|thank you)(?: for (?:\w+ ?){1,4})?|(?:good|great) question|"
    r"sure|certainly|of course|(?:i'm |i am |we're |we are )?sorry(?: (?:to hear that|about that|for the \w+))?|"
    r"(?:i )?hope (?:this|that) helps|(?:i'm |i am )?(?:happy|glad) to help|(?:best |kind )?regards|"
    r"(?:please )?(?:let (?:me|us) know|feel free to ask) if (?:you|there|this|that)[a-z' ]{0,50}|"
    r"(?:is there anything else|can i help)[a-z' ]{0,40}|sources?|references?|"
    r"here(?:'s| is| are) (?:what i found|the (?:steps|details)|how(?: it works)?)",
    re.IGNORECASE,
)
_ABSTENTION = re.compile(
    r"(?:(?:i|we)(?: do not| don't| cannot| can't| could not| couldn't| did not| didn't|(?: am|'m| are| was) "
    r"(?:not able|unable) to) (?:know|find|answer|say|tell|help|have (?:\w+ ){0,2}information)|i(?: am|'m) not sure|"
    r"(?:the|these|our) (?:\w+ )?(?:context|passages?|documents?|documentation|sources?|articles?) "
    r"(?:do|does)(?: not|n't) (?:say|mention|contain|cover|specify|provide|state|answer)|"
    r"(?:there is )?(?:no|not enough) information)\b[^,:]*",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(r"yes|no", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Claim:
    text: str
    citations: tuple[str, ...] = ()
    """As the answer writes them. A sentence without any shares those of the next that has some, or else the last."""

    @property
    def is_yes_or_no(self) -> bool:
        return _YES_OR_NO.fullmatch(self.text.rstrip(".!")) is not None


def claims_of(answer: str, passages: Sequence[RetrievedPassage]) -> list[Claim]:
    """A claim for each sentence or item of a list, except for courtesies and for sentences that say "I don't know"."""
    markers: list[list[str]] = []

    def set_aside(marker: re.Match[str]) -> str:
        if not (cited := _citations_in(marker, passages)):
            return marker[1] if marker[2] else marker[0]
        markers.append(cited)
        return f"\0{len(markers) - 1}\0"

    claims: list[Claim] = []
    waiting: list[str] = []
    last_group = 0
    for sentence in sentences(_MARKER.sub(set_aside, plain_characters(answer).replace("\0", ""))):
        cited = tuple(each for number in _PLACEHOLDER.findall(sentence) for each in markers[int(number)])
        if text := _claim_in(_PLACEHOLDER.sub("", sentence)):
            waiting.append(text)
        if cited and waiting:
            last_group = len(claims)
            claims += [Claim(each, cited) for each in waiting]
            waiting = []
        elif cited:  # a line of sources under the text
            claims[last_group:] = [Claim(each.text, each.citations + cited) for each in claims[last_group:]]
    claims += [Claim(each, claims[-1].citations if claims else ()) for each in waiting]
    return list(dict.fromkeys([each for each in claims if not each.is_yes_or_no] or claims))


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
    """The passage with this id or, unless the ids are numbers themselves, at this position from 1."""
    short = _PREFIX.sub("", citation, count=1) if _PREFIX.match(citation) else citation
    for name in (citation, short):
        if named := [each for each in passages if each.id and each.id.casefold() == name.casefold()]:
            return RetrievedPassage(named[0].id, "\n".join(each.text for each in named))  # chunks of one document
    by_position = short.isdecimal() and not any(each.id and each.id.isdecimal() for each in passages)
    return passages[int(short) - 1] if by_position and 1 <= int(short) <= len(passages) else None


def _citations_in(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> list[str]:
    """What a pair of brackets cites. Nothing if it holds ordinary words, such as [your name], or an ordinary link."""
    inside = (marker[1] or marker[3] or marker[4]).strip()
    if known := [each for each in (inside, marker[2]) if each and cited_passage(each, passages)]:
        return known[:1]
    parts = [part for each in re.split(r"[,;]", inside) if (part := each.strip())]
    if not marker[1]:  # only square brackets have other uses
        return parts
    looks_like_ids = all(" " not in _PREFIX.sub("", part) or cited_passage(part, passages) for part in parts)
    if not looks_like_ids or inside.lower() in ("sic", "x", "...") or (marker[2] and not inside.isdecimal()):
        return []
    ranges = ((part, _RANGE.fullmatch(part)) for part in parts)
    return [
        str(each) for part, ends in ranges for each in (range(int(ends[1]), int(ends[2]) + 1) if ends else ()) or [part]
    ]


def _claim_in(sentence: str) -> str | None:
    while opener := _OPENER.match(sentence):
        sentence = sentence[opener.end() :]
    words = sentence.strip(" .,;:!?")
    if not re.search(r"\w", words) or _COURTESY.fullmatch(words) or _ABSTENTION.fullmatch(words):
        return None
    return sentence.rstrip(",;")
