"""Streams traffic from exported files: tables, or the traces that the importers read."""

import glob
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json, Trace
from eval_assets.production.importers import import_traces
from eval_assets.production.row_traces import REPLAY_COLUMN, REPLAYS, TraceBuilder, Window, unmatched_feedback
from eval_assets.production.source import Production
from eval_assets.tables.columns import UnseenColumns, cell_at, has_column, missing_column, path_start
from eval_assets.tables.files import is_table
from eval_assets.tables.rows import read_rows

_DATA_FILES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def read_tables(spec: Production, skipped: Counter[str], window: Window | None) -> Iterator[Trace]:
    builder = TraceBuilder(spec, skipped, window)
    read_feedback_files(spec, builder)
    files = _table_files(spec.files, spec.root, "production")
    unseen = UnseenColumns({name: column for name, column in builder.needed.items() if name != REPLAY_COLUMN})
    seen: set[int] = set()
    for file in reversed(files):  # where exports overlap, the last by name has the latest corrections
        table = is_table(file)
        _add_repeated_rows(file, builder)
        for place, row in _rows(file, builder.needed, "production"):
            unseen.look_in(row)
            if trace := builder.trace(row, place, parse=table):
                if len(files) > 1 and "id" in spec.columns:
                    if (key := hash((trace.id, trace.time))) in seen:
                        skipped["repeats of an exported row"] += 1
                        continue
                    seen.add(key)
                yield trace
    unseen.refuse(f"production: {spec.describe()}")
    if builder.feedback_unmatched and builder.feedback_ids:
        raise unmatched_feedback(spec)
    builder.finish()


def read_feedback_files(spec: Production, builder: TraceBuilder) -> None:
    """Hand the builder every row of `feedback.files`, if there are any."""
    if not spec.feedback:
        return
    unseen = UnseenColumns(spec.feedback.columns)
    for file in _table_files(spec.feedback.files, spec.root, "production.feedback"):
        if not file.stat().st_size:  # read on, a failed export would pass for a time with no corrections
            raise BadInput(f"production.feedback: {file.name} is empty. Export it again, or remove it.")
        table = is_table(file)
        for place, row in _rows(file, spec.feedback.columns, "production.feedback"):
            unseen.look_in(row)
            builder.add_feedback(row, place, parse=table)
    unseen.refuse(f"production.feedback: {', '.join(spec.feedback.files)}")


def _add_repeated_rows(file: Path, builder: TraceBuilder) -> None:
    builder.forget_repeated()
    if not (column := builder.repeat_column):
        return
    uses = Counter(hash(str(cell_at(row, column))) for _, row in _rows(file, builder.needed, "production"))
    if len(uses) < uses.total():
        table = is_table(file)
        for place, row in _rows(file, builder.needed, "production"):
            if uses[hash(str(cell_at(row, column)))] > 1:
                builder.add_repeated(row, place, parse=table)


def _rows(file: Path, columns: Mapping[str, str], section: str) -> Iterator[tuple[str, dict[str, Json]]]:
    table = is_table(file)
    for number, (place, row) in enumerate(read_rows(file, [*columns.values(), REPLAY_COLUMN], plain_newlines=True)):
        if table:
            row = {column: None if cell in ("NULL", "\\N") else cell for column, cell in row.items()}
        if table and not number:
            for name, column in columns.items():
                if not has_column(row, column) and path_start(column) not in row:
                    raise BadInput(f"{section}: {file.name}: {missing_column(name, column, [dict.fromkeys(row)])}")
        yield place, row


def _matches(patterns: list[str], root: Path, section: str) -> list[Path]:
    paths: dict[Path, None] = {}
    for pattern in patterns:
        # Path.glob takes no absolute pattern.
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=root, recursive=True)  # noqa: PTH207
        if not found:
            raise BadInput(f"{section}.files: nothing matches '{pattern}' in {root}. Correct the pattern.")
        paths.update(dict.fromkeys(sorted(root / each for each in found)))
    return list(paths)


def _table_files(patterns: list[str], root: Path, section: str) -> list[Path]:
    return sorted({file for path in _matches(patterns, root, section) for file in _files(path)})


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for file in path.rglob("*") if file.name.lower().removesuffix(".gz").endswith(_DATA_FILES)]


def read_traces(spec: Production, skipped: Counter[str], window: Window | None) -> Iterator[Trace]:
    paths = _matches(spec.files, spec.root, "production")
    for trace in import_traces(paths, spec.format or "auto", skipped):
        if window and trace.time and not window[0] <= trace.time < window[1]:
            continue
        if trace.extra.get(REPLAY_COLUMN):
            skipped[REPLAYS] += 1
        elif window and not trace.time:
            skipped["traces with no time"] += 1
        else:
            yield replace(trace, time=trace.time and trace.time.astimezone(UTC))
