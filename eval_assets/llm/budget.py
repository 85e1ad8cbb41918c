"""A run's limits on calls and dollars, and how much of them is used."""

import asyncio
import math
from dataclasses import dataclass, field

from eval_assets.llm.failures import StopCause, StopReason


@dataclass(kw_only=True)
class Budget:
    """`calls` and `spent_usd` start from what the run's earlier steps used. Several callers may share one budget."""

    max_calls: int | None = None
    max_usd: float | None = None
    calls: int = 0
    spent_usd: float = 0.0
    batched_calls: int = 0
    batched_usd: float = 0.0
    """What this step's batches have used. That is stored with each batch, so it is kept apart from the rest."""
    held_usd: float = 0.0
    """What is held back for the batches whose cost is not known yet."""
    in_flight: int = 0
    highest_cost: float | None = None
    """The cost of the costliest call so far. None until a call has been answered."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Wakes the calls that wait to see whether money is left."""

    def charge(self, usd: float) -> None:
        self.spent_usd += usd
        self.highest_cost = max(self.highest_cost or 0.0, usd)

    def start_call(self) -> None:
        self.calls += 1
        self.in_flight += 1

    def end_call(self) -> None:
        self.in_flight -= 1
        self.changed.set()

    def may_overspend(self) -> bool:
        """Whether the calls in flight could use up the money, if each costs as much as the costliest so far."""
        if self.max_usd is None or not self.in_flight:
            return False
        return self.highest_cost is None or round(self.in_flight * self.highest_cost, 9) >= self.usd_left()

    def usd_left(self) -> float:
        used = self.spent_usd + self.batched_usd + self.held_usd
        return math.inf if self.max_usd is None else round(self.max_usd - used, 9)

    def limit_reached(self) -> StopReason | None:
        if self.max_calls is not None and self.calls + self.batched_calls >= self.max_calls:
            return StopReason(StopCause.CALL_LIMIT, f"the limit of {self.max_calls} calls (max_calls) is reached")
        if self.max_usd is not None and self.usd_left() <= 0:
            return StopReason(StopCause.COST_LIMIT, f"the limit of ${self.max_usd:g} (max_usd) is reached")
        return None
