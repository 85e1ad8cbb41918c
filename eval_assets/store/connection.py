"""Opens the store, migrates it, and runs transactions that outlast a restart of the server."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Engine, Executable, Table, event, inspect, select, text, true
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, OperationalError

from eval_assets.errors import BadInput
from eval_assets.model import digest
from eval_assets.store import tables
from eval_assets.store.locks import advisory_lock, file_lock
from eval_assets.store.scope import NAMED, UNKNOWN, Scope, location_of
from eval_assets.store.tables import REVISION, VERSION_TABLE
from eval_assets.support.home import home_of
from eval_assets.tables.database import describe_url, engine_for, explained

T = TypeVar("T")

_OUTAGE_SECONDS = 60


class Store:
    """The SQL database of results. With a `scope`, it keeps one project's rows apart from those of the others."""

    scope: Scope | None = None

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.is_sqlite = engine.dialect.name == "sqlite"
        self.identity = digest(engine.url.render_as_string(hide_password=True))
        self._held: set[str] = set()
        self._turn = threading.RLock() if self.is_sqlite else nullcontext()
        """Our own threads take turns, since SQLite makes the second writer sleep and try again."""
        self._outage = (0.0, 0.0)
        """When the server was first and last found to be down, in its latest outage."""

    @property
    def project(self) -> str:
        """The project that new rows are stored under."""
        return self.scope.key if self.scope else UNKNOWN

    def own_projects(self) -> list[str]:
        """The projects whose baselines and approvals are this one's, the most recent identity first.

        A project that is given a name keeps what its config stored before. It also keeps the rows of unknown project
        once `runs.adopt_earlier` has recognised them.
        """
        if self.scope is None:
            return [UNKNOWN]
        if self.scope.name is None:
            return [self.scope.location, UNKNOWN]
        adopted = self.value(select(tables.settings.c.value).filter_by(name=f"adopted by {self.project}"))
        return [self.project, self.scope.location, *([UNKNOWN] if adopted else [])]

    @property
    def owns_run(self) -> ColumnElement[bool]:
        """The condition for the runs that are evidence about this project."""
        return tables.runs.c.project.in_(self.own_projects()) if self.scope else true()

    @property
    def lists_run(self) -> ColumnElement[bool]:
        """The condition for the runs that people see. A laptop and a deployment may have one config in two places."""
        if self.scope is None or self.scope.name:
            return self.owns_run
        return ~tables.runs.c.project.startswith(NAMED)

    def key(self, name: str) -> str:
        """The key under which this project stores something that each project has, such as a tier's baseline."""
        return _key(self.project, name)

    def keys(self, name: str) -> list[str]:
        """The keys to look for that thing under, in order."""
        return [_key(project, name) for project in self.own_projects()]

    def shared_key(self, name: str) -> str:
        """Like `key`, for what all projects without a name have in common: labels and daily reports."""
        return self.key(name) if self.scope and self.scope.name else name

    def shared_keys(self, name: str) -> list[str]:
        """The keys to look for those under. A named project also keeps what it stored before it had its name."""
        if self.scope is None or self.scope.name is None:
            return [name]
        ran_unnamed = self.value(select(tables.runs.c.eval_run_id).filter_by(project=self.scope.location).limit(1))
        return [self.key(name), *([name] if ran_unnamed or UNKNOWN in self.own_projects() else [])]

    def transaction(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction, and again if the connection is lost, so it must be safe to repeat."""
        while True:
            tried = time.monotonic()
            try:
                with self._turn, self.engine.begin() as connection:
                    return work(connection)
            except DBAPIError as error:
                # An error that Postgres itself gave, such as a full disk, has a code and will not pass by waiting.
                unanswered = isinstance(error, OperationalError) and not getattr(error.orig, "pgcode", None)
                if self.is_sqlite or not (error.connection_invalidated or unanswered):
                    raise
                # One wait for the outage, and not one for each of the writes that end a step.
                (first, last), now = self._outage, time.monotonic()
                self._outage = (first if tried - last < 5 else now, now)
                if now - self._outage[0] > _OUTAGE_SECONDS:
                    raise
                time.sleep(0.5)

    def execute(self, statement: Executable) -> None:
        self.transaction(lambda connection: connection.execute(statement))

    def rows(self, query: Executable) -> list[Any]:
        return self.transaction(lambda connection: list(connection.execute(query)))

    def value(self, query: Executable) -> Any:
        """The first column of the first row, or None."""
        return self.transaction(lambda connection: connection.scalar(query))

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that takes an ON CONFLICT clause."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def put(self, table: Table, **row: Any) -> None:
        """Write a row, over any that has its key."""
        self.execute(
            self.insert(table).values(row).on_conflict_do_update(index_elements=list(table.primary_key), set_=row)
        )

    @contextmanager
    def hold(self, eval_run_id: str) -> Iterator[None]:
        """Keep other processes from working on a run. The system frees the lock of a process that dies."""
        with ExitStack() as stack:
            if eval_run_id not in self._held:
                self.value(select(1))  # waits out a restart
                # With a moment's patience, since `is_held` takes the lock too.
                if not stack.enter_context(self._lock(f"run {eval_run_id}", seconds=0.5)):
                    raise BadInput(f"another process is working on run {eval_run_id}. Wait, or use another --job-id.")
                self._held.add(eval_run_id)
                stack.callback(self._held.remove, eval_run_id)
            yield

    def is_held(self, eval_run_id: str) -> bool:
        with self._lock(f"run {eval_run_id}", seconds=0) as taken:
            return not taken

    def _lock(self, name: str, *, seconds: float) -> AbstractContextManager[bool]:
        if self.is_sqlite:
            return file_lock(Path(f"{self.engine.url.database}.locks") / digest(name), seconds)
        return advisory_lock(self.engine, name, seconds)

    def _revision(self) -> str | None:
        with self.engine.connect() as connection:
            if not inspect(connection).has_table(VERSION_TABLE):
                return None
            return connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))  # type: ignore[no-any-return]

    def _migrate(self) -> None:
        with self._lock("migration", seconds=math.inf):
            if (revision := self._revision()) == REVISION:
                return
            if revision and revision > REVISION:
                raise BadInput(f"the store was written by a newer eval-assets (schema {revision}). Upgrade this one.")
            from alembic import command
            from alembic.config import Config

            with self.engine.begin() as connection:
                if self.is_sqlite:
                    connection.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")  # lets `prune` shrink the file
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                    connection.exec_driver_sql("BEGIN")  # the driver would commit each CREATE TABLE by itself
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", "eval_assets.store:migrations")
                command.upgrade(config, "head")


def _key(project: str, name: str) -> str:
    return name if project == UNKNOWN else f"{project}/{name}"


def open_store(home: Path, scope: Scope | None = None) -> Store:
    """The store at EVALS_DATABASE_URL, or else the SQLite file in `home`."""
    ignore = home / ".gitignore"
    if not (ignore.exists() and ignore.stat().st_size):  # a full disk leaves it empty
        try:
            home.mkdir(parents=True, exist_ok=True)
            if home.name == ".evals":  # or the first run would leave the tree dirty
                ignore.write_text("*\n")
        except OSError as error:
            raise BadInput(f"cannot write to {home}: {error.strerror}. Set EVALS_HOME to another folder.") from None
    url = os.environ.get("EVALS_DATABASE_URL")
    return _scoped(_open(url, Path.cwd()) if url else _open("sqlite:///results.db", home), scope)


def open_project_store(config: Path, name: str | None) -> Store:
    """The store as the project of this config sees it."""
    home = home_of(config)
    return open_store(home, Scope(name, location_of(config, home)))


@lru_cache(maxsize=4)
def _scoped(store: Store, scope: Scope | None) -> Store:
    """The copy shares the connections and the locks."""
    scoped = copy(store)
    scoped.scope = scope
    return scoped


@lru_cache(maxsize=4)
def _open(url: str, root: Path) -> Store:
    engine = engine_for(url, root)
    if engine.dialect.name not in ("sqlite", "postgresql") or not engine.url.database:
        raise BadInput(f"EVALS_DATABASE_URL: {describe_url(url)} is neither a SQLite file nor a Postgres database.")
    if engine.dialect.name == "sqlite":
        # With a write-ahead log, NORMAL loses nothing when a process dies and saves a disk flush on each commit.
        event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=NORMAL"))
    store = Store(engine)
    with explained(url, "the result store"):
        store._migrate()
    return store
