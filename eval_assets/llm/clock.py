"""Measures a trial's latency, and enforces its time-out."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from eval_assets.llm.failures import TimedOut, Transient


@dataclass(slots=True)
class Clock:
    """The time that one trial has used, over all its calls."""

    timeout: float
    subject: str | None = None
    """The id of the trial's case. A provider counts as down only when several different cases get no answer."""
    latency: float = 0.0
    """Seconds that count towards the time-out."""
    waited: float = 0.0
    """Seconds lost to failed attempts, the pauses between them and a server's queue. None is the target's fault."""

    def remaining(self) -> float:
        if self.latency >= self.timeout:
            raise TimedOut(self.timeout)
        return self.timeout - self.latency

    @contextmanager
    def unless_retried(self) -> Iterator[None]:
        """Take back the latency of the block if it raises Transient, as when a whole reply proves to hold an error."""
        before = self.latency
        try:
            yield
        except Transient:
            self.latency = before
            raise

    @asynccontextmanager
    async def running(self, queued: Callable[[], float] = lambda: 0.0) -> AsyncIterator[None]:
        """Add the block's time to the latency, unless it raises Transient. Raise TimedOut when the time is up.

        `queued` gives the seconds so far that the block has waited behind our other calls. They do not count.
        """
        loop, allowed, limit = asyncio.get_running_loop(), self.remaining(), asyncio.timeout(None)
        started, counts = loop.time(), True
        timer = loop.call_at(started + allowed, lambda: expire_unless_queued())

        def expire_unless_queued() -> None:
            nonlocal timer
            if (due := started + allowed + queued()) > timer.when():
                timer = loop.call_at(due, expire_unless_queued)
            else:
                limit.reschedule(due)

        try:
            async with limit:
                yield
        except Transient:
            counts = False
            raise
        except TimeoutError:
            if limit.expired():
                raise TimedOut(self.timeout) from None
            raise
        finally:
            timer.cancel()
            if counts:
                in_queue = queued()
                self.latency += loop.time() - started - in_queue
                self.waited += in_queue
