"""How long the target took to answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import PositiveFloat

from eval_assets.metrics.gates import Bound
from eval_assets.metrics.metric import (
    ComparedFigure,
    RunMetric,
    SummaryRow,
)
from eval_assets.metrics.rates import (
    Figure,
    undefined,
)
from eval_assets.model.scorecard import (
    LatencySummary,
    Measure,
    Scorecard,
)
from eval_assets.support.spec import Spec
from eval_assets.support.table import Cell
from eval_assets.support.wording import not_measured, seconds

if TYPE_CHECKING:
    from eval_assets.metrics.figures import TrialFigures
    from eval_assets.metrics.scored import ScoredRun


class LatencyOptions(Spec):
    max_p95_latency: PositiveFloat | None = None
    """In seconds."""


class LatencyMetric(RunMetric):
    options = LatencyOptions

    @property
    def gate_names(self) -> Mapping[str, str]:
        return {"max_p95_latency": "p95_latency"}

    def measure(self, run: ScoredRun) -> dict[str, Any]:
        return {"latency": _summary(run.ledger.planned_trials(run.ledger.cases))}

    def bounds(self, run: ScoredRun, key: str, limit: float) -> list[Bound]:
        slow = [trial.case_id for trial in run.trials if trial and (trial.latency or 0.0) > limit]
        what = "the p95 latency in seconds"
        return [Bound(what, p95_of(run.trials, _latency), limit, is_ceiling=True, cases=slow, denominator="trial")]

    def summary_rows(self, card: Scorecard) -> Iterator[SummaryRow]:
        waited = f"{seconds(card.latency.waited)} more lost to retries and queueing" if card.latency.waited else ""
        yield SummaryRow("latency", "", latency_cell(card.latency), waited)

    def compared(self, card: Scorecard) -> Iterator[ComparedFigure]:
        found = card.latency
        for name, value in (("p50", found.p50), ("p95", found.p95), ("p99", found.p99)):
            measure = Measure(value=value, n=found.n, why=found.why)
            yield ComparedFigure(f"{name} latency", measure, higher_is_better=False, unit="seconds")

    def plotted(self, card: Scorecard) -> Mapping[str, float | None]:
        return {"latency p50 (s)": card.latency.p50, "latency p95 (s)": card.latency.p95}


def latency_cell(found: LatencySummary) -> Cell:
    if found.p50 is None:
        return Cell(not_measured(found.why), "muted")
    return Cell(f"p50 {seconds(found.p50)}, p95 {seconds(found.p95)}, p99 {seconds(found.p99)} n={found.n:,}")


def percentile(ordered: Sequence[float], share: float) -> float:
    """Interpolates between the two nearest of the sorted values. The last of them may be infinite."""
    place, part = divmod(round(share * (len(ordered) - 1), 9), 1)
    below = ordered[int(place)]
    return below + part * (ordered[int(place) + 1] - below) if part and below < math.inf else below


def _summary(planned: Sequence[TrialFigures | None]) -> LatencySummary:
    times, waited = sorted_times(planned, _latency), math.fsum(trial.waited for trial in planned if trial)
    if not times:
        return LatencySummary(waited=waited, why=_why_untimed(planned))
    p50, p95, p99 = (percentile(times, share) for share in (0.5, 0.95, 0.99))
    return LatencySummary(n=len(times), p50=p50, p95=p95, p99=p99, waited=waited)


def p95_of(planned: Sequence[TrialFigures | None], time_of: Callable[[TrialFigures], float | None]) -> Figure:
    """An unreached or untimed trial could take any time. A crashed one is left to the gate on the crash rate."""
    times = sorted_times(planned, time_of)
    if not times:
        return undefined(_why_untimed(planned))
    unknown = sum(trial is None or trial.status == "completed" for trial in planned) - len(times)
    return Figure(
        Measure(value=percentile(times, 0.95), n=len(times)),
        percentile([0.0] * unknown + times, 0.95),
        percentile(times + [math.inf] * unknown, 0.95),
    )


def _why_untimed(planned: Sequence[TrialFigures | None]) -> str:
    in_batches = any(trial and trial.batched for trial in planned)
    return "the target was called in batches" if in_batches else "no completed trial was timed"


def sorted_times(
    planned: Sequence[TrialFigures | None], time_of: Callable[[TrialFigures], float | None]
) -> list[float]:
    times = (time_of(each) for each in planned if each and each.status == "completed")
    return sorted(time for time in times if time is not None)


def _latency(trial: TrialFigures) -> float | None:
    return trial.latency
