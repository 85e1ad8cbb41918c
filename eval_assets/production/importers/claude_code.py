"""Claude Code's session logs."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from eval_assets.model import Json, Trace
from eval_assets.production.importers.content import messages_in
from eval_assets.production.importers.reader import Part, Reader, number, seconds, text, vendor_call
from eval_assets.production.importers.sessions import Event, session

_BOOKKEEPING = ("summary", "system", "progress", "attachment", "file-history-snapshot", "queue-operation")
_INTERRUPTED = "[Request interrupted by user"
_NOT_TYPED = ("<command-", "<local-command-", "<bash-", "<system-reminder>", "<task-notification>")


class ClaudeCode(Reader):
    name = "claude_code"

    def claims(self, record: dict[str, Json]) -> bool:
        if record.get("type") in ("user", "assistant"):
            return "sessionId" in record and "message" in record
        return record.get("type") in _BOOKKEEPING and not record.keys().isdisjoint(
            ("sessionId", "leafUuid", "snapshot")
        )

    def parts(self, record: dict[str, Json]) -> Iterator[Part]:
        if record["type"] in _BOOKKEEPING:
            return
        id, raw = str(record["sessionId"]), record["message"]
        subagent = record.get("isSidechain") is True
        time = seconds(record.get("timestamp"))
        line = f"{record.get('uuid')} {time} {zlib.crc32(ascii(raw).encode())}"
        for index, (what, detail) in enumerate(_events(record)):
            yield Part(id, f"{line} {index}", Event(time, subagent, what, detail), subagent)
        if record["type"] == "assistant" and raw.get("model") != "<synthetic>":
            # Every line of a reply repeats its usage, and only the last has all the output. The parent's own
            # line outranks a subagent's copy of it.
            event = Event(
                time, subagent, vendor_call(raw.get("model"), raw.get("usage"), number(record.get("costUSD")))
            )
            yield Part(id, f"usage {raw.get('id') or line}", event, 2 if subagent else 3)

    def trace(self, id: str, source: str, parts: Iterable[Any]) -> Trace | None:
        return session(id, source, self.name, parts, self.skipped)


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
        elif message.role == "user" and (
            record.get("isMeta") or record.get("isCompactSummary") or _is_injected(message.text)
        ):
            yield replace(message, role="system"), None
        else:
            yield message, None


def _is_injected(said: str) -> bool:
    """Whether Claude Code itself wrote the whole message.

    A reminder that it adds may be followed by the user's own text.
    """
    return said.startswith(_NOT_TYPED) and said.rstrip().endswith(">")
