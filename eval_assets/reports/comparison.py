"""Two runs side by side."""

from collections.abc import Callable
from dataclasses import replace

from rich.console import Console

from eval_assets.model.scorecard import Measure, Regression, Scorecard
from eval_assets.reports import breakdown, summary
from eval_assets.support.table import Cell, Table, table
from eval_assets.support.terminal import draw, hanging, paragraph, styled
from eval_assets.support.wording import dollars, number, seconds

_FLIPS = 50
_UNITS: dict[str, Callable[[float], str]] = {
    "share": number,
    "seconds": seconds,
    "usd": dollars,
    "tokens": "{:,.1f}".format,
}


def print_comparison(a: Scorecard, b: Scorecard, regression: Regression, console: Console) -> None:
    """Every metric of A and B, then the paired test of B against A, and its verdict."""
    for letter, card in (("A", a), ("B", b)):
        run = card.run
        facts = f"{card.eval_run_id} ({card.verdict}): {run.target} on {run.dataset}, commit {summary.commit(run)}"
        hanging(console, styled(f"{letter}  ", bold=True), styled(facts))
    for each in _metrics(a, b):
        draw(console, each)
    changes = breakdown.changes(regression).only("skill", "change", "p of a drop")
    draw(console, replace(changes, title="Pass rate of B less A, on the cases that both have"))
    draw(console, breakdown.flips(regression).first(_FLIPS))
    console.line()
    for note in dict.fromkeys([*summary.judge_notes(a), *summary.judge_notes(b)]):
        paragraph(console, note.text, note.tone)
    hanging(console, styled(f"{regression.verdict.upper()}  ", regression.verdict, bold=True), styled(regression.rule))


def _metrics(a: Scorecard, b: Scorecard) -> list[Table]:
    from eval_assets.metrics.compare import compare

    by_skill: dict[str | None, list[tuple[Cell | str, ...]]] = {}
    for row in compare(a, b):
        write, change = _UNITS[row.unit], Cell("")
        if row.better == "tie":
            change = Cell("same", "muted")
        elif row.difference is not None:
            text = f"{'+' if row.difference > 0 else '-'}{write(abs(row.difference))}"
            change = Cell(f"{text} better", "pass") if row.better == "b" else Cell(f"{text} worse", "fail")
        by_skill.setdefault(row.skill, []).append((row.metric, _short(row.a, write), _short(row.b, write), change))
    return [table(skill or "Whole run", ["metric", "A", "B", "B is"], rows) for skill, rows in by_skill.items()]


def _short(measure: Measure, write: Callable[[float], str]) -> Cell:
    """Without the interval: two that overlap say little, and the paired test has one for the difference."""
    return Cell("not measured", "muted") if measure.value is None else Cell(f"{write(measure.value)} n={measure.n:,}")
