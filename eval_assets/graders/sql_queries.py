"""Runs a query on the dump of a database, which the target wrote and nobody has vetted."""

import contextlib
import re
import sqlite3
import time
from collections.abc import Collection, Mapping

from eval_assets.errors import Ungraded
from eval_assets.model import Json
from eval_assets.support.limits import MAX_CELL_BYTES

SECONDS = 5.0
MAX_ROWS = 100_000

_MAX_PAGES = 64 * 1024
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_BEFORE_COLUMN = re.compile(r"\b(where|by|distinct|(count|sum|total|avg|min|max|lower|upper|length)\s*\()\s*$", re.I)
_AFTER_COLUMN = re.compile(r"\s*([=<>!]|(is|in|not|like|glob|between)\b)", re.I)
_COMPARED_PARAMETER = re.compile(
    rf"{_QUOTED_OR_COMMENT.pattern}|(?P<before>(?:[=<]|(?<![->])>|<>|\b(?:between|and|is))\s*|\|\|\s*)?:(?P<name>\w+)"
    r"(?=\s*(?P<after>[=<>!]|between\b|\|\|)?)",
    re.DOTALL | re.IGNORECASE,
)
_NAME_BEFORE = re.compile(r"(\w+)[\"`]?\s*(?:[=<>!]|\bbetween\s+\S+\s+)?\Z", re.IGNORECASE)
_NAME_AFTER = re.compile(r"\s*[=<>!]+\s*(?:\w+\.)?[\"`]?(\w+)")
_TEXT_COLUMNS = (
    "SELECT lower(c.name) FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
    "WHERE t.type = 'table' AND (c.type LIKE '%text%' OR c.type LIKE '%char%')"
)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")


def parameters(query: str) -> list[str]:
    return re.findall(r":(\w+)", _QUOTED_OR_COMMENT.sub(" ", query))


def is_ordered(query: str) -> bool:
    return re.search(r"\border\s+by\b", _QUOTED_OR_COMMENT.sub(" ", query), re.IGNORECASE) is not None


def check_query(query: str) -> str:
    """Raises ValueError for what is wrong with a query whatever the tables are."""
    if not re.match(r"\s*(select|with|values)\b", _QUOTED_OR_COMMENT.sub(" ", query), re.IGNORECASE):
        raise ValueError("the query must be one SELECT statement.")
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute(f"EXPLAIN {query}", dict.fromkeys(parameters(query)))
        except sqlite3.Error as error:
            if not str(error).startswith("no such table"):
                raise ValueError(f"the query is not one SQLite statement with :name parameters: {error}") from error
    return query


def unknown_name(seed: bytes, query: str) -> tuple[str, list[str]] | None:
    """The first table or column of the query that a database file lacks, with the names of that kind which it has."""
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        if seed:
            # A database in memory cannot use a write-ahead log, which these two bytes of the header may ask for.
            connection.deserialize(seed[:18] + b"\x01\x01" + seed[20:])
        try:
            _explain(connection, query)
        except sqlite3.Error as error:
            if missing := re.match(r"no such (table|column): (?:.*\.)?(.+)", str(error)):
                tables = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
                columns = f"SELECT DISTINCT c.name FROM ({tables}) AS t, pragma_table_info(t.name) AS c"
                return missing[2], [row[0] for row in connection.execute(tables if missing[1] == "table" else columns)]
    return None


def _explain(connection: sqlite3.Connection, query: str) -> None:
    """Raises sqlite3.Error for a name that the database lacks.

    SQLite reads an unknown column in double quotes as a text, so `WHERE "stauts" = 'open'` would quietly find no row.
    It makes no such allowance in backticks, so a name that stands where only a column makes sense is put in those.
    """

    def requoted(quoted: re.Match[str]) -> str:
        before, after = query[: quoted.start()], query[quoted.end() :]
        is_column = quoted[0].startswith('"') and (_BEFORE_COLUMN.search(before) or _AFTER_COLUMN.match(after))
        return (
            f"`{quoted[0][1:-1].replace('`', '``')}`" if is_column and '"' not in before[-1:] + after[:1] else quoted[0]
        )

    connection.execute(f"EXPLAIN {_QUOTED_OR_COMMENT.sub(requoted, query)}", dict.fromkeys(parameters(query)))


def run_query(dump: str, query: str, values: Mapping[str, Json]) -> tuple[list[str], list[list[Json]]]:
    """Load the dump into memory and run the query on it. Returns the names of the columns, and the rows."""
    deadline = time.thread_time() + SECONDS
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(f"PRAGMA max_page_count = {_MAX_PAGES}; PRAGMA trusted_schema = OFF")
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES)
        connection.set_progress_handler(lambda: time.thread_time() > deadline, 1000)
        try:
            connection.set_authorizer(_for_the_dump)
            connection.executescript(dump)
            connection.set_authorizer(None)
            text_columns = {row[0] for row in connection.execute(_TEXT_COLUMNS)} if values else set()
            connection.set_authorizer(_for_the_query)
            if '"' in query:
                _explain(connection, query)
            cursor = connection.execute(_comparing_numbers(query, values, text_columns), values)
            rows, size = [], 0
            for row in cursor:
                rows.append([cell.hex() if isinstance(cell, bytes) else cell for cell in row])
                size += sum(len(cell) for cell in row if isinstance(cell, str | bytes))
                if len(rows) > MAX_ROWS or size > MAX_CELL_BYTES:
                    raise Ungraded(f"the query gave over {MAX_ROWS:,} rows or {MAX_CELL_BYTES:,} bytes; narrow it")
        except sqlite3.Error as error:
            late = time.thread_time() > deadline
            raise Ungraded(f"the query took over {SECONDS:g} s" if late else f"the query failed: {error}") from error
        return [column[0] for column in cursor.description], rows


def _comparing_numbers(query: str, values: Mapping[str, Json], text_columns: Collection[str]) -> str:
    """The query, with a cast on each parameter that is compared and holds a number as text, as a CSV cell does.

    In SQLite every text is greater than every number, so `count(*) > :limit` would never hold. A cast also makes
    SQLite read the other side as a number, so the parameter still equals a text with the same digits.
    Beside one of the `text_columns` it stays a text, as in `version = :version` or `day >= :year`.
    """

    def cast(found: re.Match[str]) -> str:
        before, value = found["before"] or "", values.get(found["name"])
        neighbours = before + (found["after"] or "")
        if not (neighbours and "||" not in neighbours and isinstance(value, str) and _NUMBER.fullmatch(value)):
            return found[0]
        other = _NAME_AFTER.match(query, found.end()) if found["after"] else _NAME_BEFORE.search(query[: found.start()])
        is_text = other and other[1].lower() in text_columns
        return found[0] if is_text else f"{before} CAST(:{found['name']} AS NUMERIC)"

    return _COMPARED_PARAMETER.sub(cast, query)


def _for_the_dump(action: int, name: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA and name != "writable_schema":
        return sqlite3.SQLITE_IGNORE
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _for_the_query(action: int, name: str | None, *_: str | None) -> int:
    # The first use of json_each declares its table, which SQLite reports as an update of the schema.
    declares = action == sqlite3.SQLITE_UPDATE and name == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or declares else sqlite3.SQLITE_DENY
