"""Tells a sentence that gives a result from a remark after it, such as a footer with a phone number."""

import functools
import re

CONCLUDES = re.compile(r"\W{0,20}(?:so|therefore|thus|hence|in total|that (?:is|makes|leaves))\b", re.IGNORECASE)
TOTAL = re.compile(
    r"\b(?:total|result|sum|altogether|overall|in all|net|(?:amount|balance) due|to pay)\b", re.IGNORECASE
)
_GOES_ON = re.compile(
    r"[=≈]|\b(?:that's|it's|(?:that|this|it|which) (?:is|means)|comes? to|makes?|giv(?:es?|ing)|gets?|leav(?:es?|ing)|"
    r"left|remain\w*|brings?|yields?|equals?|ends?|becomes?|pays?|owes?|final\w*|round\w*|add\w*|plus|minus|"
    r"after|now|then|wait|actually|correction|sorry|instead)\b",
    re.IGNORECASE,
)
"""Words with which a sentence carries a calculation on, or corrects it."""
COURTESY = re.compile(r"\b(?:thanks?|(?:call|contact|visit|reach) us|feel free|let us know)\b|24/7", re.IGNORECASE)
_UNIT = re.compile(r"(?<=\d) ?[^\W\d]+")
_COMMON = frozenset(
    """the and for are was were will would can does did has have had how many much what which who when that this these
    there with from you your our she her his they their its not any all per please""".split()  # noqa: SIM905
)


def is_closing_remark(sentence: str, question: str) -> bool:
    """Whether the sentence is about something that the question does not mention, and works nothing out."""
    carries_on = CONCLUDES.match(sentence) or _GOES_ON.search(sentence)
    about = _UNIT.sub("", sentence)
    return bool(_topics(about)) and not carries_on and not is_on_the_question(about, question)


def is_on_the_question(sentence: str, question: str) -> bool:
    return TOTAL.search(sentence) is not None or not _topics(sentence).isdisjoint(_topics(question))


@functools.lru_cache(maxsize=8)
def _topics(text: str) -> frozenset[str]:
    """The stems of its words, without the common ones."""
    words = re.findall(r"[^\W\d_]{3,}", text.lower())
    return frozenset(word.removesuffix("s")[:4] for word in words if word not in _COMMON)
