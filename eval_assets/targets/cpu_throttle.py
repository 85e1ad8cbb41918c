"""Keeps the latency of a target that computes, or blocks the event loop, from growing with the concurrency."""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import Callable
from typing import Any


class CpuThrottle:
    """Spaces out the starts of a function that computes.

    Threads share one interpreter, so 32 such calls at once would finish no sooner and each look 32 times slower.
    A call keeps the others back for about the processor time that calls have needed, and a function that mostly waits
    is not held up. For an async function, the time for which it blocks the event loop counts as processor time.
    """

    def __init__(self, *, probe: bool) -> None:
        """With `probe`, the first calls are spaced out too, for as long as they keep the process busy."""
        self._probe = probe
        self._lock = asyncio.Lock()
        self._used: deque[float] = deque(maxlen=9)
        self._holding: asyncio.Task[None] | None = None

    def note(self, processor_seconds: float) -> None:
        self._used.append(processor_seconds)

    async def start(self, begin: Callable[[], asyncio.Task[Any]]) -> asyncio.Task[Any]:
        if self._light():
            return begin()
        await self._lock.acquire()
        task = begin()
        self._holding = asyncio.create_task(self._hold(task))
        return task

    def _typical(self) -> float:
        return statistics.median_low(self._used.copy())  # other threads append to it

    def _light(self) -> bool:
        return self._typical() < 0.001 if self._used else not self._probe

    async def _hold(self, task: asyncio.Task[Any]) -> None:
        try:
            if not self._used:  # nothing is known yet: go by whether the process is busy, for up to a second
                for _ in range(200):
                    before = time.process_time()
                    await asyncio.wait([task], timeout=0.005)
                    if task.done() or time.process_time() - before < 0.001:
                        break
            elif not self._light():
                await asyncio.wait([task], timeout=2 * self._typical())
        finally:
            self._lock.release()
