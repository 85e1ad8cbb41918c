"""Finds how many calls at once a model keeps up with."""

import asyncio
import itertools
import statistics
from collections.abc import Awaitable, Callable
from typing import TypeVar

from eval_assets.llm.clock import Clock
from eval_assets.llm.endpoint import Endpoint
from eval_assets.llm.server_queue import ServerQueue

T = TypeVar("T")

_FIRST_CLIMB = 4
_TOLERANCE = 1.3
"""Latency may grow by this factor with the load."""


class GradientLimit:
    """A limit that climbs while latency stays as it was under the first load, and falls back when latency grows.

    This is for servers that take any number of calls and slow down for all of them. The limit first climbs when half
    of the first calls are answered, and then changes once a round. It never falls below where it started.
    """

    def __init__(self, start: int, ceiling: int, timeout: float) -> None:
        self.limit = float(start)
        self._start, self._ceiling, self._timeout = start, ceiling, timeout
        self._first_latencies: list[float] = []
        self._usual_latency: float | None = None
        self._round: list[tuple[int, float]] = []

    def answered(self, number: int, load: int, latency: float, *, keeps_up: bool) -> None:
        """`number` counts the calls from 0, and `load` is the number of calls at once that this one was among."""
        if self._start == self._ceiling:
            return
        if self._usual_latency is None:
            if number < self._start:
                self._first_latencies.append(latency)
            if keeps_up and len(self._first_latencies) > (half := self._start // 2):
                self._begin_to_climb(sorted(self._first_latencies)[: half + 1])
            return
        self._round.append((load, latency))
        if len(self._round) >= self.limit:
            loads, latencies = zip(*self._round, strict=True)
            self._round.clear()
            gradient = _TOLERANCE * self._usual_latency / statistics.median(latencies)
            bearable = statistics.median(loads) * gradient
            self._set(bearable if gradient < 1 else max(bearable, self.limit))

    def _begin_to_climb(self, quicker_half: list[float]) -> None:
        # The wider the spread, the less sure the median is, so the more it must grow before that counts.
        median, lower_quartile = quicker_half[-1], statistics.median(quicker_half)
        self._usual_latency = median * (median / lower_quartile) ** 0.6
        # Even if more calls gain no throughput at all, a usual call must take no more than a third of the time-out.
        self._ceiling = min(self._ceiling, int(self._start * self._timeout / 3 / self._usual_latency))
        self._set(self._start * _FIRST_CLIMB)

    def _set(self, limit: float) -> None:
        self.limit = max(self._start, min(limit, self._ceiling))


class ModelEndpoint(Endpoint):
    """An endpoint whose limit also follows the server's queue and its latency."""

    starts_at_once = 16
    """This adds a few milliseconds to a latency, and saves a quarter of the CPU time through larger commits."""

    def __init__(self, name: str, start: int, ceiling: int, timeout: float, host: ServerQueue) -> None:
        """`host` sees the calls to all models at this address, which may or may not share their slots."""
        super().__init__(name, ceiling)
        self._gradient = GradientLimit(start, ceiling, timeout)
        self._own, self._host = ServerQueue(timeout), host
        self._numbers = itertools.count()

    @property
    def limit(self) -> float:
        return min(super().limit, self._gradient.limit, self._own.limit, self._host.limit)

    async def timed(self, send: Callable[[], Awaitable[T]], clock: Clock) -> tuple[T, float]:
        """Make a call on the clock. Returns its answer, and the seconds that it waited in the server's queue."""
        now, own, host = asyncio.get_running_loop().time, self._own, self._host
        number, answered = next(self._numbers), False

        def queued() -> float:
            return max(own.wait(call, now()), host.wait(call_to_host, now()))

        async with clock.running(queued):
            call, call_to_host = own.send(now()), host.send(now())
            try:
                answer, answered = await send(), True
            finally:
                own.end(call, now(), answered=answered)
                host.end(call_to_host, now(), answered=answered)
        wait, load = queued(), max(call.ahead + 1, self.active)
        keeps_up = not own.is_queueing and 2 * own.slots >= self._gradient.limit
        self._gradient.answered(number, load, now() - call.sent - wait, keeps_up=keeps_up)
        return answer, wait
