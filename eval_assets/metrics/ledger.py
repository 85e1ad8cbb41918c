"""Sets a run's trials and grades against its plan, and decides the outcome of each trial in each skill."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from eval_assets.graders import Grader, PlannedGrade
from eval_assets.metrics.figures import FigureMaker, GradeFigures, JudgeUsage, TrialFigures
from eval_assets.metrics.rules import Rules, Skill
from eval_assets.metrics.three_way import at_least
from eval_assets.model import Case, Grade, ReadableResults
from eval_assets.model.outcomes import (
    CRASHED,
    FAILED,
    PASSED,
    UNGRADED,
    UNREACHED,
    CaseOutcomes,
    Tally,
    TrialOutcome,
    shared,
)
from eval_assets.model.results import GradedTrial

_TrialGrades: TypeAlias = dict[tuple[str, str, int], Grade]
"""One trial's grades by skill, grader and turn."""

_OUTCOME_AT_THRESHOLD = {"pass": PASSED, "fail": FAILED, "inconclusive": UNGRADED}
_NO_TRIALS = Tally()


@dataclass(slots=True)
class LedgerRow:
    """One case in one skill. A trial is named by its `number`, and one of its planned grades by its `place`."""

    case: Case
    planned_grades: tuple[PlannedGrade, ...]
    """The grades that each trial is due."""
    deciding: tuple[int, ...]
    """The places of the planned grades that have a part in the skill's score. With none, the case is not applicable."""
    trials: Sequence[TrialFigures | None]
    """The planned trials, then the extra ones. None is a trial that was not reached."""
    grades: tuple[tuple[GradeFigures | None, ...], ...]
    """By trial, then by place. None is ungraded."""
    planned: int
    """The number of planned trials. It is the same for all cases, except in a pool of several runs."""
    outcomes: CaseOutcomes = ()
    """The outcomes of the planned trials. It is empty if the case is not applicable."""
    outcomes_with_extra: CaseOutcomes = ()
    tally: Tally = _NO_TRIALS
    """The tally of `outcomes`."""

    def places_of(self, grader: str) -> list[int]:
        """The places of the grader with this name. In a chain it has a planned grade for each turn that it grades."""
        return [place for place, planned in enumerate(self.planned_grades) if planned.name == grader]

    def score(self, number: int, place: int) -> float | None:
        """A trial's score in one planned grade, or None if it is ungraded."""
        grade = self.grades[number][place]
        if grade is None:
            return None
        return float(grade.status == "passed") if grade.score is None else grade.score

    def score_range(self, number: int) -> tuple[float, float]:
        """The least and the most that a trial's weighted score can be, with what is unmeasured at 0 and then at 1."""
        trial = self.trials[number]
        if trial is None or trial.status == "crashed":
            return 0.0, float(trial is None)
        weights = [self.planned_grades[place].grader.weight for place in self.deciding]
        weights = weights if any(weights) else [1.0] * len(weights)
        scores = [self.score(number, place) for place in self.deciding]
        known = math.fsum(weight * score for weight, score in zip(weights, scores, strict=True) if score is not None)
        unknown = math.fsum(weight for weight, score in zip(weights, scores, strict=True) if score is None)
        return known / math.fsum(weights), (known + unknown) / math.fsum(weights)

    def grade_outcome(self, number: int, place: int) -> TrialOutcome:
        """A trial's outcome in one planned grade."""
        trial, grade = self.trials[number], self.grades[number][place]
        if trial is None:
            return UNREACHED
        if trial.status == "crashed":
            return CRASHED
        if grade is None:
            return UNGRADED
        return PASSED if grade.status == "passed" else FAILED

    def skill_outcome(self, number: int, threshold: float | None) -> TrialOutcome:
        """A trial passes if each deciding grader passed it or, given a `threshold`, if their score reaches that."""
        trial = self.trials[number]
        if trial is None:
            return UNREACHED
        if trial.status == "crashed":
            return CRASHED
        if threshold is not None:
            least, most = self.score_range(number)
            return _OUTCOME_AT_THRESHOLD[at_least(threshold, least=least, most=most)]
        outcome = PASSED
        for place in self.deciding:
            grade = self.grades[number][place]
            if grade is None:
                outcome = UNGRADED
            elif grade.status == "failed":
                return FAILED
        return outcome


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Rows hold no cycles, and looking for some among millions of new objects takes longer than making them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Ledger:
    """Every trial and grade that the plan calls for, including the missing ones. All figures are counted from it.

    `is_distrusted` says whether a grader's judge failed validation. Such a grader's grades count as ungraded.
    Raises ValueError, a fault of the harness, if the results do not add up to the plan.
    """

    @_without_garbage_collection()
    def __init__(
        self, results: ReadableResults, rules: Rules, is_distrusted: Callable[[Grader], bool] | None = None
    ) -> None:
        self.results, self.cases, self.is_distrusted = results, results.cases, is_distrusted
        self.planned = results.run.trials
        """The number of planned trials for each case."""
        self.set_apart = {case.id for case in self.cases if case.is_set_apart}
        """The ids of the cases in any stratum but the representative one, and of their variants."""
        self.set_apart.update(case.id for case in self.cases if case.variant and case.variant.of in self.set_apart)
        self.core = [case for case in self.cases if self.is_core(case)]
        self.trials: dict[str, tuple[TrialFigures | None, ...]] = {}
        """By case, its trials by number. None is a trial that was not reached."""
        self.rows: dict[str, list[LedgerRow]] = {name: [] for name in rules.scored}
        """By skill, a row for each case that is due a grade in it."""
        self.spent_on_unreached: list[float] = []
        """The dollars paid for each trial that cost money and still ended as unreached."""
        self.judge_usage: list[JudgeUsage] = []
        """Of every grade that the judge was asked for, whether it counts or not."""
        self.disclosed_keys: dict[str, set[str]] = {}
        """By case, the names of the keys that its replies gave away, apart from those that are meant to be public."""
        self._figures = FigureMaker()
        self._shared = lru_cache(maxsize=4096)(lambda value: value)
        """Gives an equal tuple that is already in memory."""
        public_keys = rules.gates.public_keys
        for case in results.read_ahead(self.cases):
            graded = results.by_case[case.id]
            self._add_spending(case, graded)
            if keys := {key for trial, _ in graded for key in trial.disclosed_keys if key not in public_keys}:
                self.disclosed_keys[case.id] = keys
            self.trials[case.id], grades = self._by_number(case, graded)
            declined = any(grade.status == "not_applicable" for _, own in graded for grade in own)
            by_skill: dict[str, list[PlannedGrade]] = {}
            for planned in rules.plan.planned_grades(case):
                if not (declined and _does_not_apply(planned, grades)):
                    by_skill.setdefault(planned.skill, []).append(planned)
            for name, planned_grades in by_skill.items():
                self.rows[name].append(self._row(case, rules.scored[name], planned_grades, grades))

    def is_core(self, case: Case) -> bool:
        """Whether scores and floors count the case. They leave out variants and the cases that are set apart."""
        return case.variant is None and not case.is_set_apart

    def planned_trials(self, cases: Sequence[Case]) -> list[TrialFigures | None]:
        return [trial for case in cases for trial in self.trials[case.id][: self.planned]]

    def with_texts(self, cases: Sequence[Case]) -> Iterator[list[GradedTrial]]:
        """For each case, its planned trials that completed, with their outputs and their grades in full.

        The ledger does not hold these, so in a large run they are read from the store again.
        """
        for case in self.results.read_ahead(cases):
            planned = self.trials[case.id][: self.planned]
            completed = {trial.trial for trial in planned if trial and trial.status == "completed"}
            yield [each for each in self.results.by_case[case.id] if each.trial.trial in completed]

    def _add_spending(self, case: Case, graded: list[GradedTrial]) -> None:
        for trial, grades in graded:
            if trial.status == "unreached" and trial.spent_usd:
                self.spent_on_unreached.append(trial.spent_usd)
            for grade in grades:
                if grade.usage:
                    self.judge_usage.append(JudgeUsage(case.id, grade.trial, grade.usage, grade.cached))

    def _by_number(
        self, case: Case, graded: list[GradedTrial]
    ) -> tuple[tuple[TrialFigures | None, ...], list[_TrialGrades]]:
        """One case's trials and their grades, each indexed by the trial's number."""
        length = graded[-1].trial.trial + 1
        trials: list[TrialFigures | None] = [None] * length
        grades: list[_TrialGrades] = [{}] * length
        for trial, own in graded:
            by_key = {(grade.skill, grade.grader, grade.turn): grade for grade in own}
            if len(by_key) != len(own):
                raise ValueError("the grades do not add up to the plan: a planned grade was given twice")
            if trial.status != "unreached":
                trials[trial.trial], grades[trial.trial] = self._figures.of_trial(case.id, trial), by_key
        return tuple(trials), grades

    def _row(
        self, case: Case, skill: Skill, planned_grades: list[PlannedGrade], grades: list[_TrialGrades]
    ) -> LedgerRow:
        deciding = tuple([place for place, planned in enumerate(planned_grades) if skill.decides(planned.grader)])
        deciding = self._shared(deciding)
        by_trial = tuple([tuple([self._grade(planned, of_trial) for planned in planned_grades]) for of_trial in grades])
        due, by_trial = self._shared(tuple(planned_grades)), self._shared(by_trial)
        row = LedgerRow(case, due, deciding, self.trials[case.id], by_trial, min(self.planned, len(grades)))
        if deciding:
            outcomes = shared(tuple([row.skill_outcome(number, skill.threshold) for number in range(len(grades))]))
            row.outcomes, row.outcomes_with_extra = outcomes[: self.planned], outcomes
            row.tally = Tally.of(row.outcomes)
        return row

    def _grade(self, planned: PlannedGrade, grades: _TrialGrades) -> GradeFigures | None:
        grade = grades.get((planned.skill, planned.name, planned.turn))
        if grade is None or grade.status not in ("passed", "failed"):
            return None
        if self.is_distrusted and self.is_distrusted(planned.grader):
            return None
        return self._figures.of_grade(grade, planned)


def _does_not_apply(planned: PlannedGrade, grades: list[_TrialGrades]) -> bool:
    """Whether the grader said so of the case, and graded none of its trials. Otherwise such a trial is ungraded."""
    found = [grade.status for each in grades if (grade := each.get((planned.skill, planned.name, planned.turn)))]
    return set(found) == {"not_applicable"}
