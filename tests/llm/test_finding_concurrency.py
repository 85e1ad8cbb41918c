"""How many calls at once a model gets, and which latency is reported, against simulated servers in simulated time."""

import asyncio
import random
import statistics
from contextlib import nullcontext
from dataclasses import dataclass, field

import pytest
from helpers.simulated_time import run_simulated

from eval_assets.llm import Caller, Clock, ModelSpec, TimedOut, Transient

MODEL = ModelSpec(provider="openai", model="m", base_url="http://127.0.0.1:1")  # never called
SEEDS = range(3)


@dataclass
class Server:
    """Queues the calls beyond `slots`, refuses those beyond `cap`, and slows down for all beyond `full_speed`."""

    slots: int = 0
    cap: int = 0
    full_speed: int = 0
    jitter: float = 0.0
    """Calls take up to this many seconds to arrive, and so may change their order."""
    loads: list = field(default_factory=list)
    active: int = 0

    def __post_init__(self):
        self.slot = asyncio.Semaphore(self.slots) if self.slots else nullcontext()

    async def serve(self, seconds):
        await asyncio.sleep(0.001 + random.uniform(0, self.jitter))
        if 0 < self.cap <= self.active:
            raise Transient("busy", throttled=True, wait=1)
        self.active += 1
        self.loads.append(self.active)
        try:
            async with self.slot:
                steps = 10 if self.full_speed else 1
                for _ in range(steps):
                    await asyncio.sleep(seconds / steps * max(1, self.active / (self.full_speed or self.active)))
        finally:
            self.active -= 1


@dataclass
class Result:
    took: float = 0.0
    latencies: dict = field(default_factory=dict)
    timed_out: list = field(default_factory=list)

    def errors(self, true):
        """Each reported latency over the true one, in order of size."""
        return sorted(latency / true[case] for case, latency in self.latencies.items())


async def ask(caller, server, durations, name="m"):
    loop, result, todo = asyncio.get_running_loop(), Result(), enumerate(durations)
    endpoint, sending = caller.model_endpoint(name, MODEL), asyncio.Lock()

    async def one(case, seconds):
        clock = Clock(caller.timeout, subject=str(case))

        async def attempt():
            async with caller.admitted(endpoint):
                async with sending:
                    await asyncio.sleep(0.0004)  # the CPU time of a call
                await endpoint.timed(lambda: server.serve(seconds), clock)

        try:
            await caller.retrying(endpoint, attempt, clock)
            result.latencies[case] = clock.latency
        except TimedOut:
            result.timed_out.append(case)

    async def work():
        for each in todo:
            await one(*each)

    await asyncio.gather(*(work() for _ in range(caller.model_concurrency)))
    result.took = loop.time()
    return result


def simulate(server, durations, **limits):
    return run_simulated(ask(Caller(**{"model_concurrency": 256} | limits), server, durations))


def durations(cases, spread, seed, median=1.0):
    """Log-normal. At a spread of 1, one call in twenty takes over five times the median."""
    random.seed(seed)
    return [median * random.lognormvariate(0, spread) for _ in range(cases)]


def test_a_model_that_keeps_up_gets_100_cases_in_two_rounds():
    assert simulate(Server(), [1.0] * 100).took < 2.1


@pytest.mark.parametrize("spread", [0, 0.1, 0.5, 1])
def test_a_wide_spread_of_latencies_is_not_taken_for_a_queue(spread):
    for seed in SEEDS:
        server, true = Server(), durations(600, spread, seed)
        errors = simulate(server, true).errors(true)
        assert errors[0] > 0.85 and errors[2] >= 1
        assert statistics.median(server.loads) > 90


@pytest.mark.parametrize(
    "true",
    [[0.01] + [1.0] * 299, [0.05] * 20 + [1.0] * 280, [1.0] * 27 + [20.0] * 5 + [1.0] * 268],
    ids=["one quick", "a quick start", "five slow"],
)
def test_cases_of_two_lengths_keep_their_latencies(true):
    result = simulate(Server(), true)
    assert result.errors(true)[0] >= 0.85
    assert result.took < max(true) + 6


@pytest.mark.parametrize(
    ("slots", "cases", "spread"),
    [(1, 60, 0), (1, 60, 0.3), (4, 30, 0), (4, 100, 0), (4, 100, 0.1), (4, 100, 0.5), (16, 300, 0.5), (48, 600, 0.1)],
)
def test_a_queue_is_kept_full_and_is_not_reported_as_latency(slots, cases, spread):
    for seed in SEEDS:
        server, true = Server(slots=slots), durations(cases, spread, seed)
        result = simulate(server, true)
        assert result.took <= 1.3 * max(sum(true) / slots, max(true)) + spread * max(true)
        assert 0.75 <= statistics.median(result.latencies.values()) / statistics.median(true) <= 1.5
        assert 0.9 <= p95(result.latencies.values()) / p95(true) <= 1.5
        assert cases == 30 or server.loads[-1] <= 2 * slots + 1


def p95(values):
    return statistics.quantiles(values, n=20)[-1]


def test_calls_that_arrive_out_of_order_still_show_the_slots():
    for seed in SEEDS:
        result = simulate(Server(slots=4, jitter=0.001), durations(100, 0.1, seed))
        assert statistics.median(result.latencies.values()) <= 1.5


@pytest.mark.parametrize(("slots", "seconds", "spread"), [(4, 30, 0), (4, 30, 0.3), (4, 100, 0), (1, 70, 0)])
def test_the_queue_of_a_slow_server_causes_no_time_out(slots, seconds, spread):
    for seed in SEEDS:
        assert simulate(Server(slots=slots), durations(50, spread, seed, seconds)).timed_out == []


@pytest.mark.parametrize("slots", [0, 1, 4])
def test_a_call_that_hangs_times_out_and_takes_no_other_with_it(slots):
    true = [1000.0 if case in (10, 50) else 1.0 for case in range(60)]
    assert simulate(Server(slots=slots), true).timed_out == [10, 50]


def test_a_server_that_stops_answering_is_not_waited_for_four_calls_at_a_time():
    result = simulate(Server(slots=4), [1.0] * 8 + [1e6] * 92)
    assert len(result.timed_out) == 92
    assert result.took < 7 * 120


def test_a_target_and_a_judge_that_share_four_slots_do_not_add_to_each_others_latency():
    async def both():
        caller, server = Caller(model_concurrency=256), Server(slots=4)
        return await asyncio.gather(ask(caller, server, [1.0] * 100), ask(caller, server, [2.0] * 100, "judge"))

    target, judge = run_simulated(both())
    assert statistics.median(target.latencies.values()) <= 1.5
    assert max(target.took, judge.took) <= 1.1 * 300 / 4


def test_a_judge_with_one_slot_does_not_hold_up_the_target():
    async def both():
        caller = Caller(model_concurrency=256)
        return await asyncio.gather(ask(caller, Server(), [1.0] * 100), ask(caller, Server(slots=1), [1.0] * 50, "j"))

    assert run_simulated(both())[0].took < 2.2


def test_a_server_that_slows_down_under_load_gets_fewer_calls_again():
    server = Server(full_speed=32)
    simulate(server, durations(800, 0.1, seed=0))
    assert max(server.loads) >= 128 and max(server.loads[-200:]) <= 64


def test_slow_calls_climb_no_further_than_their_time_out_allows():
    assert simulate(Server(full_speed=32), [35.0] * 200).timed_out == []


def test_a_cap_above_the_first_limit_is_kept_full():
    assert simulate(Server(cap=48), durations(1000, 0.1, seed=0)).took <= 1.3 * 1000 / 48


def test_a_number_that_the_user_sets_is_a_ceiling():
    server = Server()
    simulate(server, [1.0] * 200, concurrency=10, model_concurrency=10)
    assert max(server.loads) == 10
