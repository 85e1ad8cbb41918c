"""`--fail-fast` saves calls, and never changes the verdict."""

import json
import random

import pytest

# Looks its answer up by case and trial, so that two runs of one project get the same answers.
AGENT = """
import json
from pathlib import Path

def handle(input, ctx):
    here = Path(__file__).parent
    with (here / "calls.log").open("a") as log:
        print(ctx.case_id, ctx.trial, file=log)
    answers = ANSWERS[ctx.case_id]
    if (answer := answers[ctx.trial % len(answers)]) == "crash":
        raise RuntimeError("down")
    return answer

ANSWERS = json.loads(SCRIPT)
"""
LABELS = ["ops", "it", "sales"]


def set_up(project, size, wrong, skill=None, extra=lambda number: {}, **sections):
    """`wrong` gives a case's wrong answers by trial, with None for a right one."""
    rows = [{"id": f"c{n}", "input": f"request {n}", "expected": LABELS[n % 3]} | extra(n) for n in range(size)]
    project.write("cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    answers = {row["id"]: [each or row["expected"] for each in wrong(n)] for n, row in enumerate(rows)}
    project.write("agent.py", AGENT.replace("SCRIPT", repr(json.dumps(answers))))
    skills = {"routing": skill or {"graders": [{"type": "match"}], "gate": {"min": 0.9}}}
    project.configure(skills=skills, **{"tiers": {"prime": {"dataset": "cases.jsonl"}}} | sections)
    (project.root / "calls.log").unlink(missing_ok=True)


@pytest.mark.slow
def test_a_target_that_is_60_percent_wrong_takes_at_most_a_quarter_of_the_calls_and_can_be_resumed(project):
    set_up(project, 1000, lambda n: ["no" if n >= 400 else None])  # sorted, with the right answers first
    stopped = project.cli("run", "--fail-fast", "--job-id", "one")
    assert stopped.code == 1, stopped.text
    assert 100 < (made := len(project.calls())) <= 250
    assert f"Stopped early: routing cannot pass, whatever the other {1000 - made} trials would give." in stopped.out
    assert project.card("one")["trials"]["unreached"] == 1000 - made

    assert project.cli("run", "--job-id", "one").code == 1
    assert len(project.calls()) == len(set(project.calls())) == 1000
    assert project.card("one")["skills"]["routing"]["score"]["value"] == 0.4


def test_a_healthy_target_runs_whole_and_passes(project):
    set_up(project, 100, lambda n: ["no" if n < 10 else None])
    card = project.evaluate(fail_fast=True)
    assert (card.verdict, card.trials.completed, len(project.calls())) == ("pass", 100, 100)


def test_cases_that_must_pass_go_first(project):
    set_up(project, 200, lambda n: ["no" if n == 150 else None], extra=lambda n: {"must_pass": n == 150})
    assert (project.evaluate(fail_fast=True).verdict, len(project.calls())) == ("fail", 16)


@pytest.mark.slow
def test_cases_that_failed_lately_go_first(project):
    strict = {"graders": [{"type": "match"}], "gate": {"min": 1}}
    set_up(project, 200, lambda n: ["no" if n == 150 else None], strict)
    project.evaluate()
    assert (project.evaluate(fail_fast=True).verdict, len(project.calls())) == ("fail", 216)


def test_a_tag_that_fails_goes_before_the_others(project):
    set_up(project, 400, lambda n: ["no" if n % 5 == 0 else None], extra=lambda n: {"tags": [f"topic{n % 5}"]})
    assert project.evaluate(fail_fast=True).verdict == "fail"
    assert len(project.calls()) <= 80  # in any fixed shuffle, 41 failures would take about 200


@pytest.mark.slow
def test_a_broad_drop_from_the_baseline_stops_the_run(project):
    lenient = {"graders": [{"type": "match"}], "gate": {"min": 0}}
    set_up(project, 100, lambda n: [None], lenient)
    project.evaluate(job_id="before")
    set_up(project, 100, lambda n: ["no"], lenient)
    card = project.evaluate(fail_fast=True, baseline="before")
    assert (card.regression.verdict, len(project.calls())) == ("fail", 16)


@pytest.mark.slow
def test_a_resume_still_refuses_another_version_of_the_target(project):
    set_up(project, 100, lambda n: ["no"])
    project.write("version.log", "1")
    reporting = '    ctx.report(version=(here / "version.log").read_text())\n    answers = '
    project.write("agent.py", (project.root / "agent.py").read_text().replace("    answers = ", reporting))
    project.evaluate(fail_fast=True, job_id="one")
    project.write("version.log", "2")
    refused = project.cli("run", "--job-id", "one")
    assert (refused.code, "reports '2' now" in refused.text) == (2, True)


@pytest.mark.slow
def test_it_is_refused_on_workers(project):
    refused = project.cli("run", "--fail-fast", "--workers")
    assert (refused.code, "Leave one of them out" in refused.text) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 4)) for n in range(40)])
def test_it_never_disagrees_with_the_whole_run(project, seed):
    draw = random.Random(seed)
    size, trials, floor = draw.randint(20, 90), draw.choice([1, 1, 3]), draw.choice([0.5, 0.7, 0.9])
    metric = draw.choice(["pass_rate", "mean", "f1", "precision", "recall"])
    gate = draw.choice([{"min": floor}, {"slices": {"tenant": floor}}, {"min": 0}])
    if trials > 1 and draw.random() < 0.5:
        gate = {draw.choice(["pass_k", "pass_at_k"]): {2: floor}}
    skill = {"graders": [{"type": "classification"}], "metric": metric, "gate": gate}
    tiers = {"prime": {"dataset": "cases.jsonl", "trials": trials}}

    def with_share_wrong(share):
        def wrong(n):
            others = [label for label in LABELS if label != LABELS[n % 3]]
            chance = draw.choice([1, 1, 0.5]) if draw.random() < share else 0
            return [draw.choice([*others * 4, "crash"]) if draw.random() < chance else None for _ in range(5)]

        set_up(project, size, wrong, skill, lambda n: {"tenant": f"t{n % 2}"}, tiers=tiers)

    options = {}
    if gate == {"min": 0} or draw.random() < 0.3:
        with_share_wrong(0.1)
        options["baseline"] = project.evaluate().eval_run_id
    with_share_wrong(max(0.0, 1 - floor + draw.uniform(-0.15, 0.4)))
    quick, whole = project.evaluate(fail_fast=True, **options), project.evaluate(**options)
    assert quick.verdict == whole.verdict
    failed = [{gate.name for gate in card.gates if gate.verdict == "fail"} for card in (quick, whole)]
    assert failed[0] <= failed[1]
