"""What an asset reads from its Dagster run: the partition, and the ids of the launch and of the evaluation run."""

from datetime import date

import dagster as dg

from eval_assets.config import RunOptions

RUN_ID_TAG = "eval_run_id"
_RETRY_TAGS = ("dagster/retry_number", "dagster/is_resume_retry")


def day_of(context: dg.AssetExecutionContext) -> date | None:
    return date.fromisoformat(context.partition_key) if context.assets_def.partitions_def else None


def launch_id(context: dg.AssetExecutionContext) -> str:
    """The id of the Dagster run. A retry gets the id of its first try, so that it goes on from that try's steps."""
    run = context.run
    is_retry = any(tag in run.tags for tag in _RETRY_TAGS)
    return run.root_run_id if run.root_run_id and is_retry else run.run_id


def own_run_id(context: dg.AssetExecutionContext, options: RunOptions, tier: str) -> str:
    """The `eval_run_id` of a run that begins in this launch."""
    run = context.run
    base = options.job_id or run.tags.get(RUN_ID_TAG) or launch_id(context).replace("-", "")[:12]
    # One Dagster run can hold several tiers, as with "Materialize all".
    tiers = {key.path[0] for key in run.asset_selection or () if key.path[-1] in ("trials", "grades", "scorecard")}
    return f"{base}-{tier}" if len(tiers) > 1 else base
