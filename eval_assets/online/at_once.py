"""Works through a day's sample, several traces at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def at_once(rows: Sequence[T], work: Callable[[T], Awaitable[R]], concurrency: int) -> list[R]:
    """The results in the rows' order. The first error stops the rest, and is raised as it is."""
    turn = asyncio.Semaphore(concurrency)

    async def in_turn(row: T) -> R:
        async with turn:
            return await work(row)

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(in_turn(row)) for row in rows]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
