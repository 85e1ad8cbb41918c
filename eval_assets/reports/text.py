"""How figures are written, and how users' text is kept from acting on whatever shows it."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from eval_assets.model import Json, as_text
from eval_assets.scorecard import Measure

# Control codes, the marks that reorder or break a line, and what neither XML nor UTF-8 can hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def figure(measure: Measure) -> str:
    """`0.900 [0.744, 0.965] n=30`: the value, its 95% interval and its denominator. Or why there is no value."""
    if measure.value is None:
        return not_measured(measure.why)
    interval = "" if None in (measure.low, measure.high) else f" [{number(measure.low)}, {number(measure.high)}]"
    return f"{number(measure.value)}{interval} n={measure.n:,}"


def not_measured(why: str | None) -> str:
    return f"not measured: {why}" if why else "not measured"


def number(value: float | None) -> str:
    """Three places, or more where three would show one failure in thousands as a perfect 0 or 1."""
    if value is None:
        return "-"
    value = round(value, 9) + 0.0
    places = next(places for places in range(3, 10) if value in (0, 1) or round(value, places) not in (0, 1))
    return f"{value:.{places}f}"


def tokens(sent: int | None, received: int | None) -> list[str]:
    return [f"{n:,} tokens {way}" for n, way in ((sent, "in"), (received, "out")) if n is not None]


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(names: Sequence[str], limit: int = 5) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def printable(text: str) -> str:
    """The text with each control code spelt out as an escape. Line breaks and tabs stay."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", "\\n").replace("\t", " ")


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def shown(value: Json) -> str:
    """A value as text, in which nothing and blank text can be seen and told apart."""
    if value is None:
        return "(nothing)"
    text = as_text(value)
    return text if text.strip() else f'"{text}"'


def side_by_side(expected: str, actual: str, limit: int) -> tuple[str, str]:
    """Both texts within the limit. Where the cut would hide their first difference, their shared start goes instead."""
    if max(len(expected), len(actual)) <= limit:
        return expected, actual
    same = next((at for at, (a, b) in enumerate(zip_longest(expected, actual)) if a != b), 0)
    if same > limit * 2 // 3:
        expected, actual = (f"...{text[same - limit // 3 :]}" for text in (expected, actual))
    return clipped(expected, limit), clipped(actual, limit)
