"""Recognises the English phrases that state nothing: openers, courtesies, lead-ins and referrals."""

import re

from eval_assets.graders.abstentions import ABSTENTION, NEXT_CLAUSE, after_abstention
from eval_assets.graders.citations import MARKER
from eval_assets.graders.sentences import STOPS, plain_answer, sentences, words_of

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


def claim_in(sentence: str) -> str | None:
    """The sentence without the words that state nothing: an opener, the name of its source, or an abstention."""
    sentence = without_openers(_CLOSING_ATTRIBUTION.sub("", sentence))
    while (rest := after_abstention(sentence.strip(STOPS))) is not None:
        sentence = without_openers(rest)
    words = sentence.strip(STOPS)
    courtesy = _COURTESY.match(words)
    is_courtesy = (
        _FIXED_COURTESY.fullmatch(words)
        or (courtesy and not NEXT_CLAUSE.search(words, courtesy.end()) and not re.search(r"\d", words))
        or ((courtesy or _ADVICE.match(words)) and not telling_words(words))
    )
    if is_courtesy or not re.search(r"\w", words):
        return None
    return sentence.rstrip(",;")


def is_yes_or_no(text: str) -> bool:
    return re.fullmatch(_YES_OR_NO, text.strip(STOPS), re.IGNORECASE) is not None


def is_fixed_phrase(text: str) -> bool:
    """Whether the whole text is a courtesy or an abstention that names no topic."""
    return bool(_FIXED_COURTESY.fullmatch(text) or ABSTENTION.fullmatch(text))


def admits_not_knowing(answer: str) -> bool:
    """Whether any part of the answer says that it does not know."""
    said = (without_openers(each).strip(STOPS) for each in sentences(MARKER.sub("", plain_answer(answer))))
    return any(after_abstention(each) is not None for each in said)


def telling_words(text: str) -> list[str]:
    """The words of an aside that are not the common ones of a courtesy, a lead-in or an abstention."""
    plain = _PLAIN_WORDS | _DENIALS if admits_not_knowing(text) else _PLAIN_WORDS
    return [each for each in words_of(_GREETING.sub("", text)) if not {each, each.removesuffix("s")} & plain]


def openers(sentence: str) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    while opener := _OPENER.match(sentence, found[-1].end() if found else 0):
        found.append(opener)
    return found


def without_openers(sentence: str) -> str:
    return sentence[found[-1].end() :] if (found := openers(sentence)) else sentence
