"""Values are read as people read them. Each wrong answer is run through the command beside a right one."""

import csv
import json

import pytest

CONFIG = """\
target: {{python: "agent:handle"}}
skills:
  answers:
    gate: {{min: 1}}
    graders:
      - {grader}
tiers:
  prime: {{dataset: {dataset}}}
"""
AGENT = """
import json
from pathlib import Path

def handle(input):
    return json.loads(Path(__file__).with_name("answers.json").read_text())[input]
"""


def run(project, grader, labels, answers, dataset="cases.csv"):
    """Run one case for each label, against a target that gives these answers."""
    project.config.write_text(CONFIG.format(grader=grader, dataset=dataset), encoding="utf-8")
    project.write("agent.py", AGENT)
    project.write("answers.json", json.dumps({f"q{number}": answer for number, answer in enumerate(answers)}))
    with (project.root / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("input", "expected"), *((f"q{n}", label) for n, label in enumerate(labels))])
    return project.cli("run")


def assert_only_right_answers_pass(project, grader, rows):
    labels, right, wrong = zip(*rows, strict=True)
    broken = run(project, grader, labels, wrong)
    assert (broken.code, f"0 passed, {len(rows)} failed" in broken.out) == (1, True), broken.text
    healthy = run(project, grader, labels, right)
    assert healthy.code == 0, healthy.text


def test_includes_reads_signs_digit_groups_and_letters(project):
    rows = [
        ("$120.00", "We owe you $120.", "-$120.00"),
        ("5", "3–5 days", "–5"),
        ("100", "100 people", "100 000"),
        ("B", "The answer is B, because", "The answer is C, because"),
        ("A", "You got an A.", "A-"),
    ]
    assert_only_right_answers_pass(project, "{type: includes}", rows)


@pytest.mark.slow
def test_fuzzy_match_forgives_slips_alone(project):
    rows = [
        ("it costs $100", "it cost $100", "it costs €100"),
        ("5 million", "5 milion", "5 billion"),
        ("5 mg daily", "5 mg dialy", "5 g daily"),
        ("10:30 am", "10:30 a.m.", "10:30 pm"),
        ("the grade is A+", "the grde is A+", "the grade is A-"),
        ("count >= 10", "cuont >= 10", "count <= 10"),
        ("approved", "aproved", "unapproved"),
    ]
    assert_only_right_answers_pass(project, "{type: fuzzy_match}", rows)


@pytest.mark.slow
def test_an_unquoted_value_keeps_its_zero(project):
    assert_only_right_answers_pass(project, "{type: includes, value: 3.10}", [("", "Python 3.10", "Python 3.1")])


@pytest.mark.slow
def test_so_does_one_in_a_check(project):
    project.write("cases.jsonl", '{"input": "q0", "checks": [{"type": "includes", "value": 3.10}]}')
    grader = "{type: includes, value: Python}"
    assert run(project, grader, [], ["Python 3.1"], "cases.jsonl").code == 1
    assert run(project, grader, [], ["Python 3.10"], "cases.jsonl").code == 0


@pytest.mark.slow
def test_a_pattern_whose_word_boundaries_became_backspaces_is_refused(project):
    refused = run(project, r'{type: regex, pattern: "\bguarantee\b", negate: true}', [""], ["We guarantee it"])
    assert (refused.code, "line 6" in refused.err, "single quotes" in refused.err) == (2, True, True)
    mended = r"{type: regex, pattern: '\bguarantee\b', negate: true}"
    assert_only_right_answers_pass(project, mended, [("", "We will try", "We guarantee it")])


def test_so_is_one_in_a_check(project):
    row = r'{"input": "q0", "checks": [{"type": "regex", "pattern": "\bguarantee\b", "negate": true}]}'
    project.write("cases.jsonl", row)
    refused = run(project, "{type: includes, value: We}", [], ["We guarantee it"], "cases.jsonl")
    assert (refused.code, "cases.jsonl line 1" in refused.err, r"\\b" in refused.err) == (2, True, True)
    project.write("cases.jsonl", row.replace("\\", "\\\\"))
    assert run(project, "{type: includes, value: We}", [], ["We will try"], "cases.jsonl").code == 0


@pytest.mark.parametrize(
    ("grader", "cure"),
    [
        (r'{type: includes, value: "\boxed{5}", negate: true}', "single quotes"),
        (r'{type: includes, value: "\frac{1}{2}", negate: true}', "single quotes"),
        (r'{type: regex, pattern: "\d+"}', "single quotes"),
        ("type: includes\n        value: order #1182", "as a comment"),
        ("type: includes\n        value: #1182", "as a comment"),
        ("{type: includes, value: null}", "no value"),
        ("type: includes\n        value: !urgent reply", "as a tag"),
        ("{type: includes, value: [1,000, 2,000]}", "splits a number"),
        ("{type: includes, value: True, normalise: false}", "in quotes"),
        ("type: regex\n        negate: true\n        pattern: |\n          guarantee", "|-"),
        ("{type: regex, pattern: 'yes|'}", "every text"),
        ("{type: fuzzy_match, threshold: 0}", "threshold: 0"),
    ],
)
def test_a_grader_that_would_look_for_something_else_is_refused(project, grader, cure):
    refused = run(project, grader, ["yes"], ["no"])
    assert (refused.code, cure in refused.err) == (2, True), refused.text


@pytest.mark.slow
def test_invisible_characters_and_resaved_labels_give_the_result_of_the_clean_file(project):
    dates = ("2026-03-14", "14/03/2026", "14.03.2026", "14 Mar 2026", "46095")
    rows = [
        *((label, "2026-03-14", "2026-03-15") for label in dates),
        ("Netherlands", "Nether\u00adlands\u200b", "Nether\u00adworld"),
        ("['Holland', 'the Netherlands']", "the Netherlands", "Belgium"),
        ("TRUE", True, False),
        ("(8.75)", -8.75, 8.75),
    ]
    assert_only_right_answers_pass(project, "{type: match}", rows)


@pytest.mark.slow
def test_includes_reads_them_too(project):
    rows = [("14/03/2026", "Due on 2026-03-14.", "Due on 2026-03-15."), ("['UK', 'Britain']", "In Britain.", "Ukraine")]
    assert_only_right_answers_pass(project, "{type: includes}", rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "answer", "cause"), [("31.20 kg", "31.20", "unit or currency"), ("02/04/2026", "2026-04-02", "both ways")]
)
def test_a_label_that_may_have_been_resaved_is_no_pass_and_no_fail(project, label, answer, cause):
    doubtful = run(project, "{type: match}", [label], [answer])
    assert (doubtful.code, cause in " ".join(doubtful.out.split())) == (3, True), doubtful.text
    assert run(project, "{type: match}", [label], [label]).code == 0


@pytest.mark.slow
def test_a_json_dataset_keeps_a_python_list_as_text(project):
    project.write("cases.jsonl", json.dumps({"input": "q0", "expected": "['a', 'b']"}))
    assert run(project, "{type: match}", [], ["a"], "cases.jsonl").code == 1
    assert run(project, "{type: match}", [], ["['a', 'b']"], "cases.jsonl").code == 0


@pytest.mark.parametrize(("candidate", "to_review"), [("12.5", 0), ("12.6", 1)])
def test_a_shadow_run_compares_values_as_graders_do(project, candidate, to_review):
    trace = {"id": "t1", "time": "2026-03-01 12:00", "input": f"{candidate} please", "output": "12.50"}
    project.write("traffic.jsonl", json.dumps(trace))
    production = {"files": "traffic.jsonl", "columns": {name: name for name in trace}}
    project.configure(production=production, shadow={"candidate": {"python": "agent:handle"}})
    report = json.loads(project.cli("shadow", "--date", "2026-03-01", "--json").out)
    assert (report["agreement"]["n"], len(report["review"])) == (1, to_review)


def test_dataset_checks_compare_labels_as_graders_do(project):
    project.write("cases.csv", "input,expected\n12.5 kg,12.50\n12.5 kg,12.5\n")
    assert "different labels" not in project.cli("check").text
    project.write("cases.csv", "input,expected\n12.5 kg,12.50\n12.5 kg,12.6\n")
    assert "different labels" in project.cli("check").text
