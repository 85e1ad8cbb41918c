"""The life of a baseline, and the regression gate's repeats."""

import json

import pytest
from helpers.project import AGENT, CASES

BROKEN = AGENT.replace("return input", "return 'wrong' if ctx.case_id == 'c3' else input")
ONE_SLIP = AGENT.replace("return input", "return 'wrong' if (ctx.case_id, ctx.trial) == ('c3', 0) else input")


@pytest.fixture
def recorded(project):
    project.commit()
    result = project.cli("baseline", "record", "--job-id", "base")
    assert result.code == 0, result.text
    assert len(project.calls()) == 50
    project.write("calls.log", "")
    return project


def baseline_of(project):
    return project.cli("baseline", "show").out.split("is run ")[1].split(",")[0]


@pytest.mark.slow
def test_one_broken_case_is_red_above_the_floor_and_only_it_is_repeated(recorded):
    recorded.write("agent.py", BROKEN)
    assert recorded.cli().code == 1
    card = recorded.card()
    assert recorded.gates() == {"routing": "pass", "crash_rate": "pass", "regression": "fail"}
    assert [(flip["case_id"], flip["change"]) for flip in card["regression"]["flips"]] == [("c3", "broken")]
    assert {call.split()[0] for call in recorded.calls()[10:]} == {"c3"}
    assert (card["skills"]["routing"]["passed"], card["skills"]["routing"]["failed"]) == (9, 1)


@pytest.mark.slow
def test_one_slip_is_flaky_and_green(recorded):
    recorded.write("agent.py", ONE_SLIP)
    assert recorded.cli().code == 0
    assert [flip["change"] for flip in recorded.card()["regression"]["flips"]] == ["flaky"]


@pytest.mark.slow
def test_a_passing_run_on_the_default_branch_tops_up_only_new_cases(recorded):
    recorded.write("cases.csv", CASES + "new,ops more,ops\n")
    recorded.commit()
    assert recorded.cli("--job-id", "next").code == 0
    assert baseline_of(recorded) == "next"
    assert sorted(recorded.calls()[11:]) == ["new 1", "new 2", "new 3", "new 4"]
    assert "55/55" in recorded.cli("baseline", "show").out


@pytest.mark.slow
def test_other_branches_dirty_trees_ad_hoc_datasets_and_cut_short_runs_leave_it(recorded):
    recorded.write("other.csv", CASES)
    recorded.cli()
    recorded.commit()
    recorded.cli("other.csv")
    recorded.configure(limits={"max_calls": 9})
    recorded.commit()
    recorded.cli()
    recorded.configure()
    recorded.git("switch", "-c", "feature")
    recorded.commit()
    assert recorded.cli().code == 0
    assert recorded.cli("baseline", "record").code == 2
    assert baseline_of(recorded) == "base"


@pytest.mark.slow
def test_a_red_run_replaces_it_only_by_accept(recorded):
    recorded.write("agent.py", BROKEN)
    recorded.commit()
    assert recorded.cli("--job-id", "red").code == 1
    assert recorded.cli("baseline", "record").code == 1
    assert baseline_of(recorded) == "base"
    assert recorded.cli("baseline", "accept", "red").code == 0
    assert baseline_of(recorded) == "red"
    assert recorded.cli().code == 0


@pytest.mark.slow
def test_a_baseline_in_a_file_serves_a_checkout_with_no_store(project, monkeypatch, tmp_path):
    project.configure(tiers={"prime": {"dataset": "cases.csv", "baseline": "baselines/prime.json"}})
    assert project.cli("baseline", "record").code == 0
    assert json.loads((project.root / "baselines/prime.json").read_text())["results"]["routing"]["c0"] == "ppppp"
    project.commit()
    monkeypatch.setenv("EVALS_HOME", str(tmp_path / "elsewhere"))
    assert project.cli().code == 0
    assert project.git("status", "--porcelain", "baselines") == ""
    project.write("agent.py", BROKEN)
    assert project.cli().code == 1


@pytest.mark.slow
def test_any_stored_run_can_be_named_or_compared(project):
    project.cli("--job-id", "a", "--trials", "5")
    project.write("agent.py", BROKEN)
    assert project.cli("--job-id", "b", "--baseline", "a").code == 1
    calls = project.calls()
    compared = project.cli("compare", "a", "b")
    assert (compared.code, project.calls()) == (1, calls)
    assert "c3" in compared.out and "broken" in compared.out
    assert project.cli("regrade", "b", "--baseline", "b", "--job-id", "c").code == 0
    assert project.card("c")["regression"]["baseline"] == "b"


@pytest.mark.slow
def test_a_resume_keeps_the_run_that_latest_first_meant(project):
    project.cli("--trials", "5")
    project.write("agent.py", BROKEN)
    project.configure(limits={"max_calls": 5})
    assert project.cli("--job-id", "b", "--baseline", "latest").code == 3
    project.configure()
    assert [project.cli("--job-id", "b", "--baseline", name).code for name in ("b", "latest")] == [2, 1]


@pytest.mark.slow
@pytest.mark.parametrize("crashes", ["True", "ctx.trial > 0"])
def test_an_outage_does_not_become_the_baseline(project, crashes):
    project.write("agent.py", f"def handle(input, ctx):\n    assert not {crashes}\n    return input.split()[0]")
    result = project.cli("baseline", "record")
    assert result.code != 0 and "crashed" in result.out
    assert "has no baseline" in project.cli("baseline", "show").out


@pytest.mark.slow
def test_a_detached_head_at_origins_tip_is_the_default_branch(recorded):
    recorded.git("update-ref", "refs/remotes/origin/main", recorded.commit())
    recorded.git("switch", "--detach")
    recorded.cli("--job-id", "first", "--out", "reports")
    recorded.cli("--job-id", "second")
    assert baseline_of(recorded) == "second"
