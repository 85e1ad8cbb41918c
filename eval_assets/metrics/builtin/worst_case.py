"""Robustness and fairness: each case's worst result over the original and its variants of one family."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from eval_assets.metrics.builtin.score import case_value
from eval_assets.metrics.gates import cases_not_passing
from eval_assets.metrics.metric import (
    SummaryRow,
    computed_once,
)
from eval_assets.metrics.one_figure import OneFigureSkillMetric
from eval_assets.metrics.rates import (
    EPSILON,
    CaseValue,
    Figure,
    case_mean,
    undefined,
)
from eval_assets.model.scorecard import (
    Measure,
    Scorecard,
    SkillScore,
    WorstCase,
)
from eval_assets.support.spec import Share, Spec
from eval_assets.support.wording import count, some

if TYPE_CHECKING:
    from eval_assets.metrics.coverage import SkillCoverage
    from eval_assets.metrics.ledger import LedgerRow
    from eval_assets.metrics.rules import Skill
    from eval_assets.metrics.scored import ScoredSkill


class RobustnessOptions(Spec):
    min_robustness: Share | None = None
    """The floor on the score when each case counts with its worst robustness variant."""


class FairnessOptions(Spec):
    min_fairness: Share | None = None
    """The floor on the score when each case counts with its worst fairness variant."""


class WorstCaseMetric(OneFigureSkillMetric):
    """Its `name` is also the name of the family of variants, and of its field in `SkillScore`."""

    higher_is_better = True
    depends_on_answers = True

    @property
    def subject(self) -> str:
        return f"the worst case over {self.name} variants"

    def figure(self, skill: ScoredSkill) -> Figure:
        figure, _ = _worst_case(skill, self.name)
        return figure

    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        figure, broken_by = _worst_case(skill, self.name)
        return {self.name: WorstCase(score=figure.measure, broken_by=broken_by)}

    def stored(self, score: SkillScore) -> Measure:
        return self._field(score).score

    def cases_against(self, skill: ScoredSkill, limit: float) -> list[str]:
        _, broken_by = _worst_case(skill, self.name)
        broken = (case for cases in broken_by.values() for case in cases)
        return [*broken, *cases_not_passing(_reworded_rows(skill, self.name))]

    def rows_under_floor(self, skill: ScoredSkill) -> Iterable[LedgerRow]:
        return [*_reworded_rows(skill, self.name), *_variant_rows(skill, self.name)]

    def config_problems(
        self, spec: Skill, key: str, limit: float, trials: int, variants: Collection[str]
    ) -> Iterator[str]:
        if self.name not in variants:
            yield f"the tier runs no {self.name} variants. Set `variants: {{{self.name}: true}}`, or remove the gate."

    def dataset_problems(self, coverage: SkillCoverage, key: str, limit: float) -> Iterator[str]:
        if self.name not in coverage.variant_families:
            yield (
                f"no case of the skill has a {self.name} variant, since none has words to reword. "
                "Name the input's prose with `variants.fields`, or remove the gate."
            )

    def summary_rows(self, card: Scorecard) -> Iterable[SummaryRow]:
        for row in super().summary_rows(card):
            broken_by = self._field(card.skills[row.of]).broken_by if row.of else {}
            variants = [f"{variant} ({count(len(ids), 'case')})" for variant, ids in broken_by.items() if ids]
            yield row._replace(detail=f"broken by {some(variants)}" if variants else "")

    def _field(self, score: SkillScore) -> WorstCase:
        found: WorstCase = getattr(score, self.name)
        return found


class RobustnessMetric(WorstCaseMetric):
    name = "robustness"
    options = RobustnessOptions
    gate_option = "min_robustness"

    def summary_rows(self, card: Scorecard) -> Iterable[SummaryRow]:
        """Even the short report says why robustness was not measured."""
        return [row._replace(on_one_screen="shown") for row in super().summary_rows(card)]


class FairnessMetric(WorstCaseMetric):
    name = "fairness"
    options = FairnessOptions
    gate_option = "min_fairness"


def _variant_rows(skill: ScoredSkill, family: str) -> list[LedgerRow]:
    return [
        row
        for row in skill.all_rows
        if row.case.variant and row.case.variant.family == family and row.outcomes
        if row.case.id not in skill.ledger.set_apart
    ]


def _reworded_rows(skill: ScoredSkill, family: str) -> list[LedgerRow]:
    """The original cases that have a variant of the family. Any other would only dilute the figure."""
    reworded = {row.case.variant.of for row in _variant_rows(skill, family) if row.case.variant}
    return [row for row in skill.rows if row.case.id in reworded]


@computed_once
def _worst_case(skill: ScoredSkill, family: str) -> tuple[Figure, dict[str, list[str]]]:
    """The mean of the cases' worst results and, by a variant's name, the ids of the cases that did worse under it.

    A case has a value only once the original and all its variants are measured.
    """
    variants_of: dict[str, list[tuple[str, CaseValue]]] = {}
    for row in _variant_rows(skill, family):
        if variant := row.case.variant:
            variants_of.setdefault(variant.of, []).append((variant.name, case_value(skill, row)))
    if not variants_of:
        return undefined(f"no {family} variant was run"), {}
    cases: list[CaseValue] = []
    broken_by: dict[str, list[str]] = {}
    for row in _reworded_rows(skill, family):
        original, variants = case_value(skill, row), variants_of[row.case.id]
        values, leasts, mosts = zip(original, *(value for _, value in variants), strict=True)
        cases.append((None if None in values else min(values), min(leasts), min(mosts)))
        for name, (value, _, _) in variants:
            if value is not None and original[0] is not None and value < original[0] - EPSILON:
                broken_by.setdefault(name, []).append(row.case.id)
    return case_mean(cases), dict(sorted(broken_by.items()))
