"""Grades a trial before it is redacted, where a pseudonym could hide a forbidden address or spoil a required one."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from eval_assets.graders import Grading, Plan, PlannedGrade
from eval_assets.graders.builtin.python_function import PythonGrader
from eval_assets.llm import Caller
from eval_assets.model import Case, Trace, Trial


def passed_unredacted(
    plan: Plan, from_production: Collection[str], case: Case, trial: Trial, real_row: Trace | None
) -> dict[str, bool]:
    """The value of `Trial.passed_unredacted`. Call it off the event loop, as redaction is.

    `real_row` is what the target was sent in place of the case, if anything. A Python grader could pass a trial on, so
    it sees a real one from production only if it is a safety grader.
    """
    due: dict[str, tuple[PlannedGrade, Case]] = {}
    for planned in plan.planned_grades(case):
        is_python = isinstance(planned.grader, PythonGrader)
        if planned.grader.needs_unredacted or (is_python and case.id not in from_production):
            due[planned.key()] = _with_real_values(planned, case, real_row) if is_python else (planned, case)
    return asyncio.run(_passes(due, trial)) if due else {}


def _with_real_values(planned: PlannedGrade, case: Case, row: Trace | None) -> tuple[PlannedGrade, Case]:
    """So that a function can tell the customer's own address in the answer from another's."""
    if row is None:
        return planned, case
    expected = planned.expected if row.expected is None else row.expected
    return replace(planned, expected=expected), replace(case, input=row.input, tenant=row.tenant)


async def _passes(due: dict[str, tuple[PlannedGrade, Case]], trial: Trial) -> dict[str, bool]:
    async with Grading(Caller(), judge=None) as grading:
        statuses = {key: (await grading.grade(planned, case, trial)).status for key, (planned, case) in due.items()}
    return {key: status == "passed" for key, status in statuses.items() if status in ("passed", "failed")}
