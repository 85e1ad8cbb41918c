"""Sets scorecards side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from eval_assets.metrics.metric import ComparedFigure, Unit
from eval_assets.metrics.rates import EPSILON
from eval_assets.metrics.registry import RUN_METRICS, SKILL_METRICS
from eval_assets.model.scorecard import Measure, Scorecard


@dataclass(frozen=True, kw_only=True, slots=True)
class ComparisonRow:
    """One metric in two runs, each on its own cases. The paired test is `regression`."""

    skill: str | None
    metric: str
    a: Measure
    b: Measure
    higher_is_better: bool
    unit: Unit

    @property
    def difference(self) -> float | None:
        """B less A, where both are known."""
        return None if self.a.value is None or self.b.value is None else self.b.value - self.a.value

    @property
    def better(self) -> Literal["a", "b", "tie"] | None:
        """Which run has the better value. This does not say whether the difference is more than chance."""
        if self.difference is None:
            return None
        return (
            "tie" if abs(self.difference) <= EPSILON else "b" if (self.difference > 0) == self.higher_is_better else "a"
        )


def compare(a: Scorecard, b: Scorecard) -> list[ComparisonRow]:
    """A row for every metric that either run measured."""
    in_a, in_b = figures_of(a), figures_of(b)
    absent = Measure(why="the run does not have it")
    rows = [
        ComparisonRow(
            skill=skill,
            metric=name,
            a=in_a[skill, name].measure if (skill, name) in in_a else absent,
            b=in_b[skill, name].measure if (skill, name) in in_b else absent,
            higher_is_better=figure.higher_is_better,
            unit=figure.unit,
        )
        for (skill, name), figure in (in_a | in_b).items()
    ]
    return [row for row in rows if row.a.value is not None or row.b.value is not None]


def win_rates(values: Sequence[float]) -> list[float]:
    """For each of two or more values, the share of the others that it beats, with a tie as half."""
    wins = [sum(0.5 if abs(one - other) <= EPSILON else one > other for other in values) - 0.5 for one in values]
    return [count / (len(values) - 1) for count in wins]


def mean_win_rates(scorecards: Sequence[Scorecard]) -> list[Measure]:
    """For each run, the mean of its win rates on the skills' scores. `n` counts the skills that all runs measured."""
    if len(scorecards) < 2:
        return [Measure(why="there is no other run to beat") for _ in scorecards]
    by_skill = []
    for name, first in scorecards[0].skills.items():
        skills = [each.skills[name] for each in scorecards if name in each.skills]
        values = [skill.score.value for skill in skills if skill.metric == first.metric]
        if len(known := [value for value in values if value is not None]) == len(scorecards):
            by_skill.append(win_rates(known))
    if not by_skill:
        return [Measure(why="no skill has a score in every run") for _ in scorecards]
    return [Measure(value=sum(rates) / len(rates), n=len(rates)) for rates in zip(*by_skill, strict=True)]


def figures_of(card: Scorecard) -> dict[tuple[str | None, str], ComparedFigure]:
    """By skill and name. The figures of the whole run have no skill."""
    found: dict[tuple[str | None, str], ComparedFigure] = {
        (None, figure.name): figure for metric in RUN_METRICS for figure in metric.compared(card)
    }
    for skill, score in card.skills.items():
        found |= {(skill, figure.name): figure for metric in SKILL_METRICS for figure in metric.compared(score)}
    return found
