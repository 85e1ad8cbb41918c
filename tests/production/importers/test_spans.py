import csv
import json
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from production.importers.logs import MODEL, chat, claude, codex, observation, otlp, rollout, said, span

from eval_assets.production.importers import import_traces

CHAT = {"gen_ai__operation__name": "chat", "gen_ai__request__model": MODEL}
TOOL = {"gen_ai__operation__name": "execute_tool", "gen_ai__tool__name": "lookup"}


def used(input, output, **more):
    return {"gen_ai__usage__input_tokens": input, "gen_ai__usage__output_tokens": output, **more}


def steps(trace):
    return [(each.role, each.text, *(call.name for call in each.tool_calls)) for each in trace.transcript]


ANTHROPIC = {"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 100}
OPENAI = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
CODEX = {"input_tokens": 1000, "cached_input_tokens": 800, "output_tokens": 100, "reasoning_output_tokens": 40}
BUCKETS = {"input": 200, "input_cached_tokens": 800, "output": 60, "output_reasoning_tokens": 40, "total": 1100}
OVERLAPPING = {"input": 1000, "prompt_details.cache_read": 800, "output": 100, "completion_details.reasoning": 40}
NEW = {"gen_ai__usage__cache_read__input_tokens": 800, "gen_ai__usage__reasoning__output_tokens": 40}
OLD = {"prompt_tokens": "1000", "completion_tokens": "100", "cache_read_tokens": "800"}
ONE_CALL = {
    "otel": [otlp(span("01", **CHAT, **used(1000, 100, **NEW)))],
    "otel, old names": [otlp(span("01", **CHAT, **{f"gen_ai__usage__{key}": n for key, n in OLD.items()}))],
    "otel, cache outside": [otlp(span("01", **CHAT, **used(200, 100, **NEW)))],
    "langfuse": [observation("o", provided_model_name=MODEL, usage_details=BUCKETS, total_cost=0)],
    "langfuse, overlapping": [observation("o", model=MODEL, usage_details=OVERLAPPING | {"total": 1100})],
    "claude code": [claude("assistant", "hi", usage=ANTHROPIC)],
    "claude code, counts as text": [claude("assistant", "hi", usage={key: str(n) for key, n in ANTHROPIC.items()})],
    "codex": rollout(said("user", "hi"), codex("event_msg", type="token_count", info={"total_token_usage": CODEX})),
    "openai messages": [chat("hi", "ho", model=MODEL, usage=OPENAI)],
    "anthropic messages": [chat("hi", "ho", model=MODEL, usage=ANTHROPIC)],
}


@pytest.mark.parametrize("format", ONE_CALL)
def test_one_call_costs_the_same_in_every_format(imported, format):
    usage = imported(*ONE_CALL[format]).usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (1000, 800, 100)
    assert usage.usd == pytest.approx(0.00156)


def test_a_reported_cost_is_kept_and_an_unknown_one_is_not_zero(imported):
    assert imported(otlp(span("01", **CHAT, **used(9, 9, gen_ai__usage__cost=0.5)))).usage.usd == 0.5
    assert imported(claude("assistant", "hi", costUSD=0.25)).usage.usd == 0.25
    assert imported(observation("o", model="ours", usage_details={"input": 5}, total_cost=0)).usage.usd is None
    assert imported(otlp(span("01", **CHAT, **used(9, 9)), span("02", **CHAT))).usage.input_tokens is None


def parts(role, *blocks):
    return {"role": role, "parts": list(blocks)}


ASK = parts("user", {"type": "text", "content": "Where is 7?"})
CALL = parts("assistant", {"type": "tool_call", "id": "c", "name": "lookup", "arguments": {"order": 7}})
BACK = parts("tool", {"type": "tool_call_response", "id": "c", "response": "no such order"})
REPLY = parts("assistant", {"type": "reasoning", "content": "hm"}, {"type": "text", "content": "Not found"})


def talk(asked, answered):
    return CHAT | {"gen_ai__input__messages": json.dumps(asked), "gen_ai__output__messages": json.dumps([answered])}


AGENT = [
    span("01", end=6, gen_ai__operation__name="invoke_agent", user__id="u", variant="b", **used(30, 3)),
    span("02", "01", **talk([ASK], CALL), **used(10, 1)),
    span("03", "01", start=2, end=3, status={"code": 2, "message": "no such order"}, **TOOL),
    span("04", "01", start=4, end=5, **talk([ASK, CALL, BACK], REPLY), **used(20, 2)),
]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations([*AGENT, AGENT[1]]), st.integers(0, 5))
def test_spans_come_together_from_any_order_and_any_files(write, tmp_path, spans, cut):
    write("a.jsonl", map(otlp, spans[:cut]))
    write("b.jsonl", map(otlp, spans[cut:]))
    (trace,) = import_traces([tmp_path])
    assert (trace.input, trace.output, trace.error, trace.latency) == ("Where is 7?", "Not found", None, 6)
    assert (trace.usage.input_tokens, trace.user, trace.extra) == (30, "u", {"variant": "b"})
    assert [each[0] for each in steps(trace)] == ["user", "assistant", "tool", "assistant"]
    assert (trace.transcript[2].call_id, trace.transcript[2].is_error) == ("c", True)


def test_without_content_the_steps_are_still_there(imported, skipped):
    other = span("09", trace="cd" * 16, http__method="GET")
    trace = imported(otlp(span("01", **CHAT, **used(5, 1)), span("02", start=2, end=3, **TOOL), other))
    assert (trace.input, trace.output, steps(trace)) == (None, None, [("assistant", "", "lookup"), ("tool", "")])
    assert skipped == {"traces without GenAI spans": 1}


def test_a_model_that_a_tool_asks_is_a_call_of_its_own(imported):
    spans = span("01", **CHAT, **used(100, 1)), span("02", "01", **TOOL), span("03", "02", **CHAT, **used(7, 1))
    assert imported(otlp(*spans)).usage.input_tokens == 107


def test_content_and_exceptions_in_events(imported):
    events = [
        ("gen_ai.user.message", {"content": "Hi"}),
        ("gen_ai.choice", {"message": '{"content": "Ho"}'}),
        ("exception", {"exception.message": "overloaded"}),
    ]
    trace = imported(otlp(span("01", gen_ai__system="openai", events=events, status={"code": "STATUS_CODE_ERROR"})))
    assert (trace.input, trace.output, trace.error) == ("Hi", "Ho", "overloaded")


def test_spans_that_are_each_others_parents(imported):
    assert imported(otlp(span("01", "02", **CHAT), span("02", "01", **CHAT))).latency == 1


ROWS = [
    observation("root", "SPAN", input='{"q": "7"}', output="Shipped", user_id="u", latency=2500),
    observation(
        "g", parent_observation_id="root", usage_details={"input": 5, "output": 2}, cost_details={"total": 0.1}
    ),
]


def score(id, **fields):
    return {"id": id, "trace_id": "t1", "name": "user_feedback", "source": "API", "value": 1, **fields}


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "parquet"])
def test_a_blob_export_in_each_file_type(write, tmp_path, kind):
    path = write(f"observations_v2/day.{kind}", ROWS)
    columns = list({key: None for row in ROWS for key in row})
    if kind == "json":
        path.write_text(json.dumps(ROWS))
    elif kind == "csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows({k: json.dumps(v) if isinstance(v, dict) else v for k, v in row.items()} for row in ROWS)
    elif kind == "parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        types = dict.fromkeys(("usage_details", "cost_details"), pa.map_(pa.string(), pa.float64()))
        pq.write_table(
            pa.table({key: pa.array([row.get(key) for row in ROWS], types.get(key)) for key in columns}), path
        )
    write("scores/day.jsonl", [score("a", data_type="CATEGORICAL", string_value="negative"), score("b", name="tone")])
    (trace,) = import_traces([tmp_path])
    assert (trace.input, trace.output, trace.user, trace.complaint) == ({"q": "7"}, "Shipped", "u", True)
    assert (trace.time, trace.latency) == (datetime(2026, 3, 1, 9, tzinfo=UTC), 2.5)
    assert (trace.usage.input_tokens, trace.usage.usd) == (5, 0.1)


def test_a_judges_score_is_no_feedback_and_a_score_alone_is_no_trace(imported, skipped):
    assert imported(*ROWS, score("a", value=0, source="EVAL"), score("b", trace_id="other")).complaint is None
    assert skipped == {"scores of traces that are not in the export": 1}


def test_a_page_of_the_apis_traces(imported):
    listed = {"id": "t", "timestamp": "2026-03-01T09:00:00Z", "input": "Hi", "output": "Ho", "latency": 1.5}
    listed |= {"totalCost": 0.2, "observations": ["o1"], "scores": ["s1"], "metadata": {"variant": "b"}}
    trace = imported({"data": [listed], "meta": {"page": 1}})
    assert (trace.input, trace.output, trace.latency, trace.usage.usd) == ("Hi", "Ho", 1.5, 0.2)
    assert trace.extra == {"variant": "b"}


@pytest.mark.parametrize(
    ("name", "asked", "answer", "tools"),
    [
        ("autogen", "Say 'Hello World!'", "Hello World!", []),
        ("google-adk", "hi", "Hello Langfuse", ["say_hello"]),
        ("langgraph", "Search the web for 'example' and summarize.", "The search for", ["Web-Search"]),
        ("llamaindex", "What is Langfuse?", "Langfuse is a tool", []),
        ("microsoft", "What's the weather like in Portland?", "The weather in Portland is currently", ["get_weather"]),
        ("openai-agents", "What's the weather in Tokyo?", "The weather in Tokyo is", ["get_weather"]),
        ("pydantic", "programming", "Why do", [f"get_{kind}_suggestion" for kind in ("pun", "dad_joke", "one_liner")]),
    ],
)
def test_real_langfuse_downloads(public_data, name, asked, answer, tools):
    (path,) = (public_data / "langfuse_traces").glob(f"{name}*.json")
    generations = [each for each in json.loads(path.read_text())["observations"] if each["type"] == "GENERATION"]
    (trace,) = import_traces([path])
    assert (trace.input, trace.output[: len(answer)], trace.error) == (asked, answer, None)
    assert trace.usage.input_tokens == sum(each["inputUsage"] for each in generations)
    assert trace.usage.output_tokens == sum(each["outputUsage"] for each in generations)
    assert trace.usage.usd == pytest.approx(sum(each["totalCost"] for each in generations))
    calls = [call for message in trace.transcript for call in message.tool_calls]
    assert [call.name for call in calls] == tools
    assert [each.call_id for each in trace.transcript if each.role == "tool" and each.text] == [c.id for c in calls]


def test_real_tempo_and_jaeger_exports(public_data, skipped):
    jaeger, tempo = import_traces([public_data / "otel_genai"], skipped=skipped)
    assert (jaeger.input, jaeger.usage.input_tokens, jaeger.usage.output_tokens) == (
        "get me all the Helm releases",
        1822,
        43,
    )
    assert jaeger.output.startswith("To help you effectively")
    assert (tempo.input, tempo.usage.input_tokens, tempo.usage.output_tokens) == ("list all helm releases\n", 4648, 129)
    assert tempo.usage.usd == pytest.approx((4648 * 0.4 + 129 * 1.6) / 1e6)
    assert [(role, text[:9], *calls) for role, text, *calls in steps(tempo)[2:]] == [
        ("assistant", "", "helm_list_releases"),
        ("tool", "NAME     "),
        ("assistant", "There are"),
    ]
    assert skipped == {"files of no known format": 2}


@pytest.mark.parametrize("time", ["2026-03-14 09:00:00", "14.03.2026 09:00", "3/14/26 9:00 AM", "46095,375"])
def test_a_langfuse_table_that_a_spreadsheet_saved(tmp_path, time):
    header = "ID;Trace ID;TYPE;Start Time;Level;Input;Total Cost"
    (tmp_path / "a.csv").write_text(f"My export\n\n{header}\no;t;Generation;{time};Error;hi;0,0015\n")
    (trace,) = import_traces([tmp_path])
    assert (trace.time, trace.input) == (datetime(2026, 3, 14, 9, tzinfo=UTC), "hi")
    assert (trace.error, trace.usage.usd) == ("error", 0.0015)
