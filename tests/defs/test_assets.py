"""The chain as Dagster sees it."""

import dagster as dg
import pytest
from helpers.production import use_production
from helpers.project import CASES, CHECKOUT

from eval_assets.config import load_project
from eval_assets.definitions import build_definitions
from eval_assets.defs.instance import open_instance

STEPS = ("dataset", "trials", "grades", "scorecard")


@pytest.fixture
def instance(project):
    with open_instance(load_project(project.config)) as opened:
        yield opened


def materialize(project, instance, *steps, tier="prime", tags=None):
    """As the UI's button does: some assets, with no options and no id."""
    job = build_definitions(project.config).resolve_job_def(tier)
    keys = [dg.AssetKey([tier, step]) for step in steps]
    return job.execute_in_process(instance=instance, asset_selection=keys or None, raise_on_error=False, tags=tags)


def code_versions(project):
    specs = build_definitions(project.config).resolve_all_asset_specs()
    return {spec.key.path[1]: spec.code_version for spec in specs}


def test_only_configured_parts_appear(project):
    def keys():
        return {spec.key.to_user_string() for spec in build_definitions(project.config).resolve_all_asset_specs()}

    assert keys() == {f"prime/{step}" for step in STEPS}
    use_production(project)
    tiers = {f"{tier}/{step}" for tier in ("prime", "nightly", "release") for step in STEPS}
    assert keys() == tiers | {"production/traffic", "release/approval"}


def test_the_examples_definitions_load(project):
    dg.Definitions.validate_loadable(build_definitions(CHECKOUT / "evals.yaml"))


def test_the_commands_runs_are_in_the_instance_with_telemetry_off(project, instance):
    project.cli("--job-id", "seen")
    (run,) = instance.get_runs()
    assert (run.is_success, run.tags["eval_run_id"], run.tags["verdict"]) == (True, "seen", "pass")
    assert not instance.telemetry_enabled


def test_each_change_moves_the_code_version_of_its_own_step(project):
    def moved_by(change):
        before = code_versions(project)
        change()
        return {step for step, version in code_versions(project).items() if version != before[step]}

    def skill(grader, floor):
        return lambda: project.configure(skills={"routing": {"graders": [{"type": grader}], "gate": {"min": floor}}})

    assert moved_by(lambda: project.write("cases.csv", CASES + "x,y,z\n")) == {"dataset"}
    assert moved_by(lambda: project.write("agent.py", "def handle(input): return input")) == {"trials"}
    assert moved_by(skill("match", 0.5)) == {"scorecard"}
    assert moved_by(skill("includes", 0.5)) == {"grades", "scorecard"}
    assert moved_by(skill("includes", 0.5)) == set()


@pytest.mark.slow
def test_the_chain_can_be_materialized_a_step_at_a_time(project, instance):
    assert not materialize(project, instance, "grades").success
    assert all(materialize(project, instance, step).success for step in STEPS)
    assert (len(project.calls()), project.card()["verdict"]) == (10, "pass")


@pytest.mark.slow
def test_grades_and_scorecard_alone_regrade_the_stored_trials(project, instance):
    materialize(project, instance)
    first = project.card()
    project.configure(skills={"routing": {"graders": [{"type": "match", "value": "ops"}], "gate": {"min": 0}}})
    assert not materialize(project, instance, "scorecard").success
    assert materialize(project, instance, "grades", "scorecard").success
    assert (len(project.calls()), project.card()["skills"]["routing"]["passed"]) == (10, 5)
    assert project.card(first["eval_run_id"]) == first


@pytest.mark.slow
def test_a_blocked_dataset_blocks_trials_in_later_runs_too(project, instance):
    project.write("cases.csv", CASES + "c0,twice,ops\n")
    assert not materialize(project, instance, "dataset").success
    assert not materialize(project, instance, "trials").success
    assert project.calls() == []


def test_two_failed_gates_of_five_leave_five_results_the_reports_and_no_approval(project, instance):
    skills = {
        name: {"graders": [{"type": "match"} | ({"value": "ops"} if name in "ab" else {})], "gate": {"min": 0.9}}
        for name in "abcd"
    }
    project.configure(skills=skills, tiers={"release": {"dataset": "cases.csv"}})
    project.commit()
    result = materialize(project, instance, tier="release")
    checks = {
        each.check_name: each.passed
        for each in result.get_asset_check_evaluations()
        if each.asset_key.path[1] == "scorecard"
    }
    assert {name: checks[name] for name in project.gates()} == {
        "a": False,
        "b": False,
        "c": True,
        "d": True,
        "crash_rate": True,
    }
    assert (checks["safety"], checks["regression"]) == (True, False)  # nothing to violate; no baseline, so a warning
    assert [event.asset_key.path[1] for event in result.get_asset_materialization_events()] == list(STEPS)
    assert (project.root / ".evals/runs" / project.card()["eval_run_id"] / "report.html").exists()
    assert not result.success
    assert instance.get_run_by_id(result.run_id).tags["dagster/max_retries"] == "0"


@pytest.mark.slow
@pytest.mark.parametrize("trigger", ["dagster/schedule_name", "dagster/sensor_name", "dagster/backfill"])
def test_triggered_runs_are_capped(project, instance, trigger):
    project.configure(limits={"max_unattended_calls": 3})
    materialize(project, instance, tags={trigger: "x"})
    assert (len(project.calls()), project.card()["verdict"]) == (3, "inconclusive")
