"""The plain rows that the terminal, Markdown and HTML all draw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from eval_assets.model import Verdict
from eval_assets.model.scorecard import Measure
from eval_assets.support.wording import not_measured, number

Tone: TypeAlias = Verdict | Literal["", "muted"]


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    tone: Tone = ""
    measure: Measure | None = None
    """The measure that the text spells out, for a renderer that can draw it."""


TableRow: TypeAlias = Sequence[Cell | Measure | str]


@dataclass(frozen=True, slots=True)
class Table:
    """A table of a report, in no particular format."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def only(self, *columns: str) -> "Table":
        """The table with only these columns. A name that it does not have is ignored."""
        kept = [self.columns.index(name) for name in columns if name in self.columns]
        return replace(
            self, columns=[self.columns[at] for at in kept], rows=[[row[at] for at in kept] for row in self.rows]
        )

    def first(self, limit: int) -> "Table":
        """The table with at most `limit` rows, and a note that says how many there were."""
        if len(self.rows) <= limit:
            return self
        note = f"The first {limit:,} of {len(self.rows):,} rows. {self.note}".strip()
        return replace(self, rows=self.rows[:limit], note=note)


def table(title: str, columns: Sequence[str], rows: Iterable[TableRow], note: str = "") -> Table:
    """A table without the columns that are blank in every row."""
    cells = [[cell(each) for each in row] for row in rows]
    filled = [at for at in range(len(columns)) if any(row[at].text for row in cells)]
    return Table(title, [columns[at] for at in filled], [[row[at] for at in filled] for row in cells], note)


def cell(content: Cell | Measure | str) -> Cell:
    if isinstance(content, Measure):
        return Cell(figure(content), "muted") if content.value is None else Cell(figure(content), "", content)
    return Cell(content) if isinstance(content, str) else content


def verdict_cell(verdict: Verdict) -> Cell:
    return Cell(verdict.upper(), verdict)


def figure(measure: Measure) -> str:
    """`0.900 [0.744, 0.965] n=30`: the value, its 95% interval and its denominator. Or why there is no value."""
    if measure.value is None:
        return not_measured(measure.why)
    return f"{number(measure.value)} {interval_and_n(measure)}"


def interval_and_n(measure: Measure) -> str:
    interval = "" if None in (measure.low, measure.high) else f"[{number(measure.low)}, {number(measure.high)}] "
    return f"{interval}n={measure.n:,}"
