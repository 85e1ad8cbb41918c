"""Hands the release package what it needs of a tier: a description of its rules, and the run to review."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from eval_assets.config import Project, Tier
from eval_assets.errors import BadInput
from eval_assets.judge import label_store
from eval_assets.model import Json, Run
from eval_assets.privacy.spelling import texts_and_keys_in
from eval_assets.release import approval_store
from eval_assets.release.approval import Reviewer
from eval_assets.release.attempts import Rulebook
from eval_assets.release.documentation import documentation_test, paths_in_code
from eval_assets.release.rulebook import describe
from eval_assets.steps.grades import grade_apart
from eval_assets.steps.launch import Launch
from eval_assets.support.git import files_digest, git
from eval_assets.support.named_files import matcher
from eval_assets.support.source_files import file_digest, project_modules
from eval_assets.targets import Target

_FILE_NAME = re.compile(r"[\w./-]{1,200}\.[A-Za-z]\w{0,5}")
_KINDS = ("python", "chat", "http", "webhook", "recorded")
_READ_BY_PEOPLE = ("README.md", "README.rst", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "LICENSE.*", "CODEOWNERS")
_DEPENDENCIES = ("requirements*.txt", "pyproject.toml", "*.lock", "eval.sh")


def record_attempt(launch: Launch, run: Run) -> None:
    """Put the run on record before it has results, so that it counts however it ends."""
    if launch.tier.spec.approval and run.commit and not (run.dirty or run.ad_hoc):
        project = launch.project
        is_documentation = documentation_test(launch.tier.target, project.file.relevant_files or ())
        files = relevant_digest(project, project.root, run.commit, skips=is_documentation)
        approval_store.record_attempt(launch.store, run, rulebook_of(project.tier(run.tier)), files)


def approve(launch: Launch, run: Run) -> str | None:
    """Record that the run approves its commit, or give the reason why it does not."""
    tier = launch.tier
    return Reviewer(
        store=launch.store,
        run=run,
        target=tier.target,
        rules=tier.rules,
        rulebook=rulebook_of(launch.project.tier(run.tier)),
        config_digest=tier.digest(),
        tier_names=launch.project.tiers.keys(),
        makes_a_baseline=launch.options.baseline_action is not None,
        validations=label_store.validations(launch.store),
        grade=partial(grade_apart, launch, run, tier.limits.deadline()),
    ).approve()


def rulebook_of(tier: Tier) -> Rulebook:
    """It runs none of the project's code."""
    settings: dict[str, Json] = tier.spec.model_dump(mode="json", exclude={"target", "skills", "gates", "schedule"})
    settings |= {"columns": tier.columns, "limits": tier.limits.model_dump(mode="json")}
    if any(grader.may_read_files for grader in tier.graders):
        settings["files_in_labels"] = files_in_labels(tier) or None
    if isinstance(target := tier.target_or_problem, Target):
        # The rest of a target is the system under test, which is meant to change.
        setting = {"environment": target.environment, "user": target.user}
        settings["target"] = {"kind": kind_of(tier)} | {name: each and each.digest() for name, each in setting.items()}
    return describe(tier.rules, settings, target_modules(tier))


def target_modules(tier: Tier) -> list[str]:
    """The names of the project's modules that a Python target imports."""
    python = tier.target_or_problem.python if isinstance(tier.target_or_problem, Target) else None
    return [*project_modules(python.function.partition(":")[0], python.root)] if python else []


def files_in_labels(tier: Tier) -> dict[str, str]:
    """By name, a digest of each file that a label names. A Python grader may read its right answer from there."""
    if tier.dataset is None:
        return {}
    try:
        labels = [[case.expected, *(turn.expected for turn in case.turns)] for case in tier.cases()]
    except BadInput:  # the run reports it
        return {}
    names = set(filter(_FILE_NAME.fullmatch, texts_and_keys_in(labels)))
    folders = (tier.dataset.parent, tier.graders[0].root)
    return {name: file_digest(folder / name) for folder in folders for name in names if (folder / name).is_file()}


def kind_of(tier: Tier) -> str:
    return next(kind for kind in _KINDS if getattr(tier.target, kind))


def relevant_digest(
    project: Project,
    folder: Path,
    commit: str,
    *,
    without: str | None = None,
    skips: Callable[[str], bool] | None = None,
) -> str | None:
    """A digest of the commit's files that can change the project's results, or None if git cannot list them.

    `folder` is the config's folder in a checkout that has the commit. `without` is one more file to leave out, and
    `skips` tells which others to leave out.
    """
    patterns = [each.rstrip("/") for each in project.file.relevant_files or ()]
    wanted = [f":(glob){each}" for each in patterns if not each.startswith("!")]
    ignored = [f":(exclude,glob){each[1:]}" for each in patterns if each.startswith("!")]
    ignored += [f":(exclude,literal){without}"] if without else []
    targets = (tier.target for tier in project.tiers.values() if isinstance(tier.target_or_problem, Target))
    is_read_by_target = matcher({path for target in targets for path in paths_in_code(target)})
    unread = (name for name in _READ_BY_PEOPLE if not is_read_by_target(name))
    ignored += [f":(exclude,glob{top}){name}" for name in unread for top in ("", ",top")]
    # A pattern that matches nothing may be misspelt, and must not hide the files that it was meant for.
    if not wanted or not all(files_digest(folder, commit, [each]) for each in wanted):
        return files_digest(folder, commit, [":(top)", *ignored], skips)
    parents = Path(git(folder, "rev-parse", "--show-prefix") or "").parents
    dependencies = [f":(top,glob){(parent / name).as_posix()}" for parent in parents for name in _DEPENDENCIES]
    return files_digest(folder, commit, [".", *wanted, *dependencies, *ignored], skips)
