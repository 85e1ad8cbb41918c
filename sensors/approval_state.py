"""Shows on a tier's `approval` asset what happened outside Dagster, such as a run in CI or an `accept`."""

import json
from collections.abc import Mapping
from typing import Any

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs import approval
from eval_assets.defs.failures import clean_errors
from eval_assets.defs.names import Names
from eval_assets.release.approval_store import newest_commit, standing

_IN_PROGRESS = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]


def build(project: Project, jobs: Mapping[str, Any]) -> dg.SensorDefinition | None:
    names, tiers = Names.of(project), [tier.name for tier in project.tiers.values() if tier.spec.approval]
    if not tiers:
        return None

    @dg.sensor(
        name=names("approval_state"),
        description="Keeps the approval asset in line with the store. It launches nothing.",
        minimum_interval_seconds=project.file.automation.sensor_seconds or 30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance, seen = context.instance, json.loads(context.cursor or "{}")
        running = instance.get_runs(dg.RunsFilter(statuses=_IN_PROGRESS))
        events = []
        with clean_errors():
            for tier in tiers:
                key = names.key(tier, "approval")
                approval.withdraw_if_due(instance, key, project.store, tier)
                if any(run.job_name == names(tier) or key in (run.asset_selection or ()) for run in running):
                    continue  # that run is about to record the state itself
                commit = newest_commit(project.store, tier)
                found = standing(project.store, tier, commit) if commit else None
                state = None if found is None else [found.commit, found.reason]
                # What was approved before the first tick is history, and must not start a deployment now.
                if found is not None and tier in seen and seen[tier] != state:
                    events += approval.events_to_show(instance, key, found)
                seen[tier] = state
        return dg.SensorResult(asset_events=events, cursor=json.dumps(seen))

    return sensor
