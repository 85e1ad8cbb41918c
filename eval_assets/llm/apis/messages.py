"""Anthropic's Messages API."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from eval_assets.errors import BadInput, describe
from eval_assets.llm.apis.base import UNFINISHED, Api, ModelRequest, Workaround, text_with_name, without_none
from eval_assets.llm.message_parser import parse_messages
from eval_assets.llm.messages import NativeMessage, Reply
from eval_assets.llm.reasoning import reasoning_in
from eval_assets.model import Json, Message, ToolCall, as_text
from eval_assets.support.json_text import parse_json

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "schema_enforcement_failed", "pause_turn")
"""The stop reasons of a reply that ended before its answer was complete."""
_DEFAULT_LIMIT = 21_000
"""The protocol requires a limit on a reply, and thinking counts towards it. This is about the most that Anthropic's
SDK asks for without streaming."""
_LOW_DEFAULT_LIMIT = 4096
"""What every model accepts. It also stands for "no limit in the config" in the cache's keys."""


class MessagesApi(Api):
    title = "Messages"
    path = "/v1/messages"
    unsupported_options = ("temperature", "top_p", "seed")
    gives_logprobs = False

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
            "max_tokens": model.max_tokens or _LOW_DEFAULT_LIMIT,
            "system": "\n\n".join(text_with_name(each) for each in request.messages if each.role == "system") or None,
            "stop_sequences": model.stop or None,
            "tools": tools or None,
            "stream": model.stream or None,
        }
        body |= model.options
        if request.schema is not None:
            asked = {"format": {"type": "json_schema", "schema": request.schema}}
            body["output_config"] = without_none(asked | (body.get("output_config") or {})) or None
        return without_none(body)

    def body_to_send(self, model: ModelSpec, body: Json, workarounds: Collection[Workaround]) -> Json:
        if not model.max_tokens and "max_tokens" not in model.options:
            thinking = body.get("thinking")
            budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
            room = _LOW_DEFAULT_LIMIT if Workaround.LOW_DEFAULT_LIMIT in workarounds else _DEFAULT_LIMIT
            body = body | {"max_tokens": room + (budget if isinstance(budget, int) else 0)}
        config = body.get("output_config") or {}
        if "format" not in config:
            return body
        import anthropic

        # The API takes a subset of JSON Schema. The SDK moves the other constraints into descriptions.
        try:
            schema = anthropic.transform_schema(_with_defs(config["format"]["schema"]))
        except (ValueError, LookupError, TypeError, AssertionError) as error:
            raise BadInput(f"anthropic cannot take this schema: {describe(error)}. Give each part a `type`.") from None
        return body | {"output_config": config | {"format": {"type": "json_schema", "schema": schema}}}

    def check_schema(self, schema: Json) -> None:
        """Anthropic's structured output allows no key in an object but those under its `properties`."""
        for place, part in _parts(schema, "$"):
            listed, others = part.get("properties") or {}, part.get("additionalProperties")
            is_object = part.get("type") == "object" or (
                isinstance(part.get("type"), list) and "object" in part["type"]
            )
            takes_others = (
                isinstance(others, dict) or "patternProperties" in part or (not listed and others is not False)
            )
            if is_object and (takes_others or not listed.keys() >= set(part.get("required", ()))):
                raise ValueError(
                    f"Anthropic's models can write only the keys under `properties`, and the object at {place} needs "
                    "others. List them there, use a list of key-value pairs, or use `json: true` instead."
                )

    def read_reply(self, raw: Json) -> Reply:
        blocks = raw["content"]
        if not isinstance(blocks, list):
            raise TypeError("content")
        calls = tuple(
            ToolCall(id=as_text(block.get("id")), name=str(block["name"]), arguments=block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        )
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        reply = Reply(text=text, reasoning=reasoning_in({"content": blocks}), tool_calls=calls)
        if hosted := [block for block in blocks if block["type"].endswith(("_tool_use", "_tool_result"))]:
            reply.hosted_steps = [{"role": "assistant", "content": hosted}]
            parse_messages(reply.hosted_steps)  # Raises ValueError for a block of the wrong shape.
        if raw.get("stop_reason") == "refusal":
            reply.stop, reply.filtered = "refusal", True
        elif raw.get("stop_reason") in _CUT_OFF:
            reply.stop = "cut_off"
        if calls:
            json.dumps(blocks, allow_nan=False)  # Raises ValueError for a NaN, which could not be sent back.
            reply.native = {"role": "assistant", "content": blocks}
        return reply

    def with_calls(self, native: Json, calls: Sequence[ToolCall]) -> Json:
        mended = (
            {"id": call.id, "input": call.arguments if isinstance(call.arguments, dict) else {}} for call in calls
        )
        blocks = [block | next(mended) if block["type"] == "tool_use" else block for block in native["content"]]
        return native | {"content": blocks}

    def has_token(self, event: Json) -> bool:
        return bool(event.get("type") == "content_block_delta")

    def join_stream(self, events: list[Json], has_end_mark: bool) -> Json:
        raw: dict[str, Json] = {"usage": {}}
        blocks: dict[int, Json] = {}
        pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            kind = event.get("type")
            if kind == "error" or event.get("error"):
                return raw | {"error": event.get("error") or event}
            if kind == "message_start":
                raw["usage"] |= event["message"].get("usage") or {}
            elif kind == "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            elif kind == "content_block_delta":
                for field, piece in event["delta"].items():
                    if field == "citation":
                        block = blocks[event["index"]]
                        block["citations"] = [*(block.get("citations") or ()), piece]
                    elif field != "type" and isinstance(piece, str):
                        pieces[event["index"], field].append(piece)
            elif kind == "message_delta":
                raw["stop_reason"] = event["delta"].get("stop_reason")
                raw["usage"] |= without_none(event.get("usage") or {})  # These counts are totals.
        if not raw.get("stop_reason"):
            raise ValueError(UNFINISHED)
        for (index, field), parts in pieces.items():
            if field != "partial_json":
                blocks[index][field] = (blocks[index].get(field) or "") + "".join(parts)
            elif arguments := "".join(parts):
                blocks[index]["input"] = arguments  # A model's broken JSON stays the text that it wrote.
                with suppress(ValueError):
                    blocks[index]["input"] = parse_json(arguments)
        return raw | {"content": list(blocks.values())}


def _message(message: Message) -> Json:
    if isinstance(message, NativeMessage):
        return message.native
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "content": message.text, "is_error": message.is_error}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    if not message.tool_calls:
        return {"role": message.role, "content": text_with_name(message)}
    text = [{"type": "text", "text": text_with_name(message)}] if message.text else []
    calls = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.tool_calls]
    return {"role": message.role, "content": [*text, *calls]}


def _parts(schema: Json, place: str) -> Iterator[tuple[str, Json]]:
    """The schema and each schema inside it that the SDK keeps, with the path to each."""
    if not isinstance(schema, dict):
        return
    yield place, schema
    yield from _parts(schema.get("items"), f"{place}.items")
    for keyword in ("properties", "$defs", "definitions", "anyOf", "oneOf", "allOf"):
        inner = schema.get(keyword) or ()
        for name, part in inner.items() if isinstance(inner, dict) else enumerate(inner):
            yield from _parts(part, f"{place}.{keyword}.{name}")


def _with_defs(schema: Json) -> Json:
    """The schema with `definitions` under its newer name, `$defs`, which is the only one that the SDK keeps."""
    if "definitions" not in schema:
        return schema
    renamed = json.loads(json.dumps(schema).replace('"$ref": "#/definitions/', '"$ref": "#/$defs/'))
    renamed["$defs"] = renamed.pop("definitions") | renamed.get("$defs", {})
    return renamed
