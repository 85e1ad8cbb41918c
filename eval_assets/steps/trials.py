"""Runs the pending trials: those that are due, minus the settled rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace

from eval_assets.errors import BadInput
from eval_assets.model import Case, Run, Trial
from eval_assets.production.importers import read_spans
from eval_assets.steps.dataset import real_rows
from eval_assets.steps.launch import Launch
from eval_assets.store import results
from eval_assets.store.committer import Committer
from eval_assets.support import supervisor
from eval_assets.support.event_loop import run_async
from eval_assets.support.fan_out import fan_out
from eval_assets.targets.blocking import unblocking


def run_trials(launch: Launch, run: Run, deadline: float | None, only: Collection[str] | None = None) -> None:
    """Run the plan, or its part for `only` these cases."""
    cases = launch.cases(run, only)
    # A round at a time, so that a run that is cut short has seen every case rather than a few cases often.
    _run_pending(launch, run, deadline, only, ((case, trial) for trial in range(run.trials) for case in cases))


def repeat_trials(launch: Launch, run: Run, deadline: float | None, counts: Mapping[str, int]) -> None:
    """Bring these cases up to that many trials each."""
    if launch.tier.target.digest() != run.target_digest:
        raise BadInput(f"the target changed during run {run.eval_run_id}. Undo that and resume, or run anew.")
    due = ((case, trial) for case in launch.cases(run, counts) for trial in range(run.trials, counts[case.id]))
    _run_pending(launch, run, deadline, counts, due)


def _run_pending(
    launch: Launch, run: Run, deadline: float | None, only: Collection[str] | None, due: Iterable[tuple[Case, int]]
) -> None:
    if not launch.options.matrix_target:  # a matrix is resumed by an id of its own
        supervisor.report_run(run.eval_run_id)
    settled = results.settled(launch.store, run.eval_run_id, Trial, only)
    if pending := [(case, trial) for case, trial in due if (case.id, trial) not in settled]:
        if any(case.erased for case, _ in pending):
            raise BadInput(f"some of the cases have been erased or have expired. Materialize {run.tier}/dataset again.")
        is_resumed = bool(settled) and only is None
        earlier_trials = results.read(launch.store, run.eval_run_id, Trial) if is_resumed else []
        versions = {trial.version for trial in earlier_trials if trial.version}
        run_async(_run(launch, run, pending, deadline, versions))


async def _run(
    launch: Launch, run: Run, pending: list[tuple[Case, int]], deadline: float | None, earlier_versions: set[str]
) -> None:
    """`earlier_versions` are those that the target reported before the run was resumed."""
    store_trials = results.writer(launch.store, run.eval_run_id, Trial)
    redaction = None if launch.options.sanity_agent else launch.redaction(run)
    sends_real_values = redaction is not None and launch.tier.spec.real_values
    rows = real_rows(launch, run, [*{case.id: case for case, _ in pending}.values()]) if sends_real_values else {}

    def write(trials: Sequence[Trial], calls: int, spent_usd: float) -> None:
        store_trials(redaction.trials(trials, rows) if redaction else trials, calls, spent_usd)

    use_cache = launch.use_cache and not sends_real_values
    async with (
        launch.caller(run.eval_run_id) as caller,
        aclosing(Committer(write, caller)) as committer,
        launch.tier.target.open(
            caller, eval_run_id=run.eval_run_id, cache=use_cache, read_spans=read_spans
        ) as run_trial,
    ):

        async def run_one(row: tuple[Case, int]) -> Trial:
            case, number = row
            if sends_real_values:
                if case.id not in rows:
                    error = "its row in production is gone or has been edited, so there are no real values to send"
                    return Trial(case_id=case.id, trial=number, status="unreached", error=error)
                case = replace(case, input=rows[case.id].input, tenant=rows[case.id].tenant)
            bypass_cache = number >= run.trials  # a repeat is there to ask the target again
            trial = await run_trial(case, number, bypass_cache)
            if earlier_versions and trial.version and trial.version not in earlier_versions:
                raise BadInput(
                    f"run {run.eval_run_id} cannot be resumed: the target reported version {min(earlier_versions)!r} "
                    f"then, and reports {trial.version[:60]!r} now. Deploy that version again, or use a new --job-id."
                )
            return trial

        with unblocking(caller.timeout, deadline):
            await fan_out(
                pending,
                run_one,
                committer.commit,
                title=None if launch.is_debugging else "trials",
                concurrency=launch.tier.limits.concurrency,
                deadline=deadline,
            )
