"""How the trials did under each of a skill's graders. These figures have no gate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from eval_assets.metrics.agreement import corrected
from eval_assets.metrics.builtin.score import label_counts
from eval_assets.metrics.metric import (
    ComparedFigure,
    SkillMetric,
)
from eval_assets.metrics.rates import (
    case_mean,
    pass_rate,
)
from eval_assets.model.outcomes import CRASHED, Tally
from eval_assets.model.scorecard import (
    GraderScore,
    Measure,
    SkillScore,
    Validation,
)

if TYPE_CHECKING:
    from eval_assets.metrics.scored import ScoredSkill


_MOST_TRUSTED_FIRST = ("validated", "not_validated", "failed")


class GraderScoresMetric(SkillMetric):
    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        return {"graders": {name: _grader_score(skill, name) for name in skill.graders}}

    def compared(self, score: SkillScore) -> Iterator[ComparedFigure]:
        for name, grader in score.graders.items():
            measures = {"pass rate": grader.pass_rate, "mean": grader.mean} if len(score.graders) > 1 else {}
            if labels := grader.labels:
                measures |= {"precision": labels.precision, "recall": labels.recall, "f1": labels.f1}
            if grader.corrected:
                measures["corrected pass rate"] = grader.corrected
            for what, measure in measures.items():
                yield ComparedFigure(f"{name} {what}", measure, higher_is_better=True)


def _grader_score(skill: ScoredSkill, name: str) -> GraderScore:
    grader = skill.graders[name]
    validations = [skill.validation_of(each) for each in skill.graders_named[name].values()]
    validation = max(filter(None, validations), key=lambda each: _MOST_TRUSTED_FIRST.index(each.status), default=None)
    is_correctable = grader.judge_errors_are_correctable and all(each == validation for each in validations)
    cases, means = _tallies_and_mean_scores(skill, name)
    total = Tally.total(cases)
    return GraderScore(
        type=grader.type,
        gating=grader.gates,
        passed=total.passed,
        failed=total.failed_or_crashed,
        ungraded=total.ungraded,
        pass_rate=pass_rate(cases).measure,
        mean=case_mean((mean, 0.0, 1.0) for mean in means).measure,
        labels=label_counts(skill, name, False).scores(grader.has_confusion_matrix) if grader.average else None,
        validation=validation,
        corrected=_corrected_pass_rate(skill, name, cases, validation) if validation and is_correctable else None,
    )


def _tallies_and_mean_scores(skill: ScoredSkill, name: str) -> tuple[list[Tally], list[float | None]]:
    """For each case, its tally under one grader and the mean score of its measured trials. A crash scores 0."""
    tallies, means = [], []
    for row in skill.rows_by_grader[name]:
        outcomes, total = [], 0.0
        for place in row.places_of(name):
            for trial in range(row.planned):
                outcomes.append(outcome := row.grade_outcome(trial, place))
                if outcome is not CRASHED:
                    total += row.score(trial, place) or 0.0
        tallies.append(tally := Tally.of(tuple(outcomes)))
        means.append(total / measured if (measured := tally.measured) else None)
    return tallies, means


def _judged_tallies(skill: ScoredSkill, name: str) -> Iterator[Tally]:
    """For each case, the tally of those grades under one grader for which the judge was asked."""
    for row in skill.rows_by_grader[name]:
        judged = (
            row.grade_outcome(trial, place)
            for place in row.places_of(name)
            for trial in range(row.planned)
            if (grade := row.grades[trial][place]) and grade.asked_judge
        )
        tally = Tally.of(tuple(judged))
        yield Tally(tally.passed, tally.failed)


def _corrected_pass_rate(
    skill: ScoredSkill, name: str, cases: Sequence[Tally], validation: Validation
) -> Measure | None:
    """Only the judge's verdicts are corrected. A crash stays as it is, and so does an abstention."""
    if validation.sensitivity.value is None or validation.specificity.value is None:
        return None
    judged = list(_judged_tallies(skill, name))
    found = corrected(pass_rate(judged).measure, validation.sensitivity, validation.specificity)
    pairs = [(case, seen) for case, seen in zip(cases, judged, strict=True) if case.measured]
    raw = pass_rate(cases).measure
    if found.value is None or found.low is None or found.high is None:
        return found
    if raw.value is None or raw.low is None or raw.high is None:
        return raw
    share = fmean(seen.measured / case.measured for case, seen in pairs)
    if share == 1:
        return found
    passed_in_code = fmean((case.passed - seen.passed) / case.measured for case, seen in pairs)
    value, low, high = (min(1.0, passed_in_code + share * each) for each in (found.value, found.low, found.high))
    # The shares come from a sample too, so the interval reaches at least as far as that of the raw rate.
    low, high = min(low, value - (raw.value - raw.low)), max(high, value + (raw.high - raw.value))
    return Measure(value=value, n=raw.n, low=max(0.0, low), high=min(1.0, high))
