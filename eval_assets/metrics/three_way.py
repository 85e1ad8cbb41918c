"""The one rule by which every gate decides between pass, fail and inconclusive.

Some trials may be unmeasured. A gate passes only if it would pass however badly they turn out, and fails only if it
would fail however well they turn out.
"""

from eval_assets.metrics.rates import EPSILON
from eval_assets.model import Verdict


def three_way(*, holds_at_worst: bool, holds_at_best: bool) -> Verdict:
    """The verdict on a condition, given whether it holds if the unmeasured trials all go badly, and all well."""
    if holds_at_worst != holds_at_best:
        return "inconclusive"
    return "pass" if holds_at_worst else "fail"


def at_least(floor: float, *, least: float, most: float) -> Verdict:
    """The verdict of an inclusive floor on a figure that will end between `least` and `most`."""
    return three_way(holds_at_worst=least >= floor - EPSILON, holds_at_best=most >= floor - EPSILON)


def at_most(ceiling: float, *, least: float, most: float) -> Verdict:
    """The verdict of an inclusive ceiling on a figure that will end between `least` and `most`."""
    return three_way(holds_at_worst=most <= ceiling + EPSILON, holds_at_best=least <= ceiling + EPSILON)
