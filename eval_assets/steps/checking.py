"""Finds whatever would make a run refuse a tier, without calling the target or the judge."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from eval_assets.config import Project, Tier
from eval_assets.errors import BadInput
from eval_assets.llm import ModelSpec
from eval_assets.model import Case
from eval_assets.steps.dataset import build_dataset
from eval_assets.steps.grader_checks import check_graders
from eval_assets.steps.launch import Launch
from eval_assets.steps.planned_calls import PlannedCalls, planned_calls
from eval_assets.steps.preflight import preflight_without_keys, refuse_blocked, require_judge_key
from eval_assets.store import datasets
from eval_assets.support.wording import count
from eval_assets.tables.database import engine_for, explained

_KIND_NAMES = {
    "account": "an account number",
    "address": "a postal address",
    "birth date": "a date of birth",
    "card": "a card number",
    "declared": "a `personal` column's value or the user's id",
    "email": "an e-mail address",
    "iban": "an IBAN",
    "ip": "an IP address",
    "name": "a name",
    "national id": "a national id or licence number",
    "passport": "a passport number",
    "position": "an exact position",
    "phone": "a phone number",
    "secret": "a secret",
}


@dataclass
class TierCheck:
    """What the `check` command found out about one tier."""

    dataset: str | None = None
    planned: PlannedCalls | None = None
    personal_data: list[str] = field(default_factory=list)
    """For a tier from production: what was found in its sample, in counts alone, and who would be sent what."""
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
    if not launch.dataset:
        checked.personal_data = [_replaced_in(cases, launch.project), *_recipients(tier, launch.project)]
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


def _replaced_in(cases: Sequence[Case], project: Project) -> str:
    if not project.redaction_policy.enabled:
        return "nothing is replaced, because production.redact is false"
    found = [case.replaced for case in cases if not case.variant]
    kinds = Counter(kind for each in found for kind in each)
    by_kind = ", ".join(f"{_KIND_NAMES[kind]} in {number:,}" for kind, number in kinds.most_common())
    return f"replaced in {sum(map(bool, found)):,} of {count(len(found), 'case')}" + (f": {by_kind}" if kinds else "")


def _recipients(tier: Tier, project: Project) -> Iterator[str]:
    values = "pseudonyms" if project.redaction_policy.enabled else "REAL values"
    if not isinstance(target := tier.target_or_problem, str) and not target.recorded:
        who = _with_host(target.model) if target.model else target.describe()
        yield f"the target, {who}, is sent inputs with {'REAL values' if tier.spec.real_values else values}"
    if tier.uses_judge and tier.rules.judge:
        yield f"the judge, {_with_host(tier.rules.judge)}, is sent inputs, labels and answers with {values}"
    period = f"for {count(days, 'day')}" if (days := project.production.keep_days) else "with no time limit"
    yield f"the store and the reports keep text with {values}, {period}"


def _with_host(model: ModelSpec) -> str:
    return f"{model.model} at {urlsplit(model.url).hostname}"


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
