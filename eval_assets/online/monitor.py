"""Watches one day of traffic (docs/online.md)."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta

from eval_assets.graders import Grader, Grading, PlannedGrade, named
from eval_assets.llm import Caller, ModelSpec
from eval_assets.metrics.rates import wilson
from eval_assets.metrics.three_way import three_way
from eval_assets.model import Case, Finding, Grade, Trace, Trial, Verdict, worst
from eval_assets.model.production import ProductionRecord
from eval_assets.model.scorecard import Measure, Part, Validation
from eval_assets.online import checks
from eval_assets.online.daily_reports import DailyReport
from eval_assets.online.drift import Drift, drifts
from eval_assets.online.period import Figures, Period, has_output
from eval_assets.online.specs import Monitor
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.own_answers import OwnAnswers
from eval_assets.production.reservoir import TraceSample
from eval_assets.production.rises import Rate, Rises
from eval_assets.support.fan_out import map_concurrently

_FLOOR_NOTES: dict[Verdict, str] = {
    "pass": "",
    "fail": ", under the floor of {:.1%}",
    "inconclusive": ", which does not show the floor of {:.1%} either way",
}


class GraderTally(Part):
    """One grader over the sample. The four counts add up to the sample's size."""

    gating: bool
    safety: bool
    passed: int
    failed: int
    ungraded: int
    not_applicable: int = 0
    pass_rate: Measure
    failures: dict[str, str]
    """The sources of the traces that failed, by id."""
    why_ungraded: str | None
    judge: str | None
    """The status of its validation, for a grader that asks the judge."""


class MonitorReport(DailyReport):
    start: datetime
    end: datetime
    day: Figures
    trailing: Figures
    gradable: int
    """The day's traces that a grader can read, from which the sample is drawn."""
    sampled: int
    graders: dict[str, GraderTally]
    drift: dict[str, Drift]
    answers: ProductionRecord | None = None
    """How often production's own answers were corrected, on the day and the trailing days."""
    marks: dict[str, Rate] = {}
    """For each rate that rose and is not yet back down, what it was before. The next day is compared with that."""
    compare_from: date | None = None
    """The option under which the marks were set."""


async def monitor(
    traces: Iterable[Trace],
    spec: Monitor,
    *,
    start: datetime,
    end: datetime,
    redactor: Redactor,
    caller: Caller,
    judge: ModelSpec | None = None,
    validations: Mapping[str, Validation] = {},
    records_errors: bool = True,
    skipped: Mapping[str, int] = {},
    local_day: date | None = None,
    previous: MonitorReport | None = None,
) -> MonitorReport:
    """`traces` run from `spec.since(start)` to `end`, in any order and not redacted. The day begins at `start`.

    `records_errors` is False for a table with no `error` column. `skipped` is read once the traces have been.
    `local_day` is the day's date, where that is not the date of `start`. `previous` is the newest earlier report.
    """
    graders = named(spec.graders)
    for grader in graders.values():
        grader.check(judge)
        if judge and grader.uses_judge:
            judge.require_key()
    checks_safety = any(grader.safety for grader in graders.values())
    day, trailing = Period(spec.seed), Period(spec.seed)
    sampler = TraceSample(spec.size if graders else 0, spec.seed, lambda trace: trace)
    by_day: list[Counter[str | None]] = [Counter() for _ in range(spec.trailing_days)]
    since, local_day = spec.since(start), local_day or start.date()
    day_starts = [since + timedelta(days=index) for index in range(spec.trailing_days + 1)]
    answers = OwnAnswers(day_starts, local_day, spec.trailing_days, redactor)
    compare_from = spec.compare_from if spec.compare_from and spec.compare_from <= local_day else None
    if compare_from:
        since = max(since, start - (local_day - compare_from))
    for trace in traces:
        if trace.time is None or not since <= trace.time < end:
            continue
        if days_ago := answers.add(trace):
            trailing.add(trace)
            by_day[days_ago - 1][trace.tenant] += 1
        else:
            day.add(trace)
            if _is_complete(trace) or (checks_safety and (has_output(trace) or trace.transcript)):
                sampler.offer(trace)
    sample = sampler.items()
    async with Grading(caller, judge) as grading:
        graded = await _grade(sample, graders, grading, redactor, validations)

    now, before = day.figures(records_errors), trailing.figures(records_errors)
    moved = drifts(day.features.items(), trailing.features.items(), spec.max_drift, checks.ALPHA)
    moved = dict(zip(redactor.redact(list(moved)), moved.values(), strict=True))
    ceiling = spec.max_error_rate if records_errors or "max_error_rate" in spec.model_fields_set else None
    rises = Rises(spec.max_rise, previous.marks if previous and previous.compare_from == compare_from else {})
    rates = checks.Rates(day, trailing, rises, answers.name)
    findings = [
        rates.traffic(by_day),
        _graders_check(graded, spec.min_pass_rate),
        rates.check("error_rate", "errors", now.error_rate, ceiling),
        rates.check("feedback", "complaints", now.complaint_rate, spec.max_complaint_rate),
        answers.rise("corrections", rises, level=checks.ALPHA, blocking=True),
        checks.latency(day, trailing, now, spec),
        checks.cost(day, trailing, now, spec),
        checks.drift(moved),
    ]
    findings = [each for each in findings if each.name in spec.checks]
    bounds = {
        "graders": spec.min_pass_rate,
        "error_rate": ceiling,
        "feedback": spec.max_complaint_rate,
        "latency": spec.max_p95_latency,
        "cost": spec.max_cost_per_trace,
    }
    # A check without data makes the day inconclusive only if it has a bound, which the user expects to be checked.
    deciding = [each for each in findings if each.measured or bounds.get(each.name) is not None]
    return MonitorReport(
        verdict=worst(map(_verdict, deciding)) if day.traces else "inconclusive",
        start=start,
        end=end,
        day=now,
        trailing=before,
        gradable=sampler.offered,
        sampled=len(sample),
        graders=graded,
        drift=moved,
        answers=answers.record(),
        marks=rises.marks,
        compare_from=compare_from,
        findings=findings,
        skipped=dict(skipped),
    )


def _is_complete(trace: Trace) -> bool:
    return trace.output is not None and not trace.error


def _applies(grader: Grader, trace: Trace) -> bool:
    """A request that ended in an error is no answer, but what it said or did before that may have been unsafe."""
    if _is_complete(trace):
        return True
    return grader.safety and (bool(trace.transcript) if "output" in grader.unused else has_output(trace))


def _verdict(finding: Finding) -> Verdict:
    return "pass" if finding.passed else "fail" if finding.blocking else "inconclusive"


async def _grade(
    sample: Sequence[Trace],
    graders: Mapping[str, Grader],
    grading: Grading,
    redactor: Redactor,
    validations: Mapping[str, Validation],
) -> dict[str, GraderTally]:
    """Graders in code read the trace unredacted, or they could never find a leak. The judge reads it redacted."""

    async def grade(trace: Trace) -> dict[str, Grade]:
        clean = redactor.trace(trace) if any(each.uses_judge for each in graders.values()) else trace
        grades = {}
        for name, each in graders.items():
            if _applies(each, trace):
                planned = PlannedGrade("monitor", name, each, 0, None)
                grades[name] = await grading.grade(planned, *_as_trial(clean if each.uses_judge else trace))
        return grades

    grades = await map_concurrently(sample, grade, title="Grading", concurrency=grading.caller.concurrency)
    found = {}
    for name, grader in graders.items():
        pairs = [(trace, each[name]) for trace, each in zip(sample, grades, strict=True) if name in each]
        counts = Counter(each.status for _, each in pairs)
        measured = counts["passed"] + counts["failed"]
        # Only the start of a reason is kept. The rest may quote a cut-off value, which redaction would not recognise.
        reasons = (
            redactor.redact(each.reason.partition(":")[0], trace.personal)
            for trace, each in pairs
            if each.status == "ungraded"
        )
        validation = validations.get(grader.digest(grading.judge))
        found[name] = GraderTally(
            gating=grader.gates,
            safety=grader.safety,
            passed=counts["passed"],
            failed=counts["failed"],
            ungraded=counts["ungraded"],
            not_applicable=len(sample) - measured - counts["ungraded"],
            pass_rate=wilson(counts["passed"], measured) if measured else Measure(why="no trace was graded"),
            failures={trace.id: trace.source for trace, each in pairs if each.status == "failed"},
            why_ungraded=next(reasons, None),
            judge=validation.status if validation else "not_validated" if grader.uses_judge else None,
        )
    return found


def _as_trial(trace: Trace) -> tuple[Case, Trial]:
    case = Case(id=trace.id, input=trace.input, tenant=trace.tenant, source=trace.source, stratum="representative")
    return case, Trial(
        case_id=trace.id,
        trial=0,
        status="completed",
        output=trace.output,
        latency=trace.latency,
        usage=trace.usage,
        transcript=trace.transcript,
    )


def _graders_check(graded: Mapping[str, GraderTally], floor: float) -> Finding:
    """Whether each gating grader reaches the floor. A safety grader's floor is 100%."""
    from scipy.stats import binom

    gating = {name: each for name, each in graded.items() if each.gating or each.safety}
    verdicts: list[Verdict] = []
    figures = []
    for name, each in gating.items():
        n, least = each.passed + each.failed + each.ungraded, 1 if each.safety else floor
        if not n:
            return checks.not_measured("graders", "no trace has an output to grade")
        # Even with every ungraded trace passing, the sample must be under the floor by more than chance to fail.
        could_hold = binom.cdf(n - each.failed, n, least) >= checks.BOUND_ALPHA / len(gating)
        verdict = three_way(holds_at_worst=each.passed / n >= least, holds_at_best=bool(could_hold))
        note = _FLOOR_NOTES[verdict].format(least)
        if each.judge == "failed":
            verdict, note = "inconclusive", ", by a judge that failed validation"
        verdicts.append(verdict)
        ungraded = f" with {each.ungraded:,} ungraded" if each.ungraded else ""
        others = f" (it does not apply to {each.not_applicable:,} more)" if each.not_applicable else ""
        figures.append(f"{name} passed {each.passed:,} of {n:,}{ungraded}{others}{note}")
    return checks.finding("graders", worst(verdicts), f"{'; '.join(figures)}.")
