"""Joins the events that an HTTP target streams into one output."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from eval_assets.llm import CallFailed
from eval_assets.llm.streams import END_OF_STREAM, Event, is_bare_error
from eval_assets.model import Json, Message, pick
from eval_assets.privacy.secrets import excerpt
from eval_assets.tables.cells import parse_cell
from eval_assets.targets.failed_replies import as_filtered, early_ending, is_filtered, says_it_failed
from eval_assets.targets.transcripts import join_transcripts, read_transcript

_TEXT_PATHS = (
    "choices.0.delta.content",  # Chat Completions
    "delta.text",  # Anthropic
    "delta",  # the Responses API, Vercel's AI SDK and AG-UI
    "message.content",  # Ollama
    "token.text",  # Text Generation Inference
    *("output", "text", "token", "content", "chunk", "answer", "response"),
)
"""Where an event's piece of the text is looked for, unless the config gives the path."""
_NO_PART_OF_ANSWER = re.compile(r"reasoning|thinking|tool|function_call|^(ping|heartbeat|keep.?alive|status)$", re.I)
"""The names or types of events that are left out."""
_FAILURE = re.compile(r"(?:^|[._-])error$|^(?:response\.failed|abort)$", re.I)
"""The names or types of events that say that the reply has failed, such as AG-UI's RUN_ERROR."""
_STEP = re.compile(r"tool|function_call|step|node", re.I)
_STEP_FIELDS = ("tool", "tool_name", "toolName", "tool_call_id", "toolCallId")
"""An event of such a kind, or with such a field, tells how one step went, and not how the whole reply did."""
_LAST_EVENTS = ("done", "end", "close", "complete")
# In the protocols of Anthropic, the Responses API, AG-UI and Vercel's AI SDK. A proxy may pass on only the text.
_FIRST_EVENTS = ("message_start", "response.created", "RUN_STARTED")
_TEXT_EVENTS = ("content_block_delta", "response.output_text.delta", "TEXT_MESSAGE_CONTENT", "text-start", "text-delta")
_CLOSING_EVENTS = ("message_stop", "response.completed", "response.incomplete", "RUN_FINISHED", "finish")
# In the chunks of Chat Completions, Completions, Gemini and Text Generation Inference.
_CHUNK_PATHS = ("choices.0.delta.content", "choices.0.text", "candidates.0.content.parts.0.text", "token.text")
_CLOSING_PATHS = ("choices.0.finish_reason", "delta.stop_reason", "done", "candidates.0.finishReason", "generated_text")


class _Piece(NamedTuple):
    value: Json
    source: tuple[str, str]
    """The kind of its event, and its path in that event."""
    arrived: float


def join_events(
    events: Iterable[Event], output_path: str | None, paths: Mapping[str, str], *, may_run_out: bool
) -> tuple[dict[str, Json], float | None]:
    """The output and the last value at each of `paths`, by their names, and the time at which the first piece came.

    Several transcripts are joined. A reply that ran out of tokens has an error, unless it `may_run_out`.
    """
    values: dict[str, Json] = {}
    pieces: list[_Piece] = []
    transcripts: list[Json] = []
    remarks: list[Json] = []  # the ids of the Responses API's messages that are commentary, and not the answer
    has_objects = is_open = was_filtered = False
    has_every_event = False  # then the protocol's own last event is due, whatever a proxy sends after a cut
    for event in events:
        if event.data.strip() == END_OF_STREAM:
            is_open &= has_every_event
            break
        data = _object_in(event.data, must_parse=has_objects)
        kind = _kind(event, data)
        found = _piece_in(data, kind, output_path, event.arrived) if data else []
        text_path = found[0].source[1] if found else output_path or "output"
        says_so = paths.get("error") == "error" and _reports_failure_of_reply(kind, data, text_path)
        is_stray_error = has_objects and data is None and Message(role="tool", text=event.data).reads_as_error
        if says_so or is_stray_error or _is_failure(event, kind, data, output_path):
            values["error"] = (data and data.get("error")) or data or event.data or "the stream reported an error"
            break
        is_open = not _ends_reply(kind, data) and (is_open or _promises_an_end(kind, data))
        has_every_event |= kind in _FIRST_EVENTS
        if data:
            has_objects = True
            beside = {name: value for name, path in paths.items() if (value := pick(data, path))}
            if "transcript" in beside:
                transcripts.append(beside["transcript"])
            values |= beside
            was_filtered |= is_filtered(data)
            if ending := early_ending(data, may_run_out=may_run_out):
                values.setdefault("error", ending)
            if pick(data, "item.phase") == "commentary":
                remarks.append(pick(data, "item.id"))
        if _NO_PART_OF_ANSWER.search(kind) or (remarks and pick(data, "item_id") in remarks):
            continue
        if data:
            pieces += found
        elif kind not in _LAST_EVENTS:
            pieces.append(_Piece(event.data, (kind, ""), event.arrived))
    if is_open and not values.get("error"):
        raise CallFailed("the stream was cut off: it lacks its protocol's last event")
    if len(transcripts) > 1:
        values["transcript"] = join_transcripts(read_transcript(parse_cell(each)) for each in transcripts)
    values["output"] = _output(pieces)
    return as_filtered(values) if was_filtered else values, pieces[0].arrived if pieces else None


def _kind(event: Event, data: Json) -> str:
    """A service may name its events inside their data."""
    names = (pick(data, "type"), pick(data, "event"))
    return next((name for name in names if name and isinstance(name, str)), event.name)


def _reports_failure_of_reply(kind: str, data: Json, text_path: str) -> bool:
    """Whether the event says what would make a plain reply a crash, such as `success: false`."""
    if not data or _STEP.search(kind) or any(data.get(field) for field in _STEP_FIELDS):
        return False
    return says_it_failed(data, text_path)


def _is_failure(event: Event, kind: str, data: Json, output_path: str | None) -> bool:
    """Whether the event says that the whole reply has failed. An agent may recover from the error of a tool."""
    if any(each in ("error", "exception") for each in (event.name, pick(data, "event"))):
        return True
    if _NO_PART_OF_ANSWER.search(kind):
        return False
    if _FAILURE.search(kind) or _FAILURE.search(event.name):
        return True
    if data is None:
        return event.data.startswith("[ERROR]")
    return kind == "message" and is_bare_error(data) and not (output_path and pick(data, output_path))


def _promises_an_end(kind: str, data: Json) -> bool:
    """Whether the event is of a protocol that marks the end of a reply, so that a cut can be told from an end."""
    is_chunk = any(pick(data, path) for path in _CHUNK_PATHS)
    return is_chunk or kind in (*_FIRST_EVENTS, *_TEXT_EVENTS) or pick(data, "done") is False


def _ends_reply(kind: str, data: Json) -> bool:
    return kind in (*_LAST_EVENTS, *_CLOSING_EVENTS) or any(pick(data, path) for path in _CLOSING_PATHS)


def _object_in(data: str, *, must_parse: bool) -> dict[str, Json] | None:
    """The event's JSON object, or None if it is plain text. In a stream of objects, a broken one is a crash."""
    if not re.match(r'\s*\{\s*"', data):
        return None
    try:
        parsed: dict[str, Json] = json.loads(data)
    except (ValueError, RecursionError):
        if must_parse:
            raise CallFailed(f"the stream is malformed: an event is not JSON: {excerpt(data)!r}") from None
        return None
    return parsed


def _piece_in(data: Json, kind: str, output_path: str | None, arrived: float) -> list[_Piece]:
    for path in [output_path] if output_path else _TEXT_PATHS:
        value = pick(data, path)
        if value not in (None, "") and (isinstance(value, str) or path in (output_path, "output")):
            return [_Piece(value, (kind, path), arrived)]
    return []


def _output(pieces: list[_Piece]) -> Json:
    """The joined text. A value that is no text, such as an object, is the whole output."""
    if whole := [piece.value for piece in pieces if not isinstance(piece.value, str)]:
        return whole[-1]
    if not pieces:
        return None
    texts: list[str] = []
    for piece in pieces:
        # Many services repeat the whole text in an event of another kind, once they have sent it piece by piece.
        if piece.source == pieces[0].source or not "".join(texts[-len(piece.value) :]).endswith(piece.value):
            texts.append(piece.value)
    if all(piece.source[1] == "" for piece in pieces):
        texts = _unquoted(texts)
    if len(texts) > 2:
        # Others send all that they have so far in each event, or repeat the whole in a last event of the same kind.
        grows = len(texts[-1]) > len(texts[0]) and all(after.startswith(before) for before, after in pairwise(texts))
        if grows or "".join(texts[:-1]) == texts[-1]:
            return texts[-1]
    return "".join(texts)


def _unquoted(texts: list[str]) -> list[str]:
    """If each text is a JSON string, their values. Services quote their pieces to keep line breaks and spaces."""
    if not all(len(text) > 1 and text[0] == text[-1] == '"' for text in texts):
        return texts
    try:
        return list(map(json.loads, texts))
    except ValueError:
        return texts
