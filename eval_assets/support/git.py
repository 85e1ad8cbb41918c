"""What git says of the checkout. Outside a repository every answer is None."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from eval_assets.support.home import REPORT_FILES


@dataclass(frozen=True)
class Checkout:
    commit: str | None
    branch: str | None
    dirty: bool


def git(root: Path, *arguments: str, timeout: float | None = None) -> str | None:
    """The command's output, or None if it failed."""
    if not shutil.which("git"):
        return None
    command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
    try:  # in a session of its own, git has no terminal on which to wait for a password
        done = subprocess.run(
            command, input="", capture_output=True, errors="replace", timeout=timeout, start_new_session=True
        )
    except subprocess.TimeoutExpired:
        return None
    return done.stdout.strip() if done.returncode == 0 else None


def commit_of(root: Path, reference: str) -> str | None:
    return git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{reference}^{{commit}}")


def checkout(root: Path, home: Path) -> Checkout:
    """An untracked file makes the tree dirty, as code can import it, unless it is bytecode, a report or in `home`."""
    commit, top = commit_of(root, "HEAD"), git(root, "rev-parse", "--show-toplevel")
    if not commit or not top:
        return Checkout(None, None, dirty=False)
    skipped = [f":(exclude,glob)**/{name}" for name in ("__pycache__/**", *REPORT_FILES)]
    if home.resolve().is_relative_to(top) and not root.is_relative_to(home):
        skipped.append(f":(exclude,literal){home.resolve().relative_to(top)}")
    changed = git(root, "status", "--porcelain", "--untracked-files=no")
    untracked = git(Path(top), "ls-files", "--others", "--exclude-standard", "--", ".", *skipped)
    branch = git(root, "symbolic-ref", "--quiet", "--short", "HEAD")
    return Checkout(commit, branch, dirty=changed != "" or untracked != "")


def is_own_code(root: Path, entry: str, imported: Iterable[str]) -> bool:
    """Whether the file `entry` belongs to this worktree, and no `imported` file to another of the same repository."""
    listing = (git(root, "worktree", "list", "--porcelain") or "").splitlines()
    trees = [line.removeprefix("worktree ") for line in listing if line.startswith("worktree ")]
    own = git(root, "rev-parse", "--show-toplevel")

    def tree_of(file: str) -> str | None:
        path = os.path.realpath(file)
        if "-packages" + os.sep in path or path.startswith(os.path.realpath(sys.prefix) + os.sep):
            return None
        return max((tree for tree in trees if path.startswith(tree + os.sep)), key=len, default=None)

    return tree_of(entry) == own and all(tree_of(file) in (own, None) for file in imported)


def default_branch(root: Path) -> str | None:
    if remote := git(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("refs/remotes/origin/")
    places = ("refs/heads", "refs/remotes/origin")
    return next((name for name in ("main", "master") for place in places if commit_of(root, f"{place}/{name}")), None)
