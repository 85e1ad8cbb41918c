"""The figures that the monitor collects, for a day's traffic and for the days before it."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, TypeAlias

from eval_assets.metrics.rates import wilson
from eval_assets.model import Trace
from eval_assets.model.scorecard import LatencySummary, Measure, Part
from eval_assets.online.drift import features
from eval_assets.production.reservoir import TraceSample
from eval_assets.production.rises import Rate
from eval_assets.support.empty_replies import has_empty_reply, holds_nothing
from eval_assets.support.failure_reports import reply_reports_an_outage

DRIFT_SAMPLE = 2000

Counted: TypeAlias = Literal["errors", "complaints", "no_input", "no_output"]


def has_output(trace: Trace) -> bool:
    return not (trace.output is None or holds_nothing(trace.output) or has_empty_reply(trace.output))


class Figures(Part):
    """What a report says about one period."""

    traces: int
    error_rate: Measure
    complaint_rate: Measure
    """Among the traces with feedback."""
    latency: LatencySummary
    """Over the traces without an error."""
    cost_per_trace: Measure
    """In dollars, over the traces with a known cost."""
    usd: float | None
    """Unknown unless every trace has a cost."""


@dataclass(slots=True)
class Counts:
    """Counts the traces of a period, or of one tenant in it."""

    traces: int = 0
    errors: int = 0
    rated: int = 0
    complaints: int = 0
    no_input: int = 0
    no_output: int = 0
    """Of the traces without an error."""
    outages: int = 0
    """The traces without an error whose reply only reports a fault."""

    def add(self, trace: Trace) -> None:
        self.traces += 1
        self.errors += bool(trace.error)
        self.rated += trace.complaint is not None
        self.complaints += bool(trace.complaint)
        self.no_input += trace.input in (None, "")
        self.no_output += not (trace.error or has_output(trace))
        self.outages += not trace.error and reply_reports_an_outage(trace.output)

    def rate(self, of: Counted) -> Rate:
        return Rate(getattr(self, of), self.rated if of == "complaints" else self.traces)


class Period:
    """Collects the figures of one period, a trace at a time."""

    def __init__(self, seed: int) -> None:
        self.counts = Counts()
        self.by_tenant: dict[str, Counts] = defaultdict(Counts)
        self.latencies, self.costs = array("d"), array("d")
        self.features = TraceSample(DRIFT_SAMPLE, seed, features)

    @property
    def traces(self) -> int:
        return self.counts.traces

    def add(self, trace: Trace) -> None:
        self.counts.add(trace)
        if trace.tenant is not None:
            self.by_tenant[trace.tenant].add(trace)
        if trace.latency is not None and not trace.error:
            self.latencies.append(trace.latency)
        if trace.usage.usd is not None:
            self.costs.append(trace.usage.usd)
        self.features.offer(trace)

    def figures(self, records_errors: bool) -> Figures:
        import numpy as np

        rated = self.counts.rated
        errors = Measure(why="production records no errors" if self.traces else "there is no traffic")
        latency, cost = LatencySummary(why="no trace has a latency"), Measure(why="no trace has a cost")
        if self.latencies:
            p50, p95, p99 = map(float, np.percentile(self.latencies, [50, 95, 99]))
            latency = LatencySummary(n=len(self.latencies), p50=p50, p95=p95, p99=p99)
        if self.costs:
            cost = Measure(value=float(np.mean(self.costs)), n=len(self.costs))
        return Figures(
            traces=self.traces,
            error_rate=wilson(self.counts.errors, self.traces) if self.traces and records_errors else errors,
            complaint_rate=wilson(self.counts.complaints, rated) if rated else Measure(why="no trace has feedback"),
            latency=latency,
            cost_per_trace=cost,
            usd=float(np.sum(self.costs)) if self.costs and len(self.costs) == self.traces else None,
        )
