"""The job of one step a shard, and dagster-celery's executor with an eye on whether each worker is alive."""

import os
import socket
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor, _submit_task

from eval_assets.config import load_project
from eval_assets.defs.failures import clean_errors
from eval_assets.defs.workers.broker import celery_app
from eval_assets.defs.workers.heartbeats import present
from eval_assets.defs.workers.shard import Shard, work_on
from eval_assets.errors import BadInput
from eval_assets.store import Store, open_store

JOB = "eval_assets_shards"
WORKER = "worker "
"""A worker is present under this, followed by `IDLE` or by the id of its task."""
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
    """The stock one waits for ever for the task of a worker that was killed."""

    def __init__(self, store: Store, until: float | None) -> None:
        super().__init__(CeleryExecutor.for_cli().retries)
        self.store, self.until = store, until
        self.said_busy = False

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        app = celery_app(self.store)

        def submit(_: Any, *arguments: Any) -> _Task:
            with warnings.catch_warnings():  # dagster-celery defines its one task anew each time
                warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")
                return _Task(self, _submit_task(app, *arguments))

        with app:
            for event in core_celery_execution_loop(plan_context, execution_plan, submit):
                if event.is_step_failure:  # a refusal is to be heard now, not when the other shards have finished
                    self.until = time.time()
                yield event


class _Task:
    """Celery's result as the executor's loop sees it: ready, with no events, once it is given up."""

    def __init__(self, executor: _Executor, result: Any) -> None:
        self._executor, self._result = executor, result
        self._sent = self._accounted_for = time.monotonic()
        self._given_up = False

    def ready(self) -> bool:
        executor, now = self._executor, time.monotonic()
        workers = [name.removeprefix(WORKER) for name in present(executor.store) if name.startswith(WORKER)]
        if self._given_up or self._result.ready():
            return True
        if self._result.id in workers:
            self._accounted_for = time.monotonic()
        elif workers and IDLE not in workers:
            self._accounted_for = time.monotonic()
            if now - self._sent > _LOST_SECONDS and not executor.said_busy:
                executor.said_busy = True
                print("Every worker is busy; a shard is waiting for one.", file=sys.stderr)
        if now - self._accounted_for > _LOST_SECONDS or (executor.until and time.time() >= executor.until):
            self.revoke()
        return self._given_up

    def get(self) -> Any:
        # An error is not passed on, because the loop would then poll without a pause. The worker has logged it.
        return self._result.result if self._result.successful() else []

    def revoke(self) -> None:
        """A SQL broker cannot broadcast this, so it is left where a worker looks before it starts a task."""
        self._given_up = True
        self._result.backend.mark_as_revoked(self._result.id)
