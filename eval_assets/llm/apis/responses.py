"""OpenAI's Responses API. Nothing is stored at the provider, so a model's reasoning goes back with each request."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from eval_assets.llm.apis.base import (
    UNFINISHED,
    Api,
    ModelRequest,
    Workaround,
    arguments_to_send_back,
    described_schema,
    probability,
    text_with_name,
    token_logprobs,
    without_none,
)
from eval_assets.llm.message_parser import parse_messages, with_hosted_call
from eval_assets.llm.messages import NativeMessage, Reply
from eval_assets.llm.reasoning import reasoning_in
from eval_assets.model import Json, Message, ToolCall, as_text

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_CALLS = ("function_call", "custom_tool_call")
_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_MOVED_OPTIONS = {
    "reasoning_effort": ("reasoning", "effort"),
    "verbosity": ("text", "verbosity"),
    "response_format": ("text", "format"),
}
"""Where these options of Chat Completions stand here, so that one config works with both protocols."""


class ResponsesApi(Api):
    title = "Responses"
    path = "/responses"
    unsupported_options = ("seed", "stop")

    def request_body(self, model: ModelSpec, request: ModelRequest) -> Json:
        # Tools are strict by default here, which would make their optional arguments required.
        tools = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
            | {"strict": False}
            for t in request.tools
        ]
        include = [_ENCRYPTED_REASONING] * bool(tools) + ["message.output_text.logprobs"] * request.logprobs
        body: dict[str, Json] = {
            "model": model.model,
            "input": [item for message in request.messages for item in _items(message)],
            "store": False,
            "max_output_tokens": model.max_tokens,
            "temperature": model.temperature,
            "top_p": model.top_p,
            "tools": tools or None,
            "include": include or None,
            "stream": model.stream or None,
        }
        body |= {name: _flat(value) if name == "tool_choice" else value for name, value in model.options.items()}
        if request.schema is not None and "response_format" not in body and "format" not in (body.get("text") or {}):
            body["response_format"] = {"type": "json_schema", **described_schema(request.schema)}
        for name, (parent, key) in _MOVED_OPTIONS.items():
            if (value := body.pop(name, None)) is not None:
                body[parent] = (body.get(parent) or {}) | {key: _flat(value)}
        if limit := body.pop("max_completion_tokens", None):
            body["max_output_tokens"] = limit
        return without_none(body)

    def body_to_send(self, model: ModelSpec, body: Json, workarounds: Collection[Workaround]) -> Json:
        if Workaround.NO_ENCRYPTED_REASONING not in workarounds:
            return body
        others = [each for each in body.get("include", ()) if each != _ENCRYPTED_REASONING]
        return without_none(body | {"include": others or None})

    def read_reply(self, raw: Json) -> Reply:
        if raw.get("status") in ("queued", "in_progress", "cancelled", "failed"):
            raise ValueError(f"its status is {raw['status']}")
        items = raw["output"]
        if not isinstance(items, list):
            raise TypeError("output")
        calling = parse_messages([item for item in items if item["type"] in _CALLS])
        messages = [item for item in items if item["type"] == "message"]
        # What the model says while it works is no part of its answer. Before a call, it is all that the turn says.
        remarks = [] if calling else [each for each in messages if each.get("phase") == "commentary"]
        parts = [part for each in messages if each not in remarks for part in each["content"]]
        thoughts = [reasoning_in(item) for item in items if item["type"] == "reasoning"]
        thoughts += [part.get("text") for each in remarks for part in each["content"]]
        texts = [part for part in parts if part["type"] == "output_text"]
        refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
        reply = Reply(
            text="".join(part["text"] or "" for part in texts) or refusal,
            reasoning="\n\n".join(filter(None, thoughts)),
            tool_calls=tuple(call for message in calling for call in message.tool_calls),
        )
        reply.hosted_steps = [call for item in items if (call := with_hosted_call(item)) is not item] or None
        tokens = [token for part in texts for token in part.get("logprobs") or ()]
        reply.confidence, reply.token_logprobs = probability(tokens), token_logprobs(tokens, reply.text)
        is_stopped = (raw.get("incomplete_details") or {}).get("reason") == "content_filter"
        reply.filtered = is_stopped and not (refusal and reply.text == refusal)
        if refusal or is_stopped:
            reply.stop = "refusal"
        elif any(each.get("status") == "incomplete" for each in (raw, *messages)):
            reply.stop = "cut_off"
        if reply.tool_calls:
            json.dumps(items, allow_nan=False)  # Raises ValueError for a NaN, which could not be sent back.
            reply.native = items
        return reply

    def with_calls(self, native: Json, calls: Sequence[ToolCall]) -> Json:
        items, remaining = [], iter(calls)
        for item in native:
            if item["type"] in _CALLS:
                item = item | {"call_id": (call := next(remaining)).id}
                if item["type"] == "function_call":
                    item["arguments"] = arguments_to_send_back(item.get("arguments"), call)
            items.append(item)
        return items

    def has_token(self, event: Json) -> bool:
        return bool(event.get("delta"))

    def join_stream(self, events: list[Json], has_end_mark: bool) -> Json:
        """The last event holds the whole reply, although some servers leave out the items that they sent before."""
        for event in events:
            if event.get("type") == "error" or event.get("error"):
                return {"error": event.get("error") or event}
            if event.get("type") in _LAST_EVENTS:
                done = [each["item"] for each in events if each.get("type") == "response.output_item.done"]
                return event["response"] | {"output": event["response"].get("output") or done}
        raise ValueError(UNFINISHED)


def _flat(value: Json) -> Json:
    """Chat Completions writes `{"type": X, X: {...}}` where this protocol writes the inner fields beside `type`."""
    if isinstance(value, dict) and isinstance(inner := value.get(str(value.get("type"))), dict):
        return {"type": value["type"], **inner}
    return value


def _items(message: Message) -> list[Json]:
    if isinstance(message, NativeMessage):
        if isinstance(message.native, list):
            return message.native
        if message.native.get("tool_calls"):  # a cached reply that came through Chat Completions
            return [item for each in parse_messages([message.native]) for item in _items(each)]
        parts = list(map(_content_part, message.native["content"]))
        return [{"type": "message", "role": message.native["role"], "content": parts}]
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": as_text(call.arguments)}
        for call in message.tool_calls
    ]
    said = {"type": "message", "role": message.role, "content": text_with_name(message)}  # llama.cpp needs the type.
    return [said, *calls] if message.text or not calls else calls


def _content_part(part: Json) -> Json:
    """A part of a user's message, which may be written for Chat Completions."""
    kind = part.get("type") if isinstance(part, dict) else None
    if kind == "text":
        return {"type": "input_text", "text": part.get("text")}
    if kind == "image_url" and isinstance(image := part.get("image_url"), dict):
        return {"type": "input_image", "image_url": image.get("url"), "detail": image.get("detail", "auto")}
    return _flat(part) | {"type": "input_file"} if kind == "file" else part
