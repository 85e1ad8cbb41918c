"""Builds one trace from a tree of spans, as OpenTelemetry and Langfuse record them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

from eval_assets.llm.message_parser import MessageRole
from eval_assets.model import Json, Message, ToolCall, Trace, Usage, as_text
from eval_assets.production.importers.content import Transcript, messages_in, text_of
from eval_assets.production.importers.reader import Call, decoded, moment

MAX_SPANS = 200_000

_ANSWER_TOOLS = ("final_result", "final_answer")
"""Agent frameworks have the model give its final answer as a call of one of these tools, which gets no result."""


class Span(NamedTuple):
    """One step of a trace, in the form that both OpenTelemetry's spans and Langfuse's observations are read into."""

    id: str
    parent: str | None
    kind: Literal["model", "tool", "agent", "other"]
    start: float | None
    end: float | None
    name: str = ""
    error: str | None = None
    call: Call | None = None
    """Set where the span reports tokens or a cost."""
    model: str | None = None
    call_id: str | None = None
    user: str | None = None
    extra: dict[str, Json] | None = None
    input: Json = None
    output: Json = None


def from_spans(id: str, source: str, spans: Iterable[object], skipped: Counter[str]) -> Trace | None:
    """`spans` is in order of time and is read twice, so that only one span's content is in memory at once."""
    every = (span._replace(input=None, output=None) for span in spans if isinstance(span, Span))
    tree = {span.id: span for span in islice(every, MAX_SPANS + 1)}
    if len(tree) > MAX_SPANS:
        skipped[f"traces of over {MAX_SPANS:,} spans"] += 1
        return None
    steps = [span for span in tree.values() if span.kind != "other"]
    above_steps = _ancestors(tree, steps)
    roots = [span for span in tree.values() if span.parent not in tree]
    roots = [span for span in roots if span.id in above_steps or span.kind != "other"] or roots
    models = [span for span in steps if span.kind == "model"]
    wrappers = _wrappers(tree, models)
    models = [span for span in models if span.id not in wrappers]

    above_tools = _ancestors(tree, [span for span in steps if span.kind == "tool"])

    def is_plain_tool(span: Span) -> bool:
        """Many integrations record a tool as a plain span, which is named after a call that awaits its result."""
        repeats_parent = span.parent in tree and tree[span.parent].name == span.name
        return (
            span.kind == "other" and conversation.awaits(span.name) and not (repeats_parent or span.id in above_tools)
        )

    conversation = _Conversation(skipped)
    request = reply = None
    for span in spans:
        if not isinstance(span, Span):
            continue
        if span.kind == "tool" or is_plain_tool(span):
            conversation.tool(span)
        elif span.kind == "model":
            conversation.model(span, is_wrapper=span.id in wrappers)
        elif span.kind == "agent" or (roots and span.id == roots[0].id):
            request = plain(span.input, "user") if request is None else request
            reply = plain(span.output, "assistant") if reply is None else reply
    transcript = conversation.messages()
    starts = [span.start for span in tree.values() if span.start is not None]
    ends = [span.end for span in tree.values() if span.end is not None]
    finished = starts and ends and all(span.end is not None for span in roots)
    return Trace(
        id=id,
        time=moment(min(starts, default=None)),
        source=source,
        input=conversation.request if request is None else request,
        output=conversation.reply if reply is None else reply,
        error=next((span.error for span in [*roots, *models[-1:]] if span.error and span.kind != "tool"), None),
        user=next((span.user for span in tree.values() if span.user), None),
        latency=round(max(0, max(ends) - min(starts)), 6) if finished else None,
        usage=_usage(tree, models),
        model=next((span.model for span in reversed(models) if span.model), None),
        transcript=transcript or None,
        extra={key: value for span in reversed(tree.values()) for key, value in (span.extra or {}).items()},
    )


def plain(value: Json, role: MessageRole) -> Json:
    """A request or a reply without its wrapping: the last text of this role, or a traced function's one argument."""
    value = decoded(value)
    if isinstance(value, dict) and value.keys() <= {"args", "kwargs"} and not value.get("kwargs"):
        arguments = value.get("args")
        value = arguments[0] if isinstance(arguments, list) and len(arguments) == 1 else value or None
    messages = _quietly(value)
    said = (message.text for message in reversed(messages) if message.role == role and message.text)
    return next(said, None if messages else value)


def _ancestors(tree: dict[str, Span], spans: Iterable[Span], stop: str | None = None) -> set[str]:
    found: set[str] = set()
    for span in spans:
        while span.parent in tree and span.parent not in found and tree[span.parent].kind != stop:
            span = tree[span.parent]
            found.add(span.id)
    return found


def _wrappers(tree: dict[str, Span], inner: list[Span]) -> set[str]:
    """The ids of the spans that enclose `inner` and report the same call again.

    A model span above a tool span is a separate call, and is not among them.
    """
    direct = _ancestors(tree, inner, stop="tool")
    return {id for id in _ancestors(tree, inner) if id in direct or tree[id].kind != "model"}


def _usage(tree: dict[str, Span], models: list[Span]) -> Usage:
    reporting = [span for span in tree.values() if span.call]
    repeats = _wrappers(tree, reporting)
    counted = {span.id: span.call for span in reporting if span.call and span.id not in repeats}
    # A cost is sometimes reported only on the span around the call.
    costs = {call[1:3]: call.usd for span in reporting if (call := span.call) and span.id in repeats and call.input}
    usages = [
        (call._replace(usd=costs.get(call[1:3])) if call.usd is None else call).usage() for call in counted.values()
    ]
    silent = (span for span in models if not span.call and not span.error)
    if any(counted.keys().isdisjoint(_ancestors(tree, [span])) for span in silent):
        return Usage()
    return Usage.total(usages)


class _Conversation:
    """One transcript from spans in which every request repeats the history, and tools report their results again."""

    def __init__(self, skipped: Counter[str]) -> None:
        self._transcript = Transcript(skipped)
        self._seen: Counter[int] = Counter()
        self._open: list[ToolCall] = []
        self._blank: set[str | None] = set()
        self._late: dict[str | None, str] = {}
        self._outer: Span | None = None
        self.request: Json = None
        self.reply: Json = None

    def model(self, span: Span, is_wrapper: bool) -> None:
        """A wrapper's content is used only where the span inside it has none."""
        if is_wrapper:
            self._outer = span if span.input or span.output else self._outer
            return
        if self._outer and not (span.input or span.output):
            span = self._outer
        self._outer = None
        if self.request is None:
            self.request = plain(span.input, "user")
        history: Counter[int] = Counter()
        for message in _as_messages(span.input, "user"):
            self._add(message, history)
        for message in _as_messages(span.output, "assistant"):
            for call in message.tool_calls:
                if call.name in _ANSWER_TOOLS:
                    self.reply = call.arguments
                    others = tuple(each for each in message.tool_calls if each.name not in _ANSWER_TOOLS)
                    message = replace(message, text=message.text or as_text(call.arguments), tool_calls=others)
                    break
            else:
                self.reply = decoded(message.text) if message.role == "assistant" and message.text else self.reply
            self._add(message)

    def awaits(self, tool: str) -> bool:
        return any(call.name == tool for call in self._open)

    def tool(self, span: Span) -> None:
        arguments, output = decoded(span.input), decoded(span.output)
        named = [call for call in self._open if span.name == call.name or span.name.endswith(f" {call.name}")]
        matches = [call for call in self._open if call.id == span.call_id]
        matches = matches or [call for call in named if call.arguments == arguments] or named
        call = matches[0] if matches else ToolCall(id=span.call_id or span.id, name=span.name, arguments=arguments)
        if not matches:
            self._add(Message(role="assistant", tool_calls=(call,)))
        if span.end is None and not span.error and output is None:
            return
        wrapped = [message for message in _quietly(output) if message.role == "tool"]
        result = wrapped[0] if wrapped else Message(role="tool", text="" if output == {} else text_of(output))
        flagged = result.is_error or (isinstance(output, dict) and output.get("isError") is True)
        said = result.text if span.error in (None, "error") and result.text else span.error or ""
        took = round(span.end - span.start, 6) if span.end and span.start else None
        if not said:
            self._blank.add(call.id)
        failed = flagged or bool(span.error)
        self._add(Message(role="tool", text=said, call_id=call.id, is_error=failed, seconds=took, from_span=True))

    def messages(self) -> tuple[Message, ...]:
        return tuple(
            replace(message, text=self._late[message.call_id])
            if message.call_id in self._late and not message.text
            else message
            for _, message in self._transcript
        )

    def _add(self, message: Message, history: Counter[int] | None = None) -> None:
        def is_new(*identity: str | None) -> bool:
            key = hash(identity)
            if history is not None:
                history[key] += 1
                if history[key] <= self._seen[key]:
                    return False
            self._seen[key] += 1
            return True

        if message.role == "tool":
            if not is_new("result", message.call_id):
                if message.call_id in self._blank:
                    self._late[message.call_id] = message.text
                return
            if answered := next((call for call in self._open if call.id == message.call_id), None):
                self._open.remove(answered)
        else:
            calls = tuple(call for call in message.tool_calls if is_new("call", call.id))
            said = message.text if message.text and is_new(message.role, message.text.strip()) else ""
            if not (said or calls):
                return
            self._open = [*self._open[-1000:], *calls]
            message = replace(message, text=said, tool_calls=calls)
        self._transcript.add(0, message)


def _quietly(value: Json) -> list[Message]:
    try:
        return messages_in(value)
    except (AttributeError, TypeError):  # an application's own data, with a key that messages also have
        return []


def _as_messages(value: Json, role: MessageRole) -> Iterator[Message]:
    if messages := _quietly(value):
        yield from messages
    elif (said := plain(value, role)) not in (None, "", {}, []):
        yield Message(role=role, text=as_text(said))
