"""Dagster shows what the store knows."""

import json
from datetime import UTC, datetime, timedelta

import dagster as dg
import fsspec
import pytest
from helpers.production import add_rows, use_production
from helpers.project import CASES, Project

from eval_assets import EvalAssetsComponent
from eval_assets.config import load_project
from eval_assets.definitions import build_definitions
from eval_assets.defs.instance import open_instance
from eval_assets.defs.metadata import check_result
from eval_assets.model import Finding
from eval_assets.store import open_store

WRONG = "def handle(input): return 'private words'"
RELEASE = {"release": {"dataset": "cases.csv", "trials": 1}}


@pytest.fixture
def instance(project):
    loaded = load_project(project.config)
    open_store(loaded.home)  # which tells git to ignore the folder
    with open_instance(loaded) as opened:
        yield opened


def newest(instance, *key):
    event = instance.get_latest_materialization_event(dg.AssetKey(key))
    return event and {name: value.value for name, value in event.asset_materialization.metadata.items()}


def rows(table):
    return [record.data for record in table.records]


def launch(project, instance, job, **options):
    config = {"resources": {"eval_options": {"config": options}}}
    definition = build_definitions(project.config).resolve_job_def(job)
    return definition.execute_in_process(config, instance=instance, raise_on_error=False)


@pytest.mark.slow
def test_a_first_passing_run_shows_nothing_as_failed_and_an_ad_hoc_run_does_not_replace_it(project, instance):
    result = launch(project, instance, "prime", job_id="own", trials=2)
    assert result.success and all(check.passed for check in result.get_asset_check_evaluations())
    assert instance.get_run_by_id(result.run_id).tags["eval_run_id"] == "own"
    assert {"by": "expected", "value": "ops", "cases": 5, "of": 10} in rows(
        newest(instance, "prime", "dataset")["make-up"]
    )
    assert project.cli("sanity").code == 0
    assert newest(instance, "prime", "scorecard")["eval_run_id"] == "own"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cure"), [({"job_id": "release/1.4 rc"}, "letters, digits"), ({"provisional": True}, "evaluate_ad_hoc")]
)
def test_the_launchpad_refuses_what_the_tiers_assets_cannot_take(project, instance, options, cure):
    (failure,) = launch(project, instance, "prime", **options).get_step_failure_events()
    assert cure in failure.step_failure_data.user_failure_data.description
    assert project.calls() == []


@pytest.mark.slow
def test_the_scorecard_lists_failing_cases_with_their_source_and_rounds_its_numbers(project, instance):
    project.write("cases.csv", CASES + "late,sales request,ops\n")
    assert project.cli().code == 0
    shown = newest(instance, "prime", "scorecard")
    (row,) = rows(shown["failing cases"])
    assert {"case": "late", "expected": "ops", "actual": "sales", "source": "cases.csv line 12"}.items() <= row.items()
    assert shown["routing score"] == 0.9091


@pytest.mark.slow
def test_each_night_has_its_own_checks_and_no_production_text_reaches_dagster(project, instance):
    use_production(project)
    today = datetime.now(UTC)
    add_rows(project, [today - timedelta(days=days) for days in (1, 3)] * 5, body="ops secret request {n}")
    older, last = (str(today.date() - timedelta(days=days)) for days in (3, 1))
    good = (project.root / "agent.py").read_text()
    project.write("agent.py", WRONG)
    assert project.cli("--tier", "nightly", "--date", last).code == 1
    scorecard = dg.AssetKey(["nightly", "scorecard"])
    (red,) = instance.fetch_observations(scorecard, limit=1).records
    assert rows(red.asset_observation.metadata["failing cases"].value)[0]["grader"] == "routing/match"
    project.write("agent.py", good)
    assert project.cli("--tier", "nightly", "--date", older).code == 0

    assert instance.get_materialized_partitions(scorecard) == {older}
    key = dg.AssetCheckKey(scorecard, "routing")
    history = instance.event_log_storage.get_asset_check_execution_history(key, limit=10)
    assert {each.partition: each.status.value for each in history} == {last: "FAILED", older: "SUCCEEDED"}
    logs = str([instance.all_logs(run.run_id) for run in instance.get_runs()])
    assert "secret" not in logs and "private words" not in logs


@pytest.mark.slow
def test_a_withdrawal_empties_the_approval_asset_and_says_why(project, instance, monkeypatch):
    project.write("agent.py", "import os\ndef handle(input): return os.environ.get('ANSWER') or input.split()[0]")
    project.configure(tiers=RELEASE)
    commit, key = project.commit(), dg.AssetKey(["release", "approval"])
    assert project.cli("--tier", "release").code == 0
    assert newest(instance, *key.path)["commit"] == commit

    monkeypatch.setenv("ANSWER", "wrong")
    project.evaluate("release", job_id="elsewhere")  # a run that this instance never sees
    definitions = build_definitions(project.config)
    context = dg.build_sensor_context(instance, definitions=definitions)
    definitions.resolve_sensor_def("approval_state").evaluate_tick(context)
    assert newest(instance, *key.path) is None
    (record,) = instance.fetch_observations(key, limit=1).records
    assert "no longer approved" in record.asset_observation.description
    assert "elsewhere" in record.asset_observation.description


@pytest.mark.slow
def test_an_approval_from_elsewhere_is_materialized_once(project, instance):
    project.configure(tiers=RELEASE)
    commit, definitions = project.commit(), build_definitions(project.config)

    def tick(cursor):
        context = dg.build_sensor_context(instance, cursor=cursor, definitions=definitions)
        return definitions.resolve_sensor_def("approval_state").evaluate_tick(context)

    before = tick(None)
    project.evaluate("release")
    after = tick(before.cursor)
    (event,) = after.asset_events
    assert (type(event), event.metadata["commit"].value) == (dg.AssetMaterialization, commit)
    assert tick(after.cursor).asset_events == tick(None).asset_events == []


def test_a_broken_dataset_makes_the_sensor_launch_a_run_that_fails_with_the_line(project, instance):
    project.write("cases.csv", CASES + 'late,"no end,ops\n')
    definitions = build_definitions(project.config)
    context = dg.build_sensor_context(instance, definitions=definitions)
    (request,) = definitions.resolve_sensor_def("files_changed").evaluate_tick(context).run_requests
    (failure,) = launch(project, instance, request.job_name).get_step_failure_events()
    assert "line 12" in failure.step_failure_data.user_failure_data.description


@pytest.mark.slow
def test_two_named_projects_and_a_teams_own_asset_share_a_code_location(project):
    other = Project(project.root)
    other.config = project.root / "other.yaml"
    for each, name in ((project, "triage"), (other, "web-search")):
        use_production(each, name=name, alerts={"webhook": "http://127.0.0.1:9/hook"}, monitor={})
        each.config.write_text(each.config.read_text().replace("  table:", "  asset: warehouse/messages\n  table:"))
    own = dg.Definitions(assets=[dg.AssetSpec(["warehouse", "messages"])])
    merged = dg.Definitions.merge(own, build_definitions(project.config), build_definitions(other.config))
    dg.Definitions.validate_loadable(merged)
    specs = {spec.key.to_user_string(): spec for spec in merged.resolve_all_asset_specs()}
    assert {"triage/prime/scorecard", "web_search/release/approval"} <= specs.keys()
    assert [dep.asset_key.path for dep in specs["triage/production/traffic"].deps] == [["warehouse", "messages"]]
    names = [each.name for each in (*merged.jobs, *merged.schedules, *merged.sensors)]
    assert all(name.startswith(("triage_", "web_search_")) for name in names)
    assert other.cli().code == 0


def test_the_component_builds_the_same_assets(project):
    context = dg.ComponentTree.for_test().load_context
    definitions = EvalAssetsComponent(config=str(project.config)).build_defs(context)
    assert dg.AssetKey(["prime", "scorecard"]) in definitions.resolve_all_asset_keys()


@pytest.mark.slow
def test_reports_are_copied_to_an_object_store_and_an_unknown_one_is_refused_before_any_call(project):
    project.configure(reports="s4://bucket/evals")
    assert (project.cli().code, project.calls()) == (2, [])
    project.configure(reports="memory://bucket/evals")
    project.evaluate(job_id="copied")
    with fsspec.open("memory://bucket/evals/copied/scorecard.json") as file:
        assert json.load(file)["verdict"] == "pass"


def test_a_check_that_was_not_measured_is_a_warning_and_no_success():
    finding = Finding(name="label_drift", passed=True, blocking=False, measured=False, message="Not measured.")
    shown = check_result(finding)
    assert (shown.passed, shown.severity.name) == (False, "WARN")
