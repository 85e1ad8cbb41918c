"""The weighted mean of the skills' scores, less a penalty for crashes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeFloat

from eval_assets.metrics.builtin.crash_rate import crash_rate
from eval_assets.metrics.builtin.score import fail_if_a_grader_never_passed, skill_score
from eval_assets.metrics.gates import cases_not_passing, downgrade_if_judge_failed, rests_on_failed_judge
from eval_assets.metrics.metric import (
    SummaryRow,
)
from eval_assets.metrics.one_figure import OneFigureRunMetric
from eval_assets.metrics.rates import (
    Figure,
    undefined,
    weighted_mean,
)
from eval_assets.model.scorecard import (
    Gate,
    Measure,
    Scorecard,
)
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    from eval_assets.metrics.ledger import LedgerRow
    from eval_assets.metrics.rules import Rules
    from eval_assets.metrics.scored import ScoredRun, ScoredSkill


class WeightedScoreOptions(Spec):
    crash_multiplier: NonNegativeFloat = 1.0
    """How much crashes lower the weighted score, which is multiplied by (1 - this × the crash rate)."""
    min_score: Share | None = None
    """The floor on the weighted score."""


class WeightedScoreMetric(OneFigureRunMetric):
    name = "weighted_score"
    options = WeightedScoreOptions
    gate_option = "min_score"
    higher_is_better = True
    depends_on_answers = True

    def figure(self, run: ScoredRun) -> Figure:
        """A skill without a score is not dropped, since that would hand its weight to the others."""
        skills, crashes = _weighted_skills(run), crash_rate(run)
        if not skills:
            return undefined("no skill has a weight")
        n = len({row.case.id for skill in skills for row in skill.rows if row.tally.measured})
        mean = weighted_mean([(skill.spec.weight, skill_score(skill)) for skill in skills], n)
        if unscored := [skill.name for skill in skills if skill_score(skill).measure.value is None]:
            measure = Measure(n=n, why=f"there is no score for {', '.join(unscored)}")
        else:
            kept = 1 - _penalty(run, crashes.measure.value)
            ends = {end: getattr(mean.measure, end) * kept for end in ("value", "low", "high")}
            measure = mean.measure.model_copy(update=ends)
        least = mean.least * (1 - _penalty(run, crashes.most))
        most = mean.most * (1 - _penalty(run, crashes.least))
        return Figure(measure, least, most, mean.defined)

    def measure(self, run: ScoredRun) -> dict[str, Any]:
        return super().measure(run) | {"crash_penalty": _penalty(run, crash_rate(run).measure.value)}

    def stored(self, card: Scorecard) -> Measure:
        return card.weighted_score

    def rows_under_floor(self, run: ScoredRun) -> list[LedgerRow]:
        return [row for skill in _weighted_skills(run) for row in skill.rows]

    def cases_against(self, run: ScoredRun, limit: float) -> list[str]:
        return cases_not_passing(self.rows_under_floor(run))

    def gate(self, name: str, run: ScoredRun, key: str, limit: float) -> Gate:
        gate = super().gate(name, run, key, limit)
        if limit > 0:
            gate = fail_if_a_grader_never_passed(gate, _weighted_skills(run))
        return downgrade_if_judge_failed(gate, rests_on_failed_judge(self.rows_under_floor(run), run.ledger))

    def config_problems(self, rules: Rules, key: str, limit: float) -> Iterator[str]:
        if not any(spec.weight for spec in rules.skills.values()):
            yield "no skill has a weight. Give one a weight, or remove the gate."

    def summary_rows(self, card: Scorecard) -> Iterable[SummaryRow]:
        """It has no row among the metrics, because it is the last row of the table of skills."""
        return ()


def _weighted_skills(run: ScoredRun) -> list[ScoredSkill]:
    return [skill for skill in run.skills.values() if skill.spec.weight]


def _penalty(run: ScoredRun, crashes: float | None) -> float:
    multiplier: float = run.rules.gates.crash_multiplier
    return min(1.0, (crashes or 0.0) * multiplier)
