"""Two runs side by side."""

from collections.abc import Callable
from dataclasses import replace

from rich.console import Console

from eval_assets.metrics.compare import compare
from eval_assets.metrics.metric import WRITE_IN_UNIT
from eval_assets.model.scorecard import Measure, Regression, Scorecard
from eval_assets.regression import tables as regression_tables
from eval_assets.reports import summary
from eval_assets.support.table import Cell, Table, table
from eval_assets.support.terminal import draw, hanging, paragraph, styled

_MOST_FLIPS = 50


def print_comparison(a: Scorecard, b: Scorecard, regression: Regression, console: Console) -> None:
    """Every metric of A and B, then the paired test of B against A, and its verdict."""
    for letter, card in (("A", a), ("B", b)):
        run = card.run
        facts = f"{card.eval_run_id} ({card.verdict}): {run.target} on {run.dataset}, commit {summary.commit(run)}"
        hanging(console, styled(f"{letter}  ", bold=True), styled(facts))
    for each in _metrics(a, b):
        draw(console, each)
    changes = regression_tables.changes(regression).only("skill", "metric", "change", "p of a drop")
    draw(console, replace(changes, title="B less A, on the cases that both have"))
    draw(console, regression_tables.flips(regression).first(_MOST_FLIPS))
    console.line()
    for note in dict.fromkeys([*summary.judge_notes(a), *summary.judge_notes(b)]):
        paragraph(console, note.text, note.tone)
    hanging(console, styled(f"{regression.verdict.upper()}  ", regression.verdict, bold=True), styled(regression.rule))


def _metrics(a: Scorecard, b: Scorecard) -> list[Table]:
    by_skill: dict[str | None, list[tuple[Cell | str, ...]]] = {}
    for row in compare(a, b):
        write, change = WRITE_IN_UNIT[row.unit], Cell("")
        if row.better == "tie":
            change = Cell("same", "muted")
        elif row.difference is not None:
            text = f"{'+' if row.difference > 0 else '-'}{write(abs(row.difference))}"
            change = Cell(f"{text} better", "pass") if row.better == "b" else Cell(f"{text} worse", "fail")
        by_skill.setdefault(row.skill, []).append((row.metric, _short(row.a, write), _short(row.b, write), change))
    return [table(skill or "Whole run", ["metric", "A", "B", "B is"], rows) for skill, rows in by_skill.items()]


def _short(measure: Measure, write: Callable[[float], str]) -> Cell:
    """A measure without its interval. Overlapping intervals say little; the paired test gives that of the change."""
    return Cell("not measured", "muted") if measure.value is None else Cell(f"{write(measure.value)} n={measure.n:,}")
