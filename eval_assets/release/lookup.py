"""Finds the project that a deploy job means, when it has a commit's hash but neither a config nor a checkout."""

from dataclasses import replace
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.release import approval_store
from eval_assets.store import Store
from eval_assets.store.scope import NAMED, UNKNOWN, Scope
from eval_assets.support.git import commit_of

_DEFAULT_CONFIG = Path("evals.yaml")


def store_for_commit(store: Store, config: Path, tier: str, commit: str) -> Store:
    """The store as the one project that evaluated the commit sees it, unless a config or a checkout says which."""
    if config != _DEFAULT_CONFIG or config.exists() or commit_of(Path.cwd(), commit):
        return store
    projects = approval_store.projects_that_evaluated(store, tier, commit)
    if not (known := sorted(projects - {UNKNOWN})):
        return store
    assert store.scope
    for project in known:
        name = project.removeprefix(NAMED)
        seen = store.seen_by(replace(store.scope, name=name) if name != project else Scope(None, project))
        if set(seen.own_projects()).issuperset(known):  # a project that was renamed has runs under several names
            return seen
    raise BadInput(
        f"several projects have evaluated {commit[:12]}: {', '.join(each.removeprefix(NAMED) for each in known)}. Ask "
        "in the project's folder of a checkout, or give --config a file with the one line `name: NAME`."
    )
