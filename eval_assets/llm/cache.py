"""Keeps the cache off the event loop, where a wait for the store would count against every call in flight."""

import asyncio
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import Protocol

from eval_assets.model import Json

_PAUSE = 0.05
"""Seconds for which replies gather after a write, unless one is looked up meanwhile."""

_Lookup = tuple[str, timedelta | None]
"""A key, and the greatest age at which its value is still wanted."""


class Cache(Protocol):
    def get_many(self, keys: Collection[str], /) -> Mapping[str, Json]:
        """The values of those keys that it holds."""

    def get_recent(self, keys: Collection[str], max_age: timedelta, /) -> Mapping[str, Json]:
        """The same, without the values that were written longer ago than `max_age`."""

    def update(self, values: Mapping[str, Json], /) -> None: ...


class BackgroundCache:
    """Works in batches, on a thread of its own: whatever is asked or put during one goes into the next.

    A key may belong to a group, such as the requests of one prompt. Each write marks its groups as used, so that for
    a new prompt one lookup stands for all, and no call has to wait for its own.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._asked: list[tuple[_Lookup, asyncio.Future[Json | None]]] = []
        self._unwritten: dict[str, Json] = {}
        self._used: dict[str, bool] = {}
        """Whether each group had been written to when it was first asked for."""
        self._thread = ThreadPoolExecutor(1)
        self._wanted = asyncio.Event()
        self._working: asyncio.Task[None] | None = None

    async def get(self, key: str, group: str | None = None, max_age: timedelta | None = None) -> Json | None:
        if group is not None:
            if group not in self._used:
                self._used.setdefault(group, await self.get(group) is not None)
            if not self._used[group]:
                return None
        found = asyncio.get_running_loop().create_future()
        self._asked.append(((key, max_age), found))
        self._wanted.set()
        self._wake()
        return await found

    def put(self, key: str, value: Json, group: str | None = None) -> None:
        """A reply that was paid for is not lost to a cache that cannot be written; `aclose` raises the error."""
        self._unwritten[key] = value
        if group is not None:
            self._unwritten[group] = True
        self._wake()

    async def aclose(self) -> None:
        with self._thread:
            self._wanted.set()
            if self._working:
                await self._working
            self._exchange(self._unwritten, [])

    def _wake(self) -> None:
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work())

    async def _work(self) -> None:
        while self._asked or self._unwritten:
            asked, values, self._asked, self._unwritten = self._asked, self._unwritten, [], {}
            self._wanted.clear()
            lookups = [lookup for lookup, _ in asked]
            try:
                held = await asyncio.wrap_future(self._thread.submit(self._exchange, values, lookups))
            except Exception as error:
                asked, self._asked, self._unwritten = asked + self._asked, [], values | self._unwritten
                for _, found in asked:
                    if not found.done():
                        found.set_exception(error)
                return
            for lookup, found in asked:
                if not found.done():
                    found.set_result(held.get(lookup))
            if values:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PAUSE):
                        await self._wanted.wait()

    def _exchange(self, values: Mapping[str, Json], lookups: list[_Lookup]) -> dict[_Lookup, Json]:
        if values:
            self._cache.update(values)
        held: dict[_Lookup, Json] = {}
        for max_age in {max_age for _, max_age in lookups}:
            keys = [key for key, age in lookups if age == max_age]
            found = self._cache.get_many(keys) if max_age is None else self._cache.get_recent(keys, max_age)
            held |= {(key, max_age): value for key, value in found.items()}
        return held
