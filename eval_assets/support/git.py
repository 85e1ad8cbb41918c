"""What git says of the checkout. Outside a repository, only the commit can be known."""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import digest
from eval_assets.support.chunks import chunks
from eval_assets.support.home import REPORT_FILES

FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}", re.IGNORECASE)
_COMMIT_VARIABLES = ("EVALS_COMMIT", "DAGSTER_CLOUD_GIT_SHA", "GITHUB_SHA", "CI_COMMIT_SHA")
_PATHS_IN_A_COMMAND = 500
"""The system limits the length of a command, and a target may read a whole corpus."""


@dataclass(frozen=True)
class Checkout:
    commit: str | None
    branch: str | None
    why_dirty: str | None = None
    """How the tree differs from the commit, with the first file that does."""

    @property
    def dirty(self) -> bool:
        return self.why_dirty is not None


def git(root: Path, *arguments: str, timeout: float | None = None, input: str = "") -> str | None:
    """The command's output, or None if it failed."""
    if not shutil.which("git"):
        return None
    command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
    try:  # in a session of its own, git has no terminal on which to wait for a password
        done = subprocess.run(
            command, input=input, capture_output=True, errors="replace", timeout=timeout, start_new_session=True
        )
    except subprocess.TimeoutExpired:
        return None
    return done.stdout.strip() if done.returncode == 0 else None


def commit_of(root: Path, reference: str) -> str | None:
    return git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{reference}^{{commit}}")


def is_in_repository(root: Path) -> bool:
    """Whether there is a `.git`, even one that git refuses to read."""
    return any((folder / ".git").exists() for folder in (root, *root.absolute().parents))


def head_commit(root: Path) -> str | None:
    """The commit that is checked out. An image has no repository, and says in the environment what it was built of."""
    if commit := commit_of(root, "HEAD"):
        return commit
    named = next(filter(None, map(os.environ.get, _COMMIT_VARIABLES)), "").strip()
    return named.lower() if FULL_HASH.fullmatch(named) and not is_in_repository(root) else None


def named_commit(root: Path, reference: str) -> str:
    """The commit that a user names. A deploy job may have the full hash but no checkout."""
    commit = head_commit(root) if reference == "HEAD" else commit_of(root, reference)
    if commit or FULL_HASH.fullmatch(reference):
        return commit or reference.lower()
    raise BadInput(f"git knows no commit '{reference}' here. Give a tag, or the full hash.")


def checkout(root: Path, home: Path) -> Checkout:
    """An untracked file makes the tree dirty, unless it is bytecode, a log, a report or in `home`."""
    commit, top = head_commit(root), git(root, "rev-parse", "--show-toplevel")
    if not commit or not top:
        return Checkout(commit, None)
    skipped = [f":(exclude,glob)**/{name}" for name in ("__pycache__/**", "*.log", "nohup.out", *REPORT_FILES)]
    if home.resolve().is_relative_to(top) and not root.is_relative_to(home):
        skipped.append(f":(exclude,literal){home.resolve().relative_to(top)}")
    changed = git(root, "status", "--porcelain", "--untracked-files=no", "--no-renames", "-z")
    untracked = git(Path(top), "ls-files", "--others", "--exclude-standard", "-z", "--", ".", *skipped)
    branch = git(root, "symbolic-ref", "--quiet", "--short", "HEAD")
    if changed is None or untracked is None:
        return Checkout(commit, branch, "git could not say whether the tree has uncommitted changes")
    if changed:
        _, file = changed.partition("\0")[0].split(maxsplit=1)  # the status letters come first
        return Checkout(commit, branch, f"{file} has uncommitted changes")
    if hidden := _hidden_change(Path(top)):
        return Checkout(commit, branch, f"{hidden} has uncommitted changes, which `git update-index` has hidden")
    file = untracked.partition("\0")[0]
    return Checkout(commit, branch, f"{file} is uncommitted, and git does not ignore it" if file else None)


def _hidden_change(top: Path) -> str | None:
    """A changed file that `git status` leaves out, as it is marked `--assume-unchanged` or `--skip-worktree`."""
    blobs = {}
    for entry in filter(None, (git(top, "ls-files", "-v", "--stage", "-z") or "").split("\0")):
        details, _, file = entry.partition("\t")
        mark, mode, blob, _ = details.split()
        # A sparse checkout marks the files that it leaves out.
        if mark in ("h", "s", "S") and mode.startswith("100") and (top / file).is_file():
            blobs[file] = blob
    if not blobs:
        return None
    found = (git(top, "hash-object", "--stdin-paths", input="\n".join(blobs)) or "").split()
    return next((file for file, blob in zip_longest(blobs, found) if blobs[file] != blob), None)


def files_digest(
    root: Path, commit: str, pathspecs: Sequence[str], skips: Callable[[str], bool] | None = None
) -> str | None:
    """A digest of the names and contents of the commit's files that match. `skips` is given each path from the top."""
    empty_tree = git(root, "hash-object", "-t", "tree", "--stdin")
    command = ("diff-tree", "-r", "-z", "--end-of-options")
    listing = empty_tree and git(root, *command, empty_tree, commit, "--", *pathspecs)
    if not listing:
        return None
    fields = listing.rstrip("\0").split("\0")
    files = zip(fields[1::2], fields[::2], strict=True)
    return digest({path: content for path, content in files if not (skips and skips(path))})


@contextmanager
def worktree(root: Path, commit: str, folder: Path) -> Iterator[Path]:
    """Check the commit out in `folder` for as long as the block lasts."""
    if git(root, "worktree", "add", "--detach", str(folder), commit) is None:
        raise BadInput(f"git could not make a worktree of {commit[:12]}. Is the repository writable?")
    try:
        if (folder / ".gitmodules").exists():
            git(folder, "submodule", "update", "--init", "--recursive")
        yield folder
    finally:
        git(root, "worktree", "remove", "--force", str(folder))


def foreign_file(root: Path, entry: str | None, others: Iterable[str]) -> str | None:
    """`entry` if it is not in this checkout, or else one of the `others` from another checkout of the repository."""
    own = git(root, "rev-parse", "--show-toplevel")
    checkouts = checkouts_of(root, [*filter(None, [entry]), *others])
    if entry and checkouts.get(entry) != own:
        return entry
    return next((file for file, tree in checkouts.items() if tree != own), None)


def checkouts_of(root: Path, files: Iterable[str]) -> dict[str, str]:
    """For each file that is in a worktree or a clone of the repository and is not installed, the top of that."""
    listing = (git(root, "worktree", "list", "--porcelain") or "").splitlines()
    worktrees = {line.removeprefix("worktree ") for line in listing if line.startswith("worktree ")}
    first = functools.cache(lambda: first_commit(root))

    @functools.cache
    def checkout_at(folder: Path) -> str | None:
        if str(folder) in worktrees:
            return str(folder)
        # In a submodule `.git` is a file, so its files belong to the checkout around it.
        if os.access(folder / ".git" / "HEAD", os.R_OK) and (commit := first()) and commit_of(folder, commit):
            return str(folder)
        return None if folder == folder.parent else checkout_at(folder.parent)

    checkout_of_folder = functools.cache(lambda folder: checkout_at(Path(folder)))
    found = ((file, path, checkout_of_folder(path.rpartition(os.sep)[0])) for file, path in _real_paths(files))
    return {file: tree for file, path, tree in found if tree and not _is_installed(path, tree)}


def is_tracked(top: Path, file: Path) -> bool:
    """Whether git has the file, which must be in the checkout at `top` or in one of its submodules."""
    return bool(git(top, "ls-files", "--recurse-submodules", "--", f":(literal){file.resolve().relative_to(top)}"))


def first_commit(folder: Path) -> str | None:
    return git(folder, "rev-list", "--first-parent", "--max-parents=0", "HEAD")


def ignored_file(root: Path, files: Iterable[str]) -> str | None:
    """One of the files that is in this worktree, that git ignores, and that is no part of an installed package."""
    if not (top := git(root, "rev-parse", "--show-toplevel")):
        return None
    paths = {path for _, path in _real_paths(files)}
    own = [f":(literal){path}" for path in paths if path.startswith(top + os.sep) and not _is_installed(path, top)]
    for some in chunks(sorted(own), _PATHS_IN_A_COMMAND):
        if ignored := git(Path(top), "ls-files", "--others", "--ignored", "--exclude-standard", "-z", "--", *some):
            return ignored.partition("\0")[0]
    return None


def _real_paths(files: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each file with its real path. A process has thousands of modules, so each folder is resolved only once."""
    real_folder = functools.cache(os.path.realpath)
    for file in files:
        folder, name = os.path.split(file)
        is_link = os.path.islink(file)  # noqa: PTH114 (a Path for each module would double the time)
        yield file, os.path.realpath(file) if is_link else f"{real_folder(folder)}{os.sep}{name}"


def _is_installed(path: str, tree: str) -> bool:
    """Whether a file in the tree belongs to a Python that is kept there, as in `.venv`."""
    if re.search("/(site|dist)-packages/", path.removeprefix(tree)):
        return True
    prefixes = (os.path.realpath(each) + os.sep for each in (sys.prefix, sys.base_prefix))
    return any(path.startswith(prefix) and len(prefix) > len(tree + os.sep) for prefix in prefixes)


def default_branch(root: Path) -> str | None:
    if remote := git(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("refs/remotes/origin/")
    places = ("refs/heads", "refs/remotes/origin")
    return next((name for name in ("main", "master") for place in places if commit_of(root, f"{place}/{name}")), None)
