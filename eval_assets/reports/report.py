"""What every report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from eval_assets.model import ReadableResults
from eval_assets.model.media import ReadMedia
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Scorecard
from eval_assets.reports.changes import CaseChange


@dataclass(frozen=True)
class Report:
    """A finished run as its reports need it. All of it comes from the store, so no config is needed to show it."""

    card: Scorecard
    outcomes: Outcomes
    results: ReadableResults
    baseline: Outcomes | None = None
    history: Sequence[Scorecard] = ()
    """Earlier runs, oldest first."""
    changes: Mapping[str, CaseChange] = field(default_factory=dict)
    """The cases whose result or output has changed, the worst change first."""
    previous: Outcomes | None = None
    """The run before, where the changes are since that run and not since the baseline."""
    read_media: ReadMedia | None = field(default=None, compare=False)
    """Where the images and PDFs of its cases come from."""
