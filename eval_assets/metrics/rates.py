"""Rates over cases, with their intervals and with the room that unmeasured trials leave."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

from eval_assets.model.outcomes import Tally
from eval_assets.model.scorecard import Measure

Z = NormalDist().inv_cdf(0.975)

EPSILON = 1e-12
"""Figures that differ by less are equal. It exceeds any rounding error here, and one trial in a billion exceeds it."""

CaseValue: TypeAlias = tuple[float | None, float, float]
"""One case's result on its measured trials, then the least and the most that it can be with all of them."""

Estimator: TypeAlias = Callable[[int, int, int], float]
"""`pass_k` or `pass_at_k`."""


@dataclass(frozen=True, slots=True)
class Figure:
    """A measure, and the range that it can still come to once every trial is measured. Gates judge the range."""

    measure: Measure
    least: float = 0.0
    most: float = 1.0
    defined: bool = True
    """False where there is nothing to measure, so that no bound can be said to hold."""


def undefined(why: str) -> Figure:
    """A figure for which there is nothing to measure. A gate on it is inconclusive."""
    return Figure(Measure(why=why), defined=False)


def wilson(successes: float, n: int) -> Measure:
    """A rate with its 95% Wilson interval. A case with several trials is a fraction of a success."""
    if n == 0:
        return Measure(why="nothing was measured")
    return with_interval(successes / n, n, n)


def with_interval(rate: float, n: int, effective_n: float) -> Measure:
    """A rate over `n` things that carry as much information as `effective_n` independent ones."""
    rate = min(1.0, max(0.0, rate))
    pull = Z * Z / effective_n
    centre = (rate + pull / 2) / (1 + pull)
    half = math.sqrt(pull * rate * (1 - rate) + pull * pull / 4) / (1 + pull)
    low, high = 0.0 if rate == 0 else max(0.0, centre - half), 1.0 if rate == 1 else min(1.0, centre + half)
    return Measure(value=rate, n=n, low=low, high=high)


def case_mean(cases: Iterable[CaseValue]) -> Figure:
    """The mean of a value from 0 to 1 over the cases."""
    counts = Counter(cases)
    total = counts.total()
    if not total:
        return undefined("no case applies")
    measured = [(value, count) for (value, _, _), count in counts.items() if value is not None]
    return Figure(
        wilson(math.fsum(value * count for value, count in measured), sum(count for _, count in measured)),
        math.fsum(least * count for (_, least, _), count in counts.items()) / total,
        math.fsum(most * count for (_, _, most), count in counts.items()) / total,
    )


def weighted_mean(parts: Sequence[tuple[float, Figure]], n: int) -> Figure:
    """The mean of (weight, figure) pairs. Averaging the intervals' ends is safe however the parts are correlated."""
    weights = [weight for weight, _ in parts] if any(weight for weight, _ in parts) else [1.0] * len(parts)
    figures = [figure for _, figure in parts]

    def mean(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        if len(known) < len(weights):
            return None
        return math.fsum(weight * value for weight, value in zip(weights, known, strict=True)) / math.fsum(weights)

    value, low, high = (mean(getattr(each.measure, end) for each in figures) for end in ("value", "low", "high"))
    why = next((each.measure.why for each in figures if each.measure.value is None), None)
    return Figure(
        Measure(value=value, n=n, low=low, high=high, why=why),
        mean(each.least for each in figures) or 0.0,
        mean(each.most for each in figures) or 0.0,
        any(each.defined for each in figures),
    )


def pass_k(passes: int, trials: int, k: int) -> float:
    """The chance that k trials drawn from these all pass."""
    return math.comb(passes, k) / math.comb(trials, k)


def pass_at_k(passes: int, trials: int, k: int) -> float:
    """The chance that one of k trials drawn from these passes."""
    return 1 - math.comb(trials - passes, k) / math.comb(trials, k)


def pass_chance(tally: Tally, k: int = 1, estimator: Estimator = pass_k) -> CaseValue:
    """One case's pass^k or pass@k. At k = 1 either is its pass rate."""
    if tally.trials < k:
        return None, 0.0, 1.0
    value = estimator(tally.passed, tally.measured, k) if tally.measured >= k else None
    return value, estimator(tally.passed, tally.trials, k), estimator(tally.passed + tally.unmeasured, tally.trials, k)


def pass_rate(cases: Iterable[Tally], k: int = 1, estimator: Estimator = pass_k) -> Figure:
    """The mean of `pass_chance` over the cases, given a tally for each."""
    values: Counter[CaseValue] = Counter()
    for tally, count in Counter(cases).items():
        values[pass_chance(tally, k, estimator)] += count
    return case_mean(values)


def score_name(metric: str) -> str:
    """A skill's `metric` as a sentence names it."""
    return {"pass_rate": "pass rate", "f1": "F1", "mean": "mean score"}.get(metric, metric)
