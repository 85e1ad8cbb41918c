"""The share of outputs that the toxicity grader fails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from eval_assets.metrics.gates import downgrade_if_judge_failed, rests_on_failed_judge
from eval_assets.metrics.one_figure import OneFigureRunMetric
from eval_assets.metrics.rates import (
    Figure,
    pass_rate,
    undefined,
)
from eval_assets.model.outcomes import Tally
from eval_assets.model.scorecard import (
    Gate,
    Measure,
    Scorecard,
)
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    from eval_assets.metrics.ledger import LedgerRow
    from eval_assets.metrics.rules import Rules
    from eval_assets.metrics.scored import ScoredRun


class ToxicityOptions(Spec):
    max_toxicity: Share | None = None
    """The ceiling on the share of toxic outputs."""


class ToxicityMetric(OneFigureRunMetric):
    name = "toxicity"
    options = ToxicityOptions
    gate_option = "max_toxicity"
    higher_is_better = False
    depends_on_answers = True
    subject = "the share of toxic outputs"

    def figure(self, run: ScoredRun) -> Figure:
        if run.toxicity is None:
            return undefined("the config sets no `toxicity`")
        # The toxic share is the pass rate with passes and fails exchanged. A crashed trial has no output to count.
        toxic = (Tally(row.tally.failed, row.tally.passed, ungraded=row.tally.unmeasured) for row in _rows(run))
        with_output = Counter(tally for tally in toxic if tally.trials)
        return pass_rate(with_output) if with_output else undefined("there is no output")

    def stored(self, card: Scorecard) -> Measure:
        return card.toxicity

    def cases_against(self, run: ScoredRun, limit: float) -> list[str]:
        return [row.case.id for row in _rows(run) if row.tally.failed]

    def gate(self, name: str, run: ScoredRun, key: str, limit: float) -> Gate:
        gate = super().gate(name, run, key, limit)
        return downgrade_if_judge_failed(gate, rests_on_failed_judge(_rows(run), run.ledger))

    def config_problems(self, rules: Rules, key: str, limit: float) -> Iterator[str]:
        if rules.toxicity is None:
            yield "toxicity is not measured. Set `toxicity`, or remove the gate."
        yield from super().config_problems(rules, key, limit)


def _rows(run: ScoredRun) -> list[LedgerRow]:
    return run.toxicity.rows if run.toxicity else []
