"""OpenTelemetry's GenAI spans, in OTLP JSON, in the exports of Tempo and Jaeger, and as Python's SDK prints them."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from eval_assets.model import Json, Trace, as_text, pick
from eval_assets.production.importers.reader import (
    Call,
    Reader,
    TracePart,
    count,
    decoded,
    extras,
    first,
    number,
    seconds,
    text,
)
from eval_assets.production.importers.span_attributes import numbered_messages, standard_attributes
from eval_assets.production.importers.spans import Span, from_spans

_SCOPES = ("scopeSpans", "instrumentationLibrarySpans")
_HEX = re.compile(r"[0-9a-fA-F]*")
_KINDS: dict[str, Literal["model", "tool", "agent"]] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent", "workflow", "chain"), "agent"),
}

# Each fact under its current name, then under older ones and those of other instrumentation libraries.
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_COST = ("gen_ai.usage.cost", "operation.cost", "llm.cost.total")
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value")
_RESULT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value")
_REQUEST = ("gen_ai.prompt", "gcp.vertex.agent.llm_request", "input.value")
_REPLY = ("gen_ai.completion", "gcp.vertex.agent.llm_response", "output.value")


class Otel(Reader):
    name = "otel"

    def claims(self, record: dict[str, Json]) -> bool:
        if "spans" in record:
            return "traceID" in record
        if _is_printed(record):
            return True
        return not record.keys().isdisjoint((*_SCOPES, "resourceSpans", "batches")) or bool(
            pick(record, "trace.resourceSpans")
        )

    def parts(self, record: dict[str, Json]) -> Iterator[TracePart]:
        if "spans" in record:
            raws, convert = record["spans"], _jaeger
        elif _is_printed(record):
            raws, convert = [record], _printed
        else:
            resources = first(record.get("trace") or record, "resourceSpans", "batches") or [record]
            scopes = (scope for resource in resources for scope in first(resource, *_SCOPES) or ())
            raws, convert = [raw for scope in scopes for raw in scope.get("spans") or ()], _otlp
        for raw in raws:
            try:
                trace, span = convert(raw)
            except (AttributeError, LookupError, TypeError, ValueError):
                self.skipped["spans of an unexpected shape"] += 1
            else:
                yield TracePart(trace, span.id, span, span.start or 0)

    def trace(self, id: str, source: str, parts: Iterable[Any]) -> Trace | None:
        if not any(span.kind != "other" or span.call for span in parts):
            self.skipped["traces without GenAI spans"] += 1
            return None
        return from_spans(id, source, parts, self.skipped)


def _otlp(raw: dict[str, Json]) -> tuple[str, Span]:
    attributes = _mapping(raw.get("attributes"))
    _merge(attributes, ((event.get("name"), _mapping(event.get("attributes"))) for event in raw.get("events") or ()))
    status = raw.get("status") or {}
    failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR")
    start, end = (number(raw.get(key)) for key in ("startTimeUnixNano", "endTimeUnixNano"))
    span = Span(
        id=_hex(raw["spanId"]),
        parent=_hex(raw.get("parentSpanId") or "") or None,
        kind="other",
        start=start / 1e9 if start else None,
        end=end / 1e9 if end else None,
        name=str(raw.get("name", "")),
    )
    return _hex(raw["traceId"]), _described(span, attributes, failed, status.get("message"))


def _jaeger(raw: dict[str, Json]) -> tuple[str, Span]:
    attributes = {tag["key"]: tag.get("value") for tag in raw.get("tags") or ()}
    logs = [{field["key"]: field.get("value") for field in log["fields"]} for log in raw.get("logs") or ()]
    _merge(attributes, ((log.get("event"), log) for log in logs))
    failed = attributes.get("otel.status_code") == "ERROR" or attributes.get("error") in (True, "true")
    span = Span(
        id=str(raw["spanID"]),
        parent=text(pick(raw, "references.0.spanID") or raw.get("parentSpanID")),
        kind="other",
        start=float(raw["startTime"]) / 1e6,
        end=(float(raw["startTime"]) + float(raw["duration"])) / 1e6,
        name=str(raw.get("operationName", "")),
    )
    return str(raw["traceID"]), _described(span, attributes, failed, attributes.get("otel.status_description"))


def _is_printed(record: dict[str, Json]) -> bool:
    return "start_time" in record and pick(record, "context.span_id") is not None


def _printed(raw: dict[str, Json]) -> tuple[str, Span]:
    """A span as ConsoleSpanExporter writes it."""
    attributes = dict(raw.get("attributes") or {})
    _merge(attributes, ((event.get("name"), event.get("attributes") or {}) for event in raw.get("events") or ()))
    span = Span(
        id=raw["context"]["span_id"].removeprefix("0x"),
        parent=(raw.get("parent_id") or "").removeprefix("0x") or None,
        kind="other",
        start=seconds(raw["start_time"]),
        end=seconds(raw.get("end_time")),
        name=str(raw.get("name", "")),
    )
    failed, why = pick(raw, "status.status_code") == "ERROR", pick(raw, "status.description")
    return raw["context"]["trace_id"].removeprefix("0x"), _described(span, attributes, failed, why)


def span_from_sdk(raw: Any) -> Span:
    """A span as Python's SDK holds it in memory. It may still be running."""
    attributes = {key: list(value) if isinstance(value, tuple) else value for key, value in raw.attributes.items()}
    _merge(attributes, ((event.name, dict(event.attributes or {})) for event in raw.events))
    span = Span(
        id=f"{raw.context.span_id:016x}",
        parent=raw.parent and f"{raw.parent.span_id:016x}",
        kind="other",
        start=raw.start_time / 1e9,
        end=raw.end_time and raw.end_time / 1e9,
        name=raw.name,
    )
    return _described(span, attributes, not raw.status.is_ok, raw.status.description)


def _described(span: Span, attributes: dict[str, Json], failed: bool, why: Json) -> Span:
    """The span, with its fields filled in from its attributes."""
    attributes = standard_attributes(attributes)
    model = text(first(attributes, *_MODEL))
    operation = first(attributes, "gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
    tool = text(first(attributes, "gen_ai.tool.name", "tool.name"))
    call = _call(attributes, model, embeds=str(operation).lower().startswith("embedding"))
    kind: Any = _KINDS.get(str(operation).lower(), "other")
    if operation is None:
        kind = "tool" if tool else "model" if model or call or "gen_ai.system" in attributes else "other"
    error = None
    if failed or attributes.get("error.type"):
        error = as_text(why or first(attributes, "exception.message", "error.type")) or "error"
    if kind == "tool":
        input, output = first(attributes, *_ARGUMENTS), first(attributes, *_RESULT)
    else:
        input = attributes.get("gen_ai.input.messages") or numbered_messages(attributes, "gen_ai.prompt.", "user")
        output = (
            attributes.get("gen_ai.output.messages")
            or numbered_messages(attributes, "gen_ai.completion.", "assistant")[:1]
        )
        if input and (system := attributes.get("gen_ai.system_instructions")) and isinstance(decoded(input), list):
            input = [{"role": "system", "parts": decoded(system)}, *decoded(input)]
        input, output = input or first(attributes, *_REQUEST), output or first(attributes, *_REPLY)
    return span._replace(
        kind=kind,
        name=tool or span.name.removeprefix("execute_tool "),
        error=error,
        call=call,
        model=model,
        call_id=text(attributes.get("gen_ai.tool.call.id")),
        user=text(first(attributes, "user.id", "enduser.id")),
        extra=extras(attributes),
        input=input,
        output=output,
    )


def _call(attributes: dict[str, Json], model: str | None, embeds: bool) -> Call | None:
    input, output = count(first(attributes, *_INPUT_TOKENS)), count(first(attributes, *_OUTPUT_TOKENS))
    usd = number(first(attributes, *_COST))
    if input is None and output is None and usd is None:
        return None
    cached, written = count(first(attributes, *_CACHE_READ)) or 0, count(first(attributes, *_CACHE_WRITE)) or 0
    if input is not None and cached + written > input:
        # By the conventions, input tokens include cached ones. A smaller count is Anthropic's, which excludes them.
        input += cached + written
    provider = text(first(attributes, "gen_ai.provider.name", "gen_ai.system"))
    if embeds:  # The price list cannot tell the provider from the name of an embedding model.
        model = model or text(attributes.get("embedding.model_name"))
        provider, output = provider or text(first(attributes, "llm.provider", "llm.system")), output or 0
    return Call(model, input, output, cached, written, usd, provider)


def _merge(attributes: dict[str, Json], events: Iterable[tuple[Json, dict[str, Json]]]) -> None:
    """Older conventions put content and exceptions in a span's events."""
    asked, answered = [], []
    for name, fields in events:
        if role := re.fullmatch(r"gen_ai\.(system|user|assistant|tool)\.message", str(name)):
            body = decoded(fields.get("gen_ai.event.content")) or fields
            asked.append({**body, "role": role[1]})
        elif name == "gen_ai.choice":
            message = decoded((decoded(fields.get("gen_ai.event.content")) or fields).get("message"))
            answered.append({**(message if isinstance(message, dict) else {"content": message}), "role": "assistant"})
        elif str(name).startswith(("gen_ai.", "exception")):
            attributes.update(fields | attributes)
    if asked or answered:
        attributes.setdefault("gen_ai.input.messages", asked)
        attributes.setdefault("gen_ai.output.messages", answered[:1])


def _mapping(pairs: Json) -> dict[str, Json]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or ()}


def _value(typed: dict[str, Json]) -> Json:
    for kind, value in typed.items():
        if kind == "arrayValue":
            return [_value(each) for each in value.get("values") or ()]
        if kind == "kvlistValue":
            return _mapping(value.get("values"))
        return int(value) if kind == "intValue" else value
    return None


def _hex(id: str) -> str:
    """Tempo's API writes ids in base64, as Protobuf's JSON does."""
    if _HEX.fullmatch(id):
        return id.lower()
    return base64.b64decode(id).hex() if len(id) in (12, 24) and id.endswith("=") else id
