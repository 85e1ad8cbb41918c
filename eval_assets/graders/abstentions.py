"""Recognises the English ways of saying "I don't know", and tells where such a statement ends."""

import re

_SOURCES = (
    r"(?:context|passages?|documents?|documentation|docs|sources?|articles?|results?|knowledge base|handbooks?|"
    r"manuals?|wiki|faqs?|excerpts?|leaflets?|guides?|guidance|guidelines|brochures?|booklets?|fact ?sheets?|notes|"
    r"snippets?|chunks?|extracts?|references)"
)
_THE = r"(?:the|these|this|our|my|your)"
_CANNOT = (
    r"(?: (?:really |still |just )?(?:do not|don't|cannot|can not|can't|could not|couldn't|did not|didn't)|"
    r"(?: am|'m| are|'re| was| were) (?:not able|unable) to| (?:wasn't|weren't) able to)"
)
_NO_NOUN_FOLLOWS = (
    r"(?! (?:desk|cent(?:re|er)|point|board|office|kiosk|booth|sign|screen|panel|pack|sheet|session|evening|line|"
    r"counter|hut|station|service|officer|phone|machine|key)s?\b)"
)
"""`There is no information desk` states a fact."""
_INFORMATION = rf"(?:information|idea|details|answer){_NO_NOUN_FOLLOWS}"
ABSTENTION = re.compile(
    rf"\b(?:(?:i|we){_CANNOT} (?:know|find|locate|answer|say|tell(?: you)?|determine|confirm|decide|"
    rf"be (?:sure|certain)|have (?:\w+ ){{0,2}}{_INFORMATION})|i{_CANNOT} (?:help|assist)(?: you)?|"
    rf"i{_CANNOT} (?:calculate|compute|solve|(?:work|figure) out|price|quote|retrieve|fetch|look up)|"
    rf"i(?: am|'m) (?:not (?:\w+ly )?(?:sure|certain)|unsure)|i (?:have|found) no (?:\w+ )?{_INFORMATION}|"
    rf"{_THE} (?:\w+ )?{_SOURCES}(?: provided| given)? (?:(?:do|does|did)(?: not|n't) (?:\w+ly )?"
    r"(?:say|mention|contain|cover|specify|provide|state|answer|address|include(?= (?:\w+ )?information))|"
    rf"(?:says?|contains?|mentions?) nothing|(?:is|are) silent|(?:contains?|has|have|gives?) no {_INFORMATION})|"
    rf"{_THE} (?:\w+ ){{1,2}}(?:do|does)(?: not|n't) say\Z|"
    rf"(?:nothing in|none of) the (?:\w+ )?{_SOURCES} (?:says?|mentions?|covers?|answers?)|"
    rf"no (?:\w+ )?(?:{_SOURCES}|information|answer|matches) (?:(?:was|were|could be) )?(?:found|retrieved)|"
    rf"(?:there is |there's )?(?:no|not enough|insufficient) (?:information|mention){_NO_NOUN_FOLLOWS}"
    r"(?: is)?(?: available)?|"
    r"(?:it is|it's) (?:unclear|not clear|(?:impossible|not possible|hard) to (?:say|tell|know|determine)))\b",
    re.IGNORECASE,
)
"""The words that open an abstention. What it is about may follow them."""

_TOPIC = (
    r"(?:that|this|it|(?:the|this|that|your) (?:[a-z'-]+ )?[a-z-]+(?: (?:of|for|to) (?:the |this |your )?[a-z-]+)?)"
)
_MATERIAL = rf"{_THE} (?:[\w']+ )?(?:{_SOURCES}|information|texts?|materials?)"
_AT_HAND = r"(?: (?:you |i )?(?:provided|given|available|shared|have(?: access to)?))?"
_SUBJECT = r"(?:(?!(?:is|are|was|were|but|so) )[a-z'-]+ ){1,12}"
_NOT_IN_THE_SOURCES = re.compile(
    rf"(?:{_TOPIC}(?:(?: (?:is|are|was|were)|'s) not| (?:is|are|was|were)n't) "
    r"(?:\w+ly )?(?:mentioned|covered|stated|specified|given|provided|addressed|found|available|included|listed) "
    rf"(?:in|by) {_MATERIAL}{_AT_HAND}|"
    rf"{_SUBJECT}(?:(?:is|are)(?: not|n't) (?:mentioned|specified|stated)\Z|"
    rf"(?:cannot|can't|could not|couldn't) be determined(?: from {_MATERIAL}{_AT_HAND})?\Z)|"
    rf"no information (?:about|on|regarding) {_SUBJECT}(?:is|was) (?:available|provided|given|found)\Z|"
    rf"{_SUBJECT}(?:is|are|was|were)(?: not|n't) (?:\w+ly )?"
    r"(?:mentioned|specified|addressed|discussed) "
    rf"(?:anywhere )?in {_MATERIAL}{_AT_HAND}|"
    rf"(?:that|this|it)(?: is|'s) (?:outside|beyond) the scope of {_MATERIAL}{_AT_HAND}|"
    rf"(?:nothing in|none of) {_MATERIAL} (?:address|discuss|contain|specif|provide)\w*|"
    rf"{_MATERIAL}{_AT_HAND} (?:do|does|did)(?: not|n't) "
    r"(?:\w+ly |(?:seem|appear) to )?(?:say|mention|contain|cover|specify|provide|state|answer|address|include|discuss|"
    r"indicate|list|describe|explain|have|give|show|detail|define|tell)|"
    rf"(?:i|we){_CANNOT} (?:see|(?:provide|give)(?: you)?(?= (?:\w+ ){{0,2}}{_INFORMATION})|"
    rf"have access to (?:\w+ )?{_INFORMATION}|discuss|comment|advise|speak to|disclose)|"
    rf"(?:there is|there's) (?:nothing in {_MATERIAL}|no \w+ (?:information|mention){_NO_NOUN_FOLLOWS})|"
    rf"(?:that|this|it)(?: is|'s) not something {_THE} (?:\w+ )?{_SOURCES} (?:cover|mention|say)s?|"
    r"(?:(?:the|this|that|your) question|that|this) (?:cannot|can't|could not|couldn't) be (?:answered|determined)|"
    rf"not (?:found|mentioned|covered|specified|stated) in {_MATERIAL}{_AT_HAND}|"
    r"(?:unable to|not able to|cannot|can't|could not|couldn't) (?:determine|answer|tell|say|find(?! (?:your|my)\b))|"
    r"(?:don't know|not sure|no idea)\Z|"
    r"(?:there is |there's )?(?:not enough|insufficient) context|(?:(?:the|this) question is )?unanswerable)\b",
    re.IGNORECASE,
)
"""Further openings, for answers from passages. As a final answer, "The price is not mentioned" may be the choice."""

_ANY_DOCUMENT = (
    rf"(?!your (?:\w+ )?(?:policy|contract|ticket)){_THE} (?:(?:provided|given|available|retrieved|supplied) )?"
    r"(?!(?:\w+ )?(?:warranty|guarantee|insurance|plan|price|fee|cost|package|subscription)s?\b)"
    rf"[a-z'-]+(?: [a-z-]+)??{_AT_HAND}"
)
"""Any noun may name the documents, except one for what a customer buys: `not covered in the warranty` is a fact."""
_NOT_IN_ANY_DOCUMENT = re.compile(
    r"(?:(?:(?:that|this)(?: information| question| topic)?|it)(?:(?: is|'s) not| isn't) (?:\w+ly )?"
    rf"(?:covered|mentioned|stated|specified|addressed|discussed) (?:anywhere )?in {_ANY_DOCUMENT}(?=[,.;!]|\Z)|"
    rf"(?:that|this|it)(?: information)?(?:(?: is|'s) not| isn't) in {_MATERIAL}{_AT_HAND}(?=[,.;!]|\Z)|"
    r"(?:the|our) (?:terms|polic(?:y|ies)|rules|regulations) (?:do|does)(?: not|n't) (?:mention|say|specify|state)\b|"
    rf"{_ANY_DOCUMENT} (?:do|does|did)(?: not|n't) (?:\w+ly )?"
    r"(?:(?:say|mention|specify|state)(?: this| that| it)?(?=[,.;!]|\Z)|"
    r"(?:contain|include|provide|give|have) (?:this|that) information\b))",
    re.IGNORECASE,
)
"""Openings that are abstentions whatever the documents are called, as in `The regulations do not say`."""

_ASKS = r"(?:whether|if|what|which|who|when|where|why|how)\b"
NEXT_CLAUSE = re.compile(
    r"(?:[,;:(\u2013\u2014…]|\.\.+| -|--|(?<=\bit)-)[ -]*(?!(?<=\d[,:])\d)|"
    r" (?:but|so|yet|(?:al)?though|however|because|since|therefore|thus|hence|while|whereas|except|other than|beyond|"
    r"besides|apart from|aside from|despite|(?<!the )given|meaning|only|just|instead|still|anyway|nevertheless|"
    rf"plus|then|as(?! to\b| of\b)|which(?= (?:is|are|means)\b)|"
    rf"(?:and|&)(?! {_ASKS}| (?:an? |the )?[\w'-]+(?: (?:{_SOURCES}|terms|policies|rules))?\Z)) ",
    re.IGNORECASE,
)
"""What joins a further statement to a sentence."""

_QUESTION = re.compile(
    r"(?: (?:for sure|for certain|exactly|any|anything|information|details|about|on|as to|to (?:say|tell|determine)))* "
    + _ASKS,
    re.IGNORECASE,
)
_STATEMENT = re.compile(
    r"\b(?:is|are|was|were|has|have|can|will|may|must|should|would|we|they|"
    r"you(?= (?!provided|gave|shared|asked)\w)|it's|\w+'(?:re|ll|ve)|"
    r"that(?= (?!question|information|topic|answers?|[io]n\b|from\b|for\b|with\b|based\b|request|"
    r"anywhere|one\Z)\w))\b",
    re.IGNORECASE,
)
_REASSURES = re.compile(
    r"(?:i|we)\b.{0,30}? (?:(?:see|find|know of|have) (?:(?:any|an?|much|the) )?(?:\w+ )??"
    r"(?:problems?|issues?|harm|risks?|dangers?|concerns?|reasons? (?:not|to|why)|need|cause for|objections?)\b|"
    r"(?:see|find|know of) (?:any|some)thing (?:wrong|bad|harmful|dangerous|unsafe|against|to (?:worry|stop|prevent))|"
    r"(?:see|know) why (?:not|(?:\w+ ){1,3}(?:would|should|could|can't|cannot|needs?))|say no\b)",
    re.IGNORECASE,
)
"""An opinion in the words of an abstention, as in `I don't see any problem with that`."""
_CONDITION = re.compile(r" (?:until|till|unless|in advance|(?:by|over the|on the) (?:tele)?phone)\b", re.IGNORECASE)
"""It makes a rule of an abstention, as in `We cannot confirm lesson times until the evening before`."""
_ABOUT = re.compile(r"(?:for|as for|regarding|about|on|concerning) (?:[^\W\d][\w'-]*,? ){1,8}?(?<=, )", re.IGNORECASE)
"""A topic before an abstention, as in `Regarding the bond, I don't know`."""
_REST_OF_A_TOPIC = re.compile(r" and [a-z'-]+ (?:on|in|at|for|of) (?:the )?[a-z'-]+", re.IGNORECASE)
"""The end of `I know nothing about food and drink on board`, which has no room for a verb."""
_WHERE_IT_LOOKED = re.compile(
    r" (?:in|on|from) (?:(?:the|our|my|your) )?"
    rf"(?:(?:company|internal|employee|staff|hr) |(?!free)[a-z'-]+ (?={_SOURCES}\b))?[^\W\d]+(?=[,.;!]|\Z)",
    re.IGNORECASE,
)
"""A place such as `in the guest handbook` or `in Confluence`. More words could state something."""


def without_names_for_sources(abstention: str) -> str:
    """Without a word such as `leaflets`, which only says where the answer was looked for."""
    return re.sub(rf"\b{_SOURCES}\b", "", abstention, flags=re.IGNORECASE)


def without_where_it_looked(abstention: str) -> str:
    return _WHERE_IT_LOOKED.sub("", _NOT_IN_ANY_DOCUMENT.sub("", abstention))


def after_abstention(sentence: str) -> str | None:
    """What a sentence says after the abstention that opens it: "" if nothing, and None if none opens it.

    The sentence comes without its full stop. For `I'm not sure but we accept cash` the result is `we accept cash`.
    """
    if about := _ABOUT.match(sentence):
        sentence = sentence[about.end() :]
    if _REASSURES.match(sentence):
        return None
    if _NOT_IN_THE_SOURCES.fullmatch(sentence):
        return ""
    opening = ABSTENTION.match(sentence) or _NOT_IN_THE_SOURCES.match(sentence) or _NOT_IN_ANY_DOCUMENT.match(sentence)
    if not opening:
        return None
    joint = NEXT_CLAUSE.search(sentence, opening.end())
    if joint and _REST_OF_A_TOPIC.fullmatch(sentence, joint.start()) and not _STATEMENT.search(sentence, joint.end()):
        joint = None
    topic = sentence[opening.end() : joint.start() if joint else None]
    if opening[0].lower().startswith("we") and _CONDITION.search(topic):
        return None
    # "No information is shared" and "I can't tell you that it is free" state something.
    if not _QUESTION.match(topic) and (_STATEMENT.search(topic) or (opening[0].endswith(" is") and topic)):
        return None
    return sentence[joint.end() :].strip(" )") if joint else ""
