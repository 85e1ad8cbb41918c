"""Runs synchronous code, such as a user's, on daemon threads. A call that hangs blocks neither others nor the exit."""

import asyncio
import contextvars
import inspect
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from queue import SimpleQueue
from typing import Any

from eval_assets.errors import Unreached, describe
from eval_assets.support import main_thread
from eval_assets.support.process_state import current_call

_WRONG_THREAD = re.compile(
    r"in that same thread|main thread|to a different thread|from (a different|another|the wrong) thread"
    r"|no current event loop in thread|is unsendable"
)
"""What SQLite, `signal`, Tk, greenlet, asyncio and PyO3 say when they are used on another thread than their own."""

_main: contextvars.ContextVar[main_thread.MainThread | None] = contextvars.ContextVar("main", default=None)


def use_main_thread() -> None:
    """From now on, run this task's synchronous user code on the main thread. It must make one call at a time."""
    _main.set(main_thread.running.get())


async def wait_for_main_thread() -> None:
    if main := _main.get():
        await main.wait_until_free()


def wrong_thread(error: BaseException) -> str | None:
    """A message with the cause and the fix, if the error says that the code was called on the wrong thread."""
    cause: BaseException | None = error
    for _ in range(10):  # a framework may have wrapped it
        if cause is None:
            break
        if _WRONG_THREAD.search(describe(cause)):
            return (
                f"it works only on the thread that imported it ({describe(cause)}). Set `limits.concurrency: 1` or "
                "pass --concurrency 1, and it is called on the main thread. From Python, call eval_assets.run() on "
                "the main thread too, outside an event loop."
            )
        cause = cause.__cause__ or cause.__context__
    return None


class TrialThread:
    """One thread for a trial's environment, tools and target, since a sqlite3 connection works only where it was made.

    After `use_main_thread`, it is the main thread, unless `own` is set. If the thread is still busy with a call that
    timed out, a new thread takes over.
    """

    def __init__(self, *, own: bool = False) -> None:
        self._main = None if own else _main.get()
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] | None = None
        self._last: Future[Any] | None = None

    @property
    def busy(self) -> bool:
        return self._last is not None and not self._last.done()

    @property
    def on_main(self) -> bool:
        """Whether the next call will run on the main thread."""
        return self._main is not None and not self._main.busy

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self._main and current_call.get() and threading.current_thread() is threading.main_thread():
            done: Future[Any] = Future()  # A target is calling a tool, and is already on the tool's thread.
            done.set_result(function(*arguments))
            return done
        return self._start(function, *arguments)

    def _start(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        job = partial(contextvars.copy_context().run, function, *arguments)
        if self._main and self.on_main:
            self._last = self._main.submit(job)
            return self._last
        if self._jobs is None or self.busy:
            self.close()
            self._jobs = SimpleQueue()
            threading.Thread(target=_work, args=(self._jobs,), daemon=True).start()
        self._last = Future()
        self._last.set_running_or_notify_cancel()  # from now on it cannot be cancelled, so a tear-down always runs
        self._jobs.put((self._last, job))
        return self._last

    async def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Raises Unreached if the function fails only because this is not the main thread."""
        if self._main:
            await self._main.wait_until_free()
        on_main = self.on_main
        try:
            return await asyncio.wrap_future(self._start(function, *arguments))
        except Exception as error:
            if not on_main and (cure := wrong_thread(error)):
                raise Unreached(cure) from error
            raise

    def close(self) -> None:
        if self._jobs:
            self._jobs.put(None)
        self._jobs = self._last = None


def _work(jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]) -> None:
    for outcome, job in iter(jobs.get, None):
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(main_thread.as_exception(error))


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Await a function, sync or async. A synchronous one runs on a TrialThread."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    is_ours = str(getattr(function, "__module__", "")).startswith("eval_assets.")
    with closing(TrialThread(own=is_ours)) as thread:
        result = await thread.run(function, *arguments)
    return await result if inspect.isawaitable(result) else result


def in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
