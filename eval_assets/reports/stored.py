"""Reads a report from the store: the run, the runs before it, and the outputs that its cases had then."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

from eval_assets.model import Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Flip, Regression
from eval_assets.regression import baseline_store
from eval_assets.reports.changes import MOST_OUTPUTS, CaseChange, case_changes, worst_first
from eval_assets.reports.listing import MAX_CASES
from eval_assets.reports.report import Report
from eval_assets.store import Store, media, results, runs


def stored_report(store: Store, eval_run_id: str, case_ids: Collection[str] | None = None) -> Report:
    """All that the store holds of a finished run, or of a few of its cases."""
    return with_the_past(store, stored_run(store, eval_run_id, case_ids))


def stored_run(store: Store, eval_run_id: str, case_ids: Collection[str] | None = None) -> Report:
    """The run alone, with nothing of earlier runs but its baseline."""
    run = runs.get(store, eval_run_id)
    return Report(
        card=runs.scorecard(store, run.eval_run_id),
        outcomes=runs.outcomes(store, run.eval_run_id),
        results=results.load(store, run, case_ids),
        baseline=runs.baseline(store, run.eval_run_id),
    )


def with_the_past(store: Store, report: Report) -> Report:
    """Adds the trend, and how the cases have changed: since the baseline or, without one, since the run before.

    A partial run is set against the run that its cases were picked from, unless the baseline shows a case as broken.
    """
    card, selection = report.card, report.card.run.selection
    history = runs.history(store, card.run)
    if selection or (card.run.ad_hoc and history and history[-1].run.dataset != card.run.dataset):
        history = []  # the figures of other cases say nothing about these
    changes, earlier = {}, None
    if report.baseline and card.regression:
        changes = _changes(store, report, report.baseline, card.regression.flips)
    previous = selection.previous_run if selection else history[-1].eval_run_id if history else None
    if previous and (selection or not card.regression) and runs.has_scorecard(store, previous):
        broken = {case: change for case, change in changes.items() if change.kind == "broken"}
        earlier = runs.outcomes(store, previous)
        changes = worst_first(_changes(store, report, earlier, ()) | broken)
    return replace(report, history=history, changes=changes, previous=earlier, read_media=partial(media.read, store))


def compared_report(store: Store, eval_run_id: str, earlier: Outcomes, regression: Regression) -> Report:
    """A run with the changes of its cases since another run, whatever its own baseline was."""
    report = stored_run(store, eval_run_id)
    return replace(
        report,
        card=report.card.model_copy(update={"regression": regression}),
        baseline=earlier,
        read_media=partial(media.read, store),
        changes=_changes(store, report, earlier, regression.flips, MAX_CASES),
    )


def runs_quoting(store: Store, eval_run_ids: Collection[str]) -> set[str]:
    """The runs whose reports may show an output of one of these runs, as the output from before."""
    found: set[str] = set()
    quoted = [run for each in eval_run_ids if (run := runs.find(store, each))]
    for tier in {run.tier for run in quoted}:
        previous = None
        for run in sorted(runs.finished(store, tier), key=lambda run: (run.partition or "", run.started)):
            if (run.selection.previous_run if run.selection else previous) in eval_run_ids:
                found.add(run.eval_run_id)
            previous = previous if run.ad_hoc else run.eval_run_id
    return found.union(*(runs.with_baseline_from(store, run.eval_run_id) for run in quoted))


def _changes(
    store: Store, report: Report, earlier: Outcomes, flips: Iterable[Flip], most_outputs: int = MOST_OUTPUTS
) -> dict[str, CaseChange]:
    def load(case_ids: Collection[str]) -> Mapping[str, list[Trial]]:
        # A baseline file may come from another machine, where its run's id meant another run.
        run = runs.find(store, earlier.eval_run_id)
        is_here = earlier.origins or (run and (run.tier, run.commit) == (earlier.tier, earlier.commit))
        return baseline_store.outputs(store, earlier, case_ids) if is_here else {}

    return case_changes(report.results, report.outcomes, earlier, flips, load, most_outputs)
