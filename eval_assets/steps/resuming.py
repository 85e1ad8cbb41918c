"""Decides what a run id that is already in the store means: a run to resume, or one to refuse."""

from eval_assets.errors import BadInput
from eval_assets.model import Grade, Run, Trial
from eval_assets.model.outcomes import UNGRADED
from eval_assets.regression.next_baseline import top_up_due
from eval_assets.regression.regrading import regrading_due
from eval_assets.regression.repeats_due import repeats_due
from eval_assets.steps.code_digests import changed_code
from eval_assets.steps.grades import pending_grades
from eval_assets.steps.launch import Launch
from eval_assets.steps.trials import reported_versions
from eval_assets.store import results, runs

_MUST_STAY = {
    "tier": "tier",
    "dataset_digest": "cases",
    "target_digest": "target",
    "graders_digest": "graders",
    "trials": "number of trials",
}


def has_work_left(launch: Launch, run: Run) -> bool:
    """Whether a resume has anything to do: a verdict to reach, or a trial or a grade that is still missing."""
    store = launch.store
    if not runs.has_scorecard(store, run.eval_run_id):
        return True
    card = runs.scorecard(store, run.eval_run_id)
    if card.trials.unreached or results.count(store, run, Grade)["ungraded"]:
        return True
    if (run.tier, run.graders_digest) != (launch.tier_name, launch.tier.rules.digest()):
        return any(skill.ungraded for skill in card.skills.values())
    if pending_grades(launch, run):
        return True
    now, against = runs.outcomes(store, run.eval_run_id), runs.baseline(store, run.eval_run_id)
    if card.regression and card.regression.verdict == "inconclusive" and against:
        earlier = (outcomes for cases in against.results.values() for outcomes in cases.values())
        ungraded = launch.baseline.has_outputs and any(UNGRADED in outcomes for outcomes in earlier)
        if repeats_due(now, against) or (ungraded and regrading_due(now, against)):
            return True
    # A run that was to become the baseline may have been cut short while it gave its cases five trials each.
    wanted_as_baseline = (
        card.trials.extra if launch.options.baseline_action else card.verdict == "pass" and not run.dirty
    )
    if not wanted_as_baseline or not launch.baseline.is_candidate(run) or launch.tier.target.recorded:
        return False
    return bool(card.regression or launch.options.baseline_action) and bool(
        top_up_due(now, launch.baseline.carried_over(run))
    )


def already_finished(eval_run_id: str) -> BadInput:
    return BadInput(
        f"run {eval_run_id} has finished, and its results say nothing about the target as it is now. Use a new "
        f"--job-id to evaluate again, or `eval-assets show {eval_run_id}` to read it."
    )


def refuse_changes(launch: Launch, earlier: Run, now: Run) -> None:
    """Raise BadInput unless the results that are kept and those still to come would be about the same system."""
    changed = [what for field, what in _MUST_STAY.items() if getattr(earlier, field) != getattr(now, field)]
    # A run is often accepted as the baseline after its changes were committed.
    across_commits = launch.options.baseline_action == "accept"
    if not changed and earlier.commit != now.commit and not across_commits:
        changed.append("commit")
    if not changed and changed_code(launch, earlier, python_only=across_commits):
        changed.append("project's code")
    if changed:
        regrade = f" or `eval-assets regrade {earlier.eval_run_id}`" if changed == ["graders"] else ""
        raise BadInput(
            f"run {earlier.eval_run_id} cannot be resumed: its {' and '.join(changed)} changed since it began. "
            f"Undo the change, or use a new --job-id{regrade}."
        )


def describe_kept(launch: Launch, run: Run) -> str:
    trials, grades = results.count(launch.store, run, Trial), results.count(launch.store, run, Grade)
    kept, planned = trials["completed"] + trials["crashed"], len(launch.cases(run)) * run.trials
    graded = grades.total() - grades["ungraded"]
    said = f"Resuming run {run.eval_run_id}: kept {kept:,} of {planned:,} trials, and {graded:,} grades."
    if kept and launch.tier.target.remote and not reported_versions(launch, run):
        said += " The target reports no version. If it has been deployed again since, use a new --job-id."
    return said
