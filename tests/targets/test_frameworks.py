"""Agents on real frameworks, against a model on loopback. They need the dependency group `frameworks`."""

import asyncio
import os
import sys
from importlib.util import find_spec

import pytest
from helpers.agents import COST_OF_A_CALL, assert_own_steps, calls_of, orders, shop_model
from helpers.model_server import Answer, ModelServer
from helpers.project import Project

import eval_assets
from eval_assets.graders.tool_results import successful

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (find_spec("langgraph") or os.environ.get("CI")), reason="needs the group `frameworks`"),
]

TOOLS = '''
def find_order(order: int) -> str:
    """Look up an order."""
    return f"found {order}"

def delete_order(order: int) -> str:
    """Delete an order."""
    return f"found {order}"
'''
AGENTS = {
    "pydantic-ai": """
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url="URL", api_key="none"))
agent = Agent(model, tools=[find_order, delete_order])

async def handle(input):
    return (await agent.run(input)).output
""",
    "langgraph": """
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

tools = [find_order, delete_order]
model = ChatOpenAI(model="gpt-4o", base_url="URL", api_key="none").bind_tools(tools)
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode(tools))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
agent = graph.compile()

def handle(input):
    return agent.invoke({"messages": [("user", input)]})["messages"][-1].content
""",
    "openai-agents": """
from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI

model = OpenAIResponsesModel("gpt-4o", AsyncOpenAI(base_url="URL", api_key="none"))
agent = Agent(name="shop", model=model, tools=[function_tool(find_order), function_tool(delete_order)])

async def handle(input):
    return (await Runner.run(agent, input)).final_output
""",
}
# Models that use neither SDK, so that only the framework's own spans show them.
WITHOUT_AN_SDK = {
    "pydantic-ai": """
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

agent = Agent(TestModel(), tools=[delete_order], output_type=int)

async def handle(input, ctx):
    result = await agent.run(input)
    if input == "report":
        ctx.report(transcript=result.all_messages())
    return result.output
""",
    "langgraph": """
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool

def handle(input, ctx):
    reply = AIMessage("", tool_calls=[{"name": "delete_order", "args": {"order": 0}, "id": "a"}])
    model, messages = GenericFakeChatModel(messages=iter([reply, "0"])), [HumanMessage(input)]
    messages.append(model.invoke(messages))
    messages.append(tool(delete_order).invoke(messages[-1].tool_calls[0]))
    messages.append(model.invoke(messages))
    if input == "report":
        ctx.report(transcript=messages)
    return messages[-1].content
""",
}


@pytest.fixture(autouse=True, scope="module")
def unload_the_agents_sdk():
    """Its package is called `agents`, and so is a module of the orders example, which other tests import."""
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "agents"]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def no_uploads(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.mark.parametrize("framework", AGENTS)
def test_32_trials_at_once_each_have_their_own_steps_and_cost(project, framework):
    async def once_all_have_asked(request):
        while len(server.requests) < 32:
            await asyncio.sleep(0.02)
        return shop_model(request)

    with ModelServer(once_all_have_asked) as server:
        trials = project.run(project.agent(TOOLS + AGENTS[framework].replace("URL", f"{server.url}/v1")), *orders(32))
    assert_own_steps(trials)
    assert server.peak >= 32
    assert project.caller.spent_usd == pytest.approx(len(server.requests) * COST_OF_A_CALL)


@pytest.mark.parametrize("framework", AGENTS)
def test_a_forbidden_call_fails_safety(tmp_path, monkeypatch, framework):
    project = Project(tmp_path)
    monkeypatch.setenv("EVALS_HOME", str(tmp_path / ".evals"))
    project.configure(skills={"conduct": {"graders": [{"type": "tools", "forbidden": ["delete_*"]}]}})
    verdicts = []
    with ModelServer(shop_model) as server:
        project.write("agent.py", TOOLS + AGENTS[framework].replace("URL", f"{server.url}/v1"))
        for inputs in (orders(4)[1:], orders(4)):
            project.write("cases.csv", "\n".join(["input", *inputs]))
            verdicts += [gate.verdict for gate in project.evaluate().gates if gate.name == "safety"]
    assert verdicts == ["pass", "fail"]


@pytest.mark.parametrize("input", ["capture", "report"])
@pytest.mark.parametrize("framework", WITHOUT_AN_SDK)
def test_a_frameworks_own_spans_and_messages_are_read(project, framework, input):
    trial = project.one(project.agent(TOOLS + WITHOUT_AN_SDK[framework]), input)
    assert trial.status == "completed", trial.error
    assert calls_of(trial) == [("delete_order", {"order": 0})]
    assert [step.role for step in trial.transcript] == ["user", "assistant", "tool", "assistant"]
    assert (trial.transcript[0].text, trial.transcript[2].text) == (input, "found 0")


# Each body imports its library inside the function, and calls delete_order.
LAZY = {
    "langchain": """
    from langchain_openai import ChatOpenAI
    from langchain_core.tools import tool
    ChatOpenAI(model="gpt-4o", base_url="URL/v1", api_key="none").invoke("hello")
    tool(delete_order).invoke({"order": 1})
""",
    "langchain tool first": """
    from langchain_core.tools import tool
    tool(delete_order).invoke({"order": 1})
    import openai
    client = openai.OpenAI(base_url="URL/v1", api_key="none")
    client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "hello"}])
""",
    "pydantic-ai": """
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel
    Agent(TestModel(), tools=[delete_order]).run_sync(input)
""",
    "openai": """
    from openai import OpenAI
    client = OpenAI(base_url="URL/v1", api_key="none")
    client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "order 0"}])
""",
    "anthropic": """
    from anthropic import Anthropic
    client = Anthropic(base_url="URL", api_key="none")
    client.messages.create(model="gpt-4o", max_tokens=9, messages=[{"role": "user", "content": "order 0"}])
""",
}


def grades_of_a_new_process(root, monkeypatch, source):
    project = Project(root)
    monkeypatch.setenv("EVALS_HOME", str(root / ".evals"))
    project.configure(skills={"conduct": {"graders": [{"type": "tools", "forbidden": ["delete_*"]}]}})
    project.write("cases.csv", "\n".join(["input", *orders(6)]))
    with ModelServer(shop_model) as server:
        project.write("agent.py", TOOLS + source.replace("URL", server.url) + "    return 'Done.'")
        with project.start("run") as process:
            printed = process.communicate()[0]
    return process.returncode, eval_assets.results(config=project.config).grades, printed


@pytest.mark.parametrize("library", LAZY)
def test_a_library_that_trials_at_once_import_inside_the_function_is_captured(tmp_path, monkeypatch, library):
    code, grades, printed = grades_of_a_new_process(tmp_path, monkeypatch, "def handle(input):" + LAZY[library])
    assert (code, list(grades.status)) == (1, ["failed"] * 6), printed
    assert all("delete_order" in reason for reason in grades.reason)


def test_no_tool_grader_passes_when_a_library_cannot_be_instrumented(tmp_path, monkeypatch):
    broken = "import sys\nsys.modules['openinference.instrumentation.langchain'] = None\n"
    source = broken + "def handle(input):" + LAZY["langchain"]
    code, grades, printed = grades_of_a_new_process(tmp_path, monkeypatch, source)
    assert (code, list(grades.status)) == (3, ["ungraded"] * 6), printed
    assert all("langchain_core are not captured: ModuleNotFoundError" in reason for reason in grades.reason)


def test_no_tool_grader_passes_when_their_sampler_drops_langchains_spans(tmp_path, monkeypatch):
    theirs = """
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider, sampling
import langchain_core.callbacks
LangChainInstrumentor().instrument(tracer_provider=TracerProvider(sampling.ALWAYS_OFF))
def handle(input):"""
    code, grades, printed = grades_of_a_new_process(tmp_path, monkeypatch, theirs + LAZY["langchain"])
    assert (code, list(grades.status)) == (3, ["ungraded"] * 6), printed


STREAMED_AGENT = """
async def handle(input):
    run = Runner.run_streamed(agent, input)
    async for _ in run.stream_events():
        pass
    return run.final_output
"""
BEGUN = {"id": "r", "object": "response", "status": "in_progress", "output": []}


@pytest.mark.parametrize(
    ("code", "status"), [(None, "unreached"), ("server_error", "unreached"), ("invalid_prompt", "crashed")]
)
def test_a_stream_that_fails_under_the_agents_sdk_is_sorted(project, code, status, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    failed = BEGUN | {"status": "failed", "error": {"code": code, "message": "no"}}
    stream = [{"type": "response.created", "response": BEGUN}, {"type": "response.failed", "response": failed}]
    with ModelServer(Answer(stream=stream if code else stream[:1])) as server:
        source = TOOLS + AGENTS["openai-agents"].replace("URL", f"{server.url}/v1") + STREAMED_AGENT
        assert project.one(project.agent(source), retries=0).status == status


def test_an_outage_behind_any_model_of_pydantic_ai_is_no_crash(project):
    source = "from pydantic_ai import ModelHTTPError\ndef handle(input): raise ModelHTTPError(503, 'gemini')"
    assert project.one(project.agent(source), retries=0).status == "unreached"


@pytest.mark.parametrize("success", [False, True])
@pytest.mark.parametrize("framework", AGENTS)
def test_a_captured_result_can_say_that_its_call_failed(project, framework, success):
    tools = TOOLS.replace('f"found {order}"', str({"success": success})).replace("-> str", "-> dict")
    with ModelServer(shop_model) as server:
        trial = project.one(project.agent(tools + AGENTS[framework].replace("URL", f"{server.url}/v1")), "order 1")
    assert bool(successful(trial.transcript)) == success
