"""Users' regular expressions, under a time limit."""

import functools
import math
import re
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from eval_assets import threads
from eval_assets.errors import Ungraded

if TYPE_CHECKING:
    import regex

SECONDS = 1.0
_SECONDS_ON_THE_LOOP = 0.005
_MAX_REPEATS = 100_000
_COUNTED_REPEAT = re.compile(r"(\)\s*)?\{\s*(\d+)")


@functools.lru_cache(maxsize=1024)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError for a pattern that cannot be used."""
    import regex

    # Compiling writes out counted repeats, and has no time limit. Those of groups may be nested, and so multiply.
    counts = [(bool(group), max(int(count), 1)) for group, count in _COUNTED_REPEAT.findall(pattern)]
    longest = max((count for of_group, count in counts if not of_group), default=1)
    if longest * math.prod(count for of_group, count in counts if of_group) > _MAX_REPEATS:
        raise ValueError(f"the pattern's counted repeats come to more than {_MAX_REPEATS:,}. Use + or * instead.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}. Put \\ before a sign that stands for itself.") from error


def _usable(pattern: str) -> str:
    compiled(pattern)
    return pattern


Pattern = Annotated[str, Field(min_length=1), AfterValidator(_usable)]


def search(pattern: str, text: str) -> bool:
    """Whether the pattern occurs in `text`. For a worker thread: it lets the others run meanwhile."""
    try:
        return compiled(pattern).search(text, timeout=SECONDS, concurrent=True) is not None
    except TimeoutError:
        raise Ungraded(f"the pattern took more than {SECONDS:g} s; simplify its nested repeats") from None


async def found(pattern: str, text: str) -> bool:
    """`search` for the event loop. A slow search moves to a thread, where it adds nothing to other trials' latency."""
    try:
        return compiled(pattern).search(text, timeout=_SECONDS_ON_THE_LOOP) is not None
    except TimeoutError:
        return bool(await threads.call(search, pattern, text))
