"""Tools, messages and replies, in the same form for every provider."""

from dataclasses import dataclass, field
from typing import Literal

from eval_assets.model import Json, Message, ToolCall, Usage
from eval_assets.model.logprobs import TokenLogprobs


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


@dataclass(frozen=True, kw_only=True, slots=True)
class NamedMessage(Message):
    """A message that names its speaker."""

    name: str


@dataclass(kw_only=True, slots=True)
class Reply:
    """What a model answered to one request, with what that took."""

    text: str
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = field(default_factory=Usage)
    cache_write_tokens: int = 0
    """The input tokens that were written to the provider's prompt cache."""
    hour_write_tokens: int = 0
    """Those of them that are kept for an hour, which costs more."""
    hosted_steps: Json = None
    """The calls of tools that the provider ran by itself, in a form that `parse_messages` reads."""
    latency: float = 0.0
    first_token: float | None = None
    """For a streamed reply: the seconds from the request to its first token."""
    waited: float = 0.0
    """Seconds lost to failed attempts and to the pauses between them. They are not part of `latency`."""
    cached: bool = False
    batched: bool = False
    """Whether it came in a batch, at half the price and with no latency."""
    confidence: float | None = None
    """The probability of the whole text, by its logprobs."""
    token_logprobs: TokenLogprobs = ()
    stop: Literal["answer", "refusal", "cut_off"] = "answer"
    filtered: bool = False
    """Whether a content filter ended it. It is then a refusal, and any text is only the start of another reply."""
    native: Json = None
    """For a reply with tool calls: the provider's own form of it, to send back with the tools' results."""
