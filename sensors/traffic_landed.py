"""Runs the tiers that sample production for each partition of `production/traffic` that a team's own loader reports."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.names import Names
from eval_assets.defs.partitions import daily_partitions
from eval_assets.defs.sensing import sensor


def build(project: Project, jobs: Mapping[str, Any]) -> dg.SensorDefinition | None:
    names = [tier.name for tier in project.tiers.values() if tier.spec.from_production]
    if not names:
        return None
    production = project.file.production
    own_asset = dg.AssetKey.from_user_string(production.asset) if production and production.asset else None
    traffic = own_asset or Names.of(project).traffic

    def tick(context: dg.SensorEvaluationContext, cursor: Any) -> tuple[list[dg.RunRequest], Any]:
        if cursor is None:  # what landed before the sensor was switched on is for a backfill
            newest = context.instance.fetch_materializations(traffic, limit=1).records
            return [], newest[0].storage_id if newest else 0
        # Dagster's own asset sensor would see only the newest of these.
        since = dg.AssetRecordsFilter(asset_key=traffic, after_storage_id=cursor)
        records = context.instance.fetch_materializations(since, limit=100, ascending=True).records
        days = daily_partitions(project).get_partition_keys()
        landed = {record.partition_key: record.storage_id for record in records if record.partition_key in days}
        requests = [
            dg.RunRequest(run_key=f"{name}:{day}:{event}", job_name=jobs[name].name, partition_key=day)
            for day, event in landed.items()
            for name in names
        ]
        return requests, records[-1].storage_id if records else cursor

    description = (
        f"Runs {', '.join(names)} for each day that is reported as materialized on {traffic.to_user_string()}."
    )
    targets = [jobs[name] for name in names]
    return sensor(project, "traffic_landed", tick, jobs=targets, every=60, description=description)
