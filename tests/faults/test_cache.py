"""What may and what may not come from the cache, through the command."""

import pytest
from helpers.model_server import Answer, ModelServer
from helpers.project import AGENT

CENT = {"input": 1000, "output": 0}
CACHED = {"prime": {"dataset": "cases.csv", "cache": True}}


def first_word(request):
    return Answer(request.prompt.split()[0], delay=0.02)


def test_a_cached_run_keeps_latency_and_cost_and_says_what_it_really_spent(project, server):
    server.script = first_word
    chat = server.spec(price=CENT, temperature=0, options={"a": 1, "b": 2})
    project.configure(target={"chat": chat}, tiers=CACHED)
    assert project.cli("--job-id", "paid").code == 0
    project.configure(target={"chat": dict(reversed(chat.items())) | {"options": {"b": 2, "a": 1}}}, tiers=CACHED)
    assert project.cli("--job-id", "reordered").code == 0
    paid, again = project.card("paid"), project.card("reordered")
    assert (len(server.requests), paid["trials"]["cached"], again["trials"]["cached"]) == (10, 0, 10)
    assert [card["cost"]["usd"] for card in (paid, again)] == pytest.approx([0.10, 0.10])
    assert [card["cost"]["spent_usd"] for card in (paid, again)] == pytest.approx([0.10, 0])
    assert again["latency"]["p50"] == pytest.approx(paid["latency"]["p50"])
    assert again["latency"]["p50"] >= 0.02


@pytest.mark.slow
def test_each_change_to_the_request_is_a_miss(project, server):
    project.write("prompt.txt", "{{ input }} please")
    project.write("kit.py", "def look_up(name: str): return name")
    server.script, chat = first_word, server.spec(prompt_file="prompt.txt")
    with ModelServer(first_word) as other:

        def calls(**target):
            before = len(server.requests + other.requests)
            project.configure(target=target, tiers=CACHED)
            assert project.cli().code == 0
            return len(server.requests + other.requests) - before

        assert [calls(chat=chat), calls(chat=chat)] == [10, 0]
        assert calls(chat=chat | {"temperature": 0.5}) == 10
        assert calls(chat=chat | other.spec()) == 10
        assert calls(chat=chat, environment={"tools": ["kit:look_up"]}) == 10
        project.write("prompt.txt", "{{ input }} now")
        assert calls(chat=chat) == 10


def test_changed_agent_code_is_run(project):
    assert project.cli().code == 0
    project.write("agent.py", AGENT.replace("input.split()[0]", "'billing'"))
    assert (project.cli().code, len(project.calls())) == (1, 20)
