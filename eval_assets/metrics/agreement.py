"""How far a judge, or a second labeller, agrees with the labels."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Literal

from eval_assets.metrics.rates import EPSILON, Z, wilson
from eval_assets.model.scorecard import Measure, Validation

Side = Literal[1, 2]
"""The first or the second of two outputs. It refers to their original order, even if the judge saw them swapped."""


def kappa(pairs: Iterable[tuple[Hashable, Hashable]]) -> Measure:
    """Cohen's kappa. Its interval is Wilson's for the agreement, rescaled, which stays open at full agreement."""
    rated = list(pairs)
    n = len(rated)
    if not n:
        return Measure(why="nothing was rated twice")
    first, second = Counter(one for one, _ in rated), Counter(other for _, other in rated)
    by_chance = sum(count * second[label] for label, count in first.items()) / n**2
    if by_chance == 1:
        return Measure(n=n, why="both gave one and the same label throughout")
    agreed = wilson(sum(one == other for one, other in rated), n)
    ends = (agreed.value, agreed.low, agreed.high)
    value, low, high = (max(-1.0, ((end or 0.0) - by_chance) / (1 - by_chance)) for end in ends)
    return Measure(value=value, n=n, low=low, high=high)


def sensitivity_specificity(pairs: Iterable[tuple[bool, bool]]) -> tuple[Measure, Measure]:
    """From (label, verdict) pairs, the share of the passes that the judge passed and of the fails that it failed."""
    cells = Counter(pairs)
    sensitivity, specificity = (
        wilson(cells[label, label], cells[label, True] + cells[label, False]) for label in (True, False)
    )
    return sensitivity, specificity


def validation(
    pairs: Iterable[tuple[bool, bool | None]],
    *,
    min_kappa: float = 0.6,
    min_labels: int = 15,
    classes: tuple[str, str] = ("passes", "fails"),
) -> Validation:
    """Validate a judge on (label, verdict) pairs, in which True is a pass and None is no verdict.

    It takes `min_labels` judged labels of each of the two `classes`. Fewer can show that it is worse than a coin.
    """
    given = list(pairs)
    ruled = [(label, verdict) for label, verdict in given if verdict is not None]
    sensitivity, specificity = sensitivity_specificity(ruled)
    found, no_verdict = kappa(ruled), len(given) - len(ruled)
    silent = f" The judge gave no verdict on {no_verdict} more." if no_verdict else ""
    status: Literal["validated", "failed", "not_validated"]
    agreed = sum(label == verdict for label, verdict in ruled)
    agreement = wilson(agreed, len(ruled))
    has_enough = min(sensitivity.n, specificity.n) >= max(1, min_labels)
    if not has_enough and agreement.high is not None and agreement.high < 0.5:
        status, reason = "failed", f"The judge agrees with only {agreed} of {len(ruled)} labels."
    elif found.value is None or not has_enough:
        status = "not_validated"
        reason = f"{sensitivity.n} {classes[0]} and {specificity.n} {classes[1]} are labelled and judged; "
        reason += f"each needs {min_labels}."
    else:
        holds = found.value >= min_kappa - EPSILON
        status = "validated" if holds else "failed"
        reason = f"Kappa is {found.value:.3f} on {found.n} labels, {'at least' if holds else 'below'} {min_kappa:g}."
    return Validation(
        status=status,
        reason=reason + silent,
        agreement=agreement,
        kappa=found,
        sensitivity=sensitivity,
        specificity=specificity,
        no_verdict=no_verdict,
    )


def corrected(rate: Measure, sensitivity: Measure, specificity: Measure) -> Measure:
    """A judged pass rate without the judge's errors (Rogan and Gladen), with Lang and Reiczigel's interval."""
    if rate.value is None or sensitivity.value is None or specificity.value is None:
        return Measure(n=rate.n, why=rate.why or "the judge's errors are not measured")
    n, m1, m0 = rate.n + Z * Z, sensitivity.n + 2, specificity.n + 2
    p = (rate.value * rate.n + Z * Z / 2) / n
    q1, q0 = (sensitivity.value * sensitivity.n + 1) / m1, (specificity.value * specificity.n + 1) / m0
    if min(sensitivity.value + specificity.value, q1 + q0) <= 1 + EPSILON:
        return Measure(n=rate.n, why="the judge is no better than chance")
    t = (p + q0 - 1) / (q0 + q1 - 1)
    variance1, variance0 = q1 * (1 - q1) / m1, q0 * (1 - q0) / m0
    centre = t + 2 * Z * Z * (t * variance1 - (1 - t) * variance0)
    half = Z * math.sqrt(p * (1 - p) / n + (1 - t) ** 2 * variance0 + t**2 * variance1) / (q0 + q1 - 1)
    estimate = (rate.value + specificity.value - 1) / (specificity.value + sensitivity.value - 1)
    value, low, high = (min(1.0, max(0.0, each)) for each in (estimate, centre - half, centre + half))
    return Measure(value=value, n=rate.n, low=min(low, value), high=max(high, value))


def winner(original: Side | None, swapped: Side | None) -> Side | None:
    """The output that won in both orders, if one did."""
    return original if original == swapped else None


def pairwise_validation(
    rows: Iterable[tuple[Side, Side | None, Side | None]], *, min_kappa: float = 0.6, min_labels: int = 15
) -> Validation:
    """Validate a judge on rows of the labelled winner, its choice in the original order, and its choice when swapped.

    A judge that changes its mind with the order is wrong on that pair. Leaving such pairs out would flatter it.
    """
    pairs = list(rows)
    verdicts = [
        (label == 1, None if None in (original, swapped) else (label == 1) == (winner(original, swapped) == label))
        for label, original, swapped in pairs
    ]
    found = validation(verdicts, min_kappa=min_kappa, min_labels=min_labels, classes=("wins of A", "of B"))
    consistent = sum(winner(original, swapped) is not None for _, original, swapped in pairs)
    consistency = wilson(consistent, len(pairs) - found.no_verdict)
    return found.model_copy(update={"swap_consistency": consistency})
