"""Calls to models.

`Caller` applies the retries, the budget and the cache to every call. `ModelSpec` is a model's config. `providers/`
has one file for each provider, `apis/` has one for each protocol, and `faults` says whose fault a failure is.
"""

from eval_assets.llm.cache import Cache
from eval_assets.llm.caller import Caller
from eval_assets.llm.clock import Clock
from eval_assets.llm.failures import CallFailed, StopCause, StopReason, TimedOut, Transient
from eval_assets.llm.message_parser import parse_messages
from eval_assets.llm.messages import Reply, ToolSchema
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
