"""How long a target that streams took to send its first token."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import PositiveFloat

from eval_assets.metrics.builtin.latency import p95_of, percentile, sorted_times
from eval_assets.metrics.metric import ComparedFigure, SummaryRow
from eval_assets.metrics.one_figure import OneFigureRunMetric
from eval_assets.metrics.rates import Figure, undefined
from eval_assets.model.scorecard import Measure, Scorecard
from eval_assets.support.spec import Spec
from eval_assets.support.table import Cell
from eval_assets.support.wording import seconds

if TYPE_CHECKING:
    from eval_assets.metrics.figures import TrialFigures
    from eval_assets.metrics.scored import ScoredRun

_MEDIAN = "p50_first_token"


class FirstTokenOptions(Spec):
    max_p95_first_token: PositiveFloat | None = None
    """The time to the first token, in seconds. The target must stream its replies."""


class FirstTokenMetric(OneFigureRunMetric):
    """It appears in a scorecard only if a reply was streamed."""

    options = FirstTokenOptions
    name = "p95_first_token"
    gate_option = "max_p95_first_token"
    higher_is_better = False
    unit = "seconds"
    denominator = "trial"

    @property
    def subject(self) -> str:
        return "the p95 time to the first token in seconds"

    def figure(self, run: ScoredRun) -> Figure:
        if not sorted_times(run.trials, _first_token):
            return undefined("no completed trial was streamed; set `stream: true` on a chat or http target")
        return p95_of(run.trials, _first_token)

    def cases_against(self, run: ScoredRun, limit: float) -> Sequence[str]:
        return [trial.case_id for trial in run.trials if trial and (trial.first_token or 0.0) > limit]

    def measure(self, run: ScoredRun) -> dict[str, Any]:
        times = sorted_times(run.ledger.planned_trials(run.ledger.cases), _first_token)
        shares = {_MEDIAN: 0.5, self.name: 0.95} if times else {}
        return {name: Measure(value=percentile(times, share), n=len(times)) for name, share in shares.items()}

    def summary_rows(self, card: Scorecard) -> Iterable[SummaryRow]:
        if self.name not in card.metrics:
            return []
        p50, p95 = card.metrics[_MEDIAN], card.metrics[self.name]
        text = f"p50 {seconds(p50.value or 0)}, p95 {seconds(p95.value or 0)} n={p95.n:,}"
        return [SummaryRow("first token", "", Cell(text))]

    def stored(self, card: Scorecard) -> Measure:
        return card.metrics.get(self.name, Measure(why="no reply was streamed"))

    def compared(self, card: Scorecard) -> Iterable[ComparedFigure]:
        return super().compared(card) if self.name in card.metrics else []

    def plotted(self, card: Scorecard) -> Mapping[str, float | None]:
        return super().plotted(card) if self.name in card.metrics else {}


def _first_token(trial: TrialFigures) -> float | None:
    return trial.first_token
