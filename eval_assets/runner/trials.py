"""Runs the pending trials: those that are due, minus the settled rows."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import aclosing

from eval_assets import supervisor
from eval_assets.model import Case, Run, Trial
from eval_assets.runner.fan_out import Committer, fan_out, run_async
from eval_assets.runner.launch import Launch
from eval_assets.store import results
from eval_assets.targets.blocking import unblocking


def run_trials(launch: Launch, run: Run, deadline: float | None, only: Collection[str] | None = None) -> None:
    """Run the plan, or its part for `only` these cases."""
    cases = launch.cases(run, only)
    # A round at a time, so that a run that is cut short has seen every case rather than a few cases often.
    _run_pending(launch, run, deadline, only, ((case, trial) for trial in range(run.trials) for case in cases))


def repeat_trials(launch: Launch, run: Run, deadline: float | None, counts: Mapping[str, int]) -> None:
    """Bring these cases up to that many trials each."""
    due = ((case, trial) for case in launch.cases(run, counts) for trial in range(run.trials, counts[case.id]))
    _run_pending(launch, run, deadline, counts, due)


def _run_pending(
    launch: Launch, run: Run, deadline: float | None, only: Collection[str] | None, due: Iterable[tuple[Case, int]]
) -> None:
    if not launch.options.cell:  # a matrix is resumed by an id of its own
        supervisor.report_run(run.eval_run_id)
    settled = results.settled(launch.store, run.eval_run_id, Trial, only)
    if pending := [(case, trial) for case, trial in due if (case.id, trial) not in settled]:
        run_async(_run(launch, run, pending, deadline))


async def _run(launch: Launch, run: Run, pending: list[tuple[Case, int]], deadline: float | None) -> None:
    write = results.writer(launch.store, run.eval_run_id, Trial)
    async with (
        launch.caller(run.eval_run_id) as caller,
        aclosing(Committer(write, caller)) as committer,
        launch.tier.target.open(caller, eval_run_id=run.eval_run_id, cache=launch.use_cache) as run_trial,
    ):
        with unblocking(caller.timeout, deadline):
            await fan_out(
                pending,
                lambda row: run_trial(*row, row[1] >= run.trials),
                committer,
                title="trials",
                concurrency=launch.tier.limits.concurrency,
                deadline=deadline,
            )
