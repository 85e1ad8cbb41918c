"""Keeps a run from passing when it has lost sight of what the baseline saw: a tenant, a label or the model.

A blind spot that the baseline had too is known, and does not block every night.
"""

from collections import Counter

from eval_assets.metrics.rules import Rules
from eval_assets.model import Run, digest
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.production import ProductionRecord
from eval_assets.model.scorecard import Gate
from eval_assets.regression.outcomes import deciding_graders
from eval_assets.regression.pairing import gated_series, values_by_case
from eval_assets.support.wording import some

_WELL_COVERED = 5
"""A sample keeps most of its cases from night to night, so this many do not all leave by chance."""


def blind_spot_gate(run: Run, rules: Rules, now: Outcomes, baseline: Outcomes | None) -> Gate | None:
    """An ad hoc run makes no claim about a night. It can still have lost its model, as a pull request's run can."""
    if baseline and _has_lost_its_model(now, baseline):
        reason = (
            "The target called a model in most of the baseline's trials, and in hardly any of this run's. Its answers "
            "may come from a fallback or a cache. If this is intended, record the baseline again."
        )
        return Gate(name="measured", verdict="inconclusive", reason=reason)
    if run.ad_hoc or not (run.production and baseline):
        return None
    if not (problem := _new_blind_spot(run.production, rules, now, baseline)):
        return None
    reason = f"{problem} If this is intended, accept it with `eval-assets baseline accept {run.eval_run_id}`."
    return Gate(name="measured", verdict="inconclusive", reason=reason)


def _has_lost_its_model(now: Outcomes, baseline: Outcomes) -> bool:
    """A run of a few cases may have met only those that need no model."""
    return bool(baseline.calls_a_model) and now.calls_a_model is False and 2 * len(now.cases) >= len(baseline.cases)


def _new_blind_spot(production: ProductionRecord, rules: Rules, now: Outcomes, baseline: Outcomes) -> str | None:
    lost = [name for name in production.tenants_without_input if digest(name) not in baseline.tenants_without_input]
    if lost:
        return (
            f"The newest rows of tenant {some(lost)} have no input, so its present requests were not measured. Check "
            "that `columns.input` still finds them."
        )
    lost = [name for name in production.unlabelled_tenants if digest(name) not in baseline.unlabelled_tenants]
    if lost and any(grader.needs_label or grader.assumes_label for grader in deciding_graders(rules)):
        return (
            f"No case of tenant {some(lost)} has a label, so its answers were not measured. Check that its feedback is "
            "being written."
        )
    large = sorted(name for name in set(now.tenants.values()) if digest(name) in production.large_tenants)
    for skill, cases_by_tenant in _cases_by_tenant(now).items():
        covered = baseline.covered_tenants.get(skill, ())
        if lost := [name for name in large if digest(name) in covered and not cases_by_tenant[name]]:
            return (
                f"The skill {skill} has no case of tenant {some(lost)} any more, so it was not measured there. Check "
                "that its label is still being written, and that the replies are not empty."
            )
    gone = [cases for label, cases in baseline.label_counts.items() if label not in now.label_counts]
    if gone and max(gone) >= _WELL_COVERED:
        return (
            f"A label that {max(gone)} of the baseline's {len(baseline.cases)} cases had is on none of the night's, so "
            "such requests were not measured. Check that the source still gives their rows and labels."
        )
    return None


def covered_tenants(now: Outcomes, baseline: Outcomes | None) -> dict[str, list[str]]:
    """The next baseline's `covered_tenants`. Earlier ones stay, since labels that have stopped thin out slowly."""
    if not now.sampled:
        return {}
    earlier = baseline.covered_tenants if baseline else {}
    by_skill = {
        skill: {*earlier.get(skill, ()), *(digest(name) for name, cases in counts.items() if cases >= _WELL_COVERED)}
        for skill, counts in _cases_by_tenant(now).items()
    }
    return {skill: sorted(tenants) for skill, tenants in by_skill.items() if tenants}


def _cases_by_tenant(now: Outcomes) -> dict[str, Counter[str]]:
    """By gated skill, how many of the night's own cases it grades for each tenant."""
    drawn = now.tenants.keys() - set(now.held)
    return {
        series.skill: Counter(now.tenants[case] for case in values_by_case(now, series) if case in drawn)
        for series in gated_series(now)
    }
