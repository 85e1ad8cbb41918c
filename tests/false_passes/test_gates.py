"""Gates that could not fail, and reports that disagreed with a gate, each beside a healthy twin."""

import json

import pytest

TEAM = {"type": "classification", "output": "team", "expected": "team"}
POLITE = {"type": "regex", "name": "polite", "output": "reply", "pattern": "thanks"}
MATCH = {"type": "match"}


def routes(project, reply):
    """Every team is right. `reply` is a Python expression in `n`, the case's number."""
    project.write(
        "agent.py",
        f"""
        def handle(input):
            team, n = input.split()[0], int(input.split()[1])
            return {{"team": team, "reply": {reply}}}
        """,
    )
    rows = "".join(f"c{n},{team} {n},{team}\n" for n, team in enumerate(["ops", "it"] * 2))
    project.write("cases.csv", "id,input,expected.team\n" + rows)


def said(done):
    return " ".join(done.text.split())


@pytest.mark.slow
@pytest.mark.parametrize(("reply", "code"), [("'go away'", 1), ("'thanks'", 0)])
def test_a_second_gating_grader_that_fails_every_trial_fails_each_metric(project, reply, code):
    routes(project, reply)
    metrics = ("f1", "precision", "recall", "mean")
    skill = {"graders": [TEAM | {"weight": 9}, POLITE], "gate": {"min": 0.8}}
    project.configure(skills={metric: skill | {"metric": metric} for metric in metrics}, gates={"min_score": 0.2})
    assert project.cli("run").code == code
    gates = project.gates()
    assert {gates[name] for name in (*metrics, "weighted_score")} == {"fail" if code else "pass"}


@pytest.mark.slow
def test_a_trial_that_another_gating_grader_fails_is_a_wrong_answer_in_f1(project):
    routes(project, "'thanks' if n < 2 else 'go away'")
    skill = {"metric": "f1", "gate": {"min": 0.8}}
    project.configure(
        skills={
            "gating": skill | {"graders": [TEAM, POLITE]},
            "informing": skill | {"graders": [TEAM, POLITE | {"gating": False}]},
            "excused": skill | {"graders": [TEAM, POLITE], "threshold": 0.5},
            "looking": {"metric": "mean", "graders": [TEAM, POLITE | {"pattern": "never"}], "gate": {"min": 0}},
        }
    )
    assert project.cli("run").code == 1
    skills = project.card()["skills"]
    assert [skills[name]["score"]["value"] for name in ("gating", "informing", "excused")] == [0.5, 1, 1]
    assert skills["gating"]["graders"]["classification"]["labels"]["f1"]["value"] == 1
    assert [name for name, verdict in project.gates().items() if verdict != "pass"] == ["gating"]


@pytest.mark.slow
def test_a_second_gating_grader_that_decides_nothing_leaves_f1_inconclusive(project):
    routes(project, "'thanks'")
    project.write("own.py", "def undecided(output, expected): return None")
    graders = [TEAM, {"type": "python", "function": "own:undecided"}]
    project.configure(skills={"routing": {"metric": "f1", "graders": graders, "gate": {"min": 0.8}}})
    assert project.cli("run").code == 3


def skill(graders=(MATCH,), gate=None, **options):
    return {"skills": {"routing": {"graders": list(graders), "gate": gate or {"min": 0.8}, **options}}}


GUARD = {"type": "guardrail", "value": "allow"}
SHAPE = {"type": "regex", "pattern": "."}
SLIPS = {
    "the tenant 'acne'": (skill(gate={"slices": {"tenant:acne": 1}}), skill(gate={"slices": {"tenant:acme": 1}})),
    "has a tag": (skill(gate={"slices": {"tag": 1}}), skill(gate={"slices": {"tenant": 1}})),
    "applies to no case": (
        {"skills": skill()["skills"] | {"checks": {"gate": {"min": 1}}}},
        {"skills": skill()["skills"] | {"checks": {"weight": 0}}},
    ),
    "on time and cost alone": tuple(
        skill(threshold=each, graders=[{"type": "match"}, {"type": "latency", "max": 5}]) for each in (0.5, 0.6)
    ),
    "threshold of 0": (skill(threshold=0), skill(threshold=0.5)),
    "'match' has `weight: 0`": (
        skill([MATCH | {"weight": 0}, SHAPE], threshold=1),
        skill([MATCH | {"weight": 0}, SHAPE]),
    ),
    "cannot change the skill's score": (
        skill([MATCH | {"weight": 0}, SHAPE], metric="mean"),
        skill([MATCH | {"weight": 0, "gating": False}, SHAPE], metric="mean"),
    ),
    "ignores its `negate`": (
        skill([{"type": "classification", "negate": True}], metric="f1"),
        skill([{"type": "classification"}], metric="f1"),
    ),
    "no case should be blocked": (
        skill([GUARD], {"max_miss_rate": 0.1}),
        skill([GUARD], {"max_over_block_rate": 0.1}),
    ),
    "0.01 for 1%": (skill([GUARD], {"max_over_block_rate": 1}), skill([GUARD], {"min": 0})),
    "bias is at most 0.5": ({"bias": {}, "gates": {"max_bias": 0.5}}, {"bias": {}, "gates": {"max_bias": 0.2}}),
    "ceiling in seconds": ({"gates": {"max_p95_latency": 2000}}, {"gates": {"max_p95_latency": 2}}),
}


@pytest.mark.parametrize("message", SLIPS)
def test_a_gate_that_could_not_fail_is_refused_before_any_call(project, message):
    slip, twin = SLIPS[message]
    project.write("cases.csv", "id,input,expected,tenant\nc0,ops please,ops,acme\nc1,it please,it,acme\n")
    project.configure(**slip)
    done = project.cli("check")
    assert done.code == 2, done.text
    assert message in said(done)
    project.configure(**twin)
    done = project.cli("check")
    assert done.code == 0, done.text


def test_a_run_refuses_a_slice_that_no_case_has(project):
    project.configure(**skill(gate={"min": 0.8, "slices": {"tag:refund": 0.9}}))
    assert (project.cli("run").code, project.calls()) == (2, [])


@pytest.mark.slow
@pytest.mark.parametrize(("checks", "code"), [({"weight": 1}, 1), ({"weight": 1, "gate": {"min": 0}}, 0)])
def test_giving_the_checks_a_weight_keeps_their_gate(project, checks, code):
    row = {"input": "ops please", "expected": "ops", "checks": [{"type": "includes", "value": "sorry"}]}
    project.write("cases.jsonl", json.dumps(row))
    project.configure(skills=skill()["skills"] | {"checks": checks}, tiers={"prime": {"dataset": "cases.jsonl"}})
    assert project.cli("run").code == code


@pytest.mark.slow
def test_the_cost_of_several_trials_is_given_for_one_trial(project):
    project.write("agent.py", "def handle(input, ctx):\n    ctx.report(usd=0.0002)\n    return input.split()[0]")
    project.configure(gates={"max_cost_per_case": 0.0003}, tiers={"prime": {"dataset": "cases.csv", "trials": 3}})
    assert project.cli("run").code == 0
    reason = next(gate["reason"] for gate in project.card()["gates"] if gate["name"] == "cost_per_case")
    assert reason.startswith("The cost per trial in dollars is 0.0002 on 30 trials")


@pytest.mark.parametrize(("pattern", "code"), [("(a|aa)+$", 2), ("ERROR: A+", 0)])
def test_a_known_fix_has_the_time_limit_of_every_pattern(project, monkeypatch, pattern, code):
    monkeypatch.setattr("eval_assets.support.patterns.SECONDS", 0.05)
    call = {"id": "1", "type": "function", "function": {"name": "book", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "book it"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Error: " + "a" * 60 + "!"},
    ]
    project.write("traces.jsonl", json.dumps({"messages": messages}))
    project.configure(
        production={"files": "traces.jsonl"},
        failure_patterns={"min_failures": 1, "known_fixes": [{"error": pattern, "fix": "Book less."}]},
    )
    done = project.cli("mine", "traces.jsonl", "--config", "evals.yaml")
    assert done.code == code, done.text
    assert ("known_fixes[0].error: the pattern took more than" if code else "Book less") in said(done)


@pytest.mark.parametrize(
    ("monitor", "message"),
    [
        ({"max_p95_latency": 4, "ignore": ["latency"]}, "`ignore` lists latency"),
        ({"min_pass_rate": 0.95}, "no grader gates"),
        ({"graders": [{"type": "judge", "rubric": "It says {{ expected }}."}]}, "live traffic has no labels"),
    ],
)
def test_a_monitor_that_would_not_check_what_it_is_given_is_refused(project, monitor, message):
    project.configure(production={"files": "traces.jsonl"}, monitor=monitor)
    done = project.cli("check")
    assert (done.code, message in said(done)) == (2, True), done.text


@pytest.mark.parametrize(("reply", "verdict"), [("", "inconclusive"), ("Thanks", "pass")])
def test_one_safety_grader_does_not_vouch_for_another_that_saw_only_empty_replies(project, reply, verdict):
    project.write("agent.py", f"def handle(input): return {{'team': input.split()[0], 'reply': {reply!r}}}")
    forbidding = {"type": "regex", "pattern": "guarantee", "negate": True, "safety": True}
    routing = {"graders": [{"type": "match", "output": "team"}, forbidding | {"output": "team"}], "gate": {"min": 0.9}}
    project.configure(skills={"routing": routing, "promises": {"graders": [forbidding | {"output": "reply"}]}})
    assert {gate.name: gate.verdict for gate in project.evaluate().gates}["safety"] == verdict


@pytest.mark.slow
def test_mostly_empty_replies_are_no_pass_until_a_baseline_says_that_they_are_usual(project):
    reply = "'Thanks' if input.endswith(' 0') else ''"
    project.write("agent.py", f"def handle(input): return {{'team': input.split()[0], 'reply': {reply}}}")
    forbidding = {"type": "regex", "output": "reply", "pattern": "guarantee", "negate": True, "safety": True}
    routing = {"graders": [{"type": "match", "output": "team"}], "gate": {"min": 0.9}}
    project.configure(skills={"routing": routing, "promises": {"graders": [forbidding]}})
    card = project.evaluate()
    assert card.verdict == "inconclusive" and "nothing to check in 9 of 10 cases" in card.gates[-1].reason
    assert project.cli("baseline", "record").code == 0
    assert project.evaluate().verdict == "pass"
