"""The Dagster instance that the command line and the UI share."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy import Pool, event

from eval_assets.config import Project
from eval_assets.errors import BadInput
from eval_assets.privacy.secrets import scrub
from eval_assets.tables.database import parse_url

_DEFAULT_SETTINGS = b"telemetry: {enabled: false}\nnux: {enabled: false}\n"
_OURS = b".evals/dagster"
"""A dagster.yaml that does not mention this is the team's own, and may point at their production instance."""
# Capturing a step's output starts two processes, and would store whatever the target prints.
NO_CAPTURE = {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}


def dagster_home(project: Project) -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or project.home / "dagster").expanduser().absolute()


@contextmanager
def open_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    home = dagster_home(project)
    home.mkdir(parents=True, exist_ok=True)
    if url := os.environ.get("EVALS_DATABASE_URL"):  # for deploy/dagster.yaml, with the driver that Dagster needs
        os.environ["EVALS_DAGSTER_URL"] = parse_url(url, Path.cwd()).render_as_string(hide_password=False)
    with _fewer_flushes(home), _create(home, project.root / "dagster.yaml") as instance:
        yield instance


def close_dead_runs(
    instance: dg.DagsterInstance, running: dg.RunsFilter, is_dead: Callable[[dg.DagsterRun], bool], why: str
) -> None:
    """Fail the runs that no daemon watches and whose process is gone, or each would hold a place in the queue."""
    for run in filter(is_dead, instance.get_runs(running)):
        now = instance.get_run_by_id(run.run_id)  # it may have ended since it was listed
        if now and not now.is_finished:
            instance.report_run_failed(now, why)


def _create(home: Path, project_settings: Path) -> dg.DagsterInstance:
    settings = home / "dagster.yaml"
    with FileLock(home / "instance.lock"):  # launches that create one SQLite instance at the same moment crash
        # Dagster ignores the project's dagster.yaml once it has a home. A home of the user's own keeps its settings.
        if not (os.environ.get("DAGSTER_HOME") and settings.exists()):
            written = project_settings.read_bytes() if project_settings.exists() else b""
            wanted = written if _OURS in written else _DEFAULT_SETTINGS
            if not settings.exists() or settings.read_bytes() != wanted:
                settings.write_bytes(wanted)
        try:
            with _made_whole(home):
                return dg.DagsterInstance.local_temp(str(home), overrides={"compute_logs": NO_CAPTURE})
        except Exception as error:
            raise BadInput(scrub(f"cannot open the Dagster instance that {settings} describes: {error}")) from None


@contextmanager
def _made_whole(home: Path) -> Iterator[None]:
    """Start again after a first launch that died here: Dagster would take its half-made tables for an old version's."""
    if os.environ.get("DAGSTER_HOME"):  # other programs may have used a home of the user's own since
        yield
        return
    unfinished = home / "unfinished"
    if unfinished.exists():
        for folder in ("history", "schedules"):
            shutil.rmtree(home / folder, ignore_errors=True)
    elif not (home / "history").exists():
        unfinished.touch()
    yield
    unfinished.unlink(missing_ok=True)


@contextmanager
def _fewer_flushes(home: Path) -> Iterator[None]:
    """Saves seconds a run on a real disk.

    Dagster opens a SQLite file for each event, and closing the last connection to one flushes its write-ahead log.
    An idle connection to each file puts that off to the end. No commit is lost if the process dies.
    """
    idle: dict[str, sqlite3.Connection] = {}
    folder = home.resolve()

    def on_connect(connection: object, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            file = connection.execute("PRAGMA database_list").fetchone()[2]
            if Path(file).is_relative_to(folder / "history"):
                connection.execute("PRAGMA synchronous=NORMAL")
                if file not in idle:
                    idle[file] = sqlite3.connect(file, timeout=30, check_same_thread=False)
                    idle[file].executescript("PRAGMA journal_mode=WAL; PRAGMA schema_version")

    event.listen(Pool, "connect", on_connect)
    try:
        yield
    finally:
        event.remove(Pool, "connect", on_connect)
        for connection in idle.values():
            connection.close()
