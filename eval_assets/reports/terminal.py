"""A run on one screen, and one case in full."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.text import Text

from eval_assets.model import Case, Grade, Results
from eval_assets.model.scorecard import Regression, Scorecard, Validation
from eval_assets.reports import breakdown, story, summary
from eval_assets.reports.cases import TONES, Casebook, graded_trials, grader_of, labelled, sides
from eval_assets.reports.report import Report
from eval_assets.support.table import Cell, Table, cell, table
from eval_assets.support.terminal import draw, hanging, line, paragraph, passage, styled, title
from eval_assets.support.wording import count, number

CASES = 5
"""The most that a report lists."""

_LABEL = 17
_ON_REQUEST = ("fairness", "bias", "toxicity")


def print_report(
    report: Report,
    console: Console,
    folder: Path | None,
    show: Sequence[str] = ("eval-assets", "show"),
    *,
    full: bool = False,
) -> None:
    """One screen, or `full`; a log cannot be asked for more later, so piped output is always full.

    `report.results` need hold no more than the worst `CASES`. `show` is that command, as it can be pasted.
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
    console.line()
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


def _print_all_figures(card: Scorecard, console: Console) -> None:
    draw(console, summary.gates(card), header=False)
    draw(console, _skills(card))
    draw(console, table("Metrics", ["metric", "figure"], _metrics(card).items()), header=False)
    if card.regression:
        changes = breakdown.changes(card.regression).only("skill", "change")
        draw(console, replace(changes, columns=["skill", "change in pass rate"]))
        draw(console, replace(breakdown.flips(card.regression), title="").first(CASES))


def _print_main_figures(card: Scorecard, console: Console) -> None:
    """Without the gates that passed, and the figures that say only that nothing happened."""
    gates = summary.gates(card)
    draw(console, replace(gates, rows=[row for row in gates.rows if row[0].tone != "pass"]), header=False)
    console.line()
    draw(console, replace(_skills(card), title=""))
    metrics = _metrics(card)
    if not card.trials.crashed:
        del metrics["crash rate"]
    if absent := [name for name in _ON_REQUEST if metrics[name].text.startswith("not measured")]:
        metrics = {name: found for name, found in metrics.items() if name not in absent}
        metrics["not measured"] = Cell(", ".join(absent), "muted")
    if card.regression:
        metrics["baseline"] = _against(card.regression)
    console.line()
    draw(console, table("", ["metric", "figure"], metrics.items()), header=False)


def print_case(results: Results, case: Case, card: Scorecard | None, console: Console) -> None:
    """Traces each of the case's grades to its grader, output, dataset version, commit and source row.

    A run that has not finished has no `card`.
    """
    run = results.run
    line(console, styled(f"Case {case.id}", bold=True))
    for label, fact in summary.lineage(run).items():
        passage(console, label, fact, width=_LABEL)
    for label, text, _, _ in story.about(case):
        passage(console, label, text, width=_LABEL)
    own_trials = [trial for trial in results.trials if trial.case_id == case.id]
    own_grades = [grade for grade in results.grades if grade.case_id == case.id]
    for trial, grades in graded_trials(case, run.trials, own_trials, own_grades):
        title(console, story.heading(trial, grades, run.trials))
        for label, text, tone, aside in story.told(case, trial, grades):
            passage(console, label, text, tone, width=_LABEL)
            if aside:
                hanging(console, Text(" " * _LABEL), styled(f"({aside})", "muted"))
        if grades:
            console.line()
        elif trial.status == "completed":
            line(console, styled("  No grades.", "muted"))
        for grade in sorted(grades, key=lambda grade: grade.turn):
            _print_grade(case, grade, card, console)
        if case.turns and (turns := [grade.turn for grade in grades if grade.status == "failed"]):
            line(console, styled(f"  The chain first failed a grader at turn {min(turns) + 1}.", "fail"))


def _print_grade(case: Case, grade: Grade, card: Scorecard | None, console: Console) -> None:
    text = grader_of(case, grade)
    text += "" if grade.score is None else f", score {number(grade.score)}"
    hanging(console, styled(f"  {grade.status}".ljust(_LABEL), TONES[grade.status]), styled(text))
    for label, value in (*labelled(sides(grade)).items(), ("reason", grade.reason)):
        if value:
            passage(console, f"  {label}", value, width=_LABEL)
    if card is None and grade.usage:
        passage(console, "  judge", "may not be validated; the finished run says", "inconclusive", width=_LABEL)
    elif card and (found := _validation(card, grade)) and found.status != "validated":
        standing = summary.judge_standing(found)
        passage(console, "  judge", standing.text, standing.tone, width=_LABEL)


def _validation(card: Scorecard, grade: Grade) -> Validation | None:
    skill = card.skills.get(grade.skill)
    score = skill.graders.get(grade.grader) if skill else None
    return score.validation if score else None


def _skills(card: Scorecard) -> Table:
    skills = summary.skills(card).only("skill", "metric", summary.SCORE, "trials")
    # A sentence on why there is no score would push the other rows' counts off the screen.
    rows = [
        [*row[:2], Cell("not measured", "muted"), Cell(f"{row[2].text.partition(': ')[2]}; {row[3].text}".strip("; "))]
        if row[2].measure is None
        else row
        for row in skills.rows
    ]
    return replace(skills, rows=rows)


def _metrics(card: Scorecard) -> dict[str, Cell]:
    """A line a metric, for the skill that does worst in it."""
    rows = {}
    for name, group in groupby(summary.metric_rows(card), key=lambda row: row[0]):
        (_, of, figure, detail), *others = group
        of = f"{of} (worst of {len(others) + 1}): " if others else f"{of}: " if of else ""
        found = cell(figure)
        rows[name] = Cell(of + found.text + (f"; {detail}" if detail else ""), found.tone)
    return rows | {"this run": Cell(summary.spending(card))}


def _against(regression: Regression) -> Cell:
    """How many cases changed in each way. One that did so in several skills counts once."""
    tally = Counter[str](change for change, _ in {(flip.change, flip.case_id) for flip in regression.flips})
    flips = "".join(f", {tally[change]:,} {change}" for change in breakdown.FLIP_TONES if tally[change])
    text = f"run {regression.baseline}: {count(regression.compared, 'case')} compared{flips}."
    return Cell(" ".join([text, *regression.left_out]))


def _print_faults(book: Casebook, case: Case, console: Console, most: int) -> None:
    status, faults = book.status(case), book.faults(case)
    more = [count(len(faults) - most, "more fault")] if len(faults) > most else []
    remarks = "".join(f", {remark}" for remark in (*book.remarks(case), *more))
    source = styled(f" ({row})" if (row := book.row(case)) else "", "muted")
    hanging(console, styled(f"  {case.id}  ", bold=True), styled(status + remarks, TONES[status]) + source)
    for whole in faults[:most]:
        fault = whole.within(120)
        values = ", ".join(f"{label} {text}" for label, text in labelled(whole.within(60).sides).items())
        reason = f" ({fault.reason})" if values and fault.reason else fault.reason
        hanging(console, Text("    "), Text.assemble(styled(f"{fault.where}: ", "muted"), styled(values + reason)))
