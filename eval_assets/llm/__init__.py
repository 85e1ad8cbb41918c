"""One completion interface over the anthropic and openai SDKs, with the retries, limits and prices of every call."""

from eval_assets.llm.cache import Cache
from eval_assets.llm.caller import Caller
from eval_assets.llm.clock import Clock
from eval_assets.llm.failures import CallFailed, StopCause, StopReason, TimedOut, Transient
from eval_assets.llm.messages import Reply, ToolSchema, parse_messages
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.llm.prices import price

__all__ = [
    "Cache",
    "CallFailed",
    "Caller",
    "Clock",
    "ModelSpec",
    "Reply",
    "StopCause",
    "StopReason",
    "TimedOut",
    "ToolSchema",
    "Transient",
    "parse_messages",
    "price",
]
