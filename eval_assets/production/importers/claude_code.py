"""Claude Code's session logs."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from eval_assets.model import Json, Message, Trace
from eval_assets.production.importers.content import messages_in, split_typed
from eval_assets.production.importers.reader import Reader, TracePart, number, seconds, text, vendor_call
from eval_assets.production.importers.sessions import Event, session

_BOOKKEEPING = (
    *("summary", "system", "progress", "attachment", "file-history-snapshot", "queue-operation"),
    *("last-prompt", "ai-title", "custom-title", "permission-mode"),
)
_INTERRUPTED = "[Request interrupted by user"
_NOTES = r"(?:command|local-command|bash)-[a-z]+|ide_[a-z_]+|system-reminder|task-notification"
"""The tags of the text that Claude Code itself writes into a user's message."""
_COMMAND = "a slash command"


class ClaudeCode(Reader):
    name = "claude_code"

    def claims(self, record: dict[str, Json]) -> bool:
        if record.get("type") in ("user", "assistant"):
            return "sessionId" in record and "message" in record
        return record.get("type") in _BOOKKEEPING and not record.keys().isdisjoint(
            ("sessionId", "leafUuid", "snapshot")
        )

    def parts(self, record: dict[str, Json]) -> Iterator[TracePart]:
        if record["type"] in _BOOKKEEPING:
            return
        id, raw = str(record["sessionId"]), record["message"]
        subagent = record.get("isSidechain") is True
        time = seconds(record.get("timestamp"))
        line = f"{record.get('uuid')} {time} {zlib.crc32(ascii(raw).encode())}"
        for index, (what, detail) in enumerate(_events(record)):
            yield TracePart(id, f"{line} {index}", Event(time, subagent, what, detail), subagent)
        if record["type"] == "assistant" and raw.get("model") != "<synthetic>":
            # Every line of a reply repeats its usage, and only the last has all the output. The parent's own
            # line outranks a subagent's copy of it.
            event = Event(
                time, subagent, vendor_call(raw.get("model"), raw.get("usage"), number(record.get("costUSD")))
            )
            yield TracePart(id, f"usage {raw.get('id') or line}", event, 2 if subagent else 3)

    def trace(self, id: str, source: str, parts: Iterable[Any]) -> Trace | None:
        return session(id, source, self.name, _with_answered_commands(parts), self.skipped)


def _events(record: dict[str, Json]) -> Iterator[tuple[Any, str | None]]:
    raw = record["message"]
    for message in messages_in({"role": record["type"], "content": raw["content"]}):
        if record.get("isApiErrorMessage"):
            yield "error", message.text
        elif message.role == "assistant":
            if raw.get("model") != "<synthetic>":
                yield message, text(raw.get("id"))
        elif message.text.startswith(_INTERRUPTED):
            if message.role == "tool":
                yield message, None
            yield "interrupted", None
        elif message.role != "user":
            yield message, None
        elif record.get("isMeta") or record.get("isCompactSummary"):
            yield replace(message, role="system"), None
        else:
            notes, typed = split_typed(message.text, _NOTES)
            if command := _slash_command(notes):
                yield Message(role="system", text=command), _COMMAND
            elif notes:
                yield Message(role="system", text=notes), None
            if typed:
                yield replace(message, text=typed), None


def _slash_command(notes: str) -> str | None:
    """The command as it was typed, such as `/review the login bug`."""
    if not (name := re.search(r"<command-name>/?([^<]*)", notes)):
        return None
    arguments = notes.partition("<command-args>")[2].rpartition("</command-args>")[0]
    return f"/{name[1]} {arguments}".strip()


def _with_answered_commands(events: Iterable[Event]) -> Iterator[Event]:
    """Make a user's message of each slash command that went to the model. One such as `/model` never does."""
    held: list[Event] = []  # a command, and the notes that follow it
    for event in events:
        role = event.what.role if isinstance(event.what, Message) else None
        if held and role == "system" and event.detail != _COMMAND and len(held) < 100:
            held.append(event)
            continue
        if held:
            command, *notes = held
            answered = role == "assistant" or event.what in ("error", "interrupted")
            if answered and event.subagent == command.subagent and isinstance(command.what, Message):
                command = command._replace(what=replace(command.what, role="user"))
            yield from (command, *notes)
        held = [event._replace(detail=None)] if event.detail == _COMMAND else []
        if not held:
            yield event
    yield from held
