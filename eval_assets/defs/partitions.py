"""The daily partitions that production's traffic and everything sampled from it share."""

from datetime import date, timedelta

import dagster as dg

from eval_assets.config import Project


def daily_partitions(project: Project, including: date | None = None) -> dg.DailyPartitionsDefinition:
    """Today and the `history_days` before it, stretched back to a day that the command line asked for."""
    last = project.last_full_day()
    first = min(last - timedelta(days=project.file.automation.history_days - 1), including or last)
    return dg.DailyPartitionsDefinition(
        start_date=first.isoformat(),
        timezone=project.file.timezone,
        end_offset=1,
    )
