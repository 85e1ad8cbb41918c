"""The two resources of every asset: the project, and the options of the launch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from eval_assets.config import Project, RunOptions, load_project
from eval_assets.defs.names import Names

_PROJECT = "eval_project"
OPTIONS = "eval_options"
_TRIGGER_TAGS = ("dagster/schedule_name", "dagster/sensor_name", "dagster/backfill", "dagster/auto_materialize")


class OptionsResource(dg.ConfigurableResource[RunOptions], RunOptions):
    """What differs from evals.yaml in this launch. Every option may be left out."""


# Dagster requires the assets of one code location to share the very same object under one resource key.
_OPTIONS = OptionsResource()


@dataclass(frozen=True)
class ProjectResource:
    path: Path

    def load(self) -> Project:
        """The config as it is now, which may be newer than the definitions that the UI shows."""
        return load_project(self.path)


def resources_of(project: Project) -> dict[str, Any]:
    """The resources of a project's definitions. Their keys clash with no other project's."""
    description = f"The project that {project.path.name} describes."
    return {
        Names.of(project)(_PROJECT): dg.ResourceDefinition.hardcoded_resource(
            ProjectResource(project.path), description
        ),
        OPTIONS: _OPTIONS,
    }


def run_config(options: RunOptions) -> dict[str, Any]:
    """The Dagster run config that launches a job with these options."""
    return {"resources": {OPTIONS: {"config": options.model_dump(mode="json", exclude_defaults=True)}}}


def options_of(run: dg.DagsterRun) -> dict[str, Any]:
    """The options that a Dagster run was launched with, without those at their default."""
    resources: Any = run.run_config.get("resources", {})
    return dict(resources.get(OPTIONS, {}).get("config") or {})


def project_and_options(
    context: dg.AssetExecutionContext | dg.OpExecutionContext, names: Names
) -> tuple[Project, RunOptions]:
    """A run that a schedule, a sensor or a backfill started is unattended, whatever its config says."""
    given = getattr(context.resources, OPTIONS).model_dump()
    if any(tag in context.run.tags for tag in _TRIGGER_TAGS):
        given["unattended"] = True
    return getattr(context.resources, names(_PROJECT)).load(), RunOptions(**given)
