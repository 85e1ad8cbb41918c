"""Makes the calls of a Python target: each on the right thread, timed, and ended at its time-out."""

import asyncio
import contextvars
import inspect
import os
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eval_assets.errors import BadInput, Unreached, describe
from eval_assets.llm import Caller, CallFailed, TimedOut
from eval_assets.llm.failures import Transient
from eval_assets.llm.faults import cause_in_sdk, failure_outside_target
from eval_assets.model import Json, Message, as_text
from eval_assets.support import process_state, threads
from eval_assets.support.process_state import TargetCall, current_call
from eval_assets.targets.attempt import TrialAttempt
from eval_assets.targets.blocking import Unblocked, in_async_target
from eval_assets.targets.capture import Captured, SpanCapture, owned_by
from eval_assets.targets.context import Context
from eval_assets.targets.cpu_throttle import CpuThrottle
from eval_assets.targets.interference import LoopTimer, WorkingFolder
from eval_assets.targets.media_inputs import with_paths
from eval_assets.targets.outputs import to_output
from eval_assets.targets.target_report import usage_in
from eval_assets.targets.tracebacks import traceback_of
from eval_assets.targets.transcripts import corrected, join_transcripts, read_transcript
from eval_assets.targets.turn_usage import turn_usage

_NOTICEABLE = 0.1
"""Seconds for which other calls must have blocked the event loop before a call counts as held up."""
_BLOCKS = (
    "{} is async, but blocks the event loop between awaits, which holds up its other calls and adds to their latency. "
    "Its calls are now spaced out. Await the slow part, as with asyncio.to_thread, or make the function a plain def."
)
_MOVES = (
    "{} calls os.chdir, and calls at once share one working folder. Its calls are now made one at a time. Use absolute "
    "paths, or set `limits.concurrency: 1`."
)


@dataclass(slots=True)
class _CallOutcome:
    """What one call returned or raised, and how long it took."""

    call: TargetCall = field(default_factory=TargetCall)
    value: Any = None
    error: BaseException | None = None
    started: float = 0.0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    on_own_thread: bool = False
    blocked_before: float | None = None
    """The loop timer's total when the call was first awaited."""
    held_up: float | None = None
    """The seconds for which other calls blocked the event loop meanwhile. Known once the call has ended."""


class PythonCalls:
    """Calls one Python target for all trials of a step, and keeps calls at once from distorting each other."""

    def __init__(
        self,
        name: str,
        root: Path,
        caller: Caller,
        capture: SpanCapture,
        function: Callable[[Json, Context], Any],
        is_async: bool,
    ) -> None:
        self._name, self._root, self._caller, self._capture = name, root, caller, capture
        self._function, self._is_async = function, is_async
        self._endpoint = caller.endpoint(name)
        self._throttle = CpuThrottle(probe=not is_async)
        self._timer, self._folder = LoopTimer(), WorkingFolder()
        self._repeated: set[tuple[str, int]] = set()
        self._told: set[str] = set()
        if is_async:
            self._timer.start()

    def close(self) -> None:
        self._timer.close()

    async def answer(self, attempt: TrialAttempt, input: Json) -> Json:
        context, output = Context.of(attempt), None
        async with self._caller.admitted(self._endpoint):
            given = await with_paths(deepcopy(input), attempt, self._caller)
            spans = self._capture.begin()
            try:
                with owned_by(spans):
                    output = to_output(await self._call(attempt, given, context))
            finally:
                captured = self._capture.end(spans, attempt, returned=output is not None)
                problem = self._take_reports(attempt, context, captured, input, output)
            # If the target has caught its model's error, what it said is its fallback and shows nothing of its prompt.
            if swallowed := failure_outside_target(captured.last_failure, self._name):
                raise swallowed
        if problem:
            raise CallFailed(f"ctx.report: {problem}")
        return output

    async def _call(self, attempt: TrialAttempt, input: Json, context: Context) -> Any:
        clock, remaining, outcome = attempt.clock, attempt.clock.remaining(), _CallOutcome()
        await threads.wait_for_main_thread()
        async with self._folder.turn():
            moves_before, was_alone = WorkingFolder.moves, self._folder.contested
            finished = await self._run_until(remaining, outcome, attempt, input, context)
        if not was_alone and self._folder.moved_under(outcome.call, moves_before):
            raise Transient(self._warn_once(_MOVES))
        if not finished or outcome.seconds - self._held_up(outcome) > remaining:
            clock.latency += remaining
            raise TimedOut(clock.timeout)
        process_state.share_streams(outcome.call)
        self._repeat_if_held_up(attempt, outcome, remaining)
        clock.latency += outcome.seconds
        if attempt.case.turns:  # The later turns keep the time for which this one was held up.
            clock.timeout += self._held_up(outcome)
        if outcome.error is None:
            return outcome.value
        if isinstance(outcome.error, Unreached):
            raise outcome.error
        if outcome.on_own_thread and (cure := threads.wrong_thread(outcome.error)):
            raise BadInput(f"{self._name}{self._place(outcome.error)} cannot be called in threads: {cure}")
        attempt.traceback = traceback_of(outcome.error, self._root)
        elsewhere = failure_outside_target(cause_in_sdk(outcome.error), self._name)
        raise elsewhere or CallFailed(describe(outcome.error) + self._place(outcome.error))

    async def _run_until(
        self, seconds: float, outcome: _CallOutcome, attempt: TrialAttempt, input: Json, context: Context
    ) -> bool:
        """Make the call, and return whether it ended in time. It gets its own task, since it may ignore a cancel."""

        def begin() -> asyncio.Task[None]:
            variables = contextvars.copy_context()
            variables.run(current_call.set, outcome.call)
            return asyncio.create_task(self._timed(outcome, attempt, input, context), context=variables)

        def time_left() -> float:
            return seconds + self._held_up(outcome) - (time.perf_counter() - outcome.started)

        task = await self._throttle.start(begin)
        try:
            await asyncio.wait([task], timeout=seconds)
            while not task.done() and time_left() > 0:
                await asyncio.wait([task], timeout=time_left())
        finally:
            finished = not task.cancel()
        if finished:
            task.result()
        self._throttle.record(outcome.cpu_seconds + outcome.call.blocked)
        return finished

    async def _timed(self, outcome: _CallOutcome, attempt: TrialAttempt, input: Json, context: Context) -> None:
        """Call the function and time it on its own thread, so that waiting for the event loop does not count."""

        def call() -> None:
            process, started, used = os.getpid(), time.perf_counter(), time.thread_time()
            try:
                outcome.value = self._function(input, context)
            except BaseException as error:
                outcome.error = error
            if os.getpid() != process:  # the function has forked, and its child must not go on as a second harness
                os._exit(_exit_code(outcome.error))
            outcome.seconds = time.perf_counter() - started
            outcome.cpu_seconds = 0.0 if self._is_async else time.thread_time() - used

        outcome.started = time.perf_counter()
        if self._is_async:
            call()
        elif attempt.toolbox and not _needs_the_loop_thread(attempt):
            outcome.on_own_thread = not attempt.toolbox.thread.on_main
            await attempt.toolbox.thread.run(call)
        else:
            with closing(threads.TrialThread(own=attempt.toolbox is not None)) as thread:
                outcome.on_own_thread = not thread.on_main
                await thread.run(call)
        if inspect.isawaitable(outcome.value):
            await self._await(outcome)

    async def _await(self, outcome: _CallOutcome) -> None:
        self._timer.start()  # a plain function may return something to await, too
        started, outcome.blocked_before = time.perf_counter(), self._timer.blocked
        outcome.on_own_thread = False
        in_async_target.set(True)  # this task's own context
        try:
            outcome.value = await outcome.value
        except Unblocked:  # past the time-out, the caller makes this a crash
            outcome.error = Unreached("time ran out while it blocked the event loop")
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            outcome.error = error
        in_async_target.set(False)
        outcome.seconds += time.perf_counter() - started
        outcome.held_up = self._held_up(outcome)

    def _held_up(self, outcome: _CallOutcome) -> float:
        if outcome.held_up is not None or outcome.blocked_before is None:
            return outcome.held_up or 0.0
        return max(self._timer.blocked - outcome.blocked_before - outcome.call.blocked, 0.0)

    def _repeat_if_held_up(self, attempt: TrialAttempt, outcome: _CallOutcome, remaining: float) -> None:
        """How long a call would have taken alone cannot be worked out, so one that was held up is made once more."""
        if self._held_up(outcome) < max(_NOTICEABLE, outcome.seconds / 4):
            return
        timed_out = outcome.seconds > remaining or "timeout" in type(outcome.error).__name__.lower()
        if self._timer.blockers > 1 or timed_out:  # not for one call that blocks once, as when it imports a library
            cause, trial = self._warn_once(_BLOCKS), (attempt.case.id, attempt.trial)
            misleading = timed_out or self._held_up(outcome) > outcome.seconds / 3
            if misleading and trial not in self._repeated and (self._caller.retries or outcome.error):
                self._repeated.add(trial)
                raise Transient(cause)

    def _warn_once(self, note: str) -> str:
        message = note.format(self._name)
        if note not in self._told:
            self._told.add(note)
            process_state.tell(f"note: {message}")
        return message

    def _place(self, error: BaseException) -> str:
        """The file and line where the project's own code raised the error, as a suffix for its message."""
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            path = Path(frame.f_code.co_filename)
            if path.is_relative_to(self._root) and not {"site-packages", "eval_assets"} & set(path.parts):
                return f" ({path.relative_to(self._root).as_posix()} line {line})"
        return ""

    def _take_reports(
        self, attempt: TrialAttempt, context: Context, captured: Captured, input: Json, output: Json
    ) -> CallFailed | None:
        """Record what the function gave to `ctx.report`, or else what was captured, even if it crashed.

        Returns the error of a bad report.
        """
        reports, problem = list(context.reports), None
        usage, steps = captured.usage, None if captured.transcript is None else list(captured.transcript)
        try:
            usage = turn_usage([each for each in map(usage_in, reports) if each is not None], captured)
            for report in reports:
                attempt.version = str(report["version"]) if report["version"] else attempt.version
            if transcripts := [report["transcript"] for report in reports if report["transcript"] is not None]:
                steps = attempt.new_steps(join_transcripts(map(read_transcript, transcripts)))
        except CallFailed as error:
            problem = error
        attempt.usages.append(usage)
        if output is not None or usage.usd is not None:
            attempt.spent.append(usage.usd)
        self._caller.charge(max((usd for usd in (usage.usd, captured.known_usd) if usd is not None), default=None))
        if attempt.toolbox and attempt.toolbox.tools:
            seen = attempt.toolbox.take_seen()
            # The environment's record alone would let a forbidden call of any other tool pass.
            if steps is None and not captured.may_call_others(attempt.toolbox.tools):
                steps = [Message(role="user", text=as_text(input))]
                steps += [] if output is None else [Message(role="assistant", text=as_text(output))]
            steps = None if steps is None else corrected(steps, seen, attempt.toolbox.tools)
        if steps is None and captured.may_call_others(()):
            # The other turns of a chain must not stand for the whole of it.
            attempt.lost_steps, attempt.shows_steps = True, False
            attempt.remarks += [each for each in captured.failures if each not in attempt.remarks]
        attempt.steps = None if attempt.lost_steps else steps
        return problem


def _needs_the_loop_thread(attempt: TrialAttempt) -> bool:
    """Whether the main thread must stay free for the event loop, because an async environment has async tools."""
    toolbox = attempt.toolbox
    if toolbox is None or not (toolbox.made_on_loop and toolbox.thread.on_main):
        return False
    return any(inspect.iscoroutinefunction(tool.function) for tool in toolbox.tools.values())


def _exit_code(error: BaseException | None) -> int:
    code = error.code if isinstance(error, SystemExit) else error
    return code if isinstance(code, int) else int(code is not None)
