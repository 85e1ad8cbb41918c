"""Runs a user's synchronous code on the main thread, which imported it, when calls are made one at a time.

The event loop normally has that thread. It stops for each call, so that the code may run a loop of its own. If the call
takes a while, a second thread runs the loop meanwhile, which keeps time-outs, deadlines and Ctrl-C working.
"""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from types import FrameType
from typing import Any

from eval_assets.errors import describe
from eval_assets.support import supervisor
from eval_assets.support.process_state import STOP_SIGNALS

_INTERRUPT = signal.SIGURG  # programs have no use for it, and by default it does nothing
_TICK = 0.01
_INTERRUPT_EVERY = 0.25
_GENTLE_INTERRUPTS = 4
"""After this many interrupts the call seems to catch everything, so `_raise_in_except_clause` is used too."""
STUCK_AFTER = 5.0
"""The seconds for which we wait for a call to end after it has timed out or was cancelled."""


class Abandoned(BaseException):
    """Raised inside a call that has timed out or was cancelled. Its own `except Exception` must not catch it."""


def as_exception(error: BaseException) -> Exception:
    """The error as a plain Exception. asyncio does not pass SystemExit or StopIteration on to a waiting task."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(describe(error))


class _MainThreadJob(Future[Any]):
    """One call on the main thread. It cannot be cancelled, so `cancel` marks it to be interrupted."""

    def __init__(self, function: Callable[[], Any]) -> None:
        super().__init__()
        self.function = function
        self.abandoned_at: float | None = None
        self.interrupts = 0

    def cancel(self) -> bool:
        self.abandoned_at = self.abandoned_at or time.monotonic()
        return False

    @property
    def overdue(self) -> float:
        return time.monotonic() - self.abandoned_at if self.abandoned_at else 0.0


class MainThread:
    """Shares the main thread between an event loop and the calls that are submitted from that loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._job: _MainThreadJob | None = None
        self._inside = False
        """Whether the main thread is inside the job's function, where it may be interrupted."""
        self._loop_lock = threading.Lock()
        """Held by the thread that may run the loop."""
        self._ended = threading.Event()
        self._loop_thread: threading.Thread | None = None
        self._earlier_handler: Any = None

    @property
    def busy(self) -> bool:
        return self._job is not None

    async def wait_until_free(self) -> None:
        """A call that has timed out needs a moment to end. One that is stuck is not waited for."""
        while (job := self._job) and job.overdue < STUCK_AFTER:
            await asyncio.sleep(_TICK)

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        self._job = job = _MainThreadJob(function)
        self._loop.stop()
        return job

    def run_until_complete(self, task: asyncio.Task[Any]) -> None:
        def stop(_: object) -> None:
            self._loop.stop()

        task.add_done_callback(stop)
        self._loop_lock.acquire()
        try:
            while self._job or not task.done():
                if self._job:
                    self._run(self._job, task)
                else:
                    self._loop.run_forever()
        finally:
            task.remove_done_callback(stop)
            self._ended.set()
            if self._loop_thread:
                signal.signal(_INTERRUPT, self._earlier_handler or signal.SIG_DFL)

    def _run(self, job: _MainThreadJob, task: asyncio.Task[Any]) -> None:
        if self._loop_thread is None:
            self._earlier_handler = signal.signal(_INTERRUPT, self._interrupt)
            self._loop_thread = threading.Thread(target=self._run_loop_meanwhile, args=(task,), daemon=True)
            self._loop_thread.start()
        tracer, result, failure = sys.gettrace(), None, None
        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        self._loop_lock.release()
        try:
            try:
                self._inside = True
                result = job.function()
            finally:
                self._inside = False
        except BaseException as error:
            self._inside, failure = False, error
        for number, handler in handlers.items():  # a handler that the call left must not keep Ctrl-C from the run
            signal.signal(number, handler)
        if job.interrupts > _GENTLE_INTERRUPTS:
            sys.settrace(tracer)
        while not self._loop_lock.acquire(blocking=False):
            self._loop.call_soon_threadsafe(self._loop.stop)
            if self._loop_lock.acquire(timeout=_TICK):
                break
        self._job = None
        if failure is None:
            job.set_result(result)
        else:
            job.set_exception(as_exception(failure))

    def _run_loop_meanwhile(self, task: asyncio.Task[Any]) -> None:
        seen = None
        while not self._ended.wait(_TICK):
            if (job := self._job) and job is seen and self._inside and self._loop_lock.acquire(blocking=False):
                try:
                    self._watch(job, task)
                    self._loop.run_forever()
                finally:
                    self._loop_lock.release()
            seen = job

    def _watch(self, job: _MainThreadJob, task: asyncio.Task[Any]) -> None:
        if job.done():
            return
        if job.overdue >= _INTERRUPT_EVERY * (job.interrupts + 1):
            job.interrupts += 1
            signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)
        if job.overdue > STUCK_AFTER and task.done():
            supervisor.give_up(
                "A call that timed out is stuck in native code on the main thread, so the run cannot go on and there "
                "is no verdict yet. What has finished is stored."
            )
        self._loop.call_later(_INTERRUPT_EVERY / 2, self._watch, job, task)

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        if self._inside and self._job and self._job.abandoned_at:
            if self._job.interrupts > _GENTLE_INTERRUPTS:
                _raise_in_except_clause(frame, self._job.interrupts)
            raise Abandoned


def _raise_in_except_clause(frame: FrameType | None, attempt: int) -> None:
    """Raise again at the next line of a user's function, to leave a loop whose bare `except` catches everything."""

    def trace(_frame: FrameType, event: str, _argument: object) -> Any:
        if event == "line":
            raise Abandoned
        return trace

    frames = []
    while frame and frame.f_code is not MainThread._run.__code__:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "eval_assets" and package not in sys.stdlib_module_names:
            frames.append(frame)
        frame = frame.f_back
    frames = [each for each in frames if "site-packages" not in each.f_code.co_filename] or frames
    if frames:
        frames[attempt % len(frames)].f_trace = trace  # which of them catches it is not known, so each gets a turn
        sys.settrace(lambda *_: None)


running: ContextVar[MainThread | None] = ContextVar("main_thread", default=None)
"""The `MainThread` of the current task's event loop, or None if that loop runs on another thread."""
