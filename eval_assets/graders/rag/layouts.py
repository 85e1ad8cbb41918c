"""Rewrites the headings, lists and tables of an answer as lines that can each be checked alone."""

import re

from eval_assets.graders.rag.phrases import claim_in, telling_words
from eval_assets.graders.rag.sentences import BULLET, NEGATION, PLACEHOLDER
from eval_assets.support.equality import without_emphasis

_HEADING = re.compile(
    r"^[ \t]*(?:#+ (?P<heading>.+)|(?:(?:[-*•]|\d{1,2}[.)]) )?(?P<label>\*\*[^*\n]+(?:\*\*:|:\*\*)|[^\n:]+:)|"
    r"(?P<bold>\*\*[^*\n]+[^*\n.!]\*\*)|(?P<columns>\|.+)(?=\n[ |:]*-[ |:-]+$))[ \t]*$",
    re.MULTILINE,
)
_STATES = re.compile(r"\d|[.!;] |\b(?:is|are|was|were|has|have|can|will|may|must|yes)\b", re.IGNORECASE)
_LIST_OF_FRAGMENTS = re.compile(
    r"^([^\n:]{1,200}:[*_]*|#+ [^\n:]{1,200}|\*\*[^\n:*]{1,200}\*\*)\n+"
    r"((?:[ \t]*(?:[-*•]|\d{1,2}[.)]) .+(?:\n|\Z))+)",
    re.MULTILINE,
)
_LIST_UNDER_A_CITATION = re.compile(
    r"^(?=.*\0)([^\n:]{1,200}:[*_]*(?: ?\0\d+\0)*|#+ .{1,200})\n+((?:(?:[-*•]|\d{1,2}[.)]) .+(?:\n+|\Z))+)",
    re.MULTILINE,
)
_LONGEST_FRAGMENT = 3
_TABLE_ROW = re.compile(r"^[ \t]*\|(.+)\|[ \t]*$", re.MULTILINE)


def as_running_text(answer: str) -> str:
    """Takes an answer in which a placeholder stands for each citation."""
    answer = _LIST_OF_FRAGMENTS.sub(_with_lead_in, _LIST_UNDER_A_CITATION.sub(_with_items_cited, answer))
    return _TABLE_ROW.sub(_row_as_text, _HEADING.sub(_unless_a_topic, answer))


def _with_items_cited(listed: re.Match[str]) -> str:
    """Moves the citations of a lead-in, as in `From [1]:`, to each item that has none of its own."""
    cited = "".join(each[0] for each in PLACEHOLDER.finditer(listed[1]))
    lines = listed[2].split("\n")
    uncited = [each for each in lines if each and "\0" not in each]
    # A lead-in that is a bullet itself may only be the first of the items.
    if not uncited or (BULLET.match(listed[1]) and not listed[1].startswith("#")):
        return listed[0]
    items = "\n".join(each + cited if each in uncited else each for each in lines)
    lead_in = PLACEHOLDER.sub("", listed[1])
    return f"{lead_in}\n{items}" if telling_words(lead_in) else items


def _with_lead_in(listed: re.Match[str]) -> str:
    """An item such as `Helmets` states nothing alone, so it is read with its lead-in: `You can return: Helmets`."""
    lead_in = BULLET.sub("", without_emphasis(listed[1]))
    is_heading = ":" not in lead_in
    if claim_in(lead_in) is None or (is_heading and (not telling_words(lead_in) or lead_in.endswith("?"))):
        return listed[0]
    items = [BULLET.sub("", each) for each in listed[2].splitlines()]
    is_short = [len(PLACEHOLDER.sub("", each).split()) <= _LONGEST_FRAGMENT for each in items]
    lines = [
        f"{lead_in}{':' if is_heading else ''} {each}" if short else each
        for each, short in zip(items, is_short, strict=True)
    ]
    return "\n- ".join([*([""] if all(is_short) else [listed[1]]), *lines]) + "\n"


def _unless_a_topic(heading: re.Match[str]) -> str:
    """Nothing for a line that only says what follows, such as `## Returns`. `## Returns are free` is a claim."""
    text = without_emphasis(heading[heading.lastgroup or 0])
    states = (_STATES.search(text) and not text.endswith("?")) or NEGATION.search(text)
    return heading[0] if states or "\0" in text else ""


def _row_as_text(row: re.Match[str]) -> str:
    first, *others = (each.strip() for each in row[1].split("|"))
    return f"{first}: {', '.join(others)}" if others else first
