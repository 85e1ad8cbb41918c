"""What every report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from eval_assets.model import Results
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Scorecard


@dataclass(frozen=True)
class Report:
    """A finished run as its reports need it. All of it comes from the store, so no config is needed to show it."""

    card: Scorecard
    outcomes: Outcomes
    results: Results
    baseline: Outcomes | None = None
    history: Sequence[Scorecard] = ()
    """Earlier runs, oldest first."""
