"""Grades a trial before it is redacted, where a pseudonym could hide a forbidden address or spoil a required one."""

import asyncio
from collections.abc import Collection

from eval_assets.graders import Grading, Plan, PlannedGrade
from eval_assets.graders.builtin.python_function import PythonGrader
from eval_assets.llm import Caller
from eval_assets.model import Case, Trial


def passed_unredacted(plan: Plan, from_production: Collection[str], case: Case, trial: Trial) -> dict[str, bool]:
    """The value of `Trial.passed_unredacted`. Call it off the event loop, as redaction is.

    A Python grader may pass a trial on, so it gets the real one only for a case of the team's own.
    """
    is_own = case.id not in from_production
    due = [
        planned
        for planned in plan.planned_grades(case)
        if planned.grader.needs_unredacted or (is_own and isinstance(planned.grader, PythonGrader))
    ]
    return asyncio.run(_passes(due, case, trial)) if due else {}


async def _passes(due: list[PlannedGrade], case: Case, trial: Trial) -> dict[str, bool]:
    async with Grading(Caller(), judge=None) as grading:
        statuses = {planned.key(): (await grading.grade(planned, case, trial)).status for planned in due}
    return {key: status == "passed" for key, status in statuses.items() if status in ("passed", "failed")}
