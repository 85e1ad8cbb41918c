"""`run` and `regrade`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, Dataset, Day, JobId, Out, RunId
from eval_assets.cli.launching import launch_and_print
from eval_assets.errors import EXIT_CODES
from eval_assets.support.home import clear_verdict, home_of

if TYPE_CHECKING:
    from eval_assets.config import Project

app = typer.Typer()

Baseline = Annotated[
    str | None, typer.Option(metavar="ID", help="Compare with this stored run, and not with the tier's baseline.")
]
Workers = Annotated[
    bool | None,
    typer.Option("--workers/--no-workers", help="Split the work over Celery workers.  [default: limits.workers]"),
]


@app.command()
def run(
    dataset: Dataset = None,
    config: Config = CONFIG,
    tier: Annotated[str | None, typer.Option(metavar="NAME", help="The tier to run.  [default: prime]")] = None,
    case: Annotated[list[str] | None, typer.Option(metavar="ID", help="Run only this case. May be repeated.")] = None,
    tag: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help="Run only the cases with this tag. May be repeated."),
    ] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Run only the cases that did not pass in the last full run.")
    ] = False,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Run only the first N of the chosen cases.")] = None,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Stop once a gate fails whatever the remaining trials give.")
    ] = False,
    date: Day = None,
    job_id: JobId = None,
    max_time: Annotated[float | None, typer.Option(metavar="S", help="Stop calling after this many seconds.")] = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Make at most N calls at once.")] = None,
    trials: Annotated[int | None, typer.Option(metavar="K", help="Run each case K times.")] = None,
    baseline: Baseline = None,
    out: Out = None,
    target_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the target from this other config.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no cached reply or judge's verdict.")] = False,
    unattended: Annotated[
        bool, typer.Option("--unattended", help="Run as a schedule does: with no cached replies, and a cap on calls.")
    ] = False,
    batch: Annotated[
        bool | None, typer.Option("--batch/--no-batch", help="Use the batch API of each model with `batch: true`.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Evaluate a tier, print its scorecard and exit with the verdict."""
    clear_verdict(out)
    validates_meanwhile = _load_great_expectations_meanwhile(config)

    from eval_assets.config import RunOptions, load_project

    project = load_project(config)

    from eval_assets.defs import launcher

    if validates_meanwhile:
        _load_model_sdks(project, tier)
    options = RunOptions.checked(
        lambda name: f"--{name.replace('_', '-')}",
        dataset=dataset and str(project.find(dataset)),
        cases=case,
        tags=tag,
        failed=failed,
        limit=limit,
        fail_fast=fail_fast,
        max_time=max_time,
        concurrency=concurrency,
        trials=trials,
        baseline=baseline,
        out=out and str(out.absolute()),
        target_from=target_from and str(target_from.absolute()),
        fresh=fresh,
        unattended=unattended,
        batch=batch,
        workers=workers,
    )
    day = date and date.date()
    card = launch_and_print(config, job_id, lambda id_: launcher.evaluate(project, id_, options, tier=tier, day=day))
    raise typer.Exit(EXIT_CODES[card.verdict])


@app.command()
def regrade(
    source: RunId,
    config: Config = CONFIG,
    job_id: JobId = None,
    baseline: Baseline = None,
    out: Out = None,
    workers: Workers = None,
) -> None:
    """Grade a stored run again with today's graders and gates, without calling the target."""
    from eval_assets.config import RunOptions, load_project
    from eval_assets.defs import launcher

    clear_verdict(out)
    options = RunOptions(baseline=baseline, out=str(out.absolute()) if out else None, workers=workers)
    card = launch_and_print(config, job_id, lambda id_: launcher.regrade(load_project(config), source, id_, options))
    raise typer.Exit(EXIT_CODES[card.verdict])


def _load_great_expectations_meanwhile(config: Path) -> bool:
    """A new store has validated no dataset yet, so that library is needed, and can load on another core."""
    from eval_assets.cases import expectations

    if home_of(config).exists() or os.environ.get("EVALS_DATABASE_URL") or "dagster" in sys.modules:
        return False
    expectations.start_early()
    return True


def _load_model_sdks(project: "Project", tier: str | None) -> None:
    """Great Expectations takes longer to load than Dagster, so the time until the dataset is checked is free."""
    if chosen := project.tiers.get(tier or "prime"):
        target = chosen.target_or_problem
        for model in (None if isinstance(target, str) else target.model, chosen.rules.judge):
            if model:
                model.load_sdk()
