"""One sensor a file. The package is installed as `eval_assets.sensors`."""

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.names import Names

from . import (
    alert,
    approval_state,
    files_changed,
    judge_changed,
    production_failures,
    release_candidate,
    traffic_landed,
)


def all_sensors(project: Project, graph: dg.Definitions) -> list[dg.SensorDefinition]:
    """The sensors of the parts that the project has configured."""
    prefix = Names.of(project)("")
    jobs = {job.name.removeprefix(prefix): job for job in graph.jobs or ()}
    modules = (
        files_changed,
        release_candidate,
        production_failures,
        traffic_landed,
        judge_changed,
        approval_state,
        alert,
    )
    return [sensor for module in modules if (sensor := module.build(project, jobs))]
