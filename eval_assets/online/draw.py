"""A seeded sample from one pass over traces."""

import hashlib
import heapq
from collections.abc import Callable
from typing import Generic, TypeVar

from eval_assets.model import Trace

Item = TypeVar("Item")


class Draw(Generic[Item]):
    """The traces whose ids hash lowest, so that the order in which they come makes no difference."""

    def __init__(self, size: int, seed: int, keep: Callable[[Trace], Item]) -> None:
        """`keep` gives what is held of a drawn trace."""
        self._size, self._seed, self._keep = size, seed, keep
        self._heap: list[tuple[int, int, Item]] = []
        self.offered = 0

    def offer(self, trace: Trace) -> None:
        self.offered += 1
        rank = -int.from_bytes(hashlib.sha256(ascii((self._seed, trace.id)).encode()).digest()[:8])
        if len(self._heap) < self._size:
            heapq.heappush(self._heap, (rank, self.offered, self._keep(trace)))
        elif self._heap and rank > self._heap[0][0]:
            heapq.heapreplace(self._heap, (rank, self.offered, self._keep(trace)))

    def items(self) -> list[Item]:
        return [item for _, _, item in sorted(self._heap, reverse=True)]
