"""The online analyses' reports as tables and numbers. None holds case text, so all can go into Dagster's metadata."""

from datetime import date

from eval_assets.metrics.rates import wilson
from eval_assets.model import Finding
from eval_assets.model.scorecard import Measure
from eval_assets.online.ab import AbReport
from eval_assets.online.daily_reports import DailyReport
from eval_assets.online.mine import MiningReport
from eval_assets.online.monitor import MonitorReport
from eval_assets.online.period import Figures
from eval_assets.online.shadow import ShadowReport
from eval_assets.production.tables import answer_tables
from eval_assets.support.table import Cell, Table, TableRow, Tone, table
from eval_assets.support.wording import dollars, not_measured, number, seconds, some

_COMMANDS = {MonitorReport: "monitor", ShadowReport: "shadow", AbReport: "ab", MiningReport: "mine"}
_EFFECTS: dict[str, Tone] = {"better": "pass", "worse": "fail"}
_JUDGE = {"not_validated": " (judge NOT VALIDATED)", "failed": " (judge FAILED VALIDATION)"}
_MOST_FIELDS = 40
_INTERVAL = "[95% interval]"


def command(report: DailyReport, day: date) -> str:
    """The command that prints this report again."""
    return f"eval-assets {_COMMANDS[type(report)]} --date {day} --stored"


def tables(report: DailyReport) -> list[Table]:
    own: list[Table] = []
    if isinstance(report, MonitorReport):
        own = [*_monitor(report), *answer_tables(report.answers)]
    elif isinstance(report, ShadowReport):
        own = _shadow(report)
    elif isinstance(report, AbReport):
        own = _experiment(report)
    elif isinstance(report, MiningReport):
        own = _mining(report)
    checks = [(_state(report, finding), finding.name, finding.message) for finding in report.findings]
    left_out = [(f"{n:,}", cause) for cause, n in report.skipped.items() if n]
    return [
        table("Checks", ["result", "check", "reason"], checks),
        *own,
        table("Left out", ["count", "what"], left_out),
    ]


def numbers(report: DailyReport) -> dict[str, float]:
    """The figures to plot over time, each rate with its denominator. One that was not measured is absent."""
    found: dict[str, Measure | float | None] = {}
    if isinstance(report, MonitorReport):
        day = report.day
        found = {
            "traces": day.traces,
            "error rate": day.error_rate,
            "complaint rate": day.complaint_rate,
            "latency p50 (s)": day.latency.p50,
            "latency p95 (s)": day.latency.p95,
            "latency n": day.latency.n or None,
            "cost a trace (USD)": day.cost_per_trace,
            "largest drift": max((d.distance for d in report.drift.values() if d.distance is not None), default=None),
            **{f"{name} pass rate": graded.pass_rate for name, graded in report.graders.items()},
        }
        if report.answers and not report.answers.only_corrections:
            own = report.answers.by_day.get(report.answers.last_day)
            found["correction rate"] = wilson(own.corrected, own.labelled) if own and own.labelled else None
    elif isinstance(report, ShadowReport):
        found = {
            "dagster/row_count": len(report.rows),
            "successful runs": report.success,
            "agreement": report.agreement,
            "accuracy delta": report.accuracy_delta,
            "pooled successful runs": report.promotion.success.rate,
            "pooled agreement": report.promotion.agreement.rate,
            "rows to review": len(report.review),
            "rows needed": report.promotion.rows_needed,
        }
    elif isinstance(report, AbReport):
        found = {"rows": report.rows} | {f"{name} outcome": arm.outcome for name, arm in report.arms.items()}
        for name, effect in report.effects.items():
            by = effect.difference if effect.result != "untrusted" else Measure()
            found |= {f"{name} effect": by, f"{name} effect low": by.low, f"{name} effect high": by.high}
    elif isinstance(report, MiningReport):
        found = {"traces": report.total, "unclassified": report.unclassified}
        if report.total > report.unclassified:
            found |= {name.replace("_", " "): n for name, n in report.outcomes.items()}
            found |= {
                "tool calls": report.calls,
                "failed calls": report.failures,
                "pattern count": len(report.patterns),
            }
    flat: dict[str, float | None] = {}
    for name, each in found.items():
        if not isinstance(each, Measure):
            flat[name] = each
        elif each.value is not None:
            flat |= {name: each.value, f"{name} n": each.n}
    return {name: value for name, value in flat.items() if value is not None}


def _state(report: DailyReport, finding: Finding) -> Cell:
    if finding.passed:
        return Cell("PASS", "pass")
    if not finding.measured:
        return Cell("UNMEASURED", "inconclusive")
    if finding.blocking:
        return Cell("FAIL", "fail") if report.verdict == "fail" else Cell("UNMEASURED", "inconclusive")
    return Cell("WARN" if finding.name == "crossover" else "INCONCLUSIVE", "inconclusive")


def _monitor(report: MonitorReport) -> list[Table]:
    def column(figures: Figures) -> TableRow:
        latency, cost = figures.latency, figures.cost_per_trace
        return (
            f"{figures.traces:,}",
            figures.error_rate,
            figures.complaint_rate,
            f"p50 {seconds(latency.p50)}, p95 {seconds(latency.p95)} n={latency.n:,}"
            if latency.n
            else Cell(not_measured(latency.why), "muted"),
            cost if cost.value is None else f"{dollars(cost.value)} n={cost.n:,}",
        )

    names = ("traces", "error rate", "complaint rate", "latency", "cost a trace")
    graders = [
        (
            name + ("" if each.gating or each.safety else " (informs)") + _JUDGE.get(each.judge or "", ""),
            each.pass_rate,
            f"{each.ungraded:,}" if each.ungraded else "",
            f"{each.failed:,}: {some(list(each.failures))}" if each.failed else "",
        )
        for name, each in report.graders.items()
    ]
    sampled = f"On {report.sampled:,} of the {report.gradable:,} traces that can be graded."
    by_distance = sorted(report.drift.items(), key=lambda item: (not item[1].drifted, -(item[1].distance or 0)))
    drift = [
        (name, number(each.distance), f"{each.n:,} against {each.trailing_n:,}", Cell("moved" * each.drifted, "fail"))
        for name, each in by_distance
        if each.distance is not None
    ]
    return [
        table(
            "Figures",
            ["figure", "this day", "the days before"],
            zip(names, column(report.day), column(report.trailing), strict=True),
        ),
        table("Graders", ["grader", f"pass rate {_INTERVAL}", "ungraded", "failed"], graders, sampled * bool(graders)),
        table("Drift", ["feature", "distance", "traces", "result"], drift).first(
            max(5, sum(each.drifted for each in report.drift.values()))
        ),
    ]


def _shadow(report: ShadowReport) -> list[Table]:
    pooled, winners = report.promotion, report.winners
    figures: list[TableRow] = [
        ("successful runs", report.success, pooled.success.rate if pooled.days > 1 else ""),
        ("agreement", report.agreement, pooled.agreement.rate if pooled.days > 1 else ""),
        ("accuracy delta", report.accuracy_delta, ""),
    ]
    note = (
        f"Of {len(report.rows):,} rows the candidate wins {winners['candidate']:,} and production "
        f"{winners['production']:,}; {winners['tie']:,} are ties, and in {winners['unknown']:,} it is unknown."
    )
    fields = sorted(report.field_agreement.items(), key=lambda item: item[1].value or 0)
    return [
        table("Figures", ["figure", f"this day {_INTERVAL}", f"all {pooled.days:,} days"], figures, note),
        table("Fields", ["field", f"agreement {_INTERVAL}"], fields).first(_MOST_FIELDS),
    ]


def _experiment(report: AbReport) -> list[Table]:
    units = f"{report.unit}s"
    arms = [
        (name, f"{arm.units:,}", f"{arm.rows:,}", f"{arm.rows_without_outcome:,}", arm.outcome)
        for name, arm in report.arms.items()
    ]
    note = f"Of {report.rows:,} rows, {report.rows_without_variant:,} have no variant."
    effects = [
        (name, effect.difference, Cell(effect.result, _EFFECTS.get(effect.result, "inconclusive")))
        for name, effect in report.effects.items()
    ]
    arms_table = table("Arms", ["arm", "users", "rows", "no outcome", f"outcome {_INTERVAL}"], arms, note)
    one_look = f"Each arm less {report.control}, by {units}. The intervals hold for a last day fixed in advance."
    return [
        arms_table if report.unit == "user" else arms_table.only("arm", "rows", *arms_table.columns[3:]),
        table("Effects", ["arm", f"difference {_INTERVAL}", "result"], effects, one_look * bool(effects)),
    ]


def _mining(report: MiningReport) -> list[Table]:
    counts = [*report.outcomes.items(), *([("unclassified", report.unclassified)] if report.unclassified else [])]
    endings = [(name.replace("_", " "), f"{n:,} of {report.total:,}") for name, n in counts if report.total]
    patterns = [
        (
            each.id,
            each.tool,
            f"{each.failures:,} of {each.calls:,}",
            f"{round((each.resolved.value or 0) * each.traces):,} of {each.traces:,}",
        )
        for each in report.patterns
    ]
    note = f"{report.failures:,} of {report.calls:,} tool calls failed; {report.other_failures:,} fit no pattern here."
    return [
        table("Endings", ["ending", "traces"], endings),
        table("Patterns", ["pattern", "tool", "failed calls", "traces resolved"], patterns, note * bool(report.calls)),
    ]
