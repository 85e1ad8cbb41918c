"""All the assets, jobs and schedules of a project."""

from datetime import date

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.ad_hoc import ad_hoc_job
from eval_assets.defs.judge import judge_definitions
from eval_assets.defs.lineage import traffic_asset
from eval_assets.defs.names import Names
from eval_assets.defs.online import online_definitions
from eval_assets.defs.partitions import daily_partitions
from eval_assets.defs.resources import resources_of
from eval_assets.defs.schedules import tier_schedules
from eval_assets.defs.tier import tier_assets


def graph(project: Project, including: date | None = None) -> dg.Definitions:
    """Each tier has a job of its name. Parts that the project has not configured do not appear."""
    days = daily_partitions(project, including)
    assets: list[dg.AssetsDefinition | dg.AssetSpec] = (
        [traffic_asset(project, days)] if project.has("production") else []
    )
    names, jobs = Names.of(project), []
    for tier in project.tiers.values():
        chain = tier_assets(project, tier, days)
        assets += chain
        # Rows fan out inside a step, and a process for each step would cost seconds.
        jobs.append(
            dg.define_asset_job(names(tier.name), dg.AssetSelection.assets(*chain), executor_def=dg.in_process_executor)
        )
    tiers = dg.Definitions(assets=assets, jobs=jobs, schedules=tier_schedules(project))
    merged = dg.Definitions.merge(tiers, judge_definitions(project), online_definitions(project, days))
    return dg.Definitions(
        assets=merged.assets,
        resources=resources_of(project),
        jobs=[*(merged.jobs or ()), *([ad_hoc_job(project)] if project.tiers else [])],
        schedules=merged.schedules,
    )
