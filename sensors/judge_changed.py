"""Validates the judge again when its model, a prompt, a rubric or the labels change."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from eval_assets.config import Project, load_project
from eval_assets.defs.judge import JOB
from eval_assets.defs.sensing import sensor
from eval_assets.judge.validation import labels_version
from eval_assets.steps.judge_setup import judge_version


def build(project: Project, jobs: Mapping[str, Any]) -> dg.SensorDefinition | None:
    if JOB not in jobs:
        return None

    def tick(context: dg.SensorEvaluationContext, cursor: Any) -> tuple[list[dg.RunRequest], Any]:
        now = load_project(project.path)
        given = labels_version(now.store)
        cursor = cursor or {"changes": 0, "validated": None, "labels": given}
        content = f"{judge_version(now)}:{given}"
        # If the labels differ from the last tick's, someone is still labelling. Wait until they stop.
        if content == cursor["validated"] or given != cursor["labels"]:
            return [], cursor | {"labels": given}
        changes = cursor["changes"] + 1  # in the run key, so that going back to an earlier state also starts a run
        return [dg.RunRequest(f"{changes}:{content}")], {"changes": changes, "validated": content, "labels": given}

    description = "Validates the judge again when its model, a prompt, a rubric or the labels change."
    return sensor(project, "judge_changed", tick, jobs=[jobs[JOB]], every=60, description=description)
