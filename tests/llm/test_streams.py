"""A streamed reply is the same reply, on each protocol. A broken stream is no reply."""

import json
from dataclasses import replace

import pytest
from helpers.asking import ask
from helpers.model_server import Answer, ModelServer
from helpers.model_streams import events_of
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import Unreached
from eval_assets.llm import CallFailed
from eval_assets.llm.apis import APIS
from eval_assets.llm.streams import Body

SAYS_PARIS = {
    "chat": {"choices": [{"message": {"content": "It is Paris"}, "finish_reason": "stop"}]},
    "responses": {
        "status": "completed",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "It is Paris"}]}],
    },
    "messages": {"content": [{"type": "text", "text": "It is Paris"}], "stop_reason": "end_turn"},
}
STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
each_api = pytest.mark.parametrize("api", list(APIS))


def ask_in(api, server, stream=True, **more):
    return ask(server, "anthropic" if api == "messages" else "openai", {"api": api, "stream": stream}, **more)


@each_api
@pytest.mark.parametrize(
    "answer",
    [
        Answer("Café ☕\n\ndata: x", input_tokens=100, cached_tokens=60, output_tokens=7),
        Answer("Adding.", tool_calls=[("add", {"a": 1, "b": "é"}), ("now", {})]),
        Answer("No.", stop="refusal"),
        Answer("The ans", stop="cut_off"),
    ],
)
def test_a_streamed_reply_equals_the_whole_one(api, answer):
    replies = []
    for stream in (False, True):
        with ModelServer(answer) as server:
            replies.append(ask_in(api, server, stream))
    whole, streamed = (replace(each, latency=0, first_token=None, native=None) for each in replies)
    assert (streamed, streamed.text, streamed.stop) == (whole, answer.text, answer.stop)
    assert (replies[0].first_token, replies[1].first_token > 0) == (None, True)


@each_api
def test_the_first_token_is_the_first_that_the_model_wrote(api):
    events = events_of(api, SAYS_PARIS[api])
    first = next(place for place, event in enumerate(events) if "It " in json.dumps(event))
    with ModelServer(Answer(stream=[*events[:first], 0.1, events[first], 0.3, *events[first + 1 :]])) as server:
        reply = ask_in(api, server)
    assert 0.1 <= reply.first_token < reply.latency - 0.05


@each_api
@pytest.mark.parametrize(
    ("ending", "says"),
    [
        ([], "a malformed stream: it ended before the reply was complete"),
        ([b'data: {"cho'], "a malformed stream: event 4 is not JSON"),
        (["7"], "a malformed stream"),
        ([{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}], "Overloaded"),
        ([b"event: error\ndata: upstream gone\n\n"], "upstream gone"),
    ],
)
def test_a_broken_stream_is_tried_again_and_never_graded(api, ending, says):
    broken = Answer(stream=[*events_of(api, SAYS_PARIS[api])[:3], *ending])
    with ModelServer([broken, "Lyon", broken]) as server:
        assert ask_in(api, server).text == "Lyon"
        with pytest.raises(Unreached, match=says):
            ask_in(api, server, caller={"retries": 1})


def test_the_end_mark_completes_a_chat_stream_only_after_a_finish_reason_or_the_usage():
    begun = {"choices": [{"delta": {"content": "It is"}, "finish_reason": None}]}
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    endings = [[STOP], [usage], []]
    with ModelServer([Answer(stream=[begun, *ending, "[DONE]"]) for ending in endings]) as server:
        assert [ask_in("chat", server).text for _ in range(2)] == ["It is", "It is"]
        with pytest.raises(Unreached, match=r"no finish_reason.*`stream: false`"):
            ask_in("chat", server, caller={"retries": 0})


def test_a_plain_connection_is_not_used_again_after_a_stream():
    with ModelServer() as server:
        ask_in("chat", server)
        ask_in("chat", server, stream=False)
    assert [request.headers.get("Connection") == "close" for request in server.requests] == [True, False]


def test_a_stream_that_stalls_times_out():
    with ModelServer(Answer(stream=[{"choices": []}, 60.0])) as server, pytest.raises(CallFailed, match="timed out"):
        ask_in("chat", server, caller={"timeout": 0.2})


def test_a_server_that_refuses_stream_options_is_asked_without():
    def script(request):
        return Answer("Extra field: stream_options", status=422) if "stream_options" in request.body else "ok"

    with ModelServer(script) as server:
        assert ask_in("chat", server).text == "ok"


def test_whole_calls_that_share_one_index_stay_apart():
    calls = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in ("a", "b")]
    with ModelServer(Answer(stream=[*({"choices": [{"delta": {"tool_calls": [c]}}]} for c in calls), STOP])) as server:
        assert [(call.name, call.arguments) for call in ask_in("chat", server).tool_calls] == [("a", {}), ("b", {})]


def test_signed_reasoning_is_put_together_to_be_sent_back():
    details = [{"text": "Let me"}, {"text": " add."}, {"text": "", "signature": "sealed"}]
    deltas = [{"reasoning_details": [each | {"type": "reasoning.text", "index": 0}]} for each in details]
    deltas.append({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "add", "arguments": "{}"}}]})
    with ModelServer(Answer(stream=[*({"choices": [{"delta": each}]} for each in deltas), STOP])) as server:
        reply = ask_in("chat", server)
    (block,) = reply.native["reasoning_details"]
    assert (reply.reasoning, block["text"], block["signature"]) == ("Let me add.", "Let me add.", "sealed")


@given(st.lists(st.text(min_size=1), max_size=5), st.integers(1, 9), st.sampled_from(["\n", "\r\n"]))
def test_events_are_the_same_wherever_the_bytes_are_cut(texts, size, newline):
    sent = [json.dumps(text, ensure_ascii=False) for text in texts]
    for content_type, form in (("text/event-stream", "data: {}" + newline * 2), ("application/x-ndjson", "{}\n")):
        raw = "".join(map(form.format, sent)).encode()
        body = Body([(at, raw[at : at + size]) for at in range(0, len(raw), size)], content_type)
        assert [event.data for event in body.events()] == sent


@pytest.mark.parametrize(("reason", "stop"), [("length", "cut_off"), ("content_filter: RECITATION", "refusal")])
def test_a_last_stop_does_not_undo_an_early_ending(reason, stop):
    ended = {"choices": [{"delta": {"content": "It is"}, "finish_reason": reason}]}
    with ModelServer(Answer(stream=[ended, STOP, "[DONE]"])) as server:
        assert ask_in("chat", server).stop == stop
