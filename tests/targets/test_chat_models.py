"""Chat targets on the Responses API, on servers with odd habits, and on a function of the user's own."""

import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.llm.providers import PROVIDERS

ADDS = Answer(tool_calls=[("add", {"a": 2, "b": 3})])


@pytest.fixture
def tools(project):
    project.write("kit.py", "def add(a: int, b: int = 1): return a + b")
    return {"tools": ["kit:add"]}


def says(**message):
    return Answer(body={"choices": [{"message": message, "finish_reason": "stop"}]})


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_goes_back_with_the_tools_result_and_nothing_is_stored(project, tools, stream):
    with ModelServer([ADDS, {"sum": 5}]) as server:
        options = {"stream": stream, "options": {"reasoning_effort": "low"}, "schema": {"type": "object"}}
        trial = project.one({"chat": server.spec(api="responses", **options), "environment": tools})
    first, second = (request.body for request in server.requests)
    assert (trial.output, trial.first_token is not None) == ({"sum": 5}, stream)
    assert (first["store"], first["reasoning"], first["tools"][0]["strict"]) == (False, {"effort": "low"}, False)
    assert first["text"]["format"] == {
        "type": "json_schema",
        "name": "reply",
        "schema": {"type": "object"},
        "strict": False,
    }
    _, reasoning, call, result = second["input"]
    assert reasoning["encrypted_content"] == "sealed"
    assert result == {"type": "function_call_output", "call_id": call["call_id"], "output": "5"}


@pytest.mark.parametrize(
    ("options", "has_tools", "api"),
    [
        ({"model": "gpt-6-luna"}, True, "responses"),
        ({"model": "gpt-6-luna"}, False, "chat"),
        ({"model": "gpt-6-luna", "seed": 1}, True, "chat"),
        ({"model": "gpt-6-luna", "api": "chat"}, True, "chat"),
        ({"model": "gpt-4.1"}, True, "chat"),
    ],
)
def test_the_api_that_is_chosen_at_openai(project, tools, monkeypatch, options, has_tools, api):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    with ModelServer() as server:
        monkeypatch.setattr(PROVIDERS["openai"], "default_url", server.url)
        project.one({"chat": server.spec(**options), "environment": tools if has_tools else None})
    assert [request.api for request in server.requests] == [api]


def test_a_gateway_that_asks_for_the_responses_api_gets_it_and_the_cache_still_works(project, tools):
    def script(request):
        if request.api == "chat":
            return Answer("To use function tools, use /v1/responses or set reasoning_effort to 'none'.", status=400)
        return "five" if request.prompt == "5" else ADDS

    with ModelServer(script) as server:
        config = {"chat": server.spec(), "environment": tools}
        assert [trial.output for trial in project.run(config, *"abcd", cache=True)] == ["five"] * 4
        assert [trial.cached for trial in project.run(config, *"abcd", cache=True)] == [True] * 4


def test_a_picture_written_for_chat_completions_reaches_the_responses_api(project):
    content = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": "data:,x"}}]
    with ModelServer() as server:
        project.one({"chat": server.spec(api="responses")}, [{"role": "user", "content": content}])
    picture = {"type": "input_image", "image_url": "data:,x", "detail": "auto"}
    assert server.requests[0].body["input"][0]["content"] == [{"type": "input_text", "text": "What?"}, picture]


@pytest.mark.parametrize(
    "answer",
    [says(content=None, reasoning_content="Paris?"), says(content=" ", reasoning="Hm"), "<think>Paris?</think>"],
)
def test_a_reply_that_holds_only_reasoning_is_a_crash(project, answer):
    with ModelServer(answer) as server:
        trial = project.one({"chat": server.spec()})
    assert (trial.status, trial.error) == ("crashed", "the reply holds only reasoning, and no answer")


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_model_is_told_of_broken_arguments_and_the_server_is_not_sent_them(project, tools, api):
    with ModelServer([Answer(tool_calls=[("add", '{}""')]), ADDS, "five"]) as server:
        chat = server.spec("anthropic" if api == "messages" else "openai", api=api, stream=True)
        trial = project.one({"chat": chat, "environment": tools})
    assert (trial.output, trial.transcript[1].tool_calls[0].arguments) == ("five", '{}""')
    assert "not one JSON object" in server.requests[1].prompt
    assert server.requests[1].raw.count(rb"{}\"\"") == 1


@pytest.mark.parametrize("id", ["", None, "call_0"])
def test_each_call_keeps_its_result_whatever_ids_the_server_gives(project, tools, id):
    def calling(*numbers):
        return says(tool_calls=[{"id": id, "function": {"name": "add", "arguments": f'{{"a": {a}}}'}} for a in numbers])

    with ModelServer([calling(10, 20), calling(30), "done"]) as server:
        trial = project.one({"chat": server.spec(), "environment": tools})
    results = {each.call_id: each.text for each in trial.transcript if each.role == "tool"}
    calls = [call for each in trial.transcript for call in each.tool_calls]
    assert [(call.arguments["a"], results[call.id]) for call in calls] == [(10, "11"), (20, "21"), (30, "31")]
    sent = server.requests[-1].body["messages"]
    assert [call["id"] for each in sent for call in each.get("tool_calls", ())] == list(results)


@pytest.mark.parametrize(
    ("provider", "sent"), [("openai", {"content": "hi", "name": "ann"}), ("anthropic", {"content": "ann: hi"})]
)
def test_a_speakers_name_is_sent(project, provider, sent):
    with ModelServer() as server:
        project.one({"chat": server.spec(provider)}, [{"role": "user", "name": "ann", "content": "hi"}])
    assert server.requests[0].body["messages"] == [{"role": "user"} | sent]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "object", "additionalProperties": {"type": "string"}},
        {"type": "object"},
        {"type": "array", "items": {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["b"]}},
    ],
)
def test_a_schema_that_anthropic_could_not_fill_is_refused_before_any_call(project, part):
    with ModelServer() as server, pytest.raises(BadInput, match=r"the object at \$\.properties\.x"):
        project.one({"chat": server.spec("anthropic", schema={"type": "object", "properties": {"x": part}})})
    assert not server.requests


def test_definitions_reach_anthropic(project):
    schema = {"type": "object", "properties": {"x": {"$ref": "#/definitions/t"}}, "definitions": {"t": {"enum": ["a"]}}}
    with ModelServer({"x": "a"}) as server:
        assert project.one({"chat": server.spec("anthropic", schema=schema)}).output == {"x": "a"}
    sent = server.requests[0].body["output_config"]["format"]["schema"]
    assert (sent["properties"]["x"], sent["$defs"]) == ({"$ref": "#/$defs/t"}, {"t": {"enum": ["a"]}})


MODELS = """
    import openai
    def shout(request): return request["messages"][-1]["content"].upper()
    async def relay(request):
        async with openai.AsyncOpenAI(base_url="{url}", api_key="none", max_retries=0) as client:
            return await client.chat.completions.create(**request)
    def broken(request): return 7
    async def agent(input):
        try:
            return str(await relay(dict(model="m", messages=[])))
        except openai.OpenAIError as error:
            raise RuntimeError("the framework's own error") from error
"""


def test_a_function_as_a_model(project, tools):
    def config(name):
        return {"chat": {"provider": "python", "model": "mine", "function": f"models:{name}"}, "environment": tools}

    with ModelServer([Answer(status=429), ADDS, "five"]) as server:
        project.write("models.py", MODELS.format(url=server.url))
        assert project.one(config("shout")).output == "HELLO"
        trial = project.one(config("relay"))
    assert (trial.output, trial.usage.input_tokens, server.requests[-1].prompt) == ("five", 20, "5")
    assert "models:broken returned neither a text" in project.one(config("broken")).error
    before = project.target(config("shout")).digest()
    project.write("models.py", MODELS.replace("upper", "lower"))
    assert project.target(config("shout")).digest() != before


def test_a_function_as_a_model_includes_the_prompt_that_it_names(project):
    project.write("prompted.py", "def ask(request): return open('rules.txt').read()")
    digests = set()
    for prompt in ("Fail rude answers.", "Be brief."):
        project.write("rules.txt", prompt)
        digests.add(project.target({"chat": {"provider": "python", "model": "m", "function": "prompted:ask"}}).digest())
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("status", "error", "outcome", "requests"),
    [
        (503, {}, "unreached", 2),
        (429, {"type": "insufficient_quota"}, "unreached", 1),
        (400, {"code": "context_length_exceeded"}, "crashed", 1),
        (404, {"message": "No such file"}, "crashed", 1),
        (404, {"message": "No such model"}, "refused", 1),
        (401, {}, "refused", 1),
    ],
)
def test_a_python_targets_model_errors_are_sorted_by_the_same_table(project, status, error, outcome, requests):
    with ModelServer(Answer(status=status, body={"error": error})) as server:
        project.write("models.py", MODELS.format(url=server.url))
        try:
            found = project.one({"python": "models:agent"}, retries=1).status
        except BadInput:
            found = "refused"
    assert (found, len(server.requests)) == (outcome, requests)


@pytest.mark.parametrize(
    "post",
    [
        "httpx2.post(URL, json=request).raise_for_status()",
        "requests.post(URL, json=request).raise_for_status()",
        "urllib.request.urlopen(URL, b'{}')",
    ],
)
@pytest.mark.parametrize("fault", [Answer(status=503), Answer(reset=True)], ids=["busy", "reset"])
def test_a_function_whose_server_is_down_has_not_crashed(project, post, fault):
    with ModelServer(fault) as server:
        source = f"import httpx2, requests, urllib.request\nURL = '{server.url}'\ndef ask(request): {post}"
        project.write("plain.py", source)
        trial = project.one({"chat": {"provider": "python", "model": "mine", "function": "plain:ask"}}, retries=1)
    assert (trial.status, len(server.requests)) == ("unreached", 2)


@pytest.mark.parametrize(("operation", "status"), [("Converse", "unreached"), ("GetObject", "crashed")])
def test_only_bedrocks_errors_among_those_of_boto_are_the_providers(project, operation, status):
    pytest.importorskip("botocore")
    said = {"Error": {"Code": "ThrottlingException"}, "ResponseMetadata": {"HTTPStatusCode": 429}}
    source = f"from botocore.exceptions import ClientError\ndef handle(input): raise ClientError({said}, '{operation}')"
    assert project.one(project.agent(source), retries=0).status == status


def test_a_prompt_that_leaves_out_the_image_is_refused(project):
    input = {"question": "What colour?", "photo": f"[image/png {'ab' * 16}]"}
    for prompt in ("{{ input.question }}", "{{ input.photo | upper }}"):
        with ModelServer() as server, pytest.raises(BadInput, match=r"Add \{\{ input.photo \}\}"):
            project.one({"chat": server.spec(prompt=prompt)}, input)
