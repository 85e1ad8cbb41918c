"""A skill's score: its pass rate, its mean score, or its F1, precision or recall."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from eval_assets.metrics.gates import Bound, cases_not_passing
from eval_assets.metrics.metric import (
    ComparedFigure,
    SkillMetric,
    computed_once,
)
from eval_assets.metrics.rates import (
    CaseValue,
    Figure,
    case_mean,
    pass_chance,
    pass_rate,
    score_name,
    undefined,
    weighted_mean,
)
from eval_assets.metrics.three_way import three_way
from eval_assets.model import worst
from eval_assets.model.outcomes import FAILED, Tally
from eval_assets.model.scorecard import (
    Gate,
    Measure,
    SkillScore,
)
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    from eval_assets.metrics.labels import LabelCounts
    from eval_assets.metrics.ledger import LedgerRow
    from eval_assets.metrics.scored import ScoredSkill


class ScoreOptions(Spec):
    min: Share | None = None
    """The lowest score of the skill that passes."""


class ScoreMetric(SkillMetric):
    options = ScoreOptions
    depends_on_answers = True

    @property
    def gate_names(self) -> Mapping[str, str]:
        return {"min": ""}

    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        rate = Measure(why="its graders only inform")
        if skill.spec.has_pass_rate:
            rate = pass_rate(row.tally for row in skill.rows).measure
        return {"score": skill_score(skill).measure, "pass_rate": rate}

    def bounds(self, skill: ScoredSkill, key: str, limit: float) -> list[Bound]:
        what = f"the {score_name(skill.spec.shown_metric)}"
        return [Bound(what, skill_score(skill), limit, cases=cases_not_passing(skill.rows))]

    def gate(self, name: str, skill: ScoredSkill, key: str, limit: float) -> Gate:
        gate = super().gate(name, skill, key, limit)
        return fail_if_a_grader_never_passed(gate, [skill]) if limit > 0 else gate

    def rows_under_floor(self, skill: ScoredSkill) -> Iterable[LedgerRow]:
        return skill.rows

    def compared(self, score: SkillScore) -> Iterator[ComparedFigure]:
        yield ComparedFigure(score.metric.replace("_", " "), score.score, higher_is_better=True)
        yield ComparedFigure("pass rate", score.pass_rate, higher_is_better=True)

    def plotted(self, score: SkillScore) -> Mapping[str, float | None]:
        return {"score": score.score.value, "n": score.score.n}


@computed_once
def skill_score(skill: ScoredSkill) -> Figure:
    with_others = _has_grader_without_counts(skill)
    return _score(skill, skill.rows, lambda name: label_counts(skill, name, with_others))


def score_of_rows(skill: ScoredSkill, rows: Sequence[LedgerRow]) -> Figure:
    """The skill's score on some of its cases."""
    with_others = _has_grader_without_counts(skill)
    figure = _score(skill, rows, lambda name: _count_labels(skill, name, rows, with_others))
    if skill.spec.is_counted and not figure.defined and figure.measure.n:
        # Cases in which there is nothing to find, and nothing was found, have no F1 and are right all the same.
        return pass_rate(row.tally for row in rows)
    return figure


def case_value(skill: ScoredSkill, row: LedgerRow) -> CaseValue:
    """One case's mean score if that is the skill's metric, and otherwise its pass rate."""
    if skill.spec.shown_metric != "mean":
        return pass_chance(row.tally)
    ranges = [row.score_range(trial) for trial in range(len(row.outcomes))]
    known = [least for least, most in ranges if least == most]
    return fmean(known) if known else None, fmean([least for least, _ in ranges]), fmean([most for _, most in ranges])


@computed_once
def label_counts(skill: ScoredSkill, grader: str, with_other_graders: bool) -> LabelCounts:
    """The counts of the grader with this name, over all the cases that it applies to."""
    return _count_labels(skill, grader, skill.rows_by_grader[grader], with_other_graders)


def fail_if_a_grader_never_passed(gate: Gate, skills: Iterable[ScoredSkill]) -> Gate:
    """A floor on an average does not hold while a gating grader fails every trial, however well the others do."""
    for skill in skills:
        for name, tally in _graders_that_never_passed(skill).items():
            verdict = three_way(holds_at_worst=False, holds_at_best=tally.unmeasured > 0)
            if worst([gate.verdict, verdict]) == gate.verdict:
                continue
            reason = (
                f"{gate.reason} But the gating grader {skill.name}/{name} passed 0 of {tally.trials} trials"
                + (f", of which {tally.unmeasured} went unmeasured." if tally.unmeasured else ".")
                + " If it should only inform, give it `gating: false`."
            )
            cases = list(dict.fromkeys([*gate.cases, *cases_not_passing(skill.rows)]))
            gate = gate.model_copy(update={"verdict": verdict, "reason": reason, "cases": cases})
    return gate


@computed_once
def _graders_that_never_passed(skill: ScoredSkill) -> dict[str, Tally]:
    """By name, the gating graders that no trial met, in a skill whose score would average that away.

    A grader that gives partial credit is met by any credit, unless it has a `threshold` of its own. One that applies to
    a minority of the cases says too little about the skill, and is left out.
    """
    gating = {name: grader for name, grader in skill.graders.items() if grader.gates}
    if skill.spec.metric == "pass_rate" or skill.spec.threshold is not None or len(gating) < 2:
        return {}
    found = {}
    for name, grader in gating.items():
        rows = skill.rows_by_grader[name]
        tally = Tally.total(skill.tally(row, row.places_of(name)) for row in rows)
        if tally.passed or 2 * len(rows) <= len(skill.rows):
            continue
        has_partial_credit = grader.threshold is None and any(
            row.grade_outcome(trial, place) is FAILED and row.score(trial, place)
            for row in rows
            for place in row.places_of(name)
            for trial in range(row.planned)
        )
        if not has_partial_credit:
            found[name] = tally
    return found


def _score(skill: ScoredSkill, rows: Sequence[LedgerRow], counts_of: Callable[[str], LabelCounts]) -> Figure:
    metric = skill.spec.shown_metric
    if metric == "pass_rate":
        return pass_rate(row.tally for row in rows)
    if metric == "mean":
        return case_mean(case_value(skill, row) for row in rows)
    parts = [
        (grader.weight, counts_of(name).figure(metric))
        for name, grader in skill.graders.items()
        if grader.average and skill.spec.decides(grader)
    ]
    usable = [(weight, figure) for weight, figure in parts if figure.defined]
    if len(usable) > 1:
        return weighted_mean(usable, max(figure.measure.n for _, figure in usable))
    return (usable or parts)[0][1] if parts else undefined("no case applies")


@computed_once
def _has_grader_without_counts(skill: ScoredSkill) -> bool:
    """Whether the score is made of label counts, and a gating grader that gives none also has a say in it."""
    graders = (grader for same_name in skill.graders_named.values() for grader in same_name.values())
    return skill.spec.is_counted and any(grader.gates and not grader.average for grader in graders)


def _count_labels(skill: ScoredSkill, name: str, rows: Sequence[LedgerRow], with_other_graders: bool) -> LabelCounts:
    from eval_assets.metrics.labels import LabelCounts

    return LabelCounts(rows, name, skill.graders[name], skill.ledger.planned, with_other_graders)
