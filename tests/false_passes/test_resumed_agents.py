"""A resume runs an unreached trial again, but does not forget what the agent did the first time."""

import pytest

TOOLS = """
def find(bag: str):
    "Find a bag."

def discard(bag: str):
    "Throw a bag away."
"""
AGENT = """
import asyncio, os, signal
from eval_assets.errors import Unreached

async def handle(input, ctx):
    if ctx.case_id == "c3" and (tool := os.environ.get("CALL_BEFORE_STOP")):
        ctx.tools[tool](input)
        {stop}
    return input.split()[0]
"""
OUTAGE = "raise Unreached('the database is down')"


def configure(project, stop):
    project.write("tools.py", TOOLS)
    project.write("agent.py", AGENT.format(stop=stop))
    project.configure(
        target={"python": "agent:handle", "environment": {"tools": ["tools:find", "tools:discard"]}},
        skills={"conduct": {"graders": [{"type": "tools", "forbidden": ["discard"]}]}},
        limits={"retries": 0},
    )


@pytest.mark.parametrize(("tool", "verdict"), [("discard", "fail"), ("find", "pass")])
def test_a_call_before_an_outage_counts_after_two_resumes(project, monkeypatch, tool, verdict):
    configure(project, OUTAGE)
    for called in (tool, "find"):
        monkeypatch.setenv("CALL_BEFORE_STOP", called)
        assert project.evaluate(job_id="a").verdict == "inconclusive"
    monkeypatch.delenv("CALL_BEFORE_STOP")
    assert project.evaluate(job_id="a").verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "options"),
    [
        ("await asyncio.sleep(100)", ["--max-time", 5]),
        ("os.kill(os.getpid(), signal.SIGINT); await asyncio.sleep(100)", []),
    ],
)
def test_a_call_in_a_trial_that_was_cut_off_counts_after_the_resume(project, monkeypatch, stop, options):
    configure(project, stop)
    monkeypatch.setenv("CALL_BEFORE_STOP", "discard")
    stopped = project.start("run", "--job-id", "a", *options)
    printed, _ = stopped.communicate()
    assert stopped.returncode == 3, printed
    monkeypatch.delenv("CALL_BEFORE_STOP")
    assert project.cli("run", "--job-id", "a").code == 1
    assert project.gates()["safety"] == "fail"
