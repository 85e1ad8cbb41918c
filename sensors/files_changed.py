"""Runs a tier when its dataset, its target's prompt or code, or its config changes in content."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from eval_assets.config import Project, Tier, load_project
from eval_assets.defs.lineage import dataset_version
from eval_assets.defs.sensing import sensor
from eval_assets.errors import BadInput
from eval_assets.model import digest


def build(project: Project, jobs: Mapping[str, Any]) -> dg.SensorDefinition | None:
    names = [tier.name for tier in project.tiers.values() if tier.dataset]
    if not names:
        return None

    def tick(context: dg.SensorEvaluationContext, cursor: Any) -> tuple[list[dg.RunRequest], Any]:
        seen, requests, now = cursor or {}, [], load_project(project.path)
        for name in names:
            try:
                content = _content(now.tier(name))
            except (BadInput, OSError) as error:  # the run then fails with this error, where people look
                content = digest(str(error))
            changes, last = seen.get(name, (0, None))
            if content != last:
                # The count makes a change back to an earlier content a change too.
                seen[name] = (changes + 1, content)
                requests.append(dg.RunRequest(run_key=f"{name}:{changes + 1}:{content}", job_name=jobs[name].name))
        return requests, seen

    description = "Runs a tier when its dataset, prompt, target code or config changes in content."
    return sensor(
        project, "files_changed", tick, jobs=[jobs[name] for name in names], every=30, description=description
    )


def _content(tier: Tier) -> str:
    cases = tier.cases()  # an input may be a file of its own
    if choices := tier.spec.multiple_choice:
        cases = choices.prompted(choices.labelled(cases), tier.columns, tier.file_options)
    inputs = [case.content_digest() for case in cases]
    return digest([dataset_version(tier), inputs, tier.target.digest(), tier.spec.trials, tier.digest()])
