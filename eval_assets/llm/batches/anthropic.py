"""Anthropic's Message Batches API: the requests go in one call, and their results come back in one file."""

import json
from collections.abc import Sequence
from urllib.parse import quote

from eval_assets.llm.batches.base import CANCELLED, EXPIRED, BatchApi, BatchStatus, Outcome, checked
from eval_assets.llm.faults import ErrorReply
from eval_assets.model import Json
from eval_assets.model.batches import Submission

_CLOCK_MARGIN = 3600
"""The seconds by which a batch's time of creation may differ from ours, for a slow upload or a wrong clock."""
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
"""A result names only the type of its error. This is the status that a direct call gets with that type."""


class AnthropicBatchApi(BatchApi):
    max_requests = 100_000
    max_bytes = 256_000_000
    finds_by_key = False

    async def create(self, submission: Submission, bodies: Sequence[Json]) -> str:
        requests = [
            {"custom_id": submission.custom_id(request_id), "params": body}
            for request_id, body in zip(submission.request_ids, bodies, strict=True)
        ]
        batch = await self.sdk.messages.batches.create(requests=requests)
        return str(checked(batch).id)

    async def find(self, submission: Submission) -> list[str]:
        """A batch takes no name or metadata, so these are the batches of the same size from about the same time."""
        distances: dict[str, float] = {}
        async for batch in self.sdk.messages.batches.list(limit=1000):  # the newest first
            delay = batch.created_at.timestamp() - submission.started
            if delay < -_CLOCK_MARGIN:
                break
            counts = batch.request_counts
            size = counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired
            if delay <= _CLOCK_MARGIN and size == len(submission.request_ids):
                distances[batch.id] = abs(delay)
        return sorted(distances, key=distances.__getitem__)

    async def status(self, batch_id: str) -> BatchStatus:
        batch = checked(await self.sdk.messages.batches.retrieve(batch_id))
        return BatchStatus(has_ended=batch.processing_status == "ended")

    async def download(self, batch_id: str, status: BatchStatus) -> list[bytes]:
        """The SDK's `results` follows the batch's `results_url`, which would take a gateway's key to another host."""
        import httpx2

        path = f"/v1/messages/batches/{quote(batch_id, safe='')}/results"
        response = await self.sdk.get(
            path, cast_to=httpx2.Response, options={"headers": {"Accept": "application/binary"}}
        )
        return [response.content]

    def read_result(self, line: Json) -> Outcome:
        result = line["result"]
        if result["type"] == "succeeded":
            return json.dumps(result["message"]).encode()
        if result["type"] == "errored":
            error = result["error"]["error"]
            return ErrorReply(_STATUS_OF_ERROR.get(error["type"], 500), error)
        return {"expired": EXPIRED, "canceled": CANCELLED}[result["type"]]

    async def cancel(self, batch_id: str) -> None:
        await self.sdk.messages.batches.cancel(batch_id)

    async def delete(self, batch_id: str, status: BatchStatus) -> None:
        await self.sdk.messages.batches.delete(batch_id)
