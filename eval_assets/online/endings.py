"""How an agent's trace ended, and what became of each tool call in it."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from eval_assets.model import Message, ToolCall, Trace, as_text
from eval_assets.production.importers import SUBAGENT

TraceEnding: TypeAlias = Literal["completed", "gave_up", "errored", "interrupted"]

LAST_RESULTS = 3

_FLAGS_ERRORS = ("claude_code", "codex")
_STOPPED_BY_USER = re.compile(r"\[Request interrupted by user|The user doesn't want to|aborted by user")


@dataclass(frozen=True, slots=True)
class AnsweredCall:
    """A tool call that was answered. `asked` and `answered` are places in the transcript."""

    call: ToolCall
    operation: tuple[str, str]
    """The tool and, for a shell, the program: `ls` working says nothing of `pytest`."""
    error: str | None
    asked: int
    answered: int


def answered_calls(trace: Trace) -> list[AnsweredCall]:
    """The tool calls that got a result.

    Those that the user refused or stopped are left out: they neither failed nor worked.
    """
    by_text = trace.extra.get("format") not in _FLAGS_ERRORS
    waiting: dict[str | None, tuple[int, ToolCall]] = {}
    found = []
    for place, message in enumerate(trace.transcript or ()):
        for call in message.tool_calls:
            waiting[call.id] = place, call
        if message.role == "tool" and not _STOPPED_BY_USER.match(message.text):
            asked, call = waiting.pop(message.call_id, (place, ToolCall(id="", name="unknown")))
            failed = message.is_error or (by_text and message.reads_as_error)
            found.append(
                AnsweredCall(call, (call.name, _program(call)), message.text if failed else None, asked, place)
            )
    return found


def ending(trace: Trace, tried: list[AnsweredCall]) -> TraceEnding | None:
    """How the trace ended, or None if it shows nothing that the agent did. `tried` comes from `answered_calls`."""
    transcript = trace.transcript or ()
    if trace.interrupted:
        return "interrupted"
    if _ends_unanswered(transcript):
        return "gave_up"
    if trace.error or _ends_failing([each for each in tried if not each.call.id.startswith(SUBAGENT)]):
        return "errored"
    return "completed" if any(message.role == "assistant" for message in transcript) else None


def _ends_unanswered(transcript: tuple[Message, ...]) -> bool:
    """Whether a call of the agent's last step has no result."""
    answered: set[str | None] = set()
    in_last_step = False
    for message in reversed(transcript):
        if message.role == "system" or (message.call_id or "").startswith(SUBAGENT):
            continue
        if message.role == "assistant":
            own = {call.id for call in message.tool_calls if not call.id.startswith(SUBAGENT)}
            if own - answered:
                return True
            if message.text and not own:
                break
            in_last_step = in_last_step or bool(own)
        elif in_last_step:
            break
        else:
            answered.add(message.call_id)
    return False


def _ends_failing(tried: list[AnsweredCall]) -> bool:
    last = tried[-LAST_RESULTS:]
    failures = [each.operation for each in last if each.error is not None]
    return 2 * len(failures) > len(last) and not (last[-1].error is None and last[-1].operation in failures)


def _program(call: ToolCall) -> str:
    command = call.arguments.get("command") or call.arguments.get("cmd") if isinstance(call.arguments, dict) else None
    if isinstance(command, list):
        command = command[-1] if command[1:2] in (["-c"], ["-lc"]) else command[0]
    words = as_text(command)[:1000].partition("\n")[0].rpartition("&&")[2].split()
    return next((word for word in words if "=" not in word), "")
