"""The package as a stranger gets it: built, installed outside the checkout, and used beside files of their own."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers.bot import Bot
from helpers.github_server import GitHubServer
from helpers.project import CHECKOUT, Project, Result
from packaging.version import Version

pytestmark = pytest.mark.slow

LOAD = """
import dagster, eval_assets.definitions as module, eval_assets.sensors
dagster.Definitions.validate_loadable(module.defs())
print(module.__file__, len(module.defs().sensors))
"""


@pytest.fixture(scope="module")
def uv():
    return shutil.which("uv") or shutil.which(CHECKOUT / ".uv/bin/uv") or pytest.fail("uv is not installed")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree's files, committed or not, as a repository of their own."""
    copy = Project(tmp_path_factory.mktemp("source"))
    for name in ("eval_assets", "sensors"):
        shutil.copytree(CHECKOUT / name, copy.root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, copy.root)
    copy.commit()
    return copy


@pytest.fixture(scope="module")
def wheel(uv, source, tmp_path_factory):
    """By way of the source archive, which must therefore be complete too."""
    out = tmp_path_factory.mktemp("dist")
    call(uv, "build", "--python", sys.executable, "--out-dir", out, cwd=source.root)
    (built,) = out.glob("*.whl")
    return built


@pytest.fixture
def theirs(empty):
    for name in ("sensors.py", "agent.py"):
        empty.write(name, f"raise SystemExit('their {name} was imported')\n")
    empty.write("datasets/customers.csv", "name\nAda\n")
    return empty


def call(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
    environment |= {"UV_COMPILE_BYTECODE": "0", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def install(uv, requirement, venv):
    call(uv, "venv", "--python", sys.executable, venv, cwd=venv.parent)
    call(uv, "pip", "install", "--python", venv / "bin/python", requirement, cwd=venv.parent)
    return venv / "bin"


def assert_definitions_load(*python, project, venv):
    file, sensors = call(*python, "-c", LOAD, cwd=project.root).stdout.rsplit(maxsplit=1)
    assert Path(file).is_relative_to(venv)
    assert int(sensors) > 0


def test_the_wheel_holds_every_file_and_one_top_level_name(wheel, source):
    tracked = source.git("ls-files", "eval_assets", "sensors").splitlines()
    wanted = {name if name.startswith("eval_assets/") else f"eval_assets/{name}" for name in tracked}
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {name for name in names if ".dist-info/" not in name} == wanted
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def test_the_wheel_starts_and_runs_a_project(uv, wheel, theirs, tmp_path):
    scripts = install(uv, wheel, tmp_path / "venv")
    call(scripts / "eval-assets", "init", cwd=theirs.root)
    assert f"{wheel.as_uri()}#sha256=" in (theirs.root / "eval.sh").read_text()
    assert "\nPASS  prime run" in call(scripts / "eval-assets", "run", cwd=theirs.root).stdout
    assert_definitions_load(scripts / "python", project=theirs, venv=scripts.parent)


def test_from_a_git_url_eval_sh_installs_the_same_commit_where_nothing_is_installed(uv, source, theirs, tmp_path):
    url, commit = f"git+{source.root.as_uri()}", source.git("rev-parse", "HEAD")
    scripts = install(uv, url, tmp_path / "venv")
    call(scripts / "eval-assets", "init", cwd=theirs.root)
    assert f"{url}@{commit}" in (theirs.root / "eval.sh").read_text()
    source.git("rm", "--cached", "pyproject.toml")  # the branch moves on, to a commit that cannot be installed
    source.git("commit", "-m", "later")

    theirs.write("lib/their_library.py", "")
    theirs.write("lib/pyproject.toml", '[project]\nname = "their-library"\nversion = "1"\n')
    theirs.write("requirements.txt", "./lib\n")
    target = theirs.root / "eval_target.py"
    target.write_text(target.read_text() + "import their_library\n")
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/uv").symlink_to(uv)
    bare = {"PATH": f"{tmp_path / 'tools'}{os.pathsep}{os.defpath}", "UV_PYTHON": str(Path(sys.executable).resolve())}
    first = call("./eval.sh", cwd=theirs.root, **bare)
    assert ("\nPASS  prime run" in first.stdout, "Setting up" in first.stderr) == (True, True)
    assert "Setting up" not in call("./eval.sh", "runs", cwd=theirs.root, **bare).stderr
    venv = theirs.root / ".evals/venv"
    assert_definitions_load(venv / "bin/python", project=theirs, venv=venv)


LOCKED_APPS = {
    "uv": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["six{}"]\n',
    "poetry": '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.11"\nsix = "{}"\n',
}


@pytest.mark.parametrize("tool", LOCKED_APPS)
def test_eval_sh_installs_the_locked_versions(uv, empty, tmp_path, tool):
    """A package without dependencies takes the place of eval-assets, which would take a minute to install."""
    (tmp_path / "stub").mkdir()
    (tmp_path / "stub/pyproject.toml").write_text('[project]\nname = "eval-assets"\nversion = "1"\n')
    script = (CHECKOUT / "eval_assets/cli/starter/eval.sh").read_text()
    empty.write("eval.sh", script.replace("source=''", f"source={(tmp_path / 'stub').as_uri()}"))
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/uv").symlink_to(uv)
    bare = {"PATH": f"{tmp_path / 'tools'}{os.pathsep}{os.defpath}", "UV_PYTHON": str(Path(sys.executable).resolve())}
    lock = [uv, "lock"] if tool == "uv" else [uv, "tool", "run", "poetry", "lock"]
    for version in ("1.15.0", "1.16.0"):
        for wanted in (f"=={version}", ">=1.10"):  # The second lock keeps the version, although newer ones now fit.
            empty.write("pyproject.toml", LOCKED_APPS[tool].format(wanted))
            call(*lock, cwd=empty.root, POETRY_VIRTUALENVS_CREATE="false", **bare)
        shown = call("bash", "eval.sh", "python", "-c", "import six; print(six.__version__)", cwd=empty.root, **bare)
        assert shown.stdout == f"{version}\n"


@pytest.mark.parametrize(("requirement", "at_least"), [("openai==2.54.0", "2.54.0"), ("crewai", "1.15")])
def test_it_resolves_beside_their_requirements(uv, empty, requirement, at_least):
    empty.write("requirements.txt", requirement)
    files = (CHECKOUT / "pyproject.toml", "requirements.txt")
    pins = call(uv, "pip", "compile", "--python", sys.executable, "--no-annotate", *files, cwd=empty.root).stdout
    chosen = dict(line.split("==") for line in pins.splitlines() if "==" in line)
    assert Version(chosen[requirement.partition("==")[0]]) >= Version(at_least)


def test_the_bots_first_and_last_steps_work_on_their_few_packages(uv, wheel, project, tmp_path, monkeypatch):
    script = (CHECKOUT / "eval_assets/cli/starter/eval.sh").read_text()
    project.write("eval.sh", script.replace("source=''", f"source={wheel.as_uri()}"))
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/uv").symlink_to(uv)
    bare = {"PATH": f"{tmp_path / 'tools'}{os.pathsep}{os.defpath}", "UV_PYTHON": str(Path(sys.executable).resolve())}

    class Installed(Project):
        def cli(self, *arguments):
            done = call("bash", "eval.sh", *arguments, cwd=self.root, **bare)
            return Result(0, done.stdout, done.stderr)

    project.configure(tiers={"prime": {"dataset": "cases.csv", "baseline": "baseline.json"}})
    assert project.cli("baseline", "record").code == 0
    with GitHubServer() as server:
        bot = Bot(server, Installed(project.root), tmp_path, monkeypatch)
        bot.branch().write("agent.py", "def handle(input): return 'ops'")
        assert bot.run()["state"] == "failure"
        assert "expected `it`, actual `ops`" in server.report
    packages = {path.name for path in project.root.glob(".evals/bot/small/venv/lib/*/site-packages/*")}
    assert "pydantic" in packages and "dagster" not in packages
