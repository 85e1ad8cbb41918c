"""The judge's standing in gates, reports and approvals, and in Dagster."""

import json
from datetime import UTC, datetime

import dagster as dg
import pytest
from helpers.model_server import Answer
from helpers.project import AGENT, wait_for

from eval_assets.definitions import build_definitions
from eval_assets.defs.instance import open_instance
from eval_assets.defs.names import Names

JUDGE_VALIDATION = Names(None).judge_validation


@pytest.mark.slow
def test_an_unvalidated_judge_is_marked_on_every_report_and_blocks_approval(judging, tmp_path):
    judging.configure(tiers={"release": {"dataset": "cases.csv", "trials": 1}})
    judging.label()
    commit = judging.project.commit()
    before = judging.cli("--tier", "release", "--out", tmp_path / "out")
    assert before.code == 0 and "No approval: the judge of 'tone' is not validated" in before.out
    assert "NOT VALIDATED" in before.out
    for name in ("report.md", "report.html", "junit.xml"):
        assert "NOT VALIDATED" in (tmp_path / "out" / name).read_text(), name
    assert judging.project.card()["skills"]["tone"]["graders"]["judge"]["validation"]["status"] == "not_validated"

    assert judging.cli("judge", "validate").code == 0
    after = judging.cli("--tier", "release")
    assert f"Commit {commit} is approved" in after.out and "corrected for its errors" in after.out
    assert "NOT VALIDATED" not in after.out

    judging.server.script = [judging.ruling(True)]
    assert judging.cli("judge", "validate", "--fresh").code == 1
    withdrawn = judging.cli("approved")
    assert withdrawn.code == 1 and "its judge has failed validation since" in " ".join(withdrawn.out.split())


@pytest.mark.slow
def test_a_failed_judge_fails_its_dagster_run_and_makes_its_gate_inconclusive(judging, tmp_path):
    judging.label()
    judging.server.script = [judging.ruling(True)]
    done = judging.cli("judge", "validate", "--out", tmp_path / "out")
    assert done.code == 1 and "FAILED VALIDATION" in done.out and "REASONED" in done.out
    assert len(json.loads((tmp_path / "out/validation.json").read_text())["graders"]["tone/judge"]["misses"]) == 15
    with open_instance(judging.loaded) as instance:
        (run,) = instance.get_runs()
        metadata = instance.get_latest_materialization_event(JUDGE_VALIDATION).asset_materialization.metadata
        events = instance.all_logs(run.run_id)
    assert (run.status.name, run.tags["dagster/max_retries"]) == ("FAILURE", "0")
    assert (metadata["tone/judge kappa"].value, metadata["tone/judge kappa n"].value) == (0.0, 30)
    assert "go away" not in str(events)
    assert judging.cli("run").code == 3
    assert judging.project.card()["skills"]["tone"]["score"]["value"] == 1
    assert [verdict for name, verdict in judging.project.gates().items() if "tone" in name] == ["inconclusive"]


@pytest.mark.slow
def test_too_few_labels_and_an_outage_both_exit_3_and_only_the_outage_alerts(judging):
    assert judging.cli("judge", "validate").code == 3
    judging.label()
    judging.server.script = [Answer(status=503)]
    assert judging.cli("judge", "validate").code == 3
    with open_instance(judging.loaded) as instance:
        assert [run.status.name for run in instance.get_runs()] == ["FAILURE", "SUCCESS"]
        assert len(instance.fetch_materializations(JUDGE_VALIDATION, limit=5).records) == 1


@pytest.mark.slow
def test_a_killed_validation_does_not_stay_running(judging):
    judging.label()
    judging.server.script = [Answer(judging.ruling(True), delay=5)]
    with judging.project.start("judge", "validate") as process:
        wait_for(lambda: judging.server.requests)
        process.kill()
    judging.server.script = judging.fair
    assert judging.cli("judge", "validate").code == 0
    with open_instance(judging.loaded) as instance:
        assert [run.status.name for run in instance.get_runs()] == ["SUCCESS", "FAILURE"]


@pytest.mark.slow
def test_a_changed_rubric_regrades_without_the_target_and_is_not_validated(judging):
    project = judging.project
    project.write("agent.py", AGENT)
    judging.label()
    judging.cli("judge", "validate")
    assert judging.cli("--job-id", "first").code == 0
    first, calls = project.card("first"), project.calls()
    judging.configure("The reply rhymes.")
    judging.server.script = lambda request: judging.ruling("rhymes" not in request.prompt)
    done = judging.cli("regrade", "first")
    assert done.code == 1 and "NOT VALIDATED" in done.out
    assert (project.calls(), project.card("first")) == (calls, first)
    assert (first["skills"]["tone"]["passed"], project.card()["skills"]["tone"]["passed"]) == (3, 0)


def test_the_assets_appear_only_with_a_judge_and_start_switched_off(judging):
    def parts():
        found = build_definitions(judging.project.config)
        versions = {spec.key.to_user_string(): spec.code_version for spec in found.resolve_all_asset_specs()}
        on = [each.default_status.name for each in (*found.sensors, *found.schedules) if "judge" in each.name]
        return versions, on

    first, on = parts()
    assert "labels" in first and on == ["STOPPED"] * 2
    judging.configure("The reply rhymes.", automation={"start": ["schedules", "judge_changed"]})
    second, on = parts()
    assert second["judge/validation"] != first["judge/validation"] and on == ["RUNNING"] * 2
    judging.project.configure()
    versions, on = parts()
    assert not {"labels", "judge/validation"} & versions.keys() and on == []
    assert judging.cli("judge", "validate").code == 2


def test_the_sensor_runs_once_for_each_change_and_waits_for_labelling_to_pause(judging):
    definitions, cursor = build_definitions(judging.project.config), [None]

    def ticks(number):
        keys = []
        for _ in range(number):
            context = dg.build_sensor_context(cursor=cursor[0], definitions=definitions)
            result = definitions.resolve_sensor_def("judge_changed").evaluate_tick(context)
            cursor[0] = result.cursor
            keys.append(result.run_requests[0].run_key if result.run_requests else None)
        seen.extend(filter(None, keys))
        return [bool(key) for key in keys]

    seen = []
    assert ticks(2) == [True, False]
    judging.label()
    assert ticks(3) == [False, True, False]
    for change in ({"rubric": "The reply rhymes."}, {"judge": {"model": "other"}}, {}):
        judging.configure(**change)
        assert ticks(2) == [True, False]
    judging.configure(gates={"min_score": 0.1})
    assert ticks(1) == [False]
    assert len(set(seen)) == 5


@pytest.mark.slow
def test_the_schedule_asks_afresh_within_a_cap_and_the_sensor_uses_the_cache(judging, hosted):
    judging.configure(limits={"max_unattended_calls": 20})
    judging.label()
    assert judging.cli("judge", "validate").code == 0
    definitions = build_definitions(judging.project.config)
    context = dg.build_schedule_context(
        scheduled_execution_time=datetime(2026, 3, 2, 5, tzinfo=UTC), repository_def=definitions.get_repository_def()
    )
    (request,) = definitions.resolve_schedule_def("judge_validation_schedule").evaluate_tick(context).run_requests
    job, calls = definitions.resolve_job_def("judge_validation"), []
    for tags in ({"dagster/sensor_name": "judge_changed"}, request.tags):
        judging.server.requests.clear()
        success = job.execute_in_process(tags=tags, raise_on_error=False).success
        calls.append((success, len(judging.server.requests)))
    assert calls == [(True, 0), (False, 20)]
