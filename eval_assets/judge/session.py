"""Asks the judge many things outside a run."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from eval_assets.graders import JudgeSpec
from eval_assets.llm import Caller
from eval_assets.support.fan_out import map_concurrently

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class JudgeSession:
    """The judge, with an open caller that keeps to the project's limits."""

    judge: JudgeSpec
    caller: Caller
    deadline: float | None
    """When all calls must end, in epoch seconds."""

    async def map(self, rows: Sequence[T], work: Callable[[T], Awaitable[R]], title: str) -> list[R]:
        """The results of `work` in the order of the rows, without those that the deadline cut off."""
        concurrency = self.caller.model_concurrency
        return await map_concurrently(rows, work, title=title, concurrency=concurrency, deadline=self.deadline)

    @property
    def spent_usd(self) -> float | None:
        """None if calls were made and the judge's price is unknown."""
        return self.caller.spent_usd if self.judge.has_price() or not self.caller.calls else None
