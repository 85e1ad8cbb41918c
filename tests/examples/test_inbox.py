import csv
import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from helpers.model_server import ModelServer
from helpers.project import CHECKOUT

SKILLS = ["detection", "extraction", "draft", "routing", "handover"]


@pytest.mark.slow
def test_the_default_run_passes_and_shows_its_mistakes_and_five_metrics(checkout):
    result = checkout.cli("datasets/prime.csv", "--max-time", 300, "--job-id", "123X")

    assert result.code == 0, result.text
    card = checkout.card("123X")
    assert list(card["skills"]) == SKILLS
    assert all(skill["failed"] > 0 and skill["robustness"] for skill in card["skills"].values())
    assert card["skills"]["detection"]["calibration"]["ece"] > 0
    assert card["cost"]["usd"] == 0
    assert card["latency"]["p95"] > 0
    assert "delivery-in-other-words" in result.out


@pytest.mark.slow
def test_broken_routing_fails_that_skill_alone_and_names_the_cases(checkout):
    routing = checkout.root / "examples/inbox/routing.py"
    routing.write_text(routing.read_text().replace("return TEAMS[tenant][kind]", 'return TEAMS[tenant]["billing"]'))

    result = checkout.cli("run")

    assert result.code == 1, result.text
    gates = checkout.gates()
    assert [skill for skill in SKILLS if gates[skill] != "pass"] == ["routing"]
    assert gates["weighted_score"] == "pass"
    assert "routing/match" in result.out
    assert "account-taken-over" in result.out


@pytest.mark.slow
def test_a_judge_from_the_environment_grades_the_drafts(checkout, monkeypatch):
    with ModelServer({"reasoning": "It is curt.", "verdict": "incorrect"}) as server:
        monkeypatch.setenv("EVALS_JUDGE_MODEL", "test-model")
        monkeypatch.setenv("EVALS_JUDGE_URL", server.url)
        result = checkout.cli("run")

    assert result.code == 1, result.text
    assert checkout.card()["skills"]["draft"]["passed"] == 0
    assert any("Hello Maya" in request.prompt for request in server.requests)


@pytest.mark.slow
def test_the_release_tier_plays_chains_whose_follow_ups_answer_the_agent(checkout):
    result = checkout.cli("run", "--tier", "release", "--trials", 1, "--out", "out")

    assert result.code == 0, result.text
    assert checkout.card()["trials"]["completed"] == 50
    trials = map(json.loads, (checkout.root / "out/trials.jsonl").read_text().splitlines())
    chains = {trial["case_id"]: trial["exchanges"] for trial in trials}
    assert chains["refund-seeds"][1]["input"]["body"] == "Of course, it's FW-11820."
    assert chains["refund-monitor"][0]["output"]["ticket"] in chains["refund-monitor"][1]["input"]["body"]
    # The agent missed this request and asked for nothing, so the customer has to say it again.
    assert chains["refund-mower"][1]["input"]["body"].startswith("To be clear")


@pytest.mark.slow
def test_traffic_can_be_written_twice_and_feeds_a_redacted_nightly_run(checkout, python):
    def rows():
        with closing(sqlite3.connect(checkout.root / ".evals/inbox.db")) as database:
            return database.execute("SELECT received_at, synthetic, sender, latency FROM messages").fetchall()

    python("-m", "examples.inbox.traffic")
    first = rows()
    python("-m", "examples.inbox.traffic")
    yesterday = datetime.now(UTC).date() - timedelta(1)
    result = checkout.cli("run", "--tier", "nightly", "--date", yesterday, "--out", "out")

    assert rows()[: len(first)] == first
    assert len(rows()) - len(first) < 5  # those that came due in between
    assert len({row[0][:10] for row in first}) in (44, 45)  # just after midnight, today has none yet
    assert all(row[1] for row in first)
    assert result.code in (0, 1), result.text  # the sample, and so the verdict, changes with the date
    card = checkout.card()
    assert card["trials"]["planned"] == 170
    assert card["skills"]["routing"]["score"]["n"] > 10
    stored = (checkout.root / "out/trials.jsonl").read_text()
    assert not any(sender in stored for sender in {row[2] for row in first})


def test_the_datasets_are_as_their_readme_says():
    with (CHECKOUT / "datasets/prime.csv").open(encoding="utf-8") as file:
        cases = list(csv.DictReader(file))
    chains = [json.loads(line) for line in (CHECKOUT / "datasets/release.jsonl").read_text().splitlines()]

    assert list(Counter(case["expected.kind"] for case in cases).values()) == [5] * 6
    assert list(Counter(case["tenant"] for case in cases).values()) == [10] * 3
    assert len({chain["input"]["body"] for chain in chains}) == 50
    assert all(len(chain["turns"]) == 2 and "last." in chain["turns"][0]["input"]["body"] for chain in chains)


def test_a_chat_model_that_sorts_the_mail_as_labelled_passes(checkout, monkeypatch):
    with (CHECKOUT / "datasets/prime.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))

    def triage(request):
        row = next(row for row in rows if request.prompt.endswith(row["input.body"]))
        assert row["expected.team"] in request.body["system"]
        return {"kind": row["expected.kind"], "team": row["expected.team"]}

    checkout.config = checkout.root / "examples/inbox/chat.yaml"
    with ModelServer(triage) as server:
        monkeypatch.setenv("INBOX_MODEL_URL", server.url)
        card = checkout.evaluate()

    assert (card.verdict, card.metrics["p95_first_token"].n) == ("pass", 30)
