"""Runs the pending trials: those that are due, minus the settled rows."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial

from eval_assets.errors import BadInput, with_refusal_reworded
from eval_assets.model import Case, Json, Run, ToolCall, Trial
from eval_assets.privacy.disclosure import with_disclosed_keys
from eval_assets.privacy.real_rows import RealRows
from eval_assets.production.importers import read_spans
from eval_assets.steps.batches import fan_out_in_batches, is_batched, uses_batches
from eval_assets.steps.dataset import real_rows
from eval_assets.steps.debugging import LateTimeOut
from eval_assets.steps.early_judging import EarlyJudging, can_judge_early
from eval_assets.steps.grades import PendingGrade, grade_writer, pending_grades
from eval_assets.steps.launch import Launch
from eval_assets.steps.watched_trials import watching_files
from eval_assets.store import results
from eval_assets.store.committer import Committer, Write
from eval_assets.store.large_results import stored_trials
from eval_assets.support import supervisor
from eval_assets.support.event_loop import run_async
from eval_assets.support.fan_out import fan_out
from eval_assets.targets.blocking import unblocking


def run_trials(
    launch: Launch,
    run: Run,
    deadline: float | None,
    only: Collection[str] | None = None,
    *,
    earlier_versions: Collection[str] = (),
    judge_early: bool = False,
) -> bool:
    """Run the plan, or its part for `only` these cases. Returns whether the judge was asked about all of it meanwhile.

    `earlier_versions` are those that the target reported before the run was resumed.
    """
    cases = _in_sending_order(launch, launch.cases(run, only))
    # A round at a time, so that a run that is cut short has seen every case rather than a few cases often.
    due = ((case, trial) for trial in range(run.trials) for case in cases)
    return _run_pending(launch, run, deadline, only, due, earlier_versions, judge_early)


def repeat_trials(launch: Launch, run: Run, deadline: float | None, counts: Mapping[str, int]) -> bool:
    """Bring these cases up to that many trials each. Returns whether the judge was asked about them meanwhile."""
    if launch.tier.target.digest() != run.target_digest:
        raise BadInput(f"the target changed during run {run.eval_run_id}. Undo that and resume, or run anew.")
    cases = _in_sending_order(launch, launch.cases(run, counts))
    due = ((case, trial) for case in cases for trial in range(run.trials, counts[case.id]))
    return _run_pending(launch, run, deadline, counts, due, (), judge_early=not launch.on_workers)


def reported_versions(launch: Launch, run: Run) -> set[str]:
    """The versions that the target has reported in the run's stored trials."""
    return {trial.version for trial in stored_trials(launch.store, run.eval_run_id) if trial.version}


def _in_sending_order(launch: Launch, cases: list[Case]) -> list[Case]:
    """A model or an HTTP service gets the cases shuffled, in the same way in each run.

    Cases that go from quick to slow would be answered in the order in which they were sent. That is the sign of a queue
    at the server, and the time that the slow ones really take would be left out of their latency. And a service
    that rejects one tenant, whose cases come first, would seem to reject them all.
    """
    if not (launch.tier.target.model or launch.tier.target.http) or launch.tier.trial_concurrency == 1:
        return cases
    return random.Random(0).sample(cases, len(cases))


def _run_pending(
    launch: Launch,
    run: Run,
    deadline: float | None,
    only: Collection[str] | None,
    due: Iterable[tuple[Case, int]],
    earlier_versions: Collection[str],
    judge_early: bool,
) -> bool:
    if not launch.options.matrix_target:  # a matrix is resumed by an id of its own
        supervisor.report_run(run.eval_run_id)
    settled = results.settled(launch.store, run.eval_run_id, Trial, only)
    pending = [(case, trial) for case, trial in due if (case.id, trial) not in settled]
    if not pending:
        return False
    if any(case.erased for case, _ in pending):
        raise BadInput(f"some of the cases have been erased or have expired. Materialize {run.tier}/dataset again.")
    left_to_judge = None
    if judge_early and can_judge_early(launch) and not uses_batches(launch, run):
        left_to_judge = list(pending_grades(launch, run, only).by_judge())
    # Repeats, for one, may be of just the cases that the target rejects. That must not look like a wrong config.
    has_answered = only is not None and results.has_completed_trial(launch.store, run.eval_run_id)
    return run_async(_run(launch, run, pending, deadline, earlier_versions, left_to_judge, has_answered))


async def _run(
    launch: Launch,
    run: Run,
    pending: list[tuple[Case, int]],
    deadline: float | None,
    earlier_versions: Collection[str],
    left_to_judge: list[PendingGrade] | None,
    has_answered: bool,
) -> bool:
    """`left_to_judge` is None if the judge has to wait for the grades step."""
    redaction = None if launch.options.sanity_agent else launch.redaction(run)
    sends_real_values = redaction is not None and launch.tier.spec.real_values
    cases = {case.id: case for case, _ in pending}
    rows = real_rows(launch, run, [*cases.values()]) if sends_real_values else {}
    late_time_out = LateTimeOut(launch.project.tier(launch.tier_name).limits.timeout) if launch.is_debugging else None
    sent = RealRows(rows)
    use_cache = launch.use_cache and not sends_real_values
    store_trials = results.writer(launch.store, run.eval_run_id, Trial)
    write_grades = grade_writer(launch, run, redaction)
    earlier_calls = _calls_of_unreached(launch, run, cases)

    def with_earlier_calls(trial: Trial) -> Trial:
        calls = earlier_calls.get((trial.case_id, trial.trial))
        return replace(trial, retried_calls=calls + trial.retried_calls) if calls else trial

    def redact_refusal(message: str) -> str:
        return redaction.refusal(message, rows.values()) if redaction else message

    def write_trials(trials: Sequence[Trial], calls: int, spent_usd: float) -> Sequence[Trial]:
        trials = with_disclosed_keys(trials, cases)
        trials = redaction.trials(trials, sent) if redaction else trials
        trials = [*map(with_earlier_calls, trials)]  # those were redacted when they were first stored
        store_trials(trials, calls, spent_usd)
        return trials if left_to_judge is None else results.as_graders_see(trials)

    async with (
        launch.caller(run.eval_run_id) as caller,
        aclosing(Committer(caller, partial(results.charge, launch.store, run.eval_run_id))) as committer,
    ):
        caller.target_has_answered = has_answered
        judging = None if left_to_judge is None else EarlyJudging(launch, run, caller, pending, left_to_judge)

        async def run_one(row: tuple[Case, int]) -> tuple[Case, Trial]:
            case, number = row
            if sends_real_values:
                if case.id not in rows:
                    error = "its row in production is gone or has been edited, so there are no real values to send"
                    return row[0], Trial(case_id=case.id, trial=number, status="unreached", error=error)
                case = replace(case, input=rows[case.id].input, tenant=rows[case.id].tenant)
            bypass_cache = number >= run.trials  # a repeat is there to ask the target again
            async with judging.place if judging else nullcontext():
                trial = await with_refusal_reworded(run_trial(case, number, bypass_cache), redact_refusal)
            _refuse_another_version(run, trial, earlier_versions)
            return row[0], late_time_out.applied_to(trial) if late_time_out else trial

        async def keep(finished: tuple[Case, Trial]) -> None:
            stored = await committer.commit(write_trials, finished[1])
            if judging:
                judging.add(finished[0], stored)

        target, title = launch.tier.target, None if launch.is_debugging else "trials"
        async with (
            judging.meanwhile(partial(committer.commit, write_grades), deadline) if judging else nullcontext(),
            _storing_at_end(committer, write_trials) as on_cut_off,
            watching_files(launch, run),
            target.open(
                caller, eval_run_id=run.eval_run_id, cache=use_cache, read_spans=read_spans, on_cut_off=on_cut_off
            ) as run_trial,
        ):
            if target.model and is_batched(launch, run, target.model):
                await fan_out_in_batches(launch, run, caller, target.model, pending, run_one, keep, _key, deadline)
                return False
            with unblocking(caller.timeout, deadline):
                concurrency = launch.tier.trial_concurrency
                await fan_out(pending, run_one, keep, title=title, concurrency=concurrency, deadline=deadline)
    return judging is not None and not judging.was_refused


def _calls_of_unreached(
    launch: Launch, run: Run, case_ids: Collection[str]
) -> dict[tuple[str, int], tuple[ToolCall, ...]]:
    """The tool calls of each stored trial that is about to run again. A forbidden one must still fail the run."""
    statuses = results.trial_statuses(launch.store, run.eval_run_id, case_ids)
    unreached = {case_id for case_id, _, status in statuses if status == "unreached"}
    trials = results.read(launch.store, run.eval_run_id, Trial, case_ids=unreached)
    return {(trial.case_id, trial.trial): trial.tool_calls for trial in trials if trial.status == "unreached"}


@asynccontextmanager
async def _storing_at_end(committer: Committer, write: Write[Trial]) -> AsyncIterator[Callable[[Trial], None]]:
    """Gives a function that collects trials, and stores them however the block ends."""
    trials: list[Trial] = []
    try:
        yield trials.append
    finally:
        await asyncio.gather(*(committer.commit(write, trial) for trial in trials))


def _key(row: tuple[Case, int]) -> Json:
    return [row[0].id, row[1]]


def _refuse_another_version(run: Run, trial: Trial, earlier_versions: Collection[str]) -> None:
    if earlier_versions and trial.version and trial.version not in earlier_versions:
        raise BadInput(
            f"run {run.eval_run_id} cannot be resumed: the target reported version {min(earlier_versions)!r} "
            f"then, and reports {trial.version[:60]!r} now. Deploy that version again, or use a new --job-id."
        )
