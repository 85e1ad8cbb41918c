"""The pull request bot's jobs, run against a GitHub on loopback."""

import itertools
import json
import shutil

import pytest

from eval_assets.github.evaluate import Checkouts, evaluate, scratch_variables
from eval_assets.github.handover import Request, Shared
from helpers.github_server import REPOSITORY, TOKEN
from helpers.project import Project


class Bot:
    """The workflow's three jobs, in this process. `project` is the base branch until `branch` copies it."""

    def __init__(self, server, project, folder, monkeypatch):
        self.server, self.project, self.folder, self.monkeypatch = server, project, folder, monkeypatch
        self.checkouts, self.reports, self.shared = Checkouts(folder / "work"), folder / "reports", folder / "shared"
        self.launches = []
        self._run_ids = itertools.count(1)
        variables = {"API_URL": server.url, "SERVER_URL": "https://github.example", "REPOSITORY": REPOSITORY}
        variables |= {name: folder / name for name in ("EVENT_PATH", "OUTPUT", "STEP_SUMMARY")} | {"TOKEN": TOKEN}
        for name, value in variables.items():
            monkeypatch.setenv(f"GITHUB_{name}", str(value))

    def branch(self):
        """Make the three checkouts, and give the head."""
        for side in ("base", "start", "head"):
            shutil.copytree(self.project.root, self.checkouts.path(side), ignore=shutil.ignore_patterns(".evals"))
        return self.side("head")

    def side(self, name):
        return Project(self.checkouts.path(name))

    def authorise(self, event):
        """The request, or None. What the command printed and its exit code are in `said`."""
        self.monkeypatch.setenv("GITHUB_RUN_ID", str(next(self._run_ids)))
        (self.folder / "EVENT_PATH").write_text(json.dumps(event))
        (self.folder / "OUTPUT").write_text("")
        self.said = self.project.cli("bot", "authorise", "--shared", self.shared)
        outputs = dict(line.split("=", 1) for line in (self.folder / "OUTPUT").read_text().splitlines())
        return Request.model_validate_json(outputs["request"]) if outputs else None

    def evaluate(self, request):
        shutil.rmtree(self.reports, ignore_errors=True)
        evaluate(
            request, self.checkouts, Shared.model_validate_json(self.shared.read_text()), self.reports, self.launch
        )

    def launch(self, arguments, folder, home, hidden):
        self.launches.append(hidden)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in scratch_variables(home).items():
                patch.setenv(name, value)
            return Project(folder).cli(*arguments).code

    def report(self, request, job_result="success"):
        self.monkeypatch.setenv("EVALS_REQUEST", request.model_dump_json())
        self.said = self.project.cli("bot", "report", "--reports", self.reports, "--job-result", job_result)

    def run(self, comment=None, by="writer"):
        """All three jobs, for a comment or a push. Gives the final status."""
        request = self.authorise(self.server.comment(by, comment) if comment else self.server.push(by))
        self.evaluate(request)
        self.report(request)
        assert self.said.code == 0, self.said.text
        return self.server.statuses[-1]
