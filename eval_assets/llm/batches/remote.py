"""The calls to a batch API, with their retries: submit once, wait, read the results and delete."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from eval_assets.errors import Unreached, describe
from eval_assets.llm.addresses import without_tokens
from eval_assets.llm.batches.anthropic import AnthropicBatchApi
from eval_assets.llm.batches.base import BatchApi, BatchStatus, NotRun, Outcome
from eval_assets.llm.batches.openai import OpenAIBatchApi
from eval_assets.llm.caller import Caller
from eval_assets.llm.clock import Clock
from eval_assets.llm.failures import Transient
from eval_assets.llm.faults import Blame, ErrorReply, cause_in_sdk
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.llm.providers import PROVIDERS
from eval_assets.llm.providers.base import SdkProvider
from eval_assets.llm.proxies import proxy_for
from eval_assets.model import Json
from eval_assets.model.batches import Submission
from eval_assets.privacy.secrets import scrub

T = TypeVar("T")

BATCH_APIS: dict[str, type[BatchApi]] = {"openai": OpenAIBatchApi, "anthropic": AnthropicBatchApi}

SHORTEST_POLL = 1.0
_LONGEST_POLL = 60.0
_LONGEST_WAIT = 48 * 3600
_POLLS_PER_RETRY = 10
"""A wait of hours should outlast an outage, so a failed poll uses up only a part of a retry."""
_SILENCE_SECONDS = 600
_WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True, slots=True)
class BatchResults:
    """What became of a batch."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By the id of the request."""
    others: NotRun | None = None
    """What became of the requests that are not among them."""
    refusal: ErrorReply | None = None
    """Why the provider ran none of it."""


class RemoteBatches:
    """The batches of one model. Its methods raise Unreached, BadInput, or ErrorReply for any other refusal."""

    def __init__(self, caller: Caller, model: ModelSpec) -> None:
        self._caller, self._model = caller, model
        self._endpoint = caller.endpoint(f"the batch API of {model.display_name}")
        self._api = _connect(model)

    async def aclose(self) -> None:
        await self._api.sdk.close()

    async def submit(self, submission: Submission, bodies: Sequence[Json]) -> str:
        """Neither API has an idempotency key. So after an attempt that may have got through, look before the next."""
        may_exist = False

        async def attempt() -> str:
            nonlocal may_exist
            try:
                if may_exist and (batch_id := await self.recover(submission)):
                    return batch_id
            except ErrorReply as error:
                raise Unreached(scrub(f"{self._endpoint.name} would not say if it has the batch ({error})")) from None
            may_exist = True
            return await self._once(partial(self._api.create, submission, bodies))

        return await self._caller.retrying(self._endpoint, attempt, Clock(0))

    async def recover(self, submission: Submission) -> str | None:
        """The id of a batch that may have been sent, or None if it never arrived."""
        for batch_id in await self._call(partial(self._api.find, submission)):
            if self._api.finds_by_key or (await self.results(replace(submission, batch_id=batch_id))).outcomes:
                return batch_id
        await self._delete_upload(submission)
        return None

    async def results(self, submission: Submission) -> BatchResults:
        """Wait until the batch has ended, and read it. Only the results with this submission's key count."""
        batch_id = submission.batch_id
        assert batch_id
        try:
            status = await self._wait(batch_id)
            files = await self._call(partial(self._download, batch_id, status))
        except ErrorReply as error:
            if error.status != 404:
                raise
            return BatchResults(others=NotRun(f"the provider no longer has its batch, {batch_id}"))
        outcomes = await asyncio.to_thread(self._read, files, submission.custom_id(""))
        return BatchResults(outcomes, status.without_result, status.refusal)

    async def cancel(self, submission: Submission) -> Submission:
        """Returns the submission with its batch's id, if it has a batch."""
        if batch_id := submission.batch_id or await self.recover(submission):
            with suppress(ErrorReply):  # it has ended already, or it is gone
                await self._call(partial(self._api.cancel, batch_id))
        return replace(submission, batch_id=batch_id)

    async def delete(self, submission: Submission) -> None:
        """Only a batch that has ended can be deleted, so this waits for that."""
        if (batch_id := submission.batch_id) is None:
            await self._delete_upload(submission)
            return
        try:
            await self._call(partial(self._api.delete, batch_id, await self._wait(batch_id)))
        except ErrorReply as error:
            if error.status != 404:
                raise

    async def _delete_upload(self, submission: Submission) -> None:
        with suppress(ErrorReply):  # a server that has no batch API has no files either
            await self._call(partial(self._api.delete_upload, submission))

    async def _wait(self, batch_id: str) -> BatchStatus:
        """Poll after a tenth of the time waited so far, so that a short batch is seen soon and a long one cheaply."""
        started, failures = time.monotonic(), 0
        while True:
            pause = min(max((time.monotonic() - started) / 10, SHORTEST_POLL), _LONGEST_POLL)
            try:
                if (status := await self._once(partial(self._api.status, batch_id))).has_ended:
                    return status
                failures = 0
            except Transient as failure:
                if (failures := failures + 1) > self._caller.retries * _POLLS_PER_RETRY:
                    raise Unreached(scrub(f"{self._endpoint.name} stopped answering ({failure})")) from None
                pause = max(pause, min(failure.wait, _LONGEST_POLL))
            if time.monotonic() - started > _LONGEST_WAIT:
                raise Unreached(f"{batch_id} has not ended, a day after it should have expired")
            await asyncio.sleep(pause)

    async def _download(self, batch_id: str, status: BatchStatus) -> list[bytes]:
        """A proxy's page must not pass for results, or the batch would be deleted as one without answers."""
        files = await self._api.download(batch_id, status)
        if any(file and b'"custom_id"' not in file for file in files):
            raise ValueError("the file holds no results")
        return files

    def _read(self, files: list[bytes], prefix: str) -> dict[str, Outcome]:
        """A line of the wrong shape is the server's fault, and leaves its request without a result."""
        outcomes = {}
        for text in (text for file in files for text in file.splitlines()):
            with suppress(*_WRONG_SHAPE):
                if (line := json.loads(text))["custom_id"].startswith(prefix):
                    outcomes[line["custom_id"].removeprefix(prefix)] = self._api.read_result(line)
        return outcomes

    async def _call(self, work: Callable[[], Awaitable[T]]) -> T:
        return await self._caller.retrying(self._endpoint, partial(self._once, work), Clock(0))

    async def _once(self, work: Callable[[], Awaitable[T]]) -> T:
        try:
            return await work()
        except Exception as error:
            cause = cause_in_sdk(error) or Transient(f"no usable reply: {describe(error)}")
        if isinstance(cause, ErrorReply):
            cause.message = without_tokens(cause.message, self._model.url)
            if (blame := cause.blame_at_model()) in (Blame.OUTAGE, Blame.KEY):
                raise cause.shared_failure(blame, self._endpoint.name, self._model.key_cure) or cause
        raise cause


def _connect(model: ModelSpec) -> BatchApi:
    """The SDK gets a plain HTTP client, since the one for direct calls can neither upload nor take a large file."""
    import httpx2

    from eval_assets.llm.connections import ssl_context

    async def drop_machine_details(request: Any) -> None:
        for name in [each for each in request.headers if each.startswith("x-stainless-")]:
            del request.headers[name]

    model.require_key()
    provider = PROVIDERS[model.provider]
    assert isinstance(provider, SdkProvider)
    http_client = httpx2.AsyncClient(
        proxy=proxy_for(model.url),
        verify=ssl_context(),
        trust_env=False,
        follow_redirects=False,
        event_hooks={"request": [drop_machine_details]},
        timeout=httpx2.Timeout(_SILENCE_SECONDS, connect=5),
    )
    sdk = provider.sdk_client(model, http_client)
    sdk.max_retries = 0  # The SDK would send a batch again without looking for the first.
    return BATCH_APIS[model.provider](sdk)
