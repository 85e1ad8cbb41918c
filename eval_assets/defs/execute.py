"""Runs a job in this process and says how it ended. The command line and the library both come through here."""

import os
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

import dagster as dg

from eval_assets.config import Project, RunOptions
from eval_assets.defs.context import RUN_ID_TAG
from eval_assets.defs.graph import graph
from eval_assets.defs.instance import close_dead_runs, dagster_home, open_instance
from eval_assets.defs.names import Names
from eval_assets.defs.resources import run_config
from eval_assets.errors import BadInput, Fault, Interrupted, describe
from eval_assets.privacy.secrets import scrub
from eval_assets.store import Store

_STORE_TAG = ".dagster/evals_store"  # the prefix hides it in the UI
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Executed:
    launch_id: str
    approval_note: str | None
    """What the approval asset had to say, if the job has one."""


def execute(
    project: Project,
    job: str,
    options: RunOptions,
    *,
    day: date | None = None,
    only: Sequence[dg.AssetKey] | None = None,
    op_config: Mapping[str, object] = {},
) -> Executed:
    """Run the job, or `only` those of its assets. A verdict other than pass is a result, not an error."""
    assert options.job_id
    definition = graph(project, day).resolve_job_def(Names.of(project)(job))
    store = project.store
    with _faults_between_steps(), open_instance(project) as instance:
        _close_dead_runs(instance, store, options.job_id)
        result = definition.execute_in_process(
            run_config={**run_config(options), **op_config, **_QUIET},
            instance=instance,
            partition_key=day.isoformat() if day and definition.partitions_def else None,
            asset_selection=only,
            # The daemon cannot retry a run of this process, and one that is marked for a retry raises no alert.
            tags={RUN_ID_TAG: options.job_id, _STORE_TAG: store.identity, "dagster/max_retries": "0"},
            raise_on_error=False,
        )
    if not result.success:
        _raise_unless_verdict(result)
    records = [event.materialization for event in result.get_asset_materialization_events()]
    observed = [event.asset_observation_data.asset_observation for event in result.get_asset_observation_events()]
    events: list[dg.AssetMaterialization | dg.AssetObservation] = [*records, *observed]
    notes = [str(each.metadata["note"].value) for each in events if each.asset_key.path[-1] == "approval"]
    return Executed(result.run_id, notes[-1] if notes else None)


def forget(project: Project, eval_run_ids: Collection[str]) -> int:
    """Delete the Dagster runs that the command line made for these runs, unless the instance is the user's own."""
    home = dagster_home(project)
    if os.environ.get("DAGSTER_HOME") or not home.exists():
        return 0
    ours = dg.RunsFilter(tags={_STORE_TAG: project.store.identity})
    with open_instance(project) as instance:
        run_ids = [run.run_id for run in instance.get_runs(ours) if run.tags.get(RUN_ID_TAG) in eval_run_ids]
        for run_id in run_ids:
            instance.delete_run(run_id)
    return len(run_ids)


@contextmanager
def _faults_between_steps() -> Iterator[None]:
    """Dagster's own storage can fail too, and a signal can come at any point."""
    try:
        yield
    except dg.DagsterExecutionInterruptedError:
        raise Interrupted from None
    except BadInput:
        raise
    except Exception as error:
        raise Fault(describe(getattr(error, "orig", error)), traceback.format_exc()) from None


def _close_dead_runs(instance: dg.DagsterInstance, store: Store, held: str | None) -> None:
    def is_dead(run: dg.DagsterRun) -> bool:
        eval_run_id = run.tags.get(RUN_ID_TAG)
        if run.parent_run_id or not eval_run_id:  # a retry has the same tags, and a daemon to watch it
            return False
        return eval_run_id == held or not store.is_held(eval_run_id)

    statuses = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
    running = dg.RunsFilter(statuses=statuses, tags={_STORE_TAG: store.identity})
    close_dead_runs(instance, running, is_dead, "The process of this run died.")


def _raise_unless_verdict(result: dg.ExecuteInProcessResult) -> None:
    errors = (check for check in result.get_asset_check_evaluations() if check.severity == dg.AssetCheckSeverity.ERROR)
    blocked = [check for check in errors if check.blocking and not check.passed]
    if blocked:
        raise BadInput("\n".join(sorted(check.description or check.check_name for check in blocked)))
    failures = [event.step_failure_data for event in result.get_step_failure_events()]
    if not failures:  # a signal between two steps
        raise Interrupted
    ours, error = failures[0].user_failure_data, failures[0].error
    if ours is None or "kind" not in ours.metadata:
        details = scrub(error.to_string()) if error else ""
        if "DagsterExecutionInterruptedError" in details or "KeyboardInterrupt" in details:
            raise Interrupted
        raise Fault(details.partition("\n")[0], details)
    kind, details = ours.metadata["kind"].value, str(getattr(ours.metadata.get("details"), "value", ""))
    if kind == "bad_input":
        raise BadInput(ours.description)
    if kind != "verdict":
        raise Fault(ours.description, details)
