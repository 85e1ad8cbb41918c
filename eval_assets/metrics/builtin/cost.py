"""What the target and the judge cost, in dollars and tokens."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeFloat

from eval_assets.metrics.gates import Bound
from eval_assets.metrics.metric import (
    ComparedFigure,
    RunMetric,
    SummaryRow,
)
from eval_assets.metrics.rates import (
    Figure,
    undefined,
)
from eval_assets.model import Usage
from eval_assets.model.scorecard import (
    CostSummary,
    Measure,
    Scorecard,
)
from eval_assets.support.spec import Spec
from eval_assets.support.table import Cell
from eval_assets.support.wording import count, dollars, tokens

if TYPE_CHECKING:
    from eval_assets.metrics.figures import TrialFigures
    from eval_assets.metrics.ledger import Ledger
    from eval_assets.metrics.scored import ScoredRun


class CostOptions(Spec):
    max_cost_per_case: NonNegativeFloat | None = None
    """In dollars, for one trial of the target."""


class CostMetric(RunMetric):
    options = CostOptions

    @property
    def gate_names(self) -> Mapping[str, str]:
        return {"max_cost_per_case": "cost_per_case"}

    def measure(self, run: ScoredRun) -> dict[str, Any]:
        return {"cost": _target_cost(run.ledger), "judge_cost": _judge_cost(run.ledger)}

    def bounds(self, run: ScoredRun, key: str, limit: float) -> list[Bound]:
        costly = [trial.case_id for trial in run.trials if trial and (trial.usual_usd or 0.0) > limit]
        in_batches = any(trial and trial.batched for trial in run.trials)
        what = "the cost per trial in dollars" + (" outside a batch" if in_batches else "")
        return [Bound(what, _cost_per_trial(run.trials), limit, is_ceiling=True, cases=costly, denominator="trial")]

    def summary_rows(self, card: Scorecard) -> Iterator[SummaryRow]:
        yield _summary_row("cost", card.cost, "trial")
        if card.judge_cost.n:
            yield _summary_row("judge cost", card.judge_cost, "grade")

    def compared(self, card: Scorecard) -> Iterator[ComparedFigure]:
        cost, judge = card.cost, card.judge_cost
        of_judge = Measure(value=judge.per_case, n=judge.n, why=judge.why)
        for name, measure in (("cost per trial", mean_known_cost(card)), ("judge cost per trial", of_judge)):
            yield ComparedFigure(name, measure, higher_is_better=False, unit="usd")
        for name, total in (("input", cost.input_tokens), ("output", cost.output_tokens)):
            measure = Measure(why="not reported") if total is None else Measure(value=total / cost.n, n=cost.n)
            yield ComparedFigure(f"{name} tokens per trial", measure, higher_is_better=False, unit="tokens")

    def plotted(self, card: Scorecard) -> Mapping[str, float | None]:
        return {"cost (USD)": card.cost.usd}


def mean_known_cost(card: Scorecard) -> Measure:
    """The target's mean cost, over the trials whose cost is known."""
    cost = card.cost
    if cost.known_usd is not None:
        return Measure(value=cost.known_usd / cost.priced, n=cost.priced)
    return Measure(value=cost.per_case, n=cost.n, why=cost.why)


def _summary_row(name: str, cost: CostSummary, denominator: str) -> SummaryRow:
    detail = ", ".join(tokens(cost.input_tokens, cost.output_tokens))
    if cost.known_usd is not None:
        known = f"{dollars(cost.known_usd)} for {cost.priced:,} of {count(cost.n, denominator)}"
        each = f"{dollars(cost.known_usd / cost.priced)} a {denominator}"
        return SummaryRow(name, "", Cell(f"{known}, {each}; the cost of {cost.n - cost.priced:,} is unknown"), detail)
    if cost.usd is None:
        return SummaryRow(name, "", Measure(why=cost.why), detail)
    each = f", {dollars(cost.per_case)} a trial" if cost.per_case is not None else ""
    return SummaryRow(name, "", Cell(f"{dollars(cost.usd)} for {count(cost.n, denominator)}{each}"), detail)


def _cost_per_trial(planned: Sequence[TrialFigures | None]) -> Figure:
    """A trial without a known cost could have cost anything."""
    prices = [trial.usual_usd for trial in planned if trial and trial.usual_usd is not None]
    if not prices:
        return undefined("no trial has a known cost")
    total = math.fsum(prices)
    most = total / len(prices) if len(prices) == len(planned) else math.inf
    return Figure(Measure(value=total / len(prices), n=len(prices)), total / len(planned), most)


def _target_cost(ledger: Ledger) -> CostSummary:
    reached = [trial for trials in ledger.trials.values() for trial in trials if trial]
    planned = [trial for trial in reached if trial.trial < ledger.planned]
    paid = [0.0 if trial.cached and trial.spent_usd is None else trial.spent_usd for trial in reached]
    paid += ledger.spent_on_unreached
    cached = sum(trial.cached for trial in planned)
    return _cost([trial.usage for trial in planned], len(planned), paid, cached, "trials")


def _judge_cost(ledger: Ledger) -> CostSummary:
    planned = [grade for grade in ledger.judge_usage if grade.trial < ledger.planned]
    paid = [0.0 if grade.cached else grade.usage.usd for grade in ledger.judge_usage]
    trials = len({(grade.case_id, grade.trial) for grade in planned})
    cached = sum(grade.cached for grade in planned)
    return _cost([grade.usage for grade in planned], trials, paid, cached, "judge grades")


def _cost(usages: Sequence[Usage], trials: int, paid: Sequence[float | None], cached: int, what: str) -> CostSummary:
    """`usages` are of the planned trials at their fresh price. `paid` is what was really spent, extra trials too."""
    if not usages:
        return CostSummary(spent_usd=_sum_if_all_known(paid), why=f"there are no {what}")
    usd, total = _sum_if_all_known([usage.usd for usage in usages]), Usage.total(usages)
    priced = sum(usage.usd is not None for usage in usages)
    return CostSummary(
        n=len(usages),
        priced=priced,
        usd=usd,
        known_usd=math.fsum(usage.usd or 0.0 for usage in usages) if priced and usd is None else None,
        per_case=None if usd is None else usd / trials,
        spent_usd=_sum_if_all_known(paid),
        spent_at_least_usd=(math.fsum(filter(None, paid)) or None) if None in paid else None,
        cached=cached,
        input_tokens=total.input_tokens,
        output_tokens=total.output_tokens,
        why=f"the cost of {len(usages) - priced} of {len(usages)} {what} is unknown" if usd is None else None,
    )


def _sum_if_all_known(amounts: Sequence[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return math.fsum(known) if known and len(known) == len(amounts) else None
