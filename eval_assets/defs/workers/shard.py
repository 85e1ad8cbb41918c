"""A shard: every n-th case of a run, with its share of the run's limits, worked through on another machine."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from eval_assets.config import Project, RunOptions, Tier
from eval_assets.config.schema import Limits
from eval_assets.defs.workers.heartbeats import heartbeat, live_heartbeats, server_time
from eval_assets.errors import BadInput, Interrupted
from eval_assets.llm import Caller
from eval_assets.model import Case, Run, Trial, digest
from eval_assets.steps.grades import grade_trials
from eval_assets.steps.launch import Launch
from eval_assets.steps.trials import run_trials
from eval_assets.store import results, runs
from eval_assets.support import usercode
from eval_assets.support.source_files import file_digest

SharedStep = Literal["trials", "grades"]
Ending = Literal["done", "share_spent", "abandoned"]

WORK: dict[str, Callable[..., object]] = {"trials": run_trials, "grades": grade_trials}


def _code_digest() -> str:
    package = Path(__file__).parents[2]
    files = {path.relative_to(package).as_posix(): path for path in package.rglob("*.py")}
    # The sensors lie inside the package in a wheel, and beside it in a checkout.
    return digest({name: file_digest(path) for name, path in files.items() if not name.startswith("sensors/")})


@cache
def loaded_code() -> str:
    """The digest of eval-assets when this was first called, which a worker does as it starts."""
    return _code_digest()


class Shard(BaseModel):
    """All that a worker is told. Cases and results go through the store, and code is the worker's own."""

    eval_run_id: str
    tier: str
    step: SharedStep
    number: int
    of: int
    coordinator: str
    """The heartbeat of the process that launched it. The shard stops when that heartbeat does."""
    code_digest: str
    options: RunOptions
    limits: Limits
    """The run's, but with this shard's share of the concurrency."""
    calls: int
    spent_usd: float
    """A shard starts its counters at the run's limit minus its own share, so it stops once it has spent that share."""
    deadline: float | None
    """On the database's clock."""


def heartbeat_prefix(eval_run_id: str) -> str:
    """The prefix of the heartbeats of a run's coordinator and of its working shards."""
    return f"run {digest(eval_run_id)[:16]}"


def split(
    launch: Launch, run: Run, step: SharedStep, most: int, coordinator: str, deadline: float | None
) -> list[Shard]:
    """Up to `most` shards, whose shares add up to the concurrency and to what is left of the budget."""
    limits = launch.tier.limits
    count = min(most, limits.shards, limits.concurrency)
    calls, spent_usd = runs.spending(launch.store, run.eval_run_id)
    max_calls, max_usd = limits.max_calls or calls, limits.max_usd or spent_usd
    return [
        Shard(
            eval_run_id=run.eval_run_id,
            tier=launch.tier_name,
            step=step,
            number=number,
            of=count,
            coordinator=coordinator,
            code_digest=loaded_code(),
            options=launch.options,
            limits=limits.model_copy(update={"concurrency": len(range(number, limits.concurrency, count))}),
            calls=max_calls - len(range(number, max_calls - calls, count)),
            spent_usd=max_usd - max(max_usd - spent_usd, 0) / count,
            deadline=deadline and deadline - time.time() + server_time(launch.store),
        )
        for number in range(count)
    ]


def write_off(launch: Launch, shard: Shard) -> None:
    """Charge the run's budget for the calls that a lost shard may have had in flight, at the mean price so far."""
    calls, spent_usd = runs.spending(launch.store, shard.eval_run_id)
    in_flight = shard.limits.concurrency
    results.writer(launch.store, shard.eval_run_id, Trial)([], in_flight, in_flight * spent_usd / max(calls, 1))


def work_on(project: Project, shard: Shard) -> Ending:
    """Do a shard's pending work, if this checkout is the run's and for as long as its coordinator is there."""
    launch = _ShardLaunch(project, shard.tier, shard.options, shard=shard)
    store = launch.store
    # Announced before the coordinator is looked for, so that a later one either sees this shard or has stopped it.
    with heartbeat(store, f"{heartbeat_prefix(shard.eval_run_id)} shard {shard.number}"):
        if shard.coordinator not in live_heartbeats(store):
            return "abandoned"
        run = runs.get(store, shard.eval_run_id)
        cases = launch.cases(run)[shard.number :: shard.of]
        _check(launch, run, cases)
        deadline = shard.deadline and shard.deadline - server_time(store) + time.time()
        try:
            WORK[shard.step](launch, run, deadline, {case.id for case in cases})
        except Interrupted:
            if "abandoned" not in launch.endings:
                raise
    return launch.endings[0] if launch.endings else "done"


@dataclass(frozen=True, kw_only=True)
class _ShardLaunch(Launch):
    shard: Shard
    endings: list[Ending] = field(default_factory=list)

    @cached_property
    def tier(self) -> Tier:
        return replace(Launch(self.project, self.tier_name, self.options).tier, limits=self.shard.limits)

    @asynccontextmanager
    async def caller(self, eval_run_id: str) -> AsyncIterator[Caller]:
        """A caller with this shard's share of the budget. The work inside is cancelled if the coordinator goes."""
        work = asyncio.current_task()
        assert work

        async def stop_with_coordinator() -> None:
            while self.shard.coordinator in await asyncio.to_thread(live_heartbeats, self.store):
                await asyncio.sleep(0.5)
            self.endings.append("abandoned")
            work.cancel()

        async with super().caller(eval_run_id) as caller:
            caller.budget.calls, caller.budget.spent_usd = self.shard.calls, self.shard.spent_usd
            watching = asyncio.create_task(stop_with_coordinator())
            try:
                yield caller
            finally:
                watching.cancel()
        if caller.exhausted and caller.exhausted.is_budget:
            self.endings.append("share_spent")


def _check(launch: _ShardLaunch, run: Run, cases: list[Case]) -> None:
    shard, tier = launch.shard, launch.tier
    same = {
        "eval-assets": shard.code_digest == loaded_code() == _code_digest(),
        "target": shard.step == "grades" or tier.target.digest() == run.target_digest,  # regrading needs no target
        "graders": tier.rules.digest() == run.graders_digest,
    }
    if differing := [name for name, equal in same.items() if not equal]:
        raise BadInput(
            f"its checkout differs from that of run {run.eval_run_id} in: {', '.join(differing)}. Give every worker "
            "the run's code and variables, and restart it."
        )
    if shard.step == "trials":
        tier.target.check(cases)
        tier.target.require_keys(cases)
    else:
        usercode.forget_if_changed(launch.project.root)
        for grader in tier.graders:
            grader.check(tier.rules.judge)
        if tier.rules.judge and tier.uses_judge:
            tier.rules.judge.require_key()
