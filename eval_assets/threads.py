"""Runs synchronous code that may never return, such as a user's, where it holds up neither other calls nor the exit."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from queue import SimpleQueue
from typing import Any

from eval_assets.errors import describe


class TrialThread:
    """One thread for a trial's environment, tools and target, since a sqlite3 connection works only where it was made.

    While the thread is taken by a call that has not returned, and may never, a new one takes over.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._last: Future[Any] | None = None

    @property
    def busy(self) -> bool:
        return self._last is not None and not self._last.done()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self._last is None or self.busy:
            self.close()
            self._jobs = SimpleQueue()
            threading.Thread(target=_work, args=(self._jobs,), daemon=True).start()
        self._last = Future()
        self._last.set_running_or_notify_cancel()  # from now on it cannot be cancelled, so a tear-down always runs
        context = contextvars.copy_context()
        self._jobs.put((self._last, lambda: context.run(function, *arguments)))
        return self._last

    async def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.wrap_future(self.submit(function, *arguments))

    def close(self) -> None:
        self._jobs.put(None)
        self._last = None


def _work(jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]) -> None:
    for outcome, job in iter(jobs.get, None):
        try:
            outcome.set_result(job())
        except BaseException as error:  # asyncio passes on only ordinary exceptions
            ordinary = isinstance(error, Exception) and not isinstance(error, StopIteration)
            outcome.set_exception(error if ordinary else RuntimeError(describe(error)))


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Await a function, sync or async. A synchronous one gets a thread of its own."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    with closing(TrialThread()) as thread:
        outcome = thread.submit(function, *arguments)
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result


def in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
