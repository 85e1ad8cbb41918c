"""Fills in the GitHub workflows for one project. A repository can have a set for each of its projects."""

import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from eval_assets.config.schema import Automation
from eval_assets.errors import BadInput
from eval_assets.github.handover import status_name
from eval_assets.support.git import default_branch

_WORKFLOWS = ("run-eval", "eval-baseline", "eval-release")


def workflows_for(top: Path, inside: str, config: dict[str, Any]) -> dict[Path, str]:
    """By path, the workflows of the project in the folder `inside` of the repository `top`.

    `config` is the content of its evals.yaml. It is not validated, since it may name variables that only CI has.
    """
    folder, name = top / ".github/workflows", config.get("name")
    suffix = f"-{name}" if name and _owner(folder / "run-eval.yml") != inside else ""
    if (owner := _owner(folder / f"run-eval{suffix}.yml")) not in (None, inside):
        raise BadInput(
            f"the project in {owner} already sets the status {status_name(name, 'prime')}. Give this one a `name:` of "
            "its own in evals.yaml, and run this again."
        )
    tags = str((config.get("automation") or {}).get("release_tags") or Automation().release_tags)
    branch = config.get("default_branch") or default_branch(top) or "main"
    fillings = {
        "PROJECT_FOLDER: . ": f"PROJECT_FOLDER: {'.' if inside == '.' else json.dumps(inside)} ",
        "`eval-assets/prime`": f"`{status_name(name, 'prime')}`",
        'branches: ["main"]': f"branches: {json.dumps([branch])}",
        # In GitHub's patterns `*` stops at a slash, and `?` does not stand for a character.
        'tags: ["v**-rc**"]': f"tags: {json.dumps([re.sub(r'[*?]+', '**', tags)])}",
    }
    written = {}
    for workflow in _WORKFLOWS:
        text = (files("eval_assets.cli") / f"starter/workflow-{workflow}.yml").read_text(encoding="utf-8")
        for placeholder, filled in (fillings | {f"\nname: {workflow}\n": f"\nname: {workflow}{suffix}\n"}).items():
            text = text.replace(placeholder, filled)
        written[folder / f"{workflow}{suffix}.yml"] = text
    return written


def _owner(workflow: Path) -> str | None:
    """The folder of the project that a workflow is for. None if there is no such file, or it is not one of ours."""
    try:
        return Path(yaml.safe_load(workflow.read_bytes())["env"]["PROJECT_FOLDER"]).as_posix()
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return None
