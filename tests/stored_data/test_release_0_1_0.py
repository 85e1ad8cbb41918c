"""Everything that release 0.1.0 stored still opens, whole. The expected values are read from the dump itself."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psycopg2
import pytest
from helpers.model_server import ModelServer
from helpers.pinned import differences
from helpers.project import Project
from stored_data.surroundings import NIGHT, answer_as_the_models, commit_reproducibly, proxy_variables

from eval_assets import Scorecard
from eval_assets.llm import ModelSpec
from eval_assets.regression import baseline_store
from eval_assets.store import open_store, runs
from eval_assets.store.scope import Scope

RELEASE = Path(__file__).parent / "0.1.0"
DUMP = (RELEASE / "store.sql").read_text(encoding="utf-8")
FINISHED_RUNS = ["file-baseline", "store-baseline", "failed", "regraded", "approved", "judged", "night"]


def stored(table, **columns):
    """The dump's rows that have these values in these columns."""
    with closing(sqlite3.connect(":memory:")) as dump:
        dump.row_factory = sqlite3.Row
        dump.executescript(DUMP)
        rows = [dict(row) for row in dump.execute(f"SELECT * FROM {table}")]
    return [row for row in rows if columns.items() <= row.items()]


def documents(table, **columns):
    return [json.loads(row["document"]) for row in stored(table, **columns)]


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def rows_of_report(project, run):
    """The run's planned and extra trials, by case and trial number, as `show --out` writes them."""
    folder = project.root.parent / run
    shown = project.cli("show", run, "--out", folder)
    assert shown.code == 0, shown.text
    rows = json_lines(folder / "trials.jsonl") + json_lines(folder / "extra_trials.jsonl")
    return {(row["case_id"], row["trial"]): row for row in rows}


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def project(request, tmp_path, monkeypatch, own_environment):
    """The stored project at its approved commit, with the store as the release left it."""
    project = Project(tmp_path / "project")
    shutil.copytree(RELEASE / "project", project.root, ignore=shutil.ignore_patterns("__pycache__"))
    commit_reproducibly(project.root)
    script = DUMP + f"UPDATE eval_cache SET created = '{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}';"
    if request.param == "sqlite":
        (project.root / ".evals").mkdir()
        with closing(sqlite3.connect(project.root / ".evals/results.db")) as store:
            store.executescript("PRAGMA journal_mode=WAL;" + script)
    else:
        url = request.getfixturevalue("postgres_url")
        monkeypatch.setenv("EVALS_DATABASE_URL", url)
        # These two types are all that the release's tables differ in on Postgres.
        script = script.replace(" DATETIME", " TIMESTAMPTZ").replace(" DOUBLE", " DOUBLE PRECISION")
        with closing(psycopg2.connect(url)) as store, store:
            store.cursor().execute("SET TIME ZONE 'UTC';" + script)
    return project


@pytest.fixture
def models(monkeypatch):
    with ModelServer(answer_as_the_models) as server:
        for name, value in proxy_variables(server).items():
            monkeypatch.setenv(name, value)
        yield server


def test_every_run_is_listed_and_shows_its_stored_figures(project):
    assert [row["eval_run_id"] for row in stored("eval_runs")] == [*FINISHED_RUNS, "interrupted"]
    listing = project.cli("runs").out
    for run in FINISHED_RUNS:
        (row,) = stored("eval_runs", eval_run_id=run)
        assert run in listing
        assert differences(json.loads(row["scorecard"]), project.card(run)) == []
        assert row["verdict"].upper() in project.cli("show", run, "--full").out
    assert "interrupted" in listing


def test_every_case_trial_and_grade_of_the_finished_runs_is_read(project):
    for run in FINISHED_RUNS:
        rows = rows_of_report(project, run)
        trials, grades = documents("eval_trials", eval_run_id=run), documents("eval_grades", eval_run_id=run)
        assert len(rows) == len(trials) > 0
        assert sum(len(row["grades"]) for row in rows.values()) == len(grades) > 0

        for trial in trials:
            row = rows[trial["case_id"], trial["trial"]]
            assert differences(trial, row) == []
        for grade in grades:
            row = rows[grade.pop("case_id"), grade.pop("trial")]
            (shown,) = [each for each in row["grades"] if each["skill"] == grade["skill"]]
            assert differences(grade, shown) == []
        (run_row,) = stored("eval_runs", eval_run_id=run)
        for case in documents("eval_cases", dataset_digest=run_row["dataset_digest"]):
            row = rows[case.pop("id"), 0]
            case.pop("reason", None)  # why a row was sampled, which trials.jsonl does not give
            assert differences(case, row) == []


def test_two_stored_runs_are_compared(project):
    compared = project.cli("compare", "store-baseline", "failed")
    assert compared.code == 1, compared.text
    assert "c0" in compared.out and "c1" in compared.out


def test_a_stored_run_is_regraded_to_the_same_figures_without_a_call(project):
    project.config.write_text(project.config.read_text().replace("{type: match,", "{type: includes,"))
    regraded = project.cli("regrade", "approved", "--job-id", "again")
    assert (regraded.code, project.calls()) == (0, []), regraded.text
    assert project.card("again")["skills"]["routing"]["score"] == project.card("approved")["skills"]["routing"]["score"]


def test_the_scorecard_file_is_read_whole():
    text = (RELEASE / "scorecard.json").read_text(encoding="utf-8")
    card = Scorecard.model_validate_json(text)
    assert (card.verdict, card.skills["routing"].score.value, card.skills["routing"].score.n) == ("fail", 0.25, 4)
    assert differences(json.loads(text), card.model_dump(mode="json")) == []


def test_the_approval_holds_for_its_commit_alone(project):
    assert project.git("rev-parse", "HEAD") == project.card("approved")["run"]["commit"]
    assert project.cli("approved").code == 0
    project.commit()
    assert project.cli("approved").code == 1


def test_every_label_is_found(project, tmp_path):
    exported = project.cli("labels", "export", tmp_path / "labels.csv", "--given")
    assert exported.code == 0, exported.text
    with (tmp_path / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        found = {row["item"]: (row["label"], row["labeller"], row["made_by"]) for row in csv.DictReader(file)}
    words = {True: "yes", False: "no", "billing": "billing"}
    labels = documents("eval_labels", labeller="script")
    assert len(labels) == 7
    assert found == {label["item"]["id"]: (words[label["value"]], "script", "model") for label in labels}


def test_a_queue_that_the_release_exported_can_still_be_imported(project):
    (item,) = documents("eval_labels", kind="exported")
    imported = project.cli(
        "labels", "import", project.write("queue.csv", f"item,label\n{item['id']},ops\n"), "--as", "b"
    )
    assert imported.code == 0, imported.text
    assert "1 new" in imported.out


def test_the_validation_and_the_cached_replies_of_the_target_and_the_judge_are_used(project, models):
    result = project.cli("run", "--tier", "chat")
    assert (result.code, models.requests) == (0, []), result.text
    card = project.card()
    assert (card["trials"]["cached"], card["judge_cost"]["cached"]) == (4, 4)
    assert differences(project.card("judged")["skills"]["tone"]["score"], card["skills"]["tone"]["score"]) == []
    (validation,) = documents("eval_validations")
    assert differences(validation, card["skills"]["tone"]["graders"]["judge"]["validation"]) == []


def test_the_judge_is_validated_again_on_the_stored_labels_and_cached_replies(project, models, monkeypatch):
    monkeypatch.setattr(ModelSpec, "is_local", False)  # a judge at an http:// address is always asked afresh
    result = project.cli("judge", "validate")
    assert (result.code, models.requests) == (0, []), result.text
    assert "6 labels" in result.out


def test_the_frozen_night_is_reused_although_its_traffic_has_changed(project):
    traffic = project.root / "traffic.jsonl"
    traffic.write_text(traffic.read_text().replace("printer", "kitchen"))
    result = project.cli("run", "--tier", "nightly", "--date", NIGHT)
    assert result.code == 0, result.text
    (night,) = stored("eval_partitions")
    assert project.card()["run"]["dataset_digest"] == night["dataset_digest"]


@pytest.mark.slow
def test_the_next_night_has_the_same_pseudonyms_and_uses_the_stored_expected_answer(project):
    result = project.cli("run", "--tier", "nightly", "--date", "2026-03-09", "--job-id", "next")
    assert result.code == 0, result.text
    rows = rows_of_report(project, "next")
    (redacted,) = documents("eval_cases", case_id="row-m0")
    assert "ada@" not in redacted["input"]
    assert rows["row-m0", 0]["input"] == redacted["input"]
    assert rows["row-m3", 0]["expected"] == {"team": "billing"}


@pytest.mark.parametrize(
    ("command", "kind"),
    [("monitor", "monitor"), ("shadow", "shadow"), ("ab", "experiment"), ("mine", "failure_patterns")],
)
def test_each_daily_report_is_read_whole(project, command, kind):
    (report,) = documents("eval_daily_reports", kind=kind)
    shown = project.cli(command, "--stored", "--json")
    assert differences(report, json.loads(shown.out)) == []
    assert NIGHT in project.cli(command, "--stored").out


@pytest.mark.slow
@pytest.mark.parametrize(("tier", "baseline"), [("prime", "store-baseline"), ("filed", "file-baseline")])
def test_a_baseline_passes_an_unchanged_target_and_fails_a_broken_one(project, monkeypatch, tier, baseline):
    project.git("switch", "-c", "change")  # off the default branch, the passing run leaves the old baseline in place
    assert baseline in project.cli("baseline", "show", "--tier", tier).out

    unchanged = project.cli("run", "--tier", tier)
    assert unchanged.code == 0, unchanged.text
    assert project.card()["regression"]["compared"] == 4

    monkeypatch.setenv("WRONG_ON", "c2")
    broken = project.cli("run", "--tier", tier)
    assert broken.code == 1, broken.text
    assert [name for name, verdict in project.gates().items() if verdict != "pass"] == ["regression"]
    regression = project.card()["regression"]
    assert (regression["baseline"], regression["cases"]) == (baseline, ["c2"])


def test_the_interrupted_run_resumes_with_its_pending_trials_alone(project):
    kept = documents("eval_trials", eval_run_id="interrupted", status="completed")
    assert [trial["case_id"] for trial in kept] == ["c0", "c1"]

    result = project.cli("run", "--job-id", "interrupted")

    assert (result.code, project.calls()) == (0, ["c2 0", "c3 0"]), result.text
    assert project.card("interrupted")["regression"]["baseline"] == "store-baseline"
    rows = rows_of_report(project, "interrupted")
    assert differences(kept, [rows["c0", 0], rows["c1", 0]]) == []


def test_a_name_that_is_added_after_the_upgrade_keeps_the_baseline_and_another_project_does_not_get_it(project):
    (row,) = stored("eval_baselines", eval_run_id="store-baseline")
    store = open_store(project.root / ".evals", Scope("mine", "file:evals.yaml"))
    stranger = open_store(project.root / ".evals", Scope("theirs", "file:theirs.yaml"))
    run = runs.get(store, "store-baseline")
    runs.adopt_earlier(store, run)
    runs.adopt_earlier(stranger, replace(run, target="other:handle"))
    assert baseline_store.current(store, row["tier"]).eval_run_id == "store-baseline"
    assert baseline_store.current(stranger, row["tier"]) is None
