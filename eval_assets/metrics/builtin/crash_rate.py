"""The share of planned trials in which the target crashed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from eval_assets.metrics.metric import (
    SummaryRow,
    computed_once,
)
from eval_assets.metrics.one_figure import OneFigureRunMetric
from eval_assets.metrics.rates import (
    Figure,
    undefined,
    with_interval,
)
from eval_assets.model.scorecard import (
    Measure,
    Scorecard,
)
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    from eval_assets.metrics.rules import Rules
    from eval_assets.metrics.scored import ScoredRun


class CrashRateOptions(Spec):
    max_crash_rate: Share = 0.1
    """The ceiling on the share of planned trials that crash."""


class CrashRateMetric(OneFigureRunMetric):
    name = "crash_rate"
    options = CrashRateOptions
    gate_option = "max_crash_rate"
    higher_is_better = False
    denominator = "trial"

    def figure(self, run: ScoredRun) -> Figure:
        return crash_rate(run)

    def stored(self, card: Scorecard) -> Measure:
        return card.crash_rate

    def cases_against(self, run: ScoredRun, limit: float) -> list[str]:
        return [trial.case_id for trial in run.trials if trial and trial.status == "crashed"]

    def config_problems(self, rules: Rules, key: str, limit: float) -> Iterable[str]:
        """A ceiling of 1 is allowed here, as it is the way to turn this gate off."""
        return ()

    def summary_rows(self, card: Scorecard) -> Iterator[SummaryRow]:
        yield SummaryRow(self.title, "", card.crash_rate, on_one_screen="shown" if card.trials.crashed else "hidden")


@computed_once
def crash_rate(run: ScoredRun) -> Figure:
    """The rate is over trials. Its interval is by the number of cases, as a case's trials tend to crash together."""
    if not run.trials:
        return undefined("no trial was planned")
    reached = [trial for trial in run.trials if trial]
    crashed, planned = sum(trial.status == "crashed" for trial in reached), len(run.trials)
    reached_ids = {trial.case_id for trial in reached}
    originals = {case.variant.of if case.variant else case.id for case in run.cases if case.id in reached_ids}
    measure = Measure(why="none was reached")
    if reached:
        measure = with_interval(crashed / len(reached), len(reached), len(originals))
    return Figure(measure, crashed / planned, (crashed + planned - len(reached)) / planned)
