"""A run on one screen, and one case in full."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.text import Text

from eval_assets.metrics.metric import SummaryRow
from eval_assets.model import Case, Grade, Results
from eval_assets.model.scorecard import Scorecard, Validation
from eval_assets.production.tables import production_tables
from eval_assets.regression import tables as regression_tables
from eval_assets.reports import story, summary
from eval_assets.reports.before_and_after import print_changes, print_fields
from eval_assets.reports.cases import TONES, Casebook, grader_of, labelled, sides
from eval_assets.reports.changes import CaseChange
from eval_assets.reports.differences import fields_of
from eval_assets.reports.report import Report
from eval_assets.reports.rerun import now_fixed
from eval_assets.support.table import Cell, Table, cell, table
from eval_assets.support.terminal import draw, hanging, line, paragraph, passage, styled, title
from eval_assets.support.wording import count, number

CASES = 5
"""The most cases that the terminal report lists."""

_LABEL_WIDTH = 17


def print_report(
    report: Report,
    console: Console,
    folder: Path | None,
    show: Sequence[str] = ("eval-assets", "show"),
    *,
    full: bool = False,
) -> None:
    """Print the run on one screen, or in `full`. Piped output is always full, since a log cannot be asked for more.

    `report.results` need only hold the worst `CASES` cases, unless the run is partial. `show` is the command that the
    user can paste to see more.
    """
    card, run, full = report.card, report.card.run, full or not console.is_terminal
    verdict = styled(card.verdict.upper(), card.verdict, bold=True)
    line(console, verdict, f"  {run.tier} run {card.eval_run_id}: {run.target} on {run.dataset}")
    paragraph(console, summary.plan(card), "muted")
    (_print_all_figures if full else _print_main_figures)(card, console)
    book = Casebook(report)
    heading, worst = book.worst(CASES if full else 3)
    if worst:
        title(console, heading)
    for case in worst:
        _print_faults(book, case, console, 2 if full else 1)
    if run.selection:
        print_changes(report.changes, console, CASES if full else 3)
    console.line()
    if card.sensitivity:
        paragraph(console, card.sensitivity, "muted")
    for note in (*summary.judge_notes(card), *summary.warnings(card)):
        paragraph(console, note.text, note.tone)
    command = shlex.join([*show, card.eval_run_id])
    trace = f"--case {shlex.quote(worst[0].id)}" if worst else ""
    if not full:
        line(console, styled("More: ", "muted"), f"{command} --full", styled(trace and f" (or {trace})", "muted"))
    elif trace:
        line(console, styled("Trace a case: ", "muted"), f"{command} {trace}")
    if folder:
        others = styled(" (and .md, JSON, JUnit)", "muted")
        line(console, styled("Reports: ", "muted"), str(folder / "report.html"), others)
    hanging(console, verdict + Text("  "), styled(summary.headline(card)))
    if fixed := now_fixed(book):
        paragraph(console, fixed)


def _print_all_figures(card: Scorecard, console: Console) -> None:
    draw(console, summary.gates(card), header=False)
    draw(console, _skills(card))
    metrics = _metric_lines(card, summary.metric_rows(card))
    draw(console, table("Metrics", ["metric", "figure"], metrics.items()), header=False)
    for by_tenant in production_tables(card)[:1]:
        draw(console, by_tenant)
    if card.regression:
        draw(console, regression_tables.changes(card.regression).only("skill", "metric", "change"))
        draw(console, replace(regression_tables.flips(card.regression), title="").first(CASES))


def _print_main_figures(card: Scorecard, console: Console) -> None:
    """The short report, which leaves out the gates that passed and the metrics that have nothing to say."""
    gates = summary.gates(card)
    draw(console, replace(gates, rows=[row for row in gates.rows if row[0].tone != "pass"]), header=False)
    console.line()
    draw(console, replace(_skills(card), title=""))
    rows = summary.metric_rows(card)
    metrics = _metric_lines(card, (row for row in rows if row.on_one_screen == "shown"))
    if absent := [row.metric for row in rows if row.on_one_screen == "listed as not measured"]:
        metrics["not measured"] = Cell(", ".join(absent), "muted")
    if card.regression:
        metrics["baseline"] = Cell(regression_tables.one_line_summary(card.regression))
    console.line()
    draw(console, table("", ["metric", "figure"], metrics.items()), header=False)


def print_case(
    results: Results, case: Case, card: Scorecard | None, console: Console, change: CaseChange | None = None
) -> None:
    """Traces each of the case's grades to its grader, output, dataset version, commit and source row.

    A run that has not finished has no `card`.
    """
    run = results.run
    line(console, styled(f"Case {case.id}", bold=True))
    for label, fact in summary.lineage(run).items():
        passage(console, label, fact, width=_LABEL_WIDTH)
    about = [*story.about(case), *(story.since(change) if change else ())]
    for each in about:
        _print_passage(each, console)
    if change and (differing := [field for field in change.fields() if field.differs]):
        title(console, f"Before, in run {change.since}, and now")
        print_fields(differing, console, indent=2)
    first_of_its_kind: dict[str, int] = {}
    for trial, grades in results.by_case[case.id]:
        title(console, story.heading(trial, grades, run.trials))
        what_happened = repr([fields_of(trial), trial.state, [(grade.status, grade.reason) for grade in grades]])
        first = first_of_its_kind.setdefault(what_happened, trial.trial)
        if first != trial.trial and trial.trial >= run.trials:
            line(console, styled(f"  The same output, tool calls and grades as trial {first}.", "muted"))
            continue
        once = story.Once(about)
        for each in once.passages(story.events(case, trial, grades), trial):
            _print_passage(each, console)
        if grades:
            console.line()
        elif trial.status == "completed":
            line(console, styled("  No grades.", "muted"))
        for grade in sorted(grades, key=lambda grade: grade.turn):
            _print_grade(case, grade, card, once, console)
        if case.turns and (turns := [grade.turn for grade in grades if grade.status == "failed"]):
            line(console, styled(f"  The chain first failed a grader at turn {min(turns) + 1}.", "fail"))


def _print_passage(told: story.Passage, console: Console) -> None:
    passage(console, told.label, told.text, told.tone, width=_LABEL_WIDTH)
    if told.aside:
        hanging(console, Text(" " * _LABEL_WIDTH), styled(f"({told.aside})", "muted"))


def _print_grade(case: Case, grade: Grade, card: Scorecard | None, once: story.Once, console: Console) -> None:
    text = grader_of(case, grade)
    text += "" if grade.score is None else f", score {number(grade.score)}"
    status, tone = (grade.status, TONES[grade.status]) if grade.status != "not_applicable" else ("n/a", None)
    hanging(console, styled(f"  {status}".ljust(_LABEL_WIDTH), tone or "muted"), styled(text))
    for label, value in (*labelled(sides(grade)).items(), ("reason", grade.reason)):
        if value:
            passage(console, f"  {label}", once.text(value), width=_LABEL_WIDTH)
    if card is None and grade.usage:
        passage(console, "  judge", "may not be validated; the finished run says", "inconclusive", width=_LABEL_WIDTH)
    elif card is not None and (found := _validation(card, grade)) and found.status != "validated":
        standing = summary.judge_standing(found)
        passage(console, "  judge", standing.text, standing.tone, width=_LABEL_WIDTH)


def _validation(card: Scorecard, grade: Grade) -> Validation | None:
    skill = card.skills.get(grade.skill)
    score = skill.graders.get(grade.grader) if skill else None
    return score.validation if score else None


def _skills(card: Scorecard) -> Table:
    return summary.skills(card, narrow=True).only("skill", "metric", summary.SCORE, "trials")


def _metric_lines(card: Scorecard, rows: Iterable[SummaryRow]) -> dict[str, Cell]:
    """One line for each metric, which gives its worst row, and a last line on what the run spent."""
    lines = {}
    for name, group in groupby(rows, key=lambda row: row.metric):
        worst, *others = group
        of = f"{worst.of} (worst of {len(others) + 1})" if others else worst.of
        figure = cell(worst.figure)
        text = (f"{of}: " if of else "") + figure.text + (f"; {worst.detail}" if worst.detail else "")
        lines[name] = Cell(text, figure.tone)
    return lines | {"this run": Cell(summary.spending(card))}


def _print_faults(book: Casebook, case: Case, console: Console, most: int) -> None:
    status, faults = book.status(case), book.faults(case)
    more = [count(len(faults) - most, "more fault")] if len(faults) > most else []
    remarks = "".join(f", {remark}" for remark in (*book.remarks(case), *more))
    source = styled(f" ({row})" if (row := book.source_row(case)) else "", "muted")
    hanging(console, styled(f"  {case.id}  ", bold=True), styled(status + remarks, TONES[status]) + source)
    for whole in faults[:most]:
        fault = whole.within(120)
        values = ", ".join(f"{label} {text}" for label, text in labelled(whole.within(60).sides).items())
        reason = f" ({fault.reason})" if values and fault.reason else fault.reason
        hanging(console, Text("    "), Text.assemble(styled(f"{fault.where}: ", "muted"), styled(values + reason)))
