"""What every report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from eval_assets.model import Results
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Scorecard
from eval_assets.store import Store, results, runs


@dataclass(frozen=True)
class Report:
    """A finished run as its reports need it. All of it comes from the store, so no config is needed to show it."""

    card: Scorecard
    outcomes: Outcomes
    results: Results
    baseline: Outcomes | None = None
    history: Sequence[Scorecard] = ()
    """Earlier runs, oldest first."""


def stored_report(store: Store, eval_run_id: str) -> Report:
    """All that the store holds of a finished run."""
    run = runs.get(store, eval_run_id)
    return Report(
        card=runs.scorecard(store, run.eval_run_id),
        outcomes=runs.outcomes(store, run.eval_run_id),
        results=results.load(store, run),
        baseline=runs.baseline(store, run.eval_run_id),
        history=runs.history(store, run),
    )
