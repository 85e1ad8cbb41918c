"""Recognises the English error messages that a system returns in place of an answer."""

import re

from eval_assets.graders.extraction.reader import Extracted

_ERROR = (
    r"(?:^|(?<=[.!:] ))[^\w\n]{0,5}(?:(?:\w+ ){0,2}error code|(?:api|server|internal|fatal|unexpected|unknown) error|"
    r"error|errno|exception|fatal)(?: *[:(\[\]#-]| +\d| *$)|(?-i:\b[A-Z]\w+(?:Error|Exception)\b)|"
    r"\berror (?:has )?occurred|\b(?:encountered|ran into|there was) an (?:\w+ )?error(?! in\b)|"
    r"\btraceback \(most recent|\bsomething went wrong"
)
_STATUS = (
    r"\bHTTP(?:/[\d.]+)? [45]\d\d\b|\b(?:exit(?:ed with)?|failed with) (?:status|code)|\bstatus code|"
    r"\b(?:bad gateway|gateway time-?out|internal server error|too many requests)|"
    r"\b4\d\d\W{1,3}(?:bad request|unauthori[sz]ed|forbidden|not found)"
)
_OUTAGE = (
    r"\b(?:service|server|model|backend|upstream|api)(?: is)?(?: currently| temporarily)? (?:unavailable|overloaded)|"
    r"\bconnection (?:refused|reset|failed)|\brequest failed|\b(?:unable to|failed to|could not) connect|"
    r"\b(?:unable to|failed to|could ?n[o']t|can ?n[o']t) (?:reach|access|contact|call|load|fetch)\b|"
    r"\bI (?:could ?n[o']t|was unable to|failed to) (?:get|retrieve|obtain)\b|"
    r"^E: (?:unable to|failed to|could not)\b"
)
_LIMIT = (
    r"\btimed out\b|\btimeout (?:of|after|occurred)\b|\b(?:quota|deadline|context length) exceeded|"
    r"\bmaximum context length|\bmax(?:imum)? (?:retries|iterations|turns|attempts) (?:exceeded|reached)"
)
_LIMIT_REACHED = r"rate.?limit(?:ed|[ _](?:reached|exceeded|hit))"
_THROTTLED = (
    rf"\b{_LIMIT_REACHED}|\b(?:reached|exceeded|hit) (?:\w+ ){{0,2}}rate.?limit|"
    r"(?:^|(?<=[.!,:;–—-] )|(?<=[(—])|(?<=please )|(?<=\bso ))(?:try again|retry(?:ing)?)[ -](?:in|after|later)\b"
)
_NO_TOPIC = r"(?!)"
_FAILURES = [
    (re.compile(wording, re.IGNORECASE | re.MULTILINE), re.compile(topic, re.IGNORECASE))
    for wording, topic in (
        (_ERROR, r"error|errno|exception|traceback|\bpython\b|\bjava\b"),
        (_STATUS, r"\bhttp\b|\bstatus\b|\b(?:exit|error|response) code"),
        (
            _OUTAGE,
            r"unavailable|overload|outage|\bhttp\b|\bstatus\b|\bconnection|\brequests?\b.{0,80}\bfail|"
            r"\b(?:reach|access|contact|call|load|fetch)",
        ),
        (_LIMIT, r"\btime[sd]?[ -]?out|\bquotas?\b|\bcontext length|\bretr(?:y|ie[sd])"),
        (_THROTTLED, r"\btime[sd]?[ -]?out|\brate.?limit|\bretr(?:y|ie[sd])|\btr(?:y|ies) again"),
        (rf"\A\W*{_LIMIT_REACHED}", _NO_TOPIC),
    )
]
"""The wording of each kind of failure, with the topic of the questions to which it can be a real answer."""
_RECOVERS = re.compile(r"\b(?:so|therefore|thus|hence|instead)\b|[\d)] = ", re.IGNORECASE)


def is_part_of_a_failure(chosen: Extracted, reply: str, question: str) -> bool:
    """Whether the reply reports a failure, and does not go on from there to work out the chosen answer."""
    ends = [
        found.end() for wording, topic in _FAILURES if not topic.search(question) for found in wording.finditer(reply)
    ]
    return bool(ends) and not _RECOVERS.search(reply, max(ends), chosen.start)
