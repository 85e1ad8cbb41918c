"""Asks the judge about each trial as soon as it is stored, so that a slow case holds up no other's judge.

Graders in code wait until the trials are over. They use the processor, which would count as the target's latency, and
a Python grader may come from another checkout than the target.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import TypeAlias
from urllib.parse import urlsplit

from eval_assets.errors import BadInput
from eval_assets.graders import Grading
from eval_assets.llm import Caller
from eval_assets.model import Case, Run, Trial
from eval_assets.steps.grades import GradeOfTrial, PendingGrade, grades_due
from eval_assets.steps.launch import Launch
from eval_assets.support.fan_out import fan_out
from eval_assets.targets.capture import outside_target

_POLL_SECONDS = 0.02

Commit: TypeAlias = Callable[[GradeOfTrial], Awaitable[object]]


def can_judge_early(launch: Launch) -> bool:
    """A judge that is a Python function waits, as Python graders do. So does any judge at one call at a time."""
    tier = launch.tier
    judge = tier.rules.judge if tier.uses_judge else None
    return judge is not None and not judge.function and not tier.target.recorded and tier.limits.concurrency > 1


class EarlyJudging:
    """Judges the `pending` trials as each is added, and first the grades that a resumed run has `left`."""

    def __init__(
        self,
        launch: Launch,
        run: Run,
        target: Caller,
        pending: Sequence[tuple[Case, int]],
        left: Sequence[PendingGrade],
    ) -> None:
        self._launch, self._run, self._target = launch, run, target
        self._trials_to_come = len(pending)
        self._most_grades = len(left) + sum(self._judged_grades_of(case) for case, _ in pending)
        self._queue: asyncio.Queue[PendingGrade | None] = asyncio.Queue()
        """None stands for a planned grade that is not due, as its trial crashed or was not reached."""
        for row in left:
            self._queue.put_nowait(row)
        self.was_refused = False
        """Whether the provider refused the judge's config. The trials then go on, and the grades step says why."""
        limits = launch.tier.limits
        self.place: AbstractAsyncContextManager[None] = (
            asyncio.Semaphore(limits.concurrency) if "concurrency" in limits.model_fields_set else nullcontext()
        )
        """Held by each trial and each grade, since a `concurrency` that the user sets covers both together."""

    def add(self, case: Case, trial: Trial) -> None:
        """Take a trial as the store holds it."""
        self._trials_to_come -= 1
        planned_grades = grades_due(self._launch, case, trial.status)
        due = [(planned, case, trial) for planned in planned_grades if planned.grader.uses_judge]
        for row in [*due, *[None] * (self._judged_grades_of(case) - len(due))]:
            self._queue.put_nowait(row)

    def _judged_grades_of(self, case: Case) -> int:
        return sum(planned.grader.uses_judge for planned in self._launch.tier.rules.plan.planned_grades(case))

    @asynccontextmanager
    async def meanwhile(self, commit: Commit, deadline: float | None) -> AsyncIterator[None]:
        """Judge while the trials run inside this block, and then wait for the grades that are left."""
        with outside_target():
            judging = asyncio.create_task(self._judge_all(commit, deadline))
        try:
            yield
            self._trials_to_come = 0  # the deadline may have cut some off
            await judging
        finally:
            judging.cancel()
            await asyncio.gather(judging, return_exceptions=True)

    async def _judge_all(self, commit: Commit, deadline: float | None) -> None:
        launch = self._launch
        if _may_share_a_server(launch):
            while self._trials_to_come > self._target.budget.in_flight:
                await asyncio.sleep(_POLL_SECONDS)
        async with launch.caller(self._run.eval_run_id) as caller, Grading(caller, launch.tier.rules.judge) as grading:
            caller.budget, caller.hosts = self._target.budget, self._target.hosts

            async def judge_next(_: int) -> GradeOfTrial | None:
                if (row := await self._queue.get()) is None:
                    return None
                async with self.place:
                    return await grading.grade(*row), row[2]

            async def keep(graded: GradeOfTrial | None) -> None:
                if graded:
                    await commit(graded)

            try:
                concurrency = caller.model_concurrency
                rows = range(self._most_grades)
                await fan_out(rows, judge_next, keep, title="judging", concurrency=concurrency, deadline=deadline)
            except BadInput:
                self.was_refused = True


def _may_share_a_server(launch: Launch) -> bool:
    """Whether the judge's calls could queue in front of the target's, and so add to the target's latency.

    The judge then begins only once every trial that is left has been sent.
    """
    judge, model = launch.tier.rules.judge, launch.tier.target.model
    assert judge
    if judge.at_providers_api:
        return False
    return model is None or urlsplit(model.url).netloc == urlsplit(judge.url).netloc
