"""Splits an answer into the claims that it makes, each with the passages that it cites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from eval_assets.graders.abstentions import ABSTENTION, NEXT_CLAUSE, after_abstention
from eval_assets.graders.citations import ADDRESS, MARKER, citations_in, cited_passage, with_plain_citations
from eval_assets.graders.passages import LOCATOR, RetrievedPassage
from eval_assets.graders.source_lists import with_sources_marked
from eval_assets.support.equality import plain_characters, without_emphasis

_PLACEHOLDER = re.compile(r" ?\0(\d+)\0")
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|[ap]\.m|vs|approx|Mrs?|Ms|Dr|St|Prof|Inc|[A-Z])\.\Z")
_SENTENCE_END = re.compile(r"(?:[.!?][\"')]*(?=\s|\0|\Z)|[。;])(?: ?\0\d+\0[.,]?)*|\n|,(?= (?:but|however)\b)")
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,2}[.)]|#+)[ \t]+", re.MULTILINE)
_HEADING = re.compile(
    r"^[ \t]*(?:#+ (?P<heading>.+)|(?:(?:[-*•]|\d{1,2}[.)]) )?(?P<label>\*\*[^*\n]+(?:\*\*:|:\*\*)|[^\n:]+:)|"
    r"(?P<bold>\*\*[^*\n]+[^*\n.!]\*\*)|(?P<columns>\|.+)(?=\n[ |:]*-[ |:-]+$))[ \t]*$",
    re.MULTILINE,
)
_STATES = re.compile(r"\d|[.!;] |\b(?:is|are|was|were|has|have|can|will|may|must|yes)\b", re.IGNORECASE)
_LIST_OF_FRAGMENTS = re.compile(
    r"^([^\n:]{1,200}:[*_]*)\n+((?:[ \t]*(?:[-*•]|\d{1,2}[.)]) .+(?:\n|\Z))+)", re.MULTILINE
)
_LONGEST_FRAGMENT = 3
_BEFORE_A_SOURCE = re.compile(r"(?:see|visit|refer to|according to|\b(?:in|at|per))(?: the| our)? \Z", re.IGNORECASE)
_CITING_WORDS = re.compile(
    rf"{LOCATOR}|(?<![a-z])(?:sources?|doc(?:ument)?|passage|ref|id|context|link|here|(?:read|learn) more)(?![a-z])|\^\w\b",
    re.IGNORECASE,
)
_TABLE_ROW = re.compile(r"^[ \t]*\|(.+)\|[ \t]*$", re.MULTILINE)
NEGATION = re.compile(r"\b(?:no|not|non|never|cannot|none|nothing|without|neither|nor)\b|n't\b", re.IGNORECASE)
_SOURCE = (
    r"(?:(?:the|our|this|these) )?(?:(?:[\w'-]+ ){0,3}(?:context|passages?|doc(?:ument)?s?|documentation|sources?|"
    r"polic(?:y|ies)|handbook|manual|guide|faq|articles?|page|section|terms|information)"
    r"(?: #?\d[\d.]*(?: and \d+)?| (?:you )?provided| above| available)?|[\w/-]+\.[a-z]{2,4})"
)
_ATTRIBUTION = rf"(?:according to|based on|(?:as )?per|as (?:stated|described|noted|mentioned) in)(?: {_SOURCE})?"
_YES_OR_NO = r"yes|no|sure|certainly|of course|absolutely"
_OPENER = re.compile(
    rf"(?:(?P<yes_or_no>{_YES_OR_NO})(?:[,:]| -| ?\u2014)|(?:(?:i'm |i am )?sorry|i apologi[sz]e)(?:,|(?= but | i ))|"
    r"(?:also|additionally|in (?:short|summary)|(?:please )?note|(?:short )?answer|summary|important)[,:]|"
    r"(?:unfortunately|sadly|however|but|and|so(?= i\b| please)|i'm afraid),?|(?:please note|keep in mind) that|"
    rf"{_ATTRIBUTION}[,:]|{_SOURCE} (?:says?|states?) that)(?: +|(?<=\u2014)|(?<=:)\Z)",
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
    r"i apologi[sz]e|(?:i )?hope (?:this|that) helps|(?:i'm |i am )?(?:happy|glad) to help|(?:best |kind )?regards|"
    rf"(?:{_FOR_MORE},? )?(?:{_REFERRAL}|{_POINTER})(?: +{_FOR_MORE})?|have a \w+ day|sources?: (?:none|n/a)|"
    r"here(?:'s| is| are) (?:what i found|the (?:steps|details)|how(?: it works)?)|sources?|references?",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"(?:(?:if|should) you (?:have|need|want|would|'d)\b[^,]*, |if you'd [^,]*, )?(?:please |just )?"
    r"(?:let (?:me|us) know|feel free to|(?:do not|don't) hesitate to|(?:i'm|i am|i'd be|i would be) (?:happy|glad) to|"
    r"i can help)\b|(?:thanks|thank you) for|is there anything|can i help|would you like|do you (?:want|need)|"
    r"(?:i )?hope (?:this|that)|(?:here|below)(?:'s| is| are)\b|that's a \w+ question|"
    r"(?:they|it|the (?:\w+ )?(?:context|documents?|passages?)) only (?:covers?|discuss(?:es)?|mentions?|describes?)",
    re.IGNORECASE,
)
"""The opening of a thanks, an offer or a lead-in. The words that follow are the answer's own, so it is an aside."""
_ADVICE = re.compile(
    rf"(?:(?:for|if) [^,]+, )?(?:{_REFERRAL}|you (?:may|might|could) (?:want|wish|need) to|i(?: would|'d)? (?:recommend|suggest))",
    re.IGNORECASE,
)
_PLAIN_WORDS = frozenset(
    """a about above according accurate additional additionally address advice afraid also am an and answer any anything
    apologise apologize appear are article as ask asking assist assistance available based be below best breakdown brief
    but by can certain chapter check checking clarification clarify citation cited confirm consult consulting contact
    contacting contain context could cover covered customer d day definitive describe described desk detail determine
    did directly discuss do doc document documentation does else enough exactly excerpt explain explicitly faq feature
    find follow following footnote for found from full further get give given glad go good great guide handbook happy
    have hear hello help here hesitate hey hi hope how however i idea if important in inconvenience include included
    indicate info information insufficient is it item just keep key kind know knowledge base learn let like list listed ll
    locate look m main manual material may me mention mentioned might mind more my need nice note noted of on only
    option or other our out overview p page passage per please point policy pp process provide provided question quick
    re reach reaching read recommend ref refer reference regard regarding related relevant retrieved s sadly say section
    see seem service shared short should so something sorry source specific specifically specified specify start
    starting state stated step suggest summary support team tell term text thank that the their there these they this
    through to topic unfortunately up us used visit walk want was we website were what when where whether which who why
    wish with work would you your able access time window period""".split()  # noqa: SIM905
)
"""The words of courtesies, lead-ins and abstentions. Any other word in an aside may bring in a fact."""
_DENIALS = frozenset("no not nothing none cannot t don doesn didn couldn isn aren wasn unable unsure sure".split())  # noqa: SIM905
_GREETING = re.compile(r"\A(?i:hi|hello|dear|hey) [A-Z]\w+\b|(?i:feel free|do(?: not|n't) hesitate)")
_WORD = re.compile(r"[^\W_]+")
_WORD_FOLLOWS = re.compile(r" +[a-z]")
_STOPS = " .,;:!?"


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
    unclaimed: str = field(default="", compare=False)
    """For an aside, its text without the words that a claim already holds."""

    @property
    def is_yes_or_no(self) -> bool:
        return re.fullmatch(_YES_OR_NO, self.text.strip(_STOPS), re.IGNORECASE) is not None


def claims_of(answer: str, passages: Sequence[RetrievedPassage], *, by_citation: bool = False) -> list[Claim]:
    """A claim for each sentence or item of a list, except for headings, courtesies and abstentions.

    With `by_citation`, each clause that has a citation of its own is a claim.
    """
    markers: list[list[str]] = []

    def set_aside(marker: re.Match[str]) -> str:
        if not (cited := citations_in(marker, passages)):
            return marker[1] if marker[2] else marker[0]
        markers.append(cited)
        words = marker[1] if _is_running_text(marker, passages) else ""
        return f"{words}\0{len(markers) - 1}\0"

    claims: list[Claim] = []
    waiting: list[str] = []
    last_group = 0
    marked = with_sources_marked(_plain(answer), passages, for_citations=by_citation)
    marked = _LIST_OF_FRAGMENTS.sub(_with_lead_in, MARKER.sub(set_aside, marked))
    parts = sentences(_TABLE_ROW.sub(_row_as_text, _HEADING.sub(_unless_a_topic, marked)))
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
    claims = [each for each in claims if not each.is_yes_or_no] or [
        each for each in claims if each.text.strip(_STOPS).lower() in ("yes", "no")
    ]
    if by_citation:  # a source is invented even where no claim rests on it
        unused = set(chain.from_iterable(markers)).difference(*(each.citations for each in claims))
        claims += [Claim(f"[{each}]", (each,), -1) for each in sorted(unused) if not cited_passage(each, passages)]
    return list(dict.fromkeys(claims))


def asides_of(answer: str, passages: Sequence[RetrievedPassage], claims: Sequence[Claim]) -> list[Claim]:
    """Each yes or no, and each sentence with words that are in none of the claims, unless those are a fixed phrase.

    This reads the answer afresh, and does not ask why a word was left out. So whatever `claims_of` takes for a
    courtesy, a heading or a source is still checked. Only addresses and the names of retrieved passages are left out.
    """
    # An item of a list is claimed together with its lead-in.
    texts = [ADDRESS.sub("", each.text) for each in claims]
    claimed = {tuple(_words(part)) for each in texts for part in (each, *each.split(": ", 1))}
    longest_first = sorted({tuple(_words(each)) for each in texts}, key=lambda words: (-len(words), words))
    text = MARKER.sub(lambda marker: _own_words(marker, passages), _plain(answer))
    asides: list[Claim] = []
    for sentence in sentences(ADDRESS.sub("", text)):
        if tuple(_words(sentence)) in claimed or _only_names_sources(sentence, passages):
            continue
        said = [opener["yes_or_no"] for opener in _openers(sentence) if opener["yes_or_no"]]
        rest = _without_openers(sentence).strip(_STOPS)
        said += [rest] if Claim(rest).is_yes_or_no else []
        asides += [Claim(f"{each}.", is_aside=True) for each in said]
        unclaimed = sentence
        for words in chain((tuple(_words(each)) for each in dict.fromkeys(said)), longest_first):
            unclaimed = _without(words, unclaimed)
        is_fixed = unclaimed != sentence or _FIXED_COURTESY.fullmatch(rest) or ABSTENTION.fullmatch(rest) or not rest
        if _words(unclaimed) and (not is_fixed or telling_words(unclaimed)):
            asides.append(Claim(sentence, is_aside=True, unclaimed=unclaimed))
    return list(dict.fromkeys(asides))


def telling_words(text: str) -> list[str]:
    """The words of an aside that are not the common ones of a courtesy, a lead-in or an abstention."""
    plain = _PLAIN_WORDS | _DENIALS if admits_not_knowing(text) else _PLAIN_WORDS
    return [each for each in _words(_GREETING.sub("", text)) if not {each, each.removesuffix("s")} & plain]


def _plain(answer: str) -> str:
    lines = plain_characters(answer).replace("\0", "").split("\n")
    return with_plain_citations("\n".join(" ".join(each.split()) for each in lines))


def _words(text: str) -> list[str]:
    return [each.casefold() for each in _WORD.findall(text)]


def _without(words: Sequence[str], sentence: str) -> str:
    """The sentence without the words, if it has them all in that order. The last such run is taken."""
    left = list(words)
    spans = []
    for word in reversed(list(_WORD.finditer(sentence))) if left and left[0] in sentence.casefold() else ():
        if left and word[0].casefold() == left[-1]:
            left.pop()
            spans.append(word.span())
    for start, end in () if left else spans:
        sentence = sentence[:start] + sentence[end:]
    return sentence


def _own_words(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> str:
    """What is left of a pair of brackets without its address, and without the names and numbers of its sources."""
    if not (citations := citations_in(marker, passages)) or _is_running_text(marker, passages):
        return marker[1] if marker[2] else marker[0]
    words = marker[1] if marker[2] else ADDRESS.sub("", marker[0])
    for name in filter(lambda each: cited_passage(each, passages), citations):
        words = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "", words)
    words = _CITING_WORDS.sub("", words)
    # The number in `within [45] days` is part of the sentence.
    if not re.search(r"[^\W\d_]|[$€£%]|\d{4}", words) and not _WORD_FOLLOWS.match(marker.string, marker.end()):
        return ""
    return f" ({' '.join(left)})" if (left := _WORD.findall(words)) else ""


def _is_running_text(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> bool:
    """Whether a link's words belong to their sentence, as in `You can return [helmets](url).`"""
    before = marker.string[max(marker.start() - 20, 0) : marker.start()]
    if not marker[2] or not re.search(r"[^\W\d]|\$", _CITING_WORDS.sub("", marker[1])):
        return False
    if _WORD_FOLLOWS.match(marker.string, marker.end()):
        return not _BEFORE_A_SOURCE.search(before)
    is_name = cited_passage(marker[1], passages) or ADDRESS.fullmatch(marker[1]) or _BEFORE_A_SOURCE.search(before)
    return not is_name and re.search(r"\w \Z", before) is not None


def _with_lead_in(listed: re.Match[str]) -> str:
    """An item such as `Helmets` states nothing alone, so it is read with its lead-in: `You can return: Helmets`."""
    lead_in = _BULLET.sub("", without_emphasis(listed[1]))
    if _claim_in(lead_in) is None:
        return listed[0]
    items = [_BULLET.sub("", each) for each in listed[2].splitlines()]
    is_short = [len(_PLACEHOLDER.sub("", each).split()) <= _LONGEST_FRAGMENT for each in items]
    lines = [f"{lead_in} {each}" if short else each for each, short in zip(items, is_short, strict=True)]
    return "\n- ".join([*([""] if all(is_short) else [listed[1]]), *lines]) + "\n"


def _only_names_sources(sentence: str, passages: Sequence[RetrievedPassage]) -> bool:
    listed = re.sub(r"\A(?:sources?|references?):(?: none| n/a)?", "", sentence, flags=re.IGNORECASE)
    return any(
        all(cited_passage(name, passages) for each in names if (name := each.strip(_STOPS + '"()<>-')))
        for names in ([listed], listed.split(","))
    )


def _unless_a_topic(heading: re.Match[str]) -> str:
    """Nothing for a line that only says what follows, such as `## Returns`. `## Returns are free` is a claim."""
    text = without_emphasis(heading[heading.lastgroup or 0])
    states = (_STATES.search(text) and not text.endswith("?")) or NEGATION.search(text)
    return heading[0] if states or "\0" in text else ""


def _row_as_text(row: re.Match[str]) -> str:
    first, *others = (each.strip() for each in row[1].split("|"))
    return f"{first}: {', '.join(others)}" if others else first


def abstains(answer: str) -> bool:
    """Whether the answer says that it does not know, and claims nothing."""
    return admits_not_knowing(answer) and not claims_of(answer, [])


def admits_not_knowing(answer: str) -> bool:
    """Whether any part of the answer says that it does not know."""
    said = (_without_openers(each).strip(_STOPS) for each in sentences(MARKER.sub("", _plain(answer))))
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


def _openers(sentence: str) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    while opener := _OPENER.match(sentence, found[-1].end() if found else 0):
        found.append(opener)
    return found


def _without_openers(sentence: str) -> str:
    return sentence[found[-1].end() :] if (found := _openers(sentence)) else sentence


def _claim_in(sentence: str) -> str | None:
    """The sentence without the words that state nothing: an opener, the name of its source, or an abstention."""
    sentence = _without_openers(_CLOSING_ATTRIBUTION.sub("", sentence))
    while (rest := after_abstention(sentence.strip(_STOPS))) is not None:
        sentence = _without_openers(rest)
    words = sentence.strip(_STOPS)
    courtesy = _COURTESY.match(words)
    is_courtesy = (
        _FIXED_COURTESY.fullmatch(words)
        or (courtesy and not NEXT_CLAUSE.search(words, courtesy.end()) and not re.search(r"\d", words))
        or ((courtesy or _ADVICE.match(words)) and not telling_words(words))
    )
    if is_courtesy or not re.search(r"\w", words):
        return None
    return sentence.rstrip(",;")
