"""The messages of a transcript, and what the calls behind them consumed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from eval_assets.model.values import Json

_READS_AS_ERROR = re.compile(
    r"[^\w{\[\"]{0,8}(?:\[(?:error|fatal)\]|(?:mcp|http|api|tool) error\b|http(?:/[\d.]+)? [45]\d\d\b|"
    r"\d+ validation errors? for )|"
    r"[^\w{\[\"]*(?:[\w.]{0,60}(?:error|exception)\s*[:(]|error (?:[a-z]{2,20}ing|while|code|[45]\d\d)\b|"
    r"fatal:|failed to |error(?: [-\u2013\u2014] |>)|(?:unknown|no such) (?:tool|function)\b|"
    r"(?:[a-z_]{1,30} ){1,3}failed(?:: (?!\d)|\.?\Z)"
    r"""|traceback \(most recent|\{\s*["'](?:error["']\s*:\s*(?:true|["'{](?!["'}]))|status["']\s*:\s*["']error))""",
    re.I,
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Usage:
    """What calls consumed. None is unknown, never zero. Cached tokens are a part of the input tokens."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    usd: float | None = None

    @staticmethod
    def total(parts: Iterable["Usage"]) -> "Usage":
        """The sum, in which a figure is unknown if it is unknown for any part."""
        usages = list(parts)

        def add(name: str) -> Any:
            values = [getattr(usage, name) for usage in usages]
            return None if not values or None in values else sum(values)

        return Usage(**{name: add(name) for name in ("input_tokens", "output_tokens", "cached_tokens", "usd")})


NO_USAGE = Usage()
"""Usage of which nothing is known."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Message:
    """One entry of a transcript. A tool's result has the role `tool` and the id of the call that it answers."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    reasoning: str = ""
    """What a model thought before it answered. It is kept for people to read, and never graded."""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    usage: Usage | None = None
    seconds: float | None = None
    from_span: bool = False
    """Whether it is a tool's result that was read from a tracing span."""

    @property
    def is_from_environment(self) -> bool:
        """Whether it is the result of a tool that the harness ran. Only those results and spans carry a time."""
        return self.role == "tool" and self.seconds is not None and not self.from_span

    @property
    def reads_as_error(self) -> bool:
        """Whether the text begins as an error does. OpenAI's format has no other way to mark a tool's failure."""
        return _READS_AS_ERROR.match(self.text) is not None


def tool_calls_in(messages: Iterable[Message]) -> list[ToolCall]:
    return [call for message in messages for call in message.tool_calls]
