import pytest

from eval_assets import approved

# WRONG holds the numbers of the cases that it gets wrong, and DOWN makes it crash. They stand for luck, so they are
# read from a copy of the environment, in which an approval does not look for settings.
AGENT = """
import os

def handle(input):
    luck = dict(os.environ)
    if luck.get("DOWN"):
        raise RuntimeError("down")
    return "wrong" if input.split()[-1] in luck.get("WRONG", "").split() else input.split()[0]
"""


class Releases:
    """A project with ten cases, one trial of each, and a floor of 0.85 that FLOOR overrides."""

    def __init__(self, project, monkeypatch):
        self.project, self.monkeypatch = project, monkeypatch
        project.write("agent.py", AGENT)
        self.configure()

    def configure(self, tier=(), **skill):
        routing = {"graders": [{"type": "match"}], "gate": {"min": "${FLOOR:-0.85}"}} | skill
        release = {"dataset": "cases.csv", "trials": 1, **dict(tier)}
        self.project.configure(skills={"routing": routing}, tiers={"release": release})
        self.project.commit()

    def attempt(self, name, wrong="", **options):
        """Run the release tier with these cases going wrong, and give the verdict."""
        self.monkeypatch.setenv("WRONG", wrong)
        return self.project.evaluate("release", job_id=name, **options).verdict

    def standing(self, commit="HEAD"):
        return approved(commit, self.project.config)

    def weaker(self):
        return [each.change for each in self.standing().deciding.review.weakenings]

    def accept(self, *arguments):
        return self.project.cli("accept", "--by", "Ada", "--reason", "as agreed", *arguments)


@pytest.fixture
def releases(project, monkeypatch):
    return Releases(project, monkeypatch)
