"""Takes blocking work off the event loop, and does it in batches on one thread."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


class Batcher:
    """Items that are submitted while one batch is being worked on make up the next batch.

    There is one thread, so the work need not be thread-safe. That is enough for a model, which uses every core itself,
    and for a database, where it is the commit that takes the time.
    """

    def __init__(self, max_batch: int | None = None) -> None:
        self._max_batch = max_batch
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="batches")
        self._waiting: dict[Hashable, list[tuple[Any, asyncio.Future[Any]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(
        self, work: Callable[..., Sequence[Result | Exception]], item: Any, *settings: Hashable
    ) -> asyncio.Future[Result]:
        """The future result for `item` of `work(items, *settings)`, which gives a result or an exception for each item.

        Items share a batch if their `work` and their `settings` are equal. If `work` raises, all of the batch fails.
        An item is worked on even if nobody waits for its result any more.
        """
        key = (work, settings)
        if key not in self._waiting:
            self._waiting[key] = []
            task = asyncio.create_task(self._work_through(work, settings))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting[key].append((item, future))
        return future

    async def finish(self) -> None:
        """Wait until all that was submitted is done, and end the thread."""
        with self._thread:
            while self._waiting:
                await asyncio.wait(self._tasks)

    def abandon(self) -> None:
        """Drop what is waiting, and do not wait for the batch that is being worked on."""
        for task in self._tasks:
            task.cancel()
        for waiting in self._waiting.values():
            for _, future in waiting:
                future.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _work_through(self, work: Callable[..., Sequence[Any]], settings: tuple[Hashable, ...]) -> None:
        waiting = self._waiting[work, settings]
        try:
            while batch := waiting[: self._max_batch]:
                items = [item for item, _ in batch]
                try:
                    results = await asyncio.get_running_loop().run_in_executor(self._thread, work, items, *settings)
                    answered = list(zip(batch, results, strict=True))
                except Exception as error:
                    answered = [(each, error) for each in batch]
                for (_, future), result in answered:
                    if not future.done():
                        (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
                del waiting[: len(batch)]
        finally:
            del self._waiting[work, settings]
