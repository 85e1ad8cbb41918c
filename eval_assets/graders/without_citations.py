"""Takes the citations out of an answer, since what a source is called is no part of what the answer says."""

import re

from eval_assets.graders.rag.markers import with_superscripts_in_brackets
from eval_assets.graders.rag.source_footers import without_source_lists

_CITATION = re.compile(
    r"(?:(?:\[[^\[\]\n\"']{1,100}\](?!\())(?:,? ?(?=\[))?)++|【[^】\n]{1,100}】|<cite>[^<\n]{1,100}</cite>"
    r"|\((?:see )?(?:(?:sources?|ref|citation):|(?:source|passage|chunk|doc|document|page|p\.) ?\d)[^()\n]{0,100}\)"
    r"|(?<=\])\([^()\s]{1,300}\)|(?:(?<=\n)|(?<=\. ))\**Sources?\**:[^\n]{1,300}",
    re.IGNORECASE,
)
_VALUE_FOLLOWS = re.compile(
    r"(?:\A|[\[=:]|\b(?:is|are|to|as|be|of|under|the|choose|select|press|hold|tap|click))[ *`]*\Z", re.IGNORECASE
)
"""Brackets after this hold the answer itself, as in `the answer is [2]`."""
_NAMES_A_SOURCE = re.compile(r"source|cit[ae]|doc|passage|chunk|article|page|url|link|(?<![a-z])refs?\b", re.IGNORECASE)


def without_citations(answer: str) -> str:
    text = with_superscripts_in_brackets(without_source_lists(answer))

    def replacement(found: re.Match[str]) -> str:
        is_value = found[0].startswith("[") and _VALUE_FOLLOWS.search(text, max(0, found.start() - 12), found.start())
        return found[0] if is_value else " "

    return _CITATION.sub(replacement, text)


def asks_for_a_citation(label_name: str, labels: list[str]) -> bool:
    """Whether a label is called like a source, or is written like one, as `[returns]` and `returns.md` are."""
    is_written_so = any(re.search(r"[\[【<]|://|\w\.[a-z]{2,4}\b|\bsources?\b", each, re.IGNORECASE) for each in labels)
    return is_written_so or _NAMES_A_SOURCE.search(label_name) is not None
