"""Several projects in one store, and the views that BI tools read."""

import shutil

import pytest
from helpers.project import Project
from sqlalchemy import text

from eval_assets import BadInput, approved
from eval_assets.config import load_project
from eval_assets.release.approval_store import standing
from eval_assets.steps.launch import Launch
from eval_assets.store import open_store, runs
from eval_assets.store.scope import location_of

RELEASE = {"release": {"dataset": "cases.csv", "trials": 1}}


def baseline_of(project):
    found = Launch(load_project(project.config), "prime").baseline.current()
    return found and found.eval_run_id


def beside(project, file, **sections):
    other = Project(project.root)
    other.config = project.root / file
    other.configure(**sections)
    return other


@pytest.mark.slow
@pytest.mark.parametrize("names", [({}, {}), ({"name": "triage"}, {"name": "search"}), ({}, {"name": "search"})])
def test_two_configs_never_read_each_others_baselines_or_approvals(project, names):
    tiers = {"prime": {"dataset": "cases.csv"}, **RELEASE}
    project.configure(tiers=tiers, **names[0])
    other = beside(project, "other.yaml", tiers=tiers, **names[1])
    commit = project.commit()
    project.evaluate(job_id="first", baseline_action="record")
    project.evaluate("release")
    assert (baseline_of(project), baseline_of(other)) == ("first", None)
    answers = [standing(load_project(each.config).store, "release", commit).approved for each in (project, other)]
    assert answers == [True, False]


def test_a_project_that_gets_a_name_keeps_its_baseline_and_lists_only_its_own_runs(project):
    project.evaluate(job_id="first", baseline_action="record")
    beside(project, "other.yaml", name="search").evaluate(job_id="theirs")
    project.configure(name="triage")
    assert baseline_of(project) == "first"
    listing = project.cli("runs").out
    assert "first" in listing and "theirs" not in listing


@pytest.fixture
def shared_store(project, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALS_DATABASE_URL", f"sqlite:///{tmp_path}/shared.db")


def released(project, floor=0.8, **sections):
    """Commit this config and run its release tier. Gives the commit."""
    project.configure(tiers=RELEASE, skills={"a": {"graders": [{"type": "match"}], "gate": {"min": floor}}}, **sections)
    commit = project.commit()
    project.evaluate("release")
    return commit


def without_git(project, folder):
    return Project(shutil.copytree(project.root, folder, ignore=shutil.ignore_patterns(".git", ".evals")))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "floor"), [("support", 0.5), (None, 0.5), ("support", 0.8)])
def test_a_project_keeps_its_standard_under_another_name(project, shared_store, tmp_path, name, floor):
    first = released(project, name="triage")
    second = released(project, floor, name=name)
    assert [bool(approved(each, project.config)) for each in (first, second)] == [True, floor == 0.8]
    assert bool(approved(first, without_git(project, tmp_path / "image").config)) == bool(name)


def test_the_baseline_follows_a_rename_and_the_way_back(project):
    project.configure(name="triage")
    project.evaluate(job_id="first", baseline_action="record")
    project.configure(name="support")
    assert baseline_of(project) == "first"
    project.evaluate(job_id="second", baseline_action="record")
    project.configure(name="triage")
    assert baseline_of(project) == "second"


def test_each_value_of_a_variable_name_is_its_own_project(project, monkeypatch):
    project.configure(name="${APP}")
    monkeypatch.setenv("APP", "triage")
    project.evaluate(job_id="first", baseline_action="record")
    monkeypatch.setenv("APP", "search")
    assert baseline_of(project) is None


def test_two_images_with_their_configs_at_one_path_are_not_a_rename(project, shared_store):
    project.configure(name="triage")
    project.evaluate(job_id="first", baseline_action="record")
    project.configure(name="search")
    assert baseline_of(project) is None


@pytest.mark.slow
def test_a_name_is_refused_to_an_unrelated_repository_but_not_to_a_moved_one(project, shared_store, tmp_path):
    commit = released(project, name="agent")
    other = without_git(project, tmp_path / "other")
    assert approved(commit, other.config)
    other.evaluate("release")  # as an image, which must not take the name from the repository
    other.write("other.txt", "")
    other.commit()
    with pytest.raises(BadInput, match=r"'agent' belongs to another repository.*another `name:`"):
        other.evaluate("release")
    assert approved(released(other, 0.5, name="other"), other.config)
    project.git("remote", "add", "origin", "git@example.com:acme/moved.git")
    assert approved(commit, project.config)


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, "triage"])
def test_an_empty_folder_is_answered_by_the_one_project_of_a_commit(project, shared_store, tmp_path, monkeypatch, name):
    other = beside(project, "other.yaml", name="search", tiers=RELEASE)
    commit = released(project, name=name)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert approved(commit) and not approved("ab" * 20)
    other.evaluate("release")
    with pytest.raises(BadInput, match=r"several projects: .*search.*`name: NAME`"):
        approved(commit)
    (tmp_path / "empty/evals.yaml").write_text("name: search\n")
    assert approved(commit)


@pytest.mark.slow
@pytest.mark.parametrize("is_same_repository", [True, False])
def test_an_empty_folder_does_not_get_the_approval_of_a_neighbour(
    project, shared_store, tmp_path, monkeypatch, is_same_repository
):
    project.configure(name="search", tiers=RELEASE)
    other = beside(project, "other.yaml", name="search", tiers=RELEASE)
    if not is_same_repository:
        other = without_git(project, tmp_path / "other")
        other.write("other.txt", "")
    other.commit()
    other.evaluate("release")
    commit = released(project, name="triage")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    if is_same_repository:
        with pytest.raises(BadInput, match="several projects: search, triage"):
            approved(commit)
    else:
        assert approved(commit)


@pytest.mark.slow
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_copied_config_that_keeps_its_name_is_refused_until_the_first_is_gone(project, request, is_shared):
    if is_shared:
        request.getfixturevalue("shared_store")
    copy = beside(project, "copy.yaml", name="triage", tiers=RELEASE)
    commit = released(project, name="triage")
    with pytest.raises(BadInput, match=r"'triage' belongs to .*evals.yaml.*another `name:`"):
        approved(commit, copy.config)
    assert approved(commit, project.write("ask.yaml", "name: triage\n"))
    project.config.unlink()
    assert approved(commit, copy.config)


@pytest.mark.slow
def test_a_name_whose_config_has_moved_is_not_taken_over_by_one_of_two(project, shared_store):
    commit = released(project, name="triage")
    moved = project.write("app/evals.yaml", project.config.read_text())
    stub = project.write("stub.yaml", project.config.read_text())
    project.config.unlink()
    project.commit()
    with pytest.raises(BadInput, match="both named 'triage'"):
        approved(commit, stub)
    stub.unlink()
    assert approved(commit, moved)


def test_a_config_has_one_location_in_every_clone_and_worktree(project, tmp_path):
    project.commit()
    project.git("worktree", "add", "--detach", tmp_path / "candidate")
    own_home, shared_home = project.root / ".evals", tmp_path / "shared"
    assert location_of(tmp_path / "candidate/evals.yaml", own_home) == location_of(project.config, own_home)

    project.git("clone", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    assert location_of(clone.config, shared_home) == location_of(project.config, shared_home)
    project.git("remote", "add", "origin", "git@example.com:Acme/agent.git")
    clone.git("remote", "set-url", "origin", "https://token@example.com/acme/agent")
    assert (
        location_of(clone.config, shared_home)
        == location_of(project.config, shared_home)
        == "git:acme/agent:evals.yaml"
    )

    shutil.copytree(project.root, tmp_path / "moved")
    assert location_of(tmp_path / "moved/evals.yaml", tmp_path / "moved/.evals") == location_of(
        project.config, own_home
    )


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_the_views_give_what_the_scorecard_says(project, database, request, monkeypatch):
    if database == "postgres":
        monkeypatch.setenv("EVALS_DATABASE_URL", request.getfixturevalue("postgres_url"))
    project.write("cases.csv", "id,input,expected,tenant\na,ops,ops,acme\nb,it,it,acme\nc,nul,it,zeta\n")
    project.write("agent.py", "def handle(input): return input.replace('nul', chr(0))")
    project.configure(
        name="triage", skills={"routing": {"graders": [{"type": "classification"}], "gate": {"min": 0.9}}}
    )
    card = project.evaluate(job_id="one")
    store = open_store(project.root / ".evals")

    def rows(query):
        return [tuple(row) for row in store.rows(text(query))]

    assert runs.get(store, "one").tier == "prime"
    assert rows("SELECT project, tier, verdict, ad_hoc, cases, completed, n, night FROM eval_view_runs") == [
        ("triage", "prime", "fail", False, 3, 3, 3, None)
    ]
    assert set(rows("SELECT skill, slice_kind, slice, score, n FROM eval_view_scores")) == {
        ("routing", None, None, 2 / 3, 3),
        ("routing", "tenant", "acme", 1, 2),
        ("routing", "tenant", "zeta", 0, 1),
    }
    assert set(rows("SELECT gate, verdict, reason FROM eval_view_gates")) == {
        (gate.name, gate.verdict, gate.reason) for gate in card.gates
    }
    assert rows("SELECT case_id, status, planned, cost_usd FROM eval_view_trials WHERE latency >= 0 ORDER BY 1") == [
        (case, "completed", True, None) for case in "abc"
    ]
