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
    So each call holds back the next for about twice the CPU time of a typical call. A function that mostly waits is
    not held back. For an async function, the time for which it blocks the event loop counts as CPU time.
    """

    def __init__(self, *, probe: bool) -> None:
        """With `probe`, calls are also spaced out before any has been measured, while they keep the process busy."""
        self._probe = probe
        self._lock = asyncio.Lock()
        self._used: deque[float] = deque(maxlen=9)
        self._holding: asyncio.Task[None] | None = None

    def record(self, cpu_seconds: float) -> None:
        self._used.append(cpu_seconds)

    async def start(self, begin: Callable[[], asyncio.Task[Any]]) -> asyncio.Task[Any]:
        if self._mostly_waits():
            return begin()
        await self._lock.acquire()
        task = begin()
        self._holding = asyncio.create_task(self._hold(task))
        return task

    def _typical(self) -> float:
        return statistics.median_low(self._used.copy())  # other threads append to it

    def _mostly_waits(self) -> bool:
        return self._typical() < 0.001 if self._used else not self._probe

    async def _hold(self, task: asyncio.Task[Any]) -> None:
        try:
            if not self._used:  # nothing is known yet: go by whether the process is busy, for up to a second
                for _ in range(200):
                    before = time.process_time()
                    await asyncio.wait([task], timeout=0.005)
                    if task.done() or time.process_time() - before < 0.001:
                        break
            elif not self._mostly_waits():
                await asyncio.wait([task], timeout=2 * self._typical())
        finally:
            self._lock.release()
