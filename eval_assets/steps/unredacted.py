"""Grades a trial before it is redacted, where a pseudonym could hide a forbidden address or spoil a required one."""

import asyncio

from eval_assets.graders import Grading, Plan, PlannedGrade
from eval_assets.llm import Caller
from eval_assets.model import Case, Trial


def passed_unredacted(plan: Plan, case: Case, trial: Trial) -> dict[str, bool]:
    """The value of `Trial.passed_unredacted`. Call it off the event loop, as redaction is."""
    due = [planned for planned in plan.planned_grades(case) if planned.grader.needs_unredacted]
    return asyncio.run(_passes(due, case, trial)) if due else {}


async def _passes(due: list[PlannedGrade], case: Case, trial: Trial) -> dict[str, bool]:
    async with Grading(Caller(), judge=None) as grading:
        statuses = {planned.key(): (await grading.grade(planned, case, trial)).status for planned in due}
    return {key: status == "passed" for key, status in statuses.items() if status in ("passed", "failed")}
