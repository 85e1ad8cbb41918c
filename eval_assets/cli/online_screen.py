"""Prints an online analysis: its tables, and the redacted case text that is kept out of Dagster."""

from collections.abc import Sequence
from dataclasses import replace

from rich.console import Console

from eval_assets.online.daily_reports import DailyReport
from eval_assets.online.mine import FailurePattern, MiningReport
from eval_assets.online.monitor import MonitorReport
from eval_assets.online.report_tables import tables
from eval_assets.online.shadow import ShadowReport, ShadowRow
from eval_assets.support.terminal import draw, hanging, line, paragraph, passage, styled, title
from eval_assets.support.wording import clipped, count, one_line, shown, side_by_side

_LABEL = 16
_ROWS = 3
_PATTERNS = 10
_TIERS = {"known_fix": "known fix", "recovery": "recovered", "observation": "observed"}


def print_daily(report: DailyReport, subject: str, console: Console, *, everything: bool = False) -> None:
    """With `everything`, each shadowed row or each pattern, and not only the first few."""
    about = f": {report.candidate}" if isinstance(report, ShadowReport) else ""
    # Mining judges nothing, and PASS above a list of errors would read as praise.
    judged = not (isinstance(report, MiningReport) and report.verdict == "pass")
    line(console, styled(f"{report.verdict.upper()}  " * judged, report.verdict, bold=True), subject + about)
    for table in (each for each in tables(report) if judged or each.title != "Checks"):
        if isinstance(report, MiningReport) and table.title == "Patterns":
            patterns = report.patterns if everything else report.patterns[:_PATTERNS]
            more = f"These are {len(patterns)} of {len(report.patterns):,}; --all lists the rest. "
            title(console, table.title) if patterns else console.line()
            for pattern in patterns:
                _print_pattern(pattern, console)
            draw(console, replace(table, title="", rows=[], note=more * (patterns != report.patterns) + table.note))
        else:
            draw(console, table, header=table.title not in ("Checks", "Endings", "Left out"))
    if isinstance(report, MonitorReport):
        for name, graded in report.graders.items():
            if graded.why_ungraded:
                paragraph(console, f"{name} left traces ungraded: {graded.why_ungraded}", "inconclusive")
    if isinstance(report, ShadowReport):
        if everything:
            print_rows("Rows", report.rows, console)
        elif rows := to_review(report):
            print_rows(f"To review: {min(len(rows), _ROWS)} of {len(rows):,}", rows[:_ROWS], console, limit=100)


def to_review(report: ShadowReport) -> list[ShadowRow]:
    """The rows on which the two differ, then those that the candidate did not answer."""
    differing = [row for row in report.rows if row.agrees is False]
    return differing + [row for row in report.rows if row.status != "completed"]


def print_rows(heading: str, rows: Sequence[ShadowRow], console: Console, limit: int = 2000) -> None:
    title(console, heading)
    for row in rows:
        facts = [f"{row.matching} of {count(row.fields, 'field')} match"] if row.agrees is not None else []
        facts += [f"accuracy delta {row.accuracy_delta:+.2f}"] if row.accuracy_delta is not None else []
        facts += ["a tie" if row.winner == "tie" else f"winner: {row.winner}", row.source]
        hanging(console, styled(f"  {row.trace_id}  ", bold=True), styled(", ".join(facts), "muted"))
        parts = {"input": shown(row.input)}
        if not row.diff:
            parts["production"] = f"error: {row.production_error}" if row.production_error else shown(row.production)
            failed = f"{row.status}: {row.candidate_error}"
            parts["candidate"] = shown(row.candidate) if row.status == "completed" else failed
        if row.expected is not None:
            parts["expected"] = shown(row.expected)
        for label, text in parts.items():
            passage(console, f"  {label}", clipped(one_line(text), limit), width=_LABEL)
        for name, each in row.diff.items():
            ours, theirs = side_by_side(shown(each.production), shown(each.candidate), limit)
            line(console, styled(f"    {name}", "inconclusive"))
            passage(console, "    production", one_line(ours), width=_LABEL + 2)
            passage(console, "    candidate", one_line(theirs), width=_LABEL + 2)


def _print_pattern(pattern: FailurePattern, console: Console) -> None:
    hanging(console, styled(f"  {pattern.id}  ", bold=True), styled(f"{pattern.tool}: {clipped(pattern.error, 200)}"))
    seen = f"{pattern.failures:,} of {count(pattern.calls, 'call')}, in {count(pattern.traces, 'trace')}"
    passage(console, "  failed", f"{seen}, such as {pattern.examples[0].trace_id}", width=_LABEL)
    for remedy in pattern.remedies:
        via = f" ({name})" if (name := getattr(remedy, "via", None)) else ""
        counts = f"{remedy.resolved:,} resolved, {remedy.failed:,} failed"
        passage(console, f"  {_TIERS[remedy.tier]}", f"{remedy.text.removesuffix('.')}{via}: {counts}", width=_LABEL)
