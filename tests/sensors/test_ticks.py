"""Schedules and sensors, tick by tick."""

import os
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import dagster as dg
import pytest
from helpers.production import add_rows, use_production
from helpers.project import CASES

from eval_assets.config import load_project
from eval_assets.definitions import build_definitions
from eval_assets.defs.instance import open_instance
from eval_assets.defs.schedules import freshness


@pytest.fixture
def instance(project):
    with open_instance(load_project(project.config)) as opened:
        yield opened


def ticker(project, instance, name):
    """A function that evaluates the sensor once, carrying its cursor, and gives the runs that it asks for."""
    definitions, cursor = build_definitions(project.config), [None]

    def tick():
        context = dg.build_sensor_context(instance, cursor=cursor[0], definitions=definitions)
        result = definitions.resolve_sensor_def(name).evaluate_tick(context)
        cursor[0] = result.cursor
        return result.run_requests

    return tick


def test_opening_the_ui_spends_nothing_unless_the_config_says_so(project):
    def running():
        definitions = build_definitions(project.config)
        return {
            each.name
            for each in (*definitions.sensors, *definitions.schedules)
            if each.default_status.name == "RUNNING"
        }

    alerts = {"webhook": "http://127.0.0.1:9/hook"}
    use_production(project, alerts=alerts)
    assert running() == {"eval_alert", "approval_state"}
    use_production(project, automation={"start": ["schedules", "files_changed"]})
    assert running() == {"nightly_schedule", "release_schedule", "files_changed", "approval_state"}


def test_new_york_ticks_across_the_clock_change_give_consecutive_partitions(project):
    use_production(project, timezone="America/New_York", automation={"history_days": 36500})
    definitions = build_definitions(project.config)
    schedule = definitions.resolve_schedule_def("nightly_schedule")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 3 * * *", "America/New_York")
    ticks = [datetime(2026, 3, day, 3, tzinfo=ZoneInfo("America/New_York")) for day in (7, 8, 9)]
    repository = definitions.get_repository_def()
    contexts = [dg.build_schedule_context(scheduled_execution_time=tick, repository_def=repository) for tick in ticks]
    days = [schedule.evaluate_tick(context).run_requests[0].partition_key for context in contexts]
    assert days == ["2026-03-06", "2026-03-07", "2026-03-08"]


def test_files_are_watched_by_content(project, instance):
    dataset = project.root / "cases.csv"
    dataset.unlink()
    tick = ticker(project, instance, "files_changed")
    assert (len(tick()), tick()) == (1, [])  # one run, which fails and says that the file is missing
    project.write("cases.csv", CASES)
    first, *quiet = tick(), tick(), tick()
    os.utime(dataset, (1, 1))
    assert (len(first), quiet, tick()) == (1, [[], []], [])
    keys = {first[0].run_key}
    for change in (
        lambda: project.write("cases.csv", CASES + "x,y,z\n"),
        lambda: project.write("cases.csv", CASES),
        lambda: project.configure(gates={"max_crash_rate": 0}),
    ):
        change()
        (request,) = tick()
        keys.add(request.run_key)
        assert tick() == []
    assert len(keys) == 4


def test_four_partitions_between_two_ticks_are_four_runs(project, instance):
    use_production(project)
    tick = ticker(project, instance, "traffic_landed")
    assert tick() == []
    days = [(datetime.now(UTC) - timedelta(days=back)).date().isoformat() for back in (5, 4, 3, 2)]
    for day in days:
        instance.report_runless_asset_event(dg.AssetMaterialization(["production", "traffic"], partition=day))
    assert [request.partition_key for request in tick()] == days
    assert tick() == []


def test_each_new_or_moved_candidate_tag_is_one_run(project, instance):
    use_production(project)
    project.commit()
    for tag in ("v1-rc1", "v1-rc2", "v1"):
        project.git("tag", tag)
    tick = ticker(project, instance, "release_candidate")
    assert [request.tags["git_tag"] for request in tick()] == ["v1-rc2"]
    commit = project.commit()
    project.git("tag", "-a", "v2-rc1", "-m", "candidate")
    project.git("tag", "-f", "v1-rc2")
    assert {request.run_key for request in tick()} == {f"release:{tag} {commit}" for tag in ("v2-rc1", "v1-rc2")}
    assert tick() == []


def test_the_candidate_sensor_fails_where_there_is_no_repository(project, instance):
    use_production(project)
    with pytest.raises(dg.Failure, match="git cannot list the tags"):
        ticker(project, instance, "release_candidate")()


def test_new_failures_add_up_to_the_threshold(project, instance):
    use_production(project, automation={"new_failures": 3})
    earlier = datetime.now(UTC) - timedelta(hours=5)
    add_rows(project, [earlier] * 9, error="old")
    tick = ticker(project, instance, "production_failures")
    assert tick() == []
    add_rows(project, [earlier] * 2, error="boom")
    add_rows(project, [earlier] * 9)
    assert tick() == []
    add_rows(project, [earlier], error="boom")
    (request,) = tick()
    options = request.run_config["resources"]["eval_options"]["config"]
    tier = request.run_config["ops"]["evaluate"]["config"]["tier"]
    assert (tier, options, request.tags["new_failures"]) == ("nightly", {"provisional": True}, "3")
    assert tick() == []


@pytest.mark.slow
def test_each_run_that_does_not_pass_is_one_alert_with_no_case_text(project, instance):
    skills = {name: {"graders": [{"type": "match"}], "gate": {"min": 0.9}} for name in ("first", "second")}
    project.configure(alerts={"webhook": "http://127.0.0.1:9/hook"}, skills=skills)
    tick = ticker(project, instance, "eval_alert")
    assert (project.cli().code, tick()) == (0, [])
    project.write("agent.py", "def handle(input): return 'private words'")
    assert project.cli().code == 1
    project.write("agent.py", "raise ImportError('private words')")
    assert project.cli().code == 2
    failed, refused = (request.run_config["ops"]["post_alert"]["config"]["text"] for request in tick() + tick())
    assert "first:" in failed and "second:" in failed and "refused" in refused
    assert "private" not in failed + refused and "request" not in failed
    assert tick() == []


@pytest.mark.parametrize(
    ("cron", "deadline", "hours"),
    [("0 3 * * 1-5", "0 15 * * 1-5", 12), ("30 3 */2 * *", "30 15 */2 * *", 12), ("0 18 1 * *", "0 23 1 * *", 5)],
)
def test_an_asset_is_stale_on_the_day_that_its_tick_is_missed(cron, deadline, hours):
    assert freshness(cron, "Europe/Paris") == dg.FreshnessPolicy.cron(deadline, timedelta(hours=hours), "Europe/Paris")


def test_with_several_ticks_a_day_it_is_stale_half_a_day_after_the_longest_gap():
    assert freshness("0 9,17 * * *", "UTC") == dg.FreshnessPolicy.time_window(timedelta(hours=16 + 12))
