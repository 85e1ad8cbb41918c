"""The job that has one step for each shard, and the executor that notices when a shard's worker has died."""

import os
import socket
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg
from celery.signals import before_task_publish
from dagster_celery.executor import CeleryExecutor
from sqlalchemy.exc import DBAPIError

from eval_assets.config import load_project
from eval_assets.defs.failures import clean_errors
from eval_assets.defs.workers.broker import celery_app, executor_settings, without_celery_variables
from eval_assets.defs.workers.heartbeats import live_heartbeats
from eval_assets.defs.workers.shard import Shard, work_on
from eval_assets.errors import BadInput
from eval_assets.store import Store, open_store

JOB = "eval_assets_shards"
WORKER = "worker "
"""A worker's heartbeat is this, followed by `IDLE` or by the id of its task."""
IDLE = "idle"

_LOST_SECONDS = 10
"""How long a task may be with no worker, although one is free or none is left. A free worker asks every second."""


@dg.op(config_schema=str, out=dg.Out(dg.Nothing))
def shard(context: dg.OpExecutionContext) -> dg.Output[None]:
    """Runs or grades the pending trials of every n-th case. The results go to the store."""
    with clean_errors():
        try:
            project = load_project(Path(os.environ["EVALS_CONFIG"]))
            ending = work_on(project, Shard.model_validate_json(context.op_config))
        except BadInput as error:
            raise BadInput(f"worker {os.getpid()} on {socket.gethostname()}: {error}") from None
    return dg.Output(None, metadata={"ending": ending})


def shard_job(count: int) -> dg.JobDefinition:
    @dg.job(name=JOB, executor_def=_executor)
    def job() -> None:
        for number in range(count):
            shard.alias(f"shard_{number}")()

    return job


@dg.executor(name="celery", config_schema={"home": str, "until": dg.Noneable(float)})
def _executor(context: dg.InitExecutorContext) -> Any:
    config: Any = context.executor_config
    return _Executor(open_store(Path(config["home"])), config["until"])


class _Executor(CeleryExecutor):  # type: ignore[misc]
    """dagster-celery's executor, which by itself would wait for ever for the task of a worker that was killed."""

    def __init__(self, store: Store, until: float | None) -> None:
        super().__init__(CeleryExecutor.for_cli().retries, **executor_settings(store))
        self._store, self._until = store, until

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        with without_celery_variables(), warnings.catch_warnings(), _Watchdog(self._store, self._until) as watchdog:
            # dagster-celery defines its one task anew for each step.
            warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")
            for event in super().execute(plan_context, execution_plan):
                is_interrupt = event.is_engine_event and "steps_interrupted" in event.engine_event_data.metadata
                if is_interrupt or event.is_step_failure:  # the user should not have to wait for the other shards
                    watchdog.give_up_all()
                yield event


class _Watchdog:
    """Gives up each task that no worker is working on or will take, and every task once the time is up."""

    def __init__(self, store: Store, until: float | None) -> None:
        self._store, self._until = store, until
        self._app = celery_app(store)
        self._last_accounted_for: dict[str, float] = {}
        """By task id, when the task was last seen with a worker, or rightly waiting for one."""
        self._started = time.monotonic()
        self._said_busy = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "_Watchdog":
        before_task_publish.connect(self._note_task)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        before_task_publish.disconnect(self._note_task)
        self._ended.set()
        self._thread.join()
        self._app.close()

    def give_up_all(self) -> None:
        self._until = time.time()

    def _note_task(self, headers: dict[str, Any], **_: object) -> None:
        self._last_accounted_for[headers["id"]] = time.monotonic()

    def _watch(self) -> None:
        while not self._ended.wait(0.5):
            with suppress(DBAPIError):  # Postgres is restarting
                workers = [
                    name.removeprefix(WORKER) for name in live_heartbeats(self._store) if name.startswith(WORKER)
                ]
                for task in list(self._last_accounted_for):
                    self._check(task, workers)

    def _check(self, task: str, workers: list[str]) -> None:
        now = time.monotonic()
        if self._app.AsyncResult(task).ready():
            del self._last_accounted_for[task]
            return
        must_wait = task not in workers and bool(workers) and IDLE not in workers
        if task in workers or must_wait:
            self._last_accounted_for[task] = now
        if must_wait and now - self._started > _LOST_SECONDS and not self._said_busy:
            self._said_busy = True
            print("Every worker is busy; a shard is waiting for one.", file=sys.stderr)
        if now - self._last_accounted_for[task] > _LOST_SECONDS or (self._until and time.time() >= self._until):
            # A SQL broker cannot broadcast a revocation, so it is stored where executor and workers look.
            self._app.backend.mark_as_revoked(task)
