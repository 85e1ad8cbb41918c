"""Commits results as they come, together with what was spent on them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from eval_assets.support.batching import Batcher

R = TypeVar("R")
Write: TypeAlias = Callable[[Sequence[R], int, float], Sequence[R]]
"""Stores a batch of results, with the calls and dollars spent since the batch before. Returns them as stored."""


class Spending(Protocol):
    """Whatever counts a run's calls and dollars."""

    @property
    def calls(self) -> int: ...

    @property
    def spent_usd(self) -> float: ...


class Committer:
    """Writes on one thread, in batches. `charge` records the calls and dollars that no result accounts for."""

    def __init__(self, spending: Spending, charge: Callable[[int, float], None]) -> None:
        self._spending, self._charge = spending, charge
        self._recorded = (spending.calls, spending.spent_usd)
        self._batcher = Batcher()

    async def commit(self, write: Write[R], result: R) -> R:
        stored: R = await self._batcher.submit(self._write_batch, result, write)
        return stored

    async def aclose(self) -> None:
        """Commit what is left, and record the calls that were cut off before they gave a result."""
        await self._batcher.finish()
        self._charge(*self._newly_spent())

    def _write_batch(self, results: Sequence[Any], write: Write[Any]) -> Sequence[Any]:
        return write(results, *self._newly_spent())

    def _newly_spent(self) -> tuple[int, float]:
        calls, usd = self._spending.calls, self._spending.spent_usd
        (calls_before, usd_before), self._recorded = self._recorded, (calls, usd)
        return calls - calls_before, usd - usd_before
