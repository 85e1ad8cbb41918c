"""What the trials took: time, tokens and dollars."""

import math
from collections.abc import Sequence

from eval_assets.metrics.rates import Figure, undefined
from eval_assets.model import Results, Trial, Usage
from eval_assets.model.scorecard import Cost, Latency, Measure


def percentile(ordered: Sequence[float], share: float) -> float:
    """Linear between the two nearest of the sorted values, which may end in infinities."""
    place, part = divmod(round(share * (len(ordered) - 1), 9), 1)
    below = ordered[int(place)]
    return below + part * (ordered[int(place) + 1] - below) if part and below < math.inf else below


def latency(planned: Sequence[Trial | None]) -> Latency:
    seconds, waited = _seconds(planned), math.fsum(trial.waited for trial in planned if trial)
    if not seconds:
        return Latency(waited=waited, why="no completed trial was timed")
    p50, p95, p99 = (percentile(seconds, share) for share in (0.5, 0.95, 0.99))
    return Latency(n=len(seconds), p50=p50, p95=p95, p99=p99, waited=waited)


def p95_latency(planned: Sequence[Trial | None]) -> Figure:
    """A crashed trial has no latency, and answers to the crash-rate gate."""
    seconds = _seconds(planned)
    if not seconds:
        return undefined("no completed trial was timed")
    unknown = sum(trial is None or trial.status == "completed" for trial in planned) - len(seconds)
    return Figure(
        Measure(value=percentile(seconds, 0.95), n=len(seconds)),
        percentile([0.0] * unknown + seconds, 0.95),
        percentile(seconds + [math.inf] * unknown, 0.95),
    )


def cost_per_case(planned: Sequence[Trial | None]) -> Figure:
    prices = [trial.usage.usd for trial in planned if trial and trial.usage.usd is not None]
    if not prices:
        return undefined("no trial has a known cost")
    total = math.fsum(prices)
    most = total / len(prices) if len(prices) == len(planned) else math.inf
    return Figure(Measure(value=total / len(prices), n=len(prices)), total / len(planned), most)


def target_cost(results: Results) -> Cost:
    reached = [trial for trial in results.trials if trial.status != "unreached"]
    planned = [trial for trial in reached if trial.trial < results.run.trials]
    paid = [0.0 if trial.cached and trial.spent_usd is None else trial.spent_usd for trial in reached]
    paid += [trial.spent_usd for trial in results.trials if trial.status == "unreached" and trial.spent_usd]
    cached = sum(trial.cached for trial in planned)
    return _cost([trial.usage for trial in planned], len(planned), paid, cached, "trials")


def judge_cost(results: Results) -> Cost:
    asked = [(grade, grade.usage) for grade in results.grades if grade.usage]
    planned = [(grade, usage) for grade, usage in asked if grade.trial < results.run.trials]
    paid = [0.0 if grade.cached else usage.usd for grade, usage in asked]
    trials = len({(grade.case_id, grade.trial) for grade, _ in planned})
    cached = sum(grade.cached for grade, _ in planned)
    return _cost([usage for _, usage in planned], trials, paid, cached, "judge grades")


def _seconds(planned: Sequence[Trial | None]) -> list[float]:
    return sorted(each.latency for each in planned if each and each.status == "completed" and each.latency is not None)


def _cost(usages: Sequence[Usage], trials: int, paid: Sequence[float | None], cached: int, what: str) -> Cost:
    if not usages:
        return Cost(spent_usd=_total(paid), why=f"there are no {what}")
    usd, tokens = _total([usage.usd for usage in usages]), Usage.total(usages)
    priced = sum(usage.usd is not None for usage in usages)
    return Cost(
        n=len(usages),
        priced=priced,
        usd=usd,
        per_case=None if usd is None else usd / trials,
        spent_usd=_total(paid),
        cached=cached,
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        why=f"the cost of {len(usages) - priced} of {len(usages)} {what} is unknown" if usd is None else None,
    )


def _total(amounts: Sequence[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return math.fsum(known) if known and len(known) == len(amounts) else None
