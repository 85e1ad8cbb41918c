"""Dagster's SQLite storage with its connections kept open, for runs in the command's own process.

Dagster's own classes make a new engine for each statement, which compiles the statement again and flushes the file to
disk. That is most of the time of a small run. These subclasses use the same files, so the UI reads them as usual.
This is the only module that imports from inside Dagster.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.runs import SqliteRunStorage
from sqlalchemy import Connection, Engine, create_engine, event, inspect

_INDEX = "index"


def storage_settings(home: Path) -> dict[str, Any]:
    """The instance settings that select these classes, with the folders that Dagster uses by default."""
    folders = {
        "run_storage": (RunStorage, home / "history"),
        "event_log_storage": (EventLogStorage, home / "history" / "runs"),
    }
    return {
        key: {"module": __name__, "class": kind.__name__, "config": {"base_dir": str(folder)}}
        for key, (kind, folder) in folders.items()
    }


class RunStorage(SqliteRunStorage):
    def __init__(self, conn_string: str, inst_data: Any = None) -> None:
        self._open_engine = _engine(conn_string)
        super().__init__(conn_string, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls.from_local(inst_data=inst_data, **config_value)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self._open_engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._open_engine.dispose()
        super().dispose()


class EventLogStorage(SqliteEventLogStorage):
    """Dagster keeps one file for each run's events, and an index across the runs."""

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._open_engines: dict[str, Engine] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[Connection]:
        assert run_id is not None
        if run_id not in self._open_engines:
            with super().run_connection(run_id):  # creates the file's tables
                self._open_engines[run_id] = _engine(self.conn_string_for_shard(run_id))
        return self._open_engines[run_id].begin()

    def index_connection(self) -> AbstractContextManager[Connection]:
        return self.run_connection(_INDEX)

    def has_table(self, table_name: str) -> bool:
        with self.index_connection() as connection:
            return inspect(connection).has_table(table_name)

    def delete_events(self, run_id: str) -> None:
        """Dagster empties a run's file, and would leave it behind."""
        super().delete_events(run_id)
        self._open_engines.pop(run_id).dispose()
        Path(self.path_for_shard(run_id)).unlink(missing_ok=True)

    def dispose(self) -> None:
        while self._open_engines:
            self._open_engines.popitem()[1].dispose()
        super().dispose()


def _engine(conn_string: str) -> Engine:
    engine = create_engine(conn_string, connect_args={"timeout": 30})

    @event.listens_for(engine, "connect")
    def skip_flushes(connection: Any, _: object) -> None:
        # With a write-ahead log, no commit is lost if the process dies.
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")

    return engine
