"""Each tier's current baseline, and the stored outputs behind it."""

from collections.abc import Collection

from sqlalchemy import select, update

from eval_assets.model import Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.regression.spelling import tidy_digests
from eval_assets.store import datasets, results, runs, tables
from eval_assets.store.connection import Store


def current(store: Store, tier: str) -> Outcomes | None:
    found = (store.value(select(tables.baselines.c.document).filter_by(tier=key)) for key in store.keys(tier))
    text = next(filter(None, found), None)
    return Outcomes.model_validate_json(text) if text else None


def tiers(store: Store) -> set[str]:
    """The names of the project's tiers that have a baseline in the store."""
    baselines, of_runs = tables.baselines, tables.runs
    joined = of_runs.join(baselines, baselines.c.eval_run_id == of_runs.c.eval_run_id)
    return {row.tier for row in store.rows(select(of_runs.c.tier).select_from(joined).where(store.owns_run))}


def save(store: Store, baseline: Outcomes) -> None:
    row = {"eval_run_id": baseline.eval_run_id, "document": baseline.model_dump_json()}
    store.put(tables.baselines, tier=store.key(baseline.tier), **row)
    # A project that returns to an earlier name must not meet the baseline of that time.
    is_former = tables.baselines.c.tier.in_(store.former_keys(baseline.tier))
    store.execute(update(tables.baselines).where(is_former).values(row))


def outputs(
    store: Store, baseline: Outcomes, case_ids: Collection[str], *, with_secrets: bool = False
) -> dict[str, list[Trial]]:
    """By the baseline's case id, the trials that its results came from, as far as the store still has them."""
    by_run: dict[str, dict[str, str]] = {}
    for case in case_ids:
        origin = baseline.origin_of(case)
        by_run.setdefault(origin.eval_run_id, {})[origin.case_id] = case
    found: dict[str, list[Trial]] = {}
    for eval_run_id, own_ids in by_run.items():
        trials = results.read(store, eval_run_id, Trial, case_ids=own_ids, with_secrets=with_secrets)
        for trial in trials if with_secrets else results.without_secrets(trials):
            case = own_ids[trial.case_id]
            position = trial.trial - baseline.origin_of(case).first_trial
            if 0 <= position < baseline.planned and trial.status != "unreached" and not trial.erased:
                found.setdefault(case, []).append(trial)
    return found


def with_input_digests(store: Store, baseline: Outcomes) -> Outcomes:
    """A baseline of format 1 holds no digests of its inputs. This works them out from the dataset of its run."""
    run = runs.find(store, baseline.eval_run_id)
    cases = [case for case in datasets.load(store, run.dataset_digest) if case.id in baseline.cases] if run else []
    inputs = {case.id: case.input_digest() for case in cases}
    return baseline.model_copy(update={"inputs": inputs, "tidied": tidy_digests(cases)})
