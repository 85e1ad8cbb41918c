"""The bases for the usual kind of metric: one figure, with one option that sets a gate on it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from eval_assets.metrics.gates import Bound
from eval_assets.metrics.metric import (
    CEILING_OF_ONE,
    WRITE_IN_UNIT,
    ComparedFigure,
    Metric,
    RunMetric,
    SkillMetric,
    SummaryRow,
    Unit,
    worst_first,
)
from eval_assets.metrics.rates import Figure
from eval_assets.model.scorecard import Measure, Scorecard, SkillScore
from eval_assets.support.table import Cell

if TYPE_CHECKING:
    from eval_assets.metrics.rules import Rules, Skill
    from eval_assets.metrics.scored import ScoredRun, ScoredSkill

_NOT_IN_SCORECARD = Measure(why="the run was scored before this metric existed")


class OneFigureMetric(Metric):
    """The attributes that a subclass sets, besides `options` and `depends_on_answers`."""

    name: str
    """Its key in the scorecard and the name of its gate, such as `crash_rate`. Reports write it with spaces."""
    gate_option: str
    """The key of `options` that sets the gate, such as `max_crash_rate`."""
    higher_is_better: bool
    """If so the gate is a floor, and otherwise it is a ceiling."""
    unit: Unit = "share"
    denominator = "case"
    """What the figure's `n` counts."""

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @property
    def subject(self) -> str:
        """How the gate's reason names the figure, which it follows with "is 0.3 on 30 cases"."""
        return f"the {self.title}"

    @property
    def gate_names(self) -> Mapping[str, str]:
        return {self.gate_option: self.name}

    def _bound(self, figure: Figure, limit: float, cases: Sequence[str]) -> Bound:
        return Bound(self.subject, figure, limit, not self.higher_is_better, cases, self.denominator)

    def _limit_problems(self, limit: float) -> Iterator[str]:
        if self.unit == "share" and not self.higher_is_better and limit == 1:
            yield CEILING_OF_ONE

    def _summary_row(self, of: str, measure: Measure) -> SummaryRow:
        if measure.value is None:
            return SummaryRow(self.title, of, measure, on_one_screen="listed as not measured")
        if self.unit == "share":
            return SummaryRow(self.title, of, measure)
        return SummaryRow(self.title, of, Cell(f"{WRITE_IN_UNIT[self.unit](measure.value)} n={measure.n:,}"))


class OneFigureRunMetric(OneFigureMetric, RunMetric):
    """One figure for the whole run, with a gate under `gates`."""

    @abstractmethod
    def figure(self, run: ScoredRun) -> Figure:
        """The value, and the least and the most that it can be once the unmeasured trials are measured."""

    def cases_against(self, run: ScoredRun, limit: float) -> Sequence[str]:
        """The ids of the cases that reports should list when the gate does not pass."""
        return ()

    def stored(self, card: Scorecard) -> Measure:
        return card.metrics.get(self.name, _NOT_IN_SCORECARD)

    def measure(self, run: ScoredRun) -> dict[str, Any]:
        return {self.name: self.figure(run).measure}

    def bounds(self, run: ScoredRun, key: str, limit: float) -> list[Bound]:
        return [self._bound(self.figure(run), limit, self.cases_against(run, limit))]

    def config_problems(self, rules: Rules, key: str, limit: float) -> Iterable[str]:
        return self._limit_problems(limit)

    def summary_rows(self, card: Scorecard) -> Iterable[SummaryRow]:
        return [self._summary_row("", self.stored(card))]

    def compared(self, card: Scorecard) -> Iterable[ComparedFigure]:
        return [ComparedFigure(self.title, self.stored(card), self.higher_is_better, self.unit)]

    def plotted(self, card: Scorecard) -> Mapping[str, float | None]:
        return {self.title: self.stored(card).value}


class OneFigureSkillMetric(OneFigureMetric, SkillMetric):
    """One figure for each skill, with a gate under the skill's `gate`."""

    @abstractmethod
    def figure(self, skill: ScoredSkill) -> Figure:
        """The value, and the least and the most that it can be once the unmeasured trials are measured."""

    def cases_against(self, skill: ScoredSkill, limit: float) -> Sequence[str]:
        """The ids of the cases that reports should list when the gate does not pass."""
        return ()

    def stored(self, score: SkillScore) -> Measure:
        return score.metrics.get(self.name, _NOT_IN_SCORECARD)

    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        return {self.name: self.figure(skill).measure}

    def bounds(self, skill: ScoredSkill, key: str, limit: float) -> list[Bound]:
        return [self._bound(self.figure(skill), limit, self.cases_against(skill, limit))]

    def config_problems(
        self, spec: Skill, key: str, limit: float, trials: int, variants: Collection[str]
    ) -> Iterable[str]:
        return self._limit_problems(limit)

    def summary_rows(self, card: Scorecard) -> Iterable[SummaryRow]:
        """A row for each skill that has a value, or else one row that says why none has."""
        measures = {name: self.stored(score) for name, score in card.skills.items()}
        ranked = worst_first(measures, higher_is_better=self.higher_is_better)
        rows = [self._summary_row(name, measures[name]) for name in ranked if measures[name].value is not None]
        return rows or [self._summary_row("", next(iter(measures.values()), Measure()))]

    def compared(self, score: SkillScore) -> Iterable[ComparedFigure]:
        return [ComparedFigure(self.title, self.stored(score), self.higher_is_better, self.unit)]

    def plotted(self, score: SkillScore) -> Mapping[str, float | None]:
        return {self.title: self.stored(score).value}
