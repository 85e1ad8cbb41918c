"""What every asset needs from its Dagster run: the options, the run's id, its upstream's record, and clean errors."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg
from sqlalchemy.exc import DBAPIError

from eval_assets.config import load_project
from eval_assets.errors import BadInput, Interrupted, describe
from eval_assets.model import Finding
from eval_assets.runner.launch import Launch, Options
from eval_assets.secrets import scrub

RUN_ID_TAG = "eval_run_id"
VERDICT_TAG = "verdict"
OPTION_TAG = "evals/"
SOURCE_TAG = "evals_source_run"
"""Names the stored run to continue from, in place of the one that the upstream asset last recorded."""

_TRIGGER_TAGS = ("dagster/schedule_name", "dagster/sensor_name", "dagster/backfill", "dagster/auto_materialize")
_RETRY_TAGS = ("dagster/retry_number", "dagster/is_resume_retry")


def option_tags(options: Options) -> dict[str, str]:
    return {OPTION_TAG + name: str(value) for name, value in options.model_dump(exclude_defaults=True).items()}


def launch_of(context: dg.AssetExecutionContext, config: Path, tier: str) -> Launch:
    """Reads the config as it is now, which may be newer than the definitions that the UI shows."""
    tags = context.run.tags
    given: dict[str, Any] = {key.removeprefix(OPTION_TAG): tags[key] for key in tags if key.startswith(OPTION_TAG)}
    if any(tag in tags for tag in _TRIGGER_TAGS):
        given["unattended"] = True
    options = Options.checked(lambda name: f"the run tag {OPTION_TAG}{name}", **given)
    return Launch(load_project(config), tier, options, day_of(context))


def day_of(context: dg.AssetExecutionContext) -> date | None:
    return date.fromisoformat(context.partition_key) if context.assets_def.partitions_def else None


def own_run_id(context: dg.AssetExecutionContext, tier: str) -> str:
    """The `eval_run_id` for a run that begins here. A retry gets that of its first try, and so resumes."""
    run = context.run
    first = run.root_run_id if run.root_run_id and any(tag in run.tags for tag in _RETRY_TAGS) else run.run_id
    base = run.tags.get(RUN_ID_TAG) or first.replace("-", "")[:12]
    # One Dagster run can hold several tiers, as with "Materialize all".
    tiers = {key.path[0] for key in run.asset_selection or () if key.path[-1] in ("trials", "grades", "scorecard")}
    return f"{base}-{tier}" if len(tiers) > 1 else base


def upstream(context: dg.AssetExecutionContext, key: dg.AssetKey) -> tuple[dict[str, Any], bool]:
    """The metadata that the upstream asset recorded, and whether that was in this Dagster run or an earlier try of it.

    The newest record serves only if this run made none, since it may come from another run that is going on.
    """
    instance = context.instance
    run: dg.DagsterRun | None = context.run
    while run:
        events = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION).records
        if own := [record for record in events if record.asset_key == key]:
            return _metadata(own[-1]), True
        retried = run.parent_run_id if any(tag in run.tags for tag in _RETRY_TAGS) else None
        run = instance.get_run_by_id(retried) if retried else None
    day = day_of(context)
    wanted = dg.AssetRecordsFilter(asset_key=key, asset_partitions=[day.isoformat()] if day else None)
    if newest := instance.fetch_materializations(wanted, limit=1).records:
        return _metadata(newest[0]), False
    raise BadInput(f"{key.to_user_string()} has nothing recorded{f' for {day}' if day else ''}. Materialize it too.")


def _metadata(record: dg.EventLogRecord) -> dict[str, Any]:
    assert record.asset_materialization
    return {name: value.value for name, value in record.asset_materialization.metadata.items()}


def selected(
    context: dg.AssetExecutionContext, result: dg.MaterializeResult[None]
) -> Sequence[dg.MaterializeResult[None] | dg.AssetCheckResult]:
    """The result or, where the UI asked for the checks alone, those."""
    return [result] if context.selected_asset_keys else result.check_results


def check_result(finding: Finding) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=finding.name,
        passed=finding.passed,
        severity=dg.AssetCheckSeverity.ERROR if finding.blocking else dg.AssetCheckSeverity.WARN,
        description=finding.message,
    )


def failure(kind: str, message: str, details: str = "") -> dg.Failure:
    """`kind` tells the CLI and the alert sensor what happened: verdict, bad_input or fault."""
    metadata = {"kind": kind} | ({"details": scrub(details)} if details else {})
    return dg.Failure(scrub(message), metadata=metadata, allow_retries=kind == "fault")


@contextmanager
def clean_errors(context: dg.AssetExecutionContext | dg.OpExecutionContext | None = None) -> Iterator[None]:
    """Dagster stores an exception with its whole chain, which may hold a key or a password, so none gets through."""
    problem: BaseException
    try:
        yield
        return
    except dg.Failure as error:
        problem = error
    except BadInput as error:
        problem = failure("bad_input", str(error))
    except Interrupted:
        problem = dg.DagsterExecutionInterruptedError()
    except DBAPIError as error:
        problem = failure("fault", f"the result store failed: {error.orig}", traceback.format_exc())
    except Exception as error:
        problem = failure("fault", describe(error), traceback.format_exc())
    if context and isinstance(problem, dg.Failure) and not problem.allow_retries:
        context.instance.add_run_tags(context.run.run_id, {"dagster/max_retries": "0"})
    try:
        raise problem
    finally:
        problem.__context__ = None


def fail_run(context: dg.AssetExecutionContext, lines: Sequence[str]) -> None:
    """End the Dagster run red with a verdict. The lines go into the alert, so they hold no case text."""
    with clean_errors(context):
        raise failure("verdict", "\n".join(lines))
