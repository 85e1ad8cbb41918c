"""`baseline record`, `baseline accept` and `baseline show`."""

from datetime import date as Date
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import typer

from eval_assets.cli.common import CONFIG, Config, Day, JobId, RunId, TierName, store_of
from eval_assets.cli.launching import launch_resumably, print_evaluated
from eval_assets.errors import EXIT_CODES, EXIT_INCONCLUSIVE

if TYPE_CHECKING:
    from eval_assets.model.outcomes import Outcomes

app = typer.Typer()
commands = typer.Typer(
    help="Record, replace or show the baseline that the regression gate compares with.", no_args_is_help=True
)
app.add_typer(commands, name="baseline")


@commands.command()
def record(config: Config = CONFIG, tier: TierName = "prime", date: Day = None, job_id: JobId = None) -> None:
    """Run each case five times, and keep the results as the tier's baseline."""
    _keep(config, "record", job_id, tier, date.date() if date else None)


@commands.command()
def accept(run_id: RunId, config: Config = CONFIG) -> None:
    """Make a stored run the baseline, whatever its verdict. Each case is brought up to five trials."""
    from eval_assets.store import runs

    run = runs.get(store_of(config), run_id)
    _keep(config, "accept", run.eval_run_id, run.tier, None)


@commands.command()
def show(config: Config = CONFIG, tier: TierName = "prime") -> None:
    """Say which run the tier's baseline is, and how it did."""
    from eval_assets.config import load_project
    from eval_assets.steps.launch import Launch

    kept = Launch(load_project(config), tier).baseline.current()
    if kept is None:
        print(f"{tier} has no baseline. `eval-assets baseline record --tier {tier}` makes one.")
        return
    print(f"The baseline of {tier} is run {kept.eval_run_id}, commit {(kept.commit or 'unknown')[:12]}.")
    _print_tallies(kept)


def _print_tallies(kept: "Outcomes") -> None:
    from eval_assets.model.outcomes import Tally

    for skill, by_case in kept.results.items():
        tally = Tally.total(map(Tally.of, by_case.values()))
        rest = f"; {tally.unmeasured} more not measured" if tally.unmeasured else ""
        print(f"  {skill}: {tally.passed}/{tally.measured} trials passed, on {len(by_case)} cases{rest}")


def _keep(config: Path, how: Literal["record", "accept"], job_id: str | None, tier: str, day: Date | None) -> None:
    """Exits with 0 only if the run became the baseline."""
    from eval_assets.config import RunOptions, load_project
    from eval_assets.defs import launcher
    from eval_assets.regression import BaselineAction
    from eval_assets.steps.launch import Launch

    project, options = load_project(config), RunOptions(baseline_action=BaselineAction(how), fresh=True)
    done = launch_resumably(job_id, lambda id_: launcher.evaluate(project, id_, options, tier=tier, day=day))
    card, kept = done.card, Launch(project, tier).baseline.current()
    if not kept or kept.eval_run_id != card.eval_run_id:
        print_evaluated(config, done)
        raise typer.Exit(EXIT_CODES[card.verdict] or EXIT_INCONCLUSIVE)
    if how == "record" and card.verdict == "inconclusive":
        # The run lacks a verdict only because it had no baseline to be compared with, and now there is one.
        print(f"RECORDED  {tier} run {card.eval_run_id}. Later runs are compared with it.", *done.notes, sep="\n")
        _print_tallies(kept)
    else:
        print_evaluated(config, done)
