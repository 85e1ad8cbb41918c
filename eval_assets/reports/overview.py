"""The scorecard as Markdown for Dagster's metadata."""

import base64

from eval_assets.model.scorecard import Scorecard
from eval_assets.reports import breakdown, markdown, plots
from eval_assets.reports.html import asset


def dashboard(card: Scorecard) -> str:
    """Tables and the main plots. It leaves out the figures by label, since a label may quote an output."""
    lines = [*markdown.opening(card), "", "### Scores", "", _image("scores", plots.scores(card))]
    for name, skill in card.skills.items():
        if skill.calibration.ece is not None:
            diagram = _image("reliability diagram", plots.reliability(skill.calibration))
            lines += ["", f"### Reliability of {markdown.prose(name)}", "", diagram]
    lines += markdown.closing(card)
    lines += markdown.tables([breakdown.graders(card), breakdown.judges(card), *breakdown.slices(card)])
    return "\n".join(lines) + "\n"


def _image(name: str, svg: str) -> str:
    """An image has no access to the page's theme, so it brings its own style and a white ground."""
    style = asset("plots.css")
    alone = svg.replace(">", f'><style>{style}</style><rect width="100%" height="100%" fill="white"/>', 1)
    return f"![{name}](data:image/svg+xml;base64,{base64.b64encode(alone.encode()).decode()})"
