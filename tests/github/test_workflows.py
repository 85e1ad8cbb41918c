"""The workflow files: linted, held to the least permissions, and their shell steps run."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml
from helpers.github_server import HEAD, TOKEN
from helpers.project import CHECKOUT

WORKFLOWS = CHECKOUT / ".github/workflows"
STARTER = CHECKOUT / "eval_assets/cli/starter"
FILES = sorted([*WORKFLOWS.iterdir(), *STARTER.glob("workflow-eval-*.yml")])
WORKFLOW = yaml.safe_load((WORKFLOWS / "run-eval.yml").read_text())
JOBS = WORKFLOW["jobs"]


def test_the_template_is_the_workflow_that_this_repository_uses():
    assert (STARTER / "workflow-run-eval.yml").read_text() == (WORKFLOWS / "run-eval.yml").read_text()


def test_actionlint_passes():
    if not shutil.which("actionlint") and not os.environ.get("CI"):
        pytest.skip("actionlint is not on PATH")
    linted = subprocess.run(["actionlint", *FILES], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_actions_are_pinned_and_no_expression_reaches_a_shell(path):
    for job in yaml.safe_load(path.read_text())["jobs"].values():
        assert job["timeout-minutes"]
        for step in job["steps"]:
            assert "${{" not in step.get("run", "")
            assert "run" in step or re.fullmatch(r"actions/(checkout|\w+-artifact)@[0-9a-f]{40}", step["uses"])
            if "checkout" in step.get("uses", ""):
                assert step["with"]["persist-credentials"] is False


def test_the_pull_requests_code_and_the_write_token_never_share_a_job():
    assert WORKFLOW["permissions"] == {}
    assert set(WORKFLOW[True]) == {"pull_request_target", "issue_comment"}  # YAML reads `on` as true
    assert JOBS["evaluate"]["permissions"] == {"contents": "read"}
    assert not re.search("github.token|GITHUB_TOKEN|EVALS_DATABASE_URL", json.dumps(JOBS["evaluate"]))
    for name in ("authorise", "report"):
        assert JOBS[name]["permissions"] == {"contents": "read", "pull-requests": "write", "statuses": "write"}
        assert not any("ref" in step.get("with", {}) for step in JOBS[name]["steps"])
    assert JOBS["report"]["if"].startswith("always()")


def shell_step(bot, job, index, context):
    """Run one of a job's shell steps as a runner would. `context` has the values of its expressions."""
    step = [each for each in JOBS[job]["steps"] if "run" in each][index]
    context = {"github.token": TOKEN, "env.PROJECT_FOLDER": ".", **context}

    def filled(text):
        return re.sub(r"\$\{\{ (.*?) }}", lambda found: context.get(found[1], ""), text)

    workspace = bot.checkouts.top if job == "evaluate" else bot.checkouts.path("bot")
    environment = {name: value for name, value in os.environ.items() if name not in ("GITHUB_TOKEN", "EVALS_HOME")}
    environment |= {name: filled(value) for name, value in (WORKFLOW["env"] | step["env"]).items()}
    environment |= {"RUNNER_TEMP": str(bot.folder), "GITHUB_WORKSPACE": str(workspace), "GITHUB_RUN_ID": "1"}
    folder = workspace / filled(step.get("working-directory", "."))
    done = subprocess.run(["bash", "-ec", step["run"]], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_steps_run_with_the_heads_dependencies_and_the_default_branchs_harness(bot, server):
    # The starter's eval.sh, in checkouts whose .venv is ready: this Python, with a folder of packages of its own.
    shutil.copy(CHECKOUT / "eval_assets/cli/starter/eval.sh", bot.project.root)
    python = f'#!/bin/sh\nPYTHONPATH="$(dirname "$0")/../lib" exec {sys.executable} "$@"\n'
    for script in (bot.project.write(".venv/bin/python", python), bot.project.root / "eval.sh"):
        script.chmod(0o755)
    bot.project.write("bin/python3", "#!/bin/sh\nexit 1").chmod(0o755)
    bot.monkeypatch.setenv("PATH", f"{bot.project.root}/bin:{os.environ['PATH']}")
    head = bot.branch()
    shutil.copytree(bot.project.root, bot.checkouts.path("bot"))
    head.write(".venv/lib/new_dependency.py", "def handle(input): return input.split()[0]")
    head.write(".venv/lib/eval_assets/__init__.py", "raise SystemExit('the version that the head installed')")
    head.write("agent.py", "from new_dependency import handle")

    (bot.folder / "EVENT_PATH").write_text(json.dumps(server.comment("writer", "/run-eval")))
    shell_step(bot, "authorise", 0, {})
    outputs = dict(line.split("=", 1) for line in (bot.folder / "OUTPUT").read_text().splitlines())
    assert outputs.keys() == JOBS["authorise"]["outputs"].keys()
    context = {f"needs.authorise.outputs.{name}": value for name, value in outputs.items()}
    assert "PASS" in shell_step(bot, "evaluate", 0, context)
    shell_step(bot, "report", 0, context | {"needs.evaluate.result": "success"})
    assert server.states() == {"eval-assets/prime": "success"}


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_last_step_settles_the_status_without_the_bot(bot, server):
    bot.checkouts.path("bot").mkdir(parents=True)
    name = 'eval-assets/prime into a"$b'
    context = {"needs.authorise.outputs.head": HEAD, "toJSON(needs.authorise.outputs.context)": json.dumps(name)}
    shell_step(bot, "report", 1, context)
    assert server.states() == {name: "error"}


@pytest.mark.parametrize(("step", "runs_their_code"), [("authorise", 0), ("evaluate", 0), ("report", 0), ("renew", 1)])
def test_a_step_that_runs_none_of_the_users_code_installs_none_of_their_requirements(project, step, runs_their_code):
    project.write("eval.sh", (STARTER / "eval.sh").read_text().replace("source=''", "source=file:///ours.whl"))
    project.write("requirements.txt", "theirs")
    project.write("bin/python3", "#!/bin/sh\nexit 1").chmod(0o755)
    project.write("bin/uv", '#!/bin/sh\necho "$@" >>uv.log').chmod(0o755)
    environment = os.environ | {"PATH": f"{project.root}/bin:{os.environ['PATH']}"}
    subprocess.run(["bash", "eval.sh", "bot", step], cwd=project.root, env=environment, capture_output=True)
    asked = (project.root / "uv.log").read_text()
    assert ("ours.whl" in asked, "requirements.txt" in asked) == (True, runs_their_code)


def test_a_renewed_baseline_is_pushed_to_its_own_branch_and_gets_one_pull_request(project, tmp_path):
    step = yaml.safe_load((STARTER / "workflow-eval-baseline.yml").read_text())["jobs"]["propose"]["steps"][-1]
    first = project.commit()
    project.git("clone", "--bare", ".", str(tmp_path / "origin"))
    project.git("remote", "add", "origin", str(tmp_path / "origin"))
    # It stands in for GitHub's command, and lists a pull request once one was created.
    gh = 'case "$2" in create) echo 1 >>../pulls ;; list) cat ../pulls 2>/dev/null || true ;; esac'
    project.write("../bin/gh", f"#!/bin/sh\n{gh}").chmod(0o755)
    variables = {"FILE": "evals/base line.json", "BRANCH": "eval-assets/eval-baseline", "RUNNER_TEMP": str(tmp_path)}
    environment = os.environ | variables | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    for content in ("one", "two"):
        project.git("reset", "--hard", first)
        project.write("../baseline/base line.json", content)
        subprocess.run(["bash", "-ec", step["run"]], cwd=project.root, env=environment, check=True)
    assert project.git("show", "origin/eval-assets/eval-baseline:evals/base line.json") == "two"
    assert (tmp_path / "pulls").read_text() == "1\n"
