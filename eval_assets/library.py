"""Runs a tier, and reads its results, from a script, a test or a notebook."""

import asyncio
import datetime
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from eval_assets.cli.common import store_of
from eval_assets.config import RunOptions, load_project
from eval_assets.errors import BadInput
from eval_assets.model.scorecard import Scorecard
from eval_assets.release.approval_store import Standing
from eval_assets.release.lookup import find_standing
from eval_assets.reports.frames import StoredRun
from eval_assets.reports.stored import stored_run
from eval_assets.support.event_loop import run_async
from eval_assets.support.git import named_commit
from eval_assets.support.home import clear_verdict
from eval_assets.support.supervisor import exit_guarded
from eval_assets.support.threads import in_event_loop
from eval_assets.support.usercode import imported_afresh
from eval_assets.support.wording import one_line, some

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]

# One thread for all runs, and so one event loop: a target's module-level async client is bound to the first it sees.
_aside = ThreadPoolExecutor(1, thread_name_prefix="eval-assets")


def run(
    config: PathLike = "evals.yaml",
    tier: str | None = None,
    *,
    dataset: "PathLike | DataFrame | None" = None,
    cases: str | Iterable[str] | None = None,
    tags: str | Iterable[str] | None = None,
    failed: bool = False,
    limit: int | None = None,
    fail_fast: bool = False,
    batch: bool | None = None,
    date: datetime.date | str | None = None,
    job_id: str | None = None,
    max_time: float | None = None,
    concurrency: int | None = None,
    trials: int | None = None,
    baseline: str | None = None,
    out: PathLike | None = None,
    fresh: bool = False,
) -> Scorecard:
    """Do what `eval-assets run` does with the same options, and give the scorecard, whatever its verdict.

    `dataset` is a file or a pandas DataFrame. Raises BadInput where the command would exit with 2.
    """
    from eval_assets.defs import launcher  # reading results needs no Dagster

    clear_verdict(Path(out) if out else None)
    project = load_project(Path(config))
    try:
        day = datetime.datetime.fromisoformat(str(date)).date() if date else None
    except ValueError:
        raise BadInput(f"date is {date!r}. Write it as YYYY-MM-DD.") from None
    options = RunOptions.checked(
        cases=_names("cases", cases),
        tags=_names("tags", tags),
        failed=failed,
        limit=limit,
        fail_fast=fail_fast,
        batch=batch,
        max_time=max_time,
        concurrency=concurrency,
        trials=trials,
        baseline=baseline,
        out=str(Path(out).absolute()) if out else None,
        fresh=fresh,
    )
    with ExitStack() as cleanup, exit_guarded(), imported_afresh(project.root):
        if not isinstance(dataset, str | os.PathLike | None):
            from eval_assets.tables.frames import as_file

            dataset = cleanup.enter_context(as_file(dataset))
        options = options.model_copy(update={"dataset": str(project.find(Path(dataset))) if dataset else None})
        evaluate = partial(launcher.evaluate, project, job_id or launcher.new_run_id(), options, tier=tier, day=day)
        return (_beside_the_loop(evaluate) if in_event_loop() else evaluate()).card


def results(run_id: str | Scorecard = "latest", config: PathLike = "evals.yaml") -> StoredRun:
    """A finished run, with `trials`, `grades` and `scores` as pandas DataFrames. Raises BadInput for an unknown id."""
    eval_run_id = run_id.eval_run_id if isinstance(run_id, Scorecard) else run_id
    return StoredRun(stored_run(store_of(Path(config)), eval_run_id))


def approved(commit: str = "HEAD", config: PathLike = "evals.yaml", tier: str | None = None) -> Standing:
    """What `eval-assets approved` answers. The result is true only if the commit, or the tag's, may ship now.

    It also has the `reason` and the `attempts`. Raises BadInput for a name that git does not know.
    """
    path = Path(config)
    full_hash = named_commit(path.absolute().parent, commit)
    return find_standing(store_of(path), path, tier, full_hash)


def assert_passed(card: Scorecard | StoredRun) -> None:
    """Raise AssertionError, naming each gate that did not pass, unless the verdict is `pass`. Inconclusive is not."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    card = card.scorecard if isinstance(card, StoredRun) else card
    if card.verdict == "pass":
        return
    lines = [f"the verdict of run {card.eval_run_id} ({card.run.tier}) is {card.verdict}"]
    for gate in card.gates:
        if gate.verdict != "pass":
            cases = f" Cases: {some(gate.cases)}." if gate.cases else ""
            lines.append(one_line(f"  {gate.name} ({gate.verdict}): {gate.reason}{cases}"))
    raise AssertionError("\n".join([*lines, f"For the details: eval-assets show {card.eval_run_id}"]))


def _names(option: str, given: str | Iterable[str] | None) -> list[str] | None:
    """An empty list is refused, since a filter that found nothing must not start a run of every case."""
    if given is None:
        return None
    if not (names := [given] if isinstance(given, str) else list(map(str, given))):
        raise BadInput(f"{option} is empty, so there is nothing to run. Name one, or leave it out to run every case.")
    return names


def _beside_the_loop(evaluate: Callable[[], T]) -> T:
    """A thread can run only one event loop at a time. Signals reach no other thread, so an interrupt is passed on."""

    async def its_loop() -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def cancel() -> None:
        for task in () if running.done() else asyncio.all_tasks(loop):
            task.cancel()

    loop = _aside.submit(run_async, its_loop()).result()
    running = _aside.submit(evaluate)
    try:
        return running.result()
    finally:
        if not (running.done() or running.cancel()):
            loop.call_soon_threadsafe(cancel)
            wait([running])
