import json
import subprocess
import sys

import pytest
from helpers.model_server import ModelServer
from helpers.production import use_production

from eval_assets.cases import read_cases
from eval_assets.config import load_project
from eval_assets.steps.planned_calls import planned_calls

HOSTED = {"provider": "anthropic", "model": "claude-haiku-4-5"}
JUDGED = {"tone": {"graders": [{"type": "judge", "rubric": "It is polite."}]}}


@pytest.mark.slow
def test_check_prints_the_plan_without_a_call_or_dagster(project):
    tiers = {"prime": {"dataset": "cases.csv"}, "release": {"dataset": "cases.csv"}}
    with ModelServer() as server:
        project.configure(tiers=tiers, judge=server.spec(), skills=JUDGED)
        project.cli("check")  # leaves the findings, which saves the next process Great Expectations
        script = "import sys; from eval_assets.cli import invoke; print(invoke(['check']), 'dagster' in sys.modules)"
        out = subprocess.run([sys.executable, "-c", script], cwd=project.root, capture_output=True, text=True).stdout
    assert "10 cases, 1 trial each: 10 target calls, up to 10 judge calls" in out
    assert "10 cases, 3 trials each: 30 target calls, up to 30 judge calls" in out
    assert out.endswith("2 of 2 tiers.\n0 False\n")
    assert project.calls() == server.requests == []


@pytest.mark.slow
def test_the_plan_is_the_number_of_calls_that_a_run_makes(project):
    rows = [
        {"input": "Ops IS down", "expected": {"city": "a", "day": "b"}, "turns": ["and now?", {"user": "Insist."}]},
        {"input": "It IS slow", "expected": {"city": "c"}, "checks": [{"type": "judge", "rubric": "It is short."}]},
    ]
    project.write("cases.jsonl", "\n".join(map(json.dumps, rows)))
    verdict = {"reasoning": "Fine.", "verdict": "correct"}
    with (
        ModelServer(lambda request: {"city": f"x{request.number}", "day": f"y{request.number}"}) as target,
        ModelServer("go on") as user,
        ModelServer([verdict]) as judge,
    ):
        project.configure(
            target={"chat": target.spec(), "user": user.spec()},
            judge=judge.spec(model="judge"),
            skills=JUDGED | {"facts": {"graders": [{"type": "fields", "judge": True}]}},
            tiers={"prime": {"dataset": "cases.jsonl", "trials": 2, "variants": {"robustness": ["lowercase"]}}},
        )
        assert project.cli("run").code == 0
    tier = load_project(project.config).tier("prime")
    cases = read_cases(tier.dataset)
    planned = planned_calls(tier, cases + tier.spec.variants.of(cases))
    assert (planned.target, planned.user, planned.judge) == (16, 4, 32)
    assert [len(each.requests) for each in (target, user, judge)] == [16, 4, 32]
    assert str(planned).startswith("2 cases and 2 variants with 4 later turns, 2 trials each: 16 target calls, 4 calls")


def test_an_error_in_one_tier_does_not_hide_the_next(project):
    project.write("twice.csv", "id,input,expected\na,x,ops\na,y,it\n")
    tiers = {"broken": {"dataset": "twice.csv"}, "prime": {"dataset": "cases.csv", "limits": {"max_calls": 4}}}
    project.configure(tiers=tiers)
    done = project.cli("check")
    assert done.code == 2
    assert "twice.csv" in done.err
    assert "prime: ready" in done.out
    assert "warning: limits.max_calls is 4, and the plan has up to 10 calls" in done.out
    assert project.cli("check", "--tier", "prime").code == 0
    assert project.cli("check", "twice.csv").code == 2


@pytest.mark.parametrize(
    ("sections", "why"),
    [
        ({"target": {"http": "${NO_SUCH_URL}"}}, "NO_SUCH_URL is not set"),
        ({"target": {"chat": HOSTED}}, "Set ANTHROPIC_API_KEY"),
        ({"judge": HOSTED, "skills": JUDGED}, "Set ANTHROPIC_API_KEY"),
    ],
)
def test_what_this_environment_lacks_is_named_and_the_rest_is_checked(project, sections, why):
    project.configure(**sections)
    done = project.cli("check")
    assert done.code == 3
    assert why in done.out
    assert "10 target calls" in done.out


def test_a_missing_key_does_not_hide_a_broken_prompt(project):
    project.configure(target={"chat": HOSTED | {"prompt": "{{ input.subject }}"}})
    done = project.cli("check")
    assert (done.code, "subject" in done.err) == (2, True)


@pytest.mark.slow
def test_production_out_of_reach_is_not_an_error_but_a_wrong_table_is(project):
    use_production(project)
    config = project.config.read_text()
    for url in ("${NO_SUCH_URL}", "sqlite:///absent.db"):
        project.config.write_text(config.replace("sqlite:///prod.db", url))
        done = project.cli("check")
        assert (done.code, "nightly: not fully checked" in done.out, "2 of 3 tiers" in done.out) == (0, True, True)
    project.config.write_text(config.replace("messages", "mesages"))
    assert project.cli("check").code == 2
