"""What may and what may not come from the cache, through the command."""

import sqlite3
from contextlib import closing

import pytest
from helpers.model_server import Answer, ModelServer
from helpers.project import AGENT

from eval_assets.llm.providers import PROVIDERS

CENT = {"input": 1000, "output": 0}
CACHED = {"prime": {"dataset": "cases.csv", "cache": True}}


def first_word(request):
    return Answer(request.prompt.split()[0], delay=0.02)


@pytest.mark.slow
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


@pytest.mark.slow
def test_changed_agent_code_is_run(project):
    assert project.cli().code == 0
    project.write("agent.py", AGENT.replace("input.split()[0]", "'billing'"))
    assert (project.cli().code, len(project.calls())) == (1, 20)


def judged(project, server, cache=True):
    """Configure a judge, and give a function that runs the tier and returns the calls and the verdict."""
    graders = [{"type": "judge", "rubric": "It names a team."}]
    tiers = {name: {"dataset": "cases.csv", "trials": 1, "cache": cache} for name in ("prime", "release")}
    project.configure(judge=server.spec(), skills={"tone": {"graders": graders, "gate": {"min": 1}}}, tiers=tiers)

    def run(judge_says, **options):
        server.script, before = {"reasoning": "I looked.", "verdict": judge_says}, len(server.requests)
        card = project.evaluate(**options)
        return len(server.requests) - before, card.skills["tone"].score.value

    return run


def test_the_verdicts_of_a_stub_do_not_outlive_it(project, server):
    run = judged(project, server, cache=None)
    assert [run("correct"), run("incorrect")] == [(10, 1), (10, 0)]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["fresh", "unattended"])
def test_a_fresh_run_renews_the_judges_verdicts(project, server, option):
    run = judged(project, server)
    assert [run("correct"), run("incorrect")] == [(10, 1), (0, 1)]
    assert [run("incorrect", **{option: True}), run("correct")] == [(10, 0), (0, 0)]


@pytest.mark.parametrize(("at_providers_api", "later"), [(False, (10, 0)), (True, (0, 1))])
def test_a_verdict_from_any_other_server_expires_after_a_week(project, server, monkeypatch, at_providers_api, later):
    if at_providers_api:
        monkeypatch.setattr(PROVIDERS["openai"], "default_url", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    run = judged(project, server)
    run("correct")
    for days, expected in ((6, (0, 1)), (8, later)):
        with closing(sqlite3.connect(project.root / ".evals/results.db")) as store, store:
            store.execute(f"UPDATE eval_cache SET created = datetime('now', '-{days} days')")
        assert run("incorrect") == expected


@pytest.mark.parametrize("option", ["fresh", "unattended"])
def test_a_fault_that_a_fresh_run_found_is_not_hidden_by_the_cache_again(project, server, option):
    project.configure(target={"chat": server.spec() | {"prompt": "{{ input }}"}}, tiers=CACHED)
    server.script = first_word
    assert project.evaluate().verdict == "pass"
    server.script = "billing"
    assert [project.evaluate(**{option: True}).verdict, project.evaluate().verdict] == ["fail", "fail"]
    assert len(server.requests) == 20


def test_a_crash_that_a_fresh_run_found_is_not_hidden_by_the_cache_again(project, server):
    project.configure(target={"chat": server.spec() | {"prompt": "{{ input }}"}}, tiers=CACHED)
    server.script = first_word
    assert project.evaluate().verdict == "pass"
    server.script = Answer("billing", stop="cut_off")
    assert [project.evaluate(fresh=True).verdict, project.evaluate().verdict] == ["fail", "fail"]


@pytest.mark.parametrize(("at_providers_api", "release"), [(False, (10, 0)), (True, (0, 1))])
def test_a_release_asks_a_judge_of_the_teams_own_again(project, server, monkeypatch, at_providers_api, release):
    if at_providers_api:
        monkeypatch.setattr(PROVIDERS["openai"], "default_url", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    run = judged(project, server)
    assert run("correct") == (10, 1)
    assert run("incorrect", tier="release") == release
