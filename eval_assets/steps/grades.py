"""Grades the pending trials: each grade that a stored trial is due, minus the settled rows."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TypeAlias

from eval_assets.graders import Grading, PlannedGrade
from eval_assets.model import Case, Grade, Json, Run, Trial
from eval_assets.privacy.run_redaction import RunRedaction
from eval_assets.steps.batches import fan_out_in_batches, is_batched
from eval_assets.steps.launch import Launch
from eval_assets.store import results
from eval_assets.store.committer import Committer, Write
from eval_assets.support.event_loop import run_async
from eval_assets.support.fan_out import fan_out

_GRACE_SECONDS = 30
"""What graders in code still get once time has run out, so that the trials that did finish are scored."""

PendingGrade: TypeAlias = tuple[PlannedGrade, Case, Trial]
GradeOfTrial: TypeAlias = tuple[Grade, Trial]


def grade_trials(
    launch: Launch, run: Run, deadline: float | None, only: Collection[str] | None = None, *, with_judge: bool = True
) -> None:
    """`with_judge` is False where the judge has just been asked, so that what it left ungraded is not asked again."""
    if pending := [row for row in pending_grades(launch, run, only) if with_judge or not row[0].grader.uses_judge]:
        run_async(_grade(launch, run, pending, deadline, grade_writer(launch, run, launch.redaction(run))))


def pending_grades(launch: Launch, run: Run, only: Collection[str] | None = None) -> list[PendingGrade]:
    settled = results.settled(launch.store, run.eval_run_id, Grade, only)
    trials = results.read(launch.store, run.eval_run_id, Trial, case_ids=only, with_secrets=True)
    return [
        (planned, case, trial)
        for planned, case, trial in _all_grades_due(launch, launch.cases(run, only), trials)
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

    def collect(finished: Sequence[Grade], calls: int, spent_usd: float) -> None:
        grades.extend(finished)
        results.charge(launch.store, run.eval_run_id, calls, spent_usd)

    due = [row for row in _all_grades_due(launch, cases, trials) if row[0].skill in skills_by_case[row[1].id]]
    run_async(_grade(launch, run, due, deadline, _redacting(collect, launch.redaction(run))))
    return grades


def grades_due(launch: Launch, case: Case, trial: Trial) -> Iterator[PendingGrade]:
    for planned in launch.tier.rules.plan.planned_grades(case) if trial.status != "unreached" else ():
        # A crash already fails each skill, but what the target did before it may have been unsafe.
        if trial.status == "completed" or planned.grader.safety:
            yield planned, case, trial


def _all_grades_due(launch: Launch, cases: Sequence[Case], trials: Sequence[Trial]) -> Iterator[PendingGrade]:
    by_id = {case.id: case for case in cases}
    return (row for trial in trials for row in grades_due(launch, by_id[trial.case_id], trial))


def grade_writer(launch: Launch, run: Run, redaction: RunRedaction | None) -> Write[GradeOfTrial]:
    return _redacting(results.writer(launch.store, run.eval_run_id, Grade), redaction)


def _redacting(
    store_grades: Callable[[Sequence[Grade], int, float], None], redaction: RunRedaction | None
) -> Write[GradeOfTrial]:
    def write(batch: Sequence[GradeOfTrial], calls: int, spent_usd: float) -> Sequence[GradeOfTrial]:
        grades = [grade for grade, _ in batch]
        if redaction:
            grades = redaction.grades(grades, {(trial.case_id, trial.trial): trial for _, trial in batch})
        store_grades(grades, calls, spent_usd)
        return batch

    return write


async def _grade(
    launch: Launch, run: Run, pending: list[PendingGrade], deadline: float | None, write: Write[GradeOfTrial]
) -> None:
    async with (
        launch.caller(run.eval_run_id) as caller,
        aclosing(Committer(caller, partial(results.charge, launch.store, run.eval_run_id))) as committer,
        Grading(caller, launch.tier.rules.judge) as grading,
    ):

        async def grade(row: PendingGrade) -> GradeOfTrial:
            return await grading.grade(*row), row[2]

        judge, keep = grading.judge, partial(committer.commit, write)
        for judged in (False, True):
            rows = [row for row in pending if row[0].grader.uses_judge == judged]
            if judged and judge and rows and is_batched(launch, run, judge):
                await fan_out_in_batches(launch, run, caller, judge, rows, grade, keep, _key, deadline)
                continue
            await fan_out(
                rows,
                grade,
                keep,
                title=None if launch.is_debugging else "judging" if judged else "grading",
                concurrency=caller.model_concurrency if judged else caller.concurrency,
                deadline=deadline if judged or not deadline else max(deadline, time.time() + _GRACE_SECONDS),
            )


def _key(row: PendingGrade) -> Json:
    planned, case, trial = row
    return [case.id, trial.trial, planned.skill, planned.name, planned.turn]
