"""Works through many rows at once with asyncio, committing each result before its worker takes the next row."""

import asyncio
import contextvars
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar

from eval_assets.errors import Interrupted
from eval_assets.support import main_thread, process_state, threads

T = TypeVar("T")
R = TypeVar("R")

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


class Spending(Protocol):
    """Whatever counts a run's calls and dollars."""

    calls: int
    spent_usd: float


class Committer(Generic[R]):
    """Commits results in batches, on a thread of its own: whatever finishes during one commit goes into the next."""

    def __init__(self, write: Callable[[Sequence[R], int, float], None], caller: Spending) -> None:
        self._write = write
        self._caller = caller
        self._recorded = (caller.calls, caller.spent_usd)
        self._waiting: list[tuple[R, asyncio.Future[None]]] = []
        self._thread = ThreadPoolExecutor(1)
        self._flushing: asyncio.Task[None] | None = None

    async def commit(self, result: R) -> None:
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((result, done))
        if not self._flushing or self._flushing.done():
            self._flushing = asyncio.create_task(self._flush())
        await done

    async def aclose(self) -> None:
        """Commit what is left, and the calls that were cut off."""
        with self._thread:
            if self._flushing:
                await self._flushing
            self._write([], *self._spent())

    def _spent(self) -> tuple[int, float]:
        (calls, usd), self._recorded = self._recorded, (self._caller.calls, self._caller.spent_usd)
        return self._caller.calls - calls, self._caller.spent_usd - usd

    async def _flush(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            job = self._thread.submit(self._write, [result for result, _ in batch], *self._spent())
            failure = None
            try:
                await asyncio.wrap_future(job)
            except Exception as error:
                failure = error
            for _, done in batch:
                if not done.cancelled():
                    done.set_exception(failure) if failure else done.set_result(None)


async def fan_out(
    rows: Sequence[T],
    work: Callable[[T], Awaitable[R]],
    committer: Committer[R],
    *,
    title: str,
    concurrency: int,
    deadline: float | None,
) -> None:
    """Do `work` for each row. At the deadline, in epoch seconds, the rest is left pending."""
    if not rows or (deadline and deadline <= time.time()):
        return
    queue = iter(rows)
    stopped = False

    async def worker(advance: Callable[[], None]) -> None:
        if concurrency == 1:
            threads.use_main_thread()
        for row in queue:
            result = await work(row)
            if stopped:  # user code swallowed the cancellation, so this is not its real answer
                return
            await committer.commit(result)
            advance()

    with _progress(title, len(rows)) as advance:
        workers = [asyncio.create_task(worker(advance)) for _ in range(min(concurrency, len(rows)))]
        try:
            timeout = deadline - time.time() if deadline else None
            done, _ = await asyncio.wait(workers, timeout=timeout, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            stopped = True
            for each in workers:
                each.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(asyncio.gather(*workers, return_exceptions=True)), 10)
    for each in done:
        each.result()


@contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    if (terminal := process_state.terminal()) is None or os.environ.get("CI"):
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = (title, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with (
        open(terminal, "w", closefd=False) as screen,
        progress.Progress(*columns, console=Console(file=screen), transient=True, redirect_stdout=False) as bar,
    ):
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
