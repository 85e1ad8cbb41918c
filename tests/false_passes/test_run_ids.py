"""A pass claims that the answers came from the target as it is now, so a stored run never stands in for a new one."""

import pytest
from helpers.model_server import ModelServer
from helpers.project import AGENT

WITH_HELPER = """
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "lib"))
import routing_helper

def handle(input):
    return routing_helper.route(input)
"""
REPORTS_VERSION = """
import os

def handle(input, ctx):
    ctx.report(version=os.environ["DEPLOYED"])
    return input.split()[0]
"""


@pytest.fixture
def cut_short(project):
    """Runs the project as `j`, until a limit on calls leaves four of its ten trials pending."""

    def start():
        project.configure(limits={"max_calls": 6})
        assert project.cli("--job-id", "j").code == 3
        project.configure()

    return start


@pytest.mark.slow
def test_a_finished_run_is_neither_reused_nor_rewritten(project):
    assert project.cli("--job-id", "123X").code == 0
    card = project.card("123X")
    project.configure(skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": 0.1}}})
    for command in (["run"], ["baseline", "record"]):
        result = project.cli(*command, "--job-id", "123X")
        assert result.code == 2 and "eval-assets show 123X" in result.err
    assert project.cli("baseline", "accept", "123X").code == 0
    assert project.card("123X") == card


@pytest.mark.slow
def test_a_resume_says_what_it_kept(project, cut_short):
    project.commit()
    cut_short()
    result = project.cli("--job-id", "j")
    assert (result.code, len(project.calls())) == (0, 10)
    assert "kept 6 of 10 trials, and 6 grades" in result.out


@pytest.mark.slow
def test_a_resume_is_refused_on_another_commit(project, cut_short):
    project.commit()
    cut_short()
    project.commit()
    result = project.cli("--job-id", "j")
    assert result.code == 2 and "its commit changed" in result.err


@pytest.mark.slow
def test_a_resume_is_refused_after_an_edit_to_a_tracked_file(project, cut_short):
    project.write("prompt.txt", "Be right.")
    project.commit()
    cut_short()
    project.write("prompt.txt", "Be wrong.")
    result = project.cli("--job-id", "j")
    assert result.code == 2 and "its project's code changed" in result.err


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["../lib", "plugins"])
def test_a_resume_is_refused_after_an_edit_to_a_helper_on_the_path(project, cut_short, folder, monkeypatch):
    monkeypatch.syspath_prepend(project.root)  # so that sys.path is put back afterwards
    project.write("agent.py", WITH_HELPER if folder == "../lib" else AGENT)
    project.write(f"{folder}/routing_helper.py", "def route(text): return text.split()[0]")
    cut_short()
    project.write(f"{folder}/routing_helper.py", "def route(text): return 'wrong'")
    result = project.cli("--job-id", "j")
    assert result.code == 2 and "its project's code changed" in result.err


@pytest.mark.slow
def test_a_used_id_does_not_stand_in_for_a_service_that_broke_since(project):
    with ModelServer() as server:
        server.script = lambda request: request.body["input"].split()[0]
        project.configure(target={"http": f"{server.url}/answer"})
        assert project.cli("--job-id", "123X").code == 0
        server.script = lambda request: "wrong"
        again = project.cli("--job-id", "123X")
        assert again.code == 2 and "eval-assets show 123X" in again.err
        assert project.cli().code == 1


@pytest.mark.slow
@pytest.mark.parametrize(("version", "code"), [("v1", 0), ("v2", 2)])
def test_a_resume_is_refused_if_the_target_reports_another_version(project, cut_short, monkeypatch, version, code):
    project.write("agent.py", REPORTS_VERSION)
    monkeypatch.setenv("DEPLOYED", "v1")
    cut_short()
    monkeypatch.setenv("DEPLOYED", version)
    result = project.cli("--job-id", "j")
    assert (result.code, "reported version 'v1' then, and reports 'v2' now" in result.err) == (code, bool(code))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "code"), [("prompt.txt", 2), ("my-prompts/triage.j2", 2), ("answers.txt", 0)])
def test_outside_git_an_edited_prompt_refuses_a_resume_and_a_log_does_not(project, cut_short, name, code):
    project.write(name, "one")
    cut_short()
    project.write(name, "two")
    assert project.cli("--job-id", "j").code == code
