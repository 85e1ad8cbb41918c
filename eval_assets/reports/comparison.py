"""Two runs side by side."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from eval_assets.metrics.compare import compare
from eval_assets.metrics.metric import WRITE_IN_UNIT
from eval_assets.model.scorecard import Measure, Scorecard
from eval_assets.regression import tables as regression_tables
from eval_assets.reports import summary
from eval_assets.reports.before_and_after import print_changes
from eval_assets.reports.cases import Casebook
from eval_assets.reports.files import write
from eval_assets.reports.html import render
from eval_assets.reports.listing import Listing
from eval_assets.reports.report import Report
from eval_assets.support.table import Cell, Table, table
from eval_assets.support.terminal import draw, hanging, line, paragraph, styled
from eval_assets.support.wording import count

_MOST_FLIPS = 50
_MOST_OUTPUTS = 10


def print_comparison(a: Scorecard, report: Report, console: Console, page: Path | None = None) -> None:
    """Every metric of A and B, the cases that changed, and the paired test. `report` is B, compared with A."""
    b, regression = report.card, report.card.regression
    assert regression
    for letter, card in (("A", a), ("B", b)):
        run = card.run
        facts = f"{card.eval_run_id} ({card.verdict}): {run.target} on {run.dataset}, commit {summary.commit(run)}"
        hanging(console, styled(f"{letter}  ", bold=True), styled(facts))
    for each in _metrics(a, b):
        draw(console, each)
    changes = regression_tables.changes(regression).only("skill", "metric", "change", "p of a drop")
    draw(console, replace(changes, title="B less A, on the cases that both have"))
    draw(console, regression_tables.flips(regression).first(_MOST_FLIPS))
    print_changes(report.changes, console, _MOST_OUTPUTS)
    console.line()
    if page:
        line(console, styled("Side by side: ", "muted"), str(page))
    for note in dict.fromkeys([*summary.judge_notes(a), *summary.judge_notes(b)]):
        paragraph(console, note.text, note.tone)
    hanging(console, styled(f"{regression.verdict.upper()}  ", regression.verdict, bold=True), styled(regression.rule))
    for caveat in _caveats(a, b):
        paragraph(console, caveat)


def write_comparison(a: Scorecard, report: Report, path: Path) -> None:
    """The same as one HTML page, with every case that changed."""
    book = Casebook(report)
    listing = Listing(book, [book.cases[case_id] for case_id in report.changes])
    b = report.card
    page = render("compare.html", a=a, b=b, book=book, listing=listing, metrics=_metrics(a, b), caveats=_caveats(a, b))
    write(path, page)


def _caveats(a: Scorecard, b: Scorecard) -> list[str]:
    """What keeps the verdict of the comparison from being read as one on the whole system."""
    caveats = [
        f"Run {card.eval_run_id} is partial: {card.cases:,} of {count(part.whole_cases, 'case')} ({part.description})."
        for card in (a, b)
        if (part := card.run.selection)
    ]
    if b.regression and b.regression.verdict == "pass" and b.verdict != "pass":
        caveats.append(f"This pass says only that no drop was found. Run {b.eval_run_id}'s own verdict is {b.verdict}.")
    return caveats


def _metrics(a: Scorecard, b: Scorecard) -> list[Table]:
    by_skill: dict[str | None, list[tuple[Cell | str, ...]]] = {}
    # A part is picked by hand or by its failures, so its figures differ from another's even if the system does not.
    has_other_cases = (a.run.selection or b.run.selection) and a.run.dataset_digest != b.run.dataset_digest
    for row in compare(a, b):
        write, change = WRITE_IN_UNIT[row.unit], Cell("")
        if has_other_cases:
            change = Cell("on other cases", "muted")
        elif row.better == "tie":
            change = Cell("same", "muted")
        elif row.difference is not None:
            text = f"{'+' if row.difference > 0 else '-'}{write(abs(row.difference))}"
            change = Cell(f"{text} better", "pass") if row.better == "b" else Cell(f"{text} worse", "fail")
        by_skill.setdefault(row.skill, []).append((row.metric, _short(row.a, write), _short(row.b, write), change))
    return [table(skill or "Whole run", ["metric", "A", "B", "B is"], rows) for skill, rows in by_skill.items()]


def _short(measure: Measure, write: Callable[[float], str]) -> Cell:
    """A measure without its interval. Overlapping intervals say little; the paired test gives that of the change."""
    return Cell("not measured", "muted") if measure.value is None else Cell(f"{write(measure.value)} n={measure.n:,}")
