"""The story of one run, from top to bottom: dataset, trials, grades, repeats, scorecard and approval.

Each step is a method of `Evaluation`, and each Dagster asset of a tier calls one of them. A step reads what the step
before it left in the store, does only the work that is still pending, and commits each result as it comes. That is
why a run can be resumed, regraded or spread over machines. The details of each step are in `steps/`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Protocol

from eval_assets.errors import BadInput
from eval_assets.model import Run
from eval_assets.model.scorecard import Scorecard
from eval_assets.regression.repeats import Repeats
from eval_assets.release.commits import (
    why_code_is_not_the_commits,
    why_config_is_not_the_commits,
    why_dataset_is_not_the_commits,
    why_inputs_are_not_the_commits,
    why_not_of_its_commit,
)
from eval_assets.release.target_variables import why_a_setting_differs
from eval_assets.reports import Report, write_reports
from eval_assets.reports.copies import copy_reports, copy_url
from eval_assets.reports.stored import with_the_past
from eval_assets.reports.summary import is_incomplete
from eval_assets.steps.approval import approve, record_attempt
from eval_assets.steps.batches import delete_leftovers, is_batched, uses_batches, without_batches
from eval_assets.steps.dataset import build_dataset
from eval_assets.steps.fail_fast import run_until_failed
from eval_assets.steps.grades import grade_apart, grade_trials
from eval_assets.steps.launch import Launch
from eval_assets.steps.scoring import score
from eval_assets.steps.start import begin_run, check_run_id, run_to_grade, with_checkout
from eval_assets.steps.trials import repeat_trials, reported_versions, run_trials
from eval_assets.store import report_folders, runs
from eval_assets.store.datasets import DatasetVersion
from eval_assets.store.steps import Step, StepLog, StepResult


class Workers(Protocol):
    """Other machines that do a step's pending work in place of this process."""

    def wait_until_ready(self) -> None: ...

    def work(self, run: Run, step: Literal["trials", "grades"], deadline: float | None) -> None: ...


@dataclass(frozen=True)
class Evaluation:
    """One launch of a tier. Call its steps in order, or only the later ones to go on from the tier's newest run."""

    launch: Launch
    launch_id: str
    """Sets this launch's steps apart from those of any other that is going on. A retry has its first try's id."""
    eval_run_id: str
    """The id of the run that this launch begins or resumes."""
    workers: Workers | None = None

    def __post_init__(self) -> None:
        check_run_id(self.eval_run_id)

    def is_ad_hoc(self) -> bool:
        """An ad hoc run has other cases, another target, another baseline or fewer trials than the tier's config.

        It never moves a baseline or an approval. A launch that resumes or regrades such a run is ad hoc too.
        """
        store, regrade = self.launch.store, self.launch.options.regrade
        earlier = runs.get(store, regrade) if regrade else runs.find(store, self.eval_run_id)
        return self.launch.ad_hoc or bool(earlier and earlier.ad_hoc)

    def dataset(self) -> DatasetVersion:
        """Read the tier's file or sample production, check the cases, and store them by digest."""
        version = build_dataset(self.launch)
        self._save_result("dataset", StepResult(dataset=version))
        return version

    def trials(self, *, grades_follow: bool = True) -> Run:
        """Begin the run, or resume it, and call the target for each trial that has no result yet.

        If this launch goes on to the grades, the judge is asked about each trial as soon as it ends.
        """
        launch, dataset = self.launch, self._result_of("dataset").dataset
        assert dataset
        if self.workers:  # before the run exists and before its time limit starts
            self.workers.wait_until_ready()
        with launch.store.hold(self.eval_run_id):
            run = begin_run(launch, self.eval_run_id, dataset)
            record_attempt(launch, run)
            deadline = launch.tier.limits.deadline()
            if self.workers and not is_batched(launch, run, launch.tier.target.model):
                self.workers.work(run, "trials", deadline)
                judged = False
            elif launch.options.fail_fast and grades_follow and not uses_batches(launch, run):
                run_until_failed(launch, run, deadline)
                judged = True
            else:
                versions = reported_versions(launch, run)
                judged = run_trials(launch, run, deadline, earlier_versions=versions, judge_early=grades_follow)
        result = StepResult(eval_run_id=run.eval_run_id, called_target=True, judged=judged, deadline=deadline)
        self._save_result("trials", result, run)
        return run

    def grades(self) -> Run:
        """Grade each trial that lacks a grade, then run the repeats that the comparison with the baseline needs."""
        launch, regrade = self.launch, self.launch.options.regrade
        before = StepResult(eval_run_id=regrade) if regrade else self._result_of("trials")
        # If the config has changed since those trials, this is a new run over a copy of them.
        run = run_to_grade(launch, self._run_of(before), self.eval_run_id, may_grade=True)
        judged = before.judged and run.eval_run_id == before.eval_run_id
        deadline = before.deadline or launch.tier.limits.deadline()
        with launch.store.hold(run.eval_run_id):
            if self.workers and not is_batched(launch, run, launch.tier.rules.judge):
                self.workers.work(run, "grades", deadline)
            else:
                grade_trials(launch, run, deadline, with_judge=not judged)
            self._repeats(run, deadline, may_call_target=before.called_target)
            delete_leftovers(launch, run, deadline, called_target=before.called_target)
        self._save_result("grades", StepResult(eval_run_id=run.eval_run_id, called_target=before.called_target), run)
        return run

    def _repeats(self, run: Run, deadline: float | None, *, may_call_target: bool) -> None:
        launch, baseline = self.launch, self.launch.baseline

        def repeat(launch: Launch, trials_by_case: Mapping[str, int]) -> None:
            judged = repeat_trials(launch, run, deadline, trials_by_case)
            grade_trials(launch, run, deadline, trials_by_case, with_judge=not judged)

        repeats = Repeats(launch.store, run, launch.tier.rules)
        if baseline.has_outputs:
            repeats.regrade_baseline(partial(grade_apart, launch, run, deadline))
        if not may_call_target or (launch.options.fail_fast and score(launch, run).card.verdict == "fail"):
            return
        repeats.confirm_flips(partial(repeat, without_batches(launch)))  # few cases, in several rounds
        # A run that is about to become the baseline needs five trials of each case that the old baseline lacks.
        if baseline.is_candidate(run) and repeats.needs_top_up(carried_over := baseline.carried_over(run)):
            report = score(launch, run)
            if not baseline.obstacle(report.card, report.results.trials):
                repeats.top_up(partial(repeat, launch), carried_over)

    def scorecard(self) -> tuple[Scorecard, str | None]:
        """Score the run, write its reports, and move the baseline if the run has earned that.

        Returns the scorecard, and a sentence on the baseline if the run could have become it.
        """
        launch, before = self.launch, self._result_of("grades")
        run = run_to_grade(launch, self._run_of(before), self.eval_run_id, may_grade=False)
        if run.regraded_from:
            record_attempt(launch, run)
        with launch.store.hold(run.eval_run_id):
            if before.called_target:
                run = self._marked_dirty_if_code_changed(run)
            card, note = self._finish(run, may_move_baseline=before.called_target)
        self._save_result("scorecard", StepResult(eval_run_id=run.eval_run_id, note=note), run)
        return card, note

    def _finish(self, run: Run, *, may_move_baseline: bool) -> tuple[Scorecard, str | None]:
        launch, store = self.launch, self.launch.store
        report = with_the_past(store, score(launch, run))
        if launch.options.baseline_action == "accept" and runs.has_scorecard(store, run.eval_run_id):
            stored = runs.scorecard(store, run.eval_run_id)
            if not is_incomplete(stored):  # accepting a finished run leaves its verdict and its reports as they are
                return stored, self._move_baseline(report)
        write_reports(report, folder := launch.report_folder(run.eval_run_id))
        report_folders.record(store, run.eval_run_id, folder)
        if url := launch.project.file.reports:
            report_folders.record(store, run.eval_run_id, copy_url(url, run.eval_run_id))
            copy_reports(folder, url, run.eval_run_id)
        note = self._move_baseline(report) if may_move_baseline and launch.baseline.is_candidate(run) else None
        # The scorecard is stored last, so that a run that dies while it reports can still be resumed.
        runs.finish(store, report.card, report.outcomes, self._evaluated_commit(report))
        return report.card, note

    def approval(self) -> tuple[Run, str | None]:
        """Approve the run's commit for release. Returns the run, and the reason if it approves nothing."""
        run = self._run_of(self._result_of("scorecard"))
        return run, approve(self.launch, run)

    def _marked_dirty_if_code_changed(self, run: Run) -> Run:
        """A run speaks for its commit only if the checkout was still that commit, unchanged, when the trials ended."""
        if not run.commit or run.dirty:
            return run
        launch = self.launch
        run = with_checkout(run, launch.checkout())
        if launch.tier.spec.approval and not (run.ad_hoc or run.dirty):
            root, replaced_by = launch.project.root, launch.project.variable_replacing_target(run.tier)
            why = why_config_is_not_the_commits(launch.project.path)
            why = why or why_code_is_not_the_commits(launch.tier.target, root, replaced_by, run.started)
            why = why or why_dataset_is_not_the_commits(launch.dataset, partial(launch.cases, run), root)
            why = why or why_inputs_are_not_the_commits(launch.tier.dataset, launch.tier.cases, root)
            # Last, since a failure still counts against the commit if this is the only reason.
            if why := why or why_a_setting_differs(launch.tier.target):
                run = replace(run, dirty=True, why_dirty=why)
        if run.dirty:
            runs.amend(launch.store, run)
        return run

    def _move_baseline(self, report: Report) -> str | None:
        can_repeat = not self.launch.tier.target.recorded
        return self.launch.baseline.update(report.card, report.outcomes, report.results.trials, can_repeat=can_repeat)

    def _evaluated_commit(self, report: Report) -> str | None:
        """The commit that the verdict counts for or against, in a tier that gives approvals."""
        tier, run, failed = self.launch.tier, report.card.run, report.card.verdict == "fail"
        if not tier.spec.approval or run.ad_hoc:
            return None
        store, trials = self.launch.store, report.results.trials
        why_not = why_not_of_its_commit(store, run, trials, tier.target, tier.root, failed=failed)
        return None if why_not else run.commit

    # How the steps hand over to each other.

    @cached_property
    def _steps(self) -> StepLog:
        return StepLog(self.launch.store, self.launch_id, self.launch.tier_name, self.launch.day)

    def _save_result(self, step: Step, result: StepResult, run: Run | None = None) -> None:
        self._steps.record(step, result, ad_hoc=self.launch.ad_hoc or bool(run and run.ad_hoc))

    def _result_of(self, step: Step) -> StepResult:
        """The step's result in this launch. If this launch did not run that step, the tier's newest result."""
        if own := self._steps.of_this_launch(step):
            return own
        if earlier := self._steps.of_the_tier(step):
            return replace(earlier, called_target=False, judged=False, deadline=None)
        day = f" for {self.launch.day}" if self.launch.day else ""
        raise BadInput(f"{self.launch.tier_name}/{step} has nothing recorded{day}. Materialize it too.")

    def _run_of(self, result: StepResult) -> Run:
        assert result.eval_run_id
        return runs.get(self.launch.store, result.eval_run_id)
