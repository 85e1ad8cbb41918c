"""A scriptable server on loopback that speaks OpenAI's and Anthropic's protocols, and plain JSON on any other path.

    with ModelServer(lambda request: request.prompt.upper()) as server:     # a function, sync or async
    with ModelServer([Answer(status=429), "billing"]) as server:            # in order; the last one repeats
        config = server.spec("anthropic")                                   # {"provider", "model", "base_url"}
        server.requests[0].body

A script gives an Answer, or just its text; a mapping stands for its JSON. A request for a stream gets one.
"""

import asyncio
import inspect
import json
import socket
import struct
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from helpers.model_streams import events_of


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: Mapping
    body: Any
    number: int
    """From 0, in order of arrival."""
    active: int
    """Requests being served when this one came, itself included."""
    raw: bytes = b""

    @property
    def provider(self):
        return {"chat": "openai", "responses": "openai", "messages": "anthropic"}.get(self.api)

    @property
    def api(self):
        last = self.path.rpartition("/")[2]
        if last == "invoke" or last.endswith(("rawPredict", "RawPredict")):  # Bedrock and Vertex
            return "messages"
        return {"completions": "chat", "responses": "responses", "messages": "messages"}.get(last)

    @property
    def prompt(self):
        """The text of the last message, which may be a tool's result."""
        last = self.body["input" if self.api == "responses" else "messages"][-1]
        content = last.get("content", last.get("output"))
        if isinstance(content, str):
            return content
        return "".join(block.get("text") or block.get("content") or "" for block in content)


@dataclass
class Answer:
    text: Any = ""
    tool_calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""
    stop: str = "answer"
    """Or `refusal` or `cut_off`."""
    input_tokens: int = 10
    """Including the cached ones."""
    output_tokens: int = 5
    cached_tokens: int = 0
    logprobs: list | None = None
    """For each token its logprob, or a pair of its text and its logprob."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: Any = None
    """Sent instead of a well-formed reply: bytes and text as they are, anything else as JSON."""
    stream: list | None = None
    """Sent as server-sent events: bytes as they are, a float as a pause, anything else as the data of one event."""
    chunked: bool = False
    delay: float = 0
    reset: bool = False
    """Drop the connection, after the delay, with no reply."""


class ModelServer:
    def __init__(self, script="ok", tls=None):
        self._tls = tls
        self.script = script
        self.requests = []
        self.peak = 0
        self._active = 0

    def spec(self, provider="openai", **options):
        base_url = f"{self.url}/v1" if provider == "openai" else self.url
        return {"provider": provider, "model": "test-model", "base_url": base_url, **options}

    def drain(self):
        """Waits until every client has gone, so that `requests` holds all that a killed client had sent."""
        asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result(timeout=60)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024, ssl_context=self._tls).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _drain(self):
        # A connection that waits to be accepted takes a few turns of the loop to be listed.
        quiet_turns = 0
        while quiet_turns < 5:
            await asyncio.sleep(0.01)
            quiet_turns = 0 if self._runner.server.connections else quiet_turns + 1

    async def _stop(self):
        await self._runner.cleanup()
        await asyncio.sleep(0)

    async def _handle(self, incoming):
        raw = b"" if incoming.method == "CONNECT" else await incoming.content.read()
        self._active += 1
        self.peak = max(self.peak, self._active)
        body = json.loads(raw) if raw else None
        request = Request(
            incoming.method,
            incoming.path,
            incoming.query_string,
            incoming.headers,
            body,
            len(self.requests),
            self._active,
            raw,
        )
        self.requests.append(request)
        try:
            answer = await self._answer(request)
            if answer.delay:
                await asyncio.sleep(answer.delay)
        finally:
            self._active -= 1
        if answer.reset:
            connection = incoming.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            incoming.transport.abort()
        payload = _payload(request, answer)
        asks_for_stream = request.api and request.body.get("stream") and answer.status == 200 and answer.body is None
        if answer.stream is not None or asks_for_stream:
            return await _send_stream(incoming, answer, answer.stream or events_of(request.api, payload))
        response = web.Response(
            status=answer.status,
            body=payload if isinstance(payload, bytes) else _text(payload).encode(),
            headers={"Content-Type": "application/json", **answer.headers},
        )
        if answer.chunked:
            response.enable_chunked_encoding()
        return response

    async def _answer(self, request):
        answer = self.script
        if isinstance(answer, list):
            answer = answer[min(request.number, len(answer) - 1)]
        if callable(answer):
            answer = answer(request)
        if inspect.isawaitable(answer):
            answer = await answer
        return answer if isinstance(answer, Answer) else Answer(answer)


async def _send_stream(incoming, answer, parts):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **answer.headers})
    await response.prepare(incoming)
    for part in parts:
        if isinstance(part, float):
            await asyncio.sleep(part)
        else:
            if incoming.path.endswith("/v1/messages") and isinstance(part, dict) and "type" in part:
                await response.write(f"event: {part['type']}\n".encode())  # Anthropic's SDK skips unnamed events
            await response.write(part if isinstance(part, bytes) else f"data: {_text(part)}\n\n".encode())
    return response


def _token(logprob):
    text, value = logprob if isinstance(logprob, tuple) else ("t", logprob)
    return {"token": text, "logprob": value}


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _payload(request, answer):
    if answer.body is not None:
        return answer.body
    if answer.status >= 400:
        return {"type": "error", "error": {"type": "api_error", "message": answer.text or "scripted failure"}}
    if request.provider is None:
        return json.dumps(answer.text)
    return {"chat": _openai, "responses": _responses, "messages": _anthropic}[request.api](request, answer)


def _openai(request, answer):
    text = _text(answer.text)
    message = {"role": "assistant", "content": text, "refusal": None}
    finish = "length" if answer.stop == "cut_off" else "stop"
    if answer.stop == "refusal":
        message |= {"content": None, "refusal": text or "I cannot help with that."}
    if answer.tool_calls:
        finish = "tool_calls"
        message["content"] = text or None
        message["tool_calls"] = [
            {
                "id": f"call_{request.number}_{i}",
                "type": "function",
                "function": {"name": name, "arguments": _text(args)},
            }
            for i, (name, args) in enumerate(answer.tool_calls)
        ]
    logprobs = answer.logprobs and {"content": [_token(each) for each in answer.logprobs]}
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 0,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish, "logprobs": logprobs}],
        "usage": {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
            "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
        },
    }


def _responses(request, answer):
    text = _text(answer.text)
    part = {"type": "refusal", "refusal": text} if answer.stop == "refusal" else {"type": "output_text", "text": text}
    part["logprobs"] = [_token(each) for each in answer.logprobs or ()]
    output = [{"type": "reasoning", "id": f"rs_{request.number}", "summary": [], "encrypted_content": "sealed"}]
    output += [{"type": "message", "role": "assistant", "content": [part]}] if text else []
    output += [
        {"type": "function_call", "call_id": f"call_{request.number}_{i}", "name": name, "arguments": _text(arguments)}
        for i, (name, arguments) in enumerate(answer.tool_calls)
    ]
    return {
        "object": "response",
        "status": "incomplete" if answer.stop == "cut_off" else "completed",
        "output": output,
        "usage": {
            "input_tokens": answer.input_tokens,
            "output_tokens": answer.output_tokens,
            "input_tokens_details": {"cached_tokens": answer.cached_tokens},
        },
    }


def _anthropic(request, answer):
    content = [{"type": "text", "text": _text(answer.text)}] if answer.text != "" else []
    content += [
        {"type": "tool_use", "id": f"toolu_{request.number}_{i}", "name": name, "input": arguments}
        for i, (name, arguments) in enumerate(answer.tool_calls)
    ]
    stop = {"answer": "end_turn", "refusal": "refusal", "cut_off": "max_tokens"}[answer.stop]
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": content,
        "stop_reason": "tool_use" if answer.tool_calls else stop,
        "usage": {
            "input_tokens": answer.input_tokens - answer.cached_tokens,
            "output_tokens": answer.output_tokens,
            "cache_read_input_tokens": answer.cached_tokens,
            "cache_creation_input_tokens": 0,
        },
    }
