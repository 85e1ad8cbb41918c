"""A run that is too large for memory is read in chunks, and must come out as it would if it were held whole."""

import json

import pytest

from eval_assets.config import load_project
from eval_assets.model import Trial
from eval_assets.reports import write_reports
from eval_assets.reports.stored import stored_report
from eval_assets.steps.launch import Launch
from eval_assets.steps.scoring import score
from eval_assets.store import large_results, results

# Each case is wrong in every fourth trial, and which trials those are depends on the run. One case always crashes.
AGENT = """
from pathlib import Path

def handle(input, ctx):
    if ctx.case_id == "c7":
        raise ValueError("no such customer")
    number, shift = int(ctx.case_id[1:].partition("~")[0]), int(Path(__file__).with_name("shift").read_text())
    is_wrong = (number + ctx.trial + shift) % 4 == 0 or number == shift
    ctx.report(usd=number / 100)
    return {"team": "hr" if is_wrong else input.split()[0], "sure": 0.5 + number / 100, "note": "she is a nurse"}
"""
CASES = 23


@pytest.fixture
def project(project):
    teams = ["ops", "it", None]
    rows = [{"id": f"c{n}", "input": f"{teams[n % 3]} request {n}", "expected": teams[n % 3]} for n in range(CASES)]
    project.write("cases.jsonl", "\n".join(map(json.dumps, rows)))
    project.write("agent.py", AGENT)
    project.write("shift", "0")
    project.configure(
        skills={
            "routing": {
                "graders": [{"type": "classification", "output": "team"}],
                "confidence": "sure",
                "gate": {"min": 0.5},
            },
            "steady": {"graders": [{"type": "match", "output": "team"}], "confidence": {"source": "agreement"}},
        },
        bias={"output": "note"},
        gates={"max_crash_rate": 0.2},
        tiers={"prime": {"dataset": "cases.jsonl", "trials": 2}},
    )
    return project


def as_if_large(patch):
    patch.setattr(large_results, "MOST_TRIALS_IN_MEMORY", 0)
    patch.setattr(results, "CASES_AT_ONCE", 5)


def files_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.slow
def test_the_scorecard_and_every_report_are_those_of_a_run_held_whole(project, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        as_if_large(patch)
        project.evaluate(baseline_action="record")
        project.write("shift", "1")
        card = project.evaluate(out="chunked")
    assert card.trials.extra and card.trials.crashed and card.regression.flips
    assert card.skills["routing"].calibration.n == card.skills["steady"].calibration.n == 30

    launch = Launch(load_project(project.config), "prime")
    assert score(launch, card.run).card == card
    write_reports(stored_report(launch.store, card.eval_run_id), tmp_path / "whole")
    assert files_in(project.root / "chunked") == files_in(tmp_path / "whole")


def test_no_step_reads_more_than_a_chunk_and_reports_do_not_read_case_by_case(project, monkeypatch, tmp_path):
    as_if_large(monkeypatch)
    sizes, read = [], results._read

    def counted(store, eval_run_id, kind, restore, case_ids):
        sizes.append(CASES if case_ids is None else len(case_ids))
        return read(store, eval_run_id, kind, restore, case_ids)

    monkeypatch.setattr(results, "_read", counted)
    card = project.evaluate()
    assert max(sizes) == 5

    report = score(Launch(load_project(project.config), "prime"), card.run)
    sizes.clear()
    monkeypatch.setattr("eval_assets.reports.markdown.CASES", 0)  # it looks up each of its few cases by itself
    write_reports(report, tmp_path)
    assert set(sizes) == {5, CASES % 5}


def test_a_stored_trial_of_no_case_is_a_fault_of_the_harness(project, monkeypatch):
    as_if_large(monkeypatch)
    run, launch = project.evaluate().run, Launch(load_project(project.config), "prime")
    results.writer(launch.store, run.eval_run_id, Trial)([Trial(case_id="stray", trial=0, status="completed")], 0, 0)
    with pytest.raises(ValueError, match="it has no trial 0 of stray"):
        score(launch, run)
