"""A project whose one skill is judged, by a server that passes any answer that says please."""

import csv
import re

import pytest
from helpers.model_server import ModelServer

from eval_assets.config import load_project
from eval_assets.llm import ModelSpec
from eval_assets.store import open_store


@pytest.fixture
def hosted(monkeypatch):
    """Treat the judge on loopback as a hosted one, whose verdicts are cached."""
    monkeypatch.setattr(ModelSpec, "is_local", False)


class Judging:
    def __init__(self, project, server):
        self.project, self.server, self.cli = project, server, project.cli
        server.script = self.fair
        project.write("agent.py", "def handle(input): return input")
        project.write("cases.csv", "id,input\n" + "".join(f"c{n},{self.answer(n)}\n" for n in range(6)))
        self.configure()

    @staticmethod
    def answer(n):
        return f"go away {n}" if n % 2 else f"please wait {n}"

    @staticmethod
    def ruling(yes):
        return {"reasoning": "REASONED", "verdict": "correct" if yes else "incorrect"}

    def fair(self, request):
        return self.ruling("please" in re.search(r"<answer>\n(.*)\n</answer>", request.prompt, re.S)[1])

    def configure(self, rubric="The reply is polite.", judge={}, grader={}, skill="tone", **sections):  # noqa: B006
        skills = {skill: {"graders": [{"type": "judge", "rubric": rubric} | grader], "gate": {"min": 0.5}}}
        defaults = {"judge": self.server.spec() | judge, "skills": skills, "limits": {"retries": 0}}
        self.project.configure(**defaults | sections)

    def label(self, *options, count=30):
        """Import right labels, half of each class."""
        rows = "".join(f"question {n},{self.answer(n)},{'no' if n % 2 else 'yes'}\n" for n in range(count))
        self.project.write("own.csv", "input,answer,verdict\n" + rows)
        done = self.cli("labels", "import", "own.csv", *(options or ("--as", "ana")))
        assert done.code == 0, done.text

    @property
    def loaded(self):
        return load_project(self.project.config)

    @property
    def store(self):
        return open_store(self.project.root / ".evals")

    def export(self, *options):
        path = self.project.root / "out.csv"
        path.unlink(missing_ok=True)
        done = self.cli("labels", "export", path, *options)
        assert done.code == 0, done.text
        if not path.exists():
            return []
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def bring_back(self, rows, *options, separator=","):
        with (self.project.root / "back.csv").open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=separator)
            writer.writeheader()
            writer.writerows(rows)
        return self.cli("labels", "import", "back.csv", *options)


@pytest.fixture
def judging(project):
    with ModelServer() as server:
        yield Judging(project, server)
