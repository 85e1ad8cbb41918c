"""Grades the pending trials: each grade that a stored trial is due, minus the settled rows."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from eval_assets.graders import Grading, PlannedGrade
from eval_assets.model import Case, Grade, Json, Run, Trial, TrialStatus
from eval_assets.privacy.run_redaction import RunRedaction
from eval_assets.steps.batches import fan_out_in_batches, is_batched
from eval_assets.steps.launch import Launch
from eval_assets.store import results
from eval_assets.store.committer import Committer, Write
from eval_assets.support.chunks import chunks
from eval_assets.support.event_loop import run_async
from eval_assets.support.fan_out import Rows, fan_out

_GRACE_SECONDS = 30
"""What graders in code still get once time has run out, so that the trials that did finish are scored."""

PendingGrade: TypeAlias = tuple[PlannedGrade, Case, Trial]
GradeOfTrial: TypeAlias = tuple[Grade, Trial]


@dataclass(frozen=True)
class PendingGrades:
    """Grades that are due. Their trials are read a chunk at a time, as their turn comes, since a run may be large."""

    due: list[tuple[PlannedGrade, Case, int]]
    """Each with the number of its trial."""
    read_trials: Callable[[Collection[str]], list[Trial]]

    def __len__(self) -> int:
        return len(self.due)

    def __iter__(self) -> Iterator[PendingGrade]:
        for chunk in chunks(self.due, results.CASES_AT_ONCE):
            read = self.read_trials({case.id for _, case, _ in chunk})
            trials = {(trial.case_id, trial.trial): trial for trial in read}
            for planned, case, number in chunk:
                yield planned, case, trials[case.id, number]

    def in_code(self) -> "PendingGrades":
        return replace(self, due=[row for row in self.due if not row[0].grader.uses_judge])

    def by_judge(self) -> "PendingGrades":
        return replace(self, due=[row for row in self.due if row[0].grader.uses_judge])


def grade_trials(
    launch: Launch, run: Run, deadline: float | None, only: Collection[str] | None = None, *, with_judge: bool = True
) -> None:
    """`with_judge` is False where the judge has just been asked, so that what it left ungraded is not asked again."""
    pending = pending_grades(launch, run, only)
    in_code, by_judge = pending.in_code(), pending.by_judge() if with_judge else ()
    if in_code or by_judge:
        run_async(_grade(launch, run, in_code, by_judge, deadline, grade_writer(launch, run, launch.redaction(run))))


def pending_grades(launch: Launch, run: Run, only: Collection[str] | None = None) -> PendingGrades:
    settled = results.settled(launch.store, run.eval_run_id, Grade, only)
    cases = {case.id: case for case in launch.cases(run, only)}
    due = [
        (planned, cases[case_id], number)
        for case_id, number, status in results.trial_statuses(launch.store, run.eval_run_id, only)
        for planned in grades_due(launch, cases[case_id], status)
        if (case_id, number, planned.skill, planned.name, planned.turn) not in settled
    ]
    return PendingGrades(due, results.trial_reader(launch.store, run.eval_run_id))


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

    by_id = {case.id: case for case in cases}
    in_code: list[PendingGrade] = []
    by_judge: list[PendingGrade] = []
    for trial in trials:
        case = by_id[trial.case_id]
        for planned in grades_due(launch, case, trial.status):
            if planned.skill in skills_by_case[case.id]:
                (by_judge if planned.grader.uses_judge else in_code).append((planned, case, trial))
    run_async(_grade(launch, run, in_code, by_judge, deadline, _redacting(collect, launch.redaction(run))))
    return grades


def grades_due(launch: Launch, case: Case, status: TrialStatus) -> Iterator[PlannedGrade]:
    """The grades that a trial of the case must get, if it ended with this status."""
    for planned in launch.tier.rules.plan.planned_grades(case) if status != "unreached" else ():
        # A crash already fails each skill, but what the target did before it may have been unsafe.
        if status == "completed" or planned.grader.safety:
            yield planned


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
    launch: Launch,
    run: Run,
    in_code: Rows[PendingGrade],
    by_judge: Rows[PendingGrade],
    deadline: float | None,
    write: Write[GradeOfTrial],
) -> None:
    async with (
        launch.caller(run.eval_run_id) as caller,
        aclosing(Committer(caller, partial(results.charge, launch.store, run.eval_run_id))) as committer,
        Grading(caller, launch.tier.rules.judge) as grading,
    ):

        async def grade(row: PendingGrade) -> GradeOfTrial:
            return await grading.grade(*row), row[2]

        judge, keep = grading.judge, partial(committer.commit, write)
        for judged, rows in ((False, in_code), (True, by_judge)):
            if judged and judge and rows and is_batched(launch, run, judge):
                await fan_out_in_batches(launch, run, caller, judge, list(rows), grade, keep, _key, deadline)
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
