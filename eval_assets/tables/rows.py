"""Reads the rows of every table that users bring: datasets, recorded outputs, exported traffic and labels."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json
from eval_assets.tables.delimited import respelled, table_rows
from eval_assets.tables.files import is_table
from eval_assets.tables.json_rows import json_rows


def read_rows(
    path: Path, wanted: Collection[str] = (), *, max_bytes: int | None = None, plain_newlines: bool = False
) -> Iterator[tuple[str, dict[str, Json]]]:
    """Stream `("prime.csv line 7", row)` from a CSV, TSV, JSON or JSON Lines file, plain or gzipped.

    A table's cells are text, and None where blank. `wanted` names columns that help to find the header; one that the
    file has in another letter case or spacing comes back spelt as wanted. With `plain_newlines`, a table saved with
    Windows line endings has plain ones inside its cells.
    """
    if is_table(path):
        return table_rows(path, wanted, max_bytes, plain_newlines)
    return _json_rows(path, wanted, max_bytes)


def _json_rows(path: Path, wanted: Collection[str], max_bytes: int | None) -> Iterator[tuple[str, dict[str, Json]]]:
    @lru_cache(maxsize=256)
    def renamed(keys: tuple[str, ...]) -> list[str] | None:
        names = respelled(keys, wanted)
        return None if tuple(names) == keys else names

    for place, row in json_rows(path, max_bytes):
        if names := renamed(tuple(row)):
            if len(set(names)) < len(names):
                raise BadInput(f"{place}: two keys differ only in letter case or spacing. Keep one.")
            yield place, dict(zip(names, row.values(), strict=True))
        elif row:
            yield place, row
