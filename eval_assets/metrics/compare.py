"""Sets scorecards side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from eval_assets.metrics.rates import EPSILON
from eval_assets.model.scorecard import Measure, Scorecard, SkillScore

Unit = Literal["share", "seconds", "usd", "tokens"]
_Metric = tuple[str, Measure, bool, Unit]
"""A name, its measure, whether more is better, and its unit."""


@dataclass(frozen=True, kw_only=True, slots=True)
class MetricRow:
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
        """By the values alone, which says nothing of chance."""
        if self.difference is None:
            return None
        return (
            "tie" if abs(self.difference) <= EPSILON else "b" if (self.difference > 0) == self.higher_is_better else "a"
        )


def compare(a: Scorecard, b: Scorecard) -> list[MetricRow]:
    """A row for every metric that either run measured."""
    first, second = _metrics(a), _metrics(b)
    absent = Measure(why="the run does not have it")
    rows = [
        MetricRow(
            skill=key[0],
            metric=metric,
            a=first[key][1] if key in first else absent,
            b=second[key][1] if key in second else absent,
            higher_is_better=higher_is_better,
            unit=unit,
        )
        for key, (metric, _, higher_is_better, unit) in (first | second).items()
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


def _metrics(scorecard: Scorecard) -> dict[tuple[str | None, str], _Metric]:
    found: dict[tuple[str | None, str], _Metric] = {(None, each[0]): each for each in _of_run(scorecard)}
    for name, skill in scorecard.skills.items():
        found |= {(name, each[0]): each for each in _of_skill(skill)}
    return found


def _of_run(scorecard: Scorecard) -> Iterator[_Metric]:
    yield "weighted score", scorecard.weighted_score, True, "share"
    yield "crash rate", scorecard.crash_rate, False, "share"
    latency = scorecard.latency
    for name, seconds in (("p50", latency.p50), ("p95", latency.p95), ("p99", latency.p99)):
        yield f"{name} latency", Measure(value=seconds, n=latency.n, why=latency.why), False, "seconds"
    for name, cost in (("cost per trial", scorecard.cost), ("judge cost per trial", scorecard.judge_cost)):
        yield name, Measure(value=cost.per_case, n=cost.n, why=cost.why), False, "usd"
    cost = scorecard.cost
    for name, tokens in (("input", cost.input_tokens), ("output", cost.output_tokens)):
        per_trial = Measure(why="not reported") if tokens is None else Measure(value=tokens / cost.n, n=cost.n)
        yield f"{name} tokens per trial", per_trial, False, "tokens"
    yield "toxicity", scorecard.toxicity, False, "share"
    for name, by_kind in (
        ("representation", scorecard.bias.representation),
        ("association", scorecard.bias.association),
    ):
        for kind, measure in by_kind.items():
            yield f"bias in {kind} {name}", measure, False, "share"


def _of_skill(skill: SkillScore) -> Iterator[_Metric]:
    higher = {skill.metric.replace("_", " "): skill.score, "pass rate": skill.pass_rate}
    for sign, by_k in (("^", skill.pass_k), ("@", skill.pass_at_k)):
        higher |= {f"pass{sign}{k}": Measure(value=by_k[k], n=skill.pass_k_n.get(k, 0)) for k in by_k if k != "1"}
    higher |= {"robustness": skill.robustness.score, "fairness": skill.fairness.score}
    for name, grader in skill.graders.items():
        if len(skill.graders) > 1:
            higher |= {f"{name} pass rate": grader.pass_rate, f"{name} mean": grader.mean}
        if labels := grader.labels:
            higher |= {f"{name} precision": labels.precision, f"{name} recall": labels.recall, f"{name} f1": labels.f1}
        if grader.corrected:
            higher[f"{name} corrected pass rate"] = grader.corrected
    for kind, by_value in skill.slices.items():
        higher |= {f"{skill.metric.replace('_', ' ')} for {kind} {value}": each for value, each in by_value.items()}
    found = skill.calibration
    errors = {"ECE": found.ece, "equal-mass ECE": found.equal_mass_ece, "Brier score": found.brier}
    lower = {name: Measure(value=value, n=found.n, why=found.why) for name, value in errors.items()}
    higher["accuracy when most confident"] = found.top_accuracy
    higher["area under accuracy by confidence"] = Measure(value=found.coverage_area, n=found.n, why=found.why)
    if skill.guardrail:
        lower |= {"miss rate": skill.guardrail.miss_rate, "over-blocking rate": skill.guardrail.over_block_rate}
    yield from ((name, measure, True, "share") for name, measure in higher.items())
    yield from ((name, measure, False, "share") for name, measure in lower.items())
