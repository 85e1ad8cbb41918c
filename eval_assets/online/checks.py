"""The monitor's checks. A change must be both large and unlikely by chance: either alone would raise false alarms."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from eval_assets.model import Finding, Verdict
from eval_assets.model.scorecard import Measure
from eval_assets.online.drift import MIN_TRACES, Drift
from eval_assets.online.period import Counted, Counts, Figures, Period
from eval_assets.online.specs import Monitor, MonitorCheck
from eval_assets.production.rises import FEWEST_ROWS, Rises
from eval_assets.support.wording import dollars, seconds, some

ALPHA = 0.01 / 7
"""The significance level of each of the seven comparisons with the trailing days. At most 1% of usual days alert."""

BOUND_ALPHA = 0.025
"""The significance level of a comparison with a floor or a ceiling from the config."""

_LARGE_TENANT = 0.05
"""A tenant with a smaller share of the traffic may fall silent without an alert."""

_LEAST_SECONDS = 0.05
"""A smaller rise in latency raises no alert, however large a share of the usual latency it is."""


def finding(name: MonitorCheck, verdict: Verdict, message: str) -> Finding:
    """A check that is inconclusive does not pass, and raises no alert."""
    return Finding(name=name, passed=verdict == "pass", blocking=verdict != "inconclusive", message=message)


def not_measured(name: MonitorCheck, why: str | None) -> Finding:
    return Finding(name=name, passed=False, blocking=False, measured=False, message=f"Not measured: {why}.")


@dataclass(frozen=True)
class Rates:
    """The checks on counts of traces, each in all and in every tenant."""

    day: Period
    trailing: Period
    rises: Rises
    tenant_name: Callable[[str], str]
    """A tenant's name as a report may show it."""

    def traffic(self, trailing_days: Sequence[Counter[str | None]]) -> Finding:
        """`trailing_days` has each day's traces by tenant. The quietest day is the mark, so a weekend is no outage."""
        if not (traces := self.day.traces):
            return finding("traffic", "fail", "There was no traffic on this day, so nothing was measured.")
        busy_days = [each for each in trailing_days if each]
        if _collapsed(traces, quietest := min((each.total() for each in busy_days), default=0)):
            message = f"{traces:,} traces, under a quarter of the quietest trailing day's {quietest:,}."
            return finding("traffic", "fail", message)
        faults = []
        for tenant, before in sorted(self.trailing.by_tenant.items()):
            now, quietest = self.day.by_tenant.get(tenant, Counts()).traces, min(each[tenant] for each in busy_days)
            if before.traces >= _LARGE_TENANT * self.trailing.traces and _collapsed(now, quietest):
                name = self.tenant_name(tenant)
                faults.append(f"tenant {name} has {now:,}, under a quarter of its quietest trailing day's {quietest:,}")
        if risen := self._risen("no_input", ALPHA / 2):
            faults.append(f"traces with no input rose {risen}")
        if risen := self._risen("no_output", ALPHA / 2):
            faults.append(f"traces with neither an output nor an error rose {risen}")
        figure = f"{traces:,} traces, and {self.trailing.traces:,} in the {len(trailing_days)} days before"
        if blank := self.day.counts.no_output:
            figure += f"; {blank:,} of the day's have neither an output nor an error"
        if outages := self.day.counts.outages:
            figure += f"; {outages:,} of the day's replies only report a fault"
        message = f"{'; '.join([figure, *faults])}.{self.rises.note('no_input', 'no_output')}"
        # Where no trace has an output, production may simply not record any.
        is_mostly_blank = traces < 2 * blank and blank + self.day.counts.errors < traces
        is_down = traces < 2 * outages
        return finding(
            "traffic", "fail" if faults or is_down else "inconclusive" if is_mostly_blank else "pass", message
        )

    def check(self, name: MonitorCheck, of: Counted, now: Measure, ceiling: float | None) -> Finding:
        from scipy.stats import binom

        if now.value is None:
            return not_measured(name, now.why)
        count, before = self.day.counts.rate(of).found, self.trailing.counts.rate(of)
        what = "traces have an error" if of == "errors" else "ratings are complaints"
        figure = f"{count:,} of {now.n:,} {what} ({now.value:.1%})"
        over, risen = ceiling is not None and now.value > ceiling, self._risen(of, ALPHA)
        if over and binom.sf(count - 1, now.n, ceiling) < BOUND_ALPHA:
            return finding(name, "fail", f"{figure}, over the ceiling of {ceiling:.1%}.")
        if risen:
            return finding(name, "fail", f"{figure}: a rise {risen}.{self.rises.note(of)}")
        if before.rows:
            figure += f"; before, {before}"
        if over:
            return finding(name, "inconclusive", f"{figure}: over the ceiling of {ceiling:.1%}, but within chance.")
        return finding(name, "pass", f"{figure}.")

    def _risen(self, of: Counted, level: float) -> str:
        """Where the rate rose, with its counts. Where there are tenants, they share half of the `level`."""
        tenants = {name: each for name, each in self.day.by_tenant.items() if each.rate(of).rows >= FEWEST_ROWS}
        if len(self.day.by_tenant) < 2:
            tenants = {}
        groups = [("overall", self.day.counts, self.trailing.counts, level / 2 if tenants else level)]
        for tenant, now in sorted(tenants.items(), key=lambda item: (-item[1].rate(of).found, item[0])):
            if now.rate(of).found or self.rises.marks:
                before = self.trailing.by_tenant.get(tenant, Counts())
                groups.append((f"in tenant {self.tenant_name(tenant)}", now, before, level / 2 / len(tenants)))
        return some(
            [
                f"{where} from {usual} to {now.rate(of)}"
                for where, now, before, share in groups
                if (usual := self.rises.rose_from(of, where, now.rate(of), before.rate(of), share))
            ]
        )


def _collapsed(traces: int, quietest: int) -> bool:
    from scipy.stats import binom

    return traces < quietest / 4 and bool(binom.cdf(traces, traces + quietest, 0.5) < ALPHA)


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
