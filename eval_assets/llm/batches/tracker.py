"""Takes a batch from its submission to its results, and records each step so that a killed run can go on from it."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from eval_assets.errors import BadInput, Unreached
from eval_assets.llm.batches.base import NotRun, Outcome
from eval_assets.llm.batches.budget import BatchBudget
from eval_assets.llm.batches.remote import BatchResults, RemoteBatches
from eval_assets.llm.caller import Caller
from eval_assets.llm.client import ModelClient
from eval_assets.llm.failures import OutOfCredit, StopCause
from eval_assets.llm.faults import Blame, ErrorReply
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.model import Json
from eval_assets.model.batches import Submission
from eval_assets.privacy.secrets import scrub
from eval_assets.support.wording import count

_NO_RESULT = NotRun("its batch ended without a result for it")
_QUEUE_IS_FULL = "token_limit_exceeded"


class BatchLog(Protocol):
    """Where a run's submissions are kept."""

    def submissions(self) -> list[Submission]:
        """The oldest first."""

    def save(self, submission: Submission, calls: int = 0, spent_usd: float = 0.0) -> None:
        """`calls` and `spent_usd` are added to the run's in the same commit."""

    def remove(self, submission: Submission) -> None: ...


@dataclass(slots=True, eq=False)
class Batch:
    """A batch as the calls that wait for it see it."""

    submission: Submission
    was_read_before: bool = False
    """Whether an earlier launch saw its results."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    results: BatchResults | None = None
    failure: Exception | None = None
    is_removed: bool = False

    async def outcome_of(self, request_id: str) -> Outcome | None:
        """Wait for a request's outcome, and take it out of the results. None means that it must be sent again."""
        await self.ended.wait()
        if self.failure:
            raise self.failure.with_traceback(None)  # or the traceback would grow with each call that raises it
        if self.results is None:
            return None
        outcome = self.results.outcomes.pop(request_id, None) or self.results.others or _NO_RESULT
        # A resume is there to try again what failed before, and a request that failed was not billed.
        return None if self.was_read_before and not isinstance(outcome, bytes) else outcome


class BatchTracker:
    """Follows the batches of one model, and keeps the run's log and budget in step with them."""

    def __init__(
        self, caller: Caller, model: ModelSpec, remote: RemoteBatches, log: BatchLog, budget: BatchBudget
    ) -> None:
        self._caller, self._model, self._remote, self._log, self._budget = caller, model, remote, log, budget
        self.has_answers = False
        self.reduced_size: int | None = None
        """Once the provider's queue has been full: the most requests to have there at a time."""

    async def follow(self, batch: Batch, client: ModelClient, bodies: Sequence[Json] | None) -> None:
        """Give the batch its results or its failure. `bodies` are given for a batch that is still to be sent."""
        try:
            await self._collect(batch, client, bodies)
        except ErrorReply as error:
            batch.failure = Unreached(scrub(f"the batch API of {client.name} gave no results ({error})"))
        except Exception as error:
            batch.failure = error
        batch.ended.set()

    async def remove(self, batch: Batch) -> None:
        if problem := await remove(self._remote, self._log, batch.submission):
            print(problem, file=sys.stderr)
        batch.is_removed = True

    async def _collect(self, batch: Batch, client: ModelClient, bodies: Sequence[Json] | None) -> None:
        if bodies is not None:
            await self._submit(batch, bodies)
        elif batch.submission.batch_id is None:
            if (batch_id := await self._remote.recover(batch.submission)) is None:
                await self._withdraw(batch)
                return
            await self._record_id(batch, batch_id)
        submission = batch.submission
        requests = count(len(submission.request_ids), "request")
        print(f"Waiting for {submission.batch_id}, a batch of {requests} to {client.name}.", flush=True)
        results = await self._remote.results(submission)
        if results.refusal:
            await self._withdraw(batch)
            self._react_to_refusal(results.refusal, len(submission.request_ids))
            return
        answers = [outcome for outcome in results.outcomes.values() if isinstance(outcome, bytes)]
        if not submission.is_charged:
            usd = await asyncio.to_thread(lambda: sum(client.batched_cost(each) or 0.0 for each in answers))
            batch.submission = replace(submission, is_charged=True)
            await asyncio.to_thread(self._log.save, batch.submission, 0, usd)
            self._budget.settle(submission, usd)
        if answers:
            self.has_answers = client.has_replied = True
        else:  # There is nothing to lose, and a run whose config was refused will never be resumed.
            await self.remove(batch)
        batch.results = results

    async def _submit(self, batch: Batch, bodies: Sequence[Json]) -> None:
        """The submission is stored first, so that a run that is killed from here on knows to look for the batch."""
        await asyncio.to_thread(self._log.save, batch.submission, len(bodies))
        try:
            batch_id = await self._remote.submit(batch.submission, bodies)
        except ErrorReply as error:
            await self._withdraw(batch)
            if error.status in (404, 405):
                name = self._model.display_name
                raise BadInput(scrub(f"{name} has no batch API ({error}). Remove `batch: true`.")) from None
            raise self._failure_for(error) from None
        await self._record_id(batch, batch_id)

    async def _record_id(self, batch: Batch, batch_id: str) -> None:
        batch.submission = replace(batch.submission, batch_id=batch_id)
        await asyncio.to_thread(self._log.save, batch.submission)

    async def _withdraw(self, batch: Batch) -> None:
        """Remove a batch of which the provider ran nothing, and give its calls back to the budget."""
        calls = len(batch.submission.request_ids)
        await asyncio.to_thread(self._log.save, replace(batch.submission, request_ids=(), is_charged=True), -calls)
        self._budget.settle(batch.submission, 0.0, calls_returned=calls)
        await self.remove(batch)

    def _react_to_refusal(self, error: ErrorReply, requests: int) -> None:
        """OpenAI limits the tokens that an account has queued. Smaller batches, one after another, may fit."""
        if _QUEUE_IS_FULL not in error.codes or requests == 1:
            raise self._failure_for(error)
        self.reduced_size = min(self.reduced_size or requests, requests // 2)

    def _failure_for(self, error: ErrorReply) -> Exception:
        """For a batch that was refused as a whole, which is never the fault of each of its cases."""
        name, blame = self._model.display_name, error.blame_at_model()
        cure = self._model.key_cure if blame is Blame.KEY else "Check that the model takes batches."
        failure = error.shared_failure(blame, name, cure)
        if isinstance(failure, BadInput):
            return failure
        if isinstance(failure, OutOfCredit):
            return self._caller.stop(StopCause.OUT_OF_CREDIT, str(failure))
        return self._caller.stop(StopCause.UNREACHABLE, f"{name} refused a whole batch ({error})")


async def remove(remote: RemoteBatches, log: BatchLog, submission: Submission) -> str | None:
    """Delete a batch at the provider and then in the log. Returns what went wrong, if anything."""
    try:
        await remote.delete(submission)
    except (Unreached, BadInput, ErrorReply) as error:
        return scrub(f"{submission.name} holds the text of cases, and could not be deleted at the provider: {error}")
    await asyncio.to_thread(log.remove, submission)
    return None
