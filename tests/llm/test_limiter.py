"""The adaptive limit against simulated providers, in simulated time, so that no result depends on the machine."""

import asyncio
import random

import pytest
from helpers.simulated_time import run_simulated

from eval_assets.llm import Caller, Clock, Transient


def simulate(admits, *, cases, seconds, workers, retry_after=0.0):
    """The time to finish every case, and the calls made. `admits` takes the calls being served and the time."""
    random.seed(0)
    serving = 0

    async def main():
        caller, todo, loop = Caller(concurrency=workers), iter(range(cases)), asyncio.get_running_loop()
        endpoint = caller.endpoint("provider")

        async def attempt():
            nonlocal serving
            async with caller.admitted(endpoint):
                await asyncio.sleep(0.001)
                if not admits(serving, loop.time()):
                    raise Transient("busy", throttled=True, wait=retry_after)
                serving += 1
                await asyncio.sleep(seconds * random.uniform(0.9, 1.1))
                serving -= 1

        async def work():
            for case in todo:
                await caller.retrying(endpoint, attempt, Clock(120, subject=str(case)))

        await asyncio.gather(*(work() for _ in range(workers)))
        return loop.time(), caller.calls

    return run_simulated(main())


@pytest.mark.parametrize("workers", [32, 128])
@pytest.mark.parametrize("retry_after", [0, 1])
@pytest.mark.parametrize(("cases", "seconds"), [(200, 0.2), (600, 0.05), (200, 5)])
def test_a_cap_of_16_is_kept_full(cases, seconds, retry_after, workers):
    took, calls = simulate(
        lambda serving, _: serving < 16, cases=cases, seconds=seconds, workers=workers, retry_after=retry_after
    )
    assert took <= 1.5 * cases * seconds / 16
    assert calls <= 1.1 * cases + workers


def test_stray_429s_do_not_bring_the_limit_down():
    took, _ = simulate(lambda *_: random.random() > 0.05, cases=1000, seconds=0.5, workers=32)
    assert took <= 1.3 * 1000 * 0.5 / 32


@pytest.mark.parametrize("at_first", [0, 4])
def test_the_limit_climbs_again(at_first):
    took, _ = simulate(lambda serving, now: serving < at_first or now > 3, cases=1500, seconds=0.2, workers=32)
    assert took <= 3 + 2 * 1500 * 0.2 / 32
