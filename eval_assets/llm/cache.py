"""Reads and writes cached replies off the event loop, where a wait for the store would delay every call in flight."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple, Protocol

from eval_assets.model import Json
from eval_assets.support.batching import Batcher

MAX_REPLY_AGE = timedelta(days=7)
"""How long a cached reply may be reused, where the model behind a name can change."""

_WRITE_DELAY = 0.05
"""Seconds for which new replies are collected, so that one commit stores many of them."""


class Cache(Protocol):
    """Where replies are kept between runs."""

    def get_many(self, keys: Collection[str], /) -> Mapping[str, Json]:
        """The values of those keys that it holds."""

    def get_recent(self, keys: Collection[str], max_age: timedelta, /) -> Mapping[str, Json]:
        """The same, without the values that were written longer ago than `max_age`."""

    def update(self, values: Mapping[str, Json], /) -> None: ...


class _Lookup(NamedTuple):
    key: str
    max_age: timedelta | None


class BackgroundCache:
    """A cache for async code, which reads and writes in batches on a thread.

    A key may belong to a group, such as all requests of one prompt. A write also stores a marker for its group. So
    for a new prompt, one lookup of the marker shows that nothing is cached, and no call waits for a lookup of its own.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._batcher = Batcher()
        self._group_has_entries: dict[str, bool] = {}
        """As it was when the group was first asked for."""
        self._collected: dict[str, Json] = {}
        self._write_timer: asyncio.TimerHandle | None = None
        self._unwritten: dict[str, Json] = {}
        """Only the thread uses this. Values stay in it until a write succeeds."""

    async def get(self, key: str, group: str | None = None, max_age: timedelta | None = None) -> Json | None:
        if group is not None:
            if group not in self._group_has_entries:
                self._group_has_entries.setdefault(group, await self.get(group) is not None)
            if not self._group_has_entries[group]:
                return None
        if self._collected:  # The lookup must see what was put before it.
            self._write()
        return await self._batcher.submit(self._write_and_look_up, _Lookup(key, max_age))

    def put(self, key: str, value: Json, group: str | None = None) -> None:
        """This never raises, so that a failing cache loses no reply that was paid for. `aclose` raises instead."""
        self._collected[key] = value
        if group is not None:
            self._collected[group] = True
        if self._write_timer is None:
            self._write_timer = asyncio.get_running_loop().call_later(_WRITE_DELAY, self._write)

    def forget(self, key: str) -> None:
        self.put(key, None)

    async def aclose(self) -> None:
        try:
            await self._write()
        finally:
            await self._batcher.finish()

    def _write(self) -> asyncio.Future[Json]:
        """Hand the collected values to the thread. If the write fails, the next batch tries again."""
        if self._write_timer:
            self._write_timer.cancel()
        values, self._collected, self._write_timer = self._collected, {}, None
        written = self._batcher.submit(self._write_and_look_up, values)
        written.add_done_callback(lambda done: done.cancelled() or done.exception())  # Or asyncio would log the error.
        return written

    def _write_and_look_up(self, items: Sequence[_Lookup | dict[str, Json]]) -> list[Json]:
        """Each item is a lookup or a mapping of values to write. The writes of a batch come first."""
        lookups = [item for item in items if isinstance(item, _Lookup)]
        for item in items:
            if isinstance(item, dict):
                self._unwritten |= item
        if self._unwritten:
            self._cache.update(self._unwritten)
            self._unwritten = {}
        found: dict[timedelta | None, Mapping[str, Json]] = {}
        for max_age in {lookup.max_age for lookup in lookups}:
            keys = [lookup.key for lookup in lookups if lookup.max_age == max_age]
            found[max_age] = self._cache.get_many(keys) if max_age is None else self._cache.get_recent(keys, max_age)
        return [found[item.max_age].get(item.key) if isinstance(item, _Lookup) else None for item in items]
