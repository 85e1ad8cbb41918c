"""Compares the cases that are new to a sample with what production answered, so that no target sets its own mark.

A miss is a case that production answered rightly and that the target fails five times in five. A target that is not
production's own system always has some, as does one whose labels are production's answers that nobody corrected. So
the misses are tested against those that the target had when the baseline was recorded, and not against zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from eval_assets.metrics.rules import Rules
from eval_assets.metrics.significance import drop_p, share_rose_p
from eval_assets.model.outcomes import Misses, Outcomes
from eval_assets.model.scorecard import Gate
from eval_assets.regression.pairing import (
    BASELINE_TRIALS,
    Pairing,
    Series,
    Values,
    filled,
    gated_series,
    measured,
    values_by_case,
)

MISS_LEVEL = 0.0025
"""The significance level of each of the three spans of cases that are tested. All skills share it."""

_RECENT_MOVES = 3
"""A case is recent until the baseline has moved this many times since it entered."""

_LEFT_OPEN = "cases that made an earlier night red"

_FIRST_NIGHT_LEVEL, _FIRST_NIGHT_GAP = 0.001, 0.1


@dataclass(frozen=True)
class MissTest:
    """A span of cases in which the target has more misses than usual."""

    series: Series
    span: str
    missed: list[str]
    cases: int
    usual: Misses
    trials_due: dict[str, int]
    """By case, the trials that it needs in all to show whether it is a miss."""

    def describe(self) -> str:
        if self.span == _LEFT_OPEN:
            return f"{self.series} still fails {len(self.missed)} of the {self.cases} {self.span}"
        return (
            f"{self.series} always fails {len(self.missed)} of the {self.cases} {self.span} that production answered "
            f"rightly, where it failed {self.usual.missed} of {self.usual.cases} when the baseline was recorded"
        )


def miss_tests(pairing: Pairing, unknown: float) -> dict[Series, MissTest]:
    """By series, the first span with too many misses, if each trial still to be measured has the value `unknown`."""
    now, series_with_answers = pairing.now, _with_answers(pairing.now)
    usual = usual_misses(pairing)
    found: dict[Series, MissTest] = {}
    for series in series_with_answers:
        earlier, values = pairing.earlier_values(series), values_by_case(now, series)
        cases, mark = _rightly_answered(now, series), usual[_digest(now, series)]
        due = {case: max(now.planned, BASELINE_TRIALS - len(measured(earlier.get(case, ())))) for case in cases}
        missed = [case for case in cases if _always_fails(earlier.get(case, ()), values[case], due[case], unknown)]
        new = {case for case in cases if pairing.is_new(case)}
        recent = new | {case for case in cases if pairing.same_cases.get(case) in pairing.baseline.ages}
        open_misses = pairing.baseline.open_misses.get(series.skill, ())
        left_open = {case for case in cases if now.inputs.get(case) in open_misses}
        left_open |= read_again(pairing).intersection(cases) if open_misses else set()
        spans = {"new cases": new, "recent cases": recent, "cases": set(cases), _LEFT_OPEN: left_open}
        for span, members in spans.items():
            own = [case for case in missed if case in members]
            if (
                span == _LEFT_OPEN
            ):  # They were chosen for failing, so no test applies, and later cases do not dilute them.
                is_too_many = 2 * len(own) > len(members)
            else:
                is_too_many = share_rose_p(len(own), len(members), *mark) <= MISS_LEVEL / len(series_with_answers)
            if own and is_too_many:
                unsettled = {case: due[case] for case in own if len(measured(values[case][: due[case]])) < due[case]}
                earlier_test = found.setdefault(series, MissTest(series, span, own, len(members), mark, {}))
                earlier_test.trials_due.update(unsettled)
    return found


def read_again(pairing: Pairing) -> set[str]:
    """The misses of an earlier night that are held with another input, because their row has been read again."""
    now, baseline = pairing.now, pairing.baseline
    known = set(baseline.inputs.values()).union(baseline.open_violations, *baseline.open_misses.values())
    return {case for case in now.held if case not in baseline.cases and now.inputs.get(case) not in known}


def usual_misses(pairing: Pairing) -> dict[str, Misses]:
    """By the digest of a skill, the misses that the baseline has on record.

    They are counted from its trials if it has none for the skill as it is graded now, or has them from too few cases.
    """
    found = {}
    for series in _with_answers(pairing.now):
        earlier, digest = pairing.earlier_values(series), _digest(pairing.now, series)
        trials = [measured(earlier.get(case, ())) for case in _rightly_answered(pairing.now, series)]
        complete = [values for values in trials if len(values) >= BASELINE_TRIALS]
        recorded = pairing.baseline.usual_misses.get(digest)
        is_enough = recorded is not None and 2 * recorded.cases >= len(complete)
        counted = Misses(sum(not any(values) for values in complete), len(complete))
        found[digest] = recorded if recorded and is_enough else counted
    return found


def next_ages(pairing: Pairing) -> dict[str, int]:
    """The ages of the recent cases in the baseline that follows this run."""
    ages = pairing.baseline.ages
    older = {
        case: ages[old] + 1
        for case, old in pairing.same_cases.items()
        if ages.get(old, _RECENT_MOVES) + 1 < _RECENT_MOVES
    }
    return older | dict.fromkeys(filter(pairing.is_new, pairing.now.cases), 0)


def new_misses(pairing: Pairing) -> Iterator[str]:
    """A sentence on each skill with misses among its new cases, for a run in which they are still within chance."""
    now = pairing.now
    for series in _with_answers(now):
        new, values = list(filter(pairing.is_new, _rightly_answered(now, series))), values_by_case(now, series)
        if missed := sum(_always_fails((), values[case], BASELINE_TRIALS, unknown=1.0) for case in new):
            yield (
                f"{series} always fails {missed} of the {len(new)} new cases that production answered rightly. That "
                "is within chance so far, and counts on later nights too."
            )


def below_production_gate(now: Outcomes, rules: Rules) -> Gate | None:
    """An inconclusive gate if a run that would become the first baseline is plainly worse than production.

    Only skills that compare the answer with its label, as a correction does, can be set against production's record.
    """
    for series in _with_answers(now):
        skill = rules.scored[series.skill]
        graders = filter(skill.decides, skill.graders)
        if not all(each.needs_label and each.is_pass_or_fail and not each.uses_judge for each in graders):
            continue
        values, right = values_by_case(now, series), now.production_right[series.skill]
        lost = [case for case in right if right[case] and values[case][0] == 0]
        gained = sum(not right[case] and values[case][0] == 1 for case in right)
        p = drop_p([(1, 1, 0, 1)] * len(lost) + [(0, 1, 1, 1)] * gained)
        if p <= _FIRST_NIGHT_LEVEL and len(lost) - gained >= _FIRST_NIGHT_GAP * len(right):
            reason = (
                f"There is no baseline yet, and the target does worse than production in {series}: of {len(right)} "
                f"cases, it fails {len(lost)} that production answered rightly and passes {gained} that production "
                f"got wrong. If that is as it should be, run `eval-assets baseline accept {now.eval_run_id}`."
            )
            return Gate(name="regression", verdict="inconclusive", reason=reason, cases=lost)
    return None


def _with_answers(now: Outcomes) -> list[Series]:
    gated = gated_series(now)
    return [series for series in map(Series, now.production_right) if series in gated]


def _rightly_answered(now: Outcomes, series: Series) -> list[str]:
    return [case for case, right in now.production_right[series.skill].items() if right]


def _digest(now: Outcomes, series: Series) -> str:
    return now.skills_apart_from_target.get(series.skill, now.skills[series.skill])


def _always_fails(earlier: Values, values: Values, trials: int, unknown: float) -> bool:
    """Whether a case has no pass in the baseline, nor in its first `trials` of this run."""
    return not any(earlier) and not any(filled(values[:trials], unknown, trials))
