"""Finds the separator and the header of a CSV or TSV file, and streams its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json
from eval_assets.support.limits import MAX_CELL_BYTES
from eval_assets.tables.cells import fold_name, unguarded
from eval_assets.tables.files import MARKDOWN_FENCE, blocks, extension, megabytes

HEADER_LINES = 30
"""How far below the first line with text the header may stand."""

_NO_TEXT = ' \t\r\n,;|"'
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_QUOTING = 'Put double quotes around a cell that holds a separator, a quote or a line break: "{""team"":""ops""}".'


@dataclass(frozen=True, kw_only=True, slots=True)
class Layout:
    """How a table was saved."""

    separator: str
    header: list[str]
    above: int = 0
    """The lines before the header."""
    spaced: bool = False
    """A space follows each separator."""
    newline: str = "\n"

    @property
    def width(self) -> int:
        """The number of columns, up to the last one that has a name."""
        return max(index for index, name in enumerate(self.header, 1) if name.strip())

    def records(self, lines: Iterable[str], name: str) -> Iterator[tuple[int, int, list[str]]]:
        """The first line, last line and cells of each record, from the header on."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
        reader = csv.reader(
            islice(lines, self.above, None), delimiter=self.separator, skipinitialspace=self.spaced, strict=True
        )
        last = self.above
        try:
            for cells in reader:
                first, last = last + 1, self.above + reader.line_num
                yield first, last, cells
        except csv.Error as error:
            if "field limit" in str(error):
                fault = f"a cell is larger than {megabytes(MAX_CELL_BYTES)}, or its quote is never closed."
            elif "end of data" in str(error) or self.above + reader.line_num > last + 1:
                fault = "a quote that opens in this row is never closed, or one inside the cell is not doubled."
            else:
                fault = "text follows a closing quote."
            raise BadInput(f"{name} line {last + 1}: {fault} {_QUOTING}") from None


def split_lines(text: str) -> io.StringIO:
    """Lines with their endings. `str.splitlines` would also break at characters that may stand in a cell."""
    return io.StringIO(text, newline="")


def known_columns(header: Iterable[str], wanted: Collection[str]) -> int:
    """How many of a row's cells name a wanted column, or a part of one."""
    names = {fold_name(each) for name in wanted for each in (name, name.partition(".")[0])}
    return len({name for name in map(fold_name, header) if name in names or name.partition(".")[0] in names})


def _with_header(path: Path, text: str, header: Collection[str]) -> Layout:
    """The layout of a file whose first row is data. Its separator gives the most rows the header's width."""
    lines = list(split_lines(text[: 2**17]))[: 10 * HEADER_LINES]
    declared = _DECLARED.fullmatch(lines[0]) if lines else None
    separators = declared[1] if declared else "\t,;|" if extension(path) == ".tsv" else ",;\t|"

    def rows_that_fit(separator: str) -> int:
        return sum(len(row) == len(header) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))

    separator = max(separators, key=rows_that_fit)
    first = next((line for line in lines[bool(declared) :] if line.strip(_NO_TEXT)), "")
    return Layout(
        separator=separator,
        header=list(header),
        above=int(bool(declared)),
        spaced=first.count(f"{separator} ") >= len(header) - 1 > 0,
        newline="\r\n" if first.endswith("\r\n") else "\n",
    )


def find_layout(path: Path, text: str, wanted: Collection[str]) -> Layout | None:
    """The layout of a file that begins with `text`, or None if it is empty."""
    lines = list(split_lines(text[: 2**17]))
    start = next((index for index, line in enumerate(lines) if line.strip(_NO_TEXT)), len(lines))
    separators = "\t,;|" if extension(path) == ".tsv" else ",;\t|"
    if start < len(lines) and (declared := _DECLARED.fullmatch(lines[start])):
        separators, start = declared[1], start + 1
    best: tuple[tuple[int, ...], Layout] | None = None
    for above in range(start, min(start + HEADER_LINES, len(lines))):
        if best and best[0][0] and "".join(lines[best[1].above : above]).count('"') % 2:
            continue  # a line inside a quoted cell, which may hold a table of its own
        for separator in separators:
            reader = csv.reader(lines[above : above + HEADER_LINES], delimiter=separator, skipinitialspace=True)
            header = next(reader)
            if not (filled := [fold_name(cell) for cell in header if cell.strip()]):
                continue
            known = known_columns(header, wanted)
            fits = len(next(filter(None, reader), header)) == len(header)
            # Prefer the row that names the most known columns, then one with several cells (a title has one), then the
            # first.
            rank = (known, len(filled) > 1, -above, fits, len(filled))
            if best is None or rank > best[0]:
                line = lines[above]
                spaced = len(filled) > 1 and line.count(f"{separator} ") >= len(filled) - 1
                newline = line[len(line.rstrip("\r\n")) :] or "\n"
                best = rank, Layout(separator=separator, header=header, above=above, spaced=spaced, newline=newline)
    return best[1] if best else None


def table_rows(
    path: Path,
    wanted: Collection[str],
    max_bytes: int | None,
    plain_newlines: bool,
    given_header: Collection[str] | None,
) -> Iterator[tuple[str, dict[str, Json]]]:
    pieces = blocks(path, max_bytes, whole_lines=True)
    head = next(pieces, "")
    layout = _with_header(path, head, given_header) if given_header else find_layout(path, head, wanted)
    if layout is None:
        has_text = bool(head.strip(_NO_TEXT)) and not _DECLARED.fullmatch(head)
        if has_text or any(piece.strip(_NO_TEXT) for piece in pieces):
            raise BadInput(f"{path.name}: there is no header near the top. Remove the lines above it.")
        return
    texts: Iterable[str] = chain([head], pieces)
    if plain_newlines and layout.newline != "\n":
        texts = (text.replace(layout.newline, "\n") for text in texts)
    name, width = path.name, layout.width
    records = layout.records(chain.from_iterable(map(split_lines, texts)), name)
    line, _, header = (1, 1, layout.header) if given_header else next(records)
    names = column_names(header[:width], wanted, f"{name} line {line}")
    has_unnamed = "" in names
    usual = None
    for line, last, cells in records:
        if last > line and _are_several_rows(cells, layout):
            raise BadInput(
                f"{name} lines {line} to {last} look like separate rows, but a quote joins them into one. {_QUOTING} "
                "If they are one row, save the file as JSON Lines or Excel."
            )
        values = [None if not cell or cell.isspace() else unguarded(cell) if cell[0] == "'" else cell for cell in cells]
        if not any(values) or (cells == header and width > 1):  # files that were joined repeat their header
            continue
        usual = usual or (line, len(cells))
        if len(cells) < width and cells[0].startswith("```"):
            raise BadInput(f"{name} line {line}: {MARKDOWN_FENCE}.")
        if len(cells) < width or (len(cells) > width and any(values[width:])):
            raise _ragged(name, line, len(cells), width)
        # Extra empty cells are harmless if every row has them. If only some do, a stray separator has shifted cells.
        if len(cells) != usual[1] and max(len(cells), usual[1]) > len(header):
            raise _ragged(name, *max(usual, (line, len(cells)), key=lambda row: row[1]), width)
        row = dict(zip(names, values, strict=False))
        if has_unnamed:
            del row[""]
        yield f"{name} line {line}", row


def _are_several_rows(cells: list[str], layout: Layout) -> bool:
    """Whether each line of a record is a whole row that starts with an id like the first's, as after a stray quote."""
    lines = list(split_lines(layout.separator.join(cells)))
    shapes = set()
    for line in lines:
        first, *others = line.split(layout.separator)
        is_prose = not layout.spaced and any(cell.startswith(" ") for cell in others[:1])
        if len(others) != len(cells) - 1 or len(cells) < 3 or is_prose:
            return False
        shapes.add(re.sub(r"\d+|\A\w\Z", "0", first))
    return len(lines) > 1 and len(shapes) == 1 and "0" in shapes.pop()


def respelled(names: Collection[str], wanted: Collection[str]) -> list[str]:
    """Names without stray spaces, each spelt as in `wanted` if only letter case or spacing tells them apart."""
    stripped = [name.strip() for name in names]
    spellings = {fold_name(name): name for name in wanted if name not in stripped}
    return [name if name in wanted else spellings.get(fold_name(name), name) for name in stripped]


def column_names(header: list[str], wanted: Collection[str], place: str) -> list[str]:
    names = respelled(header, wanted)
    for name, count in Counter(names).items():
        if name and count > 1:
            raise BadInput(f"{place}: the header has {count} columns named '{name[:60]}'. Rename or remove one.")
    return names


def _ragged(name: str, line: int, cells: int, width: int) -> BadInput:
    cure = "Add a separator for each blank cell." if cells < width else "Give every column a name."
    return BadInput(f"{name} line {line}: the header has {width} columns and this row has {cells}. {_QUOTING} {cure}")
