"""Tools, replies and token counts, in the same form for every provider."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from eval_assets.model import Json, Message, ToolCall, Usage


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolSchema:
    """The description of a tool that a model is given. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, kw_only=True, slots=True)
class NativeMessage(Message):
    """A message that is sent in the provider's own form, because it holds more than text: images, signed reasoning."""

    native: Json


@dataclass(kw_only=True, slots=True)
class Reply:
    """What a model answered to one request, with what that took."""

    text: str
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = field(default_factory=Usage)
    latency: float = 0.0
    waited: float = 0.0
    """Seconds lost to failed attempts and to the pauses between them. They are not part of `latency`."""
    cached: bool = False
    confidence: float | None = None
    """The probability of the whole text, by its logprobs."""
    stop: Literal["answer", "refusal", "cut_off"] = "answer"
    native: Json = None
    """For a reply with tool calls: the provider's own form of it, to send back with the tools' results."""


def parse_usage(raw: Mapping[str, Json]) -> tuple[Usage, int]:
    """Read token counts under OpenAI's, Anthropic's or our own names.

    Also returns how many of the input tokens were written to the provider's prompt cache, which costs extra.
    """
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
