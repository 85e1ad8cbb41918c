"""The monitor's checks. A change must be both large and unlikely by chance: either alone would raise false alarms."""

from collections.abc import Mapping, Sequence

from eval_assets.model import Finding, Verdict
from eval_assets.model.scorecard import Measure
from eval_assets.online.drift import MIN_TRACES, Drift
from eval_assets.online.period import Figures, Period
from eval_assets.online.specs import Monitor, MonitorCheck
from eval_assets.support.wording import dollars, seconds

ALPHA = 0.01 / 7
"""The significance level of each of the seven comparisons with the trailing days. At most 1% of usual days alert."""

BOUND_ALPHA = 0.025
"""The significance level of a comparison with a floor or a ceiling from the config."""

_LEAST_RISE = 0.01
_LEAST_SECONDS = 0.05


def finding(name: MonitorCheck, verdict: Verdict, message: str) -> Finding:
    """A check that is inconclusive does not pass, and raises no alert."""
    return Finding(name=name, passed=verdict == "pass", blocking=verdict != "inconclusive", message=message)


def not_measured(name: MonitorCheck, why: str | None) -> Finding:
    return Finding(name=name, passed=False, blocking=False, measured=False, message=f"Not measured: {why}.")


def traffic(day: int, trailing: Sequence[int]) -> Finding:
    """Compare the day's count with the quietest trailing day that had traffic, so that a weekend is no outage."""
    from scipy.stats import binom

    if not day:
        return finding("traffic", "fail", "There was no traffic on this day, so nothing was measured.")
    quietest = min(filter(None, trailing), default=0)
    if day < quietest / 4 and binom.cdf(day, day + quietest, 0.5) < ALPHA:
        return finding(
            "traffic", "fail", f"{day:,} traces, under a quarter of the quietest trailing day's {quietest:,}."
        )
    return finding("traffic", "pass", f"{day:,} traces, and {sum(trailing):,} in the {len(trailing)} days before.")


def rate(
    name: MonitorCheck, what: str, now: Measure, before: Measure, ceiling: float | None, max_rise: float
) -> Finding:
    from scipy.stats import binom, fisher_exact

    if now.value is None:
        return not_measured(name, now.why)
    count = round(now.value * now.n)
    figure = f"{count:,} of {now.n:,} {what} ({now.value:.1%})"
    over = ceiling is not None and now.value > ceiling
    if over and binom.sf(count - 1, now.n, ceiling) < BOUND_ALPHA:
        return finding(name, "fail", f"{figure}, over the ceiling of {ceiling:.1%}.")
    if before.value is not None:
        earlier = round(before.value * before.n)
        figure += f"; before, {earlier:,} of {before.n:,} ({before.value:.1%})"
        table = [[count, now.n - count], [earlier, before.n - earlier]]
        is_large = now.value > max(before.value * (1 + max_rise), before.value + _LEAST_RISE)
        if is_large and fisher_exact(table, alternative="greater").pvalue < ALPHA:
            return finding(name, "fail", f"{figure}: a rise.")
    if over:
        return finding(name, "inconclusive", f"{figure}: over the ceiling of {ceiling:.1%}, but within chance.")
    return finding(name, "pass", f"{figure}.")


def latency(day: Period, trailing: Period, figures: Figures, spec: Monitor) -> Finding:
    """Test the median and the 95th percentile. Each test counts the day's traces that took longer than the limit."""
    import numpy as np
    from scipy.stats import binom, fisher_exact

    now, ceiling = figures.latency, spec.max_p95_latency
    if now.p50 is None or now.p95 is None:
        return not_measured("latency", now.why)
    figure = f"p50 {seconds(now.p50)} and p95 {seconds(now.p95)} over {now.n:,} traces"
    today, before = np.asarray(day.latencies), np.asarray(trailing.latencies)
    over = ceiling is not None and now.p95 > ceiling
    if ceiling is not None and over and binom.sf((today > ceiling).sum() - 1, now.n, 0.05) < BOUND_ALPHA:
        return finding("latency", "fail", f"{figure}, over the ceiling of {ceiling:g} s.")
    for share in (50, 95) if len(before) else ():
        then, mine = float(np.percentile(before, share)), float(np.percentile(today, share))
        if mine > max(then * (1 + spec.max_rise), then + _LEAST_SECONDS):
            table = [[(side > then).sum(), (side <= then).sum()] for side in (today, before)]
            if fisher_exact(table, alternative="greater").pvalue < ALPHA / 2:
                return finding(
                    "latency", "fail", f"{figure}; before, p{share} was {seconds(then)} over {len(before):,}: a rise."
                )
    if over:
        return finding("latency", "inconclusive", f"{figure}: over the ceiling of {ceiling:g} s, but within chance.")
    return finding("latency", "pass", f"{figure}.")


def cost(day: Period, trailing: Period, figures: Figures, spec: Monitor) -> Finding:
    import numpy as np
    from scipy.stats import t

    now, ceiling = figures.cost_per_trace, spec.max_cost_per_trace
    if now.value is None:
        return not_measured("cost", now.why)
    figure = f"{dollars(now.value)} a trace, over the {now.n:,} of {day.traces:,} with a cost"
    # A trace without a cost may have been free, so it counts as 0 towards a fail. It also rules out a pass, below.
    if ceiling is not None and round(now.value * now.n / day.traces, 12) > ceiling:
        return finding("cost", "fail", f"{figure}, over the ceiling of {dollars(ceiling)}.")
    sides = np.asarray(day.costs), np.asarray(trailing.costs)
    if (fewest := min(map(len, sides))) > 1 and now.value > (then := float(sides[1].mean())) * (1 + spec.max_rise):
        error = sum(side.var(ddof=1) / len(side) for side in sides) ** 0.5
        if now.value - then > t.isf(ALPHA, fewest - 1) * error:
            return finding("cost", "fail", f"{figure}; before, {dollars(then)} over {len(sides[1]):,}: a rise.")
    if ceiling is not None and now.n < day.traces:
        return finding("cost", "inconclusive", f"{figure}, so the ceiling of {dollars(ceiling)} cannot be confirmed.")
    return finding("cost", "pass", f"{figure}.")


def drift(found: Mapping[str, Drift]) -> Finding:
    measured = {name: each for name, each in found.items() if each.distance is not None}
    if not measured:
        return not_measured("drift", f"it needs {MIN_TRACES} traces on the day and {MIN_TRACES} before it")
    moved = [
        f"{name} by {each.distance:.2f} ({each.n:,} traces against {each.trailing_n:,})"
        for name, each in measured.items()
        if each.drifted
    ]
    message = f"{len(moved)} of {len(measured)} features moved"
    if moved:
        return finding("drift", "fail", f"{message}: {'; '.join(moved)}.")
    return finding("drift", "pass", f"{message}.")
