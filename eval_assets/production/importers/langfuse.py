"""Langfuse's traces, observations and scores: from its API, its download button or its blob export."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal

from eval_assets.model import Json, Trace, Usage, as_text, pick
from eval_assets.production import signals
from eval_assets.production.importers.reader import (
    Call,
    Reader,
    TracePart,
    count,
    decoded,
    extras,
    first,
    json_content,
    moment,
    number,
    seconds,
    text,
)
from eval_assets.production.importers.spans import Span, from_spans, plain

_KINDS: dict[str, Literal["model", "tool", "agent"]] = {"GENERATION": "model", "TOOL": "tool", "AGENT": "agent"}
_FEEDBACK = re.compile(r"feedback|thumb", re.I)


class Langfuse(Reader):
    name = "langfuse"

    def claims(self, record: dict[str, Json]) -> bool:
        return _kind(record) is not None

    def parts(self, record: dict[str, Json]) -> Iterator[TracePart]:
        kind = _kind(record)
        if kind == "observation" and seconds(first(record, "startTime", "start_time")) is None:
            self.skipped["observations whose start time is unreadable, or has day and month in an unknown order"] += 1
        elif kind == "observation":
            yield from _observation(str(first(record, "traceId", "trace_id")), record)
        elif kind == "score":
            if id := text(first(record, "traceId", "trace_id")):
                yield from _score(id, record)
        else:
            trace = record["trace"] if kind == "download" else record
            id = str(trace["id"])
            yield TracePart(id, "trace", _fields(trace), _updated(trace))
            # A list of traces names their observations and scores by id alone.
            for row in _rows(record.get("observations") or trace.get("observations")):
                yield from _observation(id, row)
            for row in _rows(trace.get("scores")):
                yield from _score(id, row)

    def trace(self, id: str, source: str, parts: Iterable[Any]) -> Trace | None:
        fields: dict[str, Json] = {}
        for part in parts:
            if isinstance(part, dict):
                fields = part | fields | ({"complaint": True} if part.get("complaint") else {})
        trace = from_spans(id, source, parts, self.skipped)
        if trace is None:
            return None
        if trace.time is None and "time" not in fields:
            self.skipped["scores of traces that are not in the export"] += 1
            return None
        usd = fields.pop("usd", None)
        if trace.time is None and usd:
            fields["usage"] = Usage(usd=usd)
        return replace(trace, **fields | {"extra": trace.extra | fields.get("extra", {})})


def _kind(record: dict[str, Json]) -> str | None:
    lacks = record.keys().isdisjoint
    if isinstance(record.get("trace"), dict) and "observations" in record:
        return "download"
    if "id" not in record:
        return None
    if not lacks(("traceId", "trace_id")):
        if "type" in record and not lacks(("startTime", "start_time")):
            return "observation"
        return "score" if "name" in record and not lacks(("value", "stringValue", "string_value")) else None
    is_trace = not lacks(("observations", "htmlPath", "projectId", "project_id", "bookmarked"))
    return "trace" if is_trace and "timestamp" in record and "messages" not in record else None


def _rows(listed: Json) -> list[dict[str, Json]]:
    return [row for row in listed if isinstance(row, dict)] if isinstance(listed, list) else []


def _updated(row: dict[str, Json]) -> float:
    return seconds(first(row, "updatedAt", "updated_at")) or 0


def _fields(trace: dict[str, Json]) -> dict[str, Json]:
    """The fields in a trace's own record, which take precedence over those derived from its observations."""
    fields = {
        "time": moment(seconds(trace.get("timestamp"))),
        "input": plain(json_content(trace.get("input")), "user"),
        "output": plain(json_content(trace.get("output")), "assistant"),
        "user": text(first(trace, "userId", "user_id")),
        "latency": number(trace.get("latency")),
        "usd": number(trace.get("totalCost")),
        "extra": extras(decoded(trace.get("metadata"))) or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _observation(trace: str, row: dict[str, Json]) -> Iterator[TracePart]:
    model = text(first(row, "model", "providedModelName", "provided_model_name"))
    kind = str(row["type"]).strip().upper()
    metadata = json_content(row.get("metadata"))
    tool = _tool_name(row, metadata) if kind in ("SPAN", "CHAIN") else None
    span = Span(
        id=str(row["id"]),
        parent=text(first(row, "parentObservationId", "parent_observation_id")),
        kind="tool" if tool else _KINDS.get(kind, "other"),
        start=seconds(first(row, "startTime", "start_time")),
        end=seconds(first(row, "endTime", "end_time")),
        name=tool or str(row.get("name") or "tool").removeprefix("execute_tool ").removeprefix("running tool: "),
        error=(as_text(first(row, "statusMessage", "status_message")) or "error")
        if str(row.get("level")).strip().upper() == "ERROR"
        else None,
        call=_call(row, model),
        model=model,
        user=text(first(row, "userId", "user_id")),
        extra=extras(metadata),
        input=json_content(row.get("input")),
        output=json_content(row.get("output")),
    )
    # An observation that was exported again after an update keeps its start, and replaces the one read before.
    yield TracePart(trace, f"observation {span.id}", span, (span.start or 0) + (1e-6 if span.end else 0))


def _tool_name(row: dict[str, Json], metadata: Json) -> str | None:
    """The tool that a plain span ran, if the OpenTelemetry attributes that Langfuse keeps in its metadata say so."""
    if not isinstance(attributes := decoded(pick(metadata, "attributes")), dict):
        return None
    name = first(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")
    return text(name or (row.get("name") if attributes.get("openinference.span.kind") == "TOOL" else None))


def _call(row: dict[str, Json], model: str | None) -> Call | None:
    details = decoded(first(row, "usageDetails", "usage_details")) or row.get("usage") or {}
    tokens = {key.lower(): amount for key, value in details.items() if (amount := count(value))}
    costs = decoded(first(row, "costDetails", "cost_details")) or {}
    # A total of 0 beside no details means that Langfuse did not know the model.
    usd = number(first(row, "totalCost", "total_cost", "calculatedTotalCost")) or None
    if costs:
        usd = number(costs["total"]) if "total" in costs else sum(number(each) or 0 for each in costs.values())
    if not tokens and not usd:
        return None
    total = tokens.pop("total", None) or tokens.pop("total_tokens", None)
    if not tokens:
        return Call(model, usd=usd)
    outputs = {key for key in tokens if re.search("output|completion|reasoning|thought", key)}
    input, output = (sum(tokens[key] for key in keys) for keys in (tokens.keys() - outputs, outputs))
    if total == tokens.get("input", 0) + tokens.get("output", 0):
        # Buckets should not overlap, but some integrations send details that are inside these two.
        input, output = tokens.get("input", 0), tokens.get("output", 0)
    written = sum(amount for key, amount in tokens.items() if re.search("cache_(creation|write)", key))
    cached = sum(amount for key, amount in tokens.items() if "cache" in key) - written
    return Call(model, input, output, cached, written, usd)


def _score(trace: str, row: dict[str, Json]) -> Iterator[TracePart]:
    """Read a score as feedback only if the application sent it. A judge's or an annotator's score is not the user's."""
    if row.get("source", "API") == "API" and _FEEDBACK.search(str(row.get("name"))):
        is_text = first(row, "dataType", "data_type") in ("CATEGORICAL", "TEXT")
        value = first(row, "stringValue", "string_value") if is_text else row.get("value")
        try:
            complaint = signals.unhappy(value, below=None)
        except ValueError:
            return
        yield TracePart(trace, f"score {row.get('id')}", {"complaint": complaint}, _updated(row))
