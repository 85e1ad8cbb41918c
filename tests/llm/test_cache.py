import asyncio

import pytest
from helpers.cache import MemoryCache

from eval_assets.llm.cache import BackgroundCache


class FailingCache(MemoryCache):
    def __init__(self, failures):
        self.failures = failures

    def update(self, values):
        if self.failures:
            self.failures -= 1
            raise OSError("disk full")
        super().update(values)


def test_a_lookup_sees_what_was_put_before_it():
    async def main():
        cache = BackgroundCache(MemoryCache())
        cache.put("a", 1)
        found = await asyncio.gather(cache.get("a"), cache.get("b"))
        await cache.aclose()
        return found

    assert asyncio.run(main()) == [1, None]


def test_values_of_a_failed_write_go_with_the_next_one():
    stored = FailingCache(failures=1)

    async def main():
        cache = BackgroundCache(stored)
        cache.put("a", 1)
        with pytest.raises(OSError, match="disk full"):
            await cache.get("a")
        cache.put("b", 2)
        await cache.aclose()

    asyncio.run(main())
    assert stored == {"a": 1, "b": 2}


def test_closing_raises_if_values_could_not_be_written():
    async def main():
        cache = BackgroundCache(FailingCache(failures=99))
        cache.put("a", 1)
        await cache.aclose()

    with pytest.raises(OSError, match="disk full"):
        asyncio.run(main())
