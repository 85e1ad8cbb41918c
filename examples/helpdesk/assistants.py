"""A bicycle shop's help desk: it searches the articles, then quotes the sentence that fits the question best.

`careful` is the system as it should be. Each of the other three has one fault.
"""

import math
import re
from pathlib import Path
from typing import Any

Passage = dict[str, str]

ARTICLES = [
    {"id": path.stem, "text": path.read_text("utf-8").partition("\n\n")[2]}
    for path in sorted(Path(__file__).with_name("articles").glob("*.md"))
]
COMMON = re.compile(r"an?|are|can|do|does|for|have|how|i|if|in|is|it|long|many|my|of|on|the|to|what|when|where|you")


def careful(question: str) -> dict[str, Any]:
    return reply(question, search(question))


def misranking(question: str) -> dict[str, Any]:
    """It sorts the results the wrong way round. The answers are still right, so only the retrieval score shows it."""
    return reply(question, search(question)[::-1])


def inventing(question: str) -> dict[str, Any]:
    """It adds an offer that no article makes."""
    return reply(question, search(question), extra=" Members also get a free bottle of chain oil.")


def overconfident(question: str) -> dict[str, Any]:
    """It quotes the nearest sentence even where the articles do not answer the question."""
    return reply(question, search(question), least_overlap=0)


def search(question: str) -> list[Passage]:
    """The three best articles. A word counts for more the fewer articles have it."""

    def score(article: Passage) -> float:
        shared = words(question) & words(article["text"])
        return sum(math.log(len(ARTICLES) / sum(word in words(each["text"]) for each in ARTICLES)) for word in shared)

    return sorted(ARTICLES, key=score, reverse=True)[:3]


def reply(question: str, passages: list[Passage], least_overlap: float = 0.5, extra: str = "") -> dict[str, Any]:
    asked = words(question)
    overlap, sentence, source = max(
        (len(asked & words(line)) / max(len(asked), 1), line, passage["id"])
        for passage in passages
        for line in passage["text"].splitlines()
    )
    if overlap < least_overlap:
        return {"answer": "I don't know. The articles do not cover that.", "passages": passages}
    return {"answer": f"{sentence}{extra} [{source}]", "passages": passages}


def words(text: str) -> set[str]:
    return {word.removesuffix("s")[:5] for word in re.findall(r"[a-z]+", text.lower()) if not COMMON.fullmatch(word)}
