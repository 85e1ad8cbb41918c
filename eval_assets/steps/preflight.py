"""Refuses a run before its first call, for anything that can be found wrong without one."""

from collections.abc import Sequence

from eval_assets.config import Tier
from eval_assets.errors import BadInput
from eval_assets.graders import JudgeSpec
from eval_assets.model import Case
from eval_assets.steps.batches import refuse_chains
from eval_assets.steps.grader_checks import check_graders, check_graders_against_target, uses_judge
from eval_assets.store.datasets import DatasetVersion


def preflight(tier: Tier, version: DatasetVersion, cases: Sequence[Case]) -> list[str]:
    """Raise BadInput for whatever would make the calls a waste. Returns warnings about the graders."""
    warnings = preflight_without_keys(tier, version, cases)
    require_judge_key(tier, cases)
    tier.target.require_keys(cases)
    return warnings


def require_judge_key(tier: Tier, cases: Sequence[Case]) -> None:
    if tier.rules.judge and uses_judge(tier, cases):
        tier.rules.judge.require_key()


def preflight_without_keys(tier: Tier, version: DatasetVersion, cases: Sequence[Case]) -> list[str]:
    """All of `preflight` that needs no model's key, so that `check` finds the other faults where a key is missing."""
    refuse_blocked(version)
    tier.rules.check(trials=tier.spec.trials, variants=tier.variant_families)
    check_graders(tier, cases)
    tier.target.check(cases, None if tier.has_chosen_trials else tier.spec.trials)
    if tier.spec.schedule:
        refuse_chains(tier, cases)
    judge, model = tier.rules.judge if uses_judge(tier, cases) else None, tier.target.model
    if isinstance(judge, JudgeSpec) and model and judge.same_model(model) and not judge.allow_same_model:
        raise BadInput(
            f"judge: {judge.model} is also the target's model, and models favour their own answers. Choose another, "
            "or set `allow_same_model: true` under `judge`."
        )
    tier.limits.check_price(judge)
    tier.limits.check_price(model)
    return check_graders_against_target(tier, cases)


def refuse_blocked(version: DatasetVersion) -> None:
    if problems := [finding.message for finding in version.findings if finding.blocking and not finding.passed]:
        raise BadInput("\n".join(problems))
