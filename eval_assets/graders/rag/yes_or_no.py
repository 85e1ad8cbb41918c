"""Checks a yes or no with the local model, by turning the question into a statement and its denial."""

import asyncio
import re
from collections.abc import Sequence

from eval_assets.graders.grading import Grading
from eval_assets.graders.rag.claims import Claim
from eval_assets.graders.rag.entailment import is_supported
from eval_assets.graders.rag.sentences import NEGATION, sentences

_YES_OR_NO_QUESTION = re.compile(
    r"(?:.*, )?(?P<verb>am|is|are|was|were|do|does|did|can|could|will|would|should|may|must|has|have) "
    r"(?P<rest>[^?]+)\??",
    re.IGNORECASE,
)
OPEN_QUESTION = re.compile(
    r"(?:.*, )?(?:how|what|when|where|which|who|why|(?:(?:can|could|would|will|do) you )?(?:please )?"
    r"(?:tell|explain|help|know|describe|list|summari[sz]e))\b(?!.*\b(?:if|whether)\b)",
    re.IGNORECASE,
)
_SUBJECT = re.compile(
    r"(?:i|you|we|it|they|there|he|she)\b|.+?(?= \w+ed\b| \S+(?: (?:the|an?|my|your|for|to|in|on|with|at|by)\b|\Z))",
    re.IGNORECASE,
)
_OTHER_PERSON = {"i": "you", "me": "you", "my": "your", "am": "are", "you": "we", "your": "our"}


async def bears_out(
    reply: Claim, question: str, claims: Sequence[str], passages: Sequence[str], model: str, grading: Grading
) -> bool | None:
    """Whether a yes or no is the right reply, by the passages and the claims. None if they do not settle it."""
    is_no = reply.text.lower().startswith("no")
    asked = [each for each in sentences(question) if each.endswith("?")] or sentences(question)
    closed = [each for each in asked if not OPEN_QUESTION.match(each)]
    found = [match for each in closed if (match := _YES_OR_NO_QUESTION.fullmatch(each))]
    if not found:  # "Sure!" before the answer to an open question agrees to nothing.
        is_filler = claims and not is_no and not any(each.endswith("?") for each in closed)
        return True if is_filler and not (reply.text.lower().startswith("yes") and NEGATION.search(claims[0])) else None
    affirmed, denied = _as_statements(found[0]["verb"].lower(), found[0]["rest"])
    texts = [*passages, *claims]
    yes, no = await asyncio.gather(*(is_supported(each, texts, model, grading) for each in (affirmed, denied)))
    return None if bool(yes) == bool(no) else bool(no) == is_no


def _as_statements(verb: str, rest: str) -> tuple[str, str]:
    """For `Can I pay?`, `you can pay.` and `you can not pay.`"""
    verb = _OTHER_PERSON.get(verb, verb)
    rest = " ".join(_OTHER_PERSON.get(each.lower(), each) for each in rest.split())
    end = subject.end() if (subject := _SUBJECT.match(rest)) else 0
    affirmed = rest if verb in ("do", "does") else f"{rest[:end]} {verb}{rest[end:]}"
    return f"{affirmed}.", f"{rest[:end]} {verb} not{rest[end:]}."
