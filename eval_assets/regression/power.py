"""The drops that a dataset of a given size and noise lets the regression gate see."""

import math
from collections import Counter
from statistics import NormalDist

from eval_assets.metrics.rates import Z, tally
from eval_assets.model.scorecard import Outcomes, Power
from eval_assets.regression.next_baseline import BASELINE_TRIALS
from eval_assets.regression.pairing import Pairing

_DROPS = (0.01, 0.02, 0.05, 0.1)
_REACH = (Z + NormalDist().inv_cdf(0.8)) ** 2
"""(z(a/2) + z(b))^2 for a level of 0.05 and a power of 0.8."""


def power(now: Outcomes, baseline: Outcomes | None) -> dict[str, Power]:
    """By skill, what a comparison with a baseline of five trials a case can see."""
    pairing = baseline and Pairing(now, baseline)
    found = {}
    for skill, cases in now.results.items():
        planned = Counter(letters[: now.planned] for letters in cases.values())
        earlier = Counter(pairing.earlier_letters(skill).values() if pairing else ())
        tallies = [(*tally(each), count) for each, count in (planned + earlier).items()]
        repeated = [(passes, trials, count) for passes, trials, count in tallies if trials > 1]
        if repeated:
            spreads = sum(
                count * passes * (trials - passes) / (trials**2 - trials) for passes, trials, count in repeated
            )
            spread = spreads / sum(count for _, _, count in repeated)
        elif measured := sum(trials * count for _, trials, count in tallies):
            rate = sum(passes * count for passes, _, count in tallies) / measured
            spread = rate * (1 - rate)
        else:
            continue
        noise = spread * (1 / now.planned + 1 / BASELINE_TRIALS)
        smallest = smallest_drop(noise, len(cases))
        found[skill] = Power(
            n=len(cases),
            variance=noise,
            smallest_drop=smallest if smallest <= 1 else None,
            cases_needed={f"{drop:g}": cases_needed(noise + drop * (1 - drop), drop) for drop in _DROPS},
            one_case=1 / len(cases),
            variance_measured=bool(repeated),
        )
    return found


def cases_needed(variance: float, drop: float) -> int:
    """To see `drop` four times in five, where `variance` is that of one case's difference."""
    return math.ceil(_REACH * variance / drop**2)


def smallest_drop(noise: float, n: int) -> float:
    """The d for which `n` cases are enough. A drop adds d (1 - d) to the variance, as it hits only some cases."""
    return (_REACH + math.sqrt(_REACH**2 + 4 * (n + _REACH) * _REACH * noise)) / (2 * (n + _REACH))
