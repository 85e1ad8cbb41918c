"""Both SDKs, over real HTTP."""

import asyncio
import base64
import gzip
import json
import math
import ssl

import pytest
import trustme
from helpers.asking import HELLO, ask
from helpers.cache import MemoryCache
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput, Unreached
from eval_assets.llm import Caller, CallFailed, ModelSpec, TimedOut
from eval_assets.model import Usage
from eval_assets.support.limits import MAX_OUTPUT_BYTES

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])


@both
def test_tokens_and_cost_agree_between_providers(provider):
    with ModelServer(Answer("hi", input_tokens=1000, cached_tokens=800, output_tokens=100)) as server:
        reply = ask(server, provider, {"price": {"input": 2, "cached": 0.2, "output": 10}})
    assert (reply.text, reply.stop) == ("hi", "answer")
    assert reply.usage == Usage(input_tokens=1000, cached_tokens=800, output_tokens=100, usd=pytest.approx(0.00156))


def test_each_provider_gets_its_own_fields():
    schema = {
        "type": "object",
        "properties": {"a": {"type": "string"}},
        "required": ["a"],
        "additionalProperties": False,
    }
    with ModelServer() as server:
        ask(server, "openai", {"max_tokens": 9, "temperature": 0}, schema=schema)
        ask(server, "anthropic", {"options": {"output_config": {"effort": "low"}}}, schema=schema)
        ask(server, "openai", schema=schema | {"required": []})
    openai, anthropic, loose = (request.body for request in server.requests)
    assert (openai["max_tokens"], openai["temperature"]) == (9, 0)
    assert openai["response_format"]["json_schema"] == {"name": "reply", "schema": schema, "strict": True}
    assert loose["response_format"]["json_schema"]["strict"] is False
    assert (anthropic["system"], anthropic["max_tokens"]) == ("Be brief.", 21_000)
    assert anthropic["messages"] == [{"role": "user", "content": "hello"}]
    assert anthropic["output_config"] == {"effort": "low", "format": {"type": "json_schema", "schema": schema}}


@both
@pytest.mark.parametrize("stop", ["refusal", "cut_off"])
def test_a_reply_that_is_no_answer_says_so(provider, stop):
    with ModelServer(Answer("I", stop=stop)) as server:
        assert ask(server, provider).stop == stop


@both
@pytest.mark.parametrize(
    "body",
    [{}, [], "<html>", {"choices": [], "content": None}, {"choices": [{"message": {}}], "content": [{"type": "text"}]}],
)
def test_a_200_of_the_wrong_shape_is_the_servers_fault(provider, body):
    with ModelServer(Answer(body=body)) as server, pytest.raises(Unreached, match=r"not in the \w.* format"):
        ask(server, provider, caller={"retries": 1})
    assert len(server.requests) == 2


@both
def test_passing_faults_are_retried(provider):
    script = [Answer(status=429), Answer(status=500), Answer(reset=True), Answer(status=529), "at last"]
    with ModelServer(script) as server:
        assert ask(server, provider).text == "at last"
    assert len(server.requests) == 5


@both
@pytest.mark.parametrize(
    ("status", "error", "requests"),
    [
        (400, BadInput, 2),
        (413, CallFailed, 1),
        (401, BadInput, 1),
        (403, BadInput, 1),
        (404, BadInput, 1),
        (402, Unreached, 1),
        (503, Unreached, 3),
    ],
)
def test_statuses(provider, status, error, requests):
    with ModelServer(Answer("the cause", status=status)) as server, pytest.raises(error, match="the cause"):
        ask(server, provider, caller={"retries": 2})
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("status", "code", "error"), [(429, "insufficient_quota", Unreached), (400, "unsupported_value", BadInput)]
)
def test_errors_that_every_request_would_get_are_not_retried_or_blamed_on_the_case(status, code, error):
    with ModelServer(Answer(status=status, body={"error": {"code": code}})) as server, pytest.raises(error):
        ask(server)
    assert len(server.requests) == 1


@both
def test_a_hung_connection_times_out(provider):
    with ModelServer(Answer(delay=60)) as server, pytest.raises(TimedOut):
        ask(server, provider, caller={"timeout": 0.1})


@both
def test_an_oversize_reply_is_refused(provider):
    with ModelServer(Answer(body=b"x" * (MAX_OUTPUT_BYTES + 1), chunked=True)) as server:
        with pytest.raises(CallFailed, match="16 MiB"):
            ask(server, provider)
        assert len(server.requests) == 1


@both
def test_a_compressed_reply_is_read_and_held_to_the_limit(provider):
    def zipped(text):
        body = {"choices": [{"message": {"content": text}}], "content": [{"type": "text", "text": text}]}
        return Answer(body=gzip.compress(json.dumps(body).encode()), headers={"Content-Encoding": "gzip"})

    with ModelServer([zipped("hi"), zipped("x" * MAX_OUTPUT_BYTES)]) as server:
        assert ask(server, provider).text == "hi"
        with pytest.raises(CallFailed, match="16 MiB"):
            ask(server, provider)


@both
def test_a_certificate_must_come_from_a_trusted_authority(provider, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ModelServer("hi", tls) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        with pytest.raises(BadInput, match="SSL_CERT_FILE"):
            ask(server, provider)
        assert not server.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert ask(server, provider).text == "hi"


@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", "http://"), ("all_proxy", "")])
def test_a_proxy_is_used_except_for_loopback(variable, scheme, monkeypatch):
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with ModelServer("direct") as server, ModelServer("by proxy") as proxy:
        monkeypatch.setenv(variable, proxy.url.replace("http://", scheme))
        assert ask(server).text == "direct"
        assert ask(server, spec={"base_url": "http://model.invalid/v1"}).text == "by proxy"
    assert proxy.requests[0].headers["Host"] == "model.invalid"


@both
def test_headers_from_the_providers_variables_go_to_no_other_host(provider, monkeypatch):
    for name, value in (("no_proxy", "127.0.0.1"), ("OPENAI_ORG_ID", "private"), ("THEIRS", "their-key")):
        monkeypatch.setenv(name, value)
    monkeypatch.setenv(
        f"{provider.upper()}_CUSTOM_HEADERS",
        "X-Gateway: private\nauthorization: Bearer private\nContent-Type: application/json",
    )
    with ModelServer() as server:
        monkeypatch.setenv("http_proxy", server.url)
        ask(server, provider)
        ask(server, provider, {"base_url": "http://model.invalid/v1", "api_key_env": "THEIRS"})
    usual, other = (request.headers for request in server.requests)
    assert (usual["X-Gateway"], other["Authorization"]) == ("private", "Bearer their-key")
    assert other["Content-Type"] == "application/json"
    assert not any("private" in value for value in other.values())


@both
def test_a_query_and_headers_from_the_config_are_sent(provider):
    with ModelServer() as server:
        ask(server, provider, {"base_url": f"{server.url}/v1?api-version=1", "headers": {"X-Team": "evals"}})
    (request,) = server.requests
    assert (request.provider, request.query, request.headers["X-Team"]) == (provider, "api-version=1", "evals")


@both
def test_a_login_in_the_url_is_sent_as_a_header(provider):
    with ModelServer() as server:
        ask(server, provider, {"base_url": server.url.replace("//", "//me:p%40ss@")})
    assert server.requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


@both
def test_no_cookie_goes_from_one_call_to_the_next(provider):
    async def twice(model):
        async with Caller() as caller:
            return [await caller.complete(model, HELLO) for _ in range(2)]

    with ModelServer(Answer("hi", headers={"Set-Cookie": "trial=0"})) as server:
        asyncio.run(twice(ModelSpec(**server.spec(provider))))
    assert ["Cookie" in request.headers for request in server.requests] == [False, False]


@both
def test_a_redirect_is_not_followed(provider):
    with ModelServer() as other, ModelServer(Answer(status=307, headers={"Location": other.url})) as server:
        with pytest.raises(BadInput):
            ask(server, provider)
        assert not other.requests


@both
def test_the_key_is_sent_and_never_shown(provider, monkeypatch):
    monkeypatch.setenv("MINE", "sk-0123456789abcdef")
    with ModelServer(Answer("bad key sk-0123456789abcdef", status=401)) as server, pytest.raises(BadInput) as raised:
        ask(server, provider, {"api_key_env": "MINE"})
    assert any("sk-0123456789abcdef" in value for value in server.requests[0].headers.values())
    assert "sk-0123" not in str(raised.value)


def test_confidence_is_the_probability_of_the_whole_reply():
    with ModelServer(Answer("yes", logprobs=[math.log(0.9), math.log(0.5)])) as server:
        assert ask(server, logprobs=True).confidence == pytest.approx(0.45)
    assert server.requests[0].body["logprobs"] is True


def test_the_cache_can_be_bypassed_and_vetoed():
    caller = {"cache": MemoryCache()}
    with ModelServer(lambda request: str(request.number)) as server:
        assert ask(server, caller=caller, cache_as=0, keep=lambda reply: False).text == "0"
        assert ask(server, caller=caller, cache_as=0).text == "1"
        assert ask(server, caller=caller).text == "2"
        assert ask(server, caller=caller | {"max_calls": 0}, cache_as=0).text == "1"
