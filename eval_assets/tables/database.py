"""Opens a database by the URL that a user pasted, and explains a failure without showing its password."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError

from eval_assets.errors import BadInput
from eval_assets.privacy.secrets import declare, scrub

MYSQL_BACKENDS = ("mysql", "mariadb")
_FILE_BACKENDS = {"sqlite": "SQLite", "duckdb": "DuckDB"}
_DRIVERS = {
    **dict.fromkeys(MYSQL_BACKENDS, "pymysql"),
    "duckdb": "duckdb-engine",
    "bigquery": "sqlalchemy-bigquery",
    "snowflake": "snowflake-sqlalchemy",
}


def parse_url(url: str, root: Path) -> URL:
    """The URL with the driver that is installed, and with the path of a database file resolved from `root`."""
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise BadInput(
            "a database URL could not be read. Write it as sqlite:///file.db or postgresql://user:password@host/name, "
            "with special characters in the password percent-encoded."
        ) from None
    if parsed.host and "@" in parsed.host:  # the rest of the password, which an error would show as the host
        raise BadInput("the password in a database URL holds an @. Write it as %40.")
    if parsed.password:
        declare("database password", parsed.password)
    if parsed.drivername in ("postgres", "postgresql"):  # SQLAlchemy would choose psycopg 3, which Dagster cannot use
        return parsed.set(drivername="postgresql+psycopg2")
    if parsed.drivername in MYSQL_BACKENDS and not find_spec("MySQLdb"):  # SQLAlchemy's choice needs a compiler
        return parsed.set(drivername=f"{parsed.drivername}+pymysql")
    if _is_file(parsed) and parsed.database:
        return parsed.set(database=str(root / parsed.database))
    return parsed


def describe_url(url: str) -> str:
    """The URL for people: no password, and no query, which may hold one."""
    return make_url(url).set(query={}).render_as_string(hide_password=True)


def engine_for(url: str, root: Path, *, read_only: bool = False) -> Engine:
    """An engine that survives a restart of the server.

    SQLite, DuckDB, Postgres and MySQL themselves enforce `read_only`. A read-only MySQL session is in UTC.
    """
    parsed = parse_url(url, root)
    backend = parsed.get_backend_name()
    options: dict[str, Any] = {"pool_pre_ping": backend not in _FILE_BACKENDS, "hide_parameters": True}
    if read_only and _is_file(parsed) and parsed.database and not Path(parsed.database).is_file():
        raise BadInput(
            f"there is no {_FILE_BACKENDS[backend]} file {parsed.database}. "
            "A relative path starts at the config's folder."
        )
    if backend == "sqlite":
        options["connect_args"] = {"timeout": 60}
        if read_only and parsed.database:
            parsed = parsed.set(database=Path(parsed.database).absolute().as_uri(), query={"mode": "ro", "uri": "true"})
    elif backend == "duckdb":
        options["connect_args"] = {"read_only": read_only and _is_file(parsed)}
    elif backend == "postgresql" or backend in MYSQL_BACKENDS:
        options["connect_args"] = {} if "connect_timeout" in parsed.query else {"connect_timeout": 10}
        options["execution_options"] = {"postgresql_readonly": read_only}
    try:
        engine = create_engine(parsed, **options)
    except (ArgumentError, ImportError) as error:
        cure = f"Add `{_DRIVERS[backend]}` to your requirements" if backend in _DRIVERS else "Install one"
        raise BadInput(f"no driver for {describe_url(url)}: {error}. {cure}, or correct the URL.") from None
    if read_only and backend in MYSQL_BACKENDS:
        event.listen(engine, "connect", _begin_mysql_session)
    return engine


def _is_file(url: URL) -> bool:
    """Whether the URL names a local file. DuckDB also opens `:memory:`, and hosted databases as `md:name`."""
    if url.get_backend_name() == "duckdb":
        return bool(url.database) and not str(url.database).startswith((":memory:", "md:", "motherduck:"))
    return url.get_backend_name() == "sqlite"


def _begin_mysql_session(connection: Any, _record: object) -> None:
    with closing(connection.cursor()) as cursor:
        cursor.execute("SET SESSION TRANSACTION READ ONLY")
        cursor.execute("SET time_zone = '+00:00'")  # a TIMESTAMP comes back in this zone, with no offset to show it


@contextmanager
def explained(url: str, what: str, cure: str = "Check the URL and that the database is up.") -> Iterator[None]:
    """Turn a database's error into a BadInput about `what`, the key of the config that is at fault."""
    try:
        yield
    except DataError as error:  # its text quotes the value, which may be personal
        raise BadInput(
            f"{what}: {describe_url(url)} failed: a value could not be converted or computed "
            f"({type(error.orig).__name__}). Run the same SQL in the database's own client to see which."
        ) from None
    except DBAPIError as error:
        # SQLite goes on to quote a cell that is not UTF-8, which may be personal.
        cause = scrub(" ".join(str(error.orig).split()).partition(" with text '")[0])
        raise BadInput(f"{what}: {describe_url(url)} failed: {cause}. {cure}") from None
