"""Grades the baseline's stored outputs with today's graders and labels, so that the two can still be compared."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from eval_assets.model import Case, Results, Run
from eval_assets.runner.grades import grade_apart
from eval_assets.runner.launch import Launch
from eval_assets.scorecard import Outcomes
from eval_assets.scoring.outcomes import outcomes
from eval_assets.scoring.pairing import Pairing, Series, gated_series, measured, values_by_case
from eval_assets.store import baselines

T = TypeVar("T")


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


def regraded(launch: Launch, run: Run, now: Outcomes, baseline: Outcomes, deadline: float | None) -> Outcomes:
    """The baseline with a result under today's graders wherever its outputs are still in the store."""
    if not baseline.inputs and now.cases != baseline.cases:
        baseline = baseline.model_copy(update={"inputs": baselines.input_digests(launch.store, baseline)})
    due, pairing = regrading_due(now, baseline), Pairing(now, baseline)
    old_ids = pairing.same_cases | pairing.relabelled_cases
    stored = baselines.outputs(launch.store, baseline, {old_ids[case] for case in due}, with_secrets=True)
    cases = [case for case in launch.cases(run, due) if stored.get(old_ids[case.id])]
    if not cases:
        return baseline
    trials = [
        replace(trial, case_id=case.id, trial=number)
        for case in cases
        for number, trial in enumerate(stored[old_ids[case.id]])
    ]
    grades = grade_apart(launch, run, deadline, cases, trials, due)
    results = Results(run=replace(run, trials=1), cases=cases, trials=trials, grades=grades)
    return _merged(pairing, outcomes(results, launch.tier.rules), cases, due)


def _merged(pairing: Pairing, graded: Outcomes, cases: Collection[Case], due: dict[str, set[str]]) -> Outcomes:
    """The baseline under today's skill names, with the newly graded results in place of those that were out of date."""
    now, baseline = pairing.now, pairing.baseline
    old_ids = pairing.same_cases | pairing.relabelled_cases
    relabelled = {old_ids[case.id]: now.cases[case.id] for case in cases if case.id in pairing.relabelled_cases}
    regraded_skills = {skill for case in cases for skill in due[case.id]}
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
        }
    )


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
