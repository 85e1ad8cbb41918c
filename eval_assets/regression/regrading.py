"""Grades the baseline's stored outputs with today's graders and labels, so that the two can still be compared."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TypeAlias, TypeVar

from eval_assets.metrics.rates import EPSILON
from eval_assets.metrics.rules import Rules
from eval_assets.model import Case, Grade, Results, Run, Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.regression import baseline_store
from eval_assets.regression.outcomes import outcomes
from eval_assets.regression.pairing import Pairing, Series, gated_series, measured, values_by_case
from eval_assets.store import Store, datasets

T = TypeVar("T")
GradeOutputs: TypeAlias = Callable[[Sequence[Case], Sequence[Trial], Mapping[str, Collection[str]]], list[Grade]]
"""Takes cases, their trials and the skills that are due for each case. The grades are not stored with any run."""


def regrading_due(now: Outcomes, baseline: Outcomes) -> dict[str, set[str]]:
    """By case, the gated skills in which the baseline ran it but has no result that is graded as today's is."""
    pairing = Pairing(now, baseline)
    due: dict[str, set[str]] = {}
    for series in gated_series(now):
        earlier = pairing.earlier_values(series)
        for case in values_by_case(now, series):
            was_run = case in pairing.same_cases or case in pairing.relabelled_cases
            if was_run and not measured(earlier.get(case, ())):
                due.setdefault(case, set()).add(series.skill)
    return due


def regraded(store: Store, run: Run, rules: Rules, now: Outcomes, baseline: Outcomes, grade: GradeOutputs) -> Outcomes:
    """The baseline with a result under today's graders wherever its outputs are still in the store."""
    if not baseline.inputs and now.cases != baseline.cases:
        baseline = baseline_store.with_input_digests(store, baseline)
    due, pairing = regrading_due(now, baseline), Pairing(now, baseline)
    old_ids = pairing.same_cases | pairing.relabelled_cases
    stored = baseline_store.outputs(store, baseline, {old_ids[case] for case in due}, with_secrets=True)
    cases = [
        case for case in datasets.load(store, run.dataset_digest) if case.id in due and stored.get(old_ids[case.id])
    ]
    if not cases:
        return baseline
    trials = [
        replace(trial, case_id=case.id, trial=number)
        for case in cases
        for number, trial in enumerate(stored[old_ids[case.id]])
    ]
    grades = grade(cases, trials, due)
    results = Results(run=replace(run, trials=1), cases=cases, trials=trials, grades=grades)
    graded = outcomes(results, rules)
    due, changed_answers = _without_ungradable(due, pairing, graded), _changed_answers(pairing, graded)
    due = {case: skills - changed_answers.get(case, set()) for case, skills in due.items()}
    return _merged(pairing, graded, [case for case in cases if case.id not in changed_answers], due)


def _changed_answers(pairing: Pairing, graded: Outcomes) -> dict[str, set[str]]:
    """By case, the skills in which the baseline's outputs do worse under the new label than they did under the old.

    The right answer has changed, as a price does. If such a case counted as failing in the baseline, a wrong answer
    today would be no regression, and a right one would make up for a broken case. So it stays out of the comparison.
    In a sample, a new label is a reviewer's correction of the old one.
    """
    changed: dict[str, set[str]] = {}
    for series in () if pairing.now.sampled else gated_series(graded):
        earlier = pairing.earlier_values(series, pairing.relabelled_cases)
        for case, values in values_by_case(graded, series).items():
            before, after = measured(earlier.get(case, ())), measured(values)
            if before and after and fmean(after) < fmean(before) - EPSILON:
                changed.setdefault(case, set()).add(series.skill)
    return changed


def _without_ungradable(due: Mapping[str, set[str]], pairing: Pairing, graded: Outcomes) -> dict[str, set[str]]:
    """`due` without what was ungraded when the baseline was recorded, and still is.

    A result that is lost in regrading makes the gate inconclusive. One that the baseline never had must not, or a case
    that cannot be graded would hold up every run.
    """
    rest = {case: set(skills) for case, skills in due.items()}
    for series in gated_series(graded):
        earlier = pairing.earlier_values(series)
        for case, values in values_by_case(graded, series).items():
            if earlier.get(case) == () and not measured(values):
                rest[case].discard(series.skill)
    return rest


def _merged(pairing: Pairing, graded: Outcomes, cases: Collection[Case], due: dict[str, set[str]]) -> Outcomes:
    """The baseline under today's skill names, with the newly graded results in place of those that were out of date."""
    now, baseline = pairing.now, pairing.baseline
    old_ids = pairing.same_cases | pairing.relabelled_cases
    relabelled = {old_ids[case.id]: now.cases[case.id] for case in cases if case.id in pairing.relabelled_cases}
    regraded_skills = {skill for case in graded.cases for skill in due[case]}
    results, scores = {}, {}
    for skill in now.results:
        counterpart = pairing.counterpart(Series(skill))
        if counterpart or skill in regraded_skills:
            kept = baseline.results[counterpart.skill] if counterpart else {}
            results[skill] = _replaced(kept, graded.results.get(skill, {}), skill, due, old_ids, relabelled)
    for skill, own in now.scores.items():
        counterpart = pairing.counterpart(Series(skill, own.metric))
        if counterpart or skill in regraded_skills:
            kept_scores = baseline.scores[counterpart.skill].cases if counterpart else {}
            new = graded.scores[skill].cases if skill in graded.scores else {}
            by_case = _replaced(kept_scores, new, skill, due, old_ids, relabelled)
            scores[skill] = own.model_copy(update={"cases": by_case})
    names = [name for name in now.skills if name in results or name in scores]
    return baseline.model_copy(
        update={
            "cases": baseline.cases | relabelled,
            "skills": {name: now.skills[name] for name in names},
            "skills_apart_from_target": {name: now.skills_apart_from_target[name] for name in names},
            "results": results,
            "scores": scores,
            "lost_labels": _lost_labels(pairing),
        }
    )


def _lost_labels(pairing: Pairing) -> dict[str, list[str]]:
    """By skill, the cases that it no longer grades. Once they are merged, nothing else shows the change."""
    lost = {series.skill: pairing.no_longer_labelled(series) for series in gated_series(pairing.now)}
    return {skill: cases for skill, cases in lost.items() if cases}


def _replaced(
    kept: Mapping[str, T],
    new: Mapping[str, T],
    skill: str,
    due: Mapping[str, set[str]],
    old_ids: Mapping[str, str],
    relabelled: Collection[str],
) -> dict[str, T]:
    """One skill's results by the baseline's case ids. A result that rests on a case's old labels is dropped."""
    still_valid = {case: each for case, each in kept.items() if case not in relabelled}
    return still_valid | {old_ids[case]: each for case, each in new.items() if skill in due[case]}
