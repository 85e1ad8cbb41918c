"""The built-in environment: a temporary folder and a SQLite database, each a fresh copy of its seed."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.llm import CallFailed
from eval_assets.model import Json
from eval_assets.support.limits import MAX_OUTPUT_BYTES, too_large
from eval_assets.targets.outputs import encodable
from eval_assets.targets.tools import Tool


@dataclass(kw_only=True)
class Workspace:
    """What a tool gets as `env`, and a Python target as `ctx.environment`. What is not configured is None."""

    tools: Mapping[str, Tool]
    folder: Path | None = None
    database: Path | None = None
    db: sqlite3.Connection | None = None
    """A connection to `database` that commits each statement."""
    in_use: bool = False
    """Set when the trial has ended and a call of its own is still running."""

    def state(self) -> Json:
        state: dict[str, Json] = {}
        if self.folder is not None:
            state["files"] = _files(self.folder)
        if self.database is not None:
            state["database"] = _dump(self.database)
        return state


@contextmanager
def workspace(tools: Mapping[str, Tool], folder: Path | bool, database: bytes | None) -> Iterator[Workspace]:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eval-trial-", ignore_cleanup_errors=True)))
        space = Workspace(tools=tools)
        if folder:
            space.folder = home.resolve() / "files"
            space.folder.mkdir()
            if isinstance(folder, Path):  # Links are copied as files, so that no two trials write to one file.
                shutil.copytree(folder, space.folder, dirs_exist_ok=True)
        if database is not None:
            space.database = home / "database.db"
            space.database.write_bytes(database)
            space.db = sqlite3.connect(space.database, isolation_level=None, check_same_thread=False)
            stack.callback(_release, space, space.db)
            space.db.execute("PRAGMA synchronous = OFF")
        yield space


def _release(space: Workspace, connection: sqlite3.Connection) -> None:
    """Close the connection, or only interrupt it if it is in use: closing it then could crash the interpreter."""
    with suppress(sqlite3.ProgrammingError):  # the target closed it
        connection.interrupt() if space.in_use else connection.close()


def seed_database(path: Path) -> bytes:
    """The database file that a seed stands for: a script of SQL, or a database itself."""
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            if path.suffix.lower() == ".sql":
                database.executescript(path.read_text("utf-8-sig"))
                database.commit()
            else:
                with closing(_read_only(path)) as seed:
                    seed.backup(database)
            return database.serialize() if database.execute("PRAGMA page_count").fetchone()[0] else b""
    except (sqlite3.Error, OSError, ValueError) as error:
        raise BadInput(
            f"environment.sqlite: {path} cannot be loaded: {error}. Name a UTF-8 .sql script or a SQLite database."
        ) from None


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _files(folder: Path) -> dict[str, str]:
    files, total = {}, 0
    for path in sorted(Path(parent, name) for parent, folders, names in os.walk(folder) for name in folders + names):
        name = encodable(path.relative_to(folder).as_posix())
        if path.is_symlink():  # what it points to is not the trial's, and must not reach the store
            files[name] = encodable(f"[link to {path.readlink()}]")
        elif path.is_file():
            if (total := total + path.stat().st_size) > MAX_OUTPUT_BYTES:
                raise CallFailed(too_large("the final state"))
            files[name] = path.read_bytes().decode(errors="replace")
    return files


def _dump(path: Path) -> str:
    """The database as SQL. It is read through a new connection, so it shows only what was committed."""
    lines, total = [], 0
    try:
        with closing(_read_only(path)) as database:
            database.text_factory = lambda raw: raw.decode(errors="replace")
            for line in database.iterdump():
                if (total := total + len(line)) > MAX_OUTPUT_BYTES:
                    raise CallFailed(too_large("the final state"))
                lines.append(line)
    except sqlite3.Error as error:
        raise CallFailed(f"the target left the database unreadable: {error}") from None
    return "\n".join(lines)
