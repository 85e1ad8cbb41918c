"""The monitor's checks. A change must be both large and unlikely by chance: either alone would raise false alarms."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from eval_assets.model.scorecard import Measure
from eval_assets.online.drift import MIN_TRACES, Drift
from eval_assets.online.period import Figures, Period
from eval_assets.online.specs import Monitor
from eval_assets.support.wording import dollars, seconds

ALPHA = 0.01 / 6
"""For each of the six comparisons with the trailing days, so that at most one ordinary day in a hundred alerts."""

BOUND_ALPHA = 0.025
_LEAST_RISE = 0.01
_LEAST_SECONDS = 0.05


class Result(NamedTuple):
    state: Literal["pass", "fail", "unsure", "unmeasured"]
    """`unsure`: what the user asked for could not be shown either way. `unmeasured`: there is no such figure."""
    message: str


def traffic(day: int, trailing: Sequence[int]) -> Result:
    """Against the quietest day with any traffic, so that a weekend is not an outage."""
    from scipy.stats import binom

    if not day:
        return Result("fail", "There was no traffic on this day, so nothing was measured.")
    quietest = min(filter(None, trailing), default=0)
    if day < quietest / 4 and binom.cdf(day, day + quietest, 0.5) < ALPHA:
        return Result("fail", f"{day:,} traces, under a quarter of the quietest trailing day's {quietest:,}.")
    return Result("pass", f"{day:,} traces, and {sum(trailing):,} in the {len(trailing)} days before.")


def rate(what: str, now: Measure, before: Measure, ceiling: float | None, max_rise: float) -> Result:
    from scipy.stats import binom, fisher_exact

    if now.value is None:
        return _unmeasured(now.why, asked=ceiling is not None)
    count = round(now.value * now.n)
    figure = f"{count:,} of {now.n:,} {what} ({now.value:.1%})"
    over = ceiling is not None and now.value > ceiling
    if over and binom.sf(count - 1, now.n, ceiling) < BOUND_ALPHA:
        return Result("fail", f"{figure}, over the ceiling of {ceiling:.1%}.")
    if before.value is not None:
        earlier = round(before.value * before.n)
        figure += f"; before, {earlier:,} of {before.n:,} ({before.value:.1%})"
        table = [[count, now.n - count], [earlier, before.n - earlier]]
        is_large = now.value > max(before.value * (1 + max_rise), before.value + _LEAST_RISE)
        if is_large and fisher_exact(table, alternative="greater").pvalue < ALPHA:
            return Result("fail", f"{figure}: a rise.")
    if over:
        return Result("unsure", f"{figure}: over the ceiling of {ceiling:.1%}, but within chance.")
    return Result("pass", f"{figure}.")


def latency(day: Period, trailing: Period, figures: Figures, spec: Monitor) -> Result:
    """The median and the tail, each by the share of the day's traces that took longer than it may."""
    import numpy as np
    from scipy.stats import binom, fisher_exact

    now, ceiling = figures.latency, spec.max_p95_latency
    if now.p50 is None or now.p95 is None:
        return _unmeasured(now.why, asked=ceiling is not None)
    figure = f"p50 {seconds(now.p50)} and p95 {seconds(now.p95)} over {now.n:,} traces"
    today, before = np.asarray(day.latencies), np.asarray(trailing.latencies)
    over = ceiling is not None and now.p95 > ceiling
    if ceiling is not None and over and binom.sf((today > ceiling).sum() - 1, now.n, 0.05) < BOUND_ALPHA:
        return Result("fail", f"{figure}, over the ceiling of {ceiling:g} s.")
    for share in (50, 95) if len(before) else ():
        then, mine = float(np.percentile(before, share)), float(np.percentile(today, share))
        if mine > max(then * (1 + spec.max_rise), then + _LEAST_SECONDS):
            table = [[(side > then).sum(), (side <= then).sum()] for side in (today, before)]
            if fisher_exact(table, alternative="greater").pvalue < ALPHA / 2:
                return Result("fail", f"{figure}; before, p{share} was {seconds(then)} over {len(before):,}: a rise.")
    if over:
        return Result("unsure", f"{figure}: over the ceiling of {ceiling:g} s, but within chance.")
    return Result("pass", f"{figure}.")


def cost(day: Period, trailing: Period, figures: Figures, spec: Monitor) -> Result:
    import numpy as np
    from scipy.stats import t

    now, ceiling = figures.cost_per_trace, spec.max_cost_per_trace
    if now.value is None:
        return _unmeasured(now.why, asked=ceiling is not None)
    figure = f"{dollars(now.value)} a trace, over the {now.n:,} of {day.traces:,} with a cost"
    # The traces without a cost may have been free, or dear.
    if ceiling is not None and round(now.value * now.n / day.traces, 12) > ceiling:
        return Result("fail", f"{figure}, over the ceiling of {dollars(ceiling)}.")
    sides = np.asarray(day.costs), np.asarray(trailing.costs)
    if (fewest := min(map(len, sides))) > 1 and now.value > (then := float(sides[1].mean())) * (1 + spec.max_rise):
        error = sum(side.var(ddof=1) / len(side) for side in sides) ** 0.5
        if now.value - then > t.isf(ALPHA, fewest - 1) * error:
            return Result("fail", f"{figure}; before, {dollars(then)} over {len(sides[1]):,}: a rise.")
    if ceiling is not None and now.n < day.traces:
        return Result("unsure", f"{figure}, so the ceiling of {dollars(ceiling)} cannot be confirmed.")
    return Result("pass", f"{figure}.")


def drift(found: Mapping[str, Drift]) -> Result:
    measured = {name: each for name, each in found.items() if each.distance is not None}
    if not measured:
        return _unmeasured(f"it needs {MIN_TRACES} traces on the day and {MIN_TRACES} before it", asked=False)
    moved = [
        f"{name} by {each.distance:.2f} ({each.n:,} traces against {each.trailing_n:,})"
        for name, each in measured.items()
        if each.drifted
    ]
    message = f"{len(moved)} of {len(measured)} features moved"
    return Result("fail", f"{message}: {'; '.join(moved)}.") if moved else Result("pass", f"{message}.")


def _unmeasured(why: str | None, asked: bool) -> Result:
    return Result("unsure" if asked else "unmeasured", f"Not measured: {why}.")
