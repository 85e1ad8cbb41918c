"""Decides whether a run approves a commit for release."""

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from eval_assets.metrics.rules import Rules
from eval_assets.model import Run, Trial
from eval_assets.model.scorecard import Scorecard, Validation
from eval_assets.release import approval_store
from eval_assets.store import Store, results, runs
from eval_assets.support.git import commit_of, is_own_code
from eval_assets.support.usercode import load_function
from eval_assets.targets import Target

_OUR_OWN_MODULES = ("eval_assets", "__main__", "__mp_main__")


def why_not_of_its_commit(
    run: Run, trials: Sequence[Trial], target: Target, root: Path, *, failed: bool = False
) -> str | None:
    """The reason why the run is no evidence about its commit, or None if it is.

    A run that `failed` counts against the commit unless the target reported another. One that is down reports none.
    """
    if run.ad_hoc:
        return "the run is ad hoc: its dataset, target, baseline or number of trials is not the tier's own"
    if not run.commit:
        return "the project is not in a git repository with a commit"
    if run.dirty:
        return "the tree had uncommitted changes, the commit changed, or the target's code came from outside it"
    # A trial that crashed may lack a version, but one that answered must have it.
    versions = {trial.version for trial in trials if trial.status == "completed" or trial.version}
    if target.python or target.chat:
        versions.discard(None)
    elif (None in versions or not versions) and not failed:
        return "the target did not report its version"
    for version in filter(None, versions):
        reference = version if re.fullmatch(r"[0-9a-f]{7,64}", version, re.I) else f"refs/tags/{version}"
        if commit_of(root, reference) != run.commit:
            return f"the target reported version {version[:60]!r}, which is not commit {run.commit[:12]}"
    return None


def ran_code_of_this_checkout(target: Target, root: Path) -> bool:
    """Whether a Python target's code all came from this worktree. Ask after the trials, when it has imported it all."""
    if (python := target.python) is None:
        return True
    load_function(python.function, python.root)
    files = {name: inspect.getattr_static(module, "__file__", None) for name, module in sys.modules.copy().items()}
    imported = [file for name, file in files.items() if file and name.partition(".")[0] not in _OUR_OWN_MODULES]
    return is_own_code(root, files[python.function.partition(":")[0]] or "", imported)


def approve(
    store: Store, run: Run, target: Target, rules: Rules, config_digest: str, validations: Mapping[str, Validation]
) -> str | None:
    """Record that the run approves its commit, or give the reason why it does not."""
    card = runs.scorecard(store, run.eval_run_id)
    if card.verdict != "pass":
        return f"the verdict of run {run.eval_run_id} is {card.verdict}"
    if run.config_digest != config_digest:
        return f"the graders or gates changed since run {run.eval_run_id}"
    trials = results.read(store, run.eval_run_id, Trial)
    if why_not := _unvalidated_judge(card, rules, validations) or why_not_of_its_commit(
        run, trials, target, rules.root
    ):
        return why_not
    assert run.commit
    approval_store.record(store, run.eval_run_id)
    later = approval_store.standing(store, run.tier, run.commit).failed_by
    return f"run {later.eval_run_id} has failed on the same commit since" if later else None


def _unvalidated_judge(card: Scorecard, rules: Rules, validations: Mapping[str, Validation]) -> str | None:
    for name, skill in card.skills.items():
        if any(each.validation and each.validation.status != "validated" for each in skill.graders.values()):
            return f"the judge of '{name}' is not validated; see `eval-assets judge validate`"
    for grader in (grader for skill in rules.scored.values() for grader in skill.graders if grader.uses_judge):
        validation = validations.get(grader.digest(rules.judge))
        if validation is None or validation.status != "validated":
            return "the judge has not stayed validated since the run; see `eval-assets judge validate`"
    return None
