"""A user's project in a temporary folder, and the real command run on it."""

import contextlib
import io
import json
import os
import subprocess
import sys
import textwrap
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from eval_assets.cli import invoke

CHECKOUT = Path(__file__).parents[2]

# Answers with the input's first word, and logs each call to calls.log beside it.
AGENT = """
from pathlib import Path

def handle(input, ctx):
    with Path(__file__).with_name("calls.log").open("a") as log:
        print(ctx.case_id, ctx.trial, file=log)
    return input.split()[0]
"""
CASES = "id,input,expected\n" + "".join(f"c{n},{team} request {n},{team}\n" for n, team in enumerate(["ops", "it"] * 5))
CONFIG = {
    "target": {"python": "agent:handle"},
    "skills": {"routing": {"graders": [{"type": "match"}], "gate": {"min": 0.8}}},
    "tiers": {"prime": {"dataset": "cases.csv"}},
}


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


class Project:
    """`config` is the file that commands use: by default evals.yaml in `root`, but it may be one of the examples."""

    def __init__(self, root):
        self.root = root
        self.config = root / "evals.yaml"

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def configure(self, **sections):
        """Write evals.yaml: the default config with these top-level sections in place of its own."""
        self.config.write_text(yaml.safe_dump(CONFIG | sections, sort_keys=False))

    def cli(self, *arguments):
        """Run a command in this process, which saves importing Dagster each time."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.MonkeyPatch.context() as patch:
            patch.setenv("EVALS_CONFIG", str(self.config))
            patch.chdir(self.root)
            code = invoke([str(argument) for argument in arguments])
        return Result(code, out.getvalue(), err.getvalue())

    def evaluate(self, tier="prime", *, job_id=None, day=None, **options):
        """Take a tier through the steps of `Evaluation`, with no Dagster run, and give its scorecard."""
        from eval_assets.config import RunOptions, load_project
        from eval_assets.evaluation import Evaluation
        from eval_assets.steps.launch import Launch

        launch_id = uuid.uuid4().hex[:12]
        launch = Launch(load_project(self.config), tier, RunOptions(**options), day)
        evaluation = Evaluation(launch, launch_id, job_id or launch_id)
        if not launch.options.regrade:
            evaluation.dataset()
            evaluation.trials()
        evaluation.grades()
        card, _ = evaluation.scorecard()
        if launch.tier.spec.approval and card.verdict == "pass":
            evaluation.approval()
        return card

    def start(self, *arguments, **options):
        """Run a command in a process of its own."""
        command = [sys.executable, "-m", "eval_assets", *map(str, arguments)]
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        environment = os.environ | {"EVALS_CONFIG": str(self.config)}
        return subprocess.Popen(command, cwd=self.root, env=environment, **piped | options)

    def card(self, run="latest"):
        shown = self.cli("show", run, "--json")
        assert shown.code == 0, shown.text
        return json.loads(shown.out)

    def gates(self, run="latest"):
        return {gate["name"]: gate["verdict"] for gate in self.card(run)["gates"]}

    def calls(self):
        """The calls that the default agent has logged, as `case trial`."""
        log = self.root / "calls.log"
        return log.read_text().splitlines() if log.exists() else []

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        command = ["git", *identity, *arguments]
        return subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self):
        """Commit everything, in a new repository if there is none, and give the commit."""
        if not (self.root / ".git").exists():
            self.git("init", "-b", "main")
            self.write(".gitignore", "*.log\n*.db\n")
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")


def wait_for(condition, seconds=120):
    """The condition's first true value. The bound only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


@pytest.fixture
def project(tmp_path, monkeypatch, own_environment):
    """A small project that passes: ten cases, one skill. Its state stays in its own folder, whatever the config."""
    made = Project(tmp_path / "project")
    made.write("agent.py", AGENT)
    made.write("cases.csv", CASES)
    made.configure()
    monkeypatch.setenv("EVALS_HOME", str(made.root / ".evals"))
    return made
