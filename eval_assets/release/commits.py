"""Decides whether a run is evidence about the commit that it names."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from types import ModuleType

from eval_assets.model import Case, Run, Trial
from eval_assets.release import approval_store
from eval_assets.release.installed_copies import stale_copy
from eval_assets.release.outside_files import (
    files_that_belong_inside,
    uninstalled_modules,
    why_answers_may_be_cached,
    why_outside,
)
from eval_assets.release.running_servers import why_server_may_be_stale
from eval_assets.release.target_files import (
    data_files_in_code,
    data_names_in_code,
    deciding_files,
    disk_cache_of,
    files_used,
)
from eval_assets.release.target_variables import CHANGES_A_SETTING, why_a_variable_replaces_it
from eval_assets.store import Store, results
from eval_assets.support.git import (
    checkouts_of,
    commit_of,
    foreign_file,
    git,
    ignored_file,
    is_in_repository,
    is_tracked,
)
from eval_assets.support.home import LASTING_CONFIG
from eval_assets.support.opened_files import OpenedFiles
from eval_assets.support.usercode import files_opened_by, load_function
from eval_assets.targets import Target

_OUR_OWN_MODULES = ("eval_assets", "__main__", "__mp_main__")


def why_not_of_its_commit(
    store: Store, run: Run, trials: Iterable[Trial], target: Target, root: Path, *, failed: bool = False
) -> str | None:
    """The reason why the run is no evidence about its commit, or None if it is.

    A run that `failed` counts against the commit unless the target reported another. One that is down reports none.
    """
    if run.ad_hoc:
        return f"the run is ad hoc: {run.why_ad_hoc or 'it was launched with options of its own'}"
    if not run.commit and is_in_repository(root):
        return f"git finds no commit in {root}; `git log` there says why"
    if not run.commit:
        return "the project is in no git repository, and EVALS_COMMIT does not hold the full hash of its commit"
    # A deployment may have the same setting, so the commit's own code has failed.
    if run.dirty and not (failed and CHANGES_A_SETTING in (run.why_dirty or "")):
        return run.why_dirty or "the tree was not its commit throughout the run"
    # A trial that crashed may lack a version, but one that answered must have it.
    versions = {trial.version for trial in trials if trial.status == "completed" or trial.version}
    if not (target.python or target.chat or failed) and (None in versions or not versions):
        return "the target did not report its version"
    if version := min(other_versions(run, versions, root), default=None):
        return f"the target reported version {version[:60]!r}, which is not commit {run.commit[:12]}"
    tags = {version for version in versions if version and not _is_hash_of(run, version)}
    if tags and not failed and (tag := _moving_tag(store, run, tags)):
        return (
            f"the target reported the tag {tag[:60]!r}, which does not stay on one commit, so it may be running an "
            "earlier one. Have it report the commit's hash, or a new numbered tag"
        )
    return None


def _moving_tag(store: Store, run: Run, tags: set[str]) -> str | None:
    """A tag with no number, such as `latest`, or one that stood for another commit in an earlier attempt."""
    if unnumbered := [tag for tag in tags if not re.search(r"\d", tag)]:
        return min(unnumbered)
    for attempt in approval_store.attempts(store, run.tier):
        if attempt.speaks_for_commit and attempt.run.commit != run.commit:
            reported = {trial.version for trial in results.read(store, attempt.eval_run_id, Trial)}
            if moved := tags & reported:
                return min(moved)
    return None


def _is_hash_of(run: Run, version: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{7,64}", version, re.I)) and (run.commit or "").startswith(version.lower())


def other_versions(run: Run, versions: Iterable[str | None], root: Path) -> set[str]:
    """Those of the reported versions that are neither the run's commit nor a tag of it."""
    not_its_hash = (each for each in set(versions) if each and not _is_hash_of(run, each))
    return {each for each in not_its_hash if commit_of(root, f"refs/tags/{each}") != run.commit}


def why_code_is_not_the_commits(target: Target, root: Path, replaced_by: str | None, started: datetime) -> str | None:
    """A reason that names a file of the target which the commit lacks. Ask after the trials, when all are imported.

    `replaced_by` is the environment variable, if any, that has put other code or files in place of the commit's.
    """
    if replaced_by:
        return (
            f"the variable {replaced_by} replaced code, a model or a file that the commit names for the target. Unset "
            "it, or give this tier a `target` of its own"
        )
    if python := target.python:
        load_function(python.function, python.root)
    if reason := why_a_variable_replaces_it(target):
        return reason
    # A candidate's worktree begins with the commit's files alone, and so without the project's cache.
    if library := disk_cache_of(target, only_outside=bool(os.environ.get(LASTING_CONFIG))):
        return (
            f"the target keeps results with {library}, so its answers may be an earlier commit's. Keep that cache "
            "inside the project, and evaluate the commit alone with `eval-assets candidate HEAD`"
        )
    imported = _imported_files()
    if python:
        module = python.function.partition(":")[0]
        if file := foreign_file(root, _file_of(sys.modules[module]) or module, imported):
            return f"the target's code came from {file}, outside this checkout"
    if target.functions() and (stale := stale_copy(root, imported)):
        copy, own = stale
        return f"the installed {copy} was imported, and differs from the commit's {own}. Install the commit's package"
    if reason := why_server_may_be_stale(target):
        return reason
    deciding = deciding_files(target)
    read = [*map(str, deciding)]
    named = map(str, data_files_in_code(target, started))
    return _why_foreign(root, read) or why_outside(root, deciding) or _why_ignored(root, imported, [*read, *named])


def why_opened_files_are_not_the_commits(target: Target, home: Path, started: datetime) -> str | None:
    """A reason that names a file which the target was seen to use in this process, and which the commit lacks."""
    if not (top := git(target.root, "rev-parse", "--show-toplevel")):
        return None
    imported = _imported_files()
    read = files_opened_by(target.functions(), target.root)
    modules = read & {*map(Path, imported)}
    opened = read - modules
    for server in target.environment.servers if target.environment else ():
        opened.update(server.files_in_variables())
    if not target.root.is_relative_to(home):
        opened = {path for path in opened if not path.is_relative_to(home)}
    checkouts = checkouts_of(target.root, map(str, opened))
    named = data_files_in_code(target, started)
    used = [*map(str, files_used(target, [*map(Path, checkouts)], named, Path(top), started))]
    # A binary file may rightly be out of git. One that is in git must come from this commit like any other.
    tracked_elsewhere = [file for file, tree in checkouts.items() if tree != top and is_tracked(Path(tree), Path(file))]
    in_no_checkout = [each for each in opened if str(each) not in checkouts]
    elsewhere = files_that_belong_inside(in_no_checkout, named, data_names_in_code(target), Path(top), started)
    return (
        _why_foreign(target.root, [*used, *tracked_elsewhere])
        or why_outside(target.root, [*elsewhere, *uninstalled_modules(modules)])
        or _why_ignored(target.root, imported, used)
        or why_answers_may_be_cached(in_no_checkout, started)
    )


def _file_of(module: ModuleType) -> str | None:
    file: str | None = inspect.getattr_static(module, "__file__", None)  # a lazy module would load if it were asked
    return file


def _imported_files() -> list[str]:
    modules = (each for name, each in sys.modules.copy().items() if name.partition(".")[0] not in _OUR_OWN_MODULES)
    return [*filter(None, map(_file_of, modules))]


def _why_foreign(root: Path, read: list[str]) -> str | None:
    file = foreign_file(root, None, read) if read else None
    return file and f"the target read {file}, which is in another checkout"


def _why_ignored(root: Path, imported: list[str], read: list[str]) -> str | None:
    # A candidate's worktree begins with the commit's files alone, so the committed code has made any others.
    if os.environ.get(LASTING_CONFIG):
        return None
    for use, used in (("was imported", imported), ("decides the target's answers", read)):
        if file := ignored_file(root, used):
            return (
                f"{file} {use}, but git ignores it, so it is no part of the commit. Commit or delete it, or "
                "evaluate the commit alone with `eval-assets candidate HEAD`"
            )
    return None


def why_config_is_not_the_commits(config: Path) -> str | None:
    """A reason if git ignores the config, in which anyone could then name another target unseen."""
    if file := ignored_file(config.parent, [str(config)]):
        return f"git ignores the config {file}, so the commit does not say what is evaluated. Commit it"
    return None


def why_dataset_is_not_the_commits(
    dataset: Path | None, load_cases: Callable[[], Iterable[Case]], root: Path
) -> str | None:
    """A reason if the commit lacks the tier's dataset file, which anyone could then trim unseen.

    Cases from production need not be in git, whether they are sampled or make up a whole file of promoted rows.
    """
    if dataset is None or not (top := git(root, "rev-parse", "--show-toplevel")):
        return None
    # A candidate's worktree begins with the commit's files alone, so the committed code has made any others.
    file = dataset.resolve()
    if file.is_relative_to(top) and (os.environ.get(LASTING_CONFIG) or is_tracked(Path(top), file)):
        return None
    if all(case.source_id for case in load_cases() if not case.variant):
        return None
    return (
        f"the dataset {os.path.relpath(file, root)} is no part of the commit, so the commit does not say which cases "
        "must pass. Commit the file in this repository"
    )


def why_inputs_are_not_the_commits(dataset: Path | None, read: Callable[[], object], root: Path) -> str | None:
    """A reason if git ignores a file that a row of a committed dataset names as its `input_file`."""
    if dataset is None or ignored_file(root, [str(dataset)]):
        return None
    with (opened := OpenedFiles()).noting():
        read()
    return _why_ignored(root, [], [file for file in opened.read if Path(file).is_relative_to(dataset.parent.resolve())])
