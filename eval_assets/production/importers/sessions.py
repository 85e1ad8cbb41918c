"""Builds one trace from the events of a coding agent's session, its subagents' included."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from eval_assets.model import Message, Trace, Usage
from eval_assets.production.importers import SUBAGENT
from eval_assets.production.importers.content import Transcript, exchange
from eval_assets.production.importers.reader import Call, moment


class Event(NamedTuple):
    """One thing that happened in a session. A session's own events come before those of its subagents."""

    time: float | None
    subagent: bool
    what: Message | Call | Literal["interrupted", "error"]
    detail: str | None = None
    """The text of an error, or the id of the reply of which a message is a piece."""


def session(id: str, source: str, format: str, events: Iterable[Event], skipped: Counter[str]) -> Trace | None:
    own, delegated = Transcript(skipped), Transcript(skipped)
    usage: Usage | None = None
    model = error = started = has_own = None
    interrupted = False
    now = 0.0
    for event in _joined(events):
        has_own = not event.subagent if has_own is None else has_own
        aside = has_own and event.subagent
        started, now = started or event.time, event.time or now
        if isinstance(event.what, Call):
            usage = event.what.usage() if usage is None else Usage.total([usage, event.what.usage()])
            model = model if aside else event.what.model or model
        elif aside:
            if isinstance(event.what, Message) and (event.what.tool_calls or event.what.call_id):
                delegated.add(now, event.what)
        elif isinstance(event.what, Message):
            own.add(now, event.what)
            if event.what.role in ("user", "assistant"):
                interrupted, error = False, None
        elif event.what == "interrupted":
            interrupted = True
        else:
            error = event.detail
    messages = tuple(message for _, message in own)
    if not messages:
        skipped["sessions without messages"] += 1
        return None
    request, reply = exchange(messages)
    # A subagent's log can begin with a copy of its parent's messages.
    copied = {call.id for message in messages for call in message.tool_calls}
    steps = (
        (time, _delegated(message))
        for time, message in sorted(delegated, key=lambda each: each[0])
        if (message.call_id or message.tool_calls[0].id) not in copied
    )
    return Trace(
        id=id,
        time=moment(started),
        source=source,
        input=request,
        output=reply,
        error=error,
        latency=_latency(own, reply) if started else None,
        usage=usage or Usage(),
        model=model,
        transcript=tuple(message for _, message in heapq.merge(own, steps, key=lambda each: each[0])),
        interrupted=interrupted,
        extra={"format": format},
    )


def _joined(events: Iterable[Event]) -> Iterable[Event]:
    """Makes one message of the pieces of a reply that follow one another."""
    held: Event | None = None
    for event in events:
        if isinstance(event.what, Call):
            yield event
            continue
        if held and held.detail and (held.detail, held.subagent) == (event.detail, event.subagent):
            before, piece = held.what, event.what
            if isinstance(before, Message) and isinstance(piece, Message):
                text = "\n".join(dict.fromkeys(filter(None, (before.text, piece.text))))
                calls = tuple({call.id: call for call in before.tool_calls + piece.tool_calls}.values())
                held = event._replace(what=replace(before, text=text, tool_calls=calls))
                continue
        if held:
            yield held
        held = event
    if held:
        yield held


def _delegated(message: Message) -> Message:
    if message.call_id:
        return replace(message, call_id=SUBAGENT + message.call_id)
    calls = tuple(replace(call, id=SUBAGENT + call.id) for call in message.tool_calls)
    return replace(message, text="", tool_calls=calls)


def _latency(own: Transcript, reply: str | None) -> float | None:
    """The time from the first request to its reply.

    Later requests are left out, as the gaps between them are the user's.
    """
    asked = next((time for time, message in own if message.role == "user"), None)
    answered = next((time for time, message in own if message.role == "assistant" and message.text is reply), None)
    return round(answered - asked, 6) if asked and answered and answered >= asked else None
