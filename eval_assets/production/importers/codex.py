"""Codex CLI's rollout files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from eval_assets.model import Json, Message, ToolCall, Trace, as_text, pick
from eval_assets.production.importers.content import messages_in, split_typed, text_of
from eval_assets.production.importers.reader import Call, Reader, TracePart, count, decoded, seconds, text
from eval_assets.production.importers.sessions import Event, session

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_SILENT_ITEMS = ("reasoning", "ghost_snapshot", "compaction", "message")
_SILENT_EVENTS = re.compile(r"(?:task|turn|item)_(?:started|completed?)|agent_reasoning.*|context_compacted|.*_begin")
_NOTES = r"skill|[a-z]+(?:_[a-z]+)+"
"""The tags of the text that Codex itself sends as a user's message, such as `<environment_context>`. They grow with
each release, so any tag in snake case counts, unless an event says that the person typed it."""
_KNOWN_NOTES = r"environment_context|user_instructions|turn_aborted|skill|subagent_\w+|recommended_plugins"
_AFTER_EDITOR_CONTEXT = "## My request for Codex:"
_ACTIONS = ("CommandExecution", "FileChange", "McpToolCall")
_FRAME = re.compile(
    r"(?:(?:Chunk ID|Original token count|Total output lines):.*\n|Wall time\b.*\n|Process running with.*\n"
    r"|Script (?:completed|terminated|running with.*|(?P<failed>failed))\n"
    r"|(?:Exit code:|Process exited with code) (?P<code>-?\d+)\n)+(?:Output:\n{0,2})?"
)
_REFUSED = re.compile(r"(?:error:|execution error|failed to |apply_patch verification failed|\w+ failed:)", re.I)
_TOKENS = ("input_tokens", "output_tokens", "cached_input_tokens")


class Codex(Reader):
    name = "codex"

    def __init__(self, skipped: Counter[str]) -> None:
        super().__init__(skipped)
        self._begin({})

    def _begin(self, meta: dict[str, Json]) -> None:
        self._thread = text(meta.get("id"))
        self._parent = text(meta.get("parent_thread_id") or pick(meta, "source.subagent.thread_spawn.parent_thread_id"))
        self._origins = (self._parent, meta.get("forked_from_id"))
        self._line = 0
        self._model: str | None = None
        self._total: Json = None
        self._said: tuple[str, str, str] | None = None
        self._calls: set[str] = set()
        self._running: dict[str, bool] = {}
        """The calls that have no result yet, and for each whether the last command that it ran failed."""

    def claims(self, record: dict[str, Json]) -> bool:
        return record.get("type") in _TYPES and isinstance(record.get("payload"), dict)

    def parts(self, record: dict[str, Json]) -> Iterator[TracePart]:
        kind, payload = record["type"], record["payload"]
        self._line += 1
        if kind == "session_meta":
            # A fork's second line is a copy of its parent's first.
            if not (self._line == 1 and self._thread and payload["id"] in self._origins):
                self._begin(payload)
        elif kind == "turn_context":
            self._model = text(payload.get("model"))
        elif kind != "compacted":
            time, subagent = seconds(record.get("timestamp")), self._parent is not None
            self._thread = self._thread or f"codex-{record['timestamp']}"
            id = self._parent or self._thread
            found = self._item(payload) if kind == "response_item" else self._event(payload)
            for index, (what, detail) in enumerate(found):
                key = f"{self._thread} {self._line} {time} {index}"
                if isinstance(what, Message) and not self._is_echo(kind, what):
                    yield TracePart(id, key, Event(time, subagent, what), subagent)
                elif what == "ended":
                    yield TracePart(id, key, detail, -1)
                elif not isinstance(what, Message):
                    yield TracePart(id, key, Event(time, subagent, what, detail), subagent)

    def trace(self, id: str, source: str, parts: Iterable[Any]) -> Trace | None:
        return session(id, source, self.name, _with_endings(parts), self.skipped)

    def _is_echo(self, kind: str, message: Message) -> bool:
        """Whether this message was just seen.

        Codex logs each one twice, as an item and as an event, in either order.
        """
        if message.role not in ("user", "assistant") or message.tool_calls:
            return False
        said = (message.role, message.text.strip())
        echo = self._said is not None and self._said[0] != kind and self._said[1:] == said
        self._said = None if echo else (kind, *said)
        return echo

    def _item(self, item: dict[str, Json]) -> Iterator[tuple[Any, str | None]]:
        if item["type"] == "web_search_call":
            # The provider runs the search, and no output item follows.
            call = ToolCall(id=f"web_search-{self._line}", name="web_search", arguments=item.get("action"))
            yield Message(role="assistant", tool_calls=(call,)), None
            yield Message(role="tool", call_id=call.id, is_error=item.get("status") == "failed"), None
            return
        messages = [] if item["type"] == "reasoning" else messages_in(item)
        if not messages and item["type"] not in _SILENT_ITEMS:
            self.skipped["records of an unknown type"] += 1
        for message in messages:
            self._calls.update(call.id for call in message.tool_calls)
            self._running.update((call.id, False) for call in message.tool_calls)
            if message.role == "tool":
                result = _unframed(message)
                yield replace(result, is_error=self._running.pop(message.call_id or "", False) or result.is_error), None
            elif message.role == "user":
                notes, typed = _split(message.text, _NOTES)
                if notes:
                    yield Message(role="system", text=notes), None
                if typed:
                    yield replace(message, text=typed), None
            else:
                yield message, None

    def _event(self, event: dict[str, Json]) -> Iterator[tuple[Any, Any]]:
        kind = event["type"]
        item_type = pick(event, "item.type") if kind == "item_completed" else None
        if kind == "token_count":
            if call := self._call(event.get("info") or {}):
                yield call, None
        elif kind == "agent_message":
            if said := as_text(event.get("message")):
                yield Message(role="assistant", text=said), None
        elif kind == "user_message":
            if typed := _split(as_text(event.get("message")), _KNOWN_NOTES)[1]:
                yield Message(role="user", text=typed), None
        elif item_type == "UserMessage":  # its own item says the same, unless that was taken for a note
            said = text_of(event["item"].get("content"))
            if not _split(said, _NOTES)[1] and (typed := _split(said, _KNOWN_NOTES)[1]):
                yield Message(role="user", text=typed), None
        elif kind == "turn_aborted":
            yield "interrupted", None
        elif kind == "error":
            yield "error", as_text(event.get("message")) or "error"
        elif kind in ("task_complete", "turn_complete") and (error := event.get("error")):
            yield "error", as_text(pick(error, "message") or error)
        elif item_type in _ACTIONS:
            yield from self._ended(event["item"].get("id"), event["item"])
        elif kind.endswith("_end"):
            yield from self._ended(event.get("call_id"), event)
        elif not _SILENT_EVENTS.fullmatch(kind):
            self.skipped["records of an unknown type"] += 1

    def _ended(self, call_id: Json, end: dict[str, Json]) -> Iterator[tuple[Any, Any]]:
        """Note how a command, a patch or an MCP call ended.

        One that a script ran has an id of its own. The script "completes" even so, and fails if its last one did.
        """
        failed = end.get("status") != "declined" and bool(
            end.get("exit_code") not in (None, 0)
            or end.get("status") == "failed"
            or end.get("success") is False
            or pick(end, "result.Err")
            or pick(end, "result.Ok.isError")
        )
        if call_id not in self._calls and self._running:
            self._running[next(reversed(self._running))] = failed
        elif failed:
            yield "ended", call_id

    def _call(self, info: dict[str, Json]) -> Call | None:
        """The usage of one model call.

        The logged totals are cumulative, and are repeated when only the rate limits change.
        """
        total, last, before = info.get("total_token_usage"), info.get("last_token_usage"), self._total
        if not (total or last) or (total and total == before):
            return None
        self._total = total or before
        if not last:
            last = {key: self._total.get(key, 0) - (before or {}).get(key, 0) for key in _TOKENS}
        input, output, cached = (count(last.get(key, 0)) for key in _TOKENS)
        return Call(self._model, input, output, cached)


def _split(said: str, tags: str) -> tuple[str, str]:
    """The notes that Codex put in a user's message, and what the person typed."""
    if split_typed(said, tags)[1].lstrip().startswith("# AGENTS.md"):
        return said, ""
    if said.lstrip().startswith("# Context from my IDE") and _AFTER_EDITOR_CONTEXT in said:
        context, _, typed = said.partition(_AFTER_EDITOR_CONTEXT)
        return context.strip(), typed.strip()
    return split_typed(said, tags)


def _unframed(result: Message) -> Message:
    """A command's output without the header or the JSON around it, which holds the exit code."""
    if (frame := _FRAME.match(result.text)) is not None:
        code, output = int(frame["code"] or 0), result.text[frame.end() :]
        if frame["failed"]:
            return replace(result, text=output, is_error=True)
    elif isinstance(wrapped := decoded(result.text), dict) and pick(wrapped, "metadata.exit_code") is not None:
        code, output = wrapped["metadata"]["exit_code"], as_text(wrapped.get("output"))
    else:
        return replace(result, is_error=bool(_REFUSED.match(result.text)))
    return replace(result, text=f"Exit code {code}\n{output}" if code else output, is_error=bool(code))


def _with_endings(parts: Iterable[Any]) -> Iterator[Event]:
    """Mark as an error each tool result whose `*_end` event reported a failure. `parts` has those calls' ids first."""
    failed = set()
    for part in parts:
        if not isinstance(part, Event):
            failed.add(part)
        elif isinstance(part.what, Message) and part.what.call_id and part.what.call_id in failed:
            yield part._replace(what=replace(part.what, is_error=True))
        else:
            yield part
