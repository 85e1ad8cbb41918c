"""The five figures of the first screen, and the trend of each figure and skill over the tier's runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eval_assets.metrics.builtin.cost import mean_known_cost
from eval_assets.model import worst
from eval_assets.model.scorecard import Measure, Scorecard
from eval_assets.reports import summary
from eval_assets.reports.glossary import KEY_FIGURES
from eval_assets.reports.report import Report
from eval_assets.support.table import Cell, Table, Tone, table
from eval_assets.support.wording import count, dollars, number, seconds

_RUNS = 30
_SAME_AMOUNT = 0.05
"""Cost and latency vary from run to run, so a change of less than this share is neither better nor worse."""


class Point(NamedTuple):
    """A figure in one run."""

    eval_run_id: str
    when: str
    measure: Measure
    tone: Tone = ""
    """The verdict of the gates on this figure, if it has any."""
    unmeasured: float = 0.0
    """The share of the run's trials that were not measured."""


@dataclass(frozen=True, kw_only=True)
class Trend:
    """A figure over the runs, in date order. The last point is this run."""

    name: str
    points: Sequence[Point]
    write: Callable[[float], str]
    is_share: bool = True
    higher_is_better: bool = True
    of: str = ""
    """What this run's figure is about, such as the worst skill."""
    counted: str = "case"
    """What its `n` counts."""
    left_out: str = ""
    """What this run's figure does not cover."""

    @property
    def now(self) -> Measure:
        return self.points[-1].measure

    @property
    def has_trend(self) -> bool:
        return sum(point.measure.value is not None for point in self.points) > 1

    @property
    def meaning(self) -> str:
        return f"{KEY_FIGURES[self.name]} {'Higher' if self.higher_is_better else 'Lower'} is better."

    def basis(self) -> str:
        """What this run's figure rests on."""
        low, high = self.now.low, self.now.high
        likely = "" if low is None or high is None else f", likely {self.write(low)} to {self.write(high)}"
        return f"{self.of}, on {count(self.now.n, self.counted)}{likely}" + (self.left_out and f"; {self.left_out}")

    def change(self) -> Cell | None:
        """The change since the run before, if both have the figure."""
        before, now = self.points[-2].measure.value if len(self.points) > 1 else None, self.now.value
        if before is None or now is None:
            return None
        size = abs(now - before)
        if size < 1e-9 or not (self.is_share or size > _SAME_AMOUNT * before):
            return Cell("no change" if size < 1e-9 else f"about the same, was {self.write(before)}", "muted")
        if self.is_share and size <= sum(point.unmeasured for point in self.points[-2:]):
            return Cell(f"was {self.write(before)}; unmeasured trials may be why", "muted")
        is_better = (now > before) == self.higher_is_better
        text = f"{'▲' if now > before else '▼'} {'better' if is_better else 'worse'}, was {self.write(before)}"
        return Cell(text, "pass" if is_better else "fail")

    def table(self) -> Table:
        rows = [
            (point.when, self._cell(point), point.eval_run_id + " (this run)" * (point is self.points[-1]))
            for point in reversed(self.points)
        ]
        return table(self.name, ["date", "value", "run"], rows)

    def _cell(self, point: Point) -> Cell:
        if point.measure.value is None:
            return Cell("not measured", "muted")
        return Cell(f"{self.write(point.measure.value)} n={point.measure.n:,}", "fail" if point.tone == "fail" else "")


def percent(share: float) -> str:
    return f"{float(number(share)) * 100:g}%"


def key_figures(report: Report) -> list[Trend]:
    """Calibration and robustness are those of the skill that is worst at them in this run."""
    card, skills = report.card, report.card.skills

    def points(read: Callable[[Scorecard], Measure]) -> list[Point]:
        return [
            Point(each.eval_run_id, when, read(each), unmeasured=_unmeasured(each)) for each, when in _dated(report)
        ]

    def worst_skill(read: Callable[[Scorecard, str], Measure], pick: Callable[..., str]) -> tuple[list[Point], str]:
        values = {name: value for name in skills if (value := read(card, name).value) is not None}
        name = pick(values, key=values.get) if values else next(iter(skills), "")
        of = f"{name}, the worst of {len(values)} skills" if len(values) > 1 else name
        return points(lambda each: read(each, name) if name in each.skills else Measure()), of

    scored = [f"{summary.metric_name(skill)} of {name}" for name, skill in skills.items() if skill.weight]
    of_score = scored[0] if len(scored) == 1 else f"weighted over {len(scored)} skills"
    of_score += ", less a penalty for crashes" * bool(card.crash_penalty)
    calibration, of_calibration = worst_skill(_calibration, max)
    robustness, of_robustness = worst_skill(lambda each, name: each.skills[name].robustness.score, min)
    unknown = card.cost.n - card.cost.priced
    of_trials = {"is_share": False, "higher_is_better": False, "counted": "trial"}
    return [
        Trend(name="Accuracy", points=points(lambda each: each.weighted_score), write=percent, of=of_score),
        Trend(
            name="Calibration error",
            points=calibration,
            write=percent,
            higher_is_better=False,
            of=of_calibration,
            counted="trial",
        ),
        Trend(name="Robustness", points=robustness, write=percent, of=of_robustness),
        Trend(
            name="Cost",
            points=points(mean_known_cost),
            write=dollars,
            of="the average without the judge",
            left_out=f"unknown for {count(unknown, 'trial')}" if unknown else "",
            **of_trials,  # type: ignore[arg-type]
        ),
        Trend(
            name="Latency",
            points=points(_latency),
            write=seconds,
            of="p95",
            left_out=f"{card.trials.crashed:,} more crashed or timed out" if card.trials.crashed else "",
            **of_trials,  # type: ignore[arg-type]
        ),
    ]


def skill_trends(report: Report) -> Iterator[Trend]:
    for name, now in report.card.skills.items():
        points = []
        for card, when in _dated(report):
            skill = card.skills.get(name)
            score = skill.score if skill and skill.metric == now.metric else Measure()
            points.append(Point(card.eval_run_id, when, score, _skill_verdict(card, name)))
        yield Trend(name=f"{name}, {summary.metric_name(now)}", points=points, write=percent)


def since(report: Report) -> str:
    """A sentence on what the changes of the key figures are measured from."""
    if report.card.run.selection:
        return "These figures cover only a part of the cases, so they are not compared with earlier runs."
    *earlier, _ = _dated(report)
    if not earlier:
        return "There is no earlier run to compare these figures with."
    before, when = earlier[-1]
    other_cases = ", which had other cases" * (before.run.dataset_digest != report.card.run.dataset_digest)
    return f"Changes are since run {before.eval_run_id} of {when}{other_cases}. A small one may be chance."


def _dated(report: Report) -> list[tuple[Scorecard, str]]:
    """The runs with their dates: a night's own, or else the day it ran, with the time if a day has several runs."""
    earlier = [card for card in report.history if card.eval_run_id != report.card.eval_run_id]
    cards = [*earlier, report.card][-_RUNS:]
    days = [card.run.partition or f"{card.run.started:%Y-%m-%d}" for card in cards]
    if len(set(days)) < len(days):
        days = [f"{day} {card.run.started:%H:%M}" for day, card in zip(days, cards, strict=True)]
    return list(zip(cards, days, strict=True))


def _skill_verdict(card: Scorecard, name: str) -> Tone:
    """The skill's own gates decide, and the regression gate if it failed on cases that fell in this skill."""
    verdicts = [gate.verdict for gate in card.gates if gate.skill == name]
    if (found := card.regression) and found.verdict == "fail" and (change := found.skills.get(name)):
        broke = any(
            flip.skill == name and flip.change == "broken" and flip.case_id in found.cases for flip in found.flips
        )
        dropped = change.p_drop is not None and change.p_drop <= 0.05
        if broke or dropped:
            return "fail"
    return worst(verdicts) if verdicts else ""


def _calibration(card: Scorecard, skill: str) -> Measure:
    found = card.skills[skill].calibration
    return Measure(value=found.ece, n=found.n, why=found.why)


def _unmeasured(card: Scorecard) -> float:
    """The share of trials that were not measured, in the skill that has the largest."""
    shares = (
        missing / (missing + skill.passed + skill.failed)
        for skill in card.skills.values()
        if (missing := skill.ungraded + skill.unreached)
    )
    return max(shares, default=0.0)


def _latency(card: Scorecard) -> Measure:
    return Measure(value=card.latency.p95, n=card.latency.n, why=card.latency.why)
