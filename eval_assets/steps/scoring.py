"""Scores a run from what the store holds of it."""

from collections.abc import Sequence

from eval_assets.judge import label_store
from eval_assets.model import Case, Run
from eval_assets.model.outcomes import Outcomes
from eval_assets.production.replaced_values import failures_on_replaced_values
from eval_assets.reports import Report
from eval_assets.steps.launch import Launch
from eval_assets.steps.scorecard import build_scorecard
from eval_assets.steps.selection import for_part
from eval_assets.store import runs
from eval_assets.store.large_results import open_results


def score(launch: Launch, run: Run) -> Report:
    store = launch.store
    stored, baseline = open_results(store, run), runs.baseline(store, run.eval_run_id)
    if baseline and launch.has_other_dataset and not launch.options.baseline and _has_none_of(stored.cases, baseline):
        baseline = None  # the tier's baseline says nothing about a file of other cases
    rules = launch.tier.rules
    if run.selection:
        rules, baseline = for_part(rules, baseline, stored.cases)
    findings = runs.findings(store, run.eval_run_id)
    findings += [] if launch.tier.spec.real_values else failures_on_replaced_values(stored, baseline)
    card, outcomes = build_scorecard(
        stored,
        rules,
        baseline=baseline,
        validations=label_store.validations(store),
        findings=[finding for finding in findings if not finding.passed],
        missing_baseline=launch.baseline.why_missing(run),
        recording=launch.baseline.action == "record",
        first_baseline=baseline is None and launch.baseline.records_the_first(run),
    )
    return Report(card=card, outcomes=outcomes, results=stored, baseline=baseline)


def _has_none_of(cases: Sequence[Case], baseline: Outcomes) -> bool:
    known = {*baseline.cases.values(), *baseline.inputs.values()}
    return not any(case.content_digest() in known or case.input_digest() in known for case in cases)
