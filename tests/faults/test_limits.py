"""Input past a limit of docs/limits.md is refused by name, and before any call where it can be."""

import os

import pytest

from eval_assets.support.limits import MAX_CELL_BYTES, MAX_FILE_BYTES


def regex(pattern):
    return {"routing": {"graders": [{"type": "regex", "pattern": pattern}], "gate": {"min": 1}}}


def deep_row(project):
    project.write("deep.jsonl", '{"expected": "a", "input": ' + "[" * 100_000 + "]" * 100_000 + "}")
    project.configure(tiers={"prime": {"dataset": "deep.jsonl"}})


def laughs(project):
    """A few lines of YAML that stand for a billion values."""
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]" for n in range(9)]
    project.write("evals.yaml", "\n".join(["l0: &l0 ha", *levels]))


PAST = {
    "file": (lambda project: os.truncate(project.root / "cases.csv", MAX_FILE_BYTES + 1), "limit of 1,024 MB"),
    "cell": (lambda project: project.write("cases.csv", f"input,expected\n{'x' * 2 * MAX_CELL_BYTES},a"), "16 MB"),
    "nesting": (deep_row, "more than 100 deep"),
    "config size": (lambda project: os.truncate(project.config, MAX_CELL_BYTES + 1), "16 MiB"),
    "config values": (laughs, "200,000 values"),
    "config nesting": (lambda project: project.write("evals.yaml", "a: " + "[" * 200 + "]" * 200), "100 levels"),
    "repeats": (lambda project: project.configure(skills=regex("(a{1000}){1000}")), "100,000"),
    "concurrency": (lambda project: project.configure(limits={"concurrency": 4097}), "4096"),
}


@pytest.mark.slow
@pytest.mark.parametrize("limit", PAST)
def test_refused_before_any_call(project, limit):
    exceed, words = PAST[limit]
    exceed(project)
    result = project.cli()
    assert (result.code, project.calls()) == (2, [])
    assert words in result.err


@pytest.mark.slow
def test_an_output_past_a_limit_crashes_its_trial_alone(project):
    project.write(
        "agent.py",
        """
        from functools import reduce

        def handle(input, ctx):
            if ctx.case_id == "c0":
                return "x" * (16 * 2**20 + 1)
            if ctx.case_id == "c1":
                return reduce(lambda inner, _: [inner], range(100_000), [])
            return input.split()[0]
        """,
    )
    project.cli("--job-id", "j")
    trials = project.card()["trials"]
    assert (trials["completed"], trials["crashed"]) == (8, 2)
    lines = (project.root / ".evals/runs/j/trials.jsonl").read_text()
    assert "limit of 16 MiB" in lines
    assert "limit of 100 levels" in lines


@pytest.mark.slow
def test_a_regex_cannot_hang_a_run(project):
    project.write("agent.py", "def handle(input, ctx): return 'a' * 5000 + '!' * (ctx.case_id == 'c0')")
    project.configure(skills=regex("^(a|aa)+$"))
    assert project.cli().code == 3
    skill = project.card()["skills"]["routing"]
    assert (skill["passed"], skill["failed"], skill["ungraded"]) == (9, 0, 1)
