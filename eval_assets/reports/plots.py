"""Plots as SVG. templates/plots.css styles their classes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from html import escape

from eval_assets.model.scorecard import Calibration, LatencySummary, Measure, Scorecard
from eval_assets.reports.trends import Trend
from eval_assets.support.table import figure
from eval_assets.support.wording import clipped, number, one_line, seconds

Ticks = Sequence[tuple[float, str]]
"""Each place on an axis, from 0 to 1, with its label."""

QUARTERS: Ticks = [(step / 4, f"{step / 4:g}") for step in range(5)]


def tag(name: str, kind: str, body: str = "", *, tip: str = "", **attributes: float | str) -> str:
    """An element of the class `kind`. `body` and `tip` are text."""
    written = "".join(
        f' {key.replace("_", "-")}="{escape(value) if isinstance(value, str) else f"{value:.1f}"}"'
        for key, value in attributes.items()
    )
    title = f"<title>{escape(one_line(tip))}</title>" if tip else ""
    return f'<{name} class="{kind}"{written}>{escape(one_line(body))}{title}</{name}>'


def svg(width: float, height: float, label: str, parts: Sequence[str]) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" class="plot" {size} role="img"'
    return f'{opening} aria-label="{escape(one_line(label))}">{"".join(parts)}</svg>'


@dataclass(frozen=True)
class Frame:
    """The area inside the axes, in which both directions run from 0 to 1."""

    width: int = 340
    height: int = 240
    left: int = 46
    right: int = 18
    top: int = 18
    bottom: int = 40

    def x(self, place: float) -> float:
        return self.left + place * (self.width - self.left - self.right)

    def y(self, place: float) -> float:
        return self.height - self.bottom - place * (self.height - self.bottom - self.top)

    def line(self, kind: str, x1: float, y1: float, x2: float, y2: float) -> str:
        return tag("line", kind, x1=self.x(x1), y1=self.y(y1), x2=self.x(x2), y2=self.y(y2))

    def dot(self, kind: str, x: float, y: float, tip: str, radius: float = 4) -> str:
        return tag("circle", kind, tip=tip, cx=self.x(x), cy=self.y(y), r=radius)

    def plot(self, across: str, xs: Ticks, up: str, ys: Ticks, marks: Sequence[str]) -> str:
        parts = [self.line("grid", 0, place, 1, place) for place, _ in ys]
        parts += [tag("text", "tick end", label, x=self.left - 7, y=self.y(place) + 4) for place, label in ys]
        parts += [tag("text", "tick middle", label, x=self.x(place), y=self.y(0) + 17) for place, label in xs]
        parts.append(tag("text", "tick middle", across, x=self.x(0.5), y=self.height - 5))
        parts.append(tag("text", "tick middle", up, x=-self.y(0.5), y=11, transform="rotate(-90)"))
        return svg(self.width, self.height, f"{up} against {across}", [*parts, *marks])


def interval(measure: Measure) -> str:
    """A small bar from 0 to 1 to stand beside a figure; nothing for a figure on another scale."""
    if measure.value is None or min(measure.value, measure.low or 0) < 0 or max(measure.value, measure.high or 0) > 1:
        return ""
    frame = Frame(width=120, height=12, left=5, right=5, top=0, bottom=0)
    return svg(frame.width, frame.height, "", [frame.line("track", 0, 0.5, 1, 0.5), *_whisker(frame, measure, 0.5)])


def scores(card: Scorecard) -> str:
    """Each skill's score with its interval."""
    measures = {name: skill.score for name, skill in card.skills.items()}
    frame = Frame(width=480, height=58 + 26 * len(measures), left=150)
    marks = [frame.line("grid", place, 0, place, 1) for place, _ in QUARTERS]
    for at, (name, measure) in enumerate(measures.items()):
        y = 1 - (at + 0.5) / len(measures)
        marks.append(tag("text", "end", clipped(name, 22), x=frame.left - 10, y=frame.y(y) + 4))
        if measure.value is None:
            marks.append(tag("text", "tick", "not measured", x=frame.left + 6, y=frame.y(y) + 4))
        marks += _whisker(frame, measure, y)
    return frame.plot("score, with its 95% interval", QUARTERS, "", [], marks)


def reliability(found: Calibration) -> str:
    """The reliability diagram: each bin's accuracy against its confidence."""
    frame, bins = Frame(), [each for each in found.bins if each.n]
    marks = [frame.line("guide", 0, 0, 1, 1)]
    for each in bins:
        tip = f"confidence {number(each.confidence)}, accuracy {number(each.accuracy)}, n={each.n:,}"
        radius = 3 + 8 * math.sqrt(each.n / found.n)
        marks.append(frame.line("thin", each.confidence, each.confidence, each.confidence, each.accuracy))
        marks.append(frame.dot("dot", each.confidence, each.accuracy, tip, radius))
    return frame.plot("confidence", QUARTERS, "accuracy", QUARTERS, marks)


def latencies(values: Sequence[float], found: LatencySummary) -> str:
    frame, bars = Frame(top=30), 24
    place, ticks = axis(values, seconds)
    counts = Counter(min(int(place(value) * bars), bars - 1) for value in values)
    most = max(counts.values())
    width = frame.x(1 / bars) - frame.x(0) - 1
    marks = [
        tag(
            "rect",
            "bar",
            tip=f"{n:,} of {len(values):,}",
            x=frame.x(at / bars),
            y=top,
            width=width,
            height=frame.y(0) - top,
        )
        for at, n in counts.items()
        for top in [min(frame.y(n / most), frame.y(0) - 1.5)]
    ]
    for name, value, height in (("p50", found.p50, 1.01), ("p95", found.p95, 1.08)):
        if value is not None:
            x = min(max(place(value), 0), 1)
            marks.append(frame.line("guide", x, 0, x, height))
            marks.append(tag("text", "tick middle", name, x=frame.x(x), y=frame.y(height) - 3))
    return frame.plot("latency", ticks, "trials", [(0, "0"), (1, f"{most:,}")], marks)


def trend(series: Trend) -> str:
    """A dot for each run, with the dates below, and values on the ends and on the extremes. Gaps stay gaps."""
    frame, points = Frame(height=170, left=12, right=12, top=24, bottom=40), series.points
    places = _places(series)
    by_height = sorted(places, key=lambda at: places[at][1])
    failed = [at for at in places if points[at].tone == "fail"]
    marks = [frame.line("grid", 0, -0.12, 1, -0.12), *_line_and_dots(frame, series, places)]
    for at in _spaced([max(places), by_height[0], min(places), by_height[-1], *failed, *places], places, 0.15):
        text, (x, y) = series.write(points[at].measure.value or 0), places[at]
        marks.append(tag("text", "middle value", text, x=frame.x(x), y=frame.y(y) - 9))
    for at in _spaced([max(places), *places], places, 0.18):
        day, _, time = points[at].when.partition(" ")
        x, day = frame.x(places[at][0]), f"{date.fromisoformat(day):%b %d}"
        marks.append(tag("text", "tick middle", day, x=x, y=frame.y(0) + 26))
        marks += [tag("text", "tick middle", time, x=x, y=frame.y(0) + 39)] if time else []
    return svg(frame.width, frame.height, f"{series.name} over {len(points)} runs", marks)


def sparkline(series: Trend) -> str:
    frame = Frame(width=110, height=34, left=0, right=0, top=6, bottom=6)
    marks = _line_and_dots(frame, series, _places(series), radius=1.5)
    return svg(frame.width, frame.height, f"{series.name} over {len(series.points)} runs", marks)


def _places(series: Trend) -> dict[int, tuple[float, float]]:
    """Where each measured point is. The scale spans at least a tenth of the figure, so that noise looks flat."""
    values = {at: point.measure.value for at, point in enumerate(series.points) if point.measure.value is not None}
    low, high, last = min(values.values()), max(values.values()), len(series.points) - 1
    span = max(high - low, 0.1 if series.is_share else high / 2) or 1
    return {at: (0.06 + 0.88 * at / last, 0.5 + (value - (low + high) / 2) / span) for at, value in values.items()}


def _line_and_dots(
    frame: Frame, series: Trend, places: dict[int, tuple[float, float]], radius: float = 3.5
) -> list[str]:
    marks = [frame.line("thin", *places[at - 1], *place) for at, place in places.items() if at - 1 in places]
    for at, place in places.items():
        point, is_this_run = series.points[at], at == len(series.points) - 1
        tip = f"{point.when}, run {point.eval_run_id}: {series.write(point.measure.value or 0)} n={point.measure.n:,}"
        marks.append(frame.dot(f"dot {point.tone}".strip(), *place, tip, radius + 1.5 * is_this_run))
    return marks


def _spaced(wanted: Sequence[int], places: dict[int, tuple[float, float]], gap: float) -> list[int]:
    """As many of the points as can have a label without two colliding, the first wanted first."""
    kept: list[int] = []
    for at in wanted:
        if all(abs(places[at][0] - places[other][0]) >= gap for other in kept):
            kept.append(at)
    return kept


def scatter(across: str, write: Callable[[float], str], points: Sequence[tuple[str, float, Scorecard]]) -> str:
    """The weighted score against another figure. Each point is a label, that figure and the scorecard."""
    frame = Frame(width=400, height=280)
    place, ticks = axis([value for _, value, _ in points], write)
    marks = []
    for label, value, card in points:
        x, y = place(value), card.weighted_score.value or 0
        tip = f"{label}: {figure(card.weighted_score)}, {write(value)}"
        marks.append(frame.dot(f"dot {card.verdict}", x, y, tip, 9))
        marks.append(tag("text", "middle inverse", label, tip=tip, x=frame.x(x), y=frame.y(y) + 4))
    return frame.plot(across, ticks, "weighted score", QUARTERS, marks)


def axis(values: Sequence[float], write: Callable[[float], str]) -> tuple[Callable[[float], float], Ticks]:
    """A function that places a value on an axis, and its ticks. It is logarithmic if the values lie far apart."""
    low, high = min(values), max(values)
    if low > 0 and high / low > 50:
        first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
        span = last - first
        ticks = [((power - first) / span, write(10.0**power)) for power in range(first, last + 1, math.ceil(span / 4))]
        return lambda value: (math.log10(max(value, low)) - first) / span, ticks
    unit = 10.0 ** math.floor(math.log10(high or 1))
    end = next(unit * step for step in (1, 1.5, 2, 3, 4, 6, 8, 10, 15) if unit * step >= high)
    return lambda value: value / end, [(0, "0"), (0.5, write(end / 2)), (1, write(end))]


def _whisker(frame: Frame, measure: Measure, y: float) -> list[str]:
    if measure.value is None:
        return []
    low, high = measure.low, measure.high
    span = [] if low is None or high is None else [frame.line("span", low, y, high, y)]
    return [*span, frame.dot("dot", measure.value, y, figure(measure))]
