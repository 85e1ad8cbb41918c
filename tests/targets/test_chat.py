import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.model import Case

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])
CENT = {"input": 1000, "output": 0}
TOOLS = '''
    import time
    def add(env, a: int, b: int = 1):
        """Add two numbers."""
        (env.folder / "sum").write_text(str(a + b))
        return a + b
    async def fail(): raise KeyError("gone")
    def hang(): time.sleep(30)
'''


@pytest.fixture
def tools(project):
    project.write("kit.py", TOOLS)
    return {"folder": True, "tools": ["kit:add", "kit:fail", "kit:hang"]}


def test_prompts_are_filled_in_and_the_input_stays_text(project):
    project.write("system.txt", "You serve {{ tenant }}.\n")
    case = Case(id="a", input={"items": ["é", None], "note": "{{ 7 * 7 }}"}, tenant="acme")
    with ModelServer() as server:
        chat = server.spec(prompt="{{ input.items }} {{ input.note }}", system_file="system.txt")
        trial = project.one({"chat": chat}, case)
    said = ["You serve acme.", '["é", null] {{ 7 * 7 }}']
    assert [message["content"] for message in server.requests[0].body["messages"]] == said
    assert [message.text for message in trial.transcript] == [*said, "ok"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "{{ input.bdy }}"}, "c0.*bdy.*fields body"),
        ({"prompt": "{{ input }} {{ expected }}"}, "'expected' is undefined"),
        ({"prompt": "{{ input.__class__.__mro__ }}"}, "unsafe"),
        ({"prompt": "{{ input "}, "line 1"),
        ({"prompt": "Route {input}"}, "never uses"),
        ({"prompt_file": "missing.txt"}, "missing.txt"),
        ({"schema": {"type": "thing"}}, "schema is not valid at"),
    ],
)
def test_a_bad_prompt_is_refused_before_any_call(project, options, message):
    with ModelServer() as server, pytest.raises(BadInput, match=message):
        project.one({"chat": server.spec(**options)}, {"body": "hi"})
    assert not server.requests


@both
def test_a_list_of_messages_is_sent_as_such(project, provider):
    picture = [{"type": "image_url" if provider == "openai" else "image", "source": "x"}]
    messages = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "b"},
        {"role": "user", "content": picture},
    ]
    with ModelServer() as server:
        project.one({"chat": server.spec(provider, prompt="{{ input }}")}, messages)
    assert server.requests[0].body["messages"] == messages


@pytest.mark.parametrize(
    ("options", "answer", "output"),
    [
        ({"json": True}, Answer('```json\n{"team": "ops"}\n```'), {"team": "ops"}),
        ({"json": True}, Answer('Sure! {"team": "ops"}'), None),
        ({"json": True}, Answer('{"team": NaN}'), None),
        ({"json": True}, Answer('{"team": [-Infinity]}'), None),
        ({"json": True}, Answer('{"team": 1e999}'), None),
        ({"json": True}, Answer("7"), None),
        ({"json": True}, Answer("No.", stop="refusal"), None),
        ({"schema": {"type": "object", "required": ["team"]}}, Answer({"team": 1}), {"team": 1}),
        ({"schema": {"type": "object", "required": ["team"]}}, Answer({}), None),
        ({"schema": {"$ref": "row", "$defs": {"r": {"$id": "row", "required": ["a"]}}}}, Answer({"a": 1}), {"a": 1}),
        ({"schema": {"$ref": "row", "$defs": {"r": {"$id": "row", "required": ["a"]}}}}, Answer({}), None),
        ({}, Answer("No.", stop="refusal"), "No."),
        ({}, Answer("The ans", stop="cut_off"), None),
        ({"max_tokens": 1}, Answer("B", stop="cut_off"), "B"),
    ],
)
def test_replies_and_their_cost(project, options, answer, output):
    with ModelServer(answer) as server:
        trial = project.one({"chat": server.spec(price=CENT, **options)})
    assert (trial.status, trial.output) == ("crashed" if output is None else "completed", output)
    assert trial.usage.usd == trial.spent_usd == 0.01


def test_logprobs_give_the_confidence(project):
    with ModelServer(Answer("yes", logprobs=[0.0])) as server:
        assert project.one({"chat": server.spec(logprobs=True)}).confidence == 1
        with pytest.raises(ValueError, match="no logprobs"):
            project.target({"chat": server.spec("anthropic", logprobs=True)})


def test_a_cached_reply_keeps_its_figures_and_trials_stay_independent(project):
    with ModelServer(lambda request: str(request.number)) as server:
        config = {"chat": server.spec(price=CENT)}
        first = project.run(config, "same", "same", trials=2, cache=True, concurrency=1)
        again = project.run(config, "same", "same", trials=2, cache=True, eval_run_id="next")
        assert project.caller.calls == project.caller.spent_usd == 0
        assert project.one(config, "same", cache=True, fresh=True).output == "4"
    assert len({trial.output for trial in first}) == 4
    for old, new in zip(first, again, strict=True):
        assert (new.output, new.usage, new.latency) == (old.output, old.usage, pytest.approx(old.latency))
        assert (old.cached, new.cached, new.spent_usd) == (False, True, 0)


def test_whatever_changes_the_request_misses_the_cache_and_changes_the_digest(project, tools):
    project.write("prompt.txt", "A {{ input }}")
    with ModelServer() as server, ModelServer() as other:
        chat = server.spec(prompt_file="prompt.txt", options={"a": 1, "b": 2})
        digests = set()

        def hit(config):
            cached = project.one(config, cache=True).cached
            assert cached == (project.target(config).digest() in digests)
            digests.add(project.target(config).digest())
            return cached

        assert not hit({"chat": chat})
        assert hit({"chat": dict(reversed(chat.items())) | {"options": {"b": 2, "a": 1}}})
        assert not hit({"chat": chat | {"temperature": 0.5}})
        assert not hit({"chat": chat | other.spec()})
        assert not hit({"chat": chat, "environment": tools})
        project.write("prompt.txt", "B {{ input }}")
        assert not hit({"chat": chat})


def test_a_new_prompt_costs_one_lookup_and_a_known_one_finds_what_it_has(project, monkeypatch):
    asked, get_many = [], project.cache.get_many
    monkeypatch.setattr(project.cache, "get_many", lambda keys: asked.extend(keys) or get_many(keys))
    with ModelServer() as server:
        config = {"chat": server.spec(prompt="Sort {{ input }}")}
        project.run(config, "a", "b", "c", cache=True)
        assert len(set(asked)) == 1
        assert [trial.cached for trial in project.run(config, "a", "new", "c", cache=True)] == [True, False, True]


def test_a_slow_pattern_in_the_schema_leaves_the_trial_unmeasured(project, monkeypatch):
    monkeypatch.setattr("eval_assets.support.patterns.SECONDS", 0.02)
    schema = {"properties": {"code": {"pattern": "^(a|aa)+$"}}}
    with ModelServer(Answer({"code": "a" * 80 + "!"})) as server:
        trial = project.one({"chat": server.spec(schema=schema)})
    assert (trial.status, "could not be checked" in trial.error) == ("unreached", True)


@both
def test_the_tool_loop(project, tools, provider):
    calls = [("add", {"a": "2", "b": 3}), ("add", {"c": 1}), ("fail", {}), ("invented", {})]
    with ModelServer([Answer(tool_calls=calls), "five"]) as server:
        config = {"chat": server.spec(provider, price=CENT), "environment": tools}
        trial = project.one(config, cache=True)
        replayed = project.one(config, cache=True)
    assert (trial.output, trial.state, trial.usage.usd) == ("five", {"files": {"sum": "5"}}, 0.02)
    assert (replayed.cached, replayed.state) == (True, trial.state)
    results = [message for message in trial.transcript if message.role == "tool"]
    assert [message.is_error for message in results] == [False, True, True, True]
    assert "a: Field required" in results[1].text

    first, second = (request.body for request in server.requests)
    described = first["tools"][0].get("function", first["tools"][0])
    parameters = described["parameters" if provider == "openai" else "input_schema"]
    assert (described["description"], list(parameters["properties"])) == ("Add two numbers.", ["a", "b"])
    sent = second["messages"][2:] if provider == "openai" else second["messages"][2]["content"]
    assert [each.get("tool_call_id") or each["tool_use_id"] for each in sent] == [each.call_id for each in results]
    assert sent[0]["content"] == "5"


def test_the_step_limit_keeps_the_steps(project, tools):
    with ModelServer(Answer(tool_calls=[("add", {"a": 1})])) as server:
        trial = project.one({"chat": server.spec(max_steps=3), "environment": tools})
    assert (trial.status, trial.usage.input_tokens, len(trial.transcript)) == ("crashed", 30, 7)
    assert "3 steps" in trial.error


@pytest.mark.slow
def test_a_hung_tool_times_the_trial_out(project, tools):
    with ModelServer(Answer(tool_calls=[("hang", {})])) as server:
        trial = project.one({"chat": server.spec(), "environment": tools}, timeout=1)
    assert (trial.error, trial.state) == ("timed out after 1 s", {"files": {}})
    assert trial.transcript[-1].tool_calls[0].name == "hang"


def test_a_providers_500_is_unreached(project):
    with ModelServer(Answer(status=500)) as server:
        assert project.one({"chat": server.spec()}).status == "unreached"


@pytest.mark.parametrize(
    "failure",
    [
        b'error: {"code": 500, "message": "boom"}\n\n',
        {"object": "error", "message": "boom", "code": 500},
        {"detail": "boom"},
        {"choices": [{"delta": {}, "finish_reason": "abort"}]},
    ],
)
def test_a_stream_that_fails_before_its_end_mark_is_not_graded(project, failure):
    stream = [{"choices": [{"delta": {"content": "The"}}]}, failure, "[DONE]"]
    with ModelServer(Answer(stream=stream)) as server:
        trial = project.one({"chat": server.spec("openai") | {"stream": True}}, retries=0)
    assert (trial.status, trial.output) == ("unreached", None)


BEGUN = {"type": "message", "content": [{"type": "output_text", "text": "Refunds take"}]}
FILTERED = {"choices": [{"message": {"content": "Refunds take"}, "finish_reason": "content_filter"}]}


@pytest.mark.parametrize(
    ("provider", "options", "answer"),
    [
        ("openai", {}, Answer(body=FILTERED)),
        ("openai", {}, Answer(body={"choices": [FILTERED["choices"][0] | {"finish_reason": "SAFETY"}]})),
        (
            "openai",
            {"stream": True},
            Answer(stream=[{"choices": [{"delta": {"content": "Refunds"}, "finish_reason": "content_filter"}]}]),
        ),
        (
            "openai",
            {"api": "responses"},
            Answer(
                body={"output": [BEGUN], "status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
            ),
        ),
        ("anthropic", {}, Answer("Refunds take", stop="refusal")),
    ],
)
def test_a_text_that_a_filter_cut_off_is_a_crash(project, provider, options, answer):
    with ModelServer(answer) as server:
        trial = project.one({"chat": server.spec(provider, max_tokens=99, **options)})
    assert (trial.status, "content filter" in (trial.error or "")) == ("crashed", True)


@pytest.mark.parametrize("reason", ["length", "MAX_TOKENS", "model_context_window_exceeded"])
def test_a_gateway_may_say_in_any_providers_words_that_the_tokens_ran_out(project, reason):
    with ModelServer(Answer(stream=[{"choices": [{"delta": {"content": "The"}, "finish_reason": reason}]}])) as server:
        trial = project.one({"chat": server.spec("openai", stream=True)})
    assert (trial.status, "cut off" in (trial.error or "")) == ("crashed", True)
