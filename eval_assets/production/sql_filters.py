"""The conditions by which SQL picks rows. They are written to mean the same in every database."""

from datetime import timedelta
from enum import Enum, auto
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from eval_assets.production.row_traces import Window
from eval_assets.production.times import EPOCH_RANGE, EPOCH_UNITS


class Holds(Enum):
    """What a column holds, as far as that decides how it is compared."""

    INSTANT = auto()
    LOCAL_TIME = auto()
    DATE = auto()
    INTEGER = auto()
    NUMBER = auto()
    UUID = auto()
    TEXT = auto()
    OTHER = auto()
    ANYTHING = auto()
    """A column of SQLite, whose declared type says nothing of what its cells hold."""


class TypedColumn(NamedTuple):
    sql: sa.ColumnElement[Any]
    holds: Holds

    def as_text(self) -> sa.ColumnElement[Any]:
        return self.sql if self.holds is Holds.TEXT else sa.cast(self.sql, sa.String)


def near_window(time: TypedColumn, window: Window, timezone: str) -> sa.ColumnElement[bool]:
    """Drops only the rows that are surely outside the window, so that an unreadable time is still reported."""
    column, holds = time
    if holds is Holds.ANYTHING:
        is_number = sa.func.typeof(column).in_(["integer", "real"])
        # SQLite evaluates every term inside a CASE. With OR and AND, it stops at the first term that decides.
        texts, numbers = sa.not_(_text_outside(column, window)), sa.not_(_epoch_outside(column, window))
        near = sa.or_(sa.and_(sa.not_(is_number), texts), sa.and_(is_number, numbers))
    elif holds in (Holds.INSTANT, Holds.LOCAL_TIME, Holds.DATE):
        start, end = _bounds(holds, window, ZoneInfo(timezone))
        near = sa.and_(column >= start, column < end)
    elif holds in (Holds.INTEGER, Holds.NUMBER):
        near = sa.not_(_epoch_outside(column, window))
    else:
        near = sa.not_(_text_outside(sa.cast(column, sa.String), window))
    return sa.or_(column.is_(None), near)


def _bounds(holds: Holds, window: Window, zone: ZoneInfo) -> list[sa.BindParameter[Any]]:
    """The window in the column's own type: BigQuery refuses to compare a TIMESTAMP with a DATETIME."""
    if holds is Holds.INSTANT:
        return [sa.literal(each, sa.TIMESTAMP(timezone=True)) for each in window]
    margin = timedelta(hours=27 if holds is Holds.DATE else 3)  # for the hours that a change of clocks repeats
    local = [each.astimezone(zone).replace(tzinfo=None) for each in (window[0] - margin, window[1] + margin)]
    if holds is Holds.DATE:
        return [sa.literal(each.date(), sa.Date()) for each in local]
    return [sa.literal(each, sa.DateTime()) for each in local]


def _epoch_outside(column: Any, window: Window) -> sa.ColumnElement[bool]:
    gaps = [(EPOCH_RANGE[0], window[0].timestamp() - 1), (window[1].timestamp() + 1, EPOCH_RANGE[1] - 1)]
    return sa.or_(*(column.between(int(low) * unit, int(high) * unit) for unit in EPOCH_UNITS for low, high in gaps))


def _text_outside(column: Any, window: Window) -> sa.ColumnElement[bool]:
    """Compare only the date, with a day's margin: the rest of the text varies in format and may hold an offset."""
    first, last = (window[0] - timedelta(days=1)).date().isoformat(), (window[1] + timedelta(days=1)).date().isoformat()
    day = sa.func.substr(column, 1, 10)
    parts = ((1, 4, "1900", "2200"), (6, 2, "01", "12"), (9, 2, "01", "31"))
    is_a_date = [sa.func.substr(column, at, length).between(low, high) for at, length, low, high in parts]
    return sa.and_(sa.not_(day.between(first, last)), column.like("____-__-__%"), *is_a_date)


def has_id(column: TypedColumn, trace_id: str) -> sa.ColumnElement[bool]:
    """Compare the id in the column's own type where that is known, so that the database can use its index."""
    try:
        if column.holds is Holds.INTEGER and abs(int(trace_id)) < 2**63:
            return column.sql == int(trace_id)
        if column.holds is Holds.UUID:
            return column.sql == sa.literal(UUID(trace_id), sa.Uuid())
    except ValueError:
        pass
    return column.as_text() == trace_id


def is_among(column: TypedColumn, ids: TypedColumn, where: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Whether the column holds the id of a row that meets `where`. Ids of two types are compared as text."""
    as_they_are = column.sql.in_(sa.select(ids.sql).where(where))
    as_text = column.as_text().in_(sa.select(ids.as_text()).where(where))
    if column.holds is Holds.ANYTHING:
        return sa.or_(as_they_are, as_text)
    both = {column.holds, ids.holds}
    comparable = both <= {Holds.INTEGER, Holds.NUMBER} or (len(both) == 1 and Holds.OTHER not in both)
    return as_they_are if comparable else as_text


def is_repeated(column: sa.ColumnElement[Any], where: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Whether several of the rows that meet `where` have this row's value in the column."""
    return column.in_(sa.select(column).where(where).group_by(column).having(sa.func.count() > 1).correlate(None))
