"""Copies the baseline out of the team's store, so that the pull request's code never holds its password."""

import os
from collections.abc import Iterable
from pathlib import Path

from eval_assets.config import Project
from eval_assets.errors import BadInput
from eval_assets.github.handover import Shared
from eval_assets.judge import label_store
from eval_assets.regression import baseline_store
from eval_assets.store import Store, open_store
from eval_assets.store.scope import Scope, location_of


def read_shared(store: Store, tier: str) -> Shared:
    return Shared(baseline=baseline_store.current(store, tier), validations=label_store.validations(store))


def scratch_store(home: Path, shared: Shared, projects: Iterable[Project]) -> Store:
    """A store for this job alone. Without the validations, a judge that failed its own could decide a gate."""
    if os.environ.get("EVALS_DATABASE_URL"):
        raise BadInput(
            "the evaluate job has EVALS_DATABASE_URL, with which a pull request could rewrite the baseline. Give it "
            "to the authorise job alone, which passes the baseline on."
        )
    store = open_store(home)
    for project in projects if shared.baseline else ():
        assert shared.baseline
        scope = Scope(project.file.name, location_of(project.path, home))
        baseline_store.save(open_store(home, scope), shared.baseline)
    for grader_digest, validation in shared.validations.items():
        label_store.record_validation(store, grader_digest, validation)
    return store
