"""What the sensors share."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.failures import clean_errors
from eval_assets.defs.names import Names

Tick = Callable[[dg.SensorEvaluationContext, Any], tuple[list[dg.RunRequest], Any]]
"""Takes the cursor, which is None at the first tick, and gives the runs to launch and the next cursor."""


def sensor(
    project: Project, name: str, tick: Tick, *, jobs: Sequence[Any], every: int, description: str
) -> dg.SensorDefinition:
    """A sensor with a JSON cursor. It can spend money, so it is off until the config or the UI switches it on."""

    def evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        with clean_errors():
            requests, cursor = tick(context, json.loads(context.cursor) if context.cursor else None)
        return dg.SensorResult(requests, None if requests else "Nothing new.", cursor=json.dumps(cursor))

    on = name in project.file.automation.start
    return dg.SensorDefinition(
        name=Names.of(project)(name),
        evaluation_fn=evaluate,
        jobs=jobs,
        minimum_interval_seconds=project.file.automation.sensor_seconds or every,
        description=description,
        default_status=dg.DefaultSensorStatus.RUNNING if on else dg.DefaultSensorStatus.STOPPED,
    )
