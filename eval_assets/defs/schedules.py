"""Schedules, and when the asset of one is late."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import dagster as dg
from croniter import croniter

from eval_assets.config import Project
from eval_assets.defs.names import Names

_GRACE_HOURS = 12
_LATEST_HOUR = 19
"""A tick later in the day than this would leave its run under four hours until the day's end."""


def schedule(project: Project, job: str, cron: str, *, daily: bool, on: bool) -> dg.ScheduleDefinition:
    """Runs `job`; if it is `daily`, for the last day that had ended in the project's zone at the tick."""

    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        tick = context.scheduled_execution_time
        day = project.last_full_day(tick).isoformat() if daily else None
        return dg.RunRequest(run_key=tick.isoformat(), partition_key=day)

    return dg.ScheduleDefinition(
        name=Names.of(project)(f"{job}_schedule"),
        job_name=Names.of(project)(job),
        cron_schedule=cron,
        execution_timezone=project.file.timezone,
        execution_fn=request,
        default_status=dg.DefaultScheduleStatus.RUNNING if on else dg.DefaultScheduleStatus.STOPPED,
    )


def freshness(cron: str, timezone: str) -> dg.FreshnessPolicy:
    """A scheduled asset is stale once a tick has been missed, and the run has had up to twelve hours to end."""
    minute, hour, *days = cron.split()
    if minute.isdecimal() and hour.isdecimal() and int(hour) <= _LATEST_HOUR:
        # The deadline stays on the tick's own day, so that it falls on the same weekdays and dates.
        grace = min(_GRACE_HOURS, 23 - int(hour))
        deadline = " ".join([minute, str(int(hour) + grace), *days])
        return dg.FreshnessPolicy.cron(deadline, timedelta(hours=grace), timezone)
    ticks = croniter(cron, datetime(2024, 1, 1, tzinfo=UTC))
    longest_gap = max(later - earlier for earlier, later in pairwise(ticks.get_next(datetime) for _ in range(200)))
    return dg.FreshnessPolicy.time_window(longest_gap + timedelta(hours=_GRACE_HOURS))


def tier_schedules(project: Project) -> list[dg.ScheduleDefinition]:
    on = "schedules" in project.file.automation.start
    return [
        schedule(project, tier.name, tier.spec.schedule, daily=bool(tier.spec.from_production), on=on)
        for tier in project.tiers.values()
        if tier.spec.schedule
    ]
