"""Interrupts an `async` target that blocks the event loop. asyncio's own time-outs cannot fire while it is blocked."""

import asyncio
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TICK = 0.25

in_async_target = ContextVar("in_async_target", default=False)


class Unblocked(BaseException):
    """Raised inside a target that blocks the event loop for too long. Its own `except Exception` must not catch it."""


@contextmanager
def unblocking(timeout: float, deadline: float | None) -> Iterator[None]:
    """Raise Unblocked inside a target that has held the loop for `timeout` seconds, or holds it past the deadline."""
    if threading.current_thread() is not threading.main_thread():  # Only the main thread handles signals.
        yield
        return
    loop, done, turned = asyncio.get_running_loop(), threading.Event(), threading.Event()
    culprit: object = None

    def watch() -> None:
        nonlocal culprit
        holder, since = None, time.monotonic()
        while not done.wait(_TICK):
            task = asyncio.current_task(loop)
            if turned.is_set() or task is not holder:
                holder, since = task, time.monotonic()
                turned.clear()
                loop.call_soon_threadsafe(turned.set)
            elif task and (time.monotonic() - since > timeout or (deadline and time.time() > deadline)):
                culprit = task
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)

    def interrupt(*_: object) -> None:
        if in_async_target.get() and asyncio.current_task(loop) is culprit:
            raise Unblocked

    before = signal.signal(signal.SIGUSR2, interrupt)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        signal.signal(signal.SIGUSR2, before)
