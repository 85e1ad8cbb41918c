"""The options, exit codes and printing that the commands share."""

import os
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.errors import BadInput
from eval_assets.privacy.secrets import scrub
from eval_assets.support.home import LASTING_CONFIG, config_text, home_of

if TYPE_CHECKING:
    from rich.console import Console

    from eval_assets.model.scorecard import Scorecard
    from eval_assets.store import Store

CONFIG = Path("evals.yaml")
Config = Annotated[Path, typer.Option("--config", envvar="EVALS_CONFIG", metavar="FILE", help="The config file.")]
TierName = Annotated[str, typer.Option("--tier", metavar="NAME", help="A tier of the config.")]
Dataset = Annotated[Path | None, typer.Argument(help="A file of cases to use in place of the tier's own.")]
Day = Annotated[
    datetime | None,
    typer.Option(
        "--date",
        formats=["%Y-%m-%d"],
        metavar="YYYY-MM-DD",
        help="The day of production traffic. By default yesterday.",
    ),
]
JobId = Annotated[
    str | None, typer.Option(metavar="ID", help="The run's id. Give an unfinished run's id to resume it.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the reports here.")]
RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id, or `latest`.")]


def console() -> "Console":
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:  # Rich would exit with 1, the code of a failed gate
            self.quiet = True
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    return Plain(markup=False, highlight=False, emoji=False)


def complain(message: str) -> None:
    print(scrub(message), file=sys.stderr)


def store_of(config: Path) -> "Store":
    """The store beside a config. Stored results stay readable even while the config itself is broken."""
    from eval_assets.store import open_project_store

    if not (config.exists() or home_of(config).exists() or os.environ.get("EVALS_DATABASE_URL")):
        raise BadInput(f"there is no {config} here. Change to the project's folder, or name it with --config.")
    return open_project_store(config, name_in(config))


def name_in(config: Path) -> str | None:
    """The project's `name`. Loading the whole config is slow, so that is done only for a name with a variable in it."""
    text = config_text(config)
    if plain := re.search(r"""^name: *["']?([\w-]+)["']? *(#.*)?$""", text, re.MULTILINE):
        return plain[1]
    if not re.search(r"""^(["']?name["']? *:| *\{)""", text, re.MULTILINE):
        return None
    from eval_assets.config import load_project

    return load_project(config).file.name


def print_scorecard(config: Path, card: "Scorecard", folder: Path | None, *, full: bool = False) -> None:
    from eval_assets.reports import Report, print_report, worst_cases
    from eval_assets.reports.stored import stored_report
    from eval_assets.reports.terminal import CASES
    from eval_assets.store import results, runs

    store = store_of(config)
    if card.run.selection:
        report = stored_report(store, card.eval_run_id)
    else:
        outcomes = runs.outcomes(store, card.eval_run_id)
        report = Report(card, outcomes, results.load(store, card.run, worst_cases(card, outcomes, CASES)))
    config = Path(os.environ.get(LASTING_CONFIG) or config)
    elsewhere = [] if config == Path(os.environ.get("EVALS_CONFIG") or CONFIG) else ["--config", str(config)]
    show = [os.environ.get("EVALS_PROGRAM", "eval-assets"), "show", *elsewhere]  # eval.sh names itself
    print_report(report, console(), folder, show, full=full)
