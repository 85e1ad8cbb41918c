"""Finds each record's format, and brings a trace's parts together on disk: exports hold them in any order."""

import os
import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eval_assets.errors import BadInput
from eval_assets.model import Trace
from eval_assets.production.importers.claude_code import ClaudeCode
from eval_assets.production.importers.codex import Codex
from eval_assets.production.importers.langfuse import Langfuse
from eval_assets.production.importers.messages import Messages
from eval_assets.production.importers.otel import Otel
from eval_assets.production.importers.reader import Reader, TracePart
from eval_assets.production.importers.records import BROKEN, records
from eval_assets.support.limits import too_deep

READERS: tuple[type[Reader], ...] = (Otel, Langfuse, Codex, ClaudeCode, Messages)

_PATIENCE = 1000
"""A file is not read further if this many of its first records are of no known format."""

_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)

_SCHEMA = """
pragma journal_mode = off;
pragma cache_size = -32000;
create table traces (id text, format text, source text, primary key (id, format));
create table parts (trace integer, key text, rank real, data blob, unique (trace, key));
create index in_order on parts (trace, rank);
"""


def gather(paths: Sequence[Path], format: str, skipped: Counter[str]) -> Iterator[Trace]:
    readers = {reader.name: reader for reader in READERS if format in ("auto", reader.name)}
    before = skipped.copy()
    found = False
    # With no name, SQLite makes a private file and unlinks it at once: no text stays behind, even after a kill.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.executescript(_SCHEMA)
        spool = _Spool(database)
        for path in _files(paths, skipped):
            _read(path, [reader(skipped) for reader in readers.values()], spool, skipped)
        for id, name, source, parts in spool.traces():
            try:
                trace = readers[name](skipped).trace(id, source, parts)
            except _WRONG_SHAPE:
                skipped["traces of an unexpected shape"] += 1
                continue
            if trace and too_deep([trace.input, trace.output, trace.extra]):
                skipped["traces nested too deeply"] += 1
            elif trace:
                found = True
                yield trace
    if not found:
        seen = "; ".join(f"{what}: {count}" for what, count in (skipped - before).items())
        raise BadInput(
            f"no traces in {', '.join(map(str, paths[:5])) or 'no path'}{f' ({seen})' if seen else ''}. "
            f"Name files, or folders of files, in one of these formats: {', '.join(readers)}."
        )


def _files(paths: Sequence[Path], skipped: Counter[str]) -> Iterator[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise BadInput(f"{path} does not exist. Name a file of traces, or a folder of them.")
        if not (path.is_dir() or path.is_file()):
            raise BadInput(f"{path} is a pipe or a device. Save the traces to a file, and name that.")
        walk = os.walk(path, onerror=lambda _: skipped.update(["folders that could not be opened"]))
        inside = (Path(folder, name) for folder, _, names in walk for name in names)
        for file in sorted(filter(Path.is_file, inside)) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    yield from files.values()


def _read(path: Path, readers: list[Reader], spool: "_Spool", skipped: Counter[str]) -> None:
    unread: Counter[str] = Counter()
    known = foreign = 0
    for place, record in records(path, unread):
        reader = next((each for each in readers if each.claims(record)), None) if isinstance(record, dict) else None
        if reader is None:
            foreign += 1
            if not known and foreign >= _PATIENCE:
                break
            continue
        known += 1
        try:
            for part in reader.parts(record):
                spool.add(reader.name, f"{path.name} {place}", part)
        except _WRONG_SHAPE:
            unread[BROKEN] += 1
    if known:
        skipped.update(+Counter({**unread, "records of an unknown type": foreign}))
    else:
        is_broken = unread.pop(BROKEN, 0) and not foreign and ".json" in path.name.lower()
        skipped.update(unread or ["files of cut-off or invalid JSON" if is_broken else "files of no known format"])


@dataclass(frozen=True)
class _Parts:
    """One trace's parts by rank, then as they were read. It can be iterated again."""

    database: sqlite3.Connection
    trace: int

    def __iter__(self) -> Iterator[Any]:
        rows = self.database.execute("select data from parts where trace = ? order by rank, rowid", (self.trace,))
        return (pickle.loads(data) for (data,) in rows)


class _Spool:
    """A temporary SQLite file that collects the parts of each trace, so that an export need not fit in memory."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._last = ("", "", 0)

    def add(self, format: str, source: str, part: TracePart) -> None:
        id = part.trace
        if part.key is None:
            # Traces with the same id are numbered from a stored count, so that each takes one step to number.
            first = self._row(id, format, source)
            (count,) = self._database.execute("select max(rank) from parts where trace = ?", (-first,)).fetchone()
            self._put(-first, "count", (count or 0) + 1, None)
            id = f"{id}~{int(count) + 1}" if count else id
        self._put(self._row(id, format, source), part.key or "", part.rank, part.data)

    def traces(self) -> Iterator[tuple[str, str, str, _Parts]]:
        query = """select rowid, id, format, source, (select min(rowid) from traces where id = this.id)
                   from traces as this order by rowid"""
        for row, id, format, source, first in self._database.execute(query):
            yield id if row == first else f"{id}~{format}", format, source, _Parts(self._database, row)

    def _row(self, id: str, format: str, source: str) -> int:
        if self._last[:2] != (id, format):
            query = "insert into traces values (?, ?, ?) on conflict do update set source = source returning rowid"
            self._last = (id, format, self._database.execute(query, (id, format, source)).fetchone()[0])
        return self._last[2]

    def _put(self, trace: int, key: str, rank: float, data: Any) -> None:
        self._database.execute(
            """insert into parts values (?, ?, ?, ?)
               on conflict do update set data = excluded.data, rank = excluded.rank where excluded.rank >= rank""",
            (trace, key, rank, pickle.dumps(data)),
        )
