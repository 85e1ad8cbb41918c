"""Tells apart the projects that share one store."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from eval_assets.support.git import git

NAMED = "name:"
UNKNOWN = ""
"""The project of the rows that schema 0001 stored, which did not record one."""


@dataclass(frozen=True)
class Scope:
    """Whose rows these are. A project without a name is known by where its config is."""

    name: str | None
    location: str

    @property
    def key(self) -> str:
        return NAMED + self.name if self.name else self.location


def location_of(config: Path, home: Path) -> str:
    """An identity for a config that is the same in every clone and worktree of its repository."""
    folder = config.absolute().parent
    if not os.environ.get("EVALS_DATABASE_URL") and home.name == ".evals" and _same_folder(folder, home.parent):
        return f"file:{config.name}"  # the store lies beside the config, and moves with it
    inside = git(folder, "rev-parse", "--show-prefix")
    if inside is None:
        return f"file:{config.resolve()}"
    return f"git:{_repository(folder)}:{inside}{config.name}"


def _same_folder(one: Path, other: Path) -> bool:
    """Whether they are one folder, or the same folder in two worktrees, as when a release candidate is evaluated."""
    if one.resolve() == other.resolve():
        return True
    question = ("rev-parse", "--path-format=absolute", "--git-common-dir", "--show-prefix")
    place = git(one, *question)
    return place is not None and place == git(other, *question)


def _repository(folder: Path) -> str:
    """`owner/name` from the remote's URL, which a shallow clone has too. With no such remote, the first commit."""
    url = git(folder, "config", "--get", "remote.origin.url") or ""
    if ":" in url and not url.startswith("file:"):
        return "/".join(re.split("[:/]", url.lower().rstrip("/").removesuffix(".git"))[-2:])
    return (git(folder, "rev-list", "--first-parent", "--max-parents=0", "HEAD") or "")[:12]
