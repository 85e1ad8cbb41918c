"""The Markdown report, and the parts that the pull request comment and Dagster share with it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from eval_assets.model import Case
from eval_assets.model.scorecard import Part, Scorecard
from eval_assets.production.tables import production_tables
from eval_assets.regression import tables as regression_tables
from eval_assets.reports import summary
from eval_assets.reports.cases import Casebook, labelled
from eval_assets.reports.changes import OUTPUT_CHANGED
from eval_assets.reports.differences import Marked, shortened
from eval_assets.support.table import Cell, Table
from eval_assets.support.wording import clipped, one_line

LIMIT = 60_000
"""In bytes. GitHub takes 65,536 characters in a comment."""

CASES = 20
_FAULTS = 3
_ROWS = 40
_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}

# A word that no Markdown renderer, GitHub's included, makes anything of.
_INERT = re.compile(
    r"(?!.*(?:www\.|gh-\d|:\S|\$\D))[(\"']*\$?(?:[^\W_]|[-+.,;:/%='\"()?!^]|(?<=[^\W_])_(?=[^\W_]))*"
    r"|\[-?\d+\.\d+,|-?\d+\.\d+\][.,;]?|`[\w.][\w. -]*`[.,;:]?",
    re.IGNORECASE,
)
_WORD = re.compile(r"`[\w.][\w. -]*`[.,;:]?(?!\S)|\S+")
"""A command in backticks counts as one word."""


class Trouble(Part):
    """A case to look at, with no text that is withheld. Each fault is a place, and its values by label."""

    case_id: str
    remarks: str
    row: str
    faults: list[tuple[str, dict[str, str]]]


class ChangedCase(Part):
    """A case whose result has changed. Each field is its name, and its text before and now; none is withheld."""

    case_id: str
    remarks: str
    fields: list[tuple[str, Marked, Marked]]


def markdown(book: Casebook) -> str:
    title, worst = book.worst(CASES)
    lines = [*opening(book.card), *troubles(title, [trouble(book, case) for case in worst])]
    lines += [*before_and_after(changed_cases(book)), *closing(book.card)]
    return cut("\n".join(lines) + "\n", LIMIT, rest="report.html")


def cut(text: str, limit: int, *, rest: str) -> str:
    """The text cut to `limit` bytes, between two lines. No markup here spans lines, so none is left open."""
    if len(text.encode()) <= limit:
        return text
    note = f"\n\n_Cut to fit. {rest} has the rest._\n"
    return text.encode()[: limit - len(note)].rpartition(b"\n")[0].decode().rstrip() + note


def opening(card: Scorecard) -> Iterator[str]:
    """The lines before the cases: the verdict, the gates, the skills and the changes from the baseline."""
    run = card.run
    yield f"## {_MARKS[card.verdict]} {card.verdict.upper()}: {prose(run.tier)}"
    yield from ("", prose(summary.headline(card)), "")
    commit = prose(summary.commit(run))
    yield f"Run {code(card.eval_run_id)} of {code(run.target)} on {code(run.dataset)}, commit {commit}."
    yield prose(f"{summary.plan(card)}; {summary.spending(card)}.")
    for note in (*summary.judge_notes(card), *summary.warnings(card)):
        yield from ("", f"> {_cell(note)}")
    yield from tables([summary.gates(card), summary.skills(card)])
    if card.regression:
        yield from tables([regression_tables.changes(card.regression), regression_tables.flips(card.regression)])


def closing(card: Scorecard) -> Iterator[str]:
    """The lines after the cases: the other metrics, and what the regression gate can detect."""
    return tables([summary.metrics(card), *production_tables(card), regression_tables.power(card)])


def tables(each: Iterable[Table]) -> Iterator[str]:
    for table in (whole.first(_ROWS) for whole in each):
        if table.rows or table.note:
            yield from ("", f"### {prose(table.title)}", "")
        if table.rows:
            yield _row([prose(name) for name in table.columns])
            yield _row(["---"] * len(table.columns))
            yield from (_row([_cell(cell) for cell in row]) for row in table.rows)
        if table.note:
            yield from ("", prose(table.note))


def prose(text: str) -> str:
    """The text with each word that could act as markup, a link, a mention or a reference set as code."""
    words = _WORD.findall(clipped(one_line(text), 1000))
    return " ".join(word if _INERT.fullmatch(word) else code(word) for word in words)


def code(text: str) -> str:
    """A code span, in which GitHub neither links nor notifies."""
    text = clipped(one_line(text), 1000) or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _cell(cell: Cell) -> str:
    return f"{_MARKS[cell.tone]}\N{NO-BREAK SPACE}{prose(cell.text)}" if cell.tone in _MARKS else prose(cell.text)


def _row(cells: Sequence[str]) -> str:
    # Renderers disagree on a pipe after an even number of backslashes, so the number is made odd.
    return "| " + " | ".join(re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in cells) + " |"


def trouble(book: Casebook, case: Case) -> Trouble:
    remarks, withheld = [book.status(case), *book.remarks(case)], book.why_withheld(case)
    faults = []
    for fault in (each.within(200) for each in book.faults(case)[:_FAULTS]):
        values = labelled(fault.sides) | ({"reason": fault.reason} if fault.reason else {})
        faults.append((fault.where, {} if withheld else values))
    remarks += [withheld] if withheld else []
    return Trouble(case_id=case.id, remarks=", ".join(remarks), row=book.source_row(case), faults=faults)


def troubles(title: str, cases: Sequence[Trouble]) -> Iterator[str]:
    if cases:
        yield from ("", f"### {title}", "")
    for case in cases:
        yield f"- {code(case.case_id)} {prose(case.remarks)}" + (f" ({code(case.row)})" if case.row else "")
        for where, values in case.faults:
            shown = ", ".join(f"{prose(label)} {code(text)}" for label, text in values.items())
            yield f"  - {prose(where)}" + (f": {shown}" if shown else "")


def changed_cases(book: Casebook) -> list[ChangedCase]:
    """The first cases whose result has changed, the worst change first."""
    found = []
    for case_id, change in [each for each in book.changes.items() if each[1].kind != OUTPUT_CHANGED][:CASES]:
        withheld = book.why_withheld(book.cases[case_id])
        differing = [] if withheld else [field for field in change.fields() if field.differs][:_FAULTS]
        fields = [(name, shortened(before, 200), shortened(now, 200)) for name, (before, now) in differing]
        remarks = "; ".join(
            [f"{change.kind} since run {change.since}", *change.results, *([withheld] if withheld else [])]
        )
        found.append(ChangedCase(case_id=case_id, remarks=remarks, fields=fields))
    return found


def before_and_after(cases: Sequence[ChangedCase]) -> Iterator[str]:
    if cases:
        yield from ("", "### Before and after" + f", the first {CASES} cases" * (len(cases) >= CASES), "")
    for case in cases[:CASES]:
        yield f"- {code(case.case_id)} {prose(case.remarks)}"
        for name, before, now in case.fields[:_FAULTS]:
            field = "" if name == "output" else f"{code(name)} "
            yield f"  - {field}before: {_marked(before, '~~')}"
            yield f"  - {field}now: {_marked(now, '**')}"


def _marked(pieces: Marked, mark: str) -> str:
    """Every piece is a code span, and those that differ have the mark around them."""
    spans = ((code(piece.strip()), mark * (at % 2)) for at, piece in enumerate(pieces) if piece.strip())
    return " ".join(f"{around}{span}{around}" for span, around in spans) or "absent"
