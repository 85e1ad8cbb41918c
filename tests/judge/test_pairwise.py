"""Two runs before the judge, and LLMBar's recorded judges in its place."""

import asyncio
import csv
import html
import json
import re
from collections import defaultdict
from datetime import UTC, datetime

import pytest
from helpers.llmbar import counts, published
from helpers.model_server import Answer

from eval_assets.judge.preference import prefer
from eval_assets.llm import ModelSpec, Reply
from eval_assets.model import Run, Usage
from eval_assets.store import runs

AGENT = """
import os

def handle(input):
    kind, answer = input.split()[0], {"reply": f"{os.environ['SYSTEM']} says {input}"}
    if kind == "crash" and os.environ["SYSTEM"] == "new":
        raise RuntimeError
    return {"reply": "as ever"} if kind == "same" else answer
"""


def tagged(prompt, tag):
    return html.unescape(re.search(f"<{tag}>\n(.*)\n</{tag}>", prompt, re.S)[1])


def picks(side):
    return {"reasoning": "Compared.", "verdict": side}


def by_kind(request):
    kind, new_first = tagged(request.prompt, "input").split()[0], "new" in tagged(request.prompt, "first_answer")
    if kind == "silent":
        return Answer(stop="refusal") if new_first else picks("second")
    return picks("first" if kind == "biased" or new_first == (kind == "better") else "second")


def two_runs(judging, monkeypatch, kinds):
    judging.project.write("agent.py", AGENT)
    rows = [f"{kind} {n}\n" for n, kind in enumerate(kinds)]
    for system, cases in (("old", rows), ("new", [*reversed(rows), "extra 0\n"])):
        monkeypatch.setenv("SYSTEM", system)
        judging.project.write("cases.csv", "input\n" + "".join(cases))
        judging.cli("--job-id", system)
    judging.server.script = by_kind
    judging.server.requests.clear()


@pytest.mark.slow
def test_every_pair_is_accounted_for(judging, hosted, monkeypatch):
    judging.configure(judge={"price": {"input": 1000, "output": 0}})
    two_runs(judging, monkeypatch, ["better"] * 12 + ["worse", "biased", "same", "crash", "silent"])
    arguments = ("judge", "pairwise", "old", "new", "--output", "reply", "--rubric", "Shorter is better.")
    done = judging.cli(*arguments, "--json")
    found = json.loads(done.out)
    assert (done.code, found["counts"]) == (3, {"a": 2, "b": 12, "tie": 2, "no_verdict": 1})
    assert (found["lead"]["value"], found["lead"]["n"], found["better"]) == (10 / 16, 16, "b")
    assert (found["swap_consistency"]["value"], found["unpaired"]) == (13 / 14, [0, 1])
    assert (found["calls"], found["spent_usd"]) == (30, pytest.approx(0.3))
    assert all("Shorter is" in each.prompt and "reply" not in each.prompt for each in judging.server.requests)
    again = judging.cli(*arguments).out
    assert all(each in again for each in ("12 of 17", "1 call to", "NOT VALIDATED", "refused", "B is better."))
    for wrong in (("old", "old"), ("old", "none"), ("old", "new", "--output", "replie")):
        assert judging.cli("judge", "pairwise", *wrong).code == 2


@pytest.mark.slow
def test_a_lead_that_the_missing_verdicts_could_undo_names_no_winner(judging, monkeypatch):
    two_runs(judging, monkeypatch, ["better"] * 8 + ["silent"] * 8)
    found = json.loads(judging.cli("judge", "pairwise", "old", "new", "--json").out)
    assert found["lead"]["low"] > 0 and (found["better"], found["spent_usd"]) == (None, None)


@pytest.mark.slow
def test_a_model_does_not_judge_a_run_that_it_answered(judging):
    graders = {"tone": {"graders": [{"type": "regex", "pattern": "."}]}}
    judging.server.script = lambda request: request.body["model"]
    for model in ("other", "test-model-2026-01-01"):
        judging.configure(skills=graders, target={"chat": judging.server.spec(model=model, prompt="{{ input }}")})
        judging.cli("--job-id", model)
    arguments = ("judge", "pairwise", "other", "test-model-2026-01-01")
    assert "allow_same_model" in judging.cli(*arguments).err
    judging.configure(judge={"allow_same_model": True})
    judging.server.script = [picks("first")]
    assert judging.cli(*arguments).code == 0


@pytest.fixture(scope="module")
def recordings(public_data):
    rows = defaultdict(dict)
    for row in csv.DictReader((public_data / "llmbar/verdicts.csv").read_text().splitlines()):
        rows[f"{row['subset']}/{row['judge']}/{row['prompt']}"][row["id"]] = row
    return rows


def replayed(row, swapped):
    """The recordings name the winner by its original place, and a judge names it by the place that it saw."""
    winner = row["winner_swapped" if swapped else "winner_original"]
    return json.dumps(picks("first" if (winner == "1") != swapped else "second")) if winner else "unreadable"


def counted(rows, given):
    sides = {"a": 1, "b": 2, None: None}
    return counts([(int(row["label"]), sides[ab], sides[ba]) for row, (ab, ba) in zip(rows, given, strict=True)])


@pytest.mark.slow
def test_asking_in_both_orders_gives_llmbars_published_counts_in_all_136_configurations(recordings, public_data):
    judge = ModelSpec(provider="openai", model="recorded")

    class Replay:
        renews_verdicts = False

        def __init__(self, row):
            self.row = row

        async def complete(self, model, messages, **_):
            return Reply(text=replayed(self.row, "<first_answer>\ntwo" in messages[-1].text), usage=Usage())

    async def replay(rows):
        return [(await prefer("input", "one", "two", Replay(row), judge)).picks for row in rows]

    found = {key: counted(rows.values(), asyncio.run(replay(rows.values()))) for key, rows in recordings.items()}
    theirs = published(public_data)
    assert len(found) == 136 and found == {key: theirs[key] for key in found}


@pytest.mark.parametrize(
    ("key", "provider", "status", "code"),
    [("Natural/GPT-4/Vanilla", "openai", "validated", 0), ("Neighbor/ChatGPT/Vanilla", "anthropic", "failed", 3)],
)
@pytest.mark.slow
def test_the_command_accepts_gpt4_and_rejects_chatgpt(judging, recordings, public_data, key, provider, status, code):
    project, rows = judging.project, recordings[key]
    lines = (public_data / f"llmbar/pairs/{key.partition('/')[0]}.jsonl").read_text().strip().split("\n")
    pairs = {str(pair["id"]): pair for pair in map(json.loads, lines)}
    project.write("cases.json", json.dumps([{"id": n, "input": pair["input"]} for n, pair in pairs.items()]))
    project.write("better.csv", "id,better\n" + "".join(f"{n},{'AB'[int(rows[n]['label']) - 1]}\n" for n in pairs))
    for side in "12":
        project.write("said.json", json.dumps([{"id": n, "output": p[f"output_{side}"]} for n, p in pairs.items()]))
        judging.configure(
            judge=judging.server.spec(provider),
            target={"recorded": "said.json"},
            skills={"any": {"graders": [{"type": "regex", "pattern": "."}], "gate": {"min": 0}}},
            tiers={"prime": {"dataset": "cases.json"}},
        )
        assert judging.cli("--job-id", side).code == 0
    replies = {
        (pair["input"], pair[f"output_{first}"], pair[f"output_{second}"]): replayed(rows[n], first == "2")
        for n, pair in pairs.items()
        for first, second in ("12", "21")
    }
    tags = ("input", "first_answer", "second_answer")
    judging.server.script = lambda request: replies[tuple(tagged(request.prompt, tag) for tag in tags)]
    done = judging.cli("judge", "pairwise", "1", "2", "--labels", "better.csv", "--json")
    found = json.loads(done.out)
    assert (done.code, found["validation"]["status"]) == (code, status)
    given = {pair["case_id"]: pair["picks"] for pair in found["pairs"]}
    assert counted(rows.values(), [given[n] for n in rows]) == published(public_data)[key]


def test_a_run_that_was_stored_without_its_model_is_still_known_by_its_description(judging):
    for name, target in (("old", "openai test-model"), ("new", "agent:handle")):
        facts = dict.fromkeys(("dataset", "dataset_digest", "target_digest", "graders_digest", "config_digest"), "x")
        run = Run(eval_run_id=name, tier="prime", started=datetime.now(UTC), target=target, trials=1, **facts)
        runs.create(judging.store, run, [], None)
    assert "also gave the answers of run old" in judging.cli("judge", "pairwise", "old", "new").err
