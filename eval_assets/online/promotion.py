"""Whether a shadow candidate has shown enough to be promoted."""

import bisect
from collections import Counter

from eval_assets.metrics.rates import wilson
from eval_assets.metrics.three_way import three_way
from eval_assets.model import Verdict, worst
from eval_assets.model.scorecard import Measure, Part
from eval_assets.online.specs import Shadow

_MOST_ROWS = 10**7


class Bar(Part):
    """One condition for promotion: the lower bound of a rate's 95% interval must reach `min`."""

    rate: Measure
    unreached: int
    min: float
    verdict: Verdict
    rows_needed: int | None
    """How many more rows would pass at the rate so far; None where no number would."""
    reason: str


class Promotion(Part):
    verdict: Verdict
    reason: str
    rows_needed: int | None
    success: Bar
    agreement: Bar
    days: int
    """The number of days whose reports were pooled."""


def bar(name: str, passed: int, n: int, unreached: int, floor: float) -> Bar:
    """Compare a rate with its floor. An unreached row counts as a miss at worst, and as a success at best."""
    rate = wilson(passed, n) if n else Measure(why="no row was measured")
    share = passed / n if n else 1.0

    def holds(more: int) -> bool:
        total = n + unreached + more
        return n + more > 0 and (wilson(passed + share * more, total).low or 0) >= floor

    needed = bisect.bisect_left(range(_MOST_ROWS), True, key=holds) if share > floor or holds(0) else _MOST_ROWS
    upper_bound = (wilson(passed + unreached, n + unreached).high or 0) if n else 1.0
    verdict = three_way(holds_at_worst=holds(0), holds_at_best=upper_bound >= floor)
    if verdict == "pass":
        outlook = f"the lower bound reaches {floor:.1%}"
    elif verdict == "fail":
        outlook = f"the whole interval is under {floor:.1%}"
    elif needed < _MOST_ROWS:
        outlook = f"{needed:,} more rows {'at this rate' if n else 'without a miss'} would show {floor:.1%}"
    else:
        outlook = f"at this rate no number of rows would show {floor:.1%}"
    figure = f"{passed:,} of {n:,} ({share:.1%}, {rate.low:.1%} to {rate.high:.1%})" if n else "not measured"
    return Bar(
        rate=rate,
        unreached=unreached,
        min=floor,
        verdict=verdict,
        rows_needed=needed if needed < _MOST_ROWS else None,
        reason=f"{name}: {figure}{f', {unreached:,} unreached' if unreached else ''}; {outlook}.",
    )


def decide(counts: Counter[str], spec: Shadow, days: int) -> Promotion:
    """`counts` has the rows by the candidate's status and, of those that both answered, by `agree` and `differ`."""
    completed, unreached = counts["completed"], counts["unreached"]
    success = bar("Successful runs", completed, completed + counts["crashed"], unreached, spec.min_success)
    agreement = bar("Agreement", counts["agree"], counts["agree"] + counts["differ"], unreached, spec.min_agreement)
    needs = [success.rows_needed, agreement.rows_needed]
    return Promotion(
        verdict=worst([success.verdict, agreement.verdict]),
        reason=f"{success.reason} {agreement.reason}",
        rows_needed=None if None in needs else max(filter(None, needs), default=0),
        success=success,
        agreement=agreement,
        days=days,
    )
