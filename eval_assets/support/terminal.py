"""Draws on a console. Nothing here reads markup, and piped output is never wrapped, so that grep finds it whole."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from eval_assets.support.table import Cell, Table, Tone
from eval_assets.support.wording import one_line, printable

_STYLES: dict[Tone, str] = {"pass": "green", "fail": "red", "inconclusive": "yellow", "muted": "dim", "": ""}
_LEAST_ROOM = 24


def styled(text: str, tone: Tone = "", *, bold: bool = False) -> Text:
    return Text(one_line(text), style=f"{'bold' * bold} {_STYLES[tone]}".strip())


def line(console: Console, *parts: Text | str) -> None:
    """One line, which the terminal itself wraps: a path or a command in it can be copied."""
    console.print(Text.assemble(*(styled(each) if isinstance(each, str) else each for each in parts)), soft_wrap=True)


def title(console: Console, text: str) -> None:
    console.line()
    line(console, styled(text, bold=True))


def hanging(console: Console, lead: Text, body: Text) -> None:
    """The body beside its lead, wrapped under its own start; or below the lead, if that leaves no room."""
    indent = lead.cell_len
    if console.is_terminal and console.width - indent < min(_LEAST_ROOM, body.cell_len):
        line(console, lead)
        lead, indent = Text(" " * 6), 6
    rows = body.wrap(console, max(console.width - indent, 1)) if console.is_terminal else body.split(allow_blank=True)
    for row in rows:
        whole = Text.assemble(lead, row)
        whole.rstrip()
        line(console, whole)
        lead = Text(" " * indent)


def paragraph(console: Console, text: str, tone: Tone = "") -> None:
    hanging(console, Text(), styled(text, tone))


def passage(console: Console, label: str, text: str, tone: Tone = "", *, width: int) -> None:
    """A label, and a text that keeps its line breaks."""
    body = Text(printable(text).expandtabs(4), style=_STYLES[tone] if tone != "muted" else "")
    hanging(console, styled(f"  {label}  ".ljust(width), "muted"), body)


def draw(console: Console, table: Table, *, header: bool = True) -> None:
    """The table in columns, of which the last wraps. If the others do not fit, each row becomes a block."""
    if table.title and (table.rows or table.note):
        title(console, table.title)
    if table.rows:
        _rows(console, table, header)
    if table.note:
        hanging(console, Text("  "), styled(table.note, "muted"))


def _rows(console: Console, table: Table, header: bool) -> None:
    rows = [[Cell(name, "muted") for name in table.columns], *table.rows] if header else table.rows
    widths = [max(cell_len(one_line(row[at].text)) for row in rows) for at in range(len(table.columns))]
    needed = 2 + sum(width + 2 for width in widths[:-1]) + min(widths[-1], _LEAST_ROOM)
    if console.is_terminal and needed > console.width:
        for row in table.rows:
            _block(console, table.columns if header else (), row)
    else:
        for row in rows:
            lead = Text("  ")
            for each, width in zip(row[:-1], widths, strict=False):
                text = styled(each.text, each.tone)
                lead.append(text).append(" " * (width + 2 - text.cell_len))
            hanging(console, lead, styled(row[-1].text, row[-1].tone))


def _block(console: Console, columns: Sequence[str], row: Sequence[Cell]) -> None:
    if not columns:
        lead = Text("  ").join(styled(each.text, each.tone) for each in (Cell(""), *row[:-1], Cell("")))
        hanging(console, lead, styled(row[-1].text, row[-1].tone))
        return
    line(console, "  ", styled(row[0].text, row[0].tone, bold=True))
    width = min(max(cell_len(name) for name in columns[1:]), _LEAST_ROOM) if len(columns) > 1 else 0
    for name, each in zip(columns[1:], row[1:], strict=True):
        if each.text:
            hanging(console, styled(f"    {name:<{width}}  ", "muted"), styled(each.text, each.tone))
