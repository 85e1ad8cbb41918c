"""A Celery worker that takes one shard at a time, in its own process, so that nothing of it outlives a kill."""

import logging
import os
import signal
import socket
from typing import Any, NoReturn

import dagster as dg
from celery import Task, states
from celery.app.trace import setup_worker_optimizations
from celery.exceptions import Ignore, WorkerShutdown
from celery.signals import task_postrun
from dagster_celery.tasks import create_task

from eval_assets.config import Project
from eval_assets.defs.workers.broker import celery_app, shard_instance
from eval_assets.defs.workers.heartbeats import heartbeat
from eval_assets.defs.workers.shard import loaded_code
from eval_assets.defs.workers.shard_job import IDLE, WORKER
from eval_assets.errors import Fault
from eval_assets.privacy.secrets import scrub
from eval_assets.store import Store


class _Scrubbed(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return scrub(super().format(record))


def _shut_down(*_: object) -> NoReturn:
    raise WorkerShutdown(0)


def serve(project: Project, store: Store) -> None:
    """Work on shards until SIGINT or SIGTERM."""
    os.environ["EVALS_CONFIG"] = str(project.path)
    loaded_code()
    log = logging.StreamHandler()
    log.setFormatter(_Scrubbed("%(asctime)s %(message)s"))
    logging.basicConfig(handlers=[log])
    name = f"{os.getpid()}@{socket.gethostname()}"

    with shard_instance(store), heartbeat(store, WORKER + IDLE) as announce:

        class Watched(Task):  # type: ignore[misc]
            def __call__(self, **arguments: Any) -> Any:
                task = self.request.id
                announce(WORKER + task)
                if self.backend.get_state(task) != states.PENDING:  # given up, or delivered a second time
                    raise Ignore
                self.backend.mark_as_started(task)
                try:
                    return self.run(**arguments)
                except (dg.DagsterExecutionInterruptedError, WorkerShutdown):
                    self.backend.mark_as_revoked(task)
                    _shut_down()
                except Exception:
                    # With no events, the shard counts as lost and is launched again. An error would be stored by
                    # Celery, secrets and all, and would make the executor poll without a pause.
                    logging.exception("The shard failed.")
                    return []

        app = celery_app(store)
        create_task(app, base=Watched, shared=False)
        setup_worker_optimizations(app, name)  # or tasks are looked up in the newest app, which may be the target's own
        worker = app.WorkController(
            hostname=name,
            pool_cls="solo",
            concurrency=1,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
            ready_callback=lambda _: print(f"Worker {name} is ready; Ctrl-C stops it.", flush=True),
        )
        task_postrun.connect(lambda **_: announce(WORKER + IDLE), weak=False)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _shut_down)
        worker.start()
    if worker.exitcode:
        raise Fault("the worker stopped on the error above.", "")
