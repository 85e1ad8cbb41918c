"""What the ledger keeps of a trial and of a grade. Their texts are left out, so that a large run fits in memory."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from eval_assets.graders import CHECKS, PlannedGrade
from eval_assets.model import Grade, GradeStatus, Trial, TrialStatus, Usage, as_text

_MOST_SHARED = 4096


@dataclass(slots=True)
class TrialFigures:
    """Each field is that of `Trial`."""

    case_id: str
    trial: int
    status: TrialStatus
    latency: float | None
    first_token: float | None
    waited: float
    usage: Usage
    usual_usd: float | None
    spent_usd: float | None
    cached: bool
    batched: bool
    confidence: float | None


@dataclass(frozen=True, slots=True, eq=False)
class GradeFigures:
    """The first four fields are those of `Grade`. Grades that agree in every field share one object."""

    status: GradeStatus
    score: float | None
    confidence: float | None
    counts: dict[str, tuple[int, int, int]] | None
    confusion_cell: tuple[str, str] | None
    """The expected label and the given one, where a confusion matrix may need them."""
    asked_judge: bool


class JudgeUsage(NamedTuple):
    """What one grade by the judge consumed."""

    case_id: str
    trial: int
    usage: Usage
    cached: bool


class FigureMaker:
    """Makes the figures of one run. Most of a run's values occur many times, and are then held once."""

    def __init__(self) -> None:
        self._shared_usage = lru_cache(_MOST_SHARED)(lambda usage: usage)
        self._shared_grade = lru_cache(_MOST_SHARED, typed=True)(_grade_figures)

    def of_trial(self, case_id: str, trial: Trial) -> TrialFigures:
        """`case_id` is the case's own text, so that the trial's copy of it need not be kept."""
        return TrialFigures(
            case_id=case_id,
            trial=trial.trial,
            status=trial.status,
            latency=trial.latency,
            first_token=trial.first_token,
            waited=trial.waited,
            usage=self._shared_usage(trial.usage),
            usual_usd=trial.usual_usd,
            spent_usd=trial.spent_usd,
            cached=trial.cached,
            batched=trial.batched,
            confidence=trial.confidence,
        )

    def of_grade(self, grade: Grade, planned: PlannedGrade) -> GradeFigures:
        counts = None if grade.counts is None else tuple(grade.counts.items())
        # The checks of several cases are counted together if they have one name, whatever their types.
        may_be_in_a_matrix = planned.grader.has_confusion_matrix or planned.skill == CHECKS
        cell = (as_text(grade.expected), as_text(grade.actual)) if may_be_in_a_matrix else None
        return self._shared_grade(grade.status, grade.score, grade.confidence, counts, cell, grade.usage is not None)


def _grade_figures(
    status: GradeStatus,
    score: float | None,
    confidence: float | None,
    counts: tuple[tuple[str, tuple[int, int, int]], ...] | None,
    confusion_cell: tuple[str, str] | None,
    asked_judge: bool,
) -> GradeFigures:
    return GradeFigures(
        status, score, confidence, None if counts is None else dict(counts), confusion_cell, asked_judge
    )
