"""How figures are written, and how users' text is kept from acting on whatever shows it."""

import math
import re
from collections.abc import Sequence
from itertools import zip_longest

from eval_assets.errors import start_of
from eval_assets.model import Json, as_text

# Control codes, the marks that reorder or break a line, and what neither XML nor UTF-8 can hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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
    return text if len(text) <= limit else f"{start_of(text, limit - 3)}..."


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


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    places = 2 if usd <= 0 or usd >= 1 else 2 - math.floor(math.log10(usd))
    whole, _, cents = f"{usd:,.{places}f}".partition(".")
    return f"${whole}.{cents.rstrip('0'):0<2}"


def seconds(value: float | None) -> str:
    if value is None:
        return "unknown"
    if value < 0.9995:
        return f"{round(value * 1000, 4):.3g} ms"
    return f"{value:.3g} s" if value < 100 else f"{value:,.0f} s"
