"""What every report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from eval_assets.model import Results
from eval_assets.model.scorecard import Outcomes, Scorecard


@dataclass(frozen=True)
class Report:
    card: Scorecard
    outcomes: Outcomes
    results: Results
    baseline: Outcomes | None = None
    history: Sequence[Scorecard] = ()
    """Earlier runs, oldest first."""
