"""Reads the rows of every table that users bring: datasets, recorded outputs, exported traffic and labels."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json
from eval_assets.tables.delimited import respelled, table_rows
from eval_assets.tables.files import FileFormat, format_of
from eval_assets.tables.json_rows import json_rows


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """What a user says of a file that does not explain itself."""

    header: tuple[str, ...] | None = None
    """The names of the columns, for a table that has no header."""
    sheet: str | None = None
    rows_key: str | None = None
    """The dotted path of the list of rows."""

    def check(self, path: Path) -> None:
        """Raise BadInput for an option that this kind of file has no use for."""
        for option, formats in _USED_BY.items():
            if getattr(self, option) is not None and format_of(path) not in formats:
                raise BadInput(f"`{option}` is for {' and '.join(formats)} files, and {path.name} is none. Remove it.")


NO_OPTIONS = FileOptions()
_USED_BY: dict[str, tuple[FileFormat, ...]] = {
    "header": ("CSV", "Excel"),
    "sheet": ("Excel",),
    "rows_key": ("JSON", "YAML"),
}


def read_rows(
    path: Path,
    wanted: Collection[str] = (),
    *,
    max_bytes: int | None = None,
    plain_newlines: bool = False,
    options: FileOptions = NO_OPTIONS,
) -> Iterator[tuple[str, dict[str, Json]]]:
    """Stream `("prime.csv line 7", row)` from a file of any format that `format_of` knows.

    In CSV and Excel, cells are text, and None where blank. `wanted` names columns that help to find the header; one
    that the file has in another letter case or spacing comes back spelt as wanted. With `plain_newlines`, a table saved
    with Windows line endings has plain ones inside its cells.
    """
    options.check(path)
    match format_of(path):
        case "CSV":
            return table_rows(path, wanted, max_bytes, plain_newlines, options.header)
        case "JSON":
            return _with_wanted_keys(json_rows(path, max_bytes, options.rows_key), wanted)
        case "YAML":
            from eval_assets.tables.yaml_rows import yaml_rows

            return _with_wanted_keys(yaml_rows(path, max_bytes, options.rows_key), wanted)
        case "Excel":
            from eval_assets.tables.excel import excel_rows

            return excel_rows(path, wanted, max_bytes, options.sheet, options.header)
        case "Parquet":
            from eval_assets.tables.parquet import parquet_rows

            return _with_wanted_keys(parquet_rows(path, max_bytes), wanted)


def _with_wanted_keys(
    rows: Iterable[tuple[str, dict[str, Json]]], wanted: Collection[str]
) -> Iterator[tuple[str, dict[str, Json]]]:
    @lru_cache(maxsize=256)
    def renamed(keys: tuple[str, ...]) -> list[str] | None:
        names = respelled(keys, wanted)
        return None if tuple(names) == keys else names

    for place, row in rows:
        if names := renamed(tuple(row)):
            if len(set(names)) < len(names):
                raise BadInput(f"{place}: two keys differ only in letter case or spacing. Keep one.")
            yield place, dict(zip(names, row.values(), strict=True))
        elif row:
            yield place, row
