"""Anthropic's messages."""

import json
from collections.abc import Sequence

from eval_assets.errors import BadInput, describe
from eval_assets.llm.messages import NativeMessage, Reply, ToolSchema, parse_usage
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.llm.reasoning import reasoning_in
from eval_assets.model import Json, Message, ToolCall

PATH = "/v1/messages"

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "schema_enforcement_failed", "pause_turn")


def request(
    model: ModelSpec, messages: Sequence[Message], schema: Json, tools: Sequence[ToolSchema], logprobs: bool
) -> Json:
    if logprobs:
        raise BadInput(f"anthropic gives no logprobs for {model.model}. Remove `logprobs`.")
    turns: list[Json] = []
    after_result = False
    for message in messages:
        if message.role == "tool" and after_result:  # the results of parallel calls belong in one message
            turns[-1]["content"] += _message(message)["content"]
        elif message.role != "system":
            turns.append(_message(message))
        after_result = message.role == "tool"
    body: dict[str, Json] = {
        "model": model.model,
        "messages": turns,
        "max_tokens": model.max_tokens or 4096,
        "system": "\n\n".join(message.text for message in messages if message.role == "system") or None,
        "stop_sequences": model.stop or None,
        "tools": [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in tools] or None,
    }
    body |= model.options
    if schema is not None:
        body["output_config"] = (body.get("output_config") or {}) | {
            "format": {"type": "json_schema", "schema": schema}
        }
    return {key: value for key, value in body.items() if value is not None}


def final(body: Json) -> Json:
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


def reply(raw: Json) -> tuple[Reply, int]:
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
        json.dumps(blocks, allow_nan=False)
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
