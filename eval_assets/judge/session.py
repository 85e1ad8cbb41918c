"""Asks the judge many things outside a run, within the project's limits."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from eval_assets.config import Project
from eval_assets.graders import JudgeSpec
from eval_assets.llm import Caller
from eval_assets.model import Json
from eval_assets.store import open_store
from eval_assets.store.cache import StoreCache
from eval_assets.support.fan_out import map_concurrently

T = TypeVar("T")
R = TypeVar("R")


class _Renewing(StoreCache):
    """Gives nothing and keeps every reply, or the next validation would go back to the older verdicts."""

    def get_many(self, keys: Collection[str]) -> dict[str, Json]:
        return {}


@dataclass(frozen=True)
class Asking:
    judge: JudgeSpec
    caller: Caller
    deadline: float | None

    async def each(self, rows: Sequence[T], work: Callable[[T], Awaitable[R]], title: str) -> list[R | None]:
        """The results in the rows' order, with None for those that the deadline cut off."""

        async def numbered(number: int) -> tuple[int, R]:
            return number, await work(rows[number])

        numbers, at_once = range(len(rows)), self.caller.concurrency
        done = dict(await map_concurrently(numbers, numbered, title=title, concurrency=at_once, deadline=self.deadline))
        return [done.get(number) for number in numbers]

    @property
    def spent_usd(self) -> float | None:
        return self.caller.spent_usd if self.judge.has_price() or not self.caller.calls else None


@asynccontextmanager
async def asking(project: Project, *, fresh: bool = False, unattended: bool = False) -> AsyncIterator[Asking]:
    judge: JudgeSpec = project.section("judge")
    judge.check()
    judge.require_key()
    limits, store = project.file.limits, open_store(project.home)
    limits.check_price(judge)
    async with limits.unattended(unattended).caller(_Renewing(store) if fresh else StoreCache(store)) as caller:
        yield Asking(judge, caller, limits.deadline())
