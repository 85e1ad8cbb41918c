"""Schedules, and when the asset of one is late."""

from datetime import timedelta

import dagster as dg

from eval_assets.config import Project


def schedule(project: Project, job: str, cron: str, *, daily: bool, on: bool) -> dg.ScheduleDefinition:
    """Runs `job`; if it is `daily`, for the last day that had ended in the project's zone at the tick."""

    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        tick = context.scheduled_execution_time
        day = project.last_full_day(tick).isoformat() if daily else None
        return dg.RunRequest(run_key=tick.isoformat(), partition_key=day)

    return dg.ScheduleDefinition(
        name=f"{job}_schedule",
        job_name=job,
        cron_schedule=cron,
        execution_timezone=project.file.timezone,
        execution_fn=request,
        default_status=dg.DefaultScheduleStatus.RUNNING if on else dg.DefaultScheduleStatus.STOPPED,
    )


def freshness(cron: str) -> dg.FreshnessPolicy:
    """A scheduled asset is late once a whole period and half a day have passed."""
    _, _, day, month, weekday = cron.split()
    period = timedelta(days=366 if month != "*" else 31 if day != "*" else 7 if weekday != "*" else 1)
    return dg.FreshnessPolicy.time_window(period + timedelta(hours=12), warn_window=period + timedelta(hours=3))


def tier_schedules(project: Project) -> list[dg.ScheduleDefinition]:
    on = "schedules" in project.file.automation.start
    return [
        schedule(project, tier.name, tier.spec.schedule, daily=bool(tier.spec.from_production), on=on)
        for tier in project.tiers.values()
        if tier.spec.schedule
    ]
