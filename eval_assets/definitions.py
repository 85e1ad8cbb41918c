"""The composition root, which workspace.yaml names."""

import os
from pathlib import Path

import dagster as dg

from eval_assets.config import load_project
from eval_assets.defs.graph import graph
from eval_assets.sensors import all_sensors


def build_definitions(config: str | os.PathLike[str] = "evals.yaml") -> dg.Definitions:
    """A project's assets, jobs, schedules and sensors. They bring their resources, so they merge anywhere."""
    project = load_project(Path(config))
    assets = graph(project)
    return dg.Definitions.merge(assets, dg.Definitions(sensors=all_sensors(project, assets)))


class EvalAssetsComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, jobs, schedules and sensors of one evals.yaml."""

    config: str = "evals.yaml"
    """The config's path, from the root of the Dagster project."""

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(context.project_root / self.config)


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions(os.environ.get("EVALS_CONFIG") or "evals.yaml")
