"""Finds the project that a deploy job means, when it has a commit's hash but neither a config nor a checkout."""

from dataclasses import replace
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.release import approval_store
from eval_assets.release.approval_store import Standing
from eval_assets.store import Store
from eval_assets.store.scope import NAMED, UNKNOWN, Scope
from eval_assets.support.git import commit_of

_DEFAULT_CONFIG = Path("evals.yaml")


def find_standing(store: Store, config: Path, tier: str | None, commit: str) -> Standing:
    """Whether the commit may ship: by this tier alone, or without one by `release` and every tier that failed it."""
    store = store_for_commit(store, config, tier or "release", commit)
    return approval_store.standing(store, tier, commit) if tier else approval_store.standing_of_commit(store, commit)


def store_for_commit(store: Store, config: Path, tier: str, commit: str) -> Store:
    """The store as the one project that the commit can belong to sees it, unless a config or a checkout says which."""
    if config != _DEFAULT_CONFIG or config.exists() or commit_of(Path.cwd(), commit):
        return store
    if not (evaluated := approval_store.projects_that_evaluated(store, tier, commit) - {UNKNOWN}):
        return store
    assert store.scope
    candidates = sorted(evaluated | _projects_beside(store, evaluated))
    for project in candidates:
        name = project.removeprefix(NAMED)
        seen = store.seen_by(replace(store.scope, name=name) if name != project else Scope(None, project))
        if set(seen.own_projects()).issuperset(candidates):  # a project that was renamed has runs under several names
            return seen
    names = ", ".join(each.removeprefix(NAMED) for each in candidates)
    raise BadInput(
        f"{commit[:12]} could belong to several projects: {names}. Ask in the project's folder of a checkout, or give "
        "--config a file with the one line `name: NAME`."
    )


def _projects_beside(store: Store, evaluated: set[str]) -> set[str]:
    """The projects that may be in the same repository. One's approval must not answer for another that has not run."""
    repositories = {key: repository for key, repository in store.repositories().items() if key != UNKNOWN}
    ours = {repositories[key] for key in evaluated}
    # A project that has only run from an image has no known repository. It is a project apart only if it has a name.
    return {
        key
        for key, theirs in repositories.items()
        if theirs in ours or (key.startswith(NAMED) and (theirs is None or None in ours))
    }
