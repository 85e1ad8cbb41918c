"""`bot authorise`, `bot evaluate` and `bot report`: one for each job of the run-eval workflow."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from eval_assets.cli.common import CONFIG, complain, store_of
from eval_assets.errors import EXIT_INCONCLUSIVE

app = typer.Typer()
commands = typer.Typer(help="The steps of the GitHub workflow that answers /run-eval.", no_args_is_help=True)
app.add_typer(commands, name="bot")

SharedFile = Annotated[Path, typer.Option(metavar="FILE", help="The copy of the shared store's baseline.")]


@commands.command()
def authorise(
    shared: SharedFile,
    config: Annotated[Path, typer.Option(envvar="PROJECT_CONFIG", metavar="FILE", help="The config.")] = CONFIG,
) -> None:
    """Decide whether the workflow's event may start a run, and acknowledge it if so."""
    from eval_assets.github import authorise as job
    from eval_assets.github.client import GitHub, variable
    from eval_assets.github.handover import Shared
    from eval_assets.github.shared_store import read_shared

    github = GitHub.from_environment()
    event = json.loads(Path(variable("GITHUB_EVENT_PATH")).read_bytes())
    run_url = f"{variable('GITHUB_SERVER_URL')}/{github.repository}/actions/runs/{variable('GITHUB_RUN_ID')}"
    allow_forks = os.environ.get("EVALS_ALLOW_FORKS", "").strip().lower() == "true"
    with _api_errors():
        try:
            request = job.authorise(github, event, run_url=run_url, allow_forks=allow_forks)
        except job.Declined as why:
            print(f"Not run: {why}")
            return
        # The outputs come before the pending status, since the report job that clears it runs only if they exist.
        outputs = {name: getattr(request, name) for name in ("context", "base", "start", "head")}
        outputs["request"] = request.model_dump_json()
        _append("GITHUB_OUTPUT", "\n".join(f"{name}={value}" for name, value in outputs.items()))
        job.acknowledge(github, event, request)
    found = read_shared(store_of(config), request.tier) if os.environ.get("EVALS_DATABASE_URL") else Shared()
    shared.write_text(found.model_dump_json(), encoding="utf-8")


@commands.command()
def evaluate(
    checkouts: Annotated[Path, typer.Option(metavar="DIR", help="Holds the checkouts base, start and head.")],
    shared: SharedFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the result and the report files here.")],
    folder: Annotated[Path, typer.Option(metavar="DIR", help="Where eval.sh is in a checkout.")] = Path(),
    config: Annotated[Path, typer.Option(metavar="FILE", help="The config, from that folder.")] = CONFIG,
) -> None:
    """Run the head's target by the base's rules. Exits with 0 whatever the verdict."""
    from eval_assets.github import evaluate as job
    from eval_assets.github.client import variable
    from eval_assets.github.handover import Request, Shared

    request = Request.model_validate_json(variable("EVALS_REQUEST"))
    sides = job.Checkouts(checkouts.resolve(), folder, config)
    job.evaluate(request, sides, Shared.model_validate_json(shared.read_bytes()), out)


@commands.command()
def report(
    reports: Annotated[Path, typer.Option(metavar="DIR", help="What `bot evaluate` wrote, if anything.")],
    job_result: Annotated[str, typer.Option(metavar="RESULT", help="How GitHub says that job ended.")],
) -> None:
    """Update the comment and settle the commit status. Exits with 0 once the status is not pending."""
    from eval_assets.github import report as job
    from eval_assets.github.client import GitHub, variable
    from eval_assets.github.handover import Request

    request = Request.model_validate_json(variable("EVALS_REQUEST"))
    with _api_errors():
        _append("GITHUB_STEP_SUMMARY", job.report(GitHub.from_environment(), request, reports, job_result))


def _append(name: str, text: str) -> None:
    from eval_assets.github.client import variable

    with Path(variable(name)).open("a", encoding="utf-8") as file:
        print(text, file=file)


@contextmanager
def _api_errors() -> Iterator[None]:
    from eval_assets.github.client import ApiError

    try:
        yield
    except ApiError as error:
        complain(f"error: {error}")
        raise typer.Exit(EXIT_INCONCLUSIVE) from None
