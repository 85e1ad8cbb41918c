"""Tells apart the projects that share one store."""

import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.support.git import commit_of, first_commit, git
from eval_assets.support.home import config_text

NAMED = "name:"
UNKNOWN = ""
"""The project of the rows that schema 0001 stored, which did not record one."""


@dataclass(frozen=True)
class Scope:
    """Whose rows these are. A project without a name is known by where its config is."""

    name: str | None
    location: str
    config: Path | None = None

    @property
    def key(self) -> str:
        return NAMED + self.name if self.name else self.location


@dataclass(frozen=True, kw_only=True)
class NameUse:
    """The config that last began a run under a name. It links a renamed project with what it stored before."""

    location: str
    first_commit: str | None
    """The oldest commit of its checkout, by which the repository is known again at another address."""
    is_variable: bool
    """Whether the name comes from a variable. One such config serves several projects, and none is a rename."""
    time: datetime

    @staticmethod
    def by(scope: Scope) -> "NameUse":
        assert scope.config
        return NameUse(
            location=scope.location,
            first_commit=first_commit(scope.config.parent) if repository_in(scope.location) else None,
            is_variable=bool(re.search(r"""^["']?name["']? *:[^#\n]*\$\{""", config_text(scope.config), re.MULTILINE)),
            time=datetime.now(UTC),
        )

    @property
    def may_be_renamed(self) -> bool:
        """Whether another name at this location is the same project. Any image may have `/app/evals.yaml`."""
        kind, _, place = self.location.partition(":")
        is_beside_its_store = kind == "file" and not Path(place).is_absolute()
        return bool(repository_in(self.location) or is_beside_its_store) and not self.is_variable

    def refuse_a_copy(self, scope: Scope) -> None:
        """Refuse a second config under the name while the first still has it. One with no tiers only asks about it."""
        if not (scope.config and scope.name) or self.location == scope.location:
            return
        first = config_at(self.location, scope.config, scope.location)
        if not first or "tiers" not in config_text(scope.config):
            return
        written = rf"""\bname["']? *: *["']?{re.escape(scope.name)}(?![\w-])"""
        if first.is_file() and not first.samefile(scope.config) and re.search(written, config_text(first)):
            raise BadInput(
                f"the name '{scope.name}' belongs to {first}, whose baselines and approvals say nothing about this "
                f"project. Give {scope.config} another `name:`."
            )
        # The config has moved, or this is an older commit. Then it must be plain which config is the project's.
        for other in _other_yaml_files(scope.config):
            if re.search(f"(?m)^{written}", text := config_text(other)) and re.search("(?m)^tiers:", text):
                raise BadInput(
                    f"{scope.config} and {other} are both named '{scope.name}', and the config that had that name is "
                    "not in its place any more. Give one of them another `name:`."
                )

    def refuse_another_repository(self, scope: Scope) -> None:
        ours, theirs = repository_in(scope.location), repository_in(self.location)
        if not (ours and theirs and scope.config) or ours == theirs:
            return
        folder = scope.config.parent
        is_shallow = git(folder, "rev-parse", "--is-shallow-repository") == "true"
        knows_its_repository = "/" in ours or not is_shallow
        if knows_its_repository and not (self.first_commit and commit_of(folder, self.first_commit)):
            moved = " If that is this repository's old address, run once from a full clone." if is_shallow else ""
            raise BadInput(
                f"in this store, the name '{scope.name}' belongs to another repository ({theirs}), whose baselines and "
                f"approvals say nothing about this one. Give {scope.config.name} another `name:`.{moved}"
            )


def _other_yaml_files(config: Path) -> list[Path]:
    """Those that git tracks in the config's repository."""
    listed = git(config.parent, "ls-files", "-z", ":/*.yaml", ":/*.yml") or ""
    paths = (config.parent / name for name in listed.split("\0") if name)
    return [path for path in paths if path.is_file() and not path.samefile(config)]


def repository_in(location: str) -> str | None:
    return location.split(":")[1] or None if location.startswith("git:") else None


def config_at(location: str, config: Path, own_location: str) -> Path | None:
    """Where the config of `location` would be in the checkout or folder of `config`, which is at `own_location`."""
    if repository := repository_in(location):
        top = git(config.parent, "rev-parse", "--show-toplevel") if repository == repository_in(own_location) else None
        return Path(top, location.split(":", 2)[2]) if top else None
    place = Path(location.removeprefix("file:"))
    return None if place.is_absolute() else config.parent / place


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
    return (first_commit(folder) or "")[:12]
