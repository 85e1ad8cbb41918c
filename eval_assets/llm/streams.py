"""A reply's body with the time at which each part of it came, and the events that a streamed one holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import NamedTuple

from eval_assets.model import Json

END_OF_STREAM = "[DONE]"
"""The data of the last event in OpenAI's streams, and in many others."""

_STARTS_AS_EVENTS = re.compile(rb"(?::[^\n]*\n|\s)*+(?:event:[^\n]*\n)?data: ?[{\[]")
_ERROR_FIELD = re.compile(rb"\nerror: ?(\{[^\r\n]*)")
"""Some builds of llama.cpp report an error in this field. It is not in the standard, so a parser of events skips it."""
_STARTS_AS_CODED_LINES = re.compile(rb'[03g]:"|[28]:\[|[9bfh]:\{"')
"""Version 4 of Vercel's AI SDK streams plain text, in which each line is a code, a colon and a JSON value."""
_EVENT_OF_CODE = {"f": "text-start", "0": "text-delta", "3": "error", "d": "finish"}
"""The names that later versions give to the lines that matter. The others hold tool calls, reasoning and the like."""
_ONE_OBJECT_A_LINE = ("application/x-ndjson", "application/ndjson", "application/jsonl")
STREAM_TYPES = ("text/event-stream", "application/vnd.amazon.eventstream", *_ONE_OBJECT_A_LINE)


class Event(NamedTuple):
    name: str
    data: str
    arrived: float
    """When its last byte came, by `time.perf_counter`."""


@dataclass(frozen=True, slots=True)
class Body:
    """A body is parsed only once it is whole, so that parsing never delays the reading or adds to a latency."""

    chunks: list[tuple[float, bytes]]
    """Each part, after the time at which it came."""
    content_type: str = ""

    @property
    def content(self) -> bytes:
        return b"".join(chunk for _, chunk in self.chunks)

    @property
    def is_stream(self) -> bool:
        """Some servers send events under another content type, so the start of the body counts too."""
        content = self.content
        starts_as_one = _STARTS_AS_EVENTS.match(content) or _STARTS_AS_CODED_LINES.match(content)
        return self.content_type in STREAM_TYPES or bool(starts_as_one)

    def events(self) -> Iterator[Event]:
        """The server-sent events that hold data, or the lines of a stream of JSON lines or coded lines."""
        import httpx2

        arrived = 0.0

        def replayed() -> Iterator[bytes]:
            nonlocal arrived
            for time, chunk in self.chunks:
                arrived = time
                yield chunk
            yield b"\n\n"  # Some servers leave out the blank line that ends the last event.

        headers, request = {"content-type": "text/event-stream; charset=utf-8-sig"}, httpx2.Request("POST", "/")
        response = httpx2.Response(200, headers=headers, content=replayed(), request=request)
        if self.content_type in _ONE_OBJECT_A_LINE:
            lines = _lines(response.iter_text())
            return (Event("message", line, arrived) for line in lines if line.strip())
        if _STARTS_AS_CODED_LINES.match(self.content):
            coded = (line.strip().partition(":") for line in _lines(response.iter_text()))
            return (Event(_EVENT_OF_CODE[code], data, arrived) for code, _, data in coded if code in _EVENT_OF_CODE)
        source = httpx2.EventSource(response, max_event_size=None)
        events = (Event(each.event, each.data, arrived) for each in source if each.data or each.event == "error")
        if error := _ERROR_FIELD.search(b"\n" + self.content):
            before_end = takewhile(lambda event: event.data.strip() != END_OF_STREAM, events)
            return chain(before_end, [Event("error", error[1].decode(errors="replace"), self.chunks[-1][0])])
        return events


def is_bare_error(data: Json) -> bool:
    """Whether an event is an error that has no `error` field, as those of FastAPI and of older vLLM servers are."""
    return isinstance(data, dict) and (data.get("object") == "error" or data.keys() == {"detail"})


def _lines(texts: Iterator[str]) -> Iterator[str]:
    """Split at line feeds alone. `iter_lines` also splits at characters that JSON allows inside a string."""
    begun: list[str] = []
    for text in texts:
        *ends, rest = text.split("\n")
        for end in ends:
            yield "".join([*begun, end])
            begun = []
        begun.append(rest)
