"""Finds whatever would make a run refuse a tier, without calling the target or the judge."""

from dataclasses import dataclass, field

from eval_assets.config import Project, Tier
from eval_assets.errors import BadInput
from eval_assets.steps.dataset import build_dataset
from eval_assets.steps.grader_checks import check_graders
from eval_assets.steps.launch import Launch
from eval_assets.steps.planned_calls import PlannedCalls, planned_calls
from eval_assets.steps.preflight import preflight_without_keys, refuse_blocked, require_judge_key
from eval_assets.store import datasets
from eval_assets.tables.database import engine_for, explained


@dataclass
class TierCheck:
    """What the `check` command found out about one tier."""

    dataset: str | None = None
    planned: PlannedCalls | None = None
    warnings: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What could not be checked, because this machine lacks a variable, a key or a database."""
    error: str | None = None


def check_tier(launch: Launch) -> TierCheck:
    tier, checked = launch.tier, TierCheck()
    checked.unchecked += _missing_keys(tier)
    if isinstance(tier.target_or_problem, str):
        checked.unchecked.append(tier.target_or_problem)
    if not launch.dataset and (why := _why_production_is_unreachable(launch.project)):
        checked.unchecked.append(why)
        return checked
    try:
        _check(launch, checked)
    except BadInput as error:
        checked.error = str(error)
    return checked


def _why_production_is_unreachable(project: Project) -> str | None:
    """None if the production database can be opened from here, or if there is none."""
    try:
        if url := project.production.url:
            engine = engine_for(url, project.root, read_only=True)
            with explained(url, "production.url"):
                engine.connect().close()
            engine.dispose()
    except BadInput as error:
        return str(error)
    return None


def _check(launch: Launch, checked: TierCheck) -> None:
    tier = launch.tier
    version = build_dataset(launch)
    checked.dataset = version.name
    checked.warnings += [each.message for each in version.findings if not (each.passed or each.blocking)]
    refuse_blocked(version)
    cases = datasets.load(launch.store, version.digest)
    if isinstance(tier.target_or_problem, str):
        check_graders(tier, cases)
    else:
        checked.warnings += preflight_without_keys(tier, version, cases)
    if not tier.uses_judge:  # The key was not looked for above, although a case's own check may ask the judge.
        try:
            require_judge_key(tier, cases)
        except BadInput as error:
            checked.unchecked.append(str(error))
    launch.baseline.to_compare()
    checked.planned = planned_calls(tier, cases)
    if tier.limits.max_calls and checked.planned.total > tier.limits.max_calls:
        checked.warnings.append(
            f"limits.max_calls is {tier.limits.max_calls:,}, and the plan has up to {checked.planned.total:,} calls. "
            "What it cuts off is not measured."
        )


def _missing_keys(tier: Tier) -> list[str]:
    """A message for each variable that should hold a model's key and is not set."""
    models = [tier.rules.judge if tier.uses_judge else None]
    models += [] if isinstance(tier.target_or_problem, str) else [tier.target.model, tier.target.user]
    by_variable = {}
    for model in filter(None, models):
        try:
            model.require_key()
        except BadInput as error:
            by_variable[model.key_name] = str(error)
    return list(by_variable.values())
