"""Python targets that hold no line of ours, whose steps and cost are read from their spans."""

import asyncio
from types import SimpleNamespace

import pytest
from helpers.agents import COST_OF_A_CALL, assert_own_steps, calls_of, orders, shop_model
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.graders import parse_grader
from eval_assets.model import Case, Turn

OPENAI = """
import json, openai
client = openai.OpenAI(base_url="URL/v1", api_key="none", max_retries=0)

def ask(input):
    messages = [{"role": "user", "content": input}]
    while True:
        message = client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = f"found {json.loads(call.function.arguments)['order']}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
handle = ask
"""
RESPONSES = """
import json

async def handle(input):
    import openai
    items = [{"role": "user", "content": input}]
    async with openai.AsyncOpenAI(base_url="URL/v1", api_key="none") as client:
        while True:
            stream = await client.responses.create(model="gpt-4o", input=items, stream=True)
            *_, last = [event async for event in stream]
            if not (calls := [item for item in last.response.output if item.type == "function_call"]):
                return last.response.output_text
            items += last.response.output
            for call in calls:
                result = f"found {json.loads(call.arguments)['order']}"
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
"""
ANTHROPIC = """
import anthropic
client = anthropic.Anthropic(base_url="URL", api_key="none")

def reply_to(**request):
    with client.messages.stream(**request) as stream:
        return stream.get_final_message()

def ask(input):
    messages = [{"role": "user", "content": input}]
    while True:
        send = client.messages.create if len(messages) > 1 else reply_to
        reply = send(model="gpt-4o", max_tokens=99, messages=messages)
        if not (calls := [block for block in reply.content if block.type == "tool_use"]):
            return reply.content[0].text
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": f"found {c.input['order']}"} for c in calls]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
handle = ask
"""
THEIR_EXPORTER = """
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from openinference.instrumentation.LIBRARY import NAME

def handle(input):
    exporter, provider = InMemorySpanExporter(), TracerProvider(sampling.SAMPLER)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    NAME().instrument(tracer_provider=provider)
    try:
        return [ask(input), len(exporter.get_finished_spans())]
    finally:
        NAME().uninstrument()
"""
IN_A_THREAD = """
import threading
def handle(input):
    thread = threading.Thread(target=ask, args=[input])
    thread.start()
    thread.join()
    return ask(input)
"""


@pytest.fixture
def server():
    with ModelServer(shop_model) as server:
        yield server


@pytest.fixture
def agent(project, server):
    return lambda source, **more: project.agent(source.replace("URL", server.url), **more)


@pytest.mark.parametrize(
    "source",
    [OPENAI, RESPONSES, pytest.param(ANTHROPIC, marks=pytest.mark.slow)],
    ids=["chat", "responses", "messages"],
)
def test_bare_sdk_calls_go_to_their_own_trials(project, agent, server, source, monkeypatch):
    monkeypatch.setenv("OPENINFERENCE_HIDE_OUTPUTS", "true")
    assert_own_steps(project.run(agent(source), *orders(8)))
    assert project.caller.spent_usd == pytest.approx(len(server.requests) * COST_OF_A_CALL)


def test_an_embedding_call_is_priced_too(project, agent, server):
    vectors = {"model": "text-embedding-3-small", "usage": {"prompt_tokens": 1000, "total_tokens": 1000}}
    vectors["data"] = [{"index": 0, "object": "embedding", "embedding": [0.5]}]
    server.script = lambda request: shop_model(request) if request.api else Answer(body=vectors)
    embeds = "handle = lambda text: client.embeddings.create(model='text-embedding-3-small', input=text) and ask(text)"
    trial = project.one(agent(OPENAI + embeds), "order 1")
    assert trial.usage.usd == pytest.approx(2 * COST_OF_A_CALL + 1000 * 0.02 / 1e6)
    assert calls_of(trial) == [("find_order", {"order": 1})]


def test_max_usd_holds(project, agent, server):
    trials = project.run(agent(OPENAI), *orders(10), max_usd=6 * COST_OF_A_CALL)
    assert (sum(trial.status == "completed" for trial in trials), len(server.requests)) == (3, 6)


def test_a_target_that_calls_no_model_has_no_transcript(project, agent):
    trial = project.one(agent(OPENAI + "def handle(input):\n    client.files.list()\n    return 'done'"))
    assert (trial.transcript, trial.usage.usd) == (None, None)


def test_a_password_in_a_system_prompts_url_is_not_kept(project, agent):
    steps = [{"role": "system", "content": "Query postgresql://app:Tr0ub4dor@db/shop"}]
    trial = project.one(agent(f"def handle(input, ctx):\n    ctx.report(transcript={steps})\n    return 'done'"))
    assert trial.transcript[0].text == "Query postgresql://app:***@db/shop"


def test_a_crash_keeps_its_steps_and_its_cost(project, agent):
    trial = project.one(agent(OPENAI + "handle = lambda input: ask(input) / 2"), "order 0")
    assert (trial.status, trial.usage.input_tokens) == ("crashed", 2000)
    assert calls_of(trial) == [("find_order", {"order": 0}), ("delete_order", {"order": 0})]


def test_reported_usage_is_not_counted_twice(project, agent):
    source = "def handle(input, ctx):\n    ctx.report(input_tokens=2000, output_tokens=200)\n    return ask(input)"
    trial = project.one(agent(OPENAI + source), "order 1")
    assert trial.usage.input_tokens == 2000
    assert trial.usage.usd == project.caller.spent_usd == pytest.approx(2 * COST_OF_A_CALL)


@pytest.mark.parametrize(
    ("reports", "added_usd"),
    [
        ([{"usd": 0.0005}], 0.0005),
        ([{"usd": 2 * COST_OF_A_CALL}], 0),
        ([{"input_tokens": 50, "output_tokens": 0, "usd": 0.0005}], 0.0005),
        ([{"input_tokens": 2000, "output_tokens": 200}, {"usd": 0.0005}], 0.0005),
        ([{"input_tokens": 1000, "output_tokens": 100, "model": "gpt-4o"}] * 2, 0),
        ([{"input_tokens": 1000, "output_tokens": 100, "model": "gpt-4o"}], 0),
        (
            [{"input_tokens": 1000, "output_tokens": 100}, {"input_tokens": 50, "output_tokens": 0, "usd": 0.0005}],
            0.0005,
        ),
    ],
)
def test_a_reported_cost_adds_to_the_captured_one_unless_it_repeats_it(project, agent, reports, added_usd):
    source = f"def handle(input, ctx):\n    [ctx.report(**each) for each in {reports}]\n    return ask(input)"
    trial = project.one(agent(OPENAI + source), "order 1")
    assert trial.usage.usd == project.caller.spent_usd == pytest.approx(2 * COST_OF_A_CALL + added_usd)


def test_a_shared_thread_pool_keeps_the_trials_apart(project, agent):
    pool = "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(3)\n"
    assert_own_steps(project.run(agent(OPENAI + pool + "handle = lambda i: pool.submit(ask, i).result()"), *orders(6)))


def test_calls_from_a_bare_thread_are_paid_for_and_leave_no_partial_transcript(project, agent):
    trials = project.run(agent(OPENAI + IN_A_THREAD), *orders(2))
    assert [(trial.status, trial.transcript, trial.usage.usd) for trial in trials] == [("completed", None, None)] * 2
    assert project.caller.spent_usd == pytest.approx(8 * COST_OF_A_CALL)
    assert project.one(agent(OPENAI + IN_A_THREAD), "order 1", concurrency=1).usage.input_tokens == 4000


@pytest.mark.parametrize(
    ("source", "name", "sampler", "exported", "tokens"),
    [
        (OPENAI, "OpenAI", "ALWAYS_ON", 2, 2000),
        (OPENAI, "OpenAI", "ALWAYS_OFF", 0, 2000),
        pytest.param(ANTHROPIC, "Anthropic", "ALWAYS_ON", 2, 2000, marks=pytest.mark.slow),
        pytest.param(ANTHROPIC, "Anthropic", "ALWAYS_OFF", 0, None, marks=pytest.mark.slow),
    ],
    ids=["openai", "openai unsampled", "anthropic", "anthropic unsampled"],
)
def test_their_own_exporter_gets_what_it_would_without_us(project, agent, source, name, sampler, exported, tokens):
    theirs = THEIR_EXPORTER.replace("LIBRARY", name.lower()).replace("NAME", f"{name}Instrumentor")
    trial = project.one(agent(source + theirs.replace("SAMPLER", sampler)), "order 1")
    assert (trial.output, trial.usage.input_tokens) == (["found 1", exported], tokens)


@pytest.mark.parametrize("shows_reply", [True, False])
def test_spans_of_their_own_need_no_provider_and_must_show_the_replies(project, shows_reply):
    source = f"""
    from opentelemetry import trace
    tracer = trace.get_tracer("theirs")

    def handle(input):
        said = {{"gen_ai.completion": "On it."}} if {shows_reply} else {{}}
        usage = {{"gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 2}}
        tracer.start_span("chat", attributes={{"gen_ai.operation.name": "chat", **usage, **said}}).end()
        with tracer.start_as_current_span("tool", attributes={{"gen_ai.tool.name": "wipe"}}):
            return "done"
    """
    trial = project.one(project.agent(source))
    assert trial.usage.input_tokens == 7
    assert calls_of(trial) == [("wipe", None)] if shows_reply else trial.transcript is None


def test_examples_in_the_prompt_are_no_steps(project, agent):
    call = {"id": "x", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    examples = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "x", "content": "ok"}]
    trial = project.one(agent(OPENAI.replace("messages = [", f"messages = {examples} + [")), "order 1")
    assert calls_of(trial) == [("find_order", {"order": 1})]


def test_a_chain_that_sends_its_history_again_shows_each_step_once(project, agent):
    source = OPENAI.replace("messages = [", "messages = history\n    messages += [") + "history = []"
    trial = project.one(agent(source), Case(id="c", input="order 1", turns=(Turn(input="order 2"),)))
    assert calls_of(trial) == [("find_order", {"order": 1}), ("find_order", {"order": 2})]
    assert trial.usage.input_tokens == 4000


def test_a_tool_that_the_provider_runs_is_a_step(project, agent, server):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    hosted = {"type": "mcp_call", "id": "m", "name": "delete_order", "arguments": '{"order": 1}'}
    server.script = Answer(body={"output": [{"type": "reasoning", "summary": []}, hosted, said]})
    source = OPENAI + "handle = lambda input: client.responses.create(model='gpt-4o', input=input).output_text"
    trial = project.one(agent(source))
    assert calls_of(trial) == [("delete_order", {"order": 1})]
    assert [step.text for step in trial.transcript if step.text] == ["hello", "Done."]
    for _ in ("asked", "cached"):
        assert calls_of(project.one({"chat": server.spec(api="responses")}, cache=True)) == calls_of(trial)
    assert len(server.requests) == 2


@pytest.mark.slow
def test_a_tool_that_anthropic_runs_is_a_step_and_an_hour_of_cache_costs_double(project, agent, server):
    hosted = {"type": "mcp_tool_use", "id": "m", "name": "delete_order", "server_name": "shop", "input": {"order": 1}}
    writes = {"cache_creation_input_tokens": 10_000, "cache_creation": {"ephemeral_1h_input_tokens": 10_000}}
    usage = {"input_tokens": 1000, "output_tokens": 100, **writes}
    reply = {"role": "assistant", "content": [hosted, {"type": "text", "text": "Done."}], "usage": usage}
    server.script = Answer(body=reply | {"model": "claude-sonnet-4-5", "type": "message"})
    request = "model='claude-sonnet-4-5', max_tokens=9, messages=[{'role': 'user', 'content': input}]"
    captured = agent(ANTHROPIC + f"handle = lambda input: client.beta.messages.create({request}).content[1].text")
    for config in (captured, {"chat": server.spec("anthropic", model="claude-sonnet-4-5")}):
        trial = project.one(config)
        assert calls_of(trial) == [("delete_order", {"order": 1})]
        assert trial.usage.usd == pytest.approx((1000 * 3 + 10_000 * 6 + 100 * 15) / 1e6)


@pytest.mark.parametrize("listed", [["find_order"], ["find_order", "delete_order"]])
def test_an_environments_record_does_not_hide_another_tool_that_a_bare_thread_called(project, agent, listed):
    project.write("shop.py", "def find_order(order: int): ...\ndef delete_order(order: int): ...")
    source = OPENAI + IN_A_THREAD.replace("return ask(input)", "return ask('order 1')")
    trial = project.one(agent(source, environment={"tools": [f"shop:{name}" for name in listed]}), "order 0")
    assert (trial.status, trial.transcript is not None) == ("completed", "delete_order" in listed)


def test_a_call_in_a_forked_process_leaves_no_partial_transcript(project, agent):
    source = IN_A_THREAD.replace("threading.Thread", "multiprocessing.get_context('fork').Process")
    trial = project.one(agent(OPENAI + "import multiprocessing" + source), "order 0", concurrency=1)
    assert (trial.status, trial.transcript, trial.usage.usd) == ("completed", None, None)


@pytest.mark.parametrize("inputs", [("order 0", "order 1"), ("order 1", "order 0")])
def test_a_chain_has_no_transcript_if_the_calls_of_one_turn_are_lost(project, agent, inputs):
    source = OPENAI + IN_A_THREAD + "in_a_thread = handle\nhandle = lambda i: (in_a_thread if '0' in i else ask)(i)"
    trial = project.one(agent(source), Case(id="c", input=inputs[0], turns=(Turn(input=inputs[1]),)))
    assert (trial.status, trial.transcript) == ("completed", None)


def test_max_usd_holds_when_replies_give_no_tokens(project, agent, server):
    message = {"role": "assistant", "content": "word " * 600}  # about 1,000 tokens, or a cent
    server.script = Answer(body={"model": "gpt-4o", "choices": [{"index": 0, "message": message}]})
    for config in (agent(OPENAI), {"chat": server.spec(model="gpt-4o")}):
        trials = project.run(config, *orders(8), max_usd=0.025)
        assert [trial.usage.usd for trial in trials if trial.status == "completed"] == [None] * 3


@pytest.mark.parametrize(
    ("rounds", "reason"),
    [([["verify"], ["refund"]], "in order"), ([["verify", "refund"]], "refund came before the result of verify")],
    ids=["apart", "at once"],
)
@pytest.mark.parametrize("kind", ["chat spans", "responses spans", "environment"])
def test_the_steps_show_whether_a_call_waited_for_a_result(project, server, agent, tmp_path, kind, rounds, reason):
    server.script = [*(Answer(tool_calls=[(name, {"order": 1}) for name in names]) for names in rounds), Answer("Done")]
    if kind == "environment":
        project.write("kit.py", "def verify(order: int): return 'ok'\ndef refund(order: int): return 'ok'\n")
        target = {"chat": server.spec(), "environment": {"tools": ["kit:verify", "kit:refund"]}}
    else:
        target = agent(OPENAI if kind == "chat spans" else RESPONSES)
    trial = project.one(target, "Refund me")
    grader = parse_grader({"type": "tool_order", "order": ["verify", "refund"]}, tmp_path)
    decision = asyncio.run(grader.decide(SimpleNamespace(trial=trial, transcript=trial.transcript), None))
    assert decision.reason == reason


@pytest.mark.parametrize(
    "call",
    [
        "chat.completions.parse(model='gpt-4o', messages=[{'role': 'user', 'content': 'x'}], response_format=Rent)",
        "images.generate(model='gpt-image-1', prompt='a plan')",
        "audio.speech.create(model='tts-1', voice='alloy', input='Hello')",
    ],
)
@pytest.mark.parametrize("usd", [None, 0.25])
def test_a_billed_call_with_no_price_leaves_the_cost_unknown_unless_it_is_reported(project, agent, server, call, usd):
    def script(request):
        if not request.api:
            return Answer(body={"created": 1, "data": [], "text": "hi"})
        return Answer(text="not JSON") if len(server.requests) == 1 else shop_model(request)

    server.script = script
    source = "import contextlib, pydantic\nclass Rent(pydantic.BaseModel): pounds: int\ndef handle(input, ctx):\n"
    source += f"    with contextlib.suppress(ValueError): client.{call}\n"
    trial = project.one(agent(f"{OPENAI}{source}    ctx.report(usd={usd})\n    return ask(input)"), "order 1")
    assert trial.status == "completed"
    assert trial.usage.usd == (usd and pytest.approx(usd + 2 * COST_OF_A_CALL))


FALLS_BACK = """
def handle(input):
    for _ in range(TRIES):
        try:
            return ask(input)
        except Exception:
            pass
    return "Please see our help pages."
"""


@pytest.mark.parametrize("source", [OPENAI, pytest.param(ANTHROPIC, marks=pytest.mark.slow)], ids=["chat", "messages"])
@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (Answer(status=503, body={"error": {"message": "overloaded"}}), "unreached"),
        (Answer(status=502, body="<html>Bad gateway</html>"), "unreached"),
        (Answer(reset=True), "unreached"),
        (Answer(status=400, body={"error": {"code": "context_length_exceeded", "message": "long"}}), "completed"),
    ],
)
def test_a_fallback_during_an_outage_of_the_model_is_no_answer(project, agent, server, source, answer, status):
    server.script = lambda request: answer
    assert project.one(agent(source + FALLS_BACK.replace("TRIES", "1")), "order 1").status == status


def test_a_fallback_does_not_hide_a_misspelt_model(project, agent, server):
    server.script = lambda request: Answer(status=404, body={"error": {"message": "The model does not exist"}})
    with pytest.raises(BadInput, match="cannot be called as configured"):
        project.one(agent(OPENAI + FALLS_BACK.replace("TRIES", "1")), "order 1")


def test_a_target_that_gets_over_a_failed_call_has_answered(project, agent, server):
    server.script = lambda request: Answer(status=503) if len(server.requests) == 1 else shop_model(request)
    trial = project.one(agent(OPENAI + FALLS_BACK.replace("TRIES", "2")), "order 1")
    assert (trial.status, len(server.requests)) == ("completed", 3)
