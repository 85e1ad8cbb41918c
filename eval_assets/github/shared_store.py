"""Copies the baseline out of the team's store, so that the pull request's code never holds its password."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from eval_assets.config import Project
from eval_assets.errors import BadInput
from eval_assets.github.handover import Shared
from eval_assets.judge import label_store
from eval_assets.model import Case, Message, Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.privacy.private_answers import PrivateAnswers
from eval_assets.regression import baseline_store
from eval_assets.reports.changes import MOST_OUTPUTS
from eval_assets.store import Store, datasets, open_store, runs
from eval_assets.store.scope import Scope, location_of

_MOST_CHARACTERS = 20_000_000


def read_shared(store: Store, tier: str) -> Shared:
    baseline = baseline_store.current(store, tier)
    outputs = _outputs_to_show(store, baseline) if baseline else {}
    return Shared(baseline=baseline, validations=label_store.validations(store), outputs=outputs)


def _outputs_to_show(store: Store, baseline: Outcomes) -> dict[str, list[Trial]]:
    """Anyone who can read the repository can download these, so a case must be known not to come from production."""
    shown: set[tuple[str, str]] = set()
    own: list[Case] = []
    for run in filter(None, (runs.find(store, each) for each in baseline.source_runs())):
        cases = [
            case for case in datasets.load(store, run.dataset_digest) if case.stratum is None and case.source_id is None
        ]
        shown |= {(run.eval_run_id, case.id) for case in cases}
        own += cases
    ids = [case for case in baseline.cases if baseline.origin_of(case)[:2] in shown]
    room, outputs, private = _MOST_CHARACTERS, {}, PrivateAnswers(own)
    for case, trials in baseline_store.outputs(store, baseline, ids[:MOST_OUTPUTS]).items():
        kept = list(map(_answer_alone, trials))
        if not any(map(private.includes, kept)) and (room := room - len(repr(kept))) > 0:
            outputs[case] = kept
    return outputs


def _answer_alone(trial: Trial) -> Trial:
    """The trial without its prompts, the results of its tools and the state of its environment."""
    steps = tuple(
        Message(role="assistant", tool_calls=each.tool_calls) for each in trial.transcript or () if each.tool_calls
    )
    return replace(trial, transcript=steps or None, retried_calls=(), state=None, state_changes=None, traceback=None)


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
