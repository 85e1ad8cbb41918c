"""Streams the rows of an Excel workbook, with each cell as the text that a person sees. Slow to import."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.cell import get_column_letter, range_boundaries

from eval_assets.errors import BadInput, suggest
from eval_assets.model import Json
from eval_assets.support.limits import MAX_CELL_BYTES
from eval_assets.tables.cells import fold_name, unguarded
from eval_assets.tables.delimited import HEADER_LINES, column_names, known_columns
from eval_assets.tables.files import megabytes, readable, refuse_larger
from eval_assets.tables.number_formats import as_shown
from eval_assets.tables.typed_values import iso_text

Record = tuple[int, list[str]]
"""A row's number and its cells."""

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def excel_rows(
    path: Path, wanted: Collection[str], max_bytes: int | None, sheet: str | None, header: Collection[str] | None
) -> Iterator[tuple[str, dict[str, Json]]]:
    try:
        with readable(path), ExitStack() as opened:
            with zipfile.ZipFile(path) as archive:
                refuse_larger(path, sum(part.file_size for part in archive.infolist()), max_bytes)
            chosen = _choose_sheet(_open(path, opened, formulas=False), sheet, wanted, path.name)
            yield from _rows(_records(chosen, path, opened), wanted, header, path.name)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, IndexError, SyntaxError, TypeError, ValueError):
        raise BadInput(
            f"{path.name}: not a complete Excel workbook, or one with a password. Save it again as .xlsx, without one."
        ) from None


def _open(path: Path, opened: ExitStack, *, formulas: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about the styles and extensions that openpyxl does not keep
        workbook = openpyxl.load_workbook(path, read_only=True, data_only=not formulas, keep_links=False)
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some programs state a size that would cut rows off
    return opened.enter_context(closing(workbook))


def _choose_sheet(workbook: Any, name: str | None, wanted: Collection[str], file: str) -> Any:
    """The named sheet, or else the only visible one that has the wanted columns."""
    if name is not None:
        for sheet in workbook.worksheets:
            if fold_name(sheet.title) == fold_name(name):
                return sheet
        raise BadInput(f"{file} has no sheet '{name}'. {suggest(name, workbook.sheetnames)}")
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    tops = {sheet: [list(map(_text, row)) for row in sheet.iter_rows(max_row=2 * HEADER_LINES)] for sheet in visible}
    filled = [sheet for sheet in visible if any(map(any, tops[sheet]))]
    fitting = [sheet for sheet in filled if any(known_columns(row, wanted) for row in tops[sheet])] or filled
    if len(fitting) > 1:
        titles = ", ".join(f"'{sheet.title}'" for sheet in fitting)
        raise BadInput(f"{file}: the rows may be in any of the sheets {titles}. Name one with the tier's `sheet`.")
    return (fitting or workbook.worksheets)[0]


def _records(sheet: Any, path: Path, opened: ExitStack) -> Iterator[Record]:
    """The rows that hold something. A cell that is merged down over several rows stands in each of them."""
    merges, has_formulas = _merges_and_formulas(sheet)
    written = _open(path, opened, formulas=True)[sheet.title].iter_rows() if has_formulas else repeat(())
    spanning: dict[int, tuple[int, str]] = {}
    for number, (row, formulas) in enumerate(zip(sheet.iter_rows(), written, strict=False), 1):
        for cell, formula in zip(row, formulas, strict=False):
            # A formula whose result is an empty text has the type `str`.
            if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise BadInput(
                    f"{path.name} row {number}: the formula in {formula.coordinate} has never been calculated. Open "
                    "the workbook in a spreadsheet program and save it."
                )
        cells = list(map(_text, row))
        if not any(cells):
            continue
        if max(map(len, cells)) > MAX_CELL_BYTES:
            raise BadInput(f"{path.name} row {number}: a cell is larger than {megabytes(MAX_CELL_BYTES)}. Shorten it.")
        spanning = {column: span for column, span in spanning.items() if span[0] >= number}
        spanning |= {column: (last, cells[column]) for column, last in merges.get(number, ()) if column < len(cells)}
        for column, (_, text) in spanning.items():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = text
        yield number, cells


def _merges_and_formulas(sheet: Any) -> tuple[dict[int, list[tuple[int, int]]], bool]:
    """The column and last row of each merged range, by its first row; and whether the sheet has a formula.

    openpyxl tells of merged cells only once a whole sheet is in memory, so this takes its private way to the XML.
    """
    ranges, has_formulas, tail = set(), False, b""
    with sheet._get_source() as source:
        while block := source.read(2**20):
            text, _, tail = (tail + block).rpartition(b">")
            ranges.update(_MERGED.findall(text))
            has_formulas = has_formulas or bool(_FORMULA.search(text + b">"))
            tail = tail[-200:]
    merges = defaultdict(list)
    for each in ranges:
        column, first, _, last = (bound or 0 for bound in range_boundaries(each.decode()))
        merges[first].append((column - 1, last))
    return merges, has_formulas


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        text = _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n")
        return unguarded(text) if text.strip() else ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return as_shown(value, cell.number_format)
    shown = re.sub(r'"[^"]*"|\[[^\]]*\]', "", cell.number_format.lower())
    if isinstance(value, datetime.datetime) and "h" not in shown:
        return value.date().isoformat()
    if isinstance(value, datetime.datetime | datetime.time):
        text = value.replace(microsecond=0).isoformat().replace("T", " ")
        return text if "s" in shown else text[:-3]
    return iso_text(value)


def _rows(
    records: Iterator[Record], wanted: Collection[str], given: Collection[str] | None, file: str
) -> Iterator[tuple[str, dict[str, Json]]]:
    top = list(islice(records, HEADER_LINES))
    if not top:
        return
    # As in a CSV file: the row that names the most known columns, then one with several cells, then the first.
    start, header = (
        (0, list(given))
        if given
        else max(top, key=lambda row: (known_columns(row[1], wanted), sum(map(bool, row[1])) > 1, -row[0]))
    )
    width = max(index for index, name in enumerate(header, 1) if name)
    names = column_names(header[:width], wanted, f"{file} row {start}")
    for number, cells in chain(top, records):
        if number <= start or (cells[:width] == header[:width] and width > 1):
            continue
        if given and any(cells[width:]):
            column = get_column_letter(next(index for index, cell in enumerate(cells, 1) if index > width and cell))
            raise BadInput(f"{file} row {number}: column {column} is filled in, and `header` has no name for it.")
        if any(cells[width : width + 1]) and not cells[width - 1] and known_columns(names[-1:], wanted):
            raise BadInput(
                f"{file} row {number}: `{names[-1]}` is blank, and column {get_column_letter(width + 1)}, which has no "
                "header, is filled in. Move the value to the left, or give that column a header."
            )
        row: dict[str, Json] = {name: cell or None for name, cell in zip(names, chain(cells, repeat(""))) if name}  # noqa: B905
        if any(row.values()):
            yield f"{file} row {number}", row
