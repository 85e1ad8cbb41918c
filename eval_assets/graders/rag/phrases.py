"""Recognises the English phrases that state nothing: openers, courtesies, lead-ins and referrals."""

import re
from collections.abc import Sequence

from eval_assets.graders.abstentions import (
    ABSTENTION,
    NEXT_CLAUSE,
    after_abstention,
    without_names_for_sources,
    without_where_it_looked,
)
from eval_assets.graders.rag.addresses import ADDRESS
from eval_assets.graders.rag.markers import MARKER
from eval_assets.graders.rag.sentences import STOPS, plain_answer, sentences, words_of

_SOURCE = (
    r"(?:(?:the|our|this|these) )?(?:(?:[\w'-]+ ){0,3}(?:context|passages?|doc(?:ument)?s?|documentation|sources?|"
    r"polic(?:y|ies)|handbook|manual|guide|faq|articles?|page|section|terms|information)"
    r"(?: #?\d[\d.]*(?: and \d+)?| (?:you )?provided| above| available)?|[\w/-]+\.[a-z]{2,4})"
)
_ATTRIBUTION = rf"(?:according to|based on|(?:as )?per|as (?:stated|described|noted|mentioned) in)(?: {_SOURCE})?"
_SHORT_REPLY = r",? (?:i|you|we|it|they|there) (?:ca|can|is|are|do|does|did|will|wo|may|should|has|have)"
_YES_OR_NO = (
    rf"(?:yes|yep|yeah|sure|certainly|of course|absolutely|definitely)(?:{_SHORT_REPLY})?|"
    rf"(?:no|nope)(?:{_SHORT_REPLY}(?: ?not|n't))?"
)
"""A yes or no, alone or as in `Yes, you can`."""
_DECORATION = r"(?:(?![\U0001f44d\U0001f44e\U0001f534\U0001f6ab])[\U0001f300-\U0001f6ff]\ufe0f?)+"
"""Emoji, other than the thumbs, red light and prohibition sign that mean yes or no."""
_OPENER = re.compile(
    rf"(?:(?P<yes_or_no>{_YES_OR_NO})(?:[,:]| -| ?\u2014)|(?:(?:i'm |i am )?sorry|i apologi[sz]e)(?:,|(?= but | i ))|"
    r"(?:also|additionally|in (?:short|summary)|(?:please )?note|(?:short )?answer|summary|important)[,:]|"
    rf"(?:tl;dr|hmm+|well)[,:]|{_DECORATION}|"
    r"(?:unfortunately|sadly|however|but|and|so(?= i\b| please)|i'm afraid),?|(?:please note|keep in mind) that|"
    rf"{_ATTRIBUTION}[,:]|{_SOURCE} (?:says?|states?) that)(?: +|(?<=\u2014)|(?<=:)\Z)",
    re.IGNORECASE,
)
"""Words that open a sentence and are no part of its claim."""
_CLOSING_ATTRIBUTION = re.compile(rf", {_ATTRIBUTION}(?=[.!]?\Z)", re.IGNORECASE)

_FOR_MORE = r"for (?:more |further |full |the )?(?:details|information|info|help|assistance)"
_ASK = (
    r"(?:please |you (?:(?:may|might) (?:want|wish|need) to|can|could|should) |(?:it is |it's )?best to |"
    r"(?:i|we)(?: would|'d)? (?:recommend|suggest) (?:(?:that )?you )?)?(?:try )?"
    r"(?:contact(?:ing)?|(?:ask(?:ing)?|[ei]nquir(?:e|ing))(?: at| with)?|"
    r"check(?:ing)?(?: with| at|(?= (?:the|our) (?-i:[a-z]+ )?website[.!]?\Z))|"
    r"reach(?:ing)? out to|consult(?:ing)?(?: with)?|"
    r"(?:speak|talk)(?:ing)? (?:to|with)|get(?:ting)? in touch with|(?:call|ring|e-?mail)(?:ing)?|phon(?:e|ing)|"
    r"(?:open|rais|log)(?:e|g?ing)? a ticket with)"
)
_REFERRAL = rf"{_ASK} (?:us|(?:our |the )?(?:customer )?(?:support|service|help ?desk)(?: team)?)(?: directly)?"
_NAMING_WORD = r"(?!(?:for|to|about|at|on|in|by|with|before|after|and|or|who|is|are|as|if|(?-i:it)|free)\b)[^\W\d]+"
_SOMEONE = (
    rf"(?:(?:your|our|the|an?) (?:(?-i:(?=[a-z])){_NAMING_WORD}[ -])?)?{_NAMING_WORD}(?:[ -]{_NAMING_WORD})?"
    r"(?:(?<=support) team|(?<=technical) support)?"
)
"""Up to two words after any adjective, as in `a qualified heating engineer`. A longer name could be invented."""
_ONE_OF = r"(?:(?:a member|one) of |(?:someone|(?:a member of |the |our )?staff) (?:at|in|from) )?"
_PURPOSE = (
    rf"(?:{_FOR_MORE}|for (?:an? |the )?(?:current |accurate |exact )?(?:advice|guidance|quote|prices?|pricing|answer)|"
    r"(?:about|for|with) (?:this|that)(?: question| information)?|to (?:confirm|find out|be sure))"
)
_WHOM_TO_ASK = re.compile(
    rf"\b(?:{_PURPOSE},? )?{_ASK} {_ONE_OF}{_SOMEONE}(?: or {_SOMEONE})?(?: directly| on site)?"
    rf"(?: {_PURPOSE})?[.!]?\Z|"
    rf"\b(?=your |our |the ){_SOMEONE} (?:can|(?:may|will|should) be able to) (?:help|advise|tell)(?: you)?"
    rf"(?: {_PURPOSE})?[.!]?\Z",
    re.IGNORECASE,
)
"""A referral that only names someone, as `Please contact your installer.` does. Other words could state something."""
_CONTACT = re.compile(r"(?P<lead> (?:on|at|via))? (?P<value>[(+]?\d[\d ()-]{6,20}\d|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+)")
_POINTER = (
    r"(?:please |you can )?(?:see|visit|refer to|(?:read|learn|find(?: out)?) more(?: information| details)?"
    r"(?: at| in| on)?)(?: the| our)?"
)
"""The words before a citation that only points to its passage, as in `For more details, see [Returns](url).`"""

_SIGN_OFF = "happy [a-z]+ing|take care|good luck|safe travels|see you soon|all the best|best wishes|cheers"
_FIXED_COURTESY = re.compile(
    r"(?:hi|hello|dear|hey)(?: \w+)?|(?:thanks|thank you)(?: for asking)?|(?:good|great) question|"
    r"(?:i'm |i am |we're |we are )?sorry(?: (?:to hear that|about that|for the \w+))?|"
    r"i apologi[sz]e|(?:i )?hope (?:this|that) helps|(?:i'm |i am )?(?:happy|glad|here) to help|"
    r"(?:best |kind )?regards|good (?:morning|afternoon|evening)|you're welcome|"
    r"i understand(?: your (?:concern|frustration))?|enjoy your (?:day|visit|stay|trip)|"
    rf"{_SIGN_OFF}|"
    rf"(?:{_FOR_MORE},? )?(?:{_REFERRAL}|{_POINTER})(?: +{_FOR_MORE})?|have a \w+ day|sources?: (?:none|n/a)|"
    r"here(?:'s| is| are) (?:what i found|the (?:steps|details)|how(?: it works)?)|sources?|references?",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"(?:(?:if|should) you (?:have|need|want|would|'d)\b[^,]*, |if you'd [^,]*, )?(?:please |just )?"
    r"(?:let (?:me|us) know|feel free to|(?:do not|don't) hesitate to|(?:i'm|i am|i'd be|i would be) (?:happy|glad) to|"
    r"i can help)\b|(?:thanks|thank you) for|is there anything|can i help|would you like|do you (?:want|need)|"
    r"(?:i )?hope (?:this|that)|(?:here|below)(?:'s| is| are)\b|that's a \w+ question|"
    r"(?:best|kind|warm) regards|"
    r"(?:they|it|the (?:\w+ )?(?:context|documents?|passages?)) only (?:covers?|discuss(?:es)?|mentions?|describes?)",
    re.IGNORECASE,
)
"""The opening of a thanks, an offer or a lead-in. The words that follow are the answer's own, so it is an aside."""
_ADVICE_OR_REQUEST = re.compile(
    rf"(?:(?:for|if) [^,]+, )?(?:{_REFERRAL}|"
    r"you (?:may|might|could) (?:want|wish|need) to|i(?: would|'d)? (?:recommend|suggest))|"
    r"(?:can|could|would) you|does (?:that|this) (?:answer|help)",
    re.IGNORECASE,
)
"""The opening of a sentence that is a courtesy if all its words are plain ones."""

_PLAIN_WORDS = frozenset(
    """
    a able about above access according accurate additional additionally address advice afraid afternoon also am an and
    answer any anything apologise apologize appear are article as ask asking assist assistance available base based be
    below best breakdown brief but by can certain chapter check checking citation cited clarification clarify concern
    confirm consult consulting contact contacting contain context could cover covered customer d day definitive
    department describe described desk detail determine determined did directly discuss do doc document documentation
    does dr else enjoy enough evening exactly excerpt explain explicitly faq feature find follow following footnote for
    found from frustration full further get give given glad go good great guide handbook happy have hear hello help here
    hesitate hey hi hmm hope how however i idea if important in include included inconvenience indicate info information
    insufficient into is it item just keep key kind know knowledge learn let like list listed ll locate look m main
    manual material may me mention mentioned might mind more morning my need nice note noted of on only option or other
    our out outside overview p page passage per period please point policy pp process provide provided question quick re
    reach reaching read recommend ref refer reference regard regarding related relevant rephrase result retrieved s
    sadly say scope search section see seem service shared short should so something sorry source specific specifically
    specified specify start starting state stated step suggest summary support team tell term text thank that the their
    there these they this through time tl to topic understand unfortunately up us used visit walk want warm was we
    website welcome well were what when where whether which who why wiki window wish with wonderful work would you your
    """.split()  # noqa: SIM905
)
"""The words of courtesies, lead-ins and abstentions. Any other word in an aside may bring in a fact."""
_DENIALS = frozenset("no not nothing none cannot t don doesn didn couldn isn aren wasn unable unsure sure".split())  # noqa: SIM905
_GREETING = re.compile(
    r"\A(?i:hi|hello|dear|hey) [A-Z]\w+\b|(?i:feel free|do(?: not|n't) hesitate|enjoy your (?:stay|trip))"
    r"|(?<=about that) one\b"
    rf"|\A(?i:{_SIGN_OFF})\W*\Z"
)


def claim_in(sentence: str, *, answer_abstains: bool = False) -> str | None:
    """The sentence without the words that state nothing: an opener, the name of its source, or an abstention.

    None if nothing is left. `Ask your manager` is a claim, except in an answer that admits that it does not know.
    """
    sentence = without_openers(_CLOSING_ATTRIBUTION.sub("", sentence))
    while (rest := after_abstention(sentence.strip(STOPS))) is not None:
        sentence = without_openers(rest)
    words = sentence.strip(STOPS)
    if re.search(rf"\bmore\b|{_FOR_MORE}", words, re.IGNORECASE):  # A bare `Visit shop.com` may be the answer.
        words = ADDRESS.sub("", words).strip(STOPS)
    courtesy = _COURTESY.match(words)
    is_courtesy = (
        _FIXED_COURTESY.fullmatch(words)
        or (courtesy and not NEXT_CLAUSE.search(words, courtesy.end()) and not re.search(r"\d", words))
        or ((courtesy or _ADVICE_OR_REQUEST.match(words)) and not telling_words(words))
        or (answer_abstains and _WHOM_TO_ASK.fullmatch(words))
    )
    if is_courtesy or not re.search(r"\w", words):
        return None
    return sentence.rstrip(",;")


def is_yes_or_no(text: str) -> bool:
    return re.fullmatch(_YES_OR_NO, text.strip(STOPS), re.IGNORECASE) is not None


def is_firm_yes_or_no(text: str) -> bool:
    """`Sure!` alone may only take up the question, but `Sure you can!` answers it."""
    return is_yes_or_no(text) and text.strip(STOPS).lower() not in ("sure", "certainly", "of course")


def is_fixed_phrase(text: str) -> bool:
    """Whether the whole text is a courtesy or an abstention that names no topic."""
    return bool(_FIXED_COURTESY.fullmatch(text) or ABSTENTION.fullmatch(text))


def admits_not_knowing(answer: str) -> bool:
    """Whether any part of the answer says that it does not know."""
    said = (without_openers(each).strip(STOPS) for each in sentences(MARKER.sub("", plain_answer(answer))))
    return any(after_abstention(each) is not None for each in said)


def telling_words(text: str) -> list[str]:
    """The words of an aside that are not the common ones of a courtesy, a lead-in or an abstention."""
    plain = _PLAIN_WORDS
    if admits_not_knowing(text):
        text, plain = without_names_for_sources(text), plain | _DENIALS
    return [each for each in words_of(_GREETING.sub("", text)) if not {each, each.removesuffix("s")} & plain]


def without_directions(aside: str) -> str:
    """An aside without the place where an abstention looked, and without the advice on whom to ask."""
    if admits_not_knowing(aside):
        return without_where_it_looked(_WHOM_TO_ASK.sub("", aside))
    return "" if _WHOM_TO_ASK.match(aside) else aside


def without_known_contacts(answer: str, passages: Sequence[str]) -> str:
    """The answer, in which advice on whom to ask has lost any phone number or e-mail address that a passage gives."""
    known = {"".join(words_of(found["value"])) for text in passages for found in _CONTACT.finditer(f" {text}")}

    def unless_invented(found: re.Match[str]) -> str:
        if "".join(words_of(found["value"])) not in known:
            return found[0]
        return "" if found["lead"] else " us"

    for sentence in sentences(answer) if known else ():
        if _WHOM_TO_ASK.search(shorter := _CONTACT.sub(unless_invented, sentence)):
            answer = answer.replace(sentence, shorter)
    return answer


def openers(sentence: str) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    while opener := _OPENER.match(sentence, found[-1].end() if found else 0):
        if opener["yes_or_no"] and is_yes_or_no(sentence[opener.start() :]):  # `Yes, you can.` stays whole.
            break
        found.append(opener)
    return found


def without_openers(sentence: str) -> str:
    return sentence[found[-1].end() :] if (found := openers(sentence)) else sentence
