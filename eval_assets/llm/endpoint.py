"""What a run has learnt about one endpoint: how many calls it takes at once, and whether it is up."""

import asyncio
from collections import deque

DOWN_AFTER = 5
"""An endpoint counts as down once this many different cases have used up their retries, with no answer in between."""


class Endpoint:
    """An adaptive limit on the calls at once to one model or service.

    A 429 lowers the limit to the number of calls that are still being served. Each answer raises it a little.
    """

    starts_at_once = 4
    """The most calls that start in one turn of the event loop. Calls that start together also end together. Each would
    then wait while the others' replies are read, and that wait would count as its latency."""

    def __init__(self, name: str, concurrency: int) -> None:
        self.name = name
        self._limit = float(concurrency)
        self.active = 0
        self.answers = 0
        self.starting = asyncio.Semaphore(self.starts_at_once)
        self._most = concurrency
        self._proven = 0
        """The most calls that it has been seen to serve at once."""
        self._next_probe = 0.0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._given_up: set[str] = set()

    @property
    def limit(self) -> float:
        return self._limit

    async def enter(self, *, goes_first: bool = False) -> None:
        """Wait for a free place. Calls are admitted in the order in which they came, but for those that go first."""
        if not self._queue and self.active + 1 <= self.limit:
            self.active += 1
            return
        place = asyncio.get_running_loop().create_future()
        (self._queue.appendleft if goes_first else self._queue.append)(place)
        self._admit()
        try:
            await place
        except asyncio.CancelledError:
            if not place.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self.active -= 1
        self._admit()

    def answered(self) -> None:
        self.answers += 1
        self._given_up.clear()
        self._proven = max(self._proven, self.active)
        if self._queue:  # Raise the limit only while it holds calls back.
            ceiling = self._most if asyncio.get_running_loop().time() >= self._next_probe else self._proven
            self._limit = max(self._limit, min(self._limit + max(1 / self._limit, 0.25), ceiling))

    def throttled(self, wait: float) -> None:
        if self.active > self._proven:  # Each try above the proven level delays a case, so put off the next try.
            self._next_probe = asyncio.get_running_loop().time() + min(5 * max(wait, 0.5), 60)
        self._limit = max(min(self._limit, self.active) - 1, 1)

    def is_down_after(self, subject: str) -> bool:
        """Note that this case used up its retries while no call was answered. Returns whether the endpoint is down."""
        self._given_up.add(subject)
        return len(self._given_up) >= DOWN_AFTER

    def _admit(self) -> None:
        while self._queue and self.active + 1 <= self.limit:
            if not (place := self._queue.popleft()).done():
                self.active += 1
                place.set_result(None)
