"""Commits results as they come, together with what was spent on them."""

from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from eval_assets.support.batching import Batcher

R = TypeVar("R")


class Spending(Protocol):
    """Whatever counts a run's calls and dollars."""

    calls: int
    spent_usd: float


class Committer(Generic[R]):
    """`write` takes a batch of results, and the calls and dollars that were spent since the batch before."""

    def __init__(self, write: Callable[[Sequence[R], int, float], None], spending: Spending) -> None:
        self._write = write
        self._spending = spending
        self._recorded = (spending.calls, spending.spent_usd)
        self._batcher = Batcher()

    async def commit(self, result: R) -> None:
        await self._batcher.submit(self._write_batch, result)

    async def aclose(self) -> None:
        """Commit what is left, and record the calls that were cut off before they gave a result."""
        await self._batcher.finish()
        self._write_batch([])

    def _write_batch(self, results: Sequence[R]) -> list[None]:
        calls, usd = self._spending.calls, self._spending.spent_usd
        (calls_before, usd_before), self._recorded = self._recorded, (calls, usd)
        self._write(results, calls - calls_before, usd - usd_before)
        return [None] * len(results)
