"""Heartbeats between machines. A process names a Postgres session of its own, and any other can list those names.

The server ends the session at once if the process dies, and after `_SILENCE` if it freezes or its machine goes away.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import func, select, text
from sqlalchemy.exc import DBAPIError

from eval_assets.store.connection import Store

_PREFIX = "eval-assets "
_SILENCE = "30s"
_NAMES = text("SELECT application_name FROM pg_stat_activity WHERE datname = current_database()")


@contextmanager
def heartbeat(store: Store, name: str) -> Iterator[Callable[[str], None]]:
    """Keep a heartbeat under `name`, of up to 50 ASCII characters. Gives a function that changes the name."""
    connection, turn, ended = store.engine.connect(), threading.Lock(), threading.Event()

    def say() -> None:
        settings = {"application_name": _PREFIX + name, "idle_session_timeout": _SILENCE}
        with connection.begin():
            connection.execute(select(*(func.set_config(key, value, False) for key, value in settings.items())))

    def repeat(new: str | None = None) -> None:
        nonlocal name
        with turn, suppress(DBAPIError):  # the server is restarting, and the next repeat connects again
            name = new or name
            if not ended.is_set():
                say()

    def keep_repeating() -> None:
        while not ended.wait(1):
            repeat()

    try:
        say()
        threading.Thread(target=keep_repeating, daemon=True).start()
        yield repeat
    finally:
        ended.set()
        with turn:
            connection.invalidate()
            connection.close()


def live_heartbeats(store: Store) -> list[str]:
    """The name of each process that is alive now."""
    return [name.removeprefix(_PREFIX) for (name,) in store.rows(_NAMES) if name and name.startswith(_PREFIX)]


def server_time(store: Store) -> float:
    """Epoch seconds on the one clock that all machines share."""
    return float(store.value(select(func.extract("epoch", func.clock_timestamp()))))
