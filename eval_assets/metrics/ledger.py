"""Sets a run's trials and grades against its plan, so that whatever is missing has a place and a name."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from eval_assets.graders import Grader, PlannedGrade
from eval_assets.metrics.rates import EPSILON
from eval_assets.metrics.rules import Rules, Skill
from eval_assets.model import Case, Grade, Results, Trial


@dataclass(slots=True)
class Row:
    """One case in one skill."""

    case: Case
    planned_grades: tuple[PlannedGrade, ...]
    deciding: tuple[int, ...]
    """The places of the slots that have a part in the skill's score. With none, the case is not applicable."""
    trials: list[Trial | None]
    """By number, extra trials too; None is unreached."""
    grades: tuple[tuple[Grade | None, ...], ...]
    """By trial, then by slot; None is ungraded."""
    letters: str = ""
    """The outcomes of the planned trials."""
    extra: str = ""

    def score_range(self, number: int) -> tuple[float, float]:
        """A trial's weighted score with what is unmeasured at 0, then at 1."""
        trial = self.trials[number]
        if trial is None or trial.status == "crashed":
            return 0.0, float(trial is None)
        weights = [self.planned_grades[place].grader.weight for place in self.deciding]
        weights = weights if any(weights) else [1.0] * len(weights)
        scores = [score_of(self.grades[number][place]) for place in self.deciding]
        known = math.fsum(weight * score for weight, score in zip(weights, scores, strict=True) if score is not None)
        unknown = math.fsum(weight for weight, score in zip(weights, scores, strict=True) if score is None)
        return known / math.fsum(weights), (known + unknown) / math.fsum(weights)

    def letter_of(self, number: int, place: int) -> str:
        """A trial's outcome in one slot."""
        trial, grade = self.trials[number], self.grades[number][place]
        if trial is None:
            return "n"
        return "c" if trial.status == "crashed" else "u" if grade is None else grade.status[0]

    def uncounted_letter(self, number: int) -> str:
        """A completed trial's outcome in the gating graders that give no label counts: `p`, `f` or `u`.

        It is `p` for a trial that passed the skill, since the skill's `threshold` may excuse one grader.
        """
        letter = (self.letters + self.extra)[number : number + 1]
        if letter == "p":
            return "p"
        others = {
            self.letter_of(number, place) for place in self.deciding if not self.planned_grades[place].grader.average
        }
        return "f" if "f" in others and letter == "f" else "u" if others & {"f", "u"} else "p"


def score_of(grade: Grade | None) -> float | None:
    if grade is None:
        return None
    return float(grade.status == "passed") if grade.score is None else grade.score


@contextmanager
def _without_collection() -> Iterator[None]:
    """Rows hold no cycles, and looking for some among millions of new objects takes longer than making them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Ledger:
    """The grades of a grader that `distrusts` names are left ungraded."""

    @_without_collection()
    def __init__(self, results: Results, rules: Rules, distrusts: Callable[[Grader], bool] | None = None) -> None:
        self.planned = results.run.trials
        self.distrusts = distrusts
        self.cases = results.cases
        self.trials = _trials_by_case(results)
        self.failure_stratum = {case.id for case in self.cases if case.stratum == "failure"}
        self.failure_stratum.update(
            case.id for case in self.cases if case.variant and case.variant.of in self.failure_stratum
        )
        self.core = [case for case in self.cases if self.is_core(case)]
        """The cases that floors rest on: originals outside the failure stratum."""
        self.rows: dict[str, list[Row]] = {name: [] for name in rules.scored}
        grades = {(each.case_id, each.trial, each.skill, each.grader, each.turn): each for each in results.grades}
        if len(grades) != len(results.grades):
            raise ValueError("the grades do not add up to the plan: a slot has two")
        for key in [key for key, grade in grades.items() if grade.status == "ungraded"]:
            del grades[key]
        self._shared: dict[tuple[int, ...], tuple[int, ...]] = {}
        for case in self.cases:
            by_skill: dict[str, list[PlannedGrade]] = {}
            for planned_grade in rules.plan.planned_grades(case):
                by_skill.setdefault(planned_grade.skill, []).append(planned_grade)
            for name, planned_grades in by_skill.items():
                self.rows[name].append(self._row(case, rules.scored[name], planned_grades, grades))

    def is_core(self, case: Case) -> bool:
        return case.variant is None and case.stratum != "failure"

    def planned_trials(self, cases: Sequence[Case]) -> list[Trial | None]:
        return [trial for case in cases for trial in self.trials[case.id][: self.planned]]

    def _row(
        self,
        case: Case,
        skill: Skill,
        planned_grades: list[PlannedGrade],
        grades: dict[tuple[str, int, str, str, int], Grade],
    ) -> Row:
        trials = self.trials[case.id]
        deciding = tuple(
            [place for place, planned_grade in enumerate(planned_grades) if skill.decides(planned_grade.grader)]
        )
        distrusts = self.distrusts
        by_trial = [
            tuple(
                [
                    grades.get((case.id, number, planned_grade.skill, planned_grade.name, planned_grade.turn))
                    if trial and not (distrusts and distrusts(planned_grade.grader))
                    else None
                    for planned_grade in planned_grades
                ]
            )
            for number, trial in enumerate(trials)
        ]
        row = Row(case, tuple(planned_grades), self._shared.setdefault(deciding, deciding), trials, tuple(by_trial))
        if deciding:
            letters = "".join([_letter(row, number, skill.threshold) for number in range(len(trials))])
            row.letters, row.extra = letters[: self.planned], letters[self.planned :]
        return row


def _letter(row: Row, number: int, threshold: float | None) -> str:
    trial = row.trials[number]
    if trial is None:
        return "n"
    if trial.status == "crashed":
        return "c"
    if threshold is not None:
        least, most = row.score_range(number)
        return "p" if least >= threshold - EPSILON else "f" if most < threshold - EPSILON else "u"
    letter = "p"
    for place in row.deciding:
        grade = row.grades[number][place]
        if grade is None:
            letter = "u"
        elif grade.status == "failed":
            return "f"
    return letter


def _trials_by_case(results: Results) -> dict[str, list[Trial | None]]:
    """Raises ValueError, a fault of the harness, unless each row has a place of its own in the plan."""
    by_case: dict[str, list[Trial | None]] = {case.id: [None] * results.run.trials for case in results.cases}
    if len(by_case) != len(results.cases):
        raise ValueError("the plan holds two cases with one id")
    if len({(trial.case_id, trial.trial) for trial in results.trials}) != len(results.trials):
        raise ValueError("the trials do not add up to the plan: one has two rows")
    for trial in results.trials:
        trials = by_case.get(trial.case_id)
        if trials is None or trial.trial < 0:
            raise ValueError(f"the trials do not add up to the plan: it has no trial {trial.trial} of {trial.case_id}")
        trials.extend([None] * (trial.trial + 1 - len(trials)))
        if trial.status != "unreached":
            trials[trial.trial] = trial
    return by_case
