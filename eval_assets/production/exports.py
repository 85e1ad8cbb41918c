"""Streams traffic from exported files: tables, or the traces that the importers read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json, Trace
from eval_assets.production.importers import import_traces
from eval_assets.production.row_traces import REPLAY_COLUMN, REPLAYS, TraceBuilder, Window
from eval_assets.production.source import Production
from eval_assets.tables.columns import has_column, missing_column
from eval_assets.tables.files import is_table
from eval_assets.tables.rows import read_rows

_DATA_FILES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def read_tables(spec: Production, paths: list[Path], skipped: Counter[str], window: Window | None) -> Iterator[Trace]:
    builder = TraceBuilder(spec, skipped, window)
    files = sorted({file for path in paths for file in _files(path)})
    # A JSON row may omit an empty key, so a mapped column is missing only if no row at all has it.
    unseen = {name: column for name, column in builder.needed.items() if name != REPLAY_COLUMN}
    examples: list[dict[str, Json]] = []
    seen: set[int] = set()
    for file in reversed(files):  # where exports overlap, the last by name has the latest corrections
        table = is_table(file)
        rows = read_rows(file, [*builder.needed.values(), REPLAY_COLUMN], plain_newlines=True)
        for number, (place, row) in enumerate(rows):
            if table:
                row = {column: None if cell in ("NULL", "\\N") else cell for column, cell in row.items()}
            if table and not number:
                for name, column in builder.needed.items():
                    if not has_column(row, column) and column.partition(".")[0] not in row:
                        raise BadInput(f"production: {file.name}: {missing_column(name, column, [dict.fromkeys(row)])}")
            if unseen:
                unseen = {name: column for name, column in unseen.items() if not has_column(row, column)}
                examples = examples or [row]
            if trace := builder.trace(row, place, parse=table):
                if len(files) > 1 and "id" in spec.columns:
                    if (key := hash((trace.id, trace.time))) in seen:
                        skipped["repeats of an exported row"] += 1
                        continue
                    seen.add(key)
                yield trace
    for name, column in unseen.items():
        if examples:
            raise BadInput(f"production: {spec.describe()}: {missing_column(name, column, examples)}")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for file in path.rglob("*") if file.name.lower().removesuffix(".gz").endswith(_DATA_FILES)]


def read_traces(spec: Production, paths: list[Path], skipped: Counter[str], window: Window | None) -> Iterator[Trace]:
    for trace in import_traces(paths, spec.format or "auto", skipped):
        if window and trace.time and not window[0] <= trace.time < window[1]:
            continue
        if trace.extra.get(REPLAY_COLUMN):
            skipped[REPLAYS] += 1
        elif window and not trace.time:
            skipped["traces with no time"] += 1
        else:
            yield replace(trace, time=trace.time and trace.time.astimezone(UTC))
