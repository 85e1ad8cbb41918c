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
from eval_assets.store.documents import decode, encode
from eval_assets.store.locks import advisory_lock, file_lock
from eval_assets.store.scope import NAMED, UNKNOWN, NameUse, Scope, location_of, repository_in
from eval_assets.store.tables import REVISION, VERSION_TABLE
from eval_assets.support.home import home_of
from eval_assets.tables.database import describe_url, engine_for, explained

T = TypeVar("T")

_OUTAGE_SECONDS = 60
_USE_OF = "use of "
"""How the name of a setting that holds a `NameUse` starts."""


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

        A project keeps what its config stored under another name, or under none. It also keeps the rows of unknown
        project once `runs.adopt_earlier` has recognised them.
        """
        if self.scope is None:
            return [UNKNOWN]
        uses, locations = self._name_uses(), [self.scope.location]
        # An image has no repository, so it is the config that last had its name.
        if (use := uses.get(self.project)) and repository_in(use.location) and not repository_in(self.scope.location):
            locations.append(use.location)
        former = [key for key, use in uses.items() if use.location in locations and use.may_be_renamed]
        former.sort(key=lambda key: uses[key].time, reverse=True)
        projects = list(dict.fromkeys([self.project, *former, *locations]))
        adoptions = tables.settings.c.name.in_([f"adopted by {each}" for each in projects])
        has_unknown = self.scope.name is None or self.value(select(tables.settings.c.value).where(adoptions))
        return [*projects, *([UNKNOWN] if has_unknown else [])]

    def repositories(self) -> dict[str, str | None]:
        """Each project that has a run in the store, with its repository if that is known."""
        uses, rows = self._name_uses(), self.rows(select(tables.runs.c.project).distinct())
        return {key: repository_in(uses[key].location if key in uses else key) for (key,) in rows}

    def _name_uses(self) -> dict[str, NameUse]:
        rows = self.rows(select(tables.settings).where(tables.settings.c.name.startswith(_USE_OF)))
        return {row.name.removeprefix(_USE_OF): decode(row.value, NameUse) for row in rows}

    def check_name(self) -> NameUse | None:
        """Refuse a name that another repository or config has in this store. Gives the name's last use."""
        if self.scope and self.scope.name and (use := self._name_uses().get(self.project)):
            use.refuse_another_repository(self.scope)
            use.refuse_a_copy(self.scope)
            return use
        return None

    def record_name_use(self) -> None:
        """An image does not know its repository, so it leaves the record of a checkout as it is."""
        if self.scope and self.scope.name and self.scope.config:
            earlier = self.check_name()
            if repository_in(self.scope.location) or not (earlier and repository_in(earlier.location)):
                self.put(tables.settings, name=_USE_OF + self.project, value=encode(NameUse.by(self.scope)))

    def seen_by(self, scope: Scope) -> "Store":
        return _scoped(self, scope)

    @property
    def owns_run(self) -> ColumnElement[bool]:
        """The condition for the runs that are evidence about this project."""
        return tables.runs.c.project.in_(self.own_projects()) if self.scope else true()

    @property
    def lists_run(self) -> ColumnElement[bool]:
        """The condition for the runs that people see. A laptop and a deployment may have one config in two places."""
        if self.scope is None or self.scope.name:
            return self.owns_run
        return ~tables.runs.c.project.startswith(NAMED) | self.owns_run

    def key(self, name: str) -> str:
        """The key under which this project stores something that each project has, such as a tier's baseline."""
        return _key(self.project, name)

    def keys(self, name: str) -> list[str]:
        """The keys to look for that thing under, in order."""
        return [_key(project, name) for project in self.own_projects()]

    def former_keys(self, name: str) -> list[str]:
        """The keys that the thing had under the project's other names, to which the project may return."""
        if self.scope is None or (self.scope.config and not NameUse.by(self.scope).may_be_renamed):
            return []
        return [key for key in self.keys(name)[1:] if key != _key(UNKNOWN, name)]

    def shared_key(self, name: str) -> str:
        """Like `key`, for what all projects without a name have in common: labels and daily reports."""
        return self.key(name) if self.scope and self.scope.name else name

    def shared_keys(self, name: str) -> list[str]:
        """The keys to look for those under. A project also keeps what it stored under another name, or under none."""
        if self.scope is None:
            return [name]
        projects = self.own_projects()
        named = [_key(each, name) for each in projects if each.startswith(NAMED)]
        if self.scope.name is None:
            return [name, *named]
        is_unnamed = tables.runs.c.project.in_([each for each in projects if not each.startswith(NAMED)])
        ran_unnamed = UNKNOWN in projects or self.value(select(tables.runs.c.eval_run_id).where(is_unnamed).limit(1))
        return [*named, *([name] if ran_unnamed else [])]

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

    def apart_from_erasures(self) -> AbstractContextManager[bool]:
        """Wait for any `erase` to end, and keep another from beginning."""
        return self._lock("erasure", seconds=math.inf)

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
    store = open_store(home, Scope(name, location_of(config, home), config.absolute()))
    store.check_name()
    return store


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
