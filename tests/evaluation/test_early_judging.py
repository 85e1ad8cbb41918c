"""The judge is asked about a trial while other trials still run. The servers hold replies back to show the order."""

import asyncio

import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput

CORRECT = {"reasoning": "It is fine.", "verdict": "correct"}
SKILLS = {"fine": {"graders": [{"type": "judge", "rubric": "It is polite."}], "gate": {"min": 1}}}


def set_up(project, target, judge, **limits):
    project.write("cases.csv", "id,input\n" + "".join(f"c{n},request {n}\n" for n in range(10)))
    project.configure(
        target={"chat": target.spec()},
        judge=judge.spec(model="judge"),
        skills=SKILLS,
        limits={"retries": 0, "timeout": 60} | limits,
    )


def is_judged(request):
    return request.body["model"] == "judge"


@pytest.mark.parametrize("on_one_server", [False, True])
def test_a_slow_case_holds_up_no_other_cases_judge(project, on_one_server):
    judged = []

    async def answer(request):
        if is_judged(request):
            judged.append(request)
            return CORRECT
        while request.prompt == "request 0" and len(judged) < 9:
            await asyncio.sleep(0.01)
        return f"Answer to {request.prompt}"

    with ModelServer(answer) as target, ModelServer(answer) as other:
        set_up(project, target, target if on_one_server else other)
        card = project.evaluate()
    assert (card.verdict, card.skills["fine"].passed, len(judged)) == ("pass", 10, 10)


AGENT = """
import openai
client = openai.OpenAI(base_url="URL/v1", api_key="none", max_retries=0)

def handle(input):
    reply = client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": input}])
    return reply.choices[0].message.content
"""


def test_the_judges_calls_are_not_taken_for_steps_of_a_python_target(project):
    async def answer(request):
        while request.prompt == "request 0" and len(judge.requests) < 9:
            await asyncio.sleep(0.01)
        return Answer("Hello", input_tokens=1000, output_tokens=100, delay=0.2)

    with ModelServer(answer) as target, ModelServer(lambda request: CORRECT) as judge:
        set_up(project, target, judge)
        project.write("judged_agent.py", AGENT.replace("URL", target.url))
        project.configure(
            target={"python": "judged_agent:handle"},
            judge=judge.spec(model="judge"),
            skills=SKILLS,
            gates={"max_cost_per_case": 1},
        )
        assert project.evaluate().verdict == "pass"


def test_on_the_targets_own_server_the_judge_never_goes_before_a_trial(project):
    with ModelServer(lambda request: Answer(CORRECT if is_judged(request) else request.prompt, delay=0.02)) as server:
        set_up(project, server, server, concurrency=3)
        assert project.evaluate().verdict == "pass"
    assert [is_judged(request) for request in server.requests] == [False] * 10 + [True] * 10
    assert server.peak <= 3


def test_a_verdict_that_cannot_be_read_is_paid_for_no_more_often_than_in_the_grades_step(project):
    with ModelServer(lambda request: request.prompt) as target, ModelServer("no verdict") as judge:
        set_up(project, target, judge, concurrency=1)
        project.evaluate()
        one_step_at_a_time = len(judge.requests)
        set_up(project, target, judge)
        card = project.evaluate()
    assert (card.verdict, card.skills["fine"].ungraded) == ("inconclusive", 10)
    assert len(judge.requests) == 2 * one_step_at_a_time


@pytest.mark.slow
@pytest.mark.parametrize("status", [401, 503])
def test_a_judge_that_is_refused_or_down_costs_no_trial_and_the_resume_only_grades(project, status):
    def answer(request):
        return Answer(f"The judge had {len(judge.requests)} requests.", delay=0.05)

    with ModelServer(answer) as target, ModelServer([Answer(status=status)]) as judge:
        set_up(project, target, judge, concurrency=2)
        if status == 401:
            with pytest.raises(BadInput, match="401"):
                project.evaluate(job_id="one")
        else:
            assert project.evaluate(job_id="one").trials.completed == 10
        judge.script = lambda request: CORRECT
        assert project.evaluate(job_id="one").verdict == "pass"
    assert len(target.requests) == 10
    assert any("had 0 requests" not in request.prompt for request in judge.requests)


def test_the_target_and_the_judge_share_one_limit_on_calls(project):
    with ModelServer(lambda request: request.prompt) as target, ModelServer(lambda request: CORRECT) as judge:
        set_up(project, target, judge, max_calls=15)
        assert project.evaluate(job_id="one").verdict == "inconclusive"
        assert len(target.requests) + len(judge.requests) == 15
        set_up(project, target, judge, max_calls=20)
        assert project.evaluate(job_id="one").verdict == "pass"
    assert (len(target.requests), len(judge.requests)) == (10, 10)


@pytest.mark.slow
def test_the_time_limit_keeps_the_grades_of_the_trials_that_finished(project):
    def answer(request):
        return Answer(request.prompt, delay=600 if request.prompt == "request 0" else 0)

    with ModelServer(answer) as target, ModelServer(lambda request: CORRECT) as judge:
        set_up(project, target, judge)
        project.evaluate(cases=["c1"])  # loads the SDK, which would use up the time
        card = project.evaluate(max_time=3)
    assert (card.verdict, card.skills["fine"].passed, card.skills["fine"].unreached) == ("inconclusive", 9, 1)


@pytest.mark.slow
def test_materializing_the_trials_alone_pays_for_no_judge(project):
    from eval_assets.config import RunOptions, load_project
    from eval_assets.defs.execute import execute
    from eval_assets.defs.names import Names

    with ModelServer(lambda request: request.prompt) as target, ModelServer(lambda request: CORRECT) as judge:
        set_up(project, target, judge)
        loaded = load_project(project.config)
        only = [Names.of(loaded).key("prime", step) for step in ("dataset", "trials")]
        execute(loaded, "prime", RunOptions(job_id="one"), only=only)
    assert (len(target.requests), len(judge.requests)) == (10, 0)
