"""The scorecard for Dagster's metadata: as Markdown, and as numbers to plot over time."""

import base64

from eval_assets.metrics.builtin.slices import slice_tables
from eval_assets.metrics.registry import RUN_METRICS, SKILL_METRICS
from eval_assets.model.scorecard import Scorecard
from eval_assets.reports import grader_tables, markdown, plots
from eval_assets.reports.html import asset


def dashboard(card: Scorecard) -> str:
    """Tables and the main plots. It leaves out the figures by label, since a label may quote an output."""
    lines = [*markdown.opening(card), "", "### Scores", "", _image("scores", plots.scores(card))]
    for name, skill in card.skills.items():
        if skill.calibration.ece is not None:
            diagram = _image("reliability diagram", plots.reliability(skill.calibration))
            lines += ["", f"### Reliability of {markdown.prose(name)}", "", diagram]
    lines += markdown.closing(card)
    lines += markdown.tables([grader_tables.graders(card), grader_tables.judges(card), *slice_tables(card)])
    return "\n".join(lines) + "\n"


def plotted_numbers(card: Scorecard) -> dict[str, float]:
    """By name, the numbers of every metric that was measured."""
    numbers = {name: value for metric in RUN_METRICS for name, value in metric.plotted(card).items()}
    for skill, score in card.skills.items():
        for metric in SKILL_METRICS:
            numbers |= {f"{skill} {name}": value for name, value in metric.plotted(score).items()}
    return {name: value for name, value in numbers.items() if value is not None}


def _image(name: str, svg: str) -> str:
    """An image has no access to the page's theme, so it brings its own style and a white ground."""
    style = asset("plots.css")
    alone = svg.replace(">", f'><style>{style}</style><rect width="100%" height="100%" fill="white"/>', 1)
    return f"![{name}](data:image/svg+xml;base64,{base64.b64encode(alone.encode()).decode()})"
