"""The exact tests behind the regression gate."""

import functools
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean, pvariance

from eval_assets.metrics.rates import EPSILON, Z
from eval_assets.model.scorecard import Measure

_RANKED_TRIALS = 10
"""The rank test uses this many trials of a case on each side, which bounds the time that it takes."""

_MOST_EXACT_CASES = 500
"""With more cases that vary than this, the rank test uses the normal approximation."""


@functools.lru_cache(maxsize=4096)
def fisher(before: int, before_trials: int, after: int, after_trials: int) -> float:
    """Fisher's one-sided test: the chance that the later trials hold so few successes if nothing has changed."""
    return min(1.0, math.fsum(_hypergeometric(before + after, before_trials, after_trials)[: after + 1]))


def share_rose_p(count: int, total: int, count_before: int, total_before: int) -> float:
    """Fisher's one-sided test that `count` of `total` is a larger share than before. It suits counts of any size."""

    def log_ways(size: int, chosen: int) -> float:
        return math.lgamma(size + 1) - math.lgamma(chosen + 1) - math.lgamma(size - chosen + 1)

    both = count + count_before
    all_ways = log_ways(total + total_before, both)
    as_large = range(count, min(total, both) + 1)
    return min(
        1.0, math.fsum(math.exp(log_ways(total, n) + log_ways(total_before, both - n) - all_ways) for n in as_large)
    )


def drop_p(cases: Iterable[tuple[int, int, int, int]]) -> float:
    """The chance of so few passes now if, within each case, the trials before and now were interchangeable.

    A case is its passes and trials before, then now. The distribution of the sum is exact: no shuffles are drawn.
    """
    kinds: Counter[tuple[float, ...]] = Counter()
    observed = 0
    for (before, before_trials, now, now_trials), count in Counter(cases).items():
        if now_trials and 0 < before + now < before_trials + now_trials:
            kinds[tuple(_hypergeometric(before + now, before_trials, now_trials))] += count
            observed += now * count
    return _chance_of_at_most(observed, kinds)


def rank_drop_p(cases: Counter[tuple[tuple[float, ...], tuple[float, ...]]]) -> float:
    """The same test for scores, on their ranks within each case: a stratified Wilcoxon rank-sum test.

    `cases` counts the cases that have each pair of scores before and now. Ranks keep a few noisy cases from drowning
    out many steady ones. They ignore how far a score moved, so there is no drop unless the mean has fallen too.
    """
    if math.fsum((fmean(now) - fmean(before)) * count for (before, now), count in cases.items()) >= -EPSILON:
        return 1.0
    kinds: Counter[tuple[tuple[int, ...], int]] = Counter()
    observed = 0
    for (before, now), count in cases.items():
        before, now = before[:_RANKED_TRIALS], now[:_RANKED_TRIALS]
        pooled = sorted(before + now)
        if pooled[0] != pooled[-1]:
            # Twice the mid-rank, less one, which is a whole number even where scores tie.
            rank = {value: bisect_left(pooled, value) + bisect_right(pooled, value) for value in pooled}
            kinds[tuple(rank[value] for value in pooled), len(now)] += count
            observed += sum(rank[value] for value in now) * count
    if kinds.total() <= _MOST_EXACT_CASES:
        sums: Counter[tuple[float, ...]] = Counter()
        for kind, count in kinds.items():
            sums[_sums_of_draws(*kind)] += count
        return _chance_of_at_most(observed, sums)
    mean = math.fsum(fmean(ranks) * drawn * count for (ranks, drawn), count in kinds.items())
    variance = math.fsum(
        pvariance(ranks) * drawn * (len(ranks) - drawn) / (len(ranks) - 1) * count
        for (ranks, drawn), count in kinds.items()
    )
    return NormalDist(mean, math.sqrt(variance)).cdf(observed + 1)


def _chance_of_at_most(observed: int, kinds: Counter[tuple[float, ...]]) -> float:
    """The chance that a sum of independent whole numbers is at most `observed`.

    Each key of `kinds` is a distribution over 0, 1, 2 and so on, and its count is the number of terms that follow it.
    """
    if not kinds:
        return 1.0
    import numpy as np

    size = 1 << sum((len(chances) - 1) * count for chances, count in kinds.items()).bit_length()
    spectrum = np.ones(size // 2 + 1, dtype=complex)
    for chances, count in kinds.items():
        spectrum *= np.fft.rfft(chances, size) ** count
    return min(1.0, max(0.0, round(float(np.fft.irfft(spectrum, size)[: observed + 1].sum()), 12)))


@functools.lru_cache(maxsize=4096)
def _sums_of_draws(values: tuple[int, ...], drawn: int) -> tuple[float, ...]:
    """By total, the chance that `drawn` of the values, taken without replacement, add up to it."""
    ways: list[Counter[int]] = [Counter({0: 1}), *(Counter() for _ in range(drawn))]
    for value in values:
        for taken in range(drawn, 0, -1):
            ways[taken].update({total + value: count for total, count in ways[taken - 1].items()})
    return tuple(ways[drawn][total] / math.comb(len(values), drawn) for total in range(max(ways[drawn]) + 1))


def discoveries(ps: Sequence[float], level: float) -> list[bool]:
    """Benjamini and Hochberg's rule. If nothing has changed, the chance of any discovery is at most `level`."""
    cut = max((p for rank, p in enumerate(sorted(ps), 1) if p <= level * rank / len(ps)), default=-1.0)
    return [p <= cut for p in ps]


def paired_difference(differences: Sequence[float]) -> Measure:
    """Agresti and Min's interval: half a case is added at each of -1 and 1, and a whole one at 0."""
    if not differences:
        return Measure(why="no case was measured in both")
    total, size = math.fsum(differences), len(differences) + 2
    centre, value = total / size, total / len(differences)
    half = Z * math.sqrt(((math.fsum(each * each for each in differences) + 1) / size - centre**2) / size)
    low, high = max(-1.0, min(value, centre - half)), min(1.0, max(value, centre + half))
    return Measure(value=value, n=len(differences), low=low, high=high)


def _hypergeometric(successes: int, before_trials: int, after_trials: int) -> list[float]:
    """By number, the chance that so many of the successes fall to the later trials."""
    total = before_trials + after_trials
    ways = math.comb(total, after_trials)
    return [
        math.comb(successes, number) * math.comb(total - successes, after_trials - number) / ways
        for number in range(after_trials + 1)
    ]
