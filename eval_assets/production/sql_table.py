"""Streams traffic from a table or a view. SQL picks the rows near the window, and `TraceBuilder` picks those in it."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlalchemy.exc import NoSuchTableError, SAWarning
from sqlalchemy.types import TypeEngine

from eval_assets.errors import BadInput, suggest
from eval_assets.model import Json, Trace
from eval_assets.production.row_traces import REPLAY_COLUMN, TraceBuilder, Window
from eval_assets.production.source import Production
from eval_assets.production.times import EPOCH_RANGE, EPOCH_UNITS
from eval_assets.tables.cells import fold_name
from eval_assets.tables.columns import missing_column
from eval_assets.tables.database import engine_for, explained

_BATCH = 500
_AS_THEY_ARE = frozenset([str, int, bool, type(None), dict])


def read_table(
    spec: Production, skipped: Counter[str], *, window: Window | None = None, trace_id: str | None = None
) -> Iterator[Trace]:
    """The rows in the window, or those that may have the id."""
    assert spec.url and spec.table
    builder = TraceBuilder(spec, skipped, window)
    schema, _, name = spec.table.rpartition(".")
    engine = engine_for(spec.url, spec.root, read_only=True)
    try:
        with explained(spec.url, "production.url"), engine.connect() as connection:
            types = _column_types(connection, spec, schema or None, name)
            chosen = _selected_columns(spec, builder, types)
            table = sa.table(name, *map(sa.column, set(chosen.values())), schema=schema or None)
            query = sa.select(*(table.c[real].label(f"c{n}") for n, real in enumerate(chosen.values())))
            timed, named = (chosen.get(spec.columns.get(key, "")) for key in ("time", "id"))
            if window and timed:
                query = query.where(
                    _near_window(table.c[timed], types[timed], window, spec, engine.dialect.name == "sqlite")
                )
            if trace_id is not None and named:
                query = query.where(_has_id(table.c[named], types[named], trace_id))
            keys, place = list(chosen), spec.table
            # On Postgres this is a cursor on the server, so that the window is never in memory.
            for rows in connection.execution_options(yield_per=_BATCH).execute(query).partitions(_BATCH):
                columns = map(_json_column, zip(*rows, strict=True))
                for cells in zip(*columns, strict=True):
                    if trace := builder.trace(dict(zip(keys, cells, strict=True)), place, by_id=True):
                        yield trace
    finally:
        engine.dispose()


def _column_types(connection: sa.Connection, spec: Production, schema: str | None, name: str) -> dict[str, Any]:
    inspector = sa.inspect(connection)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SAWarning)  # about a type that it does not know, such as a vector
            return {column["name"]: column["type"] for column in inspector.get_columns(name, schema)}
    except NoSuchTableError:
        names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
        valid = [f"{schema}.{each}" if schema else each for each in names]
        raise BadInput(
            f"production.table: there is no table or view {spec.describe()}. {suggest(spec.table or '', valid)}"
        ) from None


def _selected_columns(spec: Production, builder: TraceBuilder, types: dict[str, Any]) -> dict[str, str]:
    """The columns to select: each as the config spells it, and as the table does."""
    by_fold = {fold_name(column): column for column in types}
    chosen = {}
    for name, column in builder.needed.items():
        for written in (column, column.partition(".")[0]):  # or a path into a JSON column
            if real := (written if written in types else by_fold.get(fold_name(written))):
                chosen[written] = real
                break
        else:
            raise BadInput(f"production: {spec.describe()}: {missing_column(name, column, [dict.fromkeys(types)])}")
    if replays := by_fold.get(fold_name(REPLAY_COLUMN)):
        chosen[REPLAY_COLUMN] = replays
    return chosen


def _near_window(column: Any, kind: TypeEngine[Any], window: Window, spec: Production, sqlite: bool) -> Any:
    """A condition that drops only rows that are surely outside the window, so that an unreadable time is still
    reported."""
    start, end = window
    if sqlite:  # a column's declared type says nothing of what its cells hold
        is_number = sa.func.typeof(column).in_(["integer", "real"])
        # SQLite evaluates every term inside a CASE. With OR and AND, it stops at the first term that decides.
        texts, numbers = sa.not_(_text_outside(column, window)), sa.not_(_epoch_outside(column, window))
        return sa.or_(column.is_(None), sa.and_(sa.not_(is_number), texts), sa.and_(is_number, numbers))
    if isinstance(kind, sa.DateTime | sa.Date):
        if not getattr(kind, "timezone", False):
            zone, margin = ZoneInfo(spec.timezone), timedelta(hours=3 if isinstance(kind, sa.DateTime) else 27)
            start, end = (each.astimezone(zone).replace(tzinfo=None) for each in (start - margin, end + margin))
        return sa.or_(column.is_(None), sa.and_(column >= start, column < end))
    if isinstance(kind, sa.Integer | sa.Numeric | sa.Float):
        outside = _epoch_outside(column, window)
    else:
        outside = _text_outside(sa.cast(column, sa.String), window)
    return sa.or_(column.is_(None), sa.not_(outside))


def _epoch_outside(column: Any, window: Window) -> Any:
    gaps = [(EPOCH_RANGE[0], window[0].timestamp() - 1), (window[1].timestamp() + 1, EPOCH_RANGE[1] - 1)]
    return sa.or_(*(column.between(int(low) * unit, int(high) * unit) for unit in EPOCH_UNITS for low, high in gaps))


def _text_outside(column: Any, window: Window) -> Any:
    """Compare only the date, with a day's margin: the rest of the text varies in format and may hold an offset."""
    first, last = (window[0] - timedelta(days=1)).date().isoformat(), (window[1] + timedelta(days=1)).date().isoformat()
    day = sa.func.substr(column, 1, 10)
    parts = ((1, 4, "1900", "2200"), (6, 2, "01", "12"), (9, 2, "01", "31"))
    is_a_date = [sa.func.substr(column, at, length).between(low, high) for at, length, low, high in parts]
    return sa.and_(sa.not_(day.between(first, last)), column.like("____-__-__%"), *is_a_date)


def _has_id(column: Any, kind: TypeEngine[Any], trace_id: str) -> Any:
    """Compare the id in the column's own type where that is known, so that the database can use its index."""
    try:
        if isinstance(kind, sa.Integer) and abs(int(trace_id)) < 2**63:
            return column == int(trace_id)
        if isinstance(kind, sa.Uuid):
            return column == sa.literal(UUID(trace_id), sa.Uuid())
    except ValueError:
        pass
    return (column if isinstance(kind, sa.String) else sa.cast(column, sa.String)) == trace_id


def _json_column(cells: tuple[Any, ...]) -> Iterable[Json]:
    kinds = set(map(type, cells))
    finite = kinds <= {float, type(None)} and math.isfinite(sum(filter(None, cells)))
    return cells if finite or kinds <= _AS_THEY_ARE else map(_as_json, cells)


def _as_json(value: Any) -> Json:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else _as_json(float(value))
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    if isinstance(value, list):
        return [_as_json(each) for each in value]
    return value if type(value) in _AS_THEY_ARE else str(value)
