"""`ci`, in a repository with a main branch and a branch to merge."""

import pytest
from helpers.model_server import Answer, ModelServer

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
def test_a_branch_that_is_given_as_its_own_base_is_run(branch):
    branch.write("agent.py", "def handle(input): return 'wrong'")
    branch.commit()
    assert branch.cli("ci", "change").code == 1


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


@pytest.mark.slow
@pytest.mark.parametrize(("deployed", "passes"), [("main", False), ("change", True), (None, True)])
def test_a_service_that_still_runs_the_base_does_not_pass_the_change(project, deployed, passes):
    commits = {None: "build-7"}

    def answer(request):
        return Answer({"output": request.body["input"].split()[0], "version": commits[deployed]})

    with ModelServer(answer) as server:
        project.configure(target={"http": {"url": server.url}})
        project.commit()
        project.git("switch", "-c", "change")
        project.write("agent.py", ONE_WRONG)
        project.commit()
        commits |= {name: project.git("rev-parse", name).strip() for name in ("main", "change")}
        done = project.cli("ci", "main")
    assert (done.code == 0, "and not this change" in done.out) == (passes, not passes)


@pytest.mark.slow
@pytest.mark.parametrize(("recorded", "passes"), [("main", False), ("change", True)])
def test_outputs_that_were_recorded_from_the_base_do_not_pass_the_change(project, recorded, passes):
    def record(version):
        project.write("out.csv", f"id,output,version\na,billing,{version}\n")
        project.commit()

    project.write("cases.csv", "id,input,expected\na,billing 1,billing\n")
    project.configure(target={"recorded": "out.csv"})
    record("first")
    project.git("switch", "-c", "change")
    project.write("agent.py", ONE_WRONG)
    project.commit()
    record(project.git("rev-parse", recorded).strip())
    done = project.cli("ci", "main")
    assert (done.code == 0, "Record its outputs" in done.out) == (passes, not passes)


@pytest.mark.slow
def test_a_pass_with_uncommitted_changes_is_not_credited_to_the_commit(branch):
    branch.write("agent.py", "def handle(input): return 'wrong'")
    branch.commit()
    branch.git("checkout", "main", "--", "agent.py")
    done = branch.cli("ci", "main")
    assert "PASS, with uncommitted changes" in done.out and "not on the commit" in done.out


@pytest.mark.slow
def test_a_changelog_that_the_target_reads_is_relevant(project):
    project.write("CHANGELOG.md", "")
    reads = "(Path(__file__).parent / 'CHANGELOG.md').read_text()"
    project.write("agent.py", f"from pathlib import Path\ndef handle(input): return {reads} or input.split()[0]")
    project.commit()
    project.git("switch", "-c", "change")
    project.write("CHANGELOG.md", "wrong")
    project.commit()
    assert project.cli("ci", "main").code == 1


@pytest.mark.slow
@pytest.mark.parametrize("is_fixed_on_main", [True, False])
def test_a_fix_that_is_already_on_main_does_not_make_up_for_a_break(project, is_fixed_on_main):
    project.write("agent.py", ONE_WRONG)
    project.commit()
    project.evaluate(baseline_action="record")
    if is_fixed_on_main:
        project.write("agent.py", "def handle(input): return input.split()[0]")
        project.commit()
    project.git("switch", "-c", "change")
    project.write("agent.py", ONE_WRONG.replace("3", "4"))
    project.commit()
    done = project.cli("ci", "main")
    assert (done.code, "may not be its own" in done.out) == ((3, True) if is_fixed_on_main else (0, False))


@pytest.mark.slow
@pytest.mark.parametrize("is_fixed_on_main", [True, False])
def test_a_fix_that_the_baseline_lacks_cannot_be_undone(project, is_fixed_on_main):
    project.write("agent.py", ONE_WRONG)
    project.commit()
    project.evaluate(baseline_action="record")
    project.write("agent.py", "def handle(input): return input.split()[0]" if is_fixed_on_main else f"{ONE_WRONG} # a")
    project.commit()
    project.git("switch", "-c", "change")
    project.write("agent.py", ONE_WRONG)
    project.commit()
    done = project.cli("ci", "main")
    assert (done.code, "the base branch has fixed" in done.out) == ((3, True) if is_fixed_on_main else (0, False))


@pytest.mark.slow
def test_a_change_that_loses_the_model_does_not_pass(project):
    project.write("agent.py", "def handle(input, ctx):\n    ctx.report(input_tokens=40)\n    return input.split()[0]")
    project.commit()
    project.evaluate(baseline_action="record")
    project.git("switch", "-c", "change")
    project.write("agent.py", "def handle(input): return input.split()[0]")
    project.commit()
    done = project.cli("ci", "main")
    assert done.code == 3 and "a fallback or a cache" in done.out
