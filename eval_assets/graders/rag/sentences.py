"""Splits a text into sentences and words."""

import re
from collections import Counter

from eval_assets.graders.rag.markers import with_plain_citations
from eval_assets.support.equality import plain_characters, without_emphasis, without_entities

PLACEHOLDER = re.compile(r" ?\0(\d+)\0")
"""Stands in for a citation while an answer is split. It holds the citation's number."""
BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,2}[.)]|#+)[ \t]+", re.MULTILINE)
NEGATION = re.compile(r"\b(?:no|not|non|never|cannot|none|nothing|without|neither|nor)\b|n't\b", re.IGNORECASE)
STOPS = " .,;:!?"
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|[ap]\.m|pp?|vs|approx|Mrs?|Ms|Dr|St|Prof|Inc|[A-Z])\.\Z")
_ABBREVIATION_INSIDE = re.compile(r"(?i:\b(?:no|nr|max|min|ref|fig|sec|incl|excl|qty|temp))\. (?=[a-z\d])")
"""These may also end a sentence, so they count only before a small letter or a digit."""
_SENTENCE_END = re.compile(r"(?:[.!?][\"')]*(?=\s|\0|\Z)|。|(?<!TL);)(?: ?\0\d+\0[.,]?)*|\n|,(?= (?:but|however)\b)")
_STEP_NUMBER = re.compile(r"^(?:((?:#+ |[-*•] )?(?:\*\*)?)Step \d\d?[:.]|(#+ (?:\*\*)?|\*\*)\d\d?\.) ", re.MULTILINE)
_CODE_FENCE = re.compile(r"^```[a-z]{0,10}$", re.MULTILINE)
_CODE_OR_VALUE = re.compile(
    r"```(?P<is_prose>markdown|md|text)?[^`]*+```|`[^`\n]++`|= ?\[[^\[\]\n]*+\]|"
    r"(?i:\b(?:is|are|be|(?<!according )(?<!refer )to)) \[\d+(?:, ?\d+)+\]|"
    r"\b(?:is|are|be) \[\d[\d.,]+\]|[$€£] ?\[[\d.,]+\]|\[[\d.,]+\] ?%"
)
_NO_MARKERS = str.maketrans("[]", "⟦⟧")
"""Brackets in code or around a value, as in `zones = [1, 2]`, are no citation, so they get other characters."""
_INDEX = re.compile(r"(?<=\w)\[0\]|(?<=\w)\[['\"][^\[\]\n]*+\]|(?<=\w)\[\w+\](?=\.\w| ?=)")
"""Such as `items[0]`, `row["id"]` or `rows[1].id`, which cite nothing even in a fence of prose."""
_BLOCK_TAG = re.compile(r"</?(?:p|div|ul|ol|li|h[1-6])>")
_AFTER_REGARDS = re.compile(r"(?<=[Rr]egards),\n(?=\w)")
_BEFORE_SOURCES = re.compile(r"(?<=[.!?]) (?=(?:\*\*)?Sources?:)")
WORD = re.compile(r"[^\W_]+")
_TIMES_IN_A_LOOP = 5


def plain_answer(answer: str) -> str:
    """The answer with plain spaces and citations, its sign-off on one line, and no step numbers or HTML blocks."""
    answer = _BLOCK_TAG.sub("\n", without_entities(answer).replace("<li>", "\n- "))
    lines = plain_characters(answer).replace("\0", "").split("\n")
    text = "\n".join(" ".join(each.split()) for each in lines)
    text = _CODE_OR_VALUE.sub(_without_markers, text)
    text = _CODE_FENCE.sub("", _STEP_NUMBER.sub(r"\1\2", text))
    return with_plain_citations(_BEFORE_SOURCES.sub("\n", _AFTER_REGARDS.sub(" ", text)))


def _without_markers(code: re.Match[str]) -> str:
    if code["is_prose"]:
        return _INDEX.sub(lambda index: index[0].translate(_NO_MARKERS), code[0])
    return code[0].translate(_NO_MARKERS)


def sentences(text: str) -> list[str]:
    """The sentences, clauses after a semicolon, lines and items of a text, without Markdown."""
    text = BULLET.sub("", without_emphasis(text))
    # A line break inside a sentence, as in text from a PDF, ends nothing.
    text = re.sub(r"(?<=[a-z,])\n(?=[a-z])", " ", text)
    found, start = [], 0
    inside = {each.end() - 1 for each in _ABBREVIATION_INSIDE.finditer(text)}
    for end in (each for each in _SENTENCE_END.finditer(text) if each.end() not in inside):
        if end[0] != "." or not _ABBREVIATION.search(text, max(start, end.start() - 8), end.end()):
            found.append(text[start : end.end()])
            start = end.end()
    return [sentence for each in (*found, text[start:]) if (sentence := each.strip())]


def is_looping(answer: str) -> bool:
    """Whether most of the answer is sentences that it says five times or more, as a model does that is stuck."""
    times = Counter(sentences(answer))
    return 2 * sum(len(each) * count for each, count in times.items() if count >= _TIMES_IN_A_LOOP) > len(answer)


def words_of(text: str) -> list[str]:
    return [each.casefold() for each in WORD.findall(text)]
