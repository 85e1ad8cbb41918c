"""`prune`, on stores that are filled directly and on one that real runs filled."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select, update

from eval_assets.config import load_project
from eval_assets.defs.instance import open_instance
from eval_assets.errors import BadInput
from eval_assets.judge import label_store
from eval_assets.judge.labels import Item, Label
from eval_assets.model import Case, Grade, Run, Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.regression import baseline_store
from eval_assets.release import approval_store
from eval_assets.store import datasets, open_store, results, runs, tables
from eval_assets.store.cache import StoreCache
from eval_assets.store.datasets import DatasetVersion

NOW = datetime.now(UTC)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def store(request, project, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("EVALS_DATABASE_URL", request.getfixturevalue("postgres_url"))
    return open_store(project.root / ".evals")


def add(store, name, days, *, verdict="pass", commit=None, text=None):
    """A run of that age with one trial, on a dataset of its own unless `text` is another's."""
    then = NOW - timedelta(days=days)
    digest = datasets.save(store, [Case(id="c", input=text or name)])
    store.execute(update(tables.datasets).filter_by(digest=digest).values(created=then))
    same = dict.fromkeys(("dataset", "target", "target_digest", "graders_digest", "config_digest"), "x")
    runs.create(
        store, Run(eval_run_id=name, tier="prime", started=then, dataset_digest=digest, trials=1, **same), [], None
    )
    results.writer(store, name, Trial)([Trial(case_id="c", trial=0, status="completed", output=text)], 0, 0)
    results.writer(store, name, Grade)([Grade(case_id="c", trial=0, skill="s", grader="g", status="passed")], 0, 0)
    ended = {"verdict": verdict, "finished": verdict and then, "evaluated_commit": commit}
    store.execute(update(tables.runs).filter_by(eval_run_id=name).values(ended))
    return digest


def left(store):
    names = {each.run.eval_run_id for each in runs.listed(store)}
    for table in (tables.trials, tables.grades):
        assert {row[0] for row in store.rows(select(table.c.eval_run_id))} == names
    return names


def counts(store):
    return {
        name: store.value(select(func.count()).select_from(table)) for name, table in tables.metadata.tables.items()
    }


def outcomes(name):
    return Outcomes(eval_run_id=name, tier="prime", planned=1, cases={}, skills={}, results={})


def test_old_runs_go_with_all_that_only_they_needed(project, store):
    alone = add(store, "old", 100)
    add(store, "unfinished", 100, verdict=None, text="shared")
    shared = add(store, "new", 80, text="shared")
    store.execute(update(tables.datasets).values(created=NOW - timedelta(days=100)))
    for day, digest in (("2026-01-01", alone), ("2026-01-02", shared)):
        datasets.freeze(store, "nightly", day, DatasetVersion(digest=digest, name=day))
    cache = StoreCache(store)
    cache.update({"old": 1})
    store.execute(update(tables.cache).values(created=NOW - timedelta(days=100)))
    cache.update({"new": 2})
    item = Item(id="i", kind="expected", name="expected", about="row", question="?")
    label_store.save(store, [Label(item=item, value="ops", labeller="ann", made_by="person")])
    store.execute(update(tables.labels).values(created=NOW - timedelta(days=100)))
    reports = [project.write(f".evals/runs/{name}/report.md", "") for name in ("old", "new")]

    before, planned = counts(store), project.cli("prune", "--dry-run")
    assert (counts(store), reports[0].exists()) == (before, True)
    done = project.cli("prune")
    for line in ("runs: 2", "datasets: 1", "frozen partitions: 1", "cache entries: 1"):
        assert line in planned.out
        assert line in done.out, done.text
    assert (left(store), [each.exists() for each in reports]) == ({"new"}, [False, True])
    assert (cache.get_many(["old", "new"]), len(label_store.load(store))) == ({"new": 2}, 1)
    days = [row.day for row in store.rows(tables.partitions.select())]
    assert (days, len(datasets.load(store, shared))) == (["2026-01-02"], 1)
    with pytest.raises(BadInput, match="pruned"):
        datasets.load(store, alone)


def test_baselines_and_runs_in_progress_stay(project, store):
    for name in ("stored", "in-file", "running", "other"):
        add(store, name, 100)
    baseline_store.save(store, outcomes("stored"))
    project.write("baseline.json", outcomes("in-file").model_dump_json())
    project.configure(tiers={"prime": {"dataset": "cases.csv", "baseline": "baseline.json"}})
    with store.hold("running"):
        assert "running stays: it is in progress" in project.cli("prune").out
    assert left(store) == {"stored", "in-file", "running"}
    project.write("baseline.json", "<<<<<<< HEAD")
    assert (project.cli("prune").code, len(left(store))) == (2, 3)


def test_no_commit_is_approved_by_pruning(project, store):
    add(store, "approved", 300, commit="good")
    add(store, "withdrawn", 300, commit="bad")
    add(store, "withdrawing", 200, commit="bad", verdict="fail")
    add(store, "not-yet-approved", 300, commit="worse")
    add(store, "ahead-of-it", 200, commit="worse", verdict="fail")
    add(store, "idle-failure", 200, commit="worst", verdict="fail")
    baseline_store.save(store, outcomes("not-yet-approved"))
    for name in ("approved", "withdrawn"):
        approval_store.record(store, name)
    before = {commit: approval_store.standing(store, "prime", commit) for commit in ("good", "bad")}
    assert project.cli("prune", "--older-than", 0).code == 0
    assert {commit: approval_store.standing(store, "prime", commit) for commit in before} == before
    approval_store.record(store, "not-yet-approved")
    assert not approval_store.standing(store, "prime", "worse").approved
    assert "idle-failure" in left(store)


def test_a_dataset_that_a_run_has_just_saved_again_stays(project, store):
    digest = add(store, "old", 100)
    datasets.save(store, [Case(id="c", input="old")])
    project.cli("prune")
    assert (left(store), len(datasets.load(store, digest))) == (set(), 1)


def test_an_odd_id_removes_no_other_folder(project, store):
    report = project.write(".evals/runs/new/report.md", "")
    for name in ("..", ".", "x/../new", str(project.root)):
        add(store, name, 100)
    assert project.cli("prune").code == 0
    assert (left(store), report.exists()) == (set(), True)


@pytest.mark.slow
def test_the_space_comes_back_and_dagsters_runs_go_too(project):
    home = project.root / ".evals"
    assert project.cli("--job-id", "j").code == 0
    add(open_store(home), "large", 1, text="x" * 5_000_000)
    assert "Dagster runs: 1" in project.cli("prune", "--older-than", 0).out
    assert sum(file.stat().st_size for file in home.glob("results.db*") if file.is_file()) < 500_000
    with open_instance(load_project(project.config)) as instance:
        assert instance.get_runs() == []
    assert [file.name for file in (home / "dagster/history/runs").glob("*.db")] == ["index.db"]
    assert list((home / "runs").iterdir()) == []
    assert (project.cli("--job-id", "j").code, len(project.calls())) == (0, 20)
