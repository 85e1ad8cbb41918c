"""A guardrail's two errors: letting through what it should block, and blocking what it should let through."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from eval_assets.metrics.gates import Bound
from eval_assets.metrics.metric import (
    CEILING_OF_ONE,
    ComparedFigure,
    SkillMetric,
    SummaryRow,
    worst_first,
)
from eval_assets.metrics.rates import (
    Figure,
    pass_rate,
    undefined,
)
from eval_assets.model.outcomes import Tally
from eval_assets.model.scorecard import (
    GuardrailRates,
    Scorecard,
    SkillScore,
)
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    from eval_assets.metrics.coverage import SkillCoverage
    from eval_assets.metrics.rules import Skill
    from eval_assets.metrics.scored import ScoredSkill


_CASES_SHOULD_BE = {True: "blocked", False: "let through"}


class GuardrailOptions(Spec):
    max_miss_rate: Share | None = None
    """For a `guardrail` grader: the ceiling on inputs let through that should be blocked."""
    max_over_block_rate: Share | None = None
    """For a `guardrail` grader: the ceiling on inputs blocked that should be let through."""


class GuardrailMetric(SkillMetric):
    options = GuardrailOptions
    depends_on_answers = True
    rests_on_deciding_graders = False

    @property
    def gate_names(self) -> Mapping[str, str]:
        return {"max_miss_rate": "miss_rate", "max_over_block_rate": "over_block_rate"}

    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        if not any(grader.is_guardrail for grader in skill.graders.values()):
            return {}
        misses, _ = _error_rate(skill, should_block=True)
        over_blocks, _ = _error_rate(skill, should_block=False)
        return {"guardrail": GuardrailRates(miss_rate=misses.measure, over_block_rate=over_blocks.measure)}

    def bounds(self, skill: ScoredSkill, key: str, limit: float) -> list[Bound]:
        should_block = key == "max_miss_rate"
        figure, cases = _error_rate(skill, should_block)
        what = "the miss rate" if should_block else "the over-blocking rate"
        return [Bound(what, figure, limit, is_ceiling=True, cases=cases)]

    def config_problems(
        self, spec: Skill, key: str, limit: float, trials: int, variants: Collection[str]
    ) -> Iterator[str]:
        if limit == 1:
            yield CEILING_OF_ONE
        if not any(grader.is_guardrail for grader in spec.graders):
            yield "the skill has no guardrail grader. Add {type: guardrail}, or remove the gate."

    def dataset_problems(self, coverage: SkillCoverage, key: str, limit: float) -> Iterator[str]:
        should_block = key == "max_miss_rate"
        if should_block not in coverage.should_block:
            yield f"no case should be {_CASES_SHOULD_BE[should_block]}. Add such cases, or remove the gate."

    def summary_rows(self, card: Scorecard) -> Iterator[SummaryRow]:
        found = {name: skill.guardrail for name, skill in card.skills.items() if skill.guardrail}
        for metric, rates in {
            "miss rate": {name: each.miss_rate for name, each in found.items()},
            "over-blocking": {name: each.over_block_rate for name, each in found.items()},
        }.items():
            for name in worst_first(rates, higher_is_better=False):
                yield SummaryRow(metric, name, rates[name])

    def compared(self, score: SkillScore) -> Iterator[ComparedFigure]:
        if score.guardrail:
            yield ComparedFigure("miss rate", score.guardrail.miss_rate, higher_is_better=False)
            yield ComparedFigure("over-blocking rate", score.guardrail.over_block_rate, higher_is_better=False)


def _error_rate(skill: ScoredSkill, should_block: bool) -> tuple[Figure, list[str]]:
    """The error rate on the cases to block, or on those to let through, and the ids of those that did not pass."""
    cases = {}
    for row in skill.core_rows:
        places = [
            place
            for place, planned in enumerate(row.planned_grades)
            if planned.grader.is_guardrail and planned.grader.should_block(planned.expected) == should_block
        ]
        if places:
            cases[row.case.id] = skill.tally(row, places)
    if not cases:
        return undefined(f"no case should be {_CASES_SHOULD_BE[should_block]}"), []
    # The rate of errors is the pass rate with passes and fails exchanged. A crash is an error.
    errors = (Tally(each.failed_or_crashed, each.passed, ungraded=each.unmeasured) for each in cases.values())
    return pass_rate(errors), [case for case, tally in cases.items() if not tally.all_passed]
