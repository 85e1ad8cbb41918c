"""Tells the words of a link or citation that belong to the answer from those that only name a source."""

import re
from collections.abc import Sequence

from eval_assets.graders.rag.addresses import ADDRESS
from eval_assets.graders.rag.citations import citations_in
from eval_assets.graders.rag.pages import PAGE, split_pages
from eval_assets.graders.rag.passage_names import cited_passage
from eval_assets.graders.rag.passages import LOCATOR, RetrievedPassage
from eval_assets.graders.rag.sentences import WORD

_BEFORE_A_SOURCE = re.compile(r"(?:see|visit|refer to|according to|\b(?:in|at|per))(?: the| our)? \Z", re.IGNORECASE)
_CITING_WORDS = re.compile(
    rf"{PAGE}|{LOCATOR}|\^\w\b|"
    r"(?<![a-z])(?:sources?|doc(?:ument)?|passage|ref|id|context|chunk|cite|citation|link|here|"
    r"(?:read|learn) more)(?![a-z])",
    re.IGNORECASE,
)
_WORD_OR_AMOUNT = re.compile(rf"[$€£]?{WORD.pattern}(?:(?<=\d)[.,:]\d+)*%?")
_WORD_FOLLOWS = re.compile(r" +[a-z]")


def is_running_text(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> bool:
    """Whether a link's words belong to their sentence, as in `You can return [helmets](url).`"""
    before = marker.string[max(marker.start() - 20, 0) : marker.start()]
    if not marker[2] or not re.search(r"[^\W\d]|\$", _CITING_WORDS.sub("", marker[1])):
        return False
    if _WORD_FOLLOWS.match(marker.string, marker.end()):
        return not _BEFORE_A_SOURCE.search(before)
    is_name = cited_passage(marker[1], passages) or ADDRESS.fullmatch(marker[1]) or _BEFORE_A_SOURCE.search(before)
    return not is_name and re.search(r"\w \Z", before) is not None


def own_words(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> str:
    """What is left of a pair of brackets without its address, and without the names and numbers of its sources."""
    if not (citations := citations_in(marker, passages)) or is_running_text(marker, passages):
        return marker[1] if marker[2] else marker[0]
    words = marker[1] if marker[2] else ADDRESS.sub("", marker[0])
    names = [*citations, *(split_pages(each)[0] for each in citations)]
    words = words.removesuffix(marker["page"] or "")
    for name in filter(lambda each: cited_passage(each, passages), names):
        words = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "", words)
    words = _CITING_WORDS.sub("", words)
    # The number in `within [45] days` is part of the sentence.
    if not re.search(r"[^\W\d_]|[$€£%]|\d{4}", words) and not _WORD_FOLLOWS.match(marker.string, marker.end()):
        return ""
    return f" ({' '.join(left)})" if (left := _WORD_OR_AMOUNT.findall(words)) else ""
