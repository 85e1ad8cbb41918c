"""Runs the harness's coroutines on one event loop, and stops them cleanly on a signal."""

import asyncio
import contextvars
import signal
import threading
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from eval_assets.errors import Interrupted
from eval_assets.support import main_thread, process_state

T = TypeVar("T")

_ECHO_SECONDS = 0.2
"""A signal to the whole process group arrives twice within this time: directly, and from the supervisor."""

_local = threading.local()


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine until it ends or a signal stops it.

    Every step uses the same event loop, because a user's module-level async client is bound to the first that it sees.
    """
    if not hasattr(_local, "loop"):
        _local.loop = asyncio.new_event_loop()
    loop: asyncio.AbstractEventLoop = _local.loop
    on_main = threading.current_thread() is threading.main_thread()
    main, context = main_thread.MainThread(loop), contextvars.copy_context()
    context.run(main_thread.running.set, main if on_main else None)
    task = loop.create_task(work, context=context)
    handlers = {number: signal.getsignal(number) for number in process_state.STOP_SIGNALS if on_main}
    stopped_at: float | None = None

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def stop(number: int, _: object) -> None:
        nonlocal stopped_at
        if stopped_at is None:
            stopped_at = time.monotonic()
            loop.call_soon_threadsafe(task.cancel)
        elif time.monotonic() - stopped_at > _ECHO_SECONDS:
            restore()  # a second signal gets through even if the user's code blocks the loop
            signal.raise_signal(number)

    for number in handlers:
        signal.signal(number, stop)
    try:
        with process_state.lent():
            main.run_until_complete(task)
        return task.result()
    except asyncio.CancelledError:
        raise Interrupted from None
    except SystemExit as error:
        if type(error) is not SystemExit:  # Celery stops a worker with a subclass
            raise
        task.cancel()
        raise RuntimeError(f"a task that the user's code started called sys.exit({error.code!r})") from error
    finally:
        restore()
