"""Reads the spans that a Python target has just made, as the OpenTelemetry SDK holds them in memory."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from eval_assets.llm.failures import Transient
from eval_assets.llm.faults import ErrorReply, cause_in_record
from eval_assets.llm.message_parser import with_hosted_call
from eval_assets.llm.prices import price
from eval_assets.llm.usage import estimated_usage, hour_writes, parse_usage, stated_cost
from eval_assets.model import Json, Message, Usage
from eval_assets.production.importers.content import messages_in
from eval_assets.production.importers.otel import span_from_sdk
from eval_assets.production.importers.reader import Call, decoded
from eval_assets.production.importers.spans import Span, from_spans
from eval_assets.targets.capture import Captured

_OPENAI, _ANTHROPIC = "openinference.instrumentation.openai", "openinference.instrumentation.anthropic"
_OPENAI_MODEL_CALLS = ("ChatCompletion", "Completion", "Response", "CompactedResponse")
"""OpenInference gives every request of the openai SDK the kind LLM, and names its span after the type of the reply."""
_CALLS = ("LLM", "EMBEDDING")
_OPENAI_MEDIA_CALL = re.compile(r"Images|Transcription|Translation")
_PLAIN_REPLIES = ("str", "HttpxBinaryResponseContent")
"""Those of a transcription as text and of speech, but also of a file's download, which names no model."""
_ERRORS_OF_PARSING = ("ValidationError", "FinishReasonError", "JSONDecodeError")
"""The SDKs' `parse` methods raise these after the reply has come."""


class _Sighting(NamedTuple):
    """A step as one instrumentation saw it. A framework, the SDK under it and the user's own may each see the same."""

    span: Span
    source: object
    is_verbatim: bool
    """Whether it holds the provider's own reply."""

    @property
    def detail(self) -> tuple[bool, ...]:
        return self.is_verbatim, bool(self.span.output), self.span.call is not None


def read_spans(sdk_spans: Sequence[Any], returned: bool) -> Captured:
    """`returned` says that the target gave its output, so that it must have had a reply to each of its requests."""
    return replace(_steps_and_cost(sdk_spans, returned), last_failure=_last_failure(sdk_spans))


def _last_failure(sdk_spans: Sequence[Any]) -> ErrorReply | Transient | None:
    """If a later call was answered, as by a second model, the target has got over the failure."""
    ended = (each for each in sdk_spans if each.end_time and each.attributes.get("openinference.span.kind") in _CALLS)
    last = max(ended, key=lambda each: each.end_time, default=None)
    raised = [event.attributes for event in last.events if event.name == "exception"] if last else []
    if not raised:
        return None
    return cause_in_record(str(raised[-1].get("exception.type")), str(raised[-1].get("exception.message")))


def _steps_and_cost(sdk_spans: Sequence[Any], returned: bool) -> Captured:
    spans = sorted(_each_step_once(list(map(_sighting, sdk_spans))), key=lambda span: span.start or 0)
    models = [span for span in spans if span.kind == "model"]
    steps = [span for span in spans if span.kind in ("model", "tool")]
    if models:  # An agent's span may repeat the sum of its calls.
        spans = [span._replace(call=None) if span.kind in ("agent", "tool") else span for span in spans]
    if not steps and not any(span.call for span in spans):
        return Captured()
    if (trace := from_spans("", "", spans, Counter())) is None:
        return Captured(has_steps=True)
    known_usd = trace.usage.usd
    if known_usd is None:
        known_usd = sum(costs) if (costs := [usd for usd in map(_cost, spans) if usd is not None]) else None
    answered = [span for span in models if not span.error and (returned or span.end is not None)]
    is_whole = trace.transcript and all(span.output for span in answered)
    transcript = _without_given_calls(trace.transcript or (), steps[0]) if steps and is_whole else None
    tools = frozenset(call.name for step in trace.transcript or () for call in step.tool_calls)
    calls = [span.call.usage() for span in spans if span.call]
    usage = Usage() if any(map(_is_billed_unseen, sdk_spans)) else trace.usage
    return Captured(transcript=transcript, usage=usage, calls=calls, known_usd=known_usd, has_steps=True, tools=tools)


def _is_billed_unseen(sdk_span: Any) -> bool:
    """Whether the provider charged for a call whose span holds no price, so that the trial's cost is unknown."""
    if getattr(sdk_span.instrumentation_scope, "name", None) not in (_OPENAI, _ANTHROPIC):
        return False
    if raised := [
        str(event.attributes.get("exception.type")) for event in sdk_span.events if event.name == "exception"
    ]:
        return any(each.endswith(_ERRORS_OF_PARSING) for each in raised)
    names_a_model = '"model":' in str(sdk_span.attributes.get("input.value"))
    return bool(_OPENAI_MEDIA_CALL.match(sdk_span.name)) or (sdk_span.name in _PLAIN_REPLIES and names_a_model)


def _cost(span: Span) -> float | None:
    """What a budget counts for the span. For a reply that gave no tokens, as a stream may not, that is an estimate."""
    if span.call:
        return span.call.usage().usd
    if span.kind != "model" or not span.model or not span.output:
        return None
    return price(span.model, estimated_usage(messages_in(span.input), messages_in(span.output)))


def _sighting(sdk_span: Any) -> _Sighting:
    span, library = span_from_sdk(sdk_span), getattr(sdk_span.instrumentation_scope, "name", None)
    source = (library, id(sdk_span.resource))
    if library not in (_OPENAI, _ANTHROPIC) or span.kind != "model":
        return _Sighting(span, source, False)
    if "count_tokens" in span.name or (library == _OPENAI and span.name not in _OPENAI_MODEL_CALLS):
        return _Sighting(_ignored(span), source, False)
    # The numbered attributes leave out some calls and billed tokens, so the request and the reply are read as sent.
    request, reply = (decoded(sdk_span.attributes.get(key)) for key in ("input.value", "output.value"))
    if isinstance(request, dict):
        span = span._replace(input=_messages_sent(request))
    if not isinstance(reply, dict) or reply.keys().isdisjoint(("choices", "output", "content")):
        return _Sighting(span._replace(output=None), source, False)
    if isinstance(counts := reply.get("usage"), dict):
        usage, written = parse_usage(counts)
        tokens = (usage.input_tokens, usage.output_tokens, usage.cached_tokens or 0, written)
        span = span._replace(
            call=Call(span.model, *tokens, stated_cost(counts), written_for_an_hour=hour_writes(counts))
        )
    if isinstance(items := reply.get("output"), list):
        reply = list(map(with_hosted_call, items)) or [{"role": "assistant", "content": ""}]
    return _Sighting(span._replace(output=reply if span.name != "Completion" else span.output), source, True)


def _messages_sent(request: dict[str, Json]) -> list[Json]:
    said = request.get("messages") or request.get("input") or request.get("prompt") or []
    system = request.get("system") or request.get("instructions")
    messages = said if isinstance(said, list) else [{"role": "user", "content": said}]
    return [{"role": "system", "content": system}, *messages] if system else messages


def _ignored(span: Span) -> Span:
    """The span without its content. It keeps its place in the tree."""
    return Span(id=span.id, parent=span.parent, kind="other", start=span.start, end=span.end)


def _each_step_once(sightings: list[_Sighting]) -> list[Span]:
    """The spans, in which a step that was seen several times keeps only its most detailed sighting."""
    steps = [each for each in sightings if each.span.kind in ("model", "tool") or each.span.call]
    repeats: set[str] = set()
    running: list[_Sighting] = []
    for step in sorted(steps, key=lambda each: each.span.start or 0):
        running = [each for each in running if each.span.end is None or each.span.end >= (step.span.start or 0)]
        for earlier in running:
            if _is_same_step(earlier, step):
                # At equal detail the source decides, so that of two calls at once neither loses both its sightings.
                repeats.add(min(earlier, step, key=lambda each: (each.detail, str(each.source))).span.id)
        running.append(step)
    return [_ignored(each.span) if each.span.id in repeats else each.span for each in sightings]


def _is_same_step(first: _Sighting, second: _Sighting) -> bool:
    """Whether two spans that overlap in time show one step. LangChain's are not the parents of the SDK's."""
    one, other = first.span, second.span
    if first.source == second.source or one.kind != other.kind:
        return False
    if one.kind == "tool":
        return one.name == other.name
    if one.call is None or other.call is None:
        return True
    return one.call.input == other.call.input or one.call.output == other.call.output


def _without_given_calls(transcript: Sequence[Message], first_step: Span) -> list[Message]:
    """Calls that stand in the very first request are examples or an earlier conversation, and no steps of this run."""
    if first_step.kind != "model":
        return list(transcript)
    request = from_spans("", "", [first_step._replace(output=None, call=None)], Counter())
    given = len(request.transcript or ()) if request else 0
    said = [replace(each, tool_calls=()) for each in transcript[:given] if each.role != "tool" and each.text]
    return [*said, *transcript[given:]]
