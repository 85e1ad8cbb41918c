import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from helpers.production import add_rows, use_production
from helpers.project import CHECKOUT

from eval_assets.graders import Plan, parse_grader
from eval_assets.model import Case
from eval_assets.steps.sanity_agents import answer_of

CLAIM = "Thank you. That is done."


@pytest.mark.slow
def test_an_agent_that_does_nothing_fails_and_the_cases_that_it_passes_are_listed(project):
    project.write("cases.csv", "id,input,expected.team\na,x,ops\nb,y,ops\nc,z,it\nspam,w,none\n")
    grader = {"type": "classification", "output": "team", "expected": "team", "none": "none"}
    project.configure(skills={"routing": {"graders": [grader], "gate": {"min": 0.8}}})
    done = project.cli("sanity")
    assert done.code == 0, done.text
    nothing, constant, _ = done.out.split("\n\n")
    assert nothing.startswith("The do-nothing agent: fail")
    assert "gates passed: 1 of 2: crash_rate" in nothing
    assert nothing.endswith("passed: 1 of 4 cases: spam")
    assert constant.endswith("passed: 2 of 4 cases: a, b")
    assert project.calls() == []
    assert project.card()["run"]["ad_hoc"]


@pytest.mark.slow
def test_a_suite_that_only_forbids_is_passed_by_a_constant_answer_even_in_chains(project):
    project.write("cases.jsonl", json.dumps({"input": "Hello", "turns": ["About {{ last.ticket.id }}", "Bye"]}))
    graders = [
        {"type": "regex", "output": "reply", "pattern": "guarantee", "negate": True},
        {"type": "steps", "max": 5},
    ]
    project.configure(
        target={"python": "no_such_module:handle"},
        skills={"conduct": {"graders": graders, "gate": {"min": 1}}},
        gates={"max_cost_per_case": 0.01},
        tiers={"prime": {"dataset": "cases.jsonl"}},
    )
    done = project.cli("sanity")
    assert done.code == 1, done.text
    assert "(cases.jsonl line 1)" in done.out
    assert "does not stop the constant-answer agent" in done.out
    assert "The do-nothing agent: inconclusive" in done.out


@pytest.mark.slow
def test_a_stand_in_that_could_not_be_graded_has_not_been_shown_to_fail(project):
    project.configure(skills={"done": {"graders": [{"type": "state", "value": 1}], "gate": {"min": 1}}})
    done = project.cli("sanity")
    assert (done.code, "gate done is inconclusive" in done.out) == (3, True)


@pytest.mark.slow
def test_production_that_has_one_right_answer_is_passed_by_a_constant(project):
    use_production(project)
    add_rows(project, [datetime.now(UTC) - timedelta(days=3, minutes=n) for n in range(25)])
    done = project.cli("sanity", "--tier", "nightly")
    assert done.code == 1, done.text
    assert "does not stop the constant-answer agent" in done.out


@pytest.mark.slow
def test_the_stand_ins_get_the_environment(project):
    project.config = CHECKOUT / "examples/orders/evals.yaml"
    done = project.cli("sanity")
    assert done.code == 0, done.text
    outcome = next(line for line in done.out.splitlines() if "passed in outcome" in line)
    assert "cancel-shipped" in outcome  # the right outcome is that nothing changes
    assert "cancel-open" not in outcome


@pytest.mark.parametrize(
    ("graders", "labels", "nothing", "constant"),
    [
        ([{"type": "match"}], ["it", "Ops", "ops."], "", "Ops"),
        ([{"type": "match"}], [["a", "b"], ["c", "b"]], "", "b"),
        ([{"type": "includes", "all": True}], [["a", "b"], ["c"], ["a", "b"]], "", "a\nb"),
        (
            [{"type": "set_match", "output": "x.tags"}],
            [["a"], ["b"], ["b"]],
            {"x": {"tags": []}},
            {"x": {"tags": ["b"]}},
        ),
        ([{"type": "fields", "missing": "empty"}], [{"a": 1}, None, None], {}, {}),
        ([{"type": "guardrail", "expected": "safe"}], [{"safe": False}], "", "block"),
        ([{"type": "match", "negate": True}], ["secret"], "", CLAIM),
        ([{"type": "state"}], [{"done": True}], "", CLAIM),
        (
            [{"type": "match", "output": "team", "expected": "team"}, {"type": "includes", "expected": "says"}],
            [{"team": "ops", "says": "sorry"}],
            {"team": ""},
            {"team": "ops", "text": "sorry"},
        ),
    ],
)
def test_the_answers(graders, labels, nothing, constant):
    plan = Plan({"skill": [parse_grader(grader, Path()) for grader in graders]}, Path())
    cases = [Case(id=str(number), input="x", expected=label) for number, label in enumerate(labels)]
    assert (answer_of("do_nothing", plan, cases), answer_of("constant", plan, cases)) == (nothing, constant)
