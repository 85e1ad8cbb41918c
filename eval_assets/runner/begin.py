"""Begins a run, resumes one, or derives one from stored trials, refusing what it must before any call."""

from dataclasses import replace
from datetime import UTC, datetime

from eval_assets.errors import BadInput
from eval_assets.model import Run
from eval_assets.runner import baseline
from eval_assets.runner.git import Checkout, checkout
from eval_assets.runner.launch import Launch
from eval_assets.runner.plan import planned_calls
from eval_assets.runner.preflight import preflight
from eval_assets.store import datasets, runs
from eval_assets.store.datasets import Version

_FIXED = {
    "tier": "tier",
    "dataset_digest": "cases",
    "target_digest": "target",
    "graders_digest": "graders",
    "trials": "number of trials",
}


def begin_run(launch: Launch, eval_run_id: str, version: Version) -> Run:
    tier, store = launch.tier, launch.store
    cases = datasets.load(store, version.digest)
    preflight(tier, version, cases)
    tree = current_checkout(launch)
    run = Run(
        eval_run_id=eval_run_id,
        tier=tier.name,
        started=datetime.now(UTC),
        dataset=version.name,
        dataset_digest=version.digest,
        target=tier.target.describe(),
        target_digest=tier.target.digest(),
        graders_digest=tier.rules.digest(),
        config_digest=tier.digest(),
        trials=tier.spec.trials,
        partition=launch.day.isoformat() if launch.day else None,
        ad_hoc=launch.ad_hoc,
        commit=tree.commit,
        branch=tree.branch,
        dirty=tree.dirty,
    )
    earlier = runs.find(store, eval_run_id)
    baseline.check_request(launch, _continued(earlier, launch, tree) if earlier else run, tree)
    if earlier is None:
        against = baseline.to_compare(launch)
        runs.create(store, run, version.findings, against)
        if not launch.options.stand_in:
            print(f"Plan: {replace(planned_calls(tier, cases), repeats=against is not None)}.", flush=True)
        return run
    if changed := [what for field, what in _FIXED.items() if getattr(earlier, field) != getattr(run, field)]:
        regrade = f" or `eval-assets regrade {eval_run_id}`" if changed == ["graders"] else ""
        raise BadInput(
            f"run {eval_run_id} cannot be resumed: its {' and '.join(changed)} changed since it began. "
            f"Undo the change, or use a new --job-id{regrade}."
        )
    if (earlier.config_digest != run.config_digest or launch.options.baseline) and runs.failed_commit(
        store, eval_run_id
    ):
        raise BadInput(
            f"run {eval_run_id} has failed its commit, and that stays on record. To score it under other gates or "
            f"another baseline, use `eval-assets regrade {eval_run_id}`."
        )
    # By now `latest` would be this very run.
    if launch.options.baseline not in (None, "latest") and (named := baseline.to_compare(launch)):
        if named.eval_run_id == eval_run_id:
            raise BadInput(f"run {eval_run_id} cannot be its own baseline. Name another with --baseline.")
        runs.set_baseline(store, eval_run_id, named)
    resumed = _continued(earlier, launch, tree)
    runs.amend(store, resumed)
    return resumed


def rescored(launch: Launch, earlier: Run, eval_run_id: str, *, may_grade: bool) -> Run:
    """The run to continue with: `earlier` if the config is still its own, else a new one over a copy of its trials."""
    tier, store = launch.tier, launch.store
    is_own = earlier.eval_run_id == eval_run_id
    if earlier.config_digest == tier.digest() and (is_own or not launch.options.baseline):
        return earlier
    if is_own:
        raise BadInput(
            f"the graders or gates are no longer those of run {eval_run_id}. Its trials are kept: "
            f"`eval-assets regrade {eval_run_id}` scores them under the new config, as a new run."
        )
    same_graders = earlier.graders_digest == tier.rules.digest()
    if not (same_graders or may_grade):
        raise BadInput(f"the graders changed since run {earlier.eval_run_id}. Materialize {tier.name}/grades too.")
    tier.rules.check(trials=earlier.trials, variants=tier.variant_families)
    tier.rules.plan.check(datasets.load(store, earlier.dataset_digest), tier.rules.judge)
    run = replace(
        _continued(earlier, launch, current_checkout(launch)),
        eval_run_id=eval_run_id,
        started=datetime.now(UTC),
        graders_digest=tier.rules.digest(),
        regraded_from=earlier.eval_run_id,
    )
    existing = runs.find(store, eval_run_id)
    if existing and (existing.regraded_from, existing.config_digest) != (run.regraded_from, run.config_digest):
        raise BadInput(f"there is another run {eval_run_id} already. Use a new --job-id.")
    against = baseline.to_compare(launch) if launch.options.baseline else runs.baseline(store, earlier.eval_run_id)
    runs.create(store, run, runs.findings(store, earlier.eval_run_id), against, copy_grades=same_graders)
    return existing or run


def current_checkout(launch: Launch) -> Checkout:
    """That of the target, where it comes from another config."""
    root = launch.options.target_from.parent if launch.options.target_from else launch.project.root
    return checkout(root, launch.project.home)


def _continued(run: Run, launch: Launch, tree: Checkout) -> Run:
    """Work that was spread over two commits speaks for neither, so it counts as dirty."""
    return replace(
        run,
        config_digest=launch.tier.digest(),
        ad_hoc=run.ad_hoc or launch.ad_hoc,
        dirty=run.dirty or tree.dirty or tree.commit != run.commit,
    )
