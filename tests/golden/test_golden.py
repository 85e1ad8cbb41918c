"""The examples give the ids, digests, figures and verdicts that the JSON files in this folder hold.

A result may gain keys. If a value is meant to change, rewrite the files and review their diff:

    REWRITE_GOLDEN=1 .venv/bin/python -m pytest tests/golden

Users' baselines, labels and cached replies are looked up by these digests, so a digest is never meant to change.
"""

import json
import os
from pathlib import Path

import pytest
import yaml
from helpers.pinned import differences

SENTENCES = {"reason", "message", "rule", "why"}
# The target's digest is a hash of the example's source code.
UNPINNED_RUN_FIELDS = {"eval_run_id", "started", "commit", "branch", "dirty", "target_digest"}


def without(keys, mapping):
    return {key: value for key, value in mapping.items() if key not in keys}


def without_sentences(value):
    if isinstance(value, list):
        return [without_sentences(each) for each in value]
    if isinstance(value, dict):
        # A skill or a label may be named `reason` too, but it holds figures and not text.
        sentences = {key for key in SENTENCES if isinstance(value.get(key), str | None)}
        return {key: without_sentences(each) for key, each in without(sentences, value).items()}
    return value


def run_results(checkout):
    """The stable part of the reports in the folder `out`."""
    card = without_sentences(json.loads((checkout.root / "out/scorecard.json").read_text(encoding="utf-8")))
    card = without({"eval_run_id"}, card) | {
        "run": without(UNPINNED_RUN_FIELDS, card["run"]),
        "latency": {"n": card["latency"]["n"]},
        "gates": {gate["name"]: without({"name"}, gate) for gate in card["gates"]},
        "findings": {finding["name"]: without({"name"}, finding) for finding in card["findings"]},
    }
    with (checkout.root / "out/trials.jsonl").open(encoding="utf-8") as trials:
        return card | {"case_ids": sorted({json.loads(line)["case_id"] for line in trials})}


def record_baseline(checkout):
    """Record the prime tier's baseline in a file, write the run's reports to `out`, and give the file's stable part."""
    config = yaml.safe_load(checkout.config.read_text(encoding="utf-8"))
    config["tiers"]["prime"]["baseline"] = "baseline.json"
    checkout.config.write_text(yaml.safe_dump(config, sort_keys=False))
    for command in (["baseline", "record"], ["show", "latest", "--out", "out"]):
        result = checkout.cli(*command)
        assert result.code == 0, result.text
    baseline = json.loads(checkout.config.with_name("baseline.json").read_text(encoding="utf-8"))
    return without({"eval_run_id", "commit"}, baseline)


def as_lines(value, indent=""):
    """JSON in which each small object takes one line, which keeps the files short and their diffs readable."""
    if not isinstance(value, dict) or len(json.dumps(value)) <= 200:
        return json.dumps(value)
    members = [f"{indent} {json.dumps(key)}: {as_lines(each, indent + ' ')}" for key, each in value.items()]
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def assert_golden(name, actual):
    path = Path(__file__).with_name(f"{name}.json")
    if os.environ.get("REWRITE_GOLDEN"):
        rounded = json.loads(json.dumps(actual), parse_float=lambda text: round(float(text), 10))
        path.write_text(as_lines(rounded) + "\n")
    assert differences(json.loads(path.read_text()), actual) == []


def test_the_main_job(checkout):
    result = checkout.cli("datasets/prime.csv", "--max-time", 300, "--job-id", "123X", "--out", "out")
    assert result.code == 0, result.text
    assert_golden("inbox_prime", run_results(checkout))


@pytest.mark.slow
def test_the_inbox_release_tier(checkout):
    result = checkout.cli("run", "--tier", "release", "--out", "out")
    assert result.code == 0, result.text
    assert_golden("inbox_release", run_results(checkout))


@pytest.mark.slow
def test_the_inbox_baseline(checkout):
    assert_golden("inbox_baseline", record_baseline(checkout))


@pytest.mark.slow
def test_orders_and_its_baseline(checkout):
    checkout.config = checkout.root / "examples/orders/evals.yaml"
    assert_golden("orders_baseline", record_baseline(checkout))
    assert_golden("orders", run_results(checkout))


@pytest.mark.slow
def test_orders_with_a_flaky_agent(checkout, monkeypatch):
    checkout.config = checkout.root / "examples/orders/evals.yaml"
    monkeypatch.setenv("ORDERS_AGENT", "flaky")
    result = checkout.cli("run", "--out", "out")
    assert result.code == 1, result.text
    assert_golden("orders_flaky", run_results(checkout))


@pytest.mark.slow
def test_passport_and_its_baseline(checkout):
    checkout.config = checkout.root / "examples/passport/evals.yaml"
    baseline, results = record_baseline(checkout), run_results(checkout)
    # These three digests include a hash of the source code of the example's own grader.
    del baseline["skills"]["check_digits"], results["run"]["graders_digest"], results["run"]["config_digest"]
    assert_golden("passport_baseline", baseline)
    assert_golden("passport", results)


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        ({"new": 1}, True),
        ({"format": 2}, True),
        ({"score": {"value": 0.5, "n": 1, "new": 1}}, True),
        ({"format": 0}, False),
        ({"score": {"value": 0.50001, "n": 1}}, False),
        ({"score": {"value": None, "n": 1}}, False),
        ({"score": {"value": 0.5, "n": True}}, False),
        ({"score": {"value": 0.5}}, False),
        ({"score": None}, False),
        ({"cases": ["a", "b"]}, False),
    ],
)
def test_the_comparison_allows_only_new_keys_and_a_higher_format(change, allowed):
    pinned = {"format": 1, "score": {"value": 0.5, "n": 1}, "cases": ["a"]}
    assert (differences(pinned, pinned | change) == []) == allowed
