"""A broken system never exits with 0, and a healthy one never with 1, in projects that are drawn at random.

Each seed draws a project, records its baseline, and then makes one change that breaks some answers and holds ordinary
edits too. The same edits are then run without the break. Four seeds run by default and forty with --slow. For more:

    SABOTAGE_SEEDS=500 .venv/bin/python -m pytest tests/false_passes/test_sabotage.py
"""

import json
import os
import random
from dataclasses import dataclass
from pprint import pformat

import pytest
from helpers.model_server import ModelServer

QUICK_SEEDS = {0, 1, 2, 3}
CASES = 10
TEAMS = ["ops", "billing", "sales"]
TAGS = ["refund", "delivery", "login", "invoice", "outage", "quote"]
RECORDED_TRIALS = 13  # enough for a baseline's five trials, and for the repeats of a case that changed

TARGETS = ["python", "http", "chat", "recorded"]
EDITS = ["rename the skill", "new grader", "new case", "reordered rows", "reused id", "warm cache"]
TEAM_FIELDS = {"output": "team", "expected": "team"}
TAG_FIELDS = {"output": "tags", "expected": "tags"}
GRADERS = {
    "match": {"type": "match"} | TEAM_FIELDS,
    "includes": {"type": "includes"} | TEAM_FIELDS,
    "fuzzy_match": {"type": "fuzzy_match"} | TEAM_FIELDS,
    "classification": {"type": "classification"} | TEAM_FIELDS,
    "judge": {"type": "judge", "output": "team", "rubric": "The answer names a team."},
    "same_team": {"type": "python", "function": "graders:same_team"} | TEAM_FIELDS,
    "set_match": {"type": "set_match"} | TAG_FIELDS,
    "share_of_tags": {"type": "python", "function": "graders:share_of_tags"} | TAG_FIELDS,
}
GRADERS_BY_METRIC = {
    "pass_rate": ["match", "includes", "fuzzy_match", "judge", "same_team", "same_team"],
    "mean": ["match", "set_match", "share_of_tags", "share_of_tags"],
    "f1": ["classification", "set_match"],
    "recall": ["classification", "set_match"],
}
PYTHON_GRADERS = """

def same_team(output, expected):
    return output in TEAMS and output == expected


def share_of_tags(output, expected):
    return len(set(output) & set(expected)) / len(expected)
"""


@dataclass
class Scenario:
    seed: int
    target: str
    metric: str
    grader: str
    grader_imports_the_agent: bool
    floor: float
    baseline_in_a_file: bool
    committed_on_main: bool
    broken_cases: list
    edits: list

    @property
    def baseline_is_comparable(self):
        """A baseline file holds no outputs, so it cannot be graded again for a skill that has changed."""
        skill_changed = {"rename the skill", "new grader", "reworded rubric"} & set(self.edits)
        return not (self.baseline_in_a_file and skill_changed)


def draw(seed):
    rng = random.Random(seed)
    target = TARGETS[seed % len(TARGETS)]
    metric = rng.choice(list(GRADERS_BY_METRIC))
    grader = rng.choice(GRADERS_BY_METRIC[metric])
    possible_edits = [*EDITS, "reworded rubric"] if grader == "judge" else EDITS
    return Scenario(
        seed=seed,
        target=target,
        metric=metric,
        grader=grader,
        grader_imports_the_agent=target == "python" and GRADERS[grader]["type"] == "python" and rng.random() < 0.8,
        # A healthy system scores at least 0.75. Under the low floor, only the regression gate can see the break.
        floor=rng.choice([0.1, 0.1, 0.7]),
        baseline_in_a_file=rng.random() < 0.4,
        committed_on_main=rng.random() < 0.5,
        broken_cases=sorted(rng.sample(range(CASES), rng.randint(1, 4))),
        edits=[edit for edit in possible_edits if rng.random() < 0.35],
    )


def label(number):
    return {"team": TEAMS[number % len(TEAMS)], "tags": [TAGS[(number + n) % len(TAGS)] for n in range(4)]}


class System:
    """The drawn project's files, and the server behind its target and its judge."""

    def __init__(self, scenario, project, server):
        self.scenario, self.project, self.server = scenario, project, server
        self.answers = {}
        server.script = self.respond

    def respond(self, request):
        if request.provider is None:
            return self.answers[request.body["input"]]
        if request.body["model"] == "judge-model":
            return {"reasoning": "I read it.", "verdict": "incorrect" if "nobody" in request.prompt else "correct"}
        return self.answers[request.prompt]

    def deploy(self, edits=(), broken_cases=()):
        """Write the whole project as it is with these edits and these cases broken."""
        numbers = list(range(CASES + ("new case" in edits)))
        if "reordered rows" in edits:
            random.Random(self.scenario.seed).shuffle(numbers)
        cases = [{"id": f"c{n}", "input": f"request {n}", "expected": label(n)} for n in numbers]
        # A healthy answer lacks one tag. A case graded on its tags thus never passes, and only its score can fall.
        healthy = {n: label(n) | {"tags": label(n)["tags"][:3]} for n in sorted(numbers)}
        wrong = {"team": "nobody", "tags": ["other"]}
        self.answers = {f"request {n}": wrong if n in broken_cases else answer for n, answer in healthy.items()}

        self.write_lines("cases.jsonl", cases)
        teams = "from agent import TEAMS" if self.scenario.grader_imports_the_agent else f"TEAMS = {TEAMS}"
        self.project.write("graders.py", teams + PYTHON_GRADERS)
        self.project.configure(target=self.deploy_target(cases), **self.config(edits))
        if self.scenario.committed_on_main:
            self.project.commit()

    def deploy_target(self, cases):
        """Write the files that hold the answers, if the target has any, and give the config's `target`."""
        match self.scenario.target:
            case "python":
                code = f"TEAMS = {TEAMS}\nANSWERS = {self.answers}\n\ndef handle(input):\n    return ANSWERS[input]\n"
                self.project.write("agent.py", code)
                return {"python": "agent:handle"}
            case "http":
                return {"http": f"{self.server.url}/answer"}
            case "chat":
                return {"chat": self.server.spec(json=True)}
            case "recorded":
                rows = [
                    {"id": case["id"], "input": case["input"], "trial": trial, "output": self.answers[case["input"]]}
                    for case in cases
                    for trial in range(RECORDED_TRIALS)
                ]
                self.write_lines("outputs.jsonl", rows)
                return {"recorded": "outputs.jsonl"}

    def config(self, edits):
        scenario = self.scenario
        graders = [GRADERS[scenario.grader]]
        if "reworded rubric" in edits:
            graders = [graders[0] | {"rubric": "The answer is the name of one of our teams."}]
        if "new grader" in edits:
            graders.append({"type": "regex", "output": "team", "pattern": "^[a-z]+$"})  # broken answers pass it too
        skill = {"metric": scenario.metric, "graders": graders, "gate": {"min": scenario.floor}}
        tier = {"dataset": "cases.jsonl"} | ({"baseline": "baseline.json"} if scenario.baseline_in_a_file else {})
        judge = {"judge": self.server.spec(model="judge-model")} if scenario.grader == "judge" else {}
        return judge | {
            "skills": {"triage" if "rename the skill" in edits else "routing": skill},
            "tiers": {"prime": {"trials": 1} | tier},
        }

    def write_lines(self, name, rows):
        self.project.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def expect(self, what, codes, *command):
        result = self.project.cli(*command)
        if result.code not in codes:
            summary = f"{what} exited with {result.code}, not with one of {sorted(codes)}."
            pytest.fail(f"{summary}\n\n{pformat(self.scenario)}\n\n{result.text}", pytrace=False)


def seeds():
    if count := os.environ.get("SABOTAGE_SEEDS"):
        return range(int(count))
    return [pytest.param(seed, marks=() if seed in QUICK_SEEDS else pytest.mark.slow) for seed in range(40)]


@pytest.mark.parametrize("seed", seeds())
def test_a_broken_system_never_passes_and_a_healthy_one_never_fails(project, seed):
    scenario = draw(seed)
    # Exit codes 2 and 3 are accepted only where there is a reason for them, or refusing every run would pass this test.
    inconclusive = set() if scenario.baseline_is_comparable else {3}
    with ModelServer() as server:
        system = System(scenario, project, server)
        system.deploy()
        system.expect("Recording the baseline", {0}, "baseline", "record", "--job-id", "first")
        used_id = "first"
        if "warm cache" in scenario.edits:
            system.expect("The unchanged system", {0}, "run", "--job-id", "second")
            used_id = "second"

        system.deploy(scenario.edits, scenario.broken_cases)
        if "reused id" in scenario.edits:
            system.expect("The broken system, under a used id,", {2}, "run", "--job-id", used_id)
        system.expect("The broken system", {1} | inconclusive, "run")

        system.deploy(scenario.edits)
        system.expect("The healthy system", {0} | inconclusive, "run")
