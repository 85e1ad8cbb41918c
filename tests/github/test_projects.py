"""Several projects in one repository."""

import shutil
import subprocess

import yaml
from helpers.github_server import HEAD


def test_init_gives_each_project_its_own_workflows_at_the_top(project):
    project.commit()
    project.git("branch", "--move", "master")
    assert [project.cli("init", folder, "--workflows").code for folder in (".", "apps/my bot", "apps/triage")] == [
        0
    ] * 3
    folder = project.root / ".github/workflows"
    workflows = {path.stem: yaml.safe_load(path.read_text()) for path in folder.iterdir()}
    assert {name: each["env"]["PROJECT_FOLDER"] for name, each in workflows.items()} == {
        f"{kind}{suffix}": place
        for kind in ("run-eval", "eval-baseline", "eval-release")
        for suffix, place in {"": ".", "-my_bot": "apps/my bot", "-triage": "apps/triage"}.items()
    }
    assert all(name == each["name"] for name, each in workflows.items())
    assert workflows["eval-baseline-triage"][True]["push"]["branches"] == ["master"]  # YAML reads `on` as true
    assert "`eval-assets/triage/prime`" in (folder / "run-eval-triage.yml").read_text()
    assert yaml.safe_load((project.root / "apps/triage/evals.yaml").read_text())["name"] == "triage"
    assert "wrote" not in project.cli("init", "apps/triage", "--workflows").out
    if shutil.which("actionlint"):
        linted = subprocess.run(["actionlint", *folder.iterdir()], capture_output=True, text=True)
        assert linted.returncode == 0, linted.stdout

    project.write("other/evals.yaml", project.config.read_text())
    refused = project.cli("init", "other", "--workflows")
    assert refused.code == 2 and "Give this one a `name:`" in refused.err
    assert not (project.root / "other/eval.sh").exists()


def test_each_project_has_its_own_status_and_comment(bot, server):
    for name in ("triage", "search"):
        bot.project.configure(name=name)
        assert bot.authorise(server.push("writer"))
    assert server.states() == {"eval-assets/triage/prime": "pending", "eval-assets/search/prime": "pending"}
    assert len([each for each in server.comments if each["body"].startswith("<!-- eval-assets ")]) == 2

    assert bot.authorise(server.comment("maintainer", f"/run-eval --project triage --accept {HEAD}")) is None
    assert bot.authorise(server.comment("writer", "/run-eval --project search")).accepted_by is None
    bot.project.configure(name="triage")
    assert bot.authorise(server.push("writer")).accepted_by == "maintainer"
