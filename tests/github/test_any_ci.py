"""`ci`, in a repository with a main branch and a branch to merge."""

import pytest

LAX = {"routing": {"graders": [{"type": "match"}], "gate": {"min": 0.1}}}
ONE_WRONG = "def handle(input): return 'wrong' if input.endswith('3') else input.split()[0]"


@pytest.fixture
def branch(project):
    project.commit()
    project.git("switch", "-c", "change")
    return project


def test_a_change_that_is_not_relevant_passes_with_no_run(branch):
    branch.write("README.md", "Hello")
    branch.commit()
    done = branch.cli("ci", "main")
    assert (done.code, "Not run" in done.out, branch.calls()) == (0, True, [])
    assert len(branch.git("worktree", "list").splitlines()) == 1
    assert "Fetch the base branch" in branch.cli("ci", "origin/main").err


@pytest.mark.slow
def test_the_base_branchs_rules_judge_until_the_changes_own_are_accepted(branch, tmp_path):
    branch.write("agent.py", "def handle(input): return 'ops'")
    branch.configure(skills=LAX)
    branch.commit()
    done = branch.cli("ci", "main", "--out", tmp_path / "out")
    assert done.code == 1 and "**Weaker:** prime: skills.routing.gate.min goes from 0.8 to 0.1." in done.out
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.md", "report.html", "junit.xml", "own"}
    assert branch.cli("ci", "main", "--accept", "Ada").code == 0


@pytest.mark.slow
def test_the_stores_baseline_judges_and_bad_input_is_named(branch):
    branch.evaluate(baseline_action="record")
    branch.write("agent.py", ONE_WRONG)
    done = branch.cli("ci", "main")
    assert done.code == 1 and "regression" in done.out
    branch.write("agent.py", "import not_installed")
    done = branch.cli("ci", "main")
    assert done.code == 2 and "not_installed" in done.out.replace("\\", "")
