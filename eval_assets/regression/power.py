"""The drops that a dataset of a given size and noise lets the regression gate see."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist

from eval_assets.metrics.rates import Z
from eval_assets.model.outcomes import (
    Outcomes,
    Tally,
)
from eval_assets.model.scorecard import Power
from eval_assets.regression.pairing import BASELINE_TRIALS, Pairing, gated_series, measured, values_by_case
from eval_assets.support.wording import count, some

_DROPS = (0.01, 0.02, 0.05, 0.1)
_Z_SUM_SQUARED = (Z + NormalDist().inv_cdf(0.8)) ** 2
"""(z(a/2) + z(b))^2 for a level of 0.05 and a power of 0.8."""


def power(now: Outcomes, baseline: Outcomes | None) -> dict[str, Power]:
    """By skill, what a comparison with a baseline of five trials a case can see."""
    pairing = baseline and Pairing(now, baseline)
    found = {}
    for skill, cases in now.results.items():
        tallies = Counter(Tally.of(outcomes[: now.planned]) for outcomes in cases.values())
        tallies.update(map(Tally.of, pairing.earlier_outcomes(skill).values() if pairing else ()))
        repeated = Counter({tally: count for tally, count in tallies.items() if tally.measured > 1})
        if repeated:
            spread = math.fsum(_sample_variance(tally) * count for tally, count in repeated.items()) / repeated.total()
        elif (total := Tally.total(tallies)).measured:
            rate = total.passed / total.measured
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


def sensitivity(now: Outcomes, baseline: Outcomes | None, unlabelled_tenants: Sequence[str]) -> str | None:
    """For a sample from production, a sentence on the smallest fault that breaks one of its cases nine times in ten."""
    left_out = {*now.held, *(filter(Pairing(now, baseline).is_new, now.cases) if baseline and now.sampled else ())}
    by_series = (
        {case for case, values in values_by_case(now, series).items() if measured(values)} - left_out
        for series in gated_series(now)
    )
    cases = min(filter(None, by_series), key=len, default=None) if now.sampled else None
    if not cases:
        return None

    def share(size: int) -> str:
        """A fault in a share f of the inputs reaches one of n cases with a chance of 1 - (1 - f)^n, here 0.9."""
        return f"{1 - 0.1 ** (1 / size):.1%}"

    sentence = (
        f"With {count(len(cases), 'scored case')}, the comparison with a baseline has nine chances in ten of seeing a "
        f"fault that breaks {share(len(cases))} of all inputs"
    )
    tenants = Counter(now.tenants[case] for case in cases if case in now.tenants)
    if len(tenants) > 1:
        fewest = min(tenants.values())
        sentence += f", or {share(fewest)} of those of the tenant with the fewest cases ({fewest:,})"
    if unseen := [tenant for tenant in unlabelled_tenants if tenant not in tenants]:
        sentence += f". That leaves out tenant {some(unseen)}, where no case is scored"
    return f"{sentence}."


def _sample_variance(case: Tally) -> float:
    """The variance of one case's measured trials, with a pass as 1 and a fail as 0."""
    return case.passed * case.failed_or_crashed / (case.measured * (case.measured - 1))


def cases_needed(variance: float, drop: float) -> int:
    """The cases that it takes to see `drop` four times in five, where `variance` is that of one case's difference.

    This is the normal approximation for a paired test at a level of 0.05.
    """
    return math.ceil(_Z_SUM_SQUARED * variance / drop**2)


def smallest_drop(noise: float, n: int) -> float:
    """The least drop d that `n` cases show. A drop hits only some cases, so it adds d (1 - d) to the variance."""
    z2 = _Z_SUM_SQUARED
    return (z2 + math.sqrt(z2**2 + 4 * (n + z2) * z2 * noise)) / (2 * (n + z2))
