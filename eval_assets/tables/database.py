"""Opens a database by the URL that a user pasted, and explains a failure without showing its password."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from eval_assets.errors import BadInput
from eval_assets.privacy.secrets import declare, scrub


def parse_url(url: str, root: Path) -> URL:
    """The URL with the driver that is installed, and with a SQLite path resolved from `root`."""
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
    if parsed.get_backend_name() == "sqlite" and parsed.database:
        return parsed.set(database=str(root / parsed.database))
    return parsed


def describe_url(url: str) -> str:
    """The URL for people: no password, and no query, which may hold one."""
    return make_url(url).set(query={}).render_as_string(hide_password=True)


def engine_for(url: str, root: Path, *, read_only: bool = False) -> Engine:
    """An engine that survives a restart of the server. SQLite and Postgres themselves enforce `read_only`."""
    parsed = parse_url(url, root)
    options: dict[str, Any] = {"pool_pre_ping": parsed.get_backend_name() != "sqlite", "hide_parameters": True}
    if parsed.get_backend_name() == "sqlite":
        options["connect_args"] = {"timeout": 60}
        if read_only and parsed.database:
            if not Path(parsed.database).is_file():
                raise BadInput(
                    f"there is no SQLite file {parsed.database}. A relative path starts at the config's folder."
                )
            parsed = parsed.set(database=Path(parsed.database).absolute().as_uri(), query={"mode": "ro", "uri": "true"})
    elif parsed.get_backend_name() == "postgresql":
        options["connect_args"] = {} if "connect_timeout" in parsed.query else {"connect_timeout": 10}
        options["execution_options"] = {"postgresql_readonly": read_only}
    try:
        return create_engine(parsed, **options)
    except (ArgumentError, ImportError) as error:
        raise BadInput(f"no driver for {describe_url(url)}: {error}. Install one, or correct the URL.") from None


@contextmanager
def explained(url: str, what: str) -> Iterator[None]:
    """Turn a database's error into a BadInput about `what`, the key that holds the URL."""
    try:
        yield
    except DBAPIError as error:
        # SQLite goes on to quote a cell that is not UTF-8, which may be personal.
        cause = scrub(" ".join(str(error.orig).split()).partition(" with text '")[0])
        raise BadInput(
            f"{what}: {describe_url(url)} failed: {cause}. Check the URL and that the database is up."
        ) from None
