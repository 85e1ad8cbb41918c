"""Works through many rows at once with asyncio."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

from eval_assets.support import threads
from eval_assets.support.progress import progress_bar

T = TypeVar("T")
R = TypeVar("R")
Row = TypeVar("Row", covariant=True)


class Rows(Protocol[Row]):
    """A list, or anything else that knows how many rows it is going to give."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Row]: ...


async def fan_out(
    rows: Rows[T],
    work: Callable[[T], Awaitable[R]],
    keep: Callable[[R], Awaitable[object]],
    *,
    title: str | None,
    concurrency: int,
    deadline: float | None,
) -> None:
    """Do `work` for each row, and `keep` each result before its worker takes the next row.

    At the deadline, in epoch seconds, the other rows are left undone. The first error stops all work, and is raised.
    `title` is that of the progress bar; with None there is no bar.
    """
    if not rows or (deadline and deadline <= time.time()):
        return
    queue = iter(rows)
    stopped = False

    async def worker(advance: Callable[[], None]) -> None:
        if concurrency == 1:
            threads.use_main_thread()
        for row in queue:
            result = await work(row)
            if stopped:  # user code swallowed the cancellation, so this is not its real answer
                return
            await keep(result)
            advance()

    with progress_bar(title, len(rows)) as advance:
        workers = [asyncio.create_task(worker(advance)) for _ in range(min(concurrency, len(rows)))]
        try:
            timeout = deadline - time.time() if deadline else None
            done, _ = await asyncio.wait(workers, timeout=timeout, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            stopped = True
            for each in workers:
                each.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(asyncio.gather(*workers, return_exceptions=True)), 10)
    for each in done:
        each.result()


async def map_concurrently(
    rows: Sequence[T],
    work: Callable[[T], Awaitable[R]],
    *,
    title: str,
    concurrency: int,
    deadline: float | None = None,
) -> list[R]:
    """The results of `work` in the order of the rows, without those of the rows that the deadline cut off."""
    done: dict[int, R] = {}

    async def numbered(number: int) -> tuple[int, R]:
        return number, await work(rows[number])

    async def keep(result: tuple[int, R]) -> None:
        done[result[0]] = result[1]

    await fan_out(range(len(rows)), numbered, keep, title=title, concurrency=concurrency, deadline=deadline)
    return [done[number] for number in sorted(done)]
