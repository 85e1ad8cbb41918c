"""Scores a run, stores the scorecard and writes the reports."""

import inspect
import sys
from dataclasses import replace

from eval_assets.model import Run
from eval_assets.reports import Report, write_reports
from eval_assets.reports.summary import is_incomplete
from eval_assets.runner import baseline
from eval_assets.runner.approval import evaluated_commit
from eval_assets.runner.code import current_checkout
from eval_assets.runner.git import is_own_code
from eval_assets.runner.launch import Launch
from eval_assets.scorecard import Scorecard
from eval_assets.scoring.build import build_scorecard
from eval_assets.scoring.next_baseline import top_up_due
from eval_assets.store import labels, results, runs
from eval_assets.usercode import load_function

_HARNESS = ("eval_assets", "__main__", "__mp_main__")


def score(launch: Launch, run: Run) -> Report:
    store = launch.store
    stored, against = results.load(store, run), runs.baseline(store, run.eval_run_id)
    if against and baseline.is_about_other_cases(launch, stored.cases, against):
        against = None
    card, outcomes = build_scorecard(
        stored,
        launch.tier.rules,
        baseline=against,
        validations=labels.validations(store),
        findings=[finding for finding in runs.findings(store, run.eval_run_id) if not finding.passed],
        missing_baseline=baseline.missing_file(launch),
    )
    return Report(card=card, outcomes=outcomes, results=stored, baseline=against)


def finish(launch: Launch, run: Run, *, live: bool) -> tuple[Scorecard, str | None]:
    """The scorecard, and a sentence on the baseline if the run was a candidate. `live`: this launch ran the trials."""
    store = launch.store
    if live and run.commit and not run.dirty and not _ran_the_commit(launch, run):
        run = replace(run, dirty=True)
        runs.amend(store, run)
    report = replace(score(launch, run), history=runs.history(store, run))
    if launch.options.keep == "accept" and runs.has_scorecard(store, run.eval_run_id):
        stored = runs.scorecard(store, run.eval_run_id)
        if not is_incomplete(stored):  # accepting a finished run leaves its verdict and its reports as they are
            return stored, _update_baseline(launch, report)
    write_reports(report, launch.folder(run.eval_run_id))
    note = _update_baseline(launch, report) if live and baseline.is_candidate(launch, run) else None
    # The scorecard is stored last, so that a run that dies while it reports can still be resumed.
    commit, _ = evaluated_commit(launch, run, report.results.trials, failed=report.card.verdict == "fail")
    runs.finish(store, report.card, report.outcomes, commit)
    return report.card, note


def _ran_the_commit(launch: Launch, run: Run) -> bool:
    """Checked at the end, when the target has imported all that it uses."""
    tree, python = current_checkout(launch), launch.tier.target.python
    if tree.dirty or tree.commit != run.commit:
        return False
    if not python or not launch.tier.spec.approval or run.ad_hoc:
        return True
    load_function(python.function, python.root)
    files = {name: inspect.getattr_static(module, "__file__", None) for name, module in sys.modules.copy().items()}
    imported = [file for name, file in files.items() if file and name.partition(".")[0] not in _HARNESS]
    return is_own_code(launch.project.root, files[python.function.partition(":")[0]] or "", imported)


def _update_baseline(launch: Launch, report: Report) -> str | None:
    obstacle = baseline.obstacle(launch, report)
    can_repeat = not launch.tier.target.recorded  # a file holds the trials that it holds
    if not obstacle and can_repeat and top_up_due(report.outcomes, baseline.carried_over(launch, report.card.run)):
        obstacle = "some cases did not get their five trials; resume the run"
    if obstacle:
        return f"The baseline stays as it was: {obstacle}."
    if not baseline.keep(launch, report.card.run, report.outcomes):
        return None
    file = launch.tier.spec.baseline
    return f"This run is now the baseline of {launch.tier_name}." + (f" Commit {file}." if file else "")
