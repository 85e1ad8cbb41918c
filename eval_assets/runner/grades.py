"""Grades the pending trials: each grade that a stored trial is due, minus the settled rows."""

import time
from collections.abc import Collection
from contextlib import aclosing

from eval_assets.graders import Grading, Slot
from eval_assets.model import Case, Grade, Run, Trial
from eval_assets.runner.fan_out import Committer, fan_out, run_async
from eval_assets.runner.launch import Launch
from eval_assets.store import results

_GRACE_SECONDS = 30
"""What graders in code still get once time has run out, so that the trials that did finish are scored."""


def grade_trials(launch: Launch, run: Run, deadline: float | None, only: Collection[str] | None = None) -> None:
    store, plan = launch.store, launch.tier.rules.plan
    cases = {case.id: case for case in launch.cases(run, only)}
    settled = results.settled(store, run.eval_run_id, Grade, only)
    pending = [
        (slot, cases[trial.case_id], trial)
        for trial in results.read(store, run.eval_run_id, Trial, case_ids=only, with_secrets=True)
        if trial.status != "unreached"
        for slot in plan.slots(cases[trial.case_id])
        # A crash already fails each skill, but what the target did before it may have been unsafe.
        if (trial.status == "completed" or slot.grader.safety)
        and (trial.case_id, trial.trial, slot.skill, slot.name, slot.turn) not in settled
    ]
    if pending:
        run_async(_grade(launch, run, pending, deadline))


async def _grade(launch: Launch, run: Run, pending: list[tuple[Slot, Case, Trial]], deadline: float | None) -> None:
    write = results.writer(launch.store, run.eval_run_id, Grade)
    async with (
        launch.caller(run.eval_run_id) as caller,
        aclosing(Committer(write, caller)) as committer,
        Grading(caller, launch.tier.rules.judge) as grading,
    ):
        for judged in (False, True):
            await fan_out(
                [row for row in pending if row[0].grader.uses_judge == judged],
                lambda row: grading.grade(*row),
                committer,
                title="judging" if judged else "grading",
                concurrency=launch.tier.limits.concurrency,
                deadline=deadline if judged or not deadline else max(deadline, time.time() + _GRACE_SECONDS),
            )
