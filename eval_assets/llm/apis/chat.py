"""OpenAI's Chat Completions API, which most other servers offer too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from eval_assets.llm.apis.base import (
    UNFINISHED,
    Api,
    ModelRequest,
    Workaround,
    arguments_to_send_back,
    described_schema,
    probability,
    token_logprobs,
    without_none,
)
from eval_assets.llm.endings import BROKEN, FILTERED, OUT_OF_TOKENS
from eval_assets.llm.message_parser import parse_messages
from eval_assets.llm.messages import NamedMessage, NativeMessage, Reply
from eval_assets.model import Json, Message, ToolCall, as_text

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_SENT_BACK = ("content", "tool_calls", "reasoning_content", "reasoning_details", "extra_content")
"""The fields of a reply with tool calls that go back to the model beside the tools' results."""
_WRITTEN = ("content", "refusal", "reasoning", "reasoning_content", "reasoning_details", "tool_calls")
"""The fields that a stream sends piece by piece."""
_NO_FINISH_REASON = (
    "it has no finish_reason, so the reply may be cut off. If this server never sends one, set `stream: false`"
)


class ChatApi(Api):
    title = "Chat Completions"
    path = "/chat/completions"

    def request_body(self, model: ModelSpec, request: ModelRequest) -> Json:
        functions = ({"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools)
        body: dict[str, Json] = {
            "model": model.model,
            "messages": [_message(message) for message in request.messages],
            "max_completion_tokens": model.max_tokens,
            "temperature": model.temperature,
            "top_p": model.top_p,
            "seed": model.seed,
            "stop": model.stop or None,
            "logprobs": request.logprobs or None,
            "tools": [{"type": "function", "function": function} for function in functions] or None,
        }
        if request.schema is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": described_schema(request.schema)}
        if model.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return without_none(body | model.options)

    def body_to_send(self, model: ModelSpec, body: Json, workarounds: Collection[Workaround]) -> Json:
        """OpenAI's reasoning models refuse `max_tokens`, and many other servers silently ignore its new name."""
        body = dict(body)
        takes_new_name = (model.provider == "openai" and model.at_providers_api) or model.provider == "azure"
        if Workaround.OTHER_NAME_OF_LIMIT in workarounds:
            takes_new_name = not takes_new_name
        if model.max_tokens and not takes_new_name and "max_completion_tokens" not in model.options:
            body.setdefault("max_tokens", body.pop("max_completion_tokens"))
        if Workaround.NO_STREAM_OPTIONS in workarounds:
            body.pop("stream_options", None)
        return body

    def error_in(self, raw: Json) -> Json:
        """OpenRouter puts an error that came in the middle of an answer into the choice."""
        return raw.get("error") or (raw.get("choices") or [{}])[0].get("error")

    def read_reply(self, raw: Json) -> Reply:
        choice = raw["choices"][0]
        ending = _ending_of(choice)
        # Azure leaves out the message that its filter stopped.
        message = (choice.get("message") or {}) if ending in FILTERED else choice["message"]
        if not isinstance(message.get("content"), str | list | None):
            raise TypeError("content")
        (said,) = parse_messages([{"content": None} | message | {"role": "assistant"}], keep_reasoning=True)
        reply = Reply(text=said.text, reasoning=said.reasoning, tool_calls=said.tool_calls)
        reply.filtered = ending in FILTERED and not message.get("refusal")
        if message.get("refusal") or reply.filtered:
            reply.stop = "refusal"
        elif ending in OUT_OF_TOKENS:
            reply.stop = "cut_off"
        elif ending in BROKEN:
            raise ValueError(f"its finish_reason is {ending}")
        elif message.get("content") is None and not (said.tool_calls or said.reasoning or ending):
            raise ValueError("it has no content")
        tokens = (choice.get("logprobs") or {}).get("content") or ()
        reply.confidence, reply.token_logprobs = probability(tokens), token_logprobs(tokens, reply.text)
        if said.tool_calls:
            reply.native = {"role": "assistant"} | {key: message[key] for key in _SENT_BACK if key in message}
        return reply

    def with_calls(self, native: Json, calls: Sequence[ToolCall]) -> Json:
        written = native.get("tool_calls") or []
        written = written + [{"type": "function", "function": {}}] * (len(calls) - len(written))  # for `function_call`
        entries = []
        for entry, call in zip(written, calls, strict=True):
            if "custom" not in entry:
                function = entry.get("function") or {}
                arguments = arguments_to_send_back(function.get("arguments"), call)
                entry = entry | {"function": function | {"name": call.name, "arguments": arguments}}
            entries.append(entry | {"id": call.id})
        return native | {"tool_calls": entries}

    def has_token(self, event: Json) -> bool:
        deltas = (choice.get("delta") or {} for choice in event.get("choices") or ())
        return any(delta.get(field) for delta in deltas for field in _WRITTEN)

    def join_stream(self, events: list[Json], has_end_mark: bool) -> Json:
        pieces: dict[str, list[Json]] = defaultdict(list)
        choice: dict[str, Json] = {"message": {}, "logprobs": {"content": []}}
        raw: dict[str, Json] = {"choices": [choice]}
        for event in events:
            raw["usage"] = event.get("usage") or (event.get("x_groq") or {}).get("usage") or raw.get("usage")
            if error := self.error_in(event):
                return raw | {"error": error}
            for each in event.get("choices") or ():
                if _ending_of(choice) not in (*BROKEN, *FILTERED, *OUT_OF_TOKENS):  # A last `stop` does not undo these.
                    choice["finish_reason"] = each.get("finish_reason") or choice.get("finish_reason")
                choice["logprobs"]["content"] += (each.get("logprobs") or {}).get("content") or []
                for field, value in without_none(each.get("delta") or {}).items():
                    if field in _WRITTEN:
                        pieces[field].append(value)
                    else:
                        choice["message"][field] = value
        # A gateway may write the end mark after its model has died. Some servers give no finish reason at all, and
        # then only the usage in their last event shows that the model finished.
        if not (choice.get("finish_reason") or (has_end_mark and events and events[-1].get("usage"))):
            raise ValueError(_NO_FINISH_REASON if has_end_mark else UNFINISHED)
        for field, values in pieces.items():
            if field == "tool_calls":
                choice["message"][field] = _joined_calls([part for parts in values for part in parts])
            else:
                choice["message"][field] = "".join(values) if all(type(v) is str for v in values) else _blocks(values)
        return raw


def _message(message: Message) -> Json:
    if isinstance(message, NativeMessage):
        return message.native
    entry: dict[str, Json] = {"role": message.role, "content": message.text}
    if isinstance(message, NamedMessage):
        entry["name"] = message.name
    if message.role == "tool":
        entry["tool_call_id"] = message.call_id
    if message.tool_calls:
        entry["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
            for call in message.tool_calls
        ]
    return entry


def _joined_calls(parts: list[Json]) -> list[Json]:
    """A part continues the call with its index. Some servers give all calls one index, so a new id begins a new one."""
    calls: list[Json] = []
    by_index: dict[Json, Json] = {}
    for part in parts:
        call, function = by_index.get(part.get("index")), part.get("function") or {}
        names_another = function.get("name") and call and call["function"]["name"]
        if call is None or (names_another and (part.get("index") is None or part.get("id") not in (None, call["id"]))):
            call = by_index[part.get("index")] = {"id": "", "type": "function", "function": {"name": ""}, "pieces": []}
            calls.append(call)
        call |= {key: value for key, value in part.items() if value and key not in ("index", "function", "pieces")}
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["pieces"].append(as_text(function.get("arguments")))
    for call in calls:
        call["function"]["arguments"] = "".join(call.pop("pieces"))
    return calls


def _blocks(values: list[Json]) -> list[Json]:
    """Join pieces that are lists of blocks, as Mistral's `content` and OpenRouter's `reasoning_details` are."""
    parts = [
        part
        for value in values
        if value
        for part in ([{"type": "text", "text": value}] if type(value) is str else value)
    ]
    blocks = []
    for _, group in groupby(parts, lambda part: (part.get("type"), part.get("index"), part.get("data"))):
        same = list(group)
        block = same[0] | {key: value for part in same for key, value in part.items() if value}
        for field in block.keys() & {"text", "summary", "thinking"}:
            pieces = [part.get(field) or "" for part in same]
            block[field] = _blocks(pieces) if isinstance(block[field], list) else "".join(pieces)
        blocks.append(block)
    return blocks


def _ending_of(choice: Json) -> str:
    """Its `finish_reason`, without a detail as in `content_filter: RECITATION`."""
    return str(choice.get("finish_reason") or "").partition(":")[0].lower()
