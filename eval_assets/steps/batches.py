"""Decides which steps of a run call their model through its batch API, and clears up after them."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import TypeVar

from eval_assets.config import Project, Tier
from eval_assets.errors import BadInput, Unreached
from eval_assets.llm import Caller, ModelSpec
from eval_assets.llm.batches.queue import BatchQueue
from eval_assets.llm.batches.remote import RemoteBatches
from eval_assets.llm.batches.tracker import remove
from eval_assets.llm.faults import ErrorReply
from eval_assets.model import Case, Json, Run
from eval_assets.model.batches import Submission
from eval_assets.privacy.secrets import scrub
from eval_assets.steps.launch import Launch
from eval_assets.store.batches import StoredBatches, runs_with_batches
from eval_assets.support.event_loop import run_async
from eval_assets.support.fan_out import fan_out

T = TypeVar("T")
R = TypeVar("R")

_DISCARD_SECONDS = 20
"""How long `erase` and `prune` wait for a batch. Cancelling one can take ten minutes."""


def target_model(tier: Tier) -> ModelSpec | None:
    return None if isinstance(tier.target_or_problem, str) else tier.target.model


def is_batched(launch: Launch, run: Run, model: ModelSpec | None) -> bool:
    """A run that has batches at the provider goes on with them however it is resumed, since they are paid for."""
    if model is None:
        return False
    if model.batch and launch.wants_batches:
        return True
    stored = StoredBatches(launch.store, run.eval_run_id).submissions()
    return any(each.model_digest == model.model_digest() for each in stored)


def uses_batches(launch: Launch, run: Run) -> bool:
    return any(is_batched(launch, run, model) for model in (target_model(launch.tier), launch.tier.rules.judge))


def without_batches(launch: Launch) -> Launch:
    options = launch.options.model_copy(update={"batch": False})
    return replace(launch, options=options) if launch.wants_batches else launch


def check_batches(launch: Launch, eval_run_id: str, cases: Sequence[Case]) -> None:
    """Before the first call, raise BadInput for what batches cannot do, and say what they mean for this launch."""
    tier, options, target = launch.tier, launch.options, target_model(launch.tier)
    if options.sanity_agent:
        return
    if not any(model and model.batch for model in (target, tier.rules.judge)):
        if options.batch:
            raise BadInput("--batch needs `batch: true` under `judge` or `target.chat`. Add it there.")
    elif not launch.wants_batches:
        may_surprise = tier.spec.schedule or not any(each.spec.schedule for each in launch.project.tiers.values())
        if options.batch is None and may_surprise and not StoredBatches(launch.store, eval_run_id).submissions():
            print("This run calls directly, at the full price. Batches are for a tier's scheduled runs, or --batch.")
    elif target and target.batch:
        refuse_chains(tier, cases)
        if tier.rules.gates.max_p95_latency or tier.rules.gates.max_p95_first_token:
            print("A target in batches has no latency, so this run cannot pass its gate on latency.")


def refuse_chains(tier: Tier, cases: Sequence[Case]) -> None:
    model = target_model(tier)
    if model and model.batch and (chain := next((case for case in cases if case.turns), None)):
        raise BadInput(
            f"target.chat.batch is for cases of one turn, and {chain.source or chain.id} has more. Give this tier a "
            "target without `batch`."
        )


async def fan_out_in_batches(
    launch: Launch,
    run: Run,
    caller: Caller,
    model: ModelSpec,
    rows: Sequence[T],
    work: Callable[[T], Awaitable[R]],
    keep: Callable[[R], Awaitable[object]],
    key: Callable[[T], Json],
    deadline: float | None,
) -> None:
    """Like `fan_out`, with as many rows in work as a batch takes. `key` tells a row from the run's others."""
    log = StoredBatches(launch.store, run.eval_run_id)
    queue = caller.batches = BatchQueue(caller, model, log)

    async def work_in_batches(row: T) -> R:
        return await queue.as_row(key(row), partial(work, row))

    is_complete = False
    try:
        await fan_out(rows, work_in_batches, keep, title=None, concurrency=queue.rows_at_once, deadline=deadline)
        is_complete = not _has_passed(deadline)
    finally:
        await queue.close(is_complete=is_complete)
        for each in queue.uncollected():
            print(f"Not collected: {each.name}. Resume with --job-id {run.eval_run_id} to get its results.", flush=True)


def delete_leftovers(launch: Launch, run: Run, deadline: float | None, *, called_target: bool) -> None:
    """After the last grade, delete the batches that a killed launch had read and not yet deleted."""
    log = StoredBatches(launch.store, run.eval_run_id)
    stored = log.submissions()
    if not stored or _has_passed(deadline) or not all(each.is_charged for each in stored):
        return
    models = _by_digest([launch.tier.rules.judge, target_model(launch.tier) if called_target else None])
    for each in stored:
        if (model := models.get(each.model_digest)) and (problem := run_async(_discard(model, log, each))):
            print(problem, file=sys.stderr)


def discard_batches(project: Project, eval_run_ids: Collection[str]) -> tuple[list[str], list[str]]:
    """Cancel and delete these runs' batches. Returns what failed this time, and what cannot be done from here."""
    in_matrix = [each.model for each in (project.file.matrix or {}).values()]
    models = _by_digest([project.file.judge, *map(target_model, project.tiers.values()), *in_matrix])
    own, failed, out_of_reach = runs_with_batches(project.store), [], []
    for log in (StoredBatches(project.store, each) for each in eval_run_ids):
        for each in log.submissions():
            if (model := models.get(each.model_digest)) is None or log.eval_run_id not in own:
                cause = "this config does not have its model"
                out_of_reach.append(f"Delete {each.name}, of run {log.eval_run_id}, at the provider: {cause}.")
            elif problem := run_async(_discard(model, log, each, _DISCARD_SECONDS)):
                failed.append(problem)
    return failed, out_of_reach


async def _discard(model: ModelSpec, log: StoredBatches, batch: Submission, seconds: float | None = None) -> str | None:
    """Returns what went wrong, if anything."""
    try:
        async with asyncio.timeout(seconds), Caller() as caller, aclosing(RemoteBatches(caller, model)) as remote:
            return await remove(remote, log, batch if batch.is_charged else await remote.cancel(batch))
    except TimeoutError:
        return f"{batch.name} holds the text of cases, and has not ended yet. Cancelling can take ten minutes."
    except (Unreached, BadInput, ErrorReply) as error:
        return f"{batch.name} holds the text of cases, and could not be cancelled: {scrub(str(error))}"


def _by_digest(models: Sequence[ModelSpec | None]) -> dict[str, ModelSpec]:
    return {model.model_digest(): model for model in models if model}


def _has_passed(deadline: float | None) -> bool:
    return deadline is not None and time.time() >= deadline
