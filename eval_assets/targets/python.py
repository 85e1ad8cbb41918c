"""A target that is a function in the project."""

import asyncio
import inspect
import time
import traceback
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eval_assets import source_files, threads, usercode
from eval_assets.errors import BadInput, Unreached, describe
from eval_assets.llm import Caller, CallFailed, TimedOut
from eval_assets.llm.failures import transient_from_sdk
from eval_assets.model import Case, Json, Message, Usage, as_text, digest
from eval_assets.spec import Spec
from eval_assets.targets.accounts import usage_in
from eval_assets.targets.attempt import Answer, Attempt
from eval_assets.targets.blocking import Unblocked, in_async_target
from eval_assets.targets.context import Context
from eval_assets.targets.outputs import to_output
from eval_assets.targets.transcripts import corrected, read_transcript
from eval_assets.targets.turnstile import Turnstile


class PythonTarget(Spec):
    """`handle(input)` or `handle(input, ctx)`, sync or async, which returns text or a mapping."""

    function: str
    """The function, as `module:function`."""
    files: list[str] = []
    """Patterns of further files that decide its answers, such as `prompts/*.txt`. Imported modules count already."""

    def describe(self) -> str:
        return self.function

    def digest(self) -> str:
        return digest(["python", source_files.source_digest(self.function, self.root), self._file_digests()])

    def check_cases(self, cases: Sequence[Case]) -> None:
        self._file_digests()
        self._load()

    @asynccontextmanager
    async def open(self, caller: Caller, eval_run_id: str) -> AsyncIterator[Answer]:
        yield _Calls(self, caller, *self._load()).answer

    def _load(self) -> tuple[Callable[[Json, Context], Any], bool]:
        """The function with both parameters, and whether it is async."""
        function = usercode.load_function(self.function, self.root)
        is_async = inspect.iscoroutinefunction(function)
        try:
            signature = inspect.signature(function)
        except ValueError:  # a built-in
            return lambda input, _: function(input), is_async
        later = list(signature.parameters.values())[1:]
        name = next((each.name for each in later if each.name in ("ctx", "context")), None)
        positional = bool(later) and later[0].default is later[0].empty and later[0].kind < later[0].VAR_POSITIONAL

        def call(what: Callable[..., Any], input: Json, context: Context | None) -> Any:
            return what(input, context) if positional else what(input, **({name: context} if name else {}))

        try:
            call(signature.bind, None, None)
        except TypeError as error:
            raise BadInput(
                f"{self.function} cannot be called: {error}. It must take (input) or (input, ctx)."
            ) from None
        return lambda input, context: call(function, input, context), is_async

    def _file_digests(self) -> dict[str, str]:
        digests = {}
        for pattern in self.files:
            usable = pattern.strip("./") and not Path(pattern).is_absolute()
            found = self.root.glob(pattern) if usable else ()
            paths = [each for path in found for each in (path, *path.rglob("*")) if each.is_file()]
            if not paths:
                raise BadInput(f"target.python.files: '{pattern}' matches no file. Write it from {self.root}.")
            for path in paths:
                if "__pycache__" not in path.parts:
                    digests[path.relative_to(self.root).as_posix()] = source_files.file_digest(path)
        return digests


@dataclass(slots=True)
class _Outcome:
    value: Any = None
    error: BaseException | None = None
    seconds: float = 0.0


class _Calls:
    def __init__(
        self, spec: PythonTarget, caller: Caller, function: Callable[[Json, Context], Any], is_async: bool
    ) -> None:
        self._root, self._caller, self._function = spec.root, caller, function
        self._endpoint = caller.endpoint(spec.describe())
        self._turnstile = None if is_async else Turnstile()

    async def answer(self, attempt: Attempt, input: Json) -> Json:
        context, output = Context.of(attempt), None
        async with self._caller.admitted(self._endpoint):
            try:
                output = to_output(await self._call(attempt, deepcopy(input), context))
            finally:
                problem = self._take_reports(attempt, context, input, output)
        if problem:
            raise CallFailed(f"ctx.report: {problem}")
        return output

    async def _call(self, attempt: Attempt, input: Json, context: Context) -> Any:
        """In a task of its own, so that a function which ignores its cancellation cannot hold up the trial."""
        clock, remaining = attempt.clock, attempt.clock.remaining()

        def begin() -> asyncio.Task[_Outcome]:
            return asyncio.create_task(self._timed(attempt, input, context))

        task = await self._turnstile.start(begin) if self._turnstile else begin()
        try:
            await asyncio.wait([task], timeout=remaining)
        finally:
            finished = not task.cancel()
        if not finished or (outcome := task.result()).seconds > remaining:
            clock.latency += remaining
            raise TimedOut(clock.timeout)
        clock.latency += outcome.seconds
        if outcome.error is None:
            return outcome.value
        if isinstance(outcome.error, Unreached):
            raise outcome.error
        raise transient_from_sdk(outcome.error) or CallFailed(describe(outcome.error) + self._place(outcome.error))

    async def _timed(self, attempt: Attempt, input: Json, context: Context) -> _Outcome:
        """Timed where the function runs, so that the wait for the event loop's attention does not count."""
        outcome = _Outcome()

        def call() -> None:
            started, used = time.perf_counter(), time.thread_time()
            try:
                outcome.value = self._function(input, context)
            except BaseException as error:
                outcome.error = error
            outcome.seconds = time.perf_counter() - started
            if self._turnstile:
                self._turnstile.note(time.thread_time() - used)

        if self._turnstile is None:
            call()
        else:
            await (attempt.toolbox.thread.run if attempt.toolbox else threads.call)(call)
        if inspect.isawaitable(outcome.value):
            started = time.perf_counter()
            in_async_target.set(True)  # this task's own context
            try:
                outcome.value = await outcome.value
            except Unblocked:  # past the time-out, the caller makes this a crash
                outcome.error = Unreached("time ran out while it blocked the event loop")
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                outcome.error = error
            in_async_target.set(False)
            outcome.seconds += time.perf_counter() - started
        return outcome

    def _place(self, error: BaseException) -> str:
        """The innermost line of the project's own code."""
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            path = Path(frame.f_code.co_filename)
            if path.is_relative_to(self._root) and not {"site-packages", "eval_assets"} & set(path.parts):
                return f" ({path.relative_to(self._root).as_posix()} line {line})"
        return ""

    def _take_reports(self, attempt: Attempt, context: Context, input: Json, output: Json) -> CallFailed | None:
        """Enter what the function reported, however it ended. Returns the fault in a report, if there is one."""
        reports, problem = list(context.reports), None
        usage, account = Usage(), None
        try:
            usage = _total([each for each in map(usage_in, reports) if each is not None])
            for report in reports:
                attempt.version = str(report["version"]) if report["version"] else attempt.version
            if transcripts := [report["transcript"] for report in reports if report["transcript"] is not None]:
                account = attempt.unseen(read_transcript(transcripts[-1]))
        except CallFailed as error:
            problem = error
        attempt.usages.append(usage)
        if output is not None or usage.usd is not None:
            attempt.spent.append(usage.usd)
        self._caller.charge(usage.usd)
        if attempt.toolbox and attempt.toolbox.tools:
            if account is None:
                account = [Message(role="user", text=as_text(input))]
                account += [] if output is None else [Message(role="assistant", text=as_text(output))]
            account = corrected(account, attempt.toolbox.take_seen(), attempt.toolbox.tools)
        attempt.steps = account
        return problem


def _total(usages: list[Usage]) -> Usage:
    """A report of dollars alone adds to the cost, and leaves the token counts known."""
    counted = [each for each in usages if each != Usage(usd=each.usd)]
    if len(counted) == len(usages):
        return Usage.total(usages)
    return replace(Usage.total(counted), usd=sum(each.usd or 0.0 for each in usages))
