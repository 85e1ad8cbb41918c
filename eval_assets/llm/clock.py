"""Measures a trial's latency, and enforces its time-out."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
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
    """Seconds lost to failed attempts and to the pauses between them, which are not the target's fault."""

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
    async def running(self) -> AsyncIterator[None]:
        """Add the block's time to the latency, unless it raises Transient. Raise TimedOut when the time is up."""
        started, limit = time.perf_counter(), asyncio.timeout(self.remaining())
        counts = True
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
            if counts:
                self.latency += time.perf_counter() - started
