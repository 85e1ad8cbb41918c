"""Gathers the calls of a step's rows into batches, and hands each call its own result.

A call looks to its caller like a direct one that takes a long time. So a grader that asks twice in a row needs no code
of its own: its second question goes into a later batch.

A request's id is a digest of its row and its body. A resumed run makes the same calls again, finds their ids in a
stored submission, and waits for that batch in place of sending another.
"""

import asyncio
import json
import secrets
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from eval_assets.errors import Unreached, describe
from eval_assets.llm.apis import APIS
from eval_assets.llm.apis.base import ModelRequest
from eval_assets.llm.batches.base import NotRun
from eval_assets.llm.batches.budget import BatchBudget
from eval_assets.llm.batches.remote import BATCH_APIS, RemoteBatches
from eval_assets.llm.batches.tracker import Batch, BatchLog, BatchTracker
from eval_assets.llm.caller import Caller
from eval_assets.llm.client import ModelClient, SendAgain, Sent
from eval_assets.llm.failures import CallFailed, OutOfCredit, StopCause, Transient
from eval_assets.llm.messages import Reply
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.model import Json, Usage, digest
from eval_assets.model.batches import Submission
from eval_assets.privacy.secrets import scrub

T = TypeVar("T")

GATHER_SECONDS = 0.5
"""A batch is sent once no further call has come for this long."""
_ROWS_PREPARED_AT_ONCE = 32
_MOST_ROWS_IN_WORK = 50_000
"""This bounds the memory, since each row that waits for its batch is a task with all its state."""
_ENVELOPE_BYTES = 200
"""The most that a batch adds to the body of each request."""


@dataclass(slots=True)
class _Row:
    key: Json
    asked: Counter[str] = field(default_factory=Counter)
    is_preparing: bool = True
    size: int = 0
    """The bytes of its requests so far."""


@dataclass(frozen=True, slots=True)
class _Call:
    request_id: str
    api: str
    body: Json
    size: int
    batch: asyncio.Future[Batch]


_row: ContextVar[_Row] = ContextVar("row")


class BatchQueue:
    """The batches of one step, which asks one model. Each row of the step works inside `as_row`."""

    def __init__(self, caller: Caller, model: ModelSpec, log: BatchLog) -> None:
        self._caller = caller
        api = BATCH_APIS[model.provider]
        self.rows_at_once = min(api.max_requests, _MOST_ROWS_IN_WORK)
        self._max_bytes = api.max_bytes
        earlier = log.submissions()
        self._budget = BatchBudget(caller.budget, model, earlier)
        self._remote = RemoteBatches(caller, model)
        self._tracker = BatchTracker(caller, model, self._remote, log, self._budget)

        self._stored: dict[str, Batch] = {}
        """By request id, the newest batch in which an earlier launch sent that request."""
        for submission in earlier:
            if submission.model_digest == model.model_digest():
                batch = Batch(submission, was_read_before=submission.is_charged)
                self._stored |= dict.fromkeys(submission.request_ids, batch)

        self._unsent: deque[_Call] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._followed: dict[Batch, asyncio.Task[None]] = {}
        self._preparing = asyncio.Semaphore(_ROWS_PREPARED_AT_ONCE)
        self._bytes_in_work = 0
        self._row_ended = asyncio.Event()

    @property
    def has_answers(self) -> bool:
        return self._tracker.has_answers

    async def as_row(self, key: Json, work: Callable[[], Awaitable[T]]) -> T:
        """Do a row's work, with its calls in batches. `key` sets it apart from the run's other rows, in any launch.

        Rows begin a few at a time, and only while the requests in work would fit one batch. That bounds the memory.
        """
        row = _Row(key)
        await self._preparing.acquire()
        token = _row.set(row)
        try:
            while self._bytes_in_work >= self._max_bytes:
                self._row_ended.clear()
                await self._row_ended.wait()
            return await work()
        finally:
            _row.reset(token)
            self._end_preparing(row)
            self._bytes_in_work -= row.size
            self._row_ended.set()

    def request_id(self, body: Json) -> str | None:
        """The id of a call that is being made now, or None if it is made outside `as_row`."""
        if (row := _row.get(None)) is None:
            return None
        row.asked[request := digest(body)] += 1
        return digest([row.key, request, row.asked[request]])

    def was_sent(self, request_id: str) -> bool:
        """Whether an earlier launch sent this request."""
        return request_id in self._stored

    async def ask(self, client: ModelClient, request: ModelRequest, request_id: str, paid: list[Usage]) -> Reply:
        """As a direct call, except that an outage is not retried: another batch could take another day."""
        row = _row.get()
        while True:
            sent = client.prepare(request)
            body = {name: value for name, value in sent.body.items() if name not in ("stream", "stream_options")}
            size = self._size_of(body)
            row.size += size
            self._bytes_in_work += size
            self._end_preparing(row)
            if batch := self._stored.pop(request_id, None):
                self._follow(batch, client)
            else:
                batch = await self._enqueue(client, request_id, sent, body, size)
            if (outcome := await batch.outcome_of(request_id)) is None:
                continue
            if isinstance(outcome, NotRun):
                raise Unreached(scrub(f"{client.name} gave no answer: {outcome.why}"))
            try:
                reply = client.read_batched(sent._replace(api=APIS[batch.submission.api]), outcome, paid.append)
            except SendAgain:
                continue
            except Transient as error:
                raise Unreached(scrub(f"{client.name} gave no answer in its batch ({error})")) from None
            except OutOfCredit as error:
                raise self._caller.stop(StopCause.OUT_OF_CREDIT, str(error)) from None
            self._budget.learn(size, reply.usage.usd)
            return reply

    async def close(self, *, is_complete: bool) -> None:
        """Stop waiting. If the step `is_complete`, its results are stored, and the provider's copies can go.

        While one batch is still out, the others stay too: a resumed grader asks its earlier questions again.
        """
        tasks = [*self._followed.values(), *filter(None, [self._sending])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        try:
            kept = [batch for batch in self._followed if not batch.is_removed]
            if is_complete and all(batch.submission.is_charged for batch in kept):
                for batch in kept:
                    if batch.results and not batch.results.outcomes:  # or else a later step may ask for the rest
                        await self._tracker.remove(batch)
        finally:
            await self._remote.aclose()

    def uncollected(self) -> list[Submission]:
        return [batch.submission for batch in self._followed if not (batch.submission.is_charged or batch.is_removed)]

    def _size_of(self, body: Json) -> int:
        """A request that cannot be sent must fail here, or it would take its whole batch with it."""
        try:
            json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        except ValueError as error:
            raise CallFailed(f"the request could not be sent: {describe(error)}") from None
        if (size := len(json.dumps(body)) + _ENVELOPE_BYTES) > self._max_bytes:
            raise CallFailed(f"the request is too large for a batch, which takes {self._max_bytes // 10**6} MB")
        return size

    def _end_preparing(self, row: _Row) -> None:
        if row.is_preparing:
            row.is_preparing = False
            self._preparing.release()

    def _enqueue(self, client: ModelClient, request_id: str, sent: Sent, body: Json, size: int) -> Awaitable[Batch]:
        api = next(name for name, each in APIS.items() if each is sent.api)
        self._unsent.append(call := _Call(request_id, api, body, size, asyncio.get_running_loop().create_future()))
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all(client))
        return call.batch

    async def _send_all(self, client: ModelClient) -> None:
        """Send what the limits allow. The rest waits for a batch to end, which may have cost less than was held."""
        while self._unsent:
            gathered = 0
            while gathered < len(self._unsent):
                gathered = len(self._unsent)
                await asyncio.sleep(GATHER_SECONDS)
            while self._unsent and self._send_one(client):
                pass
            if self._unsent and (running := self._running()):
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            elif self._unsent:
                reason = self._caller.exhausted or self._caller.budget.limit_reached()
                assert reason
                self._caller.stop(reason.cause, reason.message)
                while self._unsent:
                    if not (waiting := self._unsent.popleft().batch).done():
                        waiting.set_exception(Unreached(reason.message))

    def _running(self) -> list[asyncio.Task[None]]:
        return [task for task in self._followed.values() if not task.done()]

    def _send_one(self, client: ModelClient) -> bool:
        """Begin to send one batch of the first calls, if any may go."""
        is_alone = not self._running()
        reduced_size = self._tracker.reduced_size
        if self._caller.exhausted or (reduced_size and not is_alone):
            return False
        calls: list[_Call] = []
        api, size, held = self._unsent[0].api, 0, 0.0
        while self._unsent and len(calls) < (reduced_size or self.rows_at_once):
            call = self._unsent[0]
            estimate = self._budget.estimate(call.body, call.size)
            fits = call.api == api and size + call.size <= self._max_bytes
            if not (fits and self._budget.take(estimate, is_alone=is_alone and not calls)):
                break
            calls.append(self._unsent.popleft())
            size, held = size + call.size, held + estimate
        if not calls:
            return False
        submission = Submission(
            key=secrets.token_hex(8),
            model_digest=client.digest,
            api=api,
            request_ids=tuple(call.request_id for call in calls),
            started=time.time(),
            estimated_usd=held,
        )
        self._follow(batch := Batch(submission), client, [call.body for call in calls])
        for call in calls:
            if not call.batch.done():
                call.batch.set_result(batch)
        return True

    def _follow(self, batch: Batch, client: ModelClient, bodies: Sequence[Json] | None = None) -> None:
        """`bodies` are given for a batch that is still to be sent."""
        if batch not in self._followed:
            self._followed[batch] = asyncio.create_task(self._tracker.follow(batch, client, bodies))
