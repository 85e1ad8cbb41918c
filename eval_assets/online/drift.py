"""Whether a day's traffic looks like the days before it. One test serves numbers, categories and text."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import TypeAlias

from eval_assets.model import Trace, as_text
from eval_assets.model.scorecard import Part
from eval_assets.online.agreement import WHOLE, by_field

Features: TypeAlias = dict[str, float | tuple[str, ...]]
"""By name, a number or a set of words."""

MIN_TRACES = 20
MAX_FIELDS = 20
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d]+")


class Drift(Part):
    """How far one feature of the day's traces is from that of the days before."""

    distance: float | None
    """The Kolmogorov-Smirnov distance: from 0, the same, to 1, nothing in common. None with too few traces."""
    p: float | None
    n: int
    trailing_n: int
    drifted: bool


def features(trace: Trace) -> Features:
    found: Features = {}
    for name, value in (("input", trace.input), ("output", trace.output)):
        if text := as_text(value):
            found[f"{name} length"], found[f"{name} words"] = len(text), _words(text)
    for name, value in islice(by_field(trace.output).items(), MAX_FIELDS):
        if name != WHOLE:
            found[f"output.{name}"] = _words(as_text(value))
    for name, value in (("model", trace.model), ("tenant", trace.tenant)):
        if value:
            found[name] = (value,)
    if trace.confidence is not None:
        found["confidence"] = trace.confidence
    if trace.transcript is not None:
        found["tools"] = tuple({call.name for message in trace.transcript for call in message.tool_calls} | {""})
    return found


def drifts(day: Sequence[Features], trailing: Sequence[Features], limit: float, alpha: float) -> dict[str, Drift]:
    """A feature has drifted when it moved further than `limit` and chance explains it less than `alpha` of the time."""
    from scipy.stats import ks_2samp

    seen = Counter(name for each in (*day, *trailing) for name in each)
    names = [name for name, n in seen.most_common(MAX_FIELDS + 8) if n >= MIN_TRACES or not name.startswith("output.")]
    found = {}
    for name in sorted(names):
        # An output that lacks a field counts as having it empty, so that a field that disappears is drift.
        is_field = name.startswith("output.")
        now, before = (
            [each.get(name, ("",)) for each in side if ("output length" if is_field else name) in each]
            for side in (day, trailing)
        )
        distance = p = None
        if min(len(now), len(before)) >= MIN_TRACES:
            test = ks_2samp(*_as_numbers(now, before), method="asymp")
            distance, p = float(test.statistic), float(test.pvalue)
        drifted = distance is not None and p is not None and distance > limit and p < alpha / len(names)
        found[name] = Drift(distance=distance, p=p, n=len(now), trailing_n=len(before), drifted=drifted)
    return found


def _words(text: str) -> tuple[str, ...]:
    """The distinct words of a text.

    Numbers are dropped, since dates and counters change every day, but a value of one or two characters is kept as a
    category.
    """
    words = _WORD.findall(text[:2000].casefold())
    return tuple(islice(dict.fromkeys(words), 100)) or (text if len(text) <= 2 else "0",)


def _as_numbers(*sides: list[float | tuple[str, ...]]) -> list[list[float]]:
    """Turn each set of words into one number: its log odds of coming from the day rather than the days before.

    The odds are learnt on half of the traces, and only the other half is returned for the test.
    """
    sets = [[each for each in side if isinstance(each, tuple)] for side in sides]
    if not sets[0]:
        return [[each for each in side if not isinstance(each, tuple)] for side in sides]
    now, before = (Counter(word for words in side[::2] for word in words) for side in sets)
    sizes = [len(side[::2]) for side in sets]

    def odds(word: str) -> float:
        pooled = (now[word] + before[word]) / sum(sizes)
        return math.log((now[word] / sizes[0] + pooled) / (before[word] / sizes[1] + pooled)) if pooled else 0

    return [[math.fsum(map(odds, words)) / len(words) for words in side[1::2]] for side in sets]
