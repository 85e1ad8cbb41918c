"""What a metric is: its options, its computation, its gates and its rows for the reports.

To add one, subclass `OneFigureRunMetric` or `OneFigureSkillMetric` from `one_figure` in a file of `builtin/`, and list
it in `registry`. A metric with several figures or gates subclasses `RunMetric` or `SkillMetric` itself.

Reports import the metrics to draw a stored scorecard, and must start quickly. So a metric's file imports the ledger and
the rules for type checking only, and numpy only where it is used.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeVar, cast

from eval_assets.metrics.gates import Bound, gate_from_bounds
from eval_assets.model.scorecard import Gate, Measure, Scorecard, SkillScore
from eval_assets.support.spec import Spec
from eval_assets.support.table import Cell, Table
from eval_assets.support.wording import dollars, number, seconds

if TYPE_CHECKING:
    from eval_assets.metrics.coverage import SkillCoverage
    from eval_assets.metrics.ledger import LedgerRow
    from eval_assets.metrics.rules import Rules, Skill
    from eval_assets.metrics.scored import ScoredRun, ScoredSkill

F = TypeVar("F", bound=Callable[..., Any])

Unit: TypeAlias = Literal["share", "number", "seconds", "usd", "tokens"]
"""A share runs from 0 to 1."""

WRITE_IN_UNIT: dict[Unit, Callable[[float], str]] = {
    "share": number,
    "number": number,
    "seconds": seconds,
    "usd": dollars,
    "tokens": "{:,.1f}".format,
}

CEILING_OF_ONE = "a ceiling of 1 is 100%, so this gate cannot fail. Write 0.01 for 1%, or remove the gate."


class SummaryRow(NamedTuple):
    """A row of the table of metrics in the terminal, Markdown, HTML and Dagster. It must hold no case text."""

    metric: str
    of: str
    """The skill or group that the figure is about. It is empty for the whole run."""
    figure: Cell | Measure
    detail: str = ""
    on_one_screen: Literal["shown", "listed as not measured", "hidden"] = "shown"
    """How the terminal's short report treats the row."""


class ComparedFigure(NamedTuple):
    """A figure that `compare` sets beside the same figure of another run."""

    name: str
    measure: Measure
    higher_is_better: bool
    unit: Unit = "share"


class Metric:
    """What the metrics of a skill and those of the whole run have in common."""

    options: type[Spec] | None = None
    """The keys that it adds to a skill's `gate`, or to `gates`. Each needs a default."""
    depends_on_answers = False
    """Whether a wrong answer can fail its gates. A run is inconclusive unless it has such a gate."""

    @property
    def gate_names(self) -> Mapping[str, str]:
        """By each option that sets a gate, that gate's name. A skill's gates have the skill's name in front."""
        return {}

    def summary_rows(self, card: Scorecard) -> Iterable[SummaryRow]:
        """Its rows for the table of metrics. Of rows with one name the worst comes first, as the terminal shows it."""
        return ()

    def detail_tables(self, card: Scorecard) -> Iterable[Table]:
        """Any further tables for the HTML report."""
        return ()


class SkillMetric(Metric, ABC):
    """A metric that each skill has. In its methods, `key` is the option that sets a gate and `limit` is its value."""

    needs_pass_rate = False
    """Whether its gates need trials that pass or fail, which graders that only inform do not give."""
    rests_on_deciding_graders = True
    """Whether its gates are inconclusive once the judge of any of the skill's deciding graders fails validation."""

    @abstractmethod
    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        """Its values for the scorecard. A name that is not a field of `SkillScore` goes under `metrics`."""

    @abstractmethod
    def compared(self, score: SkillScore) -> Iterable[ComparedFigure]:
        """Its figures for `compare`."""

    def plotted(self, score: SkillScore) -> Mapping[str, float | None]:
        """By name, the numbers that Dagster plots over time."""
        return {}

    def bounds(self, skill: ScoredSkill, key: str, limit: Any) -> list[Bound]:
        """The bounds that make up one gate. A metric that has gates must give at least one."""
        return []

    def gate(self, name: str, skill: ScoredSkill, key: str, limit: Any) -> Gate:
        return gate_from_bounds(name, self.bounds(skill, key, limit), skill.name)

    def rows_under_floor(self, skill: ScoredSkill) -> Iterable[LedgerRow]:
        """The rows whose unreached trials its gates count as fails. Any other unreached trial stops a pass."""
        return ()

    def config_problems(
        self, spec: Skill, key: str, limit: Any, trials: int, variants: Collection[str]
    ) -> Iterable[str]:
        """Why the gate could never be measured, or could never fail, in a tier with these trials and variants."""
        return ()

    def dataset_problems(self, coverage: SkillCoverage, key: str, limit: Any) -> Iterable[str]:
        """Why the dataset gives the gate nothing to measure."""
        return ()


class RunMetric(Metric, ABC):
    """A metric of the whole run. Its methods match those of `SkillMetric`."""

    @abstractmethod
    def measure(self, run: ScoredRun) -> dict[str, Any]:
        """Its values for the scorecard. A name that is not a field of `Scorecard` goes under `metrics`."""

    @abstractmethod
    def compared(self, card: Scorecard) -> Iterable[ComparedFigure]: ...

    def plotted(self, card: Scorecard) -> Mapping[str, float | None]:
        return {}

    def bounds(self, run: ScoredRun, key: str, limit: Any) -> list[Bound]:
        return []

    def gate(self, name: str, run: ScoredRun, key: str, limit: Any) -> Gate:
        return gate_from_bounds(name, self.bounds(run, key, limit))

    def rows_under_floor(self, run: ScoredRun) -> Iterable[LedgerRow]:
        return ()

    def config_problems(self, rules: Rules, key: str, limit: Any) -> Iterable[str]:
        return ()


def computed_once(function: F) -> F:
    """Keep a function's results on its first argument, a `ScoredSkill` or a `ScoredRun`, for the next caller."""

    @functools.wraps(function)
    def cached(scored: ScoredSkill | ScoredRun, *arguments: Any) -> Any:
        if (function, arguments) not in scored.computed:
            scored.computed[function, arguments] = function(scored, *arguments)
        return scored.computed[function, arguments]

    return cast(F, cached)


def worst_first(measures: Mapping[str, Measure], *, higher_is_better: bool) -> list[str]:
    """The names in the order of their measures. Those without a value come last."""
    sign = 1 if higher_is_better else -1
    return sorted(measures, key=lambda name: (measures[name].value is None, sign * (measures[name].value or 0.0)))
