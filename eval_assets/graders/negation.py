"""Tells whether the words before a label deny it, as in `not approved` or `is not machine washable`."""

import re

_CONTEXT = 60
"""The characters on each side of the label's start that are read."""

# "no" at the end of a line negates nothing, since it may be the value of another field.
_NEGATION = r"(?:(?:\b(?:not|never|cannot|neither|nor|no longer|(?:is|was|are|were|ca|wo)nt)|n't)[\s_-]|\bno[ _-])"
_ADVERB = r"(?!(?:on|mere|simp|sole|pure)ly\b|\w*(?:ppl|repl|\brel|mpl|fami|\bjul|\bita|mbl)l?y\b)[a-z]{3,}ly"
"""`Not only washable` denies nothing. `Apply`, `family` and `July` are no adverbs."""
_BETWEEN = rf"yet|be|been|being|get|got|ever|an?|the|any|quite|always|even|very|at all|considered|deemed|{_ADVERB}"
_DENIAL = re.compile(rf"{_NEGATION}(?:(?:{_BETWEEN})[\s_])*[\"'(]?\Z", re.IGNORECASE)
_NOT_THAT_MUCH = re.compile(rf"{_NEGATION}(?:costs?|takes?|lasts?|charges?)(?: you)? [$€£]?\Z", re.IGNORECASE)
"""What stands before the figure in `no longer costs $18`."""
_NOT_THERE = re.compile(rf"{_NEGATION}(?:contain|include|serve|sell|offer)s?(?: any| an?)? \Z", re.IGNORECASE)
"""What stands before the last word of `does not contain peanuts`."""
_CONTRAST = re.compile(r"(?:,|\band|\bbut) not (?:on|at|in) (?:the )?\Z", re.IGNORECASE)
"""What stands before the last word of `on Tuesday, not on Monday`."""
_NOT_DONE = re.compile(
    r"(?:\b(?:unable|not able|failed) to|n't able to|\bcould(?: not|n't)|\bcan(?:not|'t)) (?:be|(?:get|have) "
    r"(?:it|them|you|this|that|(?:the|your) [a-z]+)) (?=[a-z]+ed\b)",
    re.IGNORECASE,
)
"""What stands before the last word of `unable to get it booked`."""
_NONE_IS = re.compile(
    r"(?:\A|[.!?\n,;:] ?)no (?!problem|worries|doubt)(?:[a-z-]+ ){1,2}(?:is|are|was|were) \Z",
    re.IGNORECASE,
)
"""What stands before the last word of `No barbecues are allowed`."""

_IS_NOT_AND_ONE_WORD = re.compile(
    r"(?:\b(?:is|are|was|were)(?: not|n't)|'(?:s|re) not) "
    rf"(?:(?:{_BETWEEN}) )*(?!(?:only|just|merely|simply|solely|purely|but|and|or|so|if|unless|until|when)\b)"
    r"[a-z]+[ -]\Z",
    re.IGNORECASE,
)
_PROPERTY = re.compile(r"(?:[a-z]{2,}(?:[ai]ble|proof|ant)|safe|friendly|approved|certified)\b", re.IGNORECASE)
"""The last word of a compound such as `machine washable` or `dishwasher safe`, which a negation covers whole."""
_STATE = re.compile(r"[a-z]{2,}(?:ed|[ai]ble)\b", re.IGNORECASE)


def is_negated(lines: str, start: int) -> bool:
    """Whether what begins at `start` is denied. The text has one space or one line break between its words."""
    earliest, label = max(0, start - _CONTEXT), lines[start : start + _CONTEXT]
    if denial := _DENIAL.search(lines, earliest, start):
        # In "order no ORD-4711", the word is short for "number".
        return not (denial[0].lower() == "no " and re.match(r"[\w#-]*\d", label))
    is_a_figure = re.match(r"[$€£]?\d", label)
    if _NOT_THERE.search(lines, earliest, start) or (is_a_figure and _NOT_THAT_MUCH.search(lines, earliest, start)):
        return True
    if any(found.end() == start for found in _NOT_DONE.finditer(lines, earliest, start + _CONTEXT)):
        return True
    if _CONTRAST.search(lines, earliest, start) or (_STATE.match(label) and _NONE_IS.search(lines, earliest, start)):
        return True
    if lines.endswith("~~", 0, start) and lines.count("~~", earliest, start) % 2:  # struck through, in Markdown
        return True
    return bool(_PROPERTY.match(label) and _IS_NOT_AND_ONE_WORD.search(lines, earliest, start))
