"""Users' regular expressions, under a time limit."""

import functools
import math
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from eval_assets.errors import Ungraded
from eval_assets.support import threads

if TYPE_CHECKING:
    import regex

SECONDS = 1.0
TOO_SLOW = f"the pattern took more than {SECONDS:g} s; simplify its nested repeats"
_SECONDS_ON_THE_LOOP = 0.005
_MAX_REPEATS = 100_000
_COUNTED_REPEAT = re.compile(r"(\)\s*)?\{\s*(\d+)")
_ESCAPE_OR_CLASS = re.compile(r"\\[^AZzBd]|\[\^?\]?(?:\\.|[^\]\\])*\]", re.DOTALL)
_LOOKS_AROUND = re.compile(r"\(\?<?[=!]|\(\?\(|\(\*|\\B")
_ANYTHING = re.compile(r"\(\?s\)\^?\.\*\$?|\^?\[\\s\\S\]\*\$?|\(\?m\)\^\.\*\$")
_LOOKAHEAD_THEN_ANYTHING = re.compile(r"(?:\(\?[a-z]+\))?\(\?!(?:[^()]|\([^()]*\))*\)\.\+?\$?")
_SLIPS = {
    r"""\Ar(?:"[^"]+"|'[^']+')\Z""": (
        "the pattern is written as a Python string. Remove the r, and put it in single quotes."
    ),
    r"\A/.+/(?:[gim]|gi|ig|gm|im)\Z": (
        "the pattern is between slashes, as in JavaScript. Remove them. To ignore letter case, start with (?i)."
    ),
    r"(?<!\\)\\\\(?:b.+\\\\b|[dsw][+*{])": (
        "the pattern's backslashes are doubled, so it looks for a real backslash. Outside double quotes, write one."
    ),
    r"\A\[[A-Za-z]*([A-Za-z])[A-Za-z]*\1[A-Za-z]*\]\Z": (
        "[ ] matches any one of the letters inside. To find the word in brackets, put \\ before each bracket."
    ),
    r"(?<!\\)\[[A-Za-z ]{2,}(?:\|[A-Za-z ]{2,})+\]": (
        "[ ] matches any one of the characters inside. To find one of the words, write ( ) in its place."
    ),
    r"(?s)\A(?!\(\?\w*x).*?(?<!\\)\{(?=[\d,]* ) *\d+ *(?:, *\d* *)?\}": (
        "a space inside { } makes it plain text, and no longer a count. Write it as in {2,5}."
    ),
    r"\A\[\^[A-Za-z]*([A-Za-z])[A-Za-z]*\1[A-Za-z]*\][+*]?\Z": (
        "[^ ] matches any one character but those inside. To forbid a word, write the word and set `negate: true`."
    ),
}
"""Ways to write a pattern that is valid, but finds nothing or nearly everything."""


@functools.lru_cache(maxsize=1024)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError for a pattern that cannot be used."""
    import regex

    if "\b" in pattern:
        raise ValueError(
            "the pattern holds a backspace, which is what \\b becomes inside double quotes. In YAML, put the pattern "
            "in single quotes. In JSON, write \\\\b."
        )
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
    for slip, message in _SLIPS.items():
        if re.search(slip, pattern):
            raise ValueError(message)
    operators = _ESCAPE_OR_CLASS.sub("-", pattern)
    if re.search(r"\$(?:[0-9A-Za-z]|\\d)", operators) or re.search(r"(?<![\\\[])\$\[0-9\]", pattern):
        raise ValueError("$ stands for the end of the text, so nothing can follow it. For a dollar sign, write \\$.")
    if _looks_around_in_vain(pattern, operators):
        raise ValueError(
            "the pattern is found in every text, because there is always a place where its (?!...) or (?<!...) holds. "
            "To forbid a word, write the word and set `negate: true`."
        )
    if _matches_every_text(pattern, operators):
        raise ValueError(
            "the pattern is found in every text, because it can match nothing at all. Remove a stray |, write + for "
            "*, or anchor it with ^ and $."
        )
    return pattern


def _looks_around_in_vain(pattern: str, operators: str) -> bool:
    """Whether a negative lookahead is met at the end of any text, or a negative lookbehind at the start of any."""
    ahead, behind = "(?!" in operators, "(?<!" in operators
    if not (ahead or behind) or "(?<=" in operators:
        return False
    if _LOOKAHEAD_THEN_ANYTHING.fullmatch(pattern):
        return True
    try:
        at_start, at_end = (compiled(pattern).match("a", pos=at, timeout=SECONDS) for at in (0, 1))
    except TimeoutError:
        return False
    if not behind:
        return at_end is not None
    is_anchored = re.search(r"[$^]|\\[AZz]|\(\?=", operators)
    return not is_anchored and at_start is not None and not at_start[0]


def _matches_every_text(pattern: str, operators: str) -> bool:
    """`operators` is the pattern without its character classes and escaped signs."""
    if _ANYTHING.fullmatch(pattern):
        return True
    try:
        if _LOOKS_AROUND.search(operators) or not compiled(pattern).search("", timeout=SECONDS):
            return False
        # An empty match can be had at the start or the end of any text, unless the pattern is tied to both.
        tied_to_both = re.search(r"\^|\\A", operators) and re.search(r"\$|\\[Zz]", operators)
        in_other_text = compiled(pattern).search("\0", timeout=SECONDS)
    except TimeoutError:
        return False
    return not tied_to_both or (in_other_text is not None and not in_other_text[0])


Pattern = Annotated[str, Field(min_length=1), AfterValidator(_usable)]


def search(pattern: str, text: str) -> bool:
    """Whether the pattern occurs in `text`. For a worker thread: it lets the others run meanwhile."""
    try:
        return compiled(pattern).search(text, timeout=SECONDS, concurrent=True) is not None
    except TimeoutError:
        raise Ungraded(TOO_SLOW) from None


async def found(pattern: str, text: str) -> bool:
    """`search` for the event loop. A slow search moves to a thread, where it adds nothing to other trials' latency."""
    try:
        return compiled(pattern).search(text, timeout=_SECONDS_ON_THE_LOOP) is not None
    except TimeoutError:
        return bool(await threads.call(search, pattern, text))


_TIMED_SEARCHES = """
import pickle, re, signal, sys
patterns, texts, seconds = pickle.load(sys.stdin.buffer)
for pattern in map(re.compile, patterns):
    for text in texts:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        pattern.search(text)
signal.setitimer(signal.ITIMER_VIRTUAL, 0)
"""


def is_too_slow_in_re(patterns: Collection[str], texts: Collection[str]) -> bool:
    """Try patterns that a library will run with `re`, which has no time limit, in a process that a timer can end."""
    work = pickle.dumps((list(patterns), list(texts), SECONDS))
    done = subprocess.run([sys.executable, "-I", "-S", "-c", _TIMED_SEARCHES], input=work, capture_output=True)
    return done.returncode == -signal.SIGVTALRM
