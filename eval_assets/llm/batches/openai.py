"""OpenAI's Batch API: the requests are uploaded as a file, and the answers and the errors come back in one each."""

import json
from collections.abc import Sequence
from contextlib import suppress

from eval_assets.llm.apis import APIS
from eval_assets.llm.batches.base import CANCELLED, EXPIRED, BatchApi, BatchStatus, NotRun, Outcome, checked
from eval_assets.llm.faults import ErrorReply
from eval_assets.model import Json
from eval_assets.model.batches import Submission
from eval_assets.privacy.secrets import excerpt

_METADATA_KEY = "eval_assets"
_CUT_SHORT = {"expired": EXPIRED, "cancelled": CANCELLED}


class OpenAIBatchApi(BatchApi):
    max_requests = 50_000
    max_bytes = 200_000_000
    finds_by_key = True

    async def create(self, submission: Submission, bodies: Sequence[Json]) -> str:
        endpoint = f"/v1{APIS[submission.api].path}"
        lines = (
            {"custom_id": submission.custom_id(request_id), "method": "POST", "url": endpoint, "body": body}
            for request_id, body in zip(submission.request_ids, bodies, strict=True)
        )
        content = b"".join(json.dumps(line).encode() + b"\n" for line in lines)
        file = await self.sdk.files.create(file=(_file_name(submission), content), purpose="batch")
        batch = await self.sdk.batches.create(
            input_file_id=file.id, endpoint=endpoint, completion_window="24h", metadata={_METADATA_KEY: submission.key}
        )
        return str(checked(batch).id)

    async def find(self, submission: Submission) -> list[str]:
        async for batch in self.sdk.batches.list(limit=100):
            if (batch.metadata or {}).get(_METADATA_KEY) == submission.key:
                return [batch.id]
        return []

    async def status(self, batch_id: str) -> BatchStatus:
        batch = checked(await self.sdk.batches.retrieve(batch_id))
        refusal = None
        if batch.status == "failed":
            errors = (batch.errors and batch.errors.data) or []
            refusal = ErrorReply(400, errors[0].to_dict() if errors else "it gave no reason")
        return BatchStatus(
            has_ended=batch.status in ("completed", "failed", *_CUT_SHORT),
            refusal=refusal,
            without_result=_CUT_SHORT.get(batch.status),
            result_files=tuple(filter(None, [batch.output_file_id, batch.error_file_id])),
            input_file=batch.input_file_id,
        )

    async def download(self, batch_id: str, status: BatchStatus) -> list[bytes]:
        return [(await self.sdk.files.content(each)).content for each in status.result_files]

    def read_result(self, line: Json) -> Outcome:
        if response := line.get("response"):
            if response["status_code"] == 200:
                return json.dumps(response["body"]).encode()
            return ErrorReply(int(response["status_code"]), response.get("body") or line.get("error"))
        error = line["error"]
        cut_short = _CUT_SHORT.get(str(error.get("code")).removeprefix("batch_"))
        return cut_short or NotRun(f"its batch did not run it: {excerpt(str(error.get('message')))}")

    async def cancel(self, batch_id: str) -> None:
        await self.sdk.batches.cancel(batch_id)

    async def delete(self, batch_id: str, status: BatchStatus) -> None:
        """The batch itself cannot be deleted, and holds no text."""
        for file_id in filter(None, [status.input_file, *status.result_files]):
            await self._delete_file(file_id)

    async def delete_upload(self, submission: Submission) -> None:
        name = _file_name(submission)
        for file_id in [each.id async for each in self.sdk.files.list(purpose="batch") if each.filename == name]:
            await self._delete_file(file_id)

    async def _delete_file(self, file_id: str) -> None:
        import openai

        with suppress(openai.NotFoundError):
            await self.sdk.files.delete(file_id)


def _file_name(submission: Submission) -> str:
    return f"eval-assets-{submission.key}.jsonl"
