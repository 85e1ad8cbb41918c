"""Retries, the adaptive limit, giving up, and the budget."""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import Unreached
from eval_assets.llm import Caller, ModelSpec, StopCause
from eval_assets.llm.connections import Connections
from eval_assets.llm.failures import retry_after
from eval_assets.model import Message

CENT = {"price": {"input": 1000, "output": 0}}


def ask_all(spec, prompts, **options):
    """The caller, and each prompt's reply or Unreached, from as many workers as the caller's concurrency."""

    async def main():
        model, todo, replies = ModelSpec(**spec), iter(enumerate(prompts)), {}

        async def work():
            for number, prompt in todo:
                try:
                    replies[number] = await caller.complete(model, [Message(role="user", text=str(prompt))])
                except Unreached as error:
                    replies[number] = error

        async with Caller(**{"backoff": 0.001} | options) as caller:
            await asyncio.gather(*(work() for _ in range(caller.concurrency)))
        return caller, [replies[number] for number in sorted(replies)]

    return asyncio.run(main())


def lost(replies):
    return sum(isinstance(reply, Unreached) for reply in replies)


@pytest.mark.slow
def test_waiting_for_a_rate_limit_is_neither_latency_nor_part_of_the_time_out():
    limited = Answer(status=429, headers={"Retry-After": "2"})
    with ModelServer([limited, limited, limited, Answer("ok", delay=0.1)]) as server:
        _, replies = ask_all(server.spec(), "abc", timeout=1.5)
    assert all(0.1 <= reply.latency < 1.5 and reply.waited >= 2 for reply in replies)


def test_retry_after_in_each_spelling():
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    assert 90 < retry_after({"retry-after": soon}) <= 100
    assert retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert [retry_after({"retry-after": each}) for each in ("1.5", "-3", "nan", "soon", "")] == [1.5, 0, 0, 0, 0]


def test_an_hour_is_not_waited_out():
    with ModelServer(Answer(status=429, headers={"Retry-After": "3600"})) as server:
        caller, replies = ask_all(server.spec(), range(50), concurrency=1)
    assert lost(replies) == 50
    assert "3600 s" in caller.exhausted.message
    assert len(server.requests) == 5


@pytest.mark.slow
def test_a_cap_on_calls_at_once_loses_no_case_and_is_not_hammered():
    with ModelServer(lambda request: Answer(status=429) if request.active > 4 else Answer("ok", delay=0.02)) as server:
        _, replies = ask_all(server.spec(), range(150), concurrency=32, retries=1)
    assert lost(replies) == 0
    assert len(server.requests) < 150 * 1.7


def test_a_provider_that_stays_down_is_given_up_on():
    with ModelServer(Answer(status=503)) as server:
        caller, replies = ask_all(server.spec(), range(2000), concurrency=8, retries=2)
    assert lost(replies) == 2000
    assert "HTTP 503" in caller.exhausted.message
    assert (caller.exhausted.cause, caller.exhausted.is_budget) == (StopCause.UNREACHABLE, False)
    assert len(server.requests) <= (8 + 5) * 3


def test_a_refused_connection_ends_the_calls_at_the_first_case():
    with ModelServer() as server:
        pass
    caller, _ = ask_all(server.spec(), range(100), concurrency=1, retries=2)
    assert caller.exhausted
    assert caller.calls == 3


@pytest.mark.parametrize("concurrency", [1, 16])
def test_one_case_that_always_fails_does_not_stop_the_others(concurrency):
    with ModelServer(lambda request: Answer(status=500) if request.prompt == "bad" else "ok") as server:
        caller, replies = ask_all(server.spec(), ["bad"] * 20 + list(range(10)), concurrency=concurrency, retries=1)
    assert (lost(replies), caller.exhausted) == (20, None)


def test_max_calls_counts_retries_and_earlier_steps():
    with ModelServer([Answer(status=500), "ok"]) as server:
        caller, replies = ask_all(server.spec(), range(10), concurrency=1, max_calls=7, calls=2)
    assert (len(server.requests), lost(replies), caller.calls) == (5, 6, 7)
    assert (caller.exhausted.cause, caller.exhausted.is_budget) == (StopCause.CALL_LIMIT, True)


def test_using_exactly_the_budget_is_not_running_out():
    with ModelServer() as server:
        caller, replies = ask_all(server.spec(**CENT), range(10), max_calls=10, max_usd=0.1)
    assert (lost(replies), caller.exhausted) == (0, None)


def test_calls_at_once_do_not_overrun_the_spend_limit():
    with ModelServer(Answer("ok", delay=0.02)) as server:
        caller, replies = ask_all(server.spec(**CENT), range(50), concurrency=32, max_usd=0.1)
    assert (len(server.requests), lost(replies)) == (10, 40)
    assert caller.spent_usd == pytest.approx(0.1)
    assert server.peak > 1


@pytest.mark.slow
def test_the_wait_for_one_of_four_slots_is_neither_latency_nor_part_of_the_time_out():
    slots = asyncio.Semaphore(4)

    async def serve(request):
        async with slots:
            await asyncio.sleep(0.2)
        return "ok"

    with ModelServer(serve) as server:
        _, replies = ask_all(server.spec(stream=True), range(32), timeout=1.2)
    for measure in ("latency", "first_token"):
        assert sorted(getattr(reply, measure) for reply in replies)[16] < 0.6  # With the queue it would be 1 s.
    assert max(reply.waited for reply in replies) > 0.8


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_first_calls_are_sent_in_order_and_warming_up_sends_nothing(monkeypatch, provider):
    sent, send = [], Connections.send

    async def noting(self, method, url, headers, body):
        sent.append(int(re.search(rb"prompt (\d+)", body)[1]))
        return await send(self, method, url, headers, body)

    monkeypatch.setattr(Connections, "send", noting)
    with ModelServer("ok") as server:
        ask_all(server.spec(provider=provider), [f"prompt {number}" for number in range(32)])
    assert (sent, len(server.requests)) == (list(range(32)), 32)
