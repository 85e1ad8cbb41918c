"""Whose fault an error is, what was billed, and the servers that want a request written in another way."""

import asyncio

import pytest
from helpers.asking import ask
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput, Unreached
from eval_assets.llm import Caller, CallFailed, ModelSpec, StopCause
from eval_assets.llm.providers import PROVIDERS
from eval_assets.model import Message

PRICE = {"price": {"input": 1000, "output": 2000}}


def error(status, **fields):
    return Answer(status=status, body={"error": fields})


def ask_each(server, *texts, **spec):
    """The reply or the error for each text in turn, and the caller that asked."""

    async def main():
        outcomes, model = [], ModelSpec(**server.spec(**spec))
        async with Caller(backoff=0.001, retries=1) as caller:
            for text in texts:
                asking = caller.complete(model, [Message(role="user", text=text)])
                outcomes += await asyncio.gather(asking, return_exceptions=True)
        return outcomes, caller

    return asyncio.run(main())


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 429}},
        {"error": {"code": "502", "message": "Provider returned error"}},
        {"error": "upstream failed"},
        {"choices": [{"message": {"content": "Par"}, "finish_reason": "error", "error": {"code": 502}}]},
    ],
)
def test_a_200_that_holds_an_error_is_retried_and_adds_no_latency(body):
    with ModelServer([Answer(body=body, delay=0.3), "ok"]) as server:
        reply = ask(server)
    assert (reply.text, reply.latency < reply.waited) == ("ok", True)


@pytest.mark.parametrize(
    "answer",
    [
        error(429, type="insufficient_quota", code="credit_balance_exhausted"),
        error(400, type="invalid_request_error", message="You have reached your specified API usage limits."),
        error(400, type="budget_exceeded"),
        error(200, code=402, message="More credits are needed"),
    ],
)
def test_no_credit_stops_at_once(answer):
    with ModelServer(answer) as server:
        outcomes, caller = ask_each(server, "a", "b")
    assert [type(each) for each in outcomes] == [Unreached] * 2
    assert (caller.exhausted.cause, len(server.requests)) == (StopCause.OUT_OF_CREDIT, 1)


def test_a_400_that_every_request_gets_is_the_configs_fault():
    with ModelServer(error(400, message="This model takes no effort level")) as server:
        (outcome,), _ = ask_each(server, "a", options={"effort": "xhigh"})
    assert (type(outcome), "takes no effort level" in str(outcome)) == (BadInput, True)
    assert server.requests[1].body["effort"] == "xhigh"


def test_a_400_for_some_cases_is_their_crash_after_one_probe():
    with ModelServer(lambda request: error(400, message="No") if request.prompt == "odd" else "ok") as server:
        outcomes, _ = ask_each(server, "odd", "odd", "fine")
    assert [isinstance(each, CallFailed) for each in outcomes] == [True, True, False]
    assert len(server.requests) == 4


def test_a_400_that_all_requests_begin_to_get_is_the_providers_fault():
    with ModelServer(["ok", error(400, message="This organization has been disabled")]) as server:
        outcomes, caller = ask_each(server, "a", "b")
    assert (type(outcomes[1]), caller.exhausted.cause) == (Unreached, StopCause.UNREACHABLE)


def test_a_key_that_gemini_refuses_with_a_400():
    body = [{"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}]
    with ModelServer(Answer(status=400, body=body)) as server, pytest.raises(BadInput, match="refused the key"):
        ask(server)


@pytest.mark.parametrize(
    "answer",
    [
        error(400, code="content_filter", param="prompt"),
        Answer(body={"choices": [{"finish_reason": "content_filter"}]}),
    ],
)
def test_a_content_filter_is_a_refusal(answer):
    with ModelServer(answer) as server:
        reply = ask(server)
    assert (reply.stop, reply.text) == ("refusal", "")


@pytest.mark.parametrize(
    ("usage", "tokens", "usd"),
    [
        ({"total_tokens": 1000}, (100, 900), 0.1 + 1.8),
        ({"prompt_tokens_details": {"cache_write_tokens": 80}}, (100, 10), 0.02 + 0.08 * 1.25 + 0.02),
    ],
)
def test_every_billed_token_counts(usage, tokens, usd):
    usage = {"prompt_tokens": 100, "completion_tokens": 10} | usage
    with ModelServer(Answer(body={"choices": [{"message": {"content": "ok"}}], "usage": usage})) as server:
        found = ask(server, spec=PRICE).usage
    assert ((found.input_tokens, found.output_tokens), found.usd) == (tokens, pytest.approx(usd))


def test_what_openrouter_says_it_charged_is_the_cost():
    usage = {"prompt_tokens": 900, "completion_tokens": 69, "cost": 0.016, "cost_details": {}}
    with ModelServer(Answer(body={"choices": [{"message": {"content": "ok"}}], "usage": usage})) as server:
        assert ask(server).usage.usd == 0.016


def test_a_reply_without_an_answer_is_paid_for_too():
    body = {"error": {"code": 502}, "usage": {"prompt_tokens": 100, "completion_tokens": 0}}
    with ModelServer(Answer(body=body)) as server:
        _, caller = ask_each(server, "a", **PRICE)
    assert caller.spent_usd == pytest.approx(0.2)


def limits_sent(server):
    return [{key: value for key, value in each.body.items() if key.startswith("max_")} for each in server.requests]


def test_the_limit_on_a_reply_goes_under_the_name_that_the_server_knows(monkeypatch):
    refusal = error(400, code="unsupported_parameter", message="Use 'max_completion_tokens' instead.")
    old, new = {"max_tokens": 9}, {"max_completion_tokens": 9}
    with ModelServer(["ok", refusal, "ok"]) as server:
        ask_each(server, "a", max_tokens=9)
        ask_each(server, "a", "b", max_tokens=9)
        monkeypatch.setattr(PROVIDERS["openai"], "default_url", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
        ask_each(server, "a", max_tokens=9)
    assert limits_sent(server) == [old, old, new, new, new]


def test_a_model_that_thinks_has_room_to_answer_and_a_small_one_gets_less():
    with ModelServer(["ok", error(400, message="max_tokens: 21000 > 8192"), "ok"]) as server:
        ask(server, "anthropic", {"options": {"thinking": {"type": "enabled", "budget_tokens": 30_000}}})
        assert ask(server, "anthropic").text == "ok"
    assert limits_sent(server) == [{"max_tokens": limit} for limit in (51_000, 21_000, 4096)]
