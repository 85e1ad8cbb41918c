"""OpenAI, through its Chat Completions API, which most other servers offer too."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from eval_assets.llm.message_parser import parse_messages
from eval_assets.llm.messages import NativeMessage, Reply, parse_usage
from eval_assets.llm.providers.base import ModelRequest, Provider, client_options, header_names_in
from eval_assets.model import Json, Message, as_text

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_SENT_BACK = ("content", "tool_calls", "reasoning_content", "reasoning_details")
"""The fields of a reply with tool calls that go back to the model beside the tools' results."""


class OpenAIProvider(Provider):
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"
    path = "/chat/completions"
    gives_logprobs = True

    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        import openai

        from_environment = ["OpenAI-Organization", "OpenAI-Project", *header_names_in("OPENAI_CUSTOM_HEADERS")]
        return openai.AsyncOpenAI(**client_options(model, openai.omit, from_environment), http_client=http_client)

    def request_body(self, model: ModelSpec, request: ModelRequest) -> Json:
        body: dict[str, Json] = {
            "model": model.model,
            "messages": [_message(message) for message in request.messages],
            "max_completion_tokens": model.max_tokens,
            "temperature": model.temperature,
            "top_p": model.top_p,
            "seed": model.seed,
            "stop": model.stop or None,
            "logprobs": request.logprobs or None,
        }
        if request.tools:
            functions = (
                {"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools
            )
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        body |= model.options
        if request.schema is not None:
            described = {"name": "reply", "schema": request.schema, "strict": _is_strict(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        return {key: value for key, value in body.items() if value is not None}

    def read_reply(self, raw: Json) -> tuple[Reply, int]:
        choice = raw["choices"][0]
        message = choice["message"]
        if not isinstance(message.get("content"), str | list | None):
            raise TypeError("content")
        (said,) = parse_messages([{"content": None} | message | {"role": "assistant"}], keep_reasoning=True)
        usage, written = parse_usage(raw.get("usage") or {})
        result = Reply(text=said.text, reasoning=said.reasoning, tool_calls=said.tool_calls, usage=usage)
        if message.get("refusal") or choice.get("finish_reason") == "content_filter":
            result.stop = "refusal"
        elif choice.get("finish_reason") == "length":
            result.stop = "cut_off"
        elif choice.get("finish_reason") == "error" or (message.get("content") is None and not said.tool_calls):
            raise ValueError("no content")
        if tokens := (choice.get("logprobs") or {}).get("content"):
            total = sum(token["logprob"] for token in tokens)
            result.confidence = None if math.isnan(total) else math.exp(min(total, 0))
        if said.tool_calls:
            result.native = {"role": "assistant"} | {key: message[key] for key in _SENT_BACK if key in message}
        return result, written


def _message(message: Message) -> Json:
    if isinstance(message, NativeMessage):
        return message.native
    entry: dict[str, Json] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        entry["tool_call_id"] = message.call_id
    if message.tool_calls:
        entry["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
            for call in message.tool_calls
        ]
    return entry


def _is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode takes the schema: each object must require all its properties and allow no more."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.keys() & {"allOf", "oneOf", "not", "if", "dependentRequired", "uniqueItems"}:
        return False
    properties = schema.get("properties", {})
    if (properties or schema.get("type") == "object") and (
        schema.get("additionalProperties") is not False or set(schema.get("required", ())) != set(properties)
    ):
        return False
    parts = [*properties.values(), *schema.get("$defs", {}).values(), schema.get("items"), schema.get("anyOf")]
    return _is_strict(parts)
