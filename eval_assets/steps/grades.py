"""Grades the pending trials: each grade that a stored trial is due, minus the settled rows."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import TypeAlias

from eval_assets.graders import Grading, PlannedGrade
from eval_assets.model import Case, Grade, Run, Trial
from eval_assets.steps.launch import Launch
from eval_assets.store import results
from eval_assets.store.committer import Committer
from eval_assets.support.event_loop import run_async
from eval_assets.support.fan_out import fan_out

_GRACE_SECONDS = 30
"""What graders in code still get once time has run out, so that the trials that did finish are scored."""


PendingGrade: TypeAlias = tuple[PlannedGrade, Case, Trial]


def grade_trials(launch: Launch, run: Run, deadline: float | None, only: Collection[str] | None = None) -> None:
    if pending := pending_grades(launch, run, only):
        run_async(_grade(launch, run, pending, deadline, results.writer(launch.store, run.eval_run_id, Grade)))


def pending_grades(launch: Launch, run: Run, only: Collection[str] | None = None) -> list[PendingGrade]:
    settled = results.settled(launch.store, run.eval_run_id, Grade, only)
    trials = results.read(launch.store, run.eval_run_id, Trial, case_ids=only, with_secrets=True)
    return [
        (planned, case, trial)
        for planned, case, trial in _grades_due(launch, launch.cases(run, only), trials)
        if (trial.case_id, trial.trial, planned.skill, planned.name, planned.turn) not in settled
    ]


def grade_apart(
    launch: Launch,
    run: Run,
    deadline: float | None,
    cases: Sequence[Case],
    trials: Sequence[Trial],
    skills_by_case: Mapping[str, Collection[str]],
) -> list[Grade]:
    """Grade trials that are not the run's own. The run pays for the judge, but the grades are not stored with it."""
    grades: list[Grade] = []
    charge = results.writer(launch.store, run.eval_run_id, Grade)

    def collect(finished: Sequence[Grade], calls: int, spent_usd: float) -> None:
        grades.extend(finished)
        charge([], calls, spent_usd)

    due = [row for row in _grades_due(launch, cases, trials) if row[0].skill in skills_by_case[row[1].id]]
    run_async(_grade(launch, run, due, deadline, collect))
    return grades


def _grades_due(launch: Launch, cases: Sequence[Case], trials: Sequence[Trial]) -> Iterator[PendingGrade]:
    plan, by_id = launch.tier.rules.plan, {case.id: case for case in cases}
    for trial in trials:
        for planned in plan.planned_grades(by_id[trial.case_id]) if trial.status != "unreached" else ():
            # A crash already fails each skill, but what the target did before it may have been unsafe.
            if trial.status == "completed" or planned.grader.safety:
                yield planned, by_id[trial.case_id], trial


async def _grade(
    launch: Launch,
    run: Run,
    pending: list[PendingGrade],
    deadline: float | None,
    store_grades: Callable[[Sequence[Grade], int, float], None],
) -> None:
    redaction = launch.redaction(run)
    trials = {(trial.case_id, trial.trial): trial for _, _, trial in pending} if redaction else {}

    def write(grades: Sequence[Grade], calls: int, spent_usd: float) -> None:
        store_grades(redaction.grades(grades, trials) if redaction else grades, calls, spent_usd)

    async with (
        launch.caller(run.eval_run_id) as caller,
        aclosing(Committer(write, caller)) as committer,
        Grading(caller, launch.tier.rules.judge) as grading,
    ):
        for judged in (False, True):
            await fan_out(
                [row for row in pending if row[0].grader.uses_judge == judged],
                lambda row: grading.grade(*row),
                committer.commit,
                title=None if launch.is_debugging else "judging" if judged else "grading",
                concurrency=launch.tier.limits.concurrency,
                deadline=deadline if judged or not deadline else max(deadline, time.time() + _GRACE_SECONDS),
            )
