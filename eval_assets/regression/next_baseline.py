"""The baseline that a passing run leaves behind, and the extra trials that it takes to make it."""

from collections.abc import Collection, Mapping, Sized
from functools import lru_cache
from typing import TypeVar

from eval_assets.model.outcomes import (
    UNMEASURED,
    CaseOutcomes,
    Outcomes,
    Tally,
    TrialOrigin,
)
from eval_assets.model.scorecard import Flip
from eval_assets.regression.blind_spots import covered_tenants
from eval_assets.regression.flips import Comparison
from eval_assets.regression.new_cases import next_ages, usual_misses
from eval_assets.regression.pairing import BASELINE_TRIALS, Pairing, Series, Values, measured

T = TypeVar("T")


def top_up_due(now: Outcomes, baseline: Outcomes | None) -> dict[str, int]:
    """By case, the trials that it needs in all for `next_baseline` to hold five of it in every skill.

    An ungraded trial counts as one of the five. Otherwise a case that cannot be graded would hold up the baseline.
    """
    now = _without_held_cases(now)
    kept = _CarriedOver(now, baseline)
    counts = [
        (case, len(kept.outcomes[skill].get(case, ())), len(outcomes) - Tally.of(outcomes).unreached)
        for skill, cases in now.results.items()
        for case, outcomes in cases.items()
    ] + [
        (case, len(kept.scores[skill].get(case, ())), len(values))
        for skill, scores in now.scores.items()
        for case, values in scores.cases.items()
    ]
    due: dict[str, int] = {}
    for case, earlier, run in counts:
        if (needed := BASELINE_TRIALS - earlier) > max(now.planned, run):
            due[case] = max(due.get(case, 0), needed)
    return due


def next_baseline(now: Outcomes, baseline: Outcomes | None) -> Outcomes:
    """The baseline after the passing run `now`. With no `baseline`, it is made of `now` alone.

    An unchanged case keeps its old trials, or a decay too slow for one run to show would become the new normal. Any
    other case takes its first five trials, which are not chosen by their results.
    """
    at_a_new_level = _at_a_new_level(now, baseline) if baseline else []
    now = _without_held_cases(now, but=Pairing(now, baseline).same_cases if baseline else ())
    kept = _CarriedOver(now, baseline)
    results = {
        skill: {case: _first_outcomes(kept.outcomes[skill].get(case, ()) + cases[case]) for case in sorted(cases)}
        for skill, cases in sorted(now.results.items())
    }
    scores = {
        skill: {case: _first_scores(kept.scores[skill].get(case, ()) + each.cases[case]) for case in sorted(each.cases)}
        for skill, each in sorted(now.scores.items())
    }
    origins = {case: kept.origins.get(case) or TrialOrigin(now.eval_run_id, case, 0) for case in sorted(now.cases)}
    for skill, case in at_a_new_level:
        origins[case] = TrialOrigin(now.eval_run_id, case, now.planned)
        if skill in results:
            results[skill][case] = _first_outcomes(now.results[skill][case][now.planned :])
        if skill in scores:
            scores[skill][case] = _first_scores(now.scores[skill].cases[case][now.planned :])
    after = now.model_copy(
        update={
            "planned": BASELINE_TRIALS,
            "results": results,
            "variants": None,
            "scores": {skill: now.scores[skill].model_copy(update={"cases": each}) for skill, each in scores.items()},
            "origins": origins,
            "tenants": {},
            "covered_tenants": covered_tenants(now, baseline),
            "production_right": {},
        }
    )
    if not now.production_right:
        return after
    # The target's usual misses are carried over, so that new cases which it fails do not raise the mark.
    carried = baseline.usual_misses if baseline else {}
    usual = usual_misses(Pairing(now, after.model_copy(update={"usual_misses": carried})))
    return after.model_copy(
        update={"usual_misses": usual, "ages": next_ages(Pairing(now, baseline)) if baseline else {}}
    )


def _without_held_cases(now: Outcomes, but: Collection[str] = ()) -> Outcomes:
    """A held case runs only until a night passes, so it gets no more trials and sets no mark against production.

    `but` names those that keep their place in the baseline, since the next night may draw them again.
    """
    if not (held := set(now.held)):
        return now
    dropped = held.difference(but)

    def rest(by_case: Mapping[str, T], without: Collection[str] = dropped) -> dict[str, T]:
        return {case: each for case, each in by_case.items() if case not in without}

    return now.model_copy(
        update={
            "held": [],
            "cases": rest(now.cases),
            "inputs": rest(now.inputs),
            "tidied": rest(now.tidied),
            "results": {skill: rest(cases) for skill, cases in now.results.items()},
            "scores": {
                skill: each.model_copy(update={"cases": rest(each.cases)}) for skill, each in now.scores.items()
            },
            "production_right": {skill: rest(cases, held) for skill, cases in now.production_right.items()},
        }
    )


def _at_a_new_level(now: Outcomes, baseline: Outcomes) -> list[tuple[str, str]]:
    """The skill and the id of each case whose repeats replace its old trials.

    A run can pass with one case broken and another fixed. The baseline then records both, or the next run would fail
    on the broken case.
    """
    comparison = Comparison(now, baseline)

    def was_made_up_for(flip: Flip) -> bool:
        return now.tenants.get(flip.case_id) not in comparison.worst.broke.get(Series(flip.skill, flip.metric), ())

    return [
        (flip.skill, flip.case_id)
        for flip, _ in comparison.flips()
        if flip.change == "fixed" or (flip.change == "broken" and was_made_up_for(flip))
    ]


class _CarriedOver:
    """The baseline's trials of unchanged cases, by skill and then by today's case id."""

    def __init__(self, now: Outcomes, baseline: Outcomes | None) -> None:
        self.outcomes: dict[str, dict[str, CaseOutcomes]] = {skill: {} for skill in now.results}
        self.scores: dict[str, dict[str, Values]] = {skill: {} for skill in now.scores}
        self.origins: dict[str, TrialOrigin] = {}
        if baseline is None:
            return
        pairing = Pairing(now, baseline)
        # A resumed run must not add its trials to a baseline that already holds them.
        fewest = BASELINE_TRIALS if baseline.eval_run_id == now.eval_run_id else 0
        for skill in now.results:
            outcomes = {case: _first_outcomes(each) for case, each in pairing.earlier_outcomes(skill).items()}
            self.outcomes[skill] = {case: each for case, each in outcomes.items() if len(each) >= fewest}
        for skill, scores in now.scores.items():
            earlier = pairing.earlier_values(Series(skill, scores.metric))
            values = {case: _first_scores(each) for case, each in earlier.items()}
            self.scores[skill] = {case: each for case, each in values.items() if len(each) >= fewest}
        by_skill: list[Mapping[str, Sized]] = [*self.outcomes.values(), *self.scores.values()]
        for case, old in pairing.same_cases.items():
            # Where this run supplies most of a case's trials, its outputs are the ones to grade again later.
            if any(2 * len(cases.get(case, ())) > BASELINE_TRIALS for cases in by_skill):
                self.origins[case] = baseline.origin_of(old)


@lru_cache(maxsize=4096)
def _first_outcomes(outcomes: CaseOutcomes) -> CaseOutcomes:
    return tuple(outcome for outcome in outcomes if outcome not in UNMEASURED)[:BASELINE_TRIALS]


def _first_scores(values: Values) -> Values:
    return measured(values)[:BASELINE_TRIALS]
