"""The failures that carry a meaning."""

import difflib
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

EXIT_BAD_INPUT = 2
EXIT_INCONCLUSIVE = 3
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": EXIT_INCONCLUSIVE}
PROBLEM_FILE = "EVALS_PROBLEM_FILE"
"""The variable by which a process that starts the command names a file for the reason why it gave no verdict."""
_UNFINISHED_BACKWARDS = re.compile(r"[^\s\"<>,;{}]{0,128}+(?![^\s\"<>,;{}])(?:[ ()./+-]{1,3}[A-Z\d]{1,6}\b){0,9}")
"""Read from the cut towards the start: a word or an address, then any groups of a card, phone or account number."""
_PART_OF_A_KEY = re.compile(r"[A-Za-z0-9_-]{0,128}")
_UNFINISHED_LOGIN = re.compile(r"://[^\s/:@]{0,256}:[^\s/]{0,256}\Z")
"""What may be the start of a URL's password."""
_OPPOSITES = (("min", "max"), ("minimum", "max"), ("maximum", "min"), ("all", "any"))


class BadInput(Exception):
    """A user's mistake. The message says where it is, what is wrong and what to do; the command exits with 2."""


class Unreached(Exception):
    """The provider stayed down, or time or budget ran out. Nothing was measured, and a resume tries again."""


class Ungraded(Exception):
    """A grader could not decide. Nothing was measured, and a resume grades again."""


class Interrupted(Exception):
    """SIGINT or SIGTERM stopped the run. All that had finished is in the store."""


class Fault(Exception):
    """The harness itself failed inside a Dagster step. The arguments are a summary and the details."""


async def with_refusal_reworded(work: Awaitable[T], reword: Callable[[str], str]) -> T:
    """Await `work`, and reword any BadInput that it raises. The new error has no context, since Dagster logs that."""
    try:
        return await work
    except BadInput as error:
        message = str(error)
    raise BadInput(reword(message))


def suggest(name: str, valid: Iterable[str], *, nearness: float = 0.6) -> str:
    """The sentence that follows "unknown X": the nearest valid name, if one is near, and the full list.

    A name that turns the meaning round, as `min_score` does for `max_score`, is never proposed, however near it is.
    """
    names = sorted(valid)
    by_lower = {each.lower(): each for each in names if not _changes_meaning(name, each)}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=nearness)
    hint = f"Did you mean '{by_lower[nearest[0]]}'? " if nearest else ""
    more = f" and {len(names) - 40} more" if len(names) > 40 else ""
    return f"{hint}Valid: {', '.join(names[:40]) or 'none'}{more}."


def _changes_meaning(written: str, proposed: str) -> bool:
    ours, theirs = (set(re.findall("[a-z]+", each.lower())) for each in (written, proposed))
    if ("not" in ours) != ("not" in theirs):
        return True
    return any(one in ours and other in theirs - ours for pair in _OPPOSITES for one, other in (pair, pair[::-1]))


def describe(error: BaseException) -> str:
    """An exception as one short text, for a stored trial or grade."""
    return start_of(f"{type(error).__name__}: {error}".removesuffix(": "), 2000)


def start_of(text: str, limit: int) -> str:
    """At most `limit` characters, cut before a word or a number. Redaction would not recognise a part of one."""
    if len(text) <= limit:
        return text
    unfinished = _UNFINISHED_BACKWARDS.match(text[max(0, limit - 200) : limit][::-1])
    # A word that is too long to leave out, such as a URL, still loses its last part, which may be the start of a key.
    unfinished = unfinished or _PART_OF_A_KEY.match(text[:limit][::-1])
    start = text[: limit - unfinished.end()] if unfinished and unfinished.end() < limit else text[:limit]
    return _UNFINISHED_LOGIN.sub("://", start)
