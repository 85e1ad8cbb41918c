"""Makes the `Evaluation` of a step from its Dagster run: the project, the options, the partition and the ids."""

from datetime import date
from typing import TypeAlias

import dagster as dg

from eval_assets.config import RunOptions
from eval_assets.defs.names import Names
from eval_assets.defs.resources import project_and_options
from eval_assets.defs.workers.coordinator import CeleryWorkers
from eval_assets.evaluation import Evaluation
from eval_assets.steps.launch import Launch

StepContext: TypeAlias = dg.AssetExecutionContext | dg.OpExecutionContext

RUN_ID_TAG = "eval_run_id"
_RETRY_TAGS = ("dagster/retry_number", "dagster/is_resume_retry")


def evaluation_in(context: StepContext, names: Names, tier: str, day: date | None) -> Evaluation:
    project, options = project_and_options(context, names)
    launch = Launch(project, tier, options, day)
    workers = CeleryWorkers(launch) if launch.on_workers else None
    return Evaluation(launch, launch_id(context), own_run_id(context, options, names(tier)), workers)


def day_of(context: dg.AssetExecutionContext) -> date | None:
    return date.fromisoformat(context.partition_key) if context.assets_def.partitions_def else None


def launch_id(context: StepContext) -> str:
    """The id of the Dagster run. A retry gets the id of its first try, so that it goes on from that try's steps."""
    run = context.run
    is_retry = any(tag in run.tags for tag in _RETRY_TAGS)
    return run.root_run_id if run.root_run_id and is_retry else run.run_id


def own_run_id(context: StepContext, options: RunOptions, suffix: str) -> str:
    """The `eval_run_id` of a run that begins in this launch."""
    run = context.run
    base = options.job_id or run.tags.get(RUN_ID_TAG) or launch_id(context).replace("-", "")[:12]
    # One Dagster run can hold several tiers, as with "Materialize all". Their runs are told apart by a suffix.
    selected = run.asset_selection or ()
    tiers = {tuple(key.path[:-1]) for key in selected if key.path[-1] in ("trials", "grades", "scorecard")}
    return f"{base}-{suffix}" if len(tiers) > 1 else base
