"""Gives each OpenTelemetry span to the call of a Python target that made it, and so learns its steps and its cost."""

import mmap
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from eval_assets.llm import Caller, CallFailed
from eval_assets.llm.failures import Transient
from eval_assets.llm.faults import ErrorReply
from eval_assets.model import Json, Message, Usage
from eval_assets.privacy.secrets import excerpt
from eval_assets.support import process_state
from eval_assets.support.limits import MAX_OUTPUT_BYTES
from eval_assets.targets.attempt import TrialAttempt
from eval_assets.targets.instrumentation import Instrumentation
from eval_assets.targets.outputs import encodable, to_json
from eval_assets.targets.transcripts import size

_UNKNOWN_OWNER = (
    "note: the target calls a model or a tool from a thread of its own, so it is not known which trial took that step. "
    "Such trials have no captured transcript or cost. Use a ThreadPoolExecutor or asyncio.to_thread, or set "
    "`limits.concurrency: 1`."
)


_mark_of_forks = mmap.mmap(-1, 8)
"""Shared memory. A forked process changes it when it starts a span, since that span stays in the process."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Captured:
    """What some spans show."""

    transcript: Sequence[Message] | None = None
    """None if they show no step, or hide the reply of a model."""
    usage: Usage = field(default_factory=Usage)
    calls: Sequence[Usage] = ()
    """What each call of a model consumed."""
    known_usd: float | None = None
    """What a budget counts: the cost of those calls that have a price, estimated where a reply gave no tokens."""
    has_steps: bool = False
    tools: frozenset[str] | None = frozenset()
    """The tools that were called, even if there is no transcript. None if spans were lost, so that any might be."""
    failures: Sequence[str] = ()
    """Says which libraries could not be instrumented, and why."""
    last_failure: ErrorReply | Transient | None = None
    """What went wrong with the last call of a model, if that failed."""

    def may_call_others(self, tools: Collection[str]) -> bool:
        return self.tools is None or not self.tools.issubset(tools)


ReadSpans: TypeAlias = Callable[[Sequence[Any], bool], Captured]
"""Reads the SDK's spans, given whether the target returned. The importers that do so are a layer above this one."""


@dataclass(eq=False)
class CallSpans:
    """The spans of one call of the target."""

    spans: list[Any] = field(default_factory=list)
    unclaimed: list[Any] = field(default_factory=list)
    """Spans from while it ran that may be its own or another call's."""
    is_whole: bool = True
    mark_of_forks: bytes = field(default_factory=lambda: _mark_of_forks[:])
    is_abandoned: bool = False
    """Whether it gave no output. After a time-out its thread goes on, and makes spans that are no other call's."""


_HARNESS = CallSpans()
_owner: ContextVar[CallSpans | None] = ContextVar("span_owner", default=None)
"""Whose code is running. It is None in a thread that the target started."""
_captures: list["SpanCapture"] = []


def _on_start(span: Any) -> None:
    if (owner := _owner.get()) is not _HARNESS:
        captures = tuple(_captures)
        for capture in [each for each in captures if owner in each.running] or captures[-1:]:
            capture.add(span, owner)


_INSTRUMENTATION = Instrumentation(_on_start)


@contextmanager
def owned_by(owner: CallSpans | None) -> Iterator[None]:
    token = _owner.set(owner)
    try:
        yield
    finally:
        _owner.reset(token)


def outside_target() -> AbstractContextManager[None]:
    """Marks our own work, such as the judge's calls, so that its spans are never taken for the target's."""
    return owned_by(_HARNESS)


def _submit_with_owner(submit: Any, _: Any, positional: Any, named: Any) -> Any:
    """A pool's threads do not inherit context variables, so each task takes its owner along."""
    return submit(owned_by(_owner.get())(lambda: positional[0](*positional[1:], **named)))


class SpanCapture:
    """Collects the spans of a target's calls, for all trials of a step."""

    def __init__(self, read: ReadSpans, caller: Caller) -> None:
        self._read, self._caller = read, caller
        self.running: set[CallSpans] = set()
        self._uncharged: list[Any] = []
        """Spans that count towards no trial's cost, but are paid for all the same."""
        self._lock = threading.Lock()
        self._has_warned = False
        self._process = os.getpid()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        with _INSTRUMENTATION.switched_on(), outside_target():
            if not _captures:
                _INSTRUMENTATION.wrap(ThreadPoolExecutor, "submit", _submit_with_owner)
            _captures.append(self)
            try:
                yield
            finally:
                _captures.remove(self)
                self._charge_the_rest()

    def begin(self) -> CallSpans:
        with self._lock:
            self.running.add(call := CallSpans())
        return call

    def add(self, span: Any, owner: CallSpans | None) -> None:
        if os.getpid() != self._process:
            _mark_of_forks[:] = os.urandom(len(_mark_of_forks))
            return
        with self._lock:
            if owner is None and self._caller.concurrency == 1:
                owner = next(iter(self.running), None)
            # An owner that has ended may have left a worker behind, which now serves the calls of other trials.
            owners = [owner] if owner and owner in self.running else []
            if span is None:
                for call in owners or self.running:
                    call.is_whole = False
            elif owners:
                owners[0].spans.append(span)
            else:
                self._uncharged.append(span)
                for call in () if owner and owner.is_abandoned else self.running:
                    call.unclaimed.append(span)

    def end(self, call: CallSpans, attempt: TrialAttempt, *, returned: bool) -> Captured:
        """What this turn's spans show."""
        with self._lock:
            self.running.remove(call)
            call.is_abandoned = not returned
            self._uncharged += [span for span in call.spans if span.end_time is None]
        self._charge_the_rest()
        captured = self._read(call.spans, returned) if call.spans else Captured()
        unclaimed = self._read(call.unclaimed, False) if call.unclaimed else Captured()
        if unclaimed.has_steps and not self._has_warned:
            self._has_warned = True
            process_state.tell(_UNKNOWN_OWNER)
        failures = tuple(_INSTRUMENTATION.failures)
        in_part = Captured(known_usd=captured.known_usd, has_steps=True, last_failure=captured.last_failure)
        if failures or not call.is_whole or call.mark_of_forks != _mark_of_forks[:]:
            return replace(in_part, tools=None, failures=failures)
        if unclaimed.has_steps:
            tools = frozenset().union(captured.tools or (), unclaimed.tools or ())
            return replace(in_part, tools=tools)
        if captured.transcript is None:
            return captured
        steps = captured.transcript
        if attempt.case.turns:  # A later turn may send the earlier ones to the model again, so all are read together.
            attempt.spans += call.spans
            whole = self._read(attempt.spans, False).transcript or ()
            steps, attempt.captured_steps = whole[attempt.captured_steps :], len(whole)
        return replace(captured, transcript=_storable(steps))

    def _charge_the_rest(self) -> None:
        with self._lock:
            ended, still_open = list[Any](), list[Any]()
            for span in self._uncharged:
                (still_open if span.end_time is None else ended).append(span)
            self._uncharged = still_open
        if ended:
            self._caller.charge(self._read(ended, False).known_usd)


def _storable(steps: Sequence[Message]) -> list[Message]:
    """The steps as the store takes them. The target did not ask for the capture, so a long one must not crash it."""
    is_long = sum(map(size, steps)) > MAX_OUTPUT_BYTES // 4
    return [
        replace(
            step,
            text=encodable(excerpt(step.text, 2000) if is_long and step.role != "assistant" else step.text),
            tool_calls=tuple(replace(call, arguments=_arguments(call.arguments)) for call in step.tool_calls),
        )
        for step in steps
    ]


def _arguments(arguments: Json) -> Json:
    try:
        return to_json(arguments, "a call's arguments")
    except CallFailed:
        return encodable(str(arguments))
