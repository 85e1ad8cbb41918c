"""Pending work is the plan minus the settled rows."""

import signal
from collections import Counter

import pytest
from helpers.project import AGENT, CASES, wait_for
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eval_assets.config import RunOptions, load_project
from eval_assets.defs.launcher import new_run_id
from eval_assets.model import Trial
from eval_assets.steps.dataset import build_dataset
from eval_assets.steps.launch import Launch
from eval_assets.steps.start import begin_run
from eval_assets.steps.trials import run_trials
from eval_assets.store import results

LAST_HANGS = """
import time
from pathlib import Path

def handle(input, ctx):
    here = Path(__file__).parent
    with (here / "calls.log").open("a") as log:
        print(ctx.case_id, ctx.trial, file=log)
    while ctx.case_id == "c9" and not (here / "go").exists():
        time.sleep(0.02)
    ctx.report(usd=0.01)
    return input.split()[0]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "code"),
    [
        (signal.SIGKILL, -9),
        *(pytest.param(each, 3, marks=pytest.mark.slow) for each in (signal.SIGINT, signal.SIGTERM)),
    ],
)
def test_after_a_kill_only_the_call_in_flight_is_repeated(project, stop, code):
    project.write("agent.py", LAST_HANGS)
    with project.start("--job-id", "j", "--concurrency", "1") as process:
        wait_for(lambda: len(project.calls()) == 10)
        process.send_signal(stop)
        printed = process.communicate(timeout=120)[0]
    assert process.returncode == code, printed
    assert "Traceback" not in printed
    assert "unfinished" in project.cli("runs").out
    project.write("go", "")
    assert project.cli("--job-id", "j").code == 0
    assert project.calls()[10:] == ["c9 0"]
    card = project.card("j")
    assert (card["trials"]["completed"], card["cost"]["usd"]) == (10, pytest.approx(0.10))


@pytest.mark.slow
def test_time_running_out_is_unreached_and_what_finished_is_graded(project):
    project.write("agent.py", LAST_HANGS)
    project.configure(skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": 1}}})
    result = project.cli("--job-id", "j", "--max-time", "3")
    project.write("go", "")
    assert result.code == 3
    assert "--job-id j" in result.out
    card = project.card()
    assert (card["trials"]["unreached"], card["skills"]["routing"]["passed"]) == (1, 9)
    assert project.cli("--job-id", "j").code == 0


@pytest.mark.slow
def test_a_spend_limit_holds_across_resumes(project):
    project.write("agent.py", LAST_HANGS)
    project.write("go", "")
    project.configure(limits={"max_usd": 0.035, "concurrency": 1})
    assert [project.cli("--job-id", "j").code for _ in range(2)] == [3, 3]
    assert len(project.calls()) == 4
    project.configure(limits={"max_usd": 1})
    assert project.cli("--job-id", "j").code == 0
    assert len(project.calls()) == 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "what"),
    [
        (lambda project: project.write("cases.csv", CASES + "c10,ops more,ops\n"), "cases"),
        (lambda project: project.write("agent.py", AGENT + "# edited\nX = 1"), "target"),
        (lambda project: project.configure(skills={"routing": {"graders": [{"type": "includes"}]}}), "graders"),
    ],
)
def test_a_resume_is_refused_after_a_change(project, change, what):
    project.configure(limits={"max_calls": 6})
    project.cli("--job-id", "j")
    project.configure()
    change(project)
    result = project.cli("--job-id", "j")
    assert (result.code, len(project.calls())) == (2, 6)
    assert f"its {what} changed" in result.err


@pytest.mark.slow
def test_regrading_calls_no_target_and_leaves_the_earlier_run(project):
    project.cli("--job-id", "old")
    before = project.card("old")
    project.configure(skills={"routing": {"graders": [{"type": "match", "value": "ops"}], "gate": {"min": 0.8}}})
    assert project.cli("regrade", "old", "--job-id", "new").code == 1
    assert len(project.calls()) == 10
    assert project.card("old") == before
    new = project.card("new")
    assert (new["skills"]["routing"]["passed"], new["run"]["regraded_from"]) == (5, "old")


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(
        st.tuples(st.integers(0, 9), st.integers(0, 1)), st.sampled_from(["completed", "crashed", "unreached"])
    )
)
def test_from_any_stored_state_a_resume_makes_exactly_the_missing_calls(project, stored):
    launch = Launch(load_project(project.config), "prime", RunOptions(trials=2))
    run = begin_run(launch, new_run_id(), build_dataset(launch))
    rows = [Trial(case_id=f"c{case}", trial=trial, status=status) for (case, trial), status in stored.items()]
    results.writer(launch.store, run.eval_run_id, Trial)(rows, 0, 0)
    project.write("calls.log", "")
    run_trials(launch, run, None)
    due = [f"c{c} {t}" for c in range(10) for t in range(2) if stored.get((c, t), "unreached") == "unreached"]
    assert Counter(project.calls()) == Counter(due)
    assert len(results.settled(launch.store, run.eval_run_id, Trial)) == 20


@pytest.mark.parametrize(("limits", "counts"), [({"timeout": 1}, (1, 0)), ({"max_time": 2}, (0, 1))])
@pytest.mark.slow
def test_an_async_target_that_blocks_the_loop_is_still_stopped(project, limits, counts):
    project.write(
        "agent.py",
        """
        import time
        async def handle(input, ctx):
            try:
                time.sleep(600 * (ctx.case_id == "c9"))
            except Exception:
                pass
            return input.split()[0]
        """,
    )
    project.configure(limits=limits | {"concurrency": 1})
    with project.start() as process:
        process.communicate(timeout=300)
    trials = project.card()["trials"]
    assert (trials["crashed"], trials["unreached"]) == counts
