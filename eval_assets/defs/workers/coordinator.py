"""Spreads the `trials` or `grades` step over Celery workers, and launches again for whatever a launch leaves undone.

Pending work is the plan minus the settled rows, so recovery needs no record of its own. The dataset, the regression
gate's repeats and the scorecard stay with the coordinator.
"""

import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import dagster as dg

from eval_assets.defs.failures import failure
from eval_assets.defs.instance import close_dead_runs
from eval_assets.defs.workers.heartbeats import heartbeat, live_heartbeats
from eval_assets.defs.workers.shard import WORK, Shard, SharedStep, heartbeat_prefix, split, write_off
from eval_assets.errors import BadInput, Interrupted
from eval_assets.model import Run
from eval_assets.steps.launch import Launch
from eval_assets.store import Store

_LAUNCHES = 5
_WORKER_WAIT_SECONDS = 30
_WIND_DOWN_SECONDS = 10
"""What shards get to commit and report, after the deadline or once they are abandoned."""
_COORDINATOR_TAG = "evals_coordinator"


def check_setup(store: Store) -> None:
    """Raise BadInput unless this machine can take part."""
    if store.is_sqlite:
        raise BadInput(
            "workers share their work through Postgres, and the store is SQLite. Set EVALS_DATABASE_URL to the same "
            "postgresql:// URL for the run and for every worker."
        )
    if not find_spec("dagster_celery"):
        raise BadInput("workers need the `celery` extra. Install eval-assets[celery], or set EVALS_EXTRAS=celery.")
    if (store.engine.dialect.server_version_info or ()) < (14,):
        raise BadInput("workers need Postgres 14 or later, which notices a machine that went away. Upgrade it.")


def _wait_for_workers(store: Store, deadline: float | None = None) -> int:
    """How many there are: at least one, unless the deadline passes first."""
    check_setup(store)
    from eval_assets.defs.workers.shard_job import WORKER

    def count() -> int:
        return sum(name.startswith(WORKER) for name in live_heartbeats(store))

    if not count():
        print(f"Waiting up to {_WORKER_WAIT_SECONDS} s for a worker.", file=sys.stderr)
    _wait(lambda: count() > 0 or _passed(deadline), _WORKER_WAIT_SECONDS)
    if (workers := count()) or _passed(deadline):
        return workers
    raise BadInput(
        "no worker is running. Start one with `eval-assets worker` and the same EVALS_DATABASE_URL, or run with "
        "--no-workers."
    )


@dataclass(frozen=True)
class CeleryWorkers:
    """The workers that `eval-assets worker` starts, as `Evaluation` uses them."""

    launch: Launch

    def wait_until_ready(self) -> None:
        _wait_for_workers(self.launch.store)

    def work(self, run: Run, step: SharedStep, deadline: float | None) -> None:
        _work_on_workers(self.launch, run, step, deadline)


def _work_on_workers(launch: Launch, run: Run, step: SharedStep, deadline: float | None) -> None:
    store, alone, problem = launch.store, False, ""
    for _ in range(_LAUNCHES):
        workers = _wait_for_workers(store, deadline) if not _passed(deadline) else 0
        # The shards of an abandoned launch, even a killed coordinator's, must stop before their shares are given out.
        _wait(
            lambda: not any(n.startswith(heartbeat_prefix(run.eval_run_id)) for n in live_heartbeats(store)),
            _WIND_DOWN_SECONDS,
        )
        if _passed(deadline):
            break
        if problem:
            print(f"Launching again for the {step} that are left: {problem}", file=sys.stderr)
        coordinator = f"{heartbeat_prefix(run.eval_run_id)} launch {uuid.uuid4().hex[:12]}"
        with heartbeat(store, coordinator):
            shards = split(launch, run, step, 1 if alone else workers, coordinator, deadline)
            endings, problem = _launch(launch, shards, deadline)
        if "share_spent" in endings and len(shards) > 1:
            alone = True  # one shard gets all that the others did not spend
        elif not problem and not _passed(deadline):
            return
    if _passed(deadline):
        WORK[step](launch, run, deadline)  # makes no call any more, but graders in code still get their turn
    elif problem:
        raise failure("fault", f"the workers did not finish the {step} in {_LAUNCHES} launches: {problem}")


def _launch(launch: Launch, shards: list[Shard], deadline: float | None) -> tuple[set[str], str]:
    """How the shards that reported ended, and what went wrong, if anything."""
    from eval_assets.defs.workers import shard_job
    from eval_assets.defs.workers.broker import shard_instance

    first, steps = shards[0], {f"shard_{shard.number}": shard for shard in shards}
    config = {
        "ops": {name: {"config": shard.model_dump_json()} for name, shard in steps.items()},
        "execution": {
            "config": {"home": str(launch.project.home), "until": deadline and deadline + _WIND_DOWN_SECONDS}
        },
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }
    # The tier's own Dagster run is the one that is retried and alerted on.
    tags = {"shards_of": first.eval_run_id, _COORDINATOR_TAG: first.coordinator, "dagster/max_retries": "0"}
    job = dg.build_reconstructable_job(shard_job.__name__, "shard_job", (len(shards),))
    with shard_instance(launch.store) as instance:
        close_dead_runs(
            instance,
            dg.RunsFilter(job_name=shard_job.JOB, statuses=[dg.DagsterRunStatus.STARTED]),
            lambda run: run.tags.get(_COORDINATOR_TAG) not in live_heartbeats(launch.store),
            "The process that launched these shards died.",
        )
        events = dg.execute_job(job, instance, run_config=config, tags=tags).all_events

    endings, faults = {}, []
    for event in events:
        if event.is_successful_output:
            endings[event.step_key] = str(event.step_output_data.metadata["ending"].value)
        elif event.is_step_failure:
            ours = event.step_failure_data.user_failure_data
            if ours and ours.metadata["kind"].value == "bad_input":
                raise BadInput(ours.description)
            faults.append(ours.description if ours else event.step_failure_data.error_display_string)
        elif event.is_job_failure:
            error = event.job_failure_data.error
            if error and error.cls_name == "DagsterExecutionInterruptedError":
                raise Interrupted
    lost = [shard for name, shard in steps.items() if name not in endings]
    for shard in lost:
        write_off(launch, shard)
    if lost or "abandoned" in endings.values():
        faults.append("a worker stopped, or lost touch with Postgres. Its log may say why.")
    return set(endings.values()), str(faults[0]) if faults else ""


def _passed(deadline: float | None) -> bool:
    return deadline is not None and time.time() >= deadline


def _wait(condition: Callable[[], bool], seconds: float) -> None:
    until = time.monotonic() + seconds
    while not condition() and time.monotonic() < until:
        time.sleep(0.2)
