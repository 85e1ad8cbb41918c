"""The exact tests behind the regression gate."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from eval_assets.scorecard import Measure
from eval_assets.scoring.rates import Z


@functools.lru_cache(maxsize=4096)
def fisher(before: int, before_trials: int, after: int, after_trials: int) -> float:
    """One-sided: the chance that the later trials hold so few of the successes if nothing has changed."""
    return min(1.0, math.fsum(_hypergeometric(before + after, before_trials, after_trials)[: after + 1]))


def drop_p(cases: Iterable[tuple[int, int, int, int]]) -> float:
    """The chance of so few passes now if, within each case, the trials before and now were interchangeable.

    A case is its passes and trials before, then now. The distribution of the sum is exact: no shuffles are drawn.
    """
    kinds: Counter[tuple[int, int, int]] = Counter()
    observed = 0
    for (before, before_trials, now, now_trials), count in Counter(cases).items():
        if now_trials and 0 < before + now < before_trials + now_trials:
            kinds[before + now, before_trials, now_trials] += count
            observed += now * count
    size = 1 << sum(now_trials * count for (_, _, now_trials), count in kinds.items()).bit_length()
    if size == 1:
        return 1.0
    import numpy as np

    spectrum = np.ones(size // 2 + 1, dtype=complex)
    for kind, count in kinds.items():
        spectrum *= np.fft.rfft(_hypergeometric(*kind), size) ** count
    return min(1.0, max(0.0, round(float(np.fft.irfft(spectrum, size)[: observed + 1].sum()), 12)))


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
