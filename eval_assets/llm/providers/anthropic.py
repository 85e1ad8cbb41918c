"""Anthropic, through its Messages API."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from eval_assets.errors import BadInput, describe
from eval_assets.llm.messages import NativeMessage, Reply, parse_usage
from eval_assets.llm.providers.base import ModelRequest, Provider, client_options, header_names_in
from eval_assets.llm.reasoning import reasoning_in
from eval_assets.model import Json, Message, ToolCall

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "schema_enforcement_failed", "pause_turn")
"""The stop reasons of a reply that ended before its answer was complete."""


class AnthropicProvider(Provider):
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    path = "/v1/messages"
    unsupported_options = ("temperature", "top_p", "seed")

    def normalize_url(self, url: str) -> str:
        """Users often end the URL with /v1, as they must for OpenAI. Here that is part of `path`."""
        return url.rstrip("/").removesuffix("/v1")

    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        import anthropic

        options = client_options(model, anthropic.omit, header_names_in("ANTHROPIC_CUSTOM_HEADERS"))
        return anthropic.AsyncAnthropic(**options, http_client=http_client, open_telemetry=False)

    def request_body(self, model: ModelSpec, request: ModelRequest) -> Json:
        if request.logprobs:
            raise BadInput(f"anthropic gives no logprobs for {model.model}. Remove `logprobs`.")
        turns: list[Json] = []
        after_result = False
        for message in request.messages:
            if message.role == "tool" and after_result:  # the results of parallel calls belong in one message
                turns[-1]["content"] += _message(message)["content"]
            elif message.role != "system":
                turns.append(_message(message))
            after_result = message.role == "tool"
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
        body: dict[str, Json] = {
            "model": model.model,
            "messages": turns,
            "max_tokens": model.max_tokens or 4096,
            "system": "\n\n".join(message.text for message in request.messages if message.role == "system") or None,
            "stop_sequences": model.stop or None,
            "tools": tools or None,
        }
        body |= model.options
        if request.schema is not None:
            body["output_config"] = (body.get("output_config") or {}) | {
                "format": {"type": "json_schema", "schema": request.schema}
            }
        return {key: value for key, value in body.items() if value is not None}

    def body_to_send(self, body: Json) -> Json:
        """The API takes a subset of JSON Schema. The SDK moves the other constraints into descriptions."""
        config = body.get("output_config") or {}
        if "format" not in config:
            return body
        import anthropic

        try:
            schema = anthropic.transform_schema(config["format"]["schema"])
        except (ValueError, LookupError, TypeError, AssertionError) as error:
            raise BadInput(f"anthropic cannot take this schema: {describe(error)}. Give each part a `type`.") from None
        return body | {"output_config": config | {"format": {"type": "json_schema", "schema": schema}}}

    def read_reply(self, raw: Json) -> tuple[Reply, int]:
        blocks = raw["content"]
        if not isinstance(blocks, list):
            raise TypeError("content")
        calls = tuple(
            ToolCall(id=str(block["id"]), name=str(block["name"]), arguments=block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        )
        usage, written = parse_usage(raw.get("usage") or {})
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        result = Reply(text=text, reasoning=reasoning_in({"content": blocks}), tool_calls=calls, usage=usage)
        if raw.get("stop_reason") == "refusal":
            result.stop = "refusal"
        elif raw.get("stop_reason") in _CUT_OFF:
            result.stop = "cut_off"
        if calls:
            json.dumps(blocks, allow_nan=False)  # Raises ValueError for a NaN, which could not be sent back.
            result.native = {"role": "assistant", "content": blocks}
        return result, written


def _message(message: Message) -> Json:
    if isinstance(message, NativeMessage):
        return message.native
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "content": message.text, "is_error": message.is_error}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    if not message.tool_calls:
        return {"role": message.role, "content": message.text}
    text = [{"type": "text", "text": message.text}] if message.text else []
    calls = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.tool_calls]
    return {"role": message.role, "content": [*text, *calls]}
