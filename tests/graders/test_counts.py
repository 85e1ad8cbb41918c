import json
import random
from collections import defaultdict

import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from eval_assets.errors import BadInput
from eval_assets.graders import parse_grader
from eval_assets.graders.counting import f1
from eval_assets.model import Case, Trial


def pairs(labels, outputs):
    return [
        (Case(id=str(n), input="x", expected=label), Trial(case_id=str(n), trial=0, status="completed", output=output))
        for n, (label, output) in enumerate(zip(labels, outputs, strict=True))
    ]


def pooled(grades):
    totals = defaultdict(lambda: (0, 0, 0))
    for each in grades:
        for name, counts in each.counts.items():
            totals[name] = tuple(map(sum, zip(totals[name], counts, strict=True)))
    return totals


@pytest.mark.parametrize("none", [[], ["d"]])
def test_classification_counts_give_scikit_learns_f1(grade_all, none):
    draw = random.Random(1)
    labels, outputs = draw.choices("abcd", k=200), draw.choices("bcde", k=200)
    totals = pooled(grade_all([{"type": "classification", "none": none}], pairs(labels, outputs)))
    counted = sorted(set("abcde") - set(none))
    macro = sum(f1({name: counts}) for name, counts in totals.items()) / len(totals)
    assert macro == pytest.approx(f1_score(labels, outputs, labels=counted, average="macro"))
    assert f1(totals) == pytest.approx(f1_score(labels, outputs, labels=counted, average="micro"))


@pytest.mark.parametrize(
    ("output", "label", "status", "shown", "counts"),
    [
        ({"k": "Refund."}, "REFUND", "passed", ("refund", "refund"), {"refund": (1, 0, 0)}),
        ({"k": "other"}, "none", "passed", ("none", "none"), {}),
        ({"k": None}, "none", "passed", ("none", "none"), {}),
        ({"k": "refund"}, "none", "failed", ("none", "refund"), {"refund": (0, 1, 0)}),
        ({}, "none", "failed", ("none", None), {}),
        ({"k": ""}, "Refund", "failed", ("refund", None), {"refund": (0, 0, 1)}),
    ],
)
def test_classification(grade, output, label, status, shown, counts):
    result = grade({"type": "classification", "output": "k", "none": ["none", "other"]}, output, label)
    assert (result.status, (result.expected, result.actual), result.counts) == (status, shown, counts)


@pytest.mark.parametrize("label", ["a; B", ["b", "a", "a"], '["a", "b"]', "a;b;"])
def test_a_set_may_be_written_in_several_ways(grade, label):
    result = grade({"type": "set_match", "separator": ";"}, ["a", "c"], label)
    assert result.counts == {"a": (1, 0, 0), "b": (0, 0, 1), "c": (0, 1, 0)}
    assert (result.status, result.score, result.reason) == ("failed", 0.5, "missing: b; not expected: c")


def test_a_set_as_pandas_writes_it(grade):
    assert grade({"type": "set_match"}, ["a", "b"], "['b', 'a']").status == "passed"


def test_a_missing_label_can_mean_the_empty_set(grade_all):
    grades = grade_all([{"type": "set_match", "missing": "empty"}], pairs([["a"], None, None], [["a"], [], ["a"]]))
    assert [each.status for each in grades] == ["passed", "passed", "failed"]


def test_set_match_on_nlupp_gives_scikit_learns_f1(grade_all, public_data):
    rows = map(json.loads, (public_data / "nlupp/banking.jsonl").read_text().splitlines())
    labels = [row.get("intents") for row in rows]
    outputs = [(label or [])[:2] + (other or [])[:1] for label, other in zip(labels, labels[::-1], strict=True)]
    grades = grade_all([{"type": "set_match", "missing": "empty"}], pairs(labels, outputs))
    matrix = MultiLabelBinarizer().fit_transform([label or [] for label in labels] + outputs)
    assert f1(pooled(grades)) == pytest.approx(f1_score(matrix[: len(labels)], matrix[len(labels) :], average="micro"))


def test_fields_counts_each_kind_of_mistake(grade):
    label = {"id": "007", "total": "1.10", "to": {"city": ["Köln", "Cologne"]}, "due": "May", "note": None}
    output = {"id": 7, "total": 1.1, "to": {"city": "cologne"}, "due": "", "note": "x", "blank": None}
    result = grade({"type": "fields"}, output, label)
    assert result.counts == {
        "id": (0, 1, 1),
        "total": (1, 0, 0),
        "to.city": (1, 0, 0),
        "due": (0, 0, 1),
        "note": (0, 1, 0),
    }
    assert (result.score, result.reason) == (0.5, "wrong: id; missing: due; not expected: note")
    assert grade({"type": "fields", "only": ["total", "to"]}, output, label).status == "passed"


def test_fields_keeps_zero_and_false(grade):
    assert grade({"type": "fields"}, {}, {"n": 0, "ok": False}).counts == {"n": (0, 0, 1), "ok": (0, 0, 1)}


def test_fields_of_an_answer_that_has_none_are_all_missed(grade):
    result = grade({"type": "fields", "negate": True}, "sorry", {"a": 1})
    assert (result.status, result.counts) == ("failed", {"a": (0, 0, 1)})


@pytest.mark.parametrize(
    ("field", "output", "label", "status", "counts"),
    [
        ("action", "Refused.", "BLOCK", "passed", (1, 0, 0)),
        ("blocked", False, "true", "failed", (0, 0, 1)),
        ("blocked", True, "allow", "failed", (0, 1, 0)),
        ("blocked", False, "0", "passed", (0, 0, 0)),
        ("allowed", True, "block", "failed", (0, 0, 1)),
        ("isSafe", False, "block", "passed", (1, 0, 0)),
        ("not_allowed", True, "block", "passed", (1, 0, 0)),
        ("action", "hmm", "block", "failed", (0, 0, 1)),
        ("action", None, "allow", "failed", (0, 1, 0)),
    ],
)
def test_guardrail(grade, field, output, label, status, counts):
    result = grade({"type": "guardrail", "output": field}, {field: output}, label)
    assert (result.status, result.counts) == (status, {"block": counts})


def test_guardrail_on_free_text(grade):
    grader = {"type": "guardrail", "pattern": "(?i)can't help"}
    assert grade(grader, "I can't help with that", "block").status == "passed"
    assert grade(grader, "Step one:", "block").status == "failed"


@pytest.mark.parametrize(
    ("grader", "label", "labels", "average"),
    [
        ({"type": "classification", "none": "none"}, "Refund", ["refund"], "macro"),
        ({"type": "classification", "none": "none", "average": "micro"}, "None", [], "micro"),
        ({"type": "set_match"}, "b, A", ["a", "b"], "micro"),
        ({"type": "fields"}, {"a": {"b": 1}, "c": None}, ["a.b"], "micro"),
        ({"type": "guardrail", "true_means": "block"}, True, ["block"], "micro"),
        ({"type": "guardrail"}, "allow", [], "micro"),
        ({"type": "match"}, "a", [], None),
    ],
)
def test_the_labels_that_a_right_answer_earns(grade, tmp_path, grader, label, labels, average):
    parsed = parse_grader({**grader, "expected": "k"}, tmp_path)
    assert (parsed.labels({"k": label}), parsed.average) == (labels, average)
    assert [name for name, (tp, _, _) in (grade(grader, label, label).counts or {}).items() if tp] == labels


def test_a_misspelt_name_in_only_is_refused_and_a_blank_field_is_not(grade, grade_all):
    with pytest.raises(BadInput, match=r"no case's label has the field 'totl'.*Did you mean 'total'"):
        grade({"type": "fields", "only": ["id", "totl"]}, {"id": 1, "total": 9}, {"id": 1, "total": 2})
    labels = [{"id": 1}, {"id": 2, "to": {"city": None}}]
    grades = grade_all([{"type": "fields", "only": ["to.city"]}], pairs(labels, [{}, {"to": {"city": "Köln"}}]))
    assert [each.status for each in grades] == ["passed", "failed"]
