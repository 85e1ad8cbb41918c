"""Reads the rows that a webhook's system writes: one query a poll, however many cases are pending."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import sqlalchemy as sql

from eval_assets.errors import BadInput, Unreached, describe, suggest
from eval_assets.llm import Caller, CallFailed, StopCause
from eval_assets.privacy.secrets import scrub
from eval_assets.support import threads
from eval_assets.support.failure_reports import is_error
from eval_assets.tables.cells import parse_cell
from eval_assets.tables.columns import ColumnMapper, RowFields, is_mapped
from eval_assets.tables.database import describe_url, engine_for, explained
from eval_assets.targets.failed_rows import columns_that_report_failure, failure_in

Key: TypeAlias = tuple[str, int, int]
"""Case, trial and turn."""
Row: TypeAlias = dict[str, Any]

HAS_OTHER_RESULT = "has_other_result"
"""Marks a row for whose trial the table also has another result."""

_WHAT = "target.webhook.results.url"
_QUERY_TIMEOUT = 30.0
"""The most seconds for one query. It is also the longest that the database may stay unreadable before the run stops."""


class ResultsTable:
    """The table to which a webhook's system writes its answers. It is opened read-only."""

    def __init__(self, url: str, name: str, given: Mapping[str, str | None], fields: RowFields, root: Path) -> None:
        self.url, self.name = url, name
        self._given, self._fields = given, fields
        self._engine = engine_for(url, root, read_only=True)

    def __enter__(self) -> Self:
        try:
            with explained(self.url, _WHAT):
                self._reflect()
        except BaseException:
            self._engine.dispose()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    def _reflect(self) -> None:
        schema, _, name = self.name.rpartition(".")
        inspector = sql.inspect(self._engine)
        if not inspector.has_table(name, schema or None):
            hint = suggest(name, inspector.get_table_names(schema or None))
            raise BadInput(f"target.webhook.results.table: {describe_url(self.url)} has no table '{self.name}'. {hint}")
        present = [column["name"] for column in inspector.get_columns(name, schema or None)]
        self.columns = self._fields.resolve(self._given, present, f"the table {self.name}")
        for field in ("eval_run_id", "case_id", "trial", "output"):
            if not is_mapped(self.columns, field):
                raise BadInput(
                    f"the table {self.name} has no column '{field}'. Name it in target.webhook.results.columns. "
                    f"{suggest(field, present)}"
                )
        used = {each if each in present else each.partition(".")[0] for each in self.columns.values()}
        unused = [] if "error" in self._given else [each for each in present if each not in used]
        self._signs = columns_that_report_failure(unused)
        used.update(self._signs.values())
        self._table = sql.table(name, *map(sql.column, sorted(used)), schema=schema or None)

    def read(self, eval_run_id: str, case_ids: Collection[str] | None = None) -> dict[Key, Row]:
        """The finished rows. One that has neither output nor error yet is still being worked on."""
        column = self._table.c
        query = sql.select(self._table).where(column[self.columns["eval_run_id"]] == eval_run_id)
        if case_ids is not None:
            query = query.where(column[self.columns["case_id"]].in_(list(case_ids)))
        rows: dict[Key, Row] = {}
        mapper = ColumnMapper(self.columns)
        with self._engine.connect() as connection:
            for row in connection.execute(query).mappings():
                cells = {
                    name: cell if name == self.columns["case_id"] else parse_cell(cell) for name, cell in row.items()
                }
                values = mapper.select(cells)
                failure = failure_in(cells, self._signs, may_be_graded=False)
                if failure and not is_error(values.get("error")):
                    values["error"] = failure
                if "output" in values or values.get("error"):
                    with suppress(KeyError, ValueError):  # a row without its case or trial belongs to no trial
                        key = (str(values["case_id"]), int(values["trial"]), int(values.get("turn", 0)))
                        first = rows.setdefault(key, values)
                        if any(first.get(name) != values.get(name) for name in ("output", "error")):
                            first[HAS_OTHER_RESULT] = True
        return rows


@dataclass(frozen=True, slots=True)
class _Wait:
    deadline: float
    row: asyncio.Future[Row | None]


class Poller:
    """Queries the table at intervals, and hands each row to the trial that waits for it."""

    def __init__(self, table: ResultsTable, eval_run_id: str, interval: float, caller: Caller) -> None:
        self._table, self._eval_run_id, self._interval, self._caller = table, eval_run_id, interval, caller
        self._pending: dict[Key, _Wait] = {}

    async def __aenter__(self) -> Self:
        with explained(self._table.url, _WHAT):
            self.earlier = await asyncio.to_thread(self._table.read, self._eval_run_id)
            """The rows that were there before this step, whose cases must not be replayed."""
        self._polling = asyncio.create_task(self._poll())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._polling.cancel()
        await asyncio.wait([self._polling])

    async def look(self, key: Key, deadline: float = 0.0) -> Row | None:
        """The row, or None once a query that began after the deadline has not found it."""
        loop = asyncio.get_running_loop()
        wait = self._pending[key] = _Wait(max(deadline, loop.time()), loop.create_future())
        try:
            return await wait.row
        finally:
            del self._pending[key]

    async def wait(self, key: Key, deadline: float, timeout: float) -> Row:
        if (row := await self.look(key, deadline)) is None:
            raise CallFailed(f"no row came to {self._table.name} within {timeout:g} s")
        return row

    async def _poll(self) -> None:
        loop = asyncio.get_running_loop()
        last_read = loop.time()
        while True:
            await asyncio.sleep(self._interval)
            pending, began = dict(self._pending), loop.time()
            try:
                async with asyncio.timeout(_QUERY_TIMEOUT):
                    ids = {case_id for case_id, _, _ in pending}
                    rows = await threads.call(self._table.read, self._eval_run_id, ids) if ids else {}
            except Exception as error:  # nobody can tell whether the rows came, so no trial has crashed
                if loop.time() - last_read >= min(self._caller.timeout, _QUERY_TIMEOUT):
                    cause = scrub(describe(getattr(error, "orig", error)))
                    message = f"the table {self._table.name} cannot be read: {cause}"
                    reason = str(self._caller.stop(StopCause.UNREACHABLE, message))
                    for wait in pending.values():
                        if not wait.row.done():
                            wait.row.set_exception(Unreached(reason))
                continue
            last_read = loop.time()
            for key, wait in pending.items():
                if not wait.row.done() and (key in rows or began >= wait.deadline):
                    wait.row.set_result(rows.get(key))
