"""A model server on loopback that also has OpenAI's and Anthropic's batch APIs, and keeps to their documented rules.

    with BatchServer(lambda request: request.prompt.upper()) as server:
        server.is_paused = True         # batches stay in progress
        server.batches[0].items         # what was submitted
        server.direct                   # the calls that came outside a batch

The script answers each request of a batch as it would a direct one. It may also give EXPIRED, CANCELLED or MISSING.
Results come back in reverse order.
"""

import email
import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from helpers.model_server import Answer, ModelServer, Request, _payload

EXPIRED, CANCELLED, MISSING = Answer("expired"), Answer("cancelled"), Answer("missing")
_ANTHROPIC_ERRORS = {
    400: "invalid_request_error",
    402: "billing_error",
    404: "not_found_error",
    529: "overloaded_error",
}


@dataclass
class Batch:
    id: str
    provider: str
    path: str
    items: dict
    """The bodies, by custom id."""
    created: float = field(default_factory=time.time)
    metadata: dict | None = None
    input_file: str | None = None
    status: str = "in_progress"
    errors: list = field(default_factory=list)
    results: list | None = None
    is_cancelled: bool = False
    is_deleted: bool = False


class BatchServer(ModelServer):
    def __init__(self, script="ok"):
        super().__init__(script)
        self.batches, self.files, self.calls = [], {}, []
        self.is_paused = False
        self.queue_limit = None
        """The most requests that OpenAI has queued before it fails a batch."""
        self.after_create = None
        """An async function that runs once a batch exists. What it returns is sent in place of the reply."""
        self.intercept = lambda method, path: None
        """May give a response to any call about batches or files."""
        self.billed = 0
        self._numbers = iter(range(10**9))

    @property
    def direct(self):
        return self.requests

    def holds_text(self):
        return bool(self.files) or any(each.provider == "anthropic" and not each.is_deleted for each in self.batches)

    async def _handle(self, incoming):
        found = re.fullmatch(r"/v1/(files|batches|messages/batches)(?:/([^/]+))?(?:/(\w+))?", incoming.path)
        if not found:
            return await super()._handle(incoming)
        self.calls.append((incoming.method, incoming.path, incoming.headers))
        if (response := self.intercept(incoming.method, incoming.path)) is not None:
            return response
        kind, name, action = found.groups()
        if kind == "files":
            return await self._files(incoming, name, action)
        provider = "openai" if kind == "batches" else "anthropic"
        if name is None and incoming.method == "POST":
            return await self._create(provider, json.loads(await incoming.content.read()))
        known = [each for each in reversed(self.batches) if each.provider == provider and not each.is_deleted]
        if name is None:
            return _page([self._shown(each) for each in known], incoming.query)
        if (batch := next((each for each in known if each.id == name), None)) is None:
            return error(404, "No such batch")
        if action == "cancel":
            batch.is_cancelled = True
        if batch.status == "in_progress" and (batch.is_cancelled or not self.is_paused):
            await self._run(batch)
        if (action == "results" or incoming.method == "DELETE") and batch.status == "in_progress":
            return error(400, "The batch has not ended")
        if action == "results":
            return web.Response(body=_lines(batch.results))
        batch.is_deleted = incoming.method == "DELETE"
        return web.json_response(self._shown(batch))

    async def _files(self, incoming, name, action):
        if incoming.method == "POST":
            head = f"Content-Type: {incoming.headers['Content-Type']}\r\n\r\n".encode()
            form = email.message_from_bytes(head + await incoming.content.read()).get_payload()
            parts = {part.get_param("name", header="Content-Disposition"): part for part in form}
            file_name, content = parts["file"].get_filename(), parts["file"].get_payload(decode=True)
            assert parts["purpose"].get_payload() == "batch" and file_name.endswith(".jsonl")
            self.files[name := f"file-{next(self._numbers)}"] = (file_name, content)
            return web.json_response({"id": name})
        if name is None:
            return _page([{"id": key, "filename": file[0]} for key, file in self.files.items()], incoming.query)
        if name not in self.files:
            return error(404, "No such file")
        if action == "content":
            return web.Response(body=self.files[name][1])
        del self.files[name]
        return web.json_response({"id": name, "deleted": True})

    async def _create(self, provider, given):
        name = f"batch_{next(self._numbers)}"
        if provider == "openai":
            lines = [json.loads(line) for line in self.files[given["input_file_id"]][1].splitlines()]
            assert given["completion_window"] == "24h"
            assert {(line["method"], line["url"]) for line in lines} == {("POST", given["endpoint"])}
            items = {line["custom_id"]: line["body"] for line in lines}
            batch = Batch(
                name, provider, given["endpoint"], items, time.time(), given["metadata"], given["input_file_id"]
            )
            queued = sum(len(each.items) for each in self.batches if each.status == "in_progress")
            if self.queue_limit is not None and queued + len(items) > self.queue_limit:
                batch.status = "failed"
                batch.errors = [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached"}]
        else:
            lines = given["requests"]
            batch = Batch(name, provider, "/v1/messages", {line["custom_id"]: line["params"] for line in lines})
        assert len(batch.items) == len(lines) and all(re.fullmatch(r"[\w-]{1,64}", each) for each in batch.items)
        assert not any("stream" in body or "stream_options" in body for body in batch.items.values())
        self.batches.append(batch)
        instead = await self.after_create(batch) if self.after_create else None
        return web.json_response(self._shown(batch)) if instead is None else instead

    async def _run(self, batch):
        batch.status, answers = "finalizing", []
        for custom_id, body in reversed(batch.items.items()):
            request = Request("POST", batch.path, "", {"batch": batch.id}, body, self.billed, 1)
            answer = CANCELLED if batch.is_cancelled else await self._answer(request)
            if answer is not MISSING:
                answers.append((custom_id, answer, _payload(request, answer)))
            self.billed += answer.status == 200 and not any(answer is each for each in (EXPIRED, CANCELLED, MISSING))
        write = _openai_result if batch.provider == "openai" else _anthropic_result
        batch.results = [{"custom_id": custom_id} | write(answer, payload) for custom_id, answer, payload in answers]
        batch.status = next((each.text for _, each, _ in answers if each is EXPIRED or each is CANCELLED), "completed")
        for line in batch.results if batch.provider == "openai" else ():
            kind = "output" if line["response"] and line["response"]["status_code"] == 200 else "error"
            self.files.setdefault(f"{kind}-{batch.id}", (f"{kind}.jsonl", bytearray()))[1].extend(_lines([line]))

    def _shown(self, batch):
        if batch.provider == "openai":
            files = {f"{kind}_file_id": f"{kind}-{batch.id}" for kind in ("output", "error")}
            known = {
                "id": batch.id,
                "status": batch.status,
                "metadata": batch.metadata,
                "errors": {"data": batch.errors},
            }
            return known | {"input_file_id": batch.input_file} | {k: v for k, v in files.items() if v in self.files}
        has_ended = batch.results is not None
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        return {
            "id": batch.id,
            "processing_status": "ended" if has_ended else "in_progress",
            "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat(),
            "request_counts": counts | {"succeeded" if has_ended else "processing": len(batch.items)},
            "results_url": f"{self.url}/behind-the-gateway" if has_ended else None,
        }


def error(status, message, **more):
    return web.json_response({"error": {"message": message, **more}}, status=status)


def _page(entries, query):
    """Two to a page, whatever is asked for."""
    after = query.get("after") or query.get("after_id")
    rest = entries[[each["id"] for each in entries].index(after) + 1 :] if after else entries
    return web.json_response(
        {"data": rest[:2], "has_more": len(rest) > 2, "last_id": rest[:2][-1]["id"] if rest else None}
    )


def _lines(results):
    return b"".join(json.dumps(line, ensure_ascii=False).encode() + b"\n" for line in results)


def _openai_result(answer, payload):
    if answer is EXPIRED or answer is CANCELLED:
        return {"response": None, "error": {"code": f"batch_{answer.text}", "message": "It was not executed."}}
    return {"response": {"status_code": answer.status, "body": payload}, "error": None}


def _anthropic_result(answer, payload):
    if answer is EXPIRED or answer is CANCELLED:
        return {"result": {"type": "expired" if answer is EXPIRED else "canceled"}}
    if answer.status == 200:
        return {"result": {"type": "succeeded", "message": payload}}
    found = {"type": _ANTHROPIC_ERRORS.get(answer.status, "api_error"), "message": answer.text}
    return {"result": {"type": "errored", "error": {"type": "error", "error": found}}}
