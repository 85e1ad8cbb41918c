"""Finds the attempts that a project made before its tier was renamed, or its config was renamed or moved.

A project without a name is known by its config's path, so the store holds those attempts under another project.
"""

from collections.abc import Collection, Iterator
from pathlib import Path

from eval_assets.release import approval_store
from eval_assets.release.attempts import Attempt
from eval_assets.store import Store
from eval_assets.store.scope import NAMED, UNKNOWN, Scope, config_at, repository_in
from eval_assets.support.git import git
from eval_assets.support.home import home_of


def attempts_before_rename(store: Store, tier: str, tier_names: Collection[str]) -> Iterator[Attempt]:
    """The attempts that may be this tier's own, under a former name. `tier_names` are those in the config now."""
    for gone in sorted(approval_store.tiers_with_attempts(store).difference(tier_names)):
        yield from approval_store.attempts(store, gone)
    yield from _attempts_of_former_configs(store, tier)


def _attempts_of_former_configs(store: Store, tier: str) -> Iterator[Attempt]:
    """The attempts of configs that this checkout lacks, on commits that lacked this config.

    A deleted project can be taken for this one, which costs one `accept`. So can one whose commit a shallow clone
    lacks. These attempts must therefore never count in this project's favour.
    """
    if not (store.scope and (config := store.scope.config)):
        return
    location = store.scope.location
    for other in sorted(store.repositories().keys() - {UNKNOWN, *store.own_projects()}):
        if (path := _config_of(other, config, location)) and not path.exists():
            for attempt in approval_store.attempts(store.seen_by(Scope(None, other)), tier):
                if git(config.parent, "cat-file", "-e", f"{attempt.run.commit}:./{config.name}") is None:
                    yield attempt


def _config_of(project: str, config: Path, location: str) -> Path | None:
    """Where a project without a name had its config, if that was in the repository or beside the store."""
    if project.startswith(NAMED):
        return None
    if repository_in(project) == repository_in(location):
        return config_at(project, config, location)
    # The config has left the folder of its store, which EVALS_HOME now names.
    place = Path(project.removeprefix("file:"))
    return home_of(config).parent / place if project.startswith("file:") and not place.is_absolute() else None
