"""A table, a view or a query in production's database: its columns, their types, and its rows as JSON values."""

import math
import warnings
from collections.abc import Generator, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import repeat
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.exc import NoSuchTableError, SAWarning
from sqlalchemy.types import TypeEngine

from eval_assets.errors import BadInput, suggest
from eval_assets.model import Json
from eval_assets.production.source import FeedbackSource, Production
from eval_assets.production.sql_filters import Holds, TypedColumn
from eval_assets.tables.cells import fold_name
from eval_assets.tables.columns import missing_column, path_start
from eval_assets.tables.database import MYSQL_BACKENDS, describe_url, explained

_BATCH = 500
_AS_THEY_ARE = frozenset([str, int, bool, type(None)])
_MYSQL_TIMESTAMP = 7
"""The code of the type in MySQL's protocol."""
_HOLDS_BY_VALUE = {
    date: Holds.DATE,
    int: Holds.INTEGER,
    float: Holds.NUMBER,
    Decimal: Holds.NUMBER,
    UUID: Holds.UUID,
    str: Holds.TEXT,
}


class Relation:
    """Looks up the columns that `needed` maps, and raises BadInput if one is missing. `optional` ones may be."""

    def __init__(
        self,
        connection: sa.Connection,
        url: str,
        spec: Production | FeedbackSource,
        needed: Mapping[str, str],
        optional: Iterable[str] = (),
    ) -> None:
        self._connection, self._url, self._spec = connection, url, spec
        self._dialect = connection.dialect.name
        self._section = "production" if isinstance(spec, Production) else "production.feedback"
        self.name = spec.table or "query"
        self.where = f"{self._section}: {spec.table or 'the query'} in {describe_url(url)}"
        """The start of a message about this relation."""
        self.is_filtered_by_query = False
        """Whether its SQL includes `production.query`, so that a failure may come from there."""
        self._holds: dict[str, Holds | None] = {}
        self._in_utc: set[str] = set()
        with self._explained():
            self._read_header()
        self._real = self._real_names(needed, optional)
        self.source = from_clause(spec, set(self._real.values()))

    @property
    def column_names(self) -> list[str]:
        """All of its columns, mapped or not."""
        return list(self._holds)

    def column(self, written: str) -> TypedColumn | None:
        """The column that the config spells so. None for a path into a JSON column, which SQL cannot filter by."""
        if (real := self._real.get(written)) is None:
            return None
        holds = self._holds[real] = self._holds[real] or self._holds_by_value(self.source.c[real])
        return TypedColumn(self.source.c[real], holds)

    def is_primary_key(self, written: str) -> bool:
        """Whether the database itself keeps the column's values distinct. A warehouse declares keys, and does not."""
        if not self._spec.table or self._dialect not in ("sqlite", "postgresql", *MYSQL_BACKENDS):
            return False
        schema, _, name = self._spec.table.rpartition(".")
        with self._explained(), warnings.catch_warnings(action="ignore", category=SAWarning):
            key = sa.inspect(self._connection).get_pk_constraint(name, schema or None)
        return key["constrained_columns"] == [self._real.get(written)]

    def select(self, columns: Iterable[str] | None = None) -> sa.Select[Any]:
        """A query of these columns, as the config spells them; by default, of all that it maps."""
        chosen = self._real if columns is None else columns
        return sa.select(*(self.source.c[self._real[each]].label(f"c{n}") for n, each in enumerate(chosen)))

    def rows(
        self, query: sa.Select[Any], columns: Iterable[str] | None = None
    ) -> Generator[dict[str, Json], None, None]:
        """Stream the rows of a query that `select` began with the same `columns`."""
        keys = list(self._real if columns is None else columns)
        readers = [_utc_column if self._real[key] in self._in_utc else _json_column for key in keys]
        # On Postgres and MySQL this is a cursor on the server, so that the window is never in memory.
        with self._explained(), self._connection.execute(query, execution_options={"yield_per": _BATCH}) as result:
            for batch in result.partitions(_BATCH):
                cells = (read(column) for read, column in zip(readers, zip(*batch, strict=True), strict=True))
                yield from map(dict, map(zip, repeat(keys), zip(*cells, strict=True)))

    def exists(self, where: sa.ColumnElement[bool]) -> bool:
        with self._explained():
            query = sa.select(sa.literal_column("1", sa.Integer)).select_from(self.source).where(where).limit(1)
            return self._connection.execute(query).first() is not None

    def key_of(self, path: str) -> str:
        """The key under which a row has this column, or the JSON column that this path leads into."""
        return path if path in self._real else path_start(path)

    def _explained(self) -> AbstractContextManager[None]:
        key = "table" if self._spec.table else "query"
        what = f"{self._section}.{key}" + " or production.query" * self.is_filtered_by_query
        return explained(self._url, what, f"Check the {key}, and that this user may read it.")

    def _read_header(self) -> None:
        # DuckDB's driver cannot describe a table, and no database describes a query.
        if self._spec.table and self._dialect != "duckdb":
            types = self._declared_types(self._spec.table)
            self._holds = {name: declared_holds(kind, self._dialect) for name, kind in types.items()}
            if self._dialect in MYSQL_BACKENDS:
                self._in_utc = {name for name, holds in self._holds.items() if holds is Holds.INSTANT}
            return
        everything: sa.Select[Any] = sa.select(sa.literal_column("*")).select_from(from_clause(self._spec, ())).limit(0)
        with self._connection.execute(everything) as result:
            self._holds = dict.fromkeys(result.keys(), Holds.ANYTHING if self._dialect == "sqlite" else None)
            if self._dialect in MYSQL_BACKENDS:
                self._in_utc = {name for name, code, *_ in result.cursor.description if code == _MYSQL_TIMESTAMP}
                self._holds |= dict.fromkeys(self._in_utc, Holds.INSTANT)

    def _declared_types(self, table: str) -> dict[str, TypeEngine[Any]]:
        prefix, _, name = table.rpartition(".")
        inspector, schema = sa.inspect(self._connection), prefix or None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", SAWarning)  # about a type that it does not know, such as a vector
                return {column["name"]: column["type"] for column in inspector.get_columns(name, schema)}
        except NoSuchTableError:
            names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
            hint = suggest(table, [f"{schema}.{each}" if schema else each for each in names])
            place = f"{table} in {describe_url(self._url)}"
            raise BadInput(f"{self._section}.table: there is no table or view {place}. {hint}") from None

    def _real_names(self, needed: Mapping[str, str], optional: Iterable[str]) -> dict[str, str]:
        """The columns to select: each as the config spells it, and as the table does."""
        by_fold = {fold_name(column): column for column in self._holds}
        chosen = {}
        for name, column in needed.items():
            for written in (column, path_start(column)):
                if real := (written if written in self._holds else by_fold.get(fold_name(written))):
                    chosen[written] = real
                    break
            else:
                raise BadInput(f"{self.where}: {missing_column(name, column, [dict.fromkeys(self._holds)])}")
        return chosen | {each: by_fold[fold_name(each)] for each in optional if fold_name(each) in by_fold}

    def _holds_by_value(self, column: sa.ColumnElement[Any]) -> Holds:
        with self._explained():
            value = self._connection.scalar(sa.select(column).where(column.is_not(None)).limit(1))
        if isinstance(value, datetime):
            return Holds.INSTANT if value.tzinfo else Holds.LOCAL_TIME
        return _HOLDS_BY_VALUE.get(type(value), Holds.OTHER)


def from_clause(spec: Production | FeedbackSource, names: Iterable[str]) -> sa.FromClause:
    columns: list[sa.ColumnClause[Any]] = [sa.column(name) for name in sorted(names)]
    if spec.query:
        # With its colons escaped, no part of the query is taken for a parameter. The newline ends a last comment.
        return sa.text(spec.query.replace(":", r"\:") + "\n").columns(*columns).subquery()
    schema, _, name = (spec.table or "").rpartition(".")
    return sa.table(name, *columns, schema=schema or None).alias()


def declared_holds(kind: TypeEngine[Any], dialect: str) -> Holds | None:
    """None for a type of the driver's own, such as Snowflake's TIMESTAMP_TZ. A value then shows what it holds."""
    if dialect == "sqlite":
        return Holds.ANYTHING
    if isinstance(kind, sa.DateTime):
        # In these databases a plain TIMESTAMP is an instant, and DATETIME is the type with no zone.
        instant = isinstance(kind, sa.TIMESTAMP) and dialect in ("bigquery", *MYSQL_BACKENDS)
        return Holds.INSTANT if instant or kind.timezone else Holds.LOCAL_TIME
    by_type = {
        sa.Date: Holds.DATE,
        sa.Integer: Holds.INTEGER,
        sa.Numeric: Holds.NUMBER,
        sa.Float: Holds.NUMBER,
        sa.Uuid: Holds.UUID,
        sa.String: Holds.TEXT,
    }
    return next((holds for base, holds in by_type.items() if isinstance(kind, base)), None)


def _utc_column(cells: tuple[Any, ...]) -> Iterable[Json]:
    return (_as_json(cell.replace(tzinfo=UTC) if isinstance(cell, datetime) else cell) for cell in cells)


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
    if isinstance(value, dict):  # a STRUCT may hold times and decimals
        return {str(key): _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return value if type(value) in _AS_THEY_ARE else str(value)
