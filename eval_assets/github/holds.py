"""Finds the changes of a pull request that reach its verdict although the base branch's rules judge it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from eval_assets.config import Project, Tier
from eval_assets.github.changes import content_of
from eval_assets.graders.builtin.python_function import PythonGrader
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Scorecard
from eval_assets.regression.pairing import PASS_RATE, Pairing, gated_series
from eval_assets.steps.approval import files_in_labels, relevant_digest, target_modules
from eval_assets.support.git import commit_of
from eval_assets.support.named_files import data_file_digests
from eval_assets.support.wording import some
from eval_assets.targets import Target

_HASH_OR_NUMBERED_TAG = re.compile(r"[0-9a-fA-F]{7,64}|\w[\w./-]{0,60}\d[\w.-]{0,20}")


def changes_of_setting(head: Tier, base: Tier, start: Tier | None) -> Iterator[str]:
    """The simulated user and the starting state are part of the test, although they come with the target."""
    earlier = [_setting_of(each) for each in (base, start) if each and isinstance(each.target_or_problem, Target)]
    for name, digest in _setting_of(head).items():
        if earlier[0][name] is not None and all(each[name] != digest for each in earlier):
            yield f"The pull request changes {name}, so the base branch's cases may test less than before."


def other_deployments(
    versions: Iterable[str | None], head: Project, target: Target, checkouts: Sequence[Path]
) -> Iterator[str]:
    """A target may report a commit of this repository that lacks the pull request's change, as after a failed deploy.

    `checkouts` are the config's folders in which to look for that commit, since each may hold only one.
    """
    # Outputs are committed after the commit that gave them.
    recording = target.recorded.file if target.recorded and not Path(target.recorded.file).is_absolute() else None
    own = relevant_digest(head, head.root, "HEAD", without=recording)
    for version in sorted({each for each in versions if each and _HASH_OR_NUMBERED_TAG.fullmatch(each)}):
        for folder in checkouts:
            if commit := commit_of(folder, version):
                if own is None or relevant_digest(head, folder, commit, without=recording) != own:
                    step = "Record its outputs" if target.recorded else "Deploy it"
                    yield f"The answers are from commit {commit[:12]}, and not this change. {step}, and run again."
                break


def is_baseline_of(baseline: Outcomes, project: Project) -> bool:
    """Whether the baseline is known to come from the code that the project has checked out."""
    if not (baseline.commit and (tier := project.tiers.get(baseline.tier))):
        return False
    commits = (baseline.commit, "HEAD")
    then, now = (relevant_digest(project, project.root, each, without=tier.spec.baseline) for each in commits)
    return now is not None and then == now


def failing_as_in_baseline(now: Outcomes, baseline: Outcomes) -> set[tuple[str, str]]:
    """Each gated skill and case that fails in every trial of both, and so counts against nobody."""
    pairing = Pairing(now, baseline)
    return {
        (series.skill, pair.case_id)
        for series in gated_series(now)
        for pair in (pairing.pairs(series) if series.metric == PASS_RATE else ())
        if not any(pair.before) and set(pair.planned) == {0.0}
    }


def undone_fixes(failing: Collection[tuple[str, str]], on_base: Scorecard) -> Iterator[str]:
    """`on_base` is a run of the `failing` cases on the code that the pull request began with."""
    flips = on_base.regression.flips if on_base.regression else ()
    if undone := [flip.case_id for flip in flips if flip.change == "fixed" and (flip.skill, flip.case_id) in failing]:
        yield f"The pull request fails {some(undone)}, which the base branch has fixed since its baseline was made."


def credit_for_earlier_fixes(card: Scorecard) -> Iterator[str]:
    """A fixed case makes up for a broken one. If the baseline is behind the base branch, the fix may be another's."""
    flips = card.regression.flips if card.regression else ()
    if not (broken := [flip.case_id for flip in flips if flip.change == "broken"]):
        return
    yield (
        f"The pull request breaks {some(broken)}. The fixes that make up for that may not be its own, since the "
        "baseline may be older than the code that the branch began with. Renew the baseline, and update the branch."
    )


def _setting_of(tier: Tier) -> dict[str, str | None]:
    user, environment = tier.target.user, tier.target.environment
    return {
        "the simulated user": user.digest() if user else None,
        "the environment's starting state": environment.start_digest() if environment else None,
    }


def changes_of_graders_files(head: Tier, base: Tier) -> Iterator[str]:
    """The run's working folder is the pull request's, so a grader that opens `banned.txt` gets that copy."""
    files = _files_opened_from_working_folder(base)
    if differing := [file for file in files if content_of(base.root / file) != content_of(head.root / file)]:
        yield (
            f"A grader may read {some(differing)} from the working folder, where the pull request's copy differs from "
            "the base branch's. A path that is built from `__file__` gets the base branch's."
        )


def _files_opened_from_working_folder(tier: Tier) -> Sequence[str]:
    functions = [grader.function for grader in tier.graders if isinstance(grader, PythonGrader)]
    files = set(files_in_labels(tier) if functions else ())
    if tier.rules.judge and tier.rules.judge.function:
        functions.append(tier.rules.judge.function)
    for function in functions:
        files.update(data_file_digests(function, tier.root, target_modules(tier), only_relative=True))
    return sorted(files)
