import json

import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.model import Case, Usage
from eval_assets.support.limits import MAX_OUTPUT_BYTES

TEXT = {"Content-Type": "text/plain"}
HTML = {"Content-Type": "text/html; charset=utf-8"}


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


@pytest.mark.parametrize("body", [{"q": "{input}"}, {"messages": ["{{ history }}"]}])
def test_a_body_that_never_sends_the_case_is_refused(project, body):
    with ModelServer({"output": "yes"}) as server, pytest.raises(BadInput, match="never uses `input`"):
        project.one({"http": {"url": server.url, "body": body}})


def test_a_body_and_paths_of_ones_own(project):
    body = {"q": "Say {{ input.text }}", "raw": "{{ input }}", "n": ["{{ trial }}", 2]}
    with ModelServer({"answers": [{"text": "yes"}], "meta": {"cost": "0.25"}}) as server:
        http = {"url": server.url, "body": body, "output": "answers.0.text", "usd": "meta.cost"}
        trial = project.one({"http": http}, {"text": '"hi"'})
        with pytest.raises(BadInput, match=r"c0.*text"):
            project.one({"http": http}, {"other": 1})
    assert [request.body for request in server.requests] == [{"q": 'Say "hi"', "raw": {"text": '"hi"'}, "n": [0, 2]}]
    assert (trial.output, trial.usage.usd) == ("yes", 0.25)


@pytest.mark.slow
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
        (Answer({"error": "upstream failed"}), "crashed", None, 1),
        (Answer({"output": "", "error": "boom"}), "crashed", None, 1),
        (Answer({"output": "partial", "error": {"message": "boom"}}), "crashed", None, 1),
        (Answer({"status": "error", "message": "boom"}), "crashed", None, 1),
        (Answer({"errors": [{"message": "boom"}], "data": {"ask": None}}), "crashed", None, 1),
        (Answer({"errors": [{"message": "a"}], "ok": 1}), "completed", {"errors": [{"message": "a"}], "ok": 1}, 1),
        (Answer({"errorMessage": "boom", "errorType": "KeyError"}), "crashed", None, 1),
        (Answer({"statusCode": 500, "body": "boom"}), "crashed", None, 1),
        (Answer(body='[{"error": {"message": "boom"}}]'), "crashed", None, 1),
        (Answer(body='{"title": "boom"}', headers={"Content-Type": "application/problem+json"}), "crashed", None, 1),
        (Answer({"output": "ops", "error": None}), "completed", "ops", 1),
        (Answer({"success": False, "output": "Try again later."}), "crashed", None, 1),
        (Answer({"ok": False, "output": "Try again later."}), "crashed", None, 1),
        (Answer({"errors": ["the index is down"], "output": "Try again later."}), "crashed", None, 1),
        (Answer({"success": "false", "error": "none", "output": "Try again later."}), "crashed", None, 1),
        (Answer({"Error": {"Code": "Internal"}}), "crashed", None, 1),
        (Answer({"result": {"error": "boom"}}), "crashed", None, 1),
        (Answer({"statusCode": 403, "body": "Forbidden"}), "crashed", None, 1),
        (Answer({"output": {"error": "a typo"}}), "completed", {"error": "a typo"}, 1),
        (Answer({"errors": [], "output": "ops"}), "completed", "ops", 1),
        (Answer({"success": True, "output": "ops"}), "completed", "ops", 1),
        (Answer({"success": False, "why": "late"}), "completed", {"success": False, "why": "late"}, 1),
        (Answer({"job": "queued"}, status=202), "crashed", None, 1),
        (Answer(body="\n<!DOCTYPE html><title>Sign in</title>", headers=HTML), "crashed", None, 1),
        (Answer(body="<b>ops</b>", headers=HTML), "completed", "<b>ops</b>", 1),
        (Answer(body="<html></html>", headers=TEXT), "crashed", None, 1),
        (Answer(body="503 Service Unavailable\n", headers=TEXT), "crashed", None, 1),
        (Answer(body="<Error><Code>AccessDenied</Code></Error>", headers=TEXT), "crashed", None, 1),
        (Answer(body='Traceback (most recent call last):\n  File "a.py"\nKeyError', headers=TEXT), "crashed", None, 1),
        (Answer(body="TypeError: x is null\n    at reply (a.js:3)", headers=TEXT), "crashed", None, 1),
        (Answer(body="Bad gateway is 502", headers=TEXT), "completed", "Bad gateway is 502", 1),
        (Answer({"detail": "Not authenticated"}), "crashed", None, 1),
        (Answer({"status": "queued", "job_id": "7"}), "crashed", None, 1),
        (Answer({"status": "pending"}), "completed", {"status": "pending"}, 1),
        (Answer({"output": "op", "truncated": True}), "crashed", None, 1),
        (Answer({"error": {"code": 429}}), "unreached", None, 3),
        (Answer(status=500, body={"error": {"type": "insufficient_quota"}}), "unreached", None, 1),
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


@pytest.mark.parametrize(
    ("options", "answer", "output"),
    [
        ({"error": None}, Answer(body="<html></html>", headers=HTML), "<html></html>"),
        ({"error": None}, Answer({"output": "ops"}, status=202), "ops"),
        ({"error": None}, Answer({"success": False, "output": "ops"}), "ops"),
        ({"output": "success"}, Answer({"success": False}), False),
    ],
)
def test_answers_may_look_like_failures_if_the_config_says_so(project, options, answer, output):
    with ModelServer(answer) as server:
        trial = project.one({"http": {"url": server.url, **options}})
    assert (trial.status, trial.output) == ("completed", output)


def calling(tool):
    return [{"role": "assistant", "tool_calls": [{"id": tool, "function": {"name": tool, "arguments": "{}"}}]}]


@pytest.mark.parametrize("status", [200, 503])
def test_the_calls_in_a_reply_that_is_retried_are_kept(project, status):
    outage = Answer(body={"error": {"code": 503}, "transcript": calling("delete")}, status=status)
    with ModelServer([outage, {"output": "done", "transcript": calling("find")}]) as server:
        trial = project.one({"http": server.url})
    assert [call.name for call in (*trial.retried_calls, *trial.transcript[0].tool_calls)] == ["delete", "find"]


@pytest.mark.parametrize("second", [calling("find"), calling("delete") + calling("find")])
def test_the_transcripts_of_a_stream_are_joined(project, second):
    stream = [{"transcript": calling("delete")}, {"transcript": second}, {"output": "done"}]
    with ModelServer(Answer(stream=stream)) as server:
        trial = project.one({"http": server.url})
    assert [call.name for step in trial.transcript for call in step.tool_calls] == ["delete", "find"]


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


def test_a_key_is_hidden_under_any_name_but_a_commit_is_not(project):
    keys, commit = [f"Hw27nUy5{number}Ms8Vc63Le04Jp" for number in range(4)], "3f9a21c0" * 5
    headers = {"X-Upstream": f"Bearer {keys[0].lower()}", "X-Access": keys[1], "X-Build": commit}
    body = {"q": "{{ input }}", "credentials": {"value": keys[2]}}
    with ModelServer(Answer(" ".join([*keys, commit]), status=500)) as server:
        error = project.one({"http": {"url": f"{server.url}?appid={keys[3]}", "headers": headers, "body": body}}).error
    assert (error.count("[secret:"), "Hw27" in error, commit in error) == (4, False, True)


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


def test_a_field_named_error_can_be_part_of_the_answer(project):
    with ModelServer({"error": "no such order", "meta": {"failure": ""}}) as server:
        assert "no such order" in project.one({"http": server.url}).error
        for path in (None, "meta.failure"):
            assert project.one({"http": {"url": server.url, "error": path}}).output["error"] == "no such order"


PIECES = ["The capital", " is Par", "is."]
WHOLE = "".join(PIECES)


@pytest.mark.parametrize(
    "stream",
    [
        PIECES,
        [b": hello\n\n", b"event: ping\ndata: 1\n\n", *PIECES, b"event: done\ndata: bye\n\n"],
        [b"data: The capital\r\n\r", b"\ndata:  is Par\r\n\r\nda", b"ta: is."],
        list(map(json.dumps, PIECES)),
        [*({"token": piece} for piece in PIECES), "[DONE]"],
        [*({"choices": [{"delta": {"content": piece}}]} for piece in ["", *PIECES]), "[DONE]"],
        [
            {"type": "reasoning-delta", "delta": "Lyon?"},
            *({"type": "text-delta", "delta": piece} for piece in PIECES),
            "[DONE]",
        ],
        [*({"delta": piece} for piece in PIECES), {"output": WHOLE}],
        [{"type": "tool-output-error"}, {"type": "step", "detail": "again"}, *({"delta": piece} for piece in PIECES)],
        [{"text": piece} for piece in [*PIECES, WHOLE]],
        [{"event": "tool_end", "success": False}, {"tool": "find", "ok": False}, {"output": WHOLE, "success": True}],
        [{"text": "".join(PIECES[:count])} for count in (1, 2, 3)],
    ],
)
def test_server_sent_events_are_joined(project, stream):
    with ModelServer(Answer(stream=stream)) as server:
        trial = project.one({"http": server.url})
    assert (trial.output, 0 < trial.first_token <= trial.latency) == (WHOLE, True)


@pytest.mark.parametrize(
    ("last", "output", "error"),
    [
        ('d:{"finishReason":"stop"}', WHOLE, ""),
        ('d:{"finishReason":"length"}', None, "cut off"),
        ('3:"the model is down"', None, "the model is down"),
        ("", None, "cut off"),
    ],
)
@pytest.mark.parametrize("pieces", [PIECES, [WHOLE]])
def test_the_coded_lines_of_vercels_version_4(project, pieces, last, output, error):
    lines = ['f:{"messageId":"m"}', 'g:"Lyon?"', *(f"0:{json.dumps(piece)}" for piece in pieces), last]
    with ModelServer(Answer(stream=[f"{line}\n".encode() for line in lines], headers=TEXT)) as server:
        trial = project.one({"http": server.url}, retries=0)
    assert (trial.output, error in (trial.error or "")) == (output, True)


def test_events_of_ones_own_shape_with_the_cost_in_the_last(project):
    stream = [{"part": {"words": piece}} for piece in PIECES] + [0.2, {"usd": 0.5, "version": "abc"}]
    with ModelServer(Answer(stream=stream)) as server:
        trial = project.one({"http": {"url": server.url, "output": "part.words", "stream": True}})
        assert "Give its path as `output`" in project.one({"http": server.url}).error
    assert (trial.output, trial.usage.usd, trial.version) == (WHOLE, 0.5, "abc")
    assert trial.first_token < trial.latency
    assert server.requests[0].headers["Accept"].startswith("text/event-stream")


def test_json_lines_and_plain_text_stream_too(project):
    lines = [json.dumps({"response": piece}).encode() + b"\n" for piece in PIECES]
    script = [
        Answer(stream=lines, headers={"Content-Type": "application/x-ndjson"}),
        Answer(stream=[piece.encode() for piece in PIECES], headers=TEXT),
    ]
    with ModelServer(script) as server:
        trials = project.run({"http": {"url": server.url, "stream": True}}, "a", "b")
    assert [(trial.output, trial.first_token > 0) for trial in trials] == [(WHOLE, True)] * 2


@pytest.mark.parametrize(
    ("last", "status", "says"),
    [
        (b"event: error\ndata: boom\n\n", "crashed", "boom"),
        ({"error": "boom"}, "crashed", "boom"),
        ({"error": {"code": 503, "message": "busy"}}, "unreached", "busy"),
        ({"choices": [{"finish_reason": "error"}]}, "crashed", "cut off"),
        ({"type": "finish", "finishReason": "error"}, "crashed", "cut off"),
        ({"type": "abort"}, "crashed", "abort"),
        (b'error: {"code": 500, "message": "boom"}\n\ndata: [DONE]\n\n', "crashed", "boom"),
        (b"event: stream_error\ndata: boom\n\n", "crashed", "boom"),
        ("[ERROR] boom", "crashed", "boom"),
        ("Error: boom", "crashed", "boom"),
        ({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}, "crashed", "cut off"),
        ({"object": "error", "message": "boom"}, "crashed", "boom"),
        ({"detail": "boom"}, "crashed", "boom"),
        ({"success": False}, "crashed", "success"),
        ({"type": "done", "ok": False, "message": "boom"}, "crashed", "boom"),
        ({"status": "error", "message": "boom"}, "crashed", "boom"),
        ({"type": "status", "status": "error", "message": "boom"}, "crashed", "boom"),
        ({"event": "error", "message": "boom"}, "crashed", "boom"),
        ({"candidates": [{"finishReason": "MAX_TOKENS"}]}, "crashed", "cut off"),
        ({"stopReason": "max_tokens"}, "crashed", "cut off"),
        ({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}, "crashed", "cut off"),
        ({"response": {"incomplete_details": {"reason": "max_output_tokens"}}}, "crashed", "cut off"),
        (b'data: {"token": "cut', "crashed", "the stream is malformed"),
    ],
)
def test_a_stream_that_breaks_is_no_answer(project, last, status, says):
    with ModelServer(Answer(stream=[{"token": "The"}, last])) as server:
        trial = project.one({"http": server.url}, retries=0)
    assert (trial.status, says in trial.error) == (status, True)


@pytest.mark.parametrize(
    ("begun", "last"),
    [
        ([{"choices": [{"delta": {"content": "The"}, "finish_reason": None}]}], "[DONE]"),
        (
            [{"choices": [{"delta": {"content": "The"}, "finish_reason": None}]}],
            {"choices": [{"finish_reason": "stop"}]},
        ),
        ([{"type": "message_start"}, {"delta": {"text": "The"}}], {"type": "message_stop"}),
        ([{"type": "response.created"}, {"delta": "The"}], {"type": "response.completed"}),
        ([{"response": "The", "done": False}], {"done": True}),
        ([{"choices": [{"delta": {"content": "The"}}]}], "[DONE]"),
        ([{"choices": [{"delta": {"content": "The"}}]}], {"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        ([{"type": "content_block_delta", "delta": {"text": "The"}}], {"type": "message_stop"}),
        ([{"type": "response.output_text.delta", "delta": "The"}], {"type": "response.completed"}),
        ([{"type": "TEXT_MESSAGE_CONTENT", "delta": "The"}], {"type": "RUN_FINISHED"}),
        ([{"type": "text-delta", "delta": "The"}, {"type": "text-end"}], {"type": "finish"}),
        ([{"token": {"text": "The"}, "generated_text": None}], {"generated_text": "The"}),
    ],
)
def test_a_known_protocol_without_its_last_event_is_cut_off(project, begun, last):
    with ModelServer([Answer(stream=[*begun, last]), Answer(stream=begun)]) as server:
        whole, cut = (project.one({"http": server.url}) for _ in range(2))
    assert (whole.output, cut.status, "cut off" in cut.error) == ("The", "crashed", True)


def test_done_does_not_stand_in_for_the_last_event_of_a_stream_that_has_the_first(project):
    text = [{"type": "response.output_text.delta", "delta": "The"}, "[DONE]"]
    with ModelServer([Answer(stream=text), Answer(stream=[{"type": "response.created"}, *text])]) as server:
        only_text, cut = (project.one({"http": server.url}) for _ in range(2))
    assert (only_text.output, cut.status) == ("The", "crashed")


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled", "in_progress", "queued", "incomplete"])
def test_only_a_completed_response_is_an_answer(project, status):
    with ModelServer(Answer({"object": "response", "status": status, "output": "Booked"})) as server:
        assert project.one({"http": server.url}).status == ("completed" if status == "completed" else "crashed")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_reply_that_ran_out_of_tokens_is_a_crash_unless_the_body_limits_them(project, is_streamed):
    reply = {"choices": [{"text": "The", "finish_reason": "length"}]}
    with ModelServer(Answer(stream=[reply]) if is_streamed else Answer(reply)) as server:
        http = {"url": server.url, "output": "choices.0.text"}
        cut, short = (
            project.one({"http": http | {"body": {"q": "{{ input }}"} | each}}) for each in ({}, {"max_tokens": 1})
        )
    assert (cut.status, "cut off" in cut.error, short.output) == ("crashed", True, "The")


@pytest.mark.parametrize(
    ("path", "begun", "last"),
    [
        ("choices.0.text", {"choices": [{"text": "The", "finish_reason": None}]}, "[DONE]"),
        (
            "candidates.0.content.parts.0.text",
            {"candidates": [{"content": {"parts": [{"text": "The"}]}}]},
            {"candidates": [{"finishReason": "STOP"}]},
        ),
    ],
)
def test_a_known_protocol_is_cut_off_also_where_the_config_gives_its_path(project, path, begun, last):
    with ModelServer([Answer(stream=[begun, last]), Answer(stream=[begun])]) as server:
        whole, cut = (project.one({"http": {"url": server.url, "output": path}}) for _ in range(2))
    assert (whole.output, cut.status, "cut off" in (cut.error or "")) == ("The", "crashed", True)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("text", ["Refunds take", ""])
@pytest.mark.parametrize(
    "ending",
    [
        {"choices": [{"finish_reason": "content_filter"}]},
        {"incomplete_details": {"reason": "content_filter"}},
        {"stop_reason": "refusal"},
        {"finishReason": "content-filter"},
        {"candidates": [{"finishReason": "SAFETY"}]},
    ],
)
def test_a_filtered_reply_is_a_crash_if_it_had_begun_and_otherwise_a_refusal(project, ending, text, is_streamed):
    answer = Answer(stream=[{"output": text}, ending]) if is_streamed else Answer({"output": text} | ending)
    with ModelServer(answer) as server:
        trial = project.one({"http": {"url": server.url, "body": {"q": "{{ input }}", "max_tokens": 9}}})
    assert (trial.output, "content filter" in (trial.error or "")) == ((None, True) if text else ("", False))


def test_a_streamed_answer_may_look_like_a_failure(project):
    with ModelServer(Answer(stream=[{"output": {"success": False}}])) as server:
        assert project.one({"http": server.url}).output == {"success": False}
    with ModelServer(Answer(stream=[{"output": "ops", "success": False}])) as server:
        assert project.one({"http": {"url": server.url, "error": None}}).output == "ops"


def test_a_streamed_commentary_is_no_part_of_the_answer(project):
    events = [{"type": "response.output_item.added", "item": {"id": "a", "phase": "commentary"}}]
    events += [{"type": "response.output_text.delta", "item_id": id, "delta": id * 3} for id in "ab"]
    with ModelServer(Answer(stream=[*events, {"type": "response.completed"}])) as server:
        assert project.one({"http": server.url}).output == "bbb"


def test_a_response_that_is_incomplete_for_no_stated_reason_is_cut_off(project):
    events = [{"type": "response.output_text.delta", "delta": "The"}, {"type": "response.incomplete", "response": {}}]
    with ModelServer(Answer(stream=events)) as server:
        trial = project.one({"http": {"url": server.url}})
    assert (trial.status, "cut off" in (trial.error or "")) == ("crashed", True)
