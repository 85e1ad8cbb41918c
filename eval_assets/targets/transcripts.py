"""Reads the transcript that a target reports, and corrects it by the tool calls that the harness saw."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from eval_assets.llm import CallFailed, parse_messages
from eval_assets.model import Message, as_text, tool_calls_in
from eval_assets.targets.framework_messages import in_openai_format
from eval_assets.targets.outputs import to_json


def read_transcript(raw: Any) -> list[Message]:
    try:
        return list(parse_messages(to_json(in_openai_format(raw), "the transcript"), keep_reasoning=True))
    except ValueError as error:
        raise CallFailed(f"the transcript cannot be read: {error}") from None


def size(message: Message) -> int:
    """About how many bytes the message takes in the store."""
    arguments = sum(len(as_text(call.arguments)) for call in message.tool_calls)
    return 200 + len(message.text) + len(message.reasoning) + arguments


def corrected(reported: Sequence[Message], seen: Sequence[Message], tools: Collection[str]) -> list[Message]:
    """The reported steps, with their calls to `tools` replaced by the calls that the harness has `seen`.

    `seen` holds calls and results in the order in which they happened, so calls that overlap stay so. A call that the
    target left out is added, and a call that it only claimed is removed.
    """
    real = deque(tool_calls_in(seen))
    results = {message.call_id: message for message in seen if message.role == "tool"}
    claimed: set[str | None] = set()
    steps: list[Message] = []
    for message in reported:
        if message.role == "tool" and message.call_id in claimed:
            claimed.remove(message.call_id)
        elif claims := [call.id for call in message.tool_calls if call.name in tools]:
            claimed.update(claims)
            made = [real.popleft() for _ in claims if real]
            others = [call for call in message.tool_calls if call.name not in tools]
            calls = (*made, *others)
            if calls or message.text or message.reasoning:
                steps.append(replace(message, tool_calls=calls))
            steps += [results[call.id] for call in made if call.id in results]
        else:
            steps.append(message)
    ends_with_answer = bool(steps) and steps[-1].role == "assistant" and not steps[-1].tool_calls
    place = len(steps) - ends_with_answer
    left_out = {call.id for call in real}
    added = [message for message in seen if (message.call_id or message.tool_calls[0].id) in left_out]
    return [*steps[:place], *added, *steps[place:]]


def join_transcripts(transcripts: Iterable[list[Message]]) -> list[Message]:
    """A later transcript replaces the steps so far if it repeats their tool calls, and otherwise follows them.

    So a target may report its whole conversation after each step, or the conversation of each of its agents.
    """
    steps: list[Message] = []
    for later in transcripts:
        so_far, calls = tool_calls_in(steps), tool_calls_in(later)
        steps = later if all(call in calls for call in so_far) else steps + later
    return steps
