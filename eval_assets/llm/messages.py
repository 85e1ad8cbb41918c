"""Requests and replies in one form for both providers, and a reader for messages in either's own form."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from eval_assets.llm.reasoning import reasoning_in
from eval_assets.model import Json, Message, ToolCall, Usage, as_text

_ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TEXT_BLOCKS = ("text", "input_text", "output_text", "refusal")


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolSchema:
    """A tool as a model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, kw_only=True, slots=True)
class NativeMessage(Message):
    """A message that is sent in the provider's own form, because it holds more than text: images, signed reasoning."""

    native: Json


@dataclass(kw_only=True, slots=True)
class Reply:
    text: str
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = field(default_factory=Usage)
    latency: float = 0.0
    waited: float = 0.0
    cached: bool = False
    confidence: float | None = None
    """The probability of the whole text, by its logprobs."""
    stop: Literal["answer", "refusal", "cut_off"] = "answer"
    native: Json = None
    """With tool calls, the message to send back beside their results."""


def parse_messages(raw: Json, *, keep_reasoning: bool = False) -> tuple[Message, ...]:
    """Read a list of OpenAI (chat or Responses) or Anthropic messages. Raises ValueError for anything else.

    With `keep_reasoning`, reasoning that stands apart from the text goes with the assistant's message that it led to.
    """
    if not isinstance(raw, list | tuple):
        raise ValueError("messages must be a list, in OpenAI's or Anthropic's format")
    messages: list[Message] = []
    reasoning = ""
    for number, entry in enumerate(raw, 1):
        try:
            if keep_reasoning and (thought := reasoning_in(entry)):
                reasoning = f"{reasoning}\n\n{thought}".lstrip()
            for message in _read(entry):
                messages.append(replace(message, reasoning=reasoning) if reasoning else message)
                reasoning = ""
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f"message {number} is in neither OpenAI's nor Anthropic's format") from None
    return tuple(messages)


def parse_usage(raw: Mapping[str, Json]) -> tuple[Usage, int]:
    """Token counts under either provider's names or our own, and how many of the input tokens were written to cache."""
    details = raw.get("prompt_tokens_details") or raw.get("input_tokens_details") or {}
    given = _count(raw.get("prompt_tokens", raw.get("input_tokens")))
    output = _count(raw.get("completion_tokens", raw.get("output_tokens")))
    cached = _count(raw.get("cached_tokens", details.get("cached_tokens") if isinstance(details, dict) else None))
    read, written = _count(raw.get("cache_read_input_tokens")), _count(raw.get("cache_creation_input_tokens")) or 0
    if given is not None and "prompt_tokens" not in raw:  # Anthropic counts the cache's tokens apart from the input
        given += (read or 0) + written
    return Usage(input_tokens=given, output_tokens=output, cached_tokens=cached if read is None else read), written


def _count(value: Json) -> int | None:
    usable = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**53
    return int(value) if usable else None


def _read(entry: Any) -> Iterator[Message]:
    kind = entry.get("type")
    if kind in ("function_call", "custom_tool_call"):
        yield Message(role="assistant", tool_calls=(_call(entry["call_id"], entry),))
    elif kind in ("function_call_output", "custom_tool_call_output"):
        yield Message(role="tool", text=_text(entry["output"]), call_id=str(entry["call_id"]))
    elif kind != "reasoning":
        yield from _read_message(entry)


def _read_message(entry: Any) -> Iterator[Message]:
    role = _ROLES[entry["role"]]
    if "content" not in entry and "text" in entry:  # as the harness itself writes them
        entry = {**entry, "content": entry["text"], "tool_call_id": entry.get("call_id")}
    if not entry.keys() & {"content", "tool_calls", "function_call", "refusal"}:
        raise KeyError("content")
    content = entry.get("content") or entry.get("refusal") or entry.get("content")
    if role == "tool":
        call_id = entry.get("tool_call_id") or entry.get("name")
        yield Message(
            role=role, text=_text(content), call_id=call_id and str(call_id), is_error=bool(entry.get("is_error"))
        )
        return
    calls = [
        _call(each.get("id"), each.get("function") or each.get("custom") or each)
        for each in entry.get("tool_calls") or ()
    ]
    if legacy := entry.get("function_call"):
        calls.append(_call(legacy["name"], legacy))
    others, results = [], []
    for block in content if isinstance(content, list) else ():
        kind = "text" if isinstance(block, str) else block["type"]
        if kind.endswith("tool_use"):
            calls.append(_call(block["id"], block))
        elif kind.endswith("tool_result"):
            text, failed = _text(block.get("content")), bool(block.get("is_error"))
            results.append(Message(role="tool", text=text, call_id=str(block["tool_use_id"]), is_error=failed))
        elif not kind.endswith("thinking"):
            others.append(block)
    message = Message(role=role, text=_text(others if isinstance(content, list) else content), tool_calls=tuple(calls))
    own = [message] if others or calls or not results else []
    yield from own + results if role == "assistant" else results + own


def _call(call_id: Json, function: Any) -> ToolCall:
    if not isinstance(function["name"], str):
        raise TypeError("name")
    arguments: Json = next((function[key] for key in ("arguments", "input", "args") if key in function), {})
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}", parse_float=finite_number, parse_constant=finite_number)
        except (ValueError, RecursionError):
            arguments = str(arguments)  # a model's broken JSON stays as it was written
    return ToolCall(id=as_text(call_id), name=function["name"], arguments=arguments)


def finite_number(text: str) -> float:
    """A hook for `json.loads`, which by itself accepts NaN and Infinity although they are not JSON."""
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _text(content: Json) -> str:
    if not isinstance(content, list) or not all(isinstance(each, str) or _is_block(each) for each in content):
        return as_text(content)
    return "\n".join(each if isinstance(each, str) else _block_text(each) for each in content)


def _is_block(value: Json) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str)


def _block_text(block: Json) -> str:
    if block["type"] in _TEXT_BLOCKS:
        return as_text(block.get("text", block.get("refusal")))
    media = any(word in block["type"] for word in ("image", "audio", "file", "document"))
    return f"[{block['type']}]" if media else as_text(block)
