"""Finds all that would make a run refuse a tier, with no call to target or judge."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from eval_assets.config import Project, Tier
from eval_assets.errors import BadInput
from eval_assets.steps.dataset import build_dataset
from eval_assets.steps.grader_checks import check_graders
from eval_assets.steps.launch import Launch
from eval_assets.steps.planned_calls import PlannedCalls, planned_calls
from eval_assets.steps.preflight import preflight, refuse_blocked
from eval_assets.store import datasets
from eval_assets.tables.database import engine_for, explained


@dataclass
class Checked:
    dataset: str | None = None
    planned: PlannedCalls | None = None
    warnings: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What this environment lacks: a variable, a key or a database."""
    error: str | None = None


def check_tier(launch: Launch) -> Checked:
    tier, checked = launch.tier, Checked()
    keys = _missing_keys(tier)
    checked.unchecked += keys.values()
    if isinstance(tier.target_or_problem, str):
        checked.unchecked.append(tier.target_or_problem)
    if not launch.dataset and (why := _out_of_reach(launch.project)):
        checked.unchecked.append(why)
        return checked
    try:
        with _placeholders(keys):
            _check(launch, checked)
    except BadInput as error:
        checked.error = str(error)
    return checked


def _out_of_reach(project: Project) -> str | None:
    """Why production cannot be opened from here."""
    try:
        if url := project.production.url:
            engine = engine_for(url, project.root, read_only=True)
            with explained(url, "production.url"):
                engine.connect().close()
            engine.dispose()
    except BadInput as error:
        return str(error)
    return None


def _check(launch: Launch, checked: Checked) -> None:
    tier = launch.tier
    version = build_dataset(launch)
    checked.dataset = version.name
    checked.warnings += [each.message for each in version.findings if not (each.passed or each.blocking)]
    refuse_blocked(version)
    cases = datasets.load(launch.store, version.digest)
    if isinstance(tier.target_or_problem, str):
        check_graders(tier, cases)
    else:
        checked.warnings += preflight(tier, version, cases)
    launch.baseline.to_compare()
    checked.planned = planned_calls(tier, cases)
    if tier.limits.max_calls and checked.planned.total > tier.limits.max_calls:
        checked.warnings.append(
            f"limits.max_calls is {tier.limits.max_calls:,}, and the plan has up to {checked.planned.total:,} calls. "
            "What it cuts off is not measured."
        )


def _missing_keys(tier: Tier) -> dict[str, str]:
    """By the name of each variable that should hold a key and is not set, the complaint."""
    models = [tier.rules.judge if tier.uses_judge else None]
    models += [] if isinstance(tier.target_or_problem, str) else [tier.target.model, tier.target.user]
    missing = {}
    for model in filter(None, models):
        try:
            model.check()
        except BadInput as error:
            if model.api_key() is None:
                missing[model.key_name] = str(error)
    return missing


@contextmanager
def _placeholders(keys: Mapping[str, str]) -> Iterator[None]:
    """Nothing is sent, so any text will do for a key, and its absence need not hide the faults behind it."""
    os.environ.update(dict.fromkeys(keys, "not-a-real-key"))
    try:
        yield
    finally:
        for name in keys:
            del os.environ[name]
