import asyncio

import pytest

from eval_assets.graders import Grading, Plan, parse_grader
from eval_assets.llm import Caller
from eval_assets.model import Case, Trial


@pytest.fixture
def grade_all(tmp_path):
    """Every grade of each (case, trial) pair under the graders, as a run would reach them."""

    def run(graders, pairs, judge=None, **calling):
        plan = Plan({"skill": [parse_grader(each, tmp_path) for each in graders]}, tmp_path)
        plan.check([case for case, _ in pairs], judge)

        async def grades():
            async with Caller(**{"retries": 0, **calling}) as caller, Grading(caller, judge) as grading:
                due = [
                    grading.grade(planned, case, trial)
                    for case, trial in pairs
                    for planned in plan.planned_grades(case)
                ]
                return await asyncio.gather(*due)

        return asyncio.run(grades())

    return run


@pytest.fixture
def grade(grade_all):
    """The one grade of one output."""

    def run(grader, output="done", expected=None, *, input="question", judge=None, calling=None, **trial):
        case = Case(id="c", input=input, expected=expected, source="cases.csv line 2")
        trial = Trial(**{"case_id": "c", "trial": 0, "status": "completed", "output": output, **trial})
        (only,) = grade_all([grader], [(case, trial)], judge, **(calling or {}))
        return only

    return run
