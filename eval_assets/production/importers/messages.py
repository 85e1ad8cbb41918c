"""Records that hold a conversation as OpenAI or Anthropic messages, such as a benchmark's trajectories."""

from collections.abc import Iterable, Iterator
from typing import Any

from eval_assets.llm import parse_messages
from eval_assets.model import Json, Trace, as_text, digest, pick
from eval_assets.production.importers.content import exchange
from eval_assets.production.importers.reader import (
    Reader,
    TracePart,
    extras,
    first,
    moment,
    number,
    seconds,
    text,
    vendor_call,
)

_KEYS = ("messages", "traj", "trajectory", "transcript", "conversation", "history")


class Messages(Reader):
    name = "messages"

    def claims(self, record: dict[str, Json]) -> bool:
        return _conversation(record) is not None

    def parts(self, record: dict[str, Json]) -> Iterator[TracePart]:
        yield TracePart(text(first(record, "id", "trace_id")) or digest(record)[:16], None, record)

    def trace(self, id: str, source: str, parts: Iterable[Any]) -> Trace | None:
        (record,) = parts
        transcript = parse_messages(_conversation(record))
        usd = number(first({**record, "billed": pick(record, "usage.cost")}, "cost_usd", "cost", "billed"))
        request, reply = exchange(transcript)
        return Trace(
            id=id,
            time=moment(seconds(first(record, "timestamp", "time", "created_at", "created"))),
            source=source,
            input=request,
            output=reply,
            error=as_text(record.get("error") or None) or None,
            user=text(first(record, "user", "user_id")),
            latency=number(record.get("latency")),
            usage=vendor_call(record.get("model"), record.get("usage"), usd).usage(),
            model=text(record.get("model")),
            transcript=transcript,
            extra=extras(record),
        )


def _conversation(record: dict[str, Json]) -> Json:
    found = (record[key] for key in _KEYS if isinstance(record.get(key), list) and pick(record[key], "0.role"))
    return next(found, None)
