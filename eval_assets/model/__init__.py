"""The types that every other package shares. Nothing here reads or writes anything."""

from eval_assets.model.case import Case, Stratum, Turn, Variant
from eval_assets.model.messages import Message, ToolCall, Usage, tool_calls_in
from eval_assets.model.results import (
    Exchange,
    Finding,
    Grade,
    GradeStatus,
    ReadableResults,
    Results,
    Run,
    Selection,
    StateChange,
    Trial,
    TrialStatus,
    Verdict,
    worst,
)
from eval_assets.model.trace import Trace
from eval_assets.model.values import Json, as_text, digest, fields_of, leaves, pick

__all__ = [
    "Case",
    "Exchange",
    "Finding",
    "Grade",
    "GradeStatus",
    "Json",
    "Message",
    "ReadableResults",
    "Results",
    "Run",
    "Selection",
    "StateChange",
    "Stratum",
    "ToolCall",
    "Trace",
    "Trial",
    "TrialStatus",
    "Turn",
    "Usage",
    "Variant",
    "Verdict",
    "as_text",
    "digest",
    "fields_of",
    "leaves",
    "pick",
    "tool_calls_in",
    "worst",
]
