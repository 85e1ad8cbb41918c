"""Runs the tiers that sample production, without waiting for the night, once enough new failures have come in."""

from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import dagster as dg

from eval_assets.config import Project, RunOptions
from eval_assets.defs import ad_hoc
from eval_assets.defs.resources import run_config
from eval_assets.defs.sensing import sensor
from eval_assets.model import digest
from eval_assets.production.sampling import is_failure, window

_DAYS = 3
"""A complaint or a correction comes later than its row, so whole days are counted again at each tick."""


def build(project: Project, jobs: Mapping[str, Any]) -> dg.SensorDefinition | None:
    sampled = {tier.name: tier.spec.from_production for tier in project.tiers.values() if tier.spec.from_production}
    if not sampled:
        return None
    threshold, sampling = project.file.automation.new_failures, next(iter(sampled.values()))

    def tick(context: dg.SensorEvaluationContext, cursor: Any) -> tuple[list[dg.RunRequest], Any]:
        today = project.last_full_day() + timedelta(days=1)
        start, end = window(today, _DAYS, project.file.timezone)
        counts = Counter(
            trace.time.astimezone(start.tzinfo).date().isoformat()
            for trace in project.production.read(start, end)
            if trace.time and is_failure(trace, sampling)
        )
        if cursor is None:
            return [], {"counts": counts, "new": 0}
        new = cursor["new"] + (counts - Counter(cursor["counts"])).total()
        if new < threshold:
            return [], {"counts": counts, "new": new}
        options, tags = run_config(RunOptions(provisional=True)), {"new_failures": str(new)}
        requests = [
            dg.RunRequest(f"{name}:{digest(counts)}", options | ad_hoc.op_config(project, name, today), tags)
            for name in sampled
        ]
        return requests, {"counts": counts, "new": 0}

    description = f"Runs {', '.join(sampled)} on traffic up to now, after {threshold} new failures in production."
    targets = [jobs[ad_hoc.JOB]]
    return sensor(project, "production_failures", tick, jobs=targets, every=600, description=description)
