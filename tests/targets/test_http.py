import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.model import Case, Usage
from eval_assets.support.limits import MAX_OUTPUT_BYTES

TEXT = {"Content-Type": "text/plain"}


def test_the_default_request_and_reply(project):
    reply = {
        "output": {"team": "ops"},
        "usage": {"input_tokens": 3, "output_tokens": 4},
        "usd": 0.5,
        "version": "abc",
        "transcript": [{"role": "assistant", "content": "ops"}],
    }
    with ModelServer(reply) as server:
        trial = project.one({"http": server.url}, Case(id="a", input="hi", expected="ops", tenant="acme"))
    sent = {"eval_run_id": "run", "case_id": "a", "trial": 0, "turn": 0, "tenant": "acme", "input": "hi", "history": []}
    assert server.requests[0].body == sent
    assert (trial.output, trial.version, trial.transcript[0].text) == ({"team": "ops"}, "abc", "ops")
    assert (trial.usage, project.caller.spent_usd) == (Usage(input_tokens=3, output_tokens=4, usd=0.5), 0.5)


def test_a_body_and_paths_of_ones_own(project):
    body = {"q": "Say {{ input.text }}", "raw": "{{ input }}", "n": ["{{ trial }}", 2]}
    with ModelServer({"answers": [{"text": "yes"}], "meta": {"cost": "0.25"}}) as server:
        http = {"url": server.url, "body": body, "output": "answers.0.text", "usd": "meta.cost"}
        trial = project.one({"http": http}, {"text": '"hi"'})
        with pytest.raises(BadInput, match=r"c0.*text"):
            project.one({"http": http}, {"other": 1})
    assert [request.body for request in server.requests] == [{"q": 'Say "hi"', "raw": {"text": '"hi"'}, "n": [0, 2]}]
    assert (trial.output, trial.usage.usd) == ("yes", 0.25)


@pytest.mark.parametrize(
    ("answer", "status", "output", "requests"),
    [
        (Answer({"state": "TX", "transcript": "hi"}), "completed", {"state": "TX", "transcript": "hi"}, 1),
        (Answer(body="1.10", headers=TEXT), "completed", "1.10", 1),
        (Answer(body='{"team": '), "crashed", None, 1),
        (Answer({"output": None}), "crashed", None, 1),
        (Answer(body=b""), "crashed", None, 1),
        (Answer(body=b"1" * (MAX_OUTPUT_BYTES + 1), chunked=True), "crashed", None, 1),
        (Answer(status=500), "crashed", None, 1),
        (Answer(status=422), "crashed", None, 1),
        (Answer(delay=30), "crashed", None, 1),
        (Answer(status=503), "unreached", None, 3),
        (Answer(status=429), "unreached", None, 3),
        (Answer(reset=True), "unreached", None, 3),
    ],
)
def test_whose_fault_it_is(project, answer, status, output, requests):
    with ModelServer(answer) as server:
        trial = project.one({"http": server.url}, retries=2, timeout=1)
    assert (trial.status, trial.output, len(server.requests)) == (status, output, requests)


def test_a_404_for_some_cases_is_a_crash_and_for_all_a_wrong_url(project):
    with ModelServer(
        lambda request: Answer("ok", delay=0.1) if request.body["input"] else Answer(status=404)
    ) as server:
        assert [trial.status for trial in project.run({"http": server.url}, 1, *[0] * 6)].count("crashed") == 6
        with pytest.raises(BadInput, match="404"):
            project.run({"http": server.url}, *[0] * 6)


def test_credentials_go_nowhere_else_and_stay_out_of_errors(project):
    headers = {"X-Auth": "Bearer 0123456789-http-secret"}
    with ModelServer("abc") as other:
        script = [Answer("got 0123456789-http-secret", status=500), Answer(status=307, headers={"Location": other.url})]
        with ModelServer(script) as server:
            http = {"url": server.url, "headers": headers, "version_url": other.url}
            assert "http-secret" not in project.one({"http": http}).error
            with pytest.raises(BadInput, match="redirects"):
                project.one({"http": http})
    assert server.requests[0].headers["X-Auth"] == headers["X-Auth"]
    assert {(request.method, "X-Auth" in request.headers) for request in other.requests} == {("GET", False)}


def test_a_cookie_does_not_reach_the_next_trial(project):
    with ModelServer(Answer("ok", headers={"Set-Cookie": "session=1"})) as server:
        project.run({"http": server.url.replace("127.0.0.1", "localhost")}, "a", "b", concurrency=1)
    assert "Cookie" not in server.requests[1].headers


@pytest.mark.parametrize("answer", [Answer(body="abc123\n", headers=TEXT), Answer({"version": "abc123"})])
def test_version_url(project, answer):
    with ModelServer(lambda request: answer if request.method == "GET" else "ok") as server:
        assert project.one({"http": {"url": server.url, "version_url": f"{server.url}/v"}}).version == "abc123"


def test_a_wrong_version_url_is_refused_before_any_case(project):
    with ModelServer(Answer(status=404)) as server, pytest.raises(BadInput, match="version_url"):
        project.one({"http": {"url": server.url, "version_url": f"{server.url}/v"}})
    assert [request.method for request in server.requests] == ["GET"]
