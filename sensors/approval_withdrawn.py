"""Takes an approval off its asset when a run that this Dagster instance never saw, such as one in CI, withdraws it."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.approval import withdraw_if_due
from eval_assets.defs.failures import clean_errors
from eval_assets.defs.names import Names


def build(project: Project, jobs: Mapping[str, Any]) -> dg.SensorDefinition | None:
    names, tiers = Names.of(project), [tier.name for tier in project.tiers.values() if tier.spec.approval]
    if not tiers:
        return None

    @dg.sensor(
        name=names("approval_withdrawn"),
        description="Shows on the approval asset that the store no longer approves its commit. It launches nothing.",
        minimum_interval_seconds=project.file.automation.sensor_seconds or 30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        with clean_errors():
            reasons = [
                withdraw_if_due(context.instance, names.key(tier, "approval"), project.store, tier) for tier in tiers
            ]
        return dg.SkipReason(" ".join(filter(None, reasons)) or "No approval was withdrawn.")

    return sensor
