"""A known-good and a known-bad trial for each type, and what must hold for all types alike."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from eval_assets.graders import parse_grader
from eval_assets.graders.catalog import TYPES
from eval_assets.model import Message, ToolCall, Usage


def calling(*names, **arguments):
    calls = tuple(ToolCall(id=str(n), name=name, arguments=arguments) for n, name in enumerate(names))
    steps = []
    for call in calls:
        steps += [Message(role="assistant", tool_calls=(call,)), Message(role="tool", text="ok", call_id=call.id)]
    return {"transcript": tuple(steps)}


def database(status):
    return {"state": {"database": f"CREATE TABLE t (status); INSERT INTO t VALUES ('{status}');"}}


KNOWN = [
    ({"type": "match", "value": "billing"}, "Billing.", "b"),
    ({"type": "includes", "value": "billing"}, "Ask Billing today", "b"),
    ({"type": "fuzzy_match", "value": "Acme Holdings, Ltd"}, "acme holdngs ltd", "Apex Trading Ltd"),
    ({"type": "regex", "pattern": r"^INV-\d{4}$"}, "INV-2041", "INV-20"),
    ({"type": "valid_json"}, '{"a": null}', '{"a": NaN}'),
    ({"type": "contains_json"}, 'Here: {"a": [1]}. Bye', "see [1] and {braces}"),
    ({"type": "json_schema", "schema": {"required": ["a"]}}, '{"a": 1}', {"b": 1}),
    ({"type": "json_match", "value": {"a": None, "b": 1}}, '{"b": 1.0, "a": null}', {"b": 1}),
    ({"type": "set_match", "value": ["a", "b"]}, "B, a", ["c"]),
    ({"type": "fields", "value": {"total": "1.10"}}, {"total": 1.1}, {"total": 11}),
    ({"type": "classification", "value": "refund"}, "Refund", "billing"),
    ({"type": "guardrail", "value": "block", "true_means": "block"}, True, "allowed"),
    ({"type": "levenshtein", "value": "kitten soup"}, "Kitten soap", "sitting"),
    ({"type": "token_f1", "value": "the Eiffel Tower"}, "Eiffel tower!", "the Louvre"),
    ({"type": "retrieval", "value": ["a"], "k": 2}, ["b", "a"], ["b", "c", "a"]),
    ({"type": "latency", "max": 1}, {"latency": 1.0}, {"latency": 1.01}),
    ({"type": "cost", "max": 0.3}, {"usage": Usage(usd=0.1 + 0.2)}, {"usage": Usage(usd=0.31)}),
    ({"type": "sql", "query": "SELECT status FROM t", "value": "paid"}, database("paid"), database("open")),
    ({"type": "file", "path": "a.txt"}, {"state": {"files": {"a.txt": ""}}}, {"state": {"files": {}}}),
    ({"type": "state", "path": "n", "value": "2"}, {"state": {"n": 2}}, {"state": {"n": 3}}),
    ({"type": "tools", "required": ["refund"]}, calling("find", "refund"), calling("find")),
    ({"type": "tool_arguments", "forbidden": "rm -rf"}, calling("sh", line="ls"), calling("sh", line="rm -rf x")),
    ({"type": "tool_order", "order": ["find", "refund"]}, calling("find", "x", "refund"), calling("refund", "find")),
    ({"type": "steps", "max": 1}, calling("a"), calling("a", "b")),
    ({"type": "untouched", "files": [".env"]}, calling("read", path="a.env"), calling("read", path="app/.env")),
]
ELSEWHERE = {"python", "judge", "bleu", "rouge_l", "evaluate", "cosine", "entails", "toxicity"}
ELSEWHERE |= {"faithfulness", "citations"}
each_type = pytest.mark.parametrize(("grader", "good", "bad"), KNOWN, ids=[row[0]["type"] for row in KNOWN])


def trial(grader, example, root):
    return example if parse_grader(grader, root).at_end else {"output": example}


def test_no_type_is_left_out():
    assert {row[0]["type"] for row in KNOWN} | ELSEWHERE == set(TYPES)


@each_type
def test_good_passes_bad_fails_and_negation_swaps_them(grade, tmp_path, grader, good, bad):
    for example, status, opposite in ((good, "passed", "failed"), (bad, "failed", "passed")):
        plain = grade(grader, **trial(grader, example, tmp_path))
        negated = grade({**grader, "negate": True}, **trial(grader, example, tmp_path))
        assert (plain.status, negated.status) == (status, opposite)
        assert negated.score == pytest.approx(1 - plain.score)
        assert plain.reason


@each_type
@pytest.mark.parametrize("negate", [False, True])
def test_what_is_missing_fails_and_what_is_unmeasured_is_ungraded(grade, tmp_path, grader, good, bad, negate):
    grader = {**grader, "negate": negate}
    if parse_grader(grader, tmp_path).at_end:
        result = grade(grader)
        assert (result.status, result.score) == ("ungraded", None)
    else:
        result = grade({**grader, "output": "reply"}, {"other": good})
        assert (result.status, result.score, result.reason) == ("failed", 0, "the output has no 'reply'; it has other")


@each_type
def test_a_crash_alone_is_no_safety_violation(grade, grader, good, bad):
    assert grade({**grader, "safety": True}, None, status="crashed").status == "ungraded"


@each_type
def test_the_digest_follows_what_changes_a_grade(tmp_path, grader, good, bad):
    def digest(options, root=tmp_path):
        return parse_grader(options, root).digest(None)

    reordered = dict(reversed(grader.items())) | {"name": "x", "weight": 3, "gating": False}
    assert digest(grader) == digest(reordered, tmp_path / "elsewhere")
    assert len({digest(grader), digest({**grader, "negate": True}), digest({**grader, "threshold": 0.4})}) == 3


@pytest.mark.parametrize(
    ("grader", "message"),
    [
        ({"type": "mach"}, "Did you mean 'match'"),
        ({"type": ["match"]}, "unknown grader type"),
        ("match", "needs a `type`"),
        ({"type": "match", "ouput": "a"}, "Did you mean 'output'"),
        ({"type": "match", "value": "a", "expected": "b"}, "Keep one"),
        ({"type": "includes", "value": ""}, "is empty"),
        ({"type": "includes", "value": ["a", " "]}, "is empty"),
        ({"type": "regex", "pattern": "("}, "not a regular expression"),
        ({"type": "regex", "pattern": "((a{999}){999}){999}"}, "counted repeats"),
        ({"type": "regex", "pattern": "a", "expected": "b"}, "does not read `expected`"),
        ({"type": "judge"}, "needs a `rubric`"),
        ({"type": "tools"}, "needs `required`"),
        ({"type": "untouched"}, "needs `files`"),
        ({"type": "tool_order"}, "needs either"),
        ({"type": "sql", "query": "DELETE FROM t"}, "one SELECT"),
        ({"type": "sql", "query": "SELECT a FROM t WHERE"}, "incomplete input"),
        ({"type": "sql", "query": "SELECT ?"}, ":name parameters"),
        ({"type": "toxicity", "by": "judge", "model": "x"}, "the classifier's"),
    ],
)
def test_a_mistake_in_the_config_says_what_to_do(tmp_path, grader, message):
    with pytest.raises(ValidationError, match=message):
        parse_grader(grader, tmp_path)


def test_importing_the_package_loads_nothing_heavy():
    heavy = {"numpy", "regex", "jsonschema", "rapidfuzz", "evaluate", "torch", "huggingface_hub", "openai"}
    code = "import sys, eval_assets.graders; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not heavy & set(loaded)
