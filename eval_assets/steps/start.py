"""Begins a run, resumes one, or derives one from stored trials, refusing what it must before any call."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from eval_assets.errors import BadInput
from eval_assets.model import Run
from eval_assets.reports.copies import check_url
from eval_assets.steps import resuming
from eval_assets.steps.batches import check_batches
from eval_assets.steps.code_digests import code_digests
from eval_assets.steps.launch import Launch
from eval_assets.steps.planned_calls import planned_calls
from eval_assets.steps.preflight import preflight, require_judge_key
from eval_assets.steps.scoring import score
from eval_assets.steps.selection import cases_to_check
from eval_assets.store import datasets, runs
from eval_assets.store.datasets import DatasetVersion
from eval_assets.support.git import Checkout
from eval_assets.support.source_files import project_modules


def check_run_id(eval_run_id: str) -> None:
    if not re.fullmatch(r"\w[\w.@+=-]{0,127}", eval_run_id, re.ASCII) or eval_run_id == "latest":
        raise BadInput("a run's id (--job-id) takes up to 128 letters, digits and . _ - @ + =, and cannot be 'latest'.")


def begin_run(launch: Launch, eval_run_id: str, version: DatasetVersion) -> Run:
    """Store a new run, or take up the one that already has this id."""
    store, cases = launch.store, datasets.load(launch.store, version.digest)
    earlier = runs.find(store, eval_run_id)
    is_finished = earlier is not None and not resuming.has_work_left(launch, earlier)
    if is_finished and launch.options.baseline_action != "accept":
        raise resuming.already_finished(eval_run_id)
    preflight(launch.tier, version, cases_to_check(store, version.digest, version.selection))
    check_batches(launch, eval_run_id, cases)
    if launch.project.file.reports:
        check_url(launch.project.file.reports)
    tree = launch.checkout()
    run = new_run(launch, eval_run_id, version, tree)
    runs.adopt_earlier(store, run)
    launch.baseline.check_action(_continued(earlier, launch, tree) if earlier else run, tree)
    if earlier:
        resuming.refuse_changes(launch, earlier, run)
        return earlier if is_finished else _resumed(launch, earlier, tree)
    launch.tier.target.check_new_run(eval_run_id)
    against = launch.baseline.to_compare()
    runs.create(store, run, version.findings, against)
    if not launch.options.sanity_agent:
        print(f"Plan: {replace(planned_calls(launch.tier, cases), repeats=against is not None)}.", flush=True)
    if launch.baseline.records_the_first(run):
        print("The tier has no baseline yet. To become it, this run may give each case five trials.", flush=True)
    return run


def new_run(launch: Launch, eval_run_id: str, version: DatasetVersion, tree: Checkout) -> Run:
    """The record of what a run would evaluate if it began now."""
    tier, python = launch.tier, launch.tier.target.python
    return Run(
        eval_run_id=eval_run_id,
        tier=tier.name,
        started=datetime.now(UTC),
        dataset=version.name,
        dataset_digest=version.digest,
        production=version.production,
        target=tier.target.describe(),
        target_digest=tier.target.digest(),
        graders_digest=tier.rules.digest(),
        config_digest=tier.digest(),
        trials=tier.spec.trials,
        partition=launch.day.isoformat() if launch.day else None,
        ad_hoc=launch.ad_hoc,
        why_ad_hoc=launch.why_ad_hoc,
        selection=version.selection,
        commit=tree.commit,
        branch=tree.branch,
        dirty=tree.dirty,
        why_dirty=tree.why_dirty,
        code_digests=code_digests(launch),
        target_models=(tier.target.model.model,) if tier.target.model else (),
        target_modules=tuple(sorted(project_modules(python.function.partition(":")[0], python.root))) if python else (),
    )


def _resumed(launch: Launch, earlier: Run, tree: Checkout) -> Run:
    store, eval_run_id, named = launch.store, earlier.eval_run_id, launch.options.baseline
    if (earlier.config_digest != launch.tier.digest() or named) and runs.failed_commit(store, eval_run_id):
        raise BadInput(
            f"run {eval_run_id} has failed its commit, and that stays on record. To score it under other gates or "
            f"another baseline, use `eval-assets regrade {eval_run_id}`."
        )
    if named == eval_run_id:
        raise BadInput(f"run {eval_run_id} cannot be its own baseline. Name another with --baseline.")
    # By now `latest` would be this very run. A run that began with no baseline meets one that has been made since.
    takes_baseline = named != "latest" if named else runs.baseline(store, eval_run_id) is None
    if takes_baseline and (against := launch.baseline.to_compare()) and against.eval_run_id != eval_run_id:
        runs.set_baseline(store, eval_run_id, against)
    resumed = _continued(earlier, launch, tree)
    runs.amend(store, resumed)
    print(resuming.describe_kept(launch, resumed), flush=True)
    return resumed


def run_to_grade(launch: Launch, earlier: Run, eval_run_id: str, *, may_grade: bool) -> Run:
    """The run to continue with: `earlier` if the config is still its own, else a new one over a copy of its trials."""
    tier, store = launch.tier, launch.store
    if earlier.erased:
        raise BadInput(
            f"some of run {earlier.eval_run_id}'s text has been erased or has expired, so it cannot be graded or "
            "scored again. Its scorecard stays. Run the tier anew."
        )
    is_own = earlier.eval_run_id == eval_run_id
    if is_own and launch.options.baseline_action == "accept":
        return earlier
    may_be_stale = may_grade and bool(launch.options.regrade) and any(each.may_read_files for each in tier.graders)
    if earlier.config_digest == tier.digest() and (is_own or (_can_go_on(launch, earlier) and not may_be_stale)):
        return earlier
    if is_own:
        raise BadInput(
            f"the graders or gates are no longer those of run {eval_run_id}. Its trials are kept: "
            f"`eval-assets regrade {eval_run_id}` scores them under the new config, as a new run."
        )
    same_graders = earlier.graders_digest == tier.rules.digest() and not may_be_stale
    if not (same_graders or may_grade):
        raise BadInput(f"the graders changed since run {earlier.eval_run_id}. Materialize {tier.name}/grades too.")
    tier.rules.check(trials=earlier.trials, variants=tier.variant_families)
    cases = cases_to_check(store, earlier.dataset_digest, earlier.selection)
    tier.rules.plan.check(cases, tier.rules.judge)
    require_judge_key(tier, cases)
    run = replace(
        _continued(earlier, launch, launch.checkout()),
        eval_run_id=eval_run_id,
        started=datetime.now(UTC),
        graders_digest=tier.rules.digest(),
        regraded_from=earlier.eval_run_id,
    )
    existing = runs.find(store, eval_run_id)
    if existing and (existing.regraded_from, existing.config_digest) != (run.regraded_from, run.config_digest):
        raise BadInput(f"there is another run {eval_run_id} already. Use a new --job-id.")
    if existing and not resuming.has_work_left(launch, existing):
        raise resuming.already_finished(eval_run_id)
    against = None if launch.options.baseline else runs.baseline(store, earlier.eval_run_id)
    if against is None and (launch.options.baseline or launch.tier.spec.baseline):
        against = launch.baseline.to_compare()
    runs.create(store, run, runs.findings(store, earlier.eval_run_id), against, copy_grades=same_graders)
    return existing or run


def _can_go_on(launch: Launch, run: Run) -> bool:
    """Whether `run` itself can be graded and scored again, which must never change a finished scorecard.

    The config is the same, but a newer validation of the judge can still give another scorecard.
    """
    if launch.options.baseline:
        return False
    if resuming.has_work_left(launch, run):
        return True
    return score(launch, run).card == runs.scorecard(launch.store, run.eval_run_id)


def _continued(run: Run, launch: Launch, tree: Checkout) -> Run:
    return replace(
        with_checkout(run, tree),
        config_digest=launch.tier.digest(),
        ad_hoc=run.ad_hoc or launch.ad_hoc,
        why_ad_hoc=run.why_ad_hoc or launch.why_ad_hoc,
    )


def with_checkout(run: Run, tree: Checkout) -> Run:
    """The run, after more work in this checkout. Work that is spread over two commits speaks for neither."""
    moved = f"the checkout moved from {(run.commit or 'no commit')[:12]} to {(tree.commit or 'no commit')[:12]}"
    why = tree.why_dirty if tree.commit == run.commit else moved
    return replace(run, dirty=True, why_dirty=why) if why and not run.dirty else run
