"""Finds the attempts that a project made before its config was renamed or moved.

A project without a name is known by its config's path, so the store holds those attempts under another project.
"""

from collections.abc import Iterator

from eval_assets.release import approval_store
from eval_assets.release.attempts import Attempt
from eval_assets.store import Store
from eval_assets.store.scope import NAMED, UNKNOWN, Scope, config_at, repository_in
from eval_assets.support.git import git


def attempts_before_rename(store: Store, tier: str) -> Iterator[Attempt]:
    """The attempts of configs that this checkout lacks, on commits that lacked this config.

    A deleted project can be taken for this one, which costs one `accept`. So can one whose commit a shallow clone
    lacks. These attempts must therefore never count in this project's favour.
    """
    if not (store.scope and (config := store.scope.config)):
        return
    location = store.scope.location
    for other in sorted(store.repositories().keys() - {UNKNOWN, *store.own_projects()}):
        if other.startswith(NAMED) or repository_in(other) != repository_in(location):
            continue
        if (path := config_at(other, config, location)) and not path.exists():
            for attempt in approval_store.attempts(store.seen_by(Scope(None, other)), tier):
                if git(config.parent, "cat-file", "-e", f"{attempt.run.commit}:./{config.name}") is None:
                    yield attempt
