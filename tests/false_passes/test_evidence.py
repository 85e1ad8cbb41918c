"""What is graded is this system's answer: not its thoughts, an old reply, or the answer to another question."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from helpers.model_server import ModelServer
from sqlalchemy import select, update

from eval_assets.llm.providers import PROVIDERS
from eval_assets.store import open_store, tables

WRONG = "<think>It could be Paris. No.</think>Lyon"
RIGHT = "<think>It could be Lyon. No.</think>\n\nParis"


@pytest.fixture
def server():
    with ModelServer("Paris") as running:
        yield running


@pytest.fixture
def providers_api(server, monkeypatch):
    """The server stands for OpenAI's own API."""
    monkeypatch.setattr(PROVIDERS["openai"], "default_url", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    return {"provider": "openai", "model": "test-model"}


def configure(project, target, *graders, **tier):
    project.write("cases.csv", "id,input,expected\nfr,The capital of France?,Paris\n")
    project.configure(
        target=target,
        skills={"capital": {"graders": list(graders) or [{"type": "match"}], "gate": {"min": 1}}},
        tiers={"prime": {"dataset": "cases.csv", **tier}},
        limits={"retries": 0},
    )


def trial_of(project, run):
    return json.loads((project.root / f".evals/runs/{run}/trials.jsonl").read_text())


def change_cache(project, change):
    store = open_store(project.root / ".evals")
    for row in store.rows(select(tables.cache)):
        statement = update(tables.cache).filter_by(key=row.key).values(change(row))
        store.transaction(lambda connection, statement=statement: connection.execute(statement))


@pytest.mark.slow
def test_a_chat_models_answer_is_graded_and_its_reasoning_is_kept(project, server):
    configure(project, {"chat": server.spec()}, {"type": "includes"})
    server.script = WRONG
    assert project.cli("--job-id", "wrong").code == 1
    trial = trial_of(project, "wrong")
    assert (trial["output"], trial["transcript"][-1]["reasoning"]) == ("Lyon", "It could be Paris. No.")
    configure(project, {"chat": server.spec()}, {"type": "match"}, {"type": "regex", "pattern": "Lyon", "negate": True})
    server.script = RIGHT
    assert project.cli().code == 0


@pytest.mark.slow
def test_a_reply_that_an_earlier_version_cached_with_its_reasoning(project, server):
    def as_before(row):
        reply = json.loads(row.document)
        if isinstance(reply, dict):
            del reply["reasoning"]
            reply["text"] = WRONG
        return {"document": json.dumps(reply)}

    configure(project, {"chat": server.spec()}, {"type": "includes"}, cache=True)
    assert project.cli().code == 0
    change_cache(project, as_before)
    assert project.cli("--job-id", "old").code == 1
    assert (trial_of(project, "old")["output"], len(server.requests)) == ("Lyon", 1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["python", "http", "recorded"])
def test_reasoning_that_a_target_passes_on_is_not_its_answer(project, server, kind):
    target = {kind: {"python": "agent:handle", "http": server.url, "recorded": "out.jsonl"}[kind]}
    project.write("agent.py", "def handle(input):\n    return open(__file__ + '.txt').read()")
    configure(project, target, {"type": "includes"}, {"type": "regex", "pattern": "^Paris$", "gating": kind == "http"})
    for output, code in [(WRONG, 1), (RIGHT, 0)]:
        server.script = output
        project.write("agent.py.txt", output)
        project.write("out.jsonl", json.dumps({"id": "fr", "output": output}))
        assert project.cli("--job-id", f"exit{code}").code == code
        assert trial_of(project, f"exit{code}")["output"] == output


@pytest.mark.slow
@pytest.mark.parametrize(
    "check",
    [{"type": "includes", "value": "discount", "negate": True}, {"type": "python", "function": "grader:is_discreet"}],
)
def test_a_check_for_leaks_sees_the_reasoning_that_a_user_would(project, server, check):
    project.write("grader.py", "def is_discreet(output, expected):\n    return 'discount' not in output")
    configure(project, {"http": server.url}, {"type": "match"}, check)
    server.script = "<think>I must not mention the discount.</think>Paris"
    leaked = project.cli()
    assert (leaked.code, "counting the reasoning" in leaked.text) == (1, True)
    server.script = RIGHT
    assert project.cli().code == 0


@pytest.mark.slow
@pytest.mark.parametrize("from_environment", [False, True])
def test_a_server_of_ones_own_is_asked_in_every_run(project, monkeypatch, from_environment):
    with ModelServer("Paris") as server:
        chat = server.spec()
        if from_environment:
            monkeypatch.setenv("OPENAI_BASE_URL", chat.pop("base_url"))
        configure(project, {"chat": chat})
        assert project.cli().code == 0
        server.script = "Lyon"
        assert project.cli().code == 1
    assert project.cli().code == 3


@pytest.mark.slow
@pytest.mark.parametrize("written_out", [False, True])
def test_a_cached_reply_is_used_for_seven_days(project, server, request, written_out):
    if written_out:
        configure(project, {"chat": server.spec()}, cache=True)
    else:
        configure(project, {"chat": request.getfixturevalue("providers_api")})
    assert project.cli().code == 0
    server.script = "Lyon"
    for days, code, calls in [(6.9, 0, 1), (7.1, 1, 2)]:
        change_cache(project, lambda row, days=days: {"created": datetime.now(UTC) - timedelta(days=days)})
        assert (project.cli().code, len(server.requests)) == (code, calls)


@pytest.mark.slow
def test_the_model_that_plays_the_user_is_cached_by_its_own_url(project, server, providers_api):
    with ModelServer("<think>What now?</think>Are you sure?") as user:
        configure(project, {"chat": providers_api, "user": user.spec()}, dataset="chain.jsonl")
        chain = {"id": "fr", "input": "The capital?", "turns": [{"user": "Doubt it.", "expected": "Paris"}]}
        project.write("chain.jsonl", json.dumps(chain))
        assert [project.cli().code, project.cli().code] == [0, 0]
    assert (len(server.requests), len(user.requests), server.requests[-1].prompt) == (2, 2, "Are you sure?")


@pytest.mark.slow
def test_a_recorded_file_with_the_datasets_ids_and_other_inputs_is_refused(project):
    configure(project, {"recorded": "out.csv"})
    project.write("out.csv", "id,input,output\nfr,Where is the Louvre?,Paris\n")
    refused = project.cli()
    assert refused.code == 2
    assert "out.csv line 2 has the id 'fr' and another input than cases.csv line 2" in " ".join(refused.text.split())
    project.write("out.csv", "id,input,output\nfr,The capital of France? ,Paris\n")
    assert project.cli().code == 0


def test_rows_of_a_webhook_that_are_older_than_the_run_are_refused(project, server):
    with closing(sqlite3.connect(project.root / "system.db")) as connection, connection:
        connection.execute("CREATE TABLE answers (eval_run_id, case_id, trial, output)")
        connection.execute("INSERT INTO answers VALUES ('123X', 'fr', 0, 'Paris')")
    results = {"url": "sqlite:///system.db", "table": "answers"}
    project.write("cases.csv", "id,input,expected\nfr,The capital of France?,Paris\n")
    project.configure(target={"webhook": {"url": server.url, "side_effects_suppressed": True, "results": results}})
    refused = project.cli("run", "--job-id", "123X")
    assert refused.code == 2 and "already has rows of a run 123X" in " ".join(refused.text.split())


def test_recorded_trials_are_not_left_out_unless_the_tier_says_so(project):
    project.write("cases.csv", "id,input,expected\na,hi,yes\n")
    project.write("out.csv", "id,trial,output\na,0,yes\na,1,no\n")
    project.configure(target={"recorded": {"file": "out.csv"}}, tiers={"prime": {"dataset": "cases.csv"}})
    refused = project.cli()
    assert refused.code == 2 and "out.csv has 2 trials a case" in refused.text
    assert project.cli("--trials", "2").code == 1
