"""The Dagster instance that the command line and the UI share."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock

from eval_assets.config import Project
from eval_assets.defs.sqlite_storage import storage_settings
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
    with _create(home, project.root / "dagster.yaml") as instance:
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
            with _first_launch_guarded(home):
                return dg.DagsterInstance.local_temp(str(home), overrides=_overrides(home, settings))
        except Exception as error:
            raise BadInput(scrub(f"cannot open the Dagster instance that {settings} describes: {error}")) from None


def _overrides(home: Path, settings: Path) -> dict[str, Any]:
    written = yaml.safe_load(settings.read_bytes()) or {}
    has_own_storage = any(key.endswith("storage") for key in written)
    return {"compute_logs": NO_CAPTURE} | ({} if has_own_storage else storage_settings(home))


@contextmanager
def _first_launch_guarded(home: Path) -> Iterator[None]:
    """Empty the folder if a first launch died in it. Dagster would take the half-made tables for an old version's."""
    if os.environ.get("DAGSTER_HOME"):  # other programs may have used a home of the user's own since then
        yield
        return
    unfinished, folders = home / "unfinished", [path for path in home.iterdir() if path.is_dir()]
    if unfinished.exists():
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
    elif not folders:
        unfinished.touch()
    yield
    unfinished.unlink(missing_ok=True)
