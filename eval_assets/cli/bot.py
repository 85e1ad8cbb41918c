"""What CI runs: the steps of the GitHub workflows under `bot`, and `ci` for any other system."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, TierName, complain, name_in, store_of
from eval_assets.errors import EXIT_BAD_INPUT, EXIT_CODES, EXIT_INCONCLUSIVE
from eval_assets.support.home import home_of

app = typer.Typer()
commands = typer.Typer(help="The steps of the GitHub workflows.", no_args_is_help=True)
app.add_typer(commands, name="bot")

SharedFile = Annotated[Path, typer.Option(metavar="FILE", help="The copy of the shared store's baseline.")]


@app.command()
def ci(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The branch to merge into, such as origin/main.")],
    config: Config = CONFIG,
    tier: TierName = "prime",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the reports here.  [default: .evals/ci]")
    ] = None,
    accept: Annotated[
        str | None, typer.Option(metavar="NAME", help="Judge by this branch's own rules. NAME is who accepts them.")
    ] = None,
    always: Annotated[bool, typer.Option("--always", help="Run even if no relevant file changed.")] = False,
) -> None:
    """Judge this checkout's target by the base branch's cases, graders, gates and baseline, in any CI system."""
    from eval_assets.github.any_ci import judge_change

    out = (out or home_of(config) / "ci").absolute()
    found = judge_change(config, base, tier, out, accepted_by=accept, always=always)
    print((out / "report.md").read_text(encoding="utf-8"))
    codes = {"success": EXIT_CODES["pass"], "failure": EXIT_CODES["fail"]}
    raise typer.Exit(EXIT_BAD_INPUT if found.is_bad_input else codes.get(found.state, EXIT_INCONCLUSIVE))


@commands.command()
def authorise(
    shared: SharedFile,
    config: Annotated[Path, typer.Option(envvar="PROJECT_CONFIG", metavar="FILE", help="The config.")] = CONFIG,
) -> None:
    """Decide whether the workflow's event may start a run, and acknowledge it if so."""
    from eval_assets.github import authorise as job
    from eval_assets.github.client import GitHub, variable
    from eval_assets.github.handover import Shared

    github = GitHub.from_environment()
    event = json.loads(Path(variable("GITHUB_EVENT_PATH")).read_bytes())
    run_url = f"{variable('GITHUB_SERVER_URL')}/{github.repository}/actions/runs/{variable('GITHUB_RUN_ID')}"
    allow_forks = os.environ.get("EVALS_ALLOW_FORKS", "").strip().lower() == "true"
    with _api_errors():
        try:
            request = job.authorise(github, event, run_url=run_url, allow_forks=allow_forks, project=name_in(config))
        except job.Declined as why:
            print(f"Not run: {why}")
            return
        # The outputs come before the pending status, since the report job that clears it runs only if they exist.
        outputs = {name: getattr(request, name) for name in ("context", "base", "start", "head")}
        outputs["request"] = request.model_dump_json()
        _append("GITHUB_OUTPUT", "\n".join(f"{name}={value}" for name, value in outputs.items()))
        job.acknowledge(github, event, request)
    found = Shared()
    if os.environ.get("EVALS_DATABASE_URL"):  # without it, eval.sh has not installed what a store needs
        from eval_assets.github.shared_store import read_shared

        found = read_shared(store_of(config), request.tier)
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
    from eval_assets.github.handover import RESULT_FILE, Request, Result, Shared

    request = Request.model_validate_json(variable("EVALS_REQUEST"))
    sides = job.Checkouts(checkouts.resolve(), folder, config)
    job.evaluate(request, sides, Shared.model_validate_json(shared.read_bytes()), out)
    judged = Result.model_validate_json((out / RESULT_FILE).read_bytes()).judged
    if judged and judged.card:
        print(f"The run's verdict is {judged.card.verdict.upper()}. The pull request's comment has the details.")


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


@commands.command()
def renew(
    since: Annotated[str, typer.Option(metavar="COMMIT", help="The default branch as it was before the push.")],
    config: Config = CONFIG,
    tier: TierName = "prime",
) -> None:
    """Run the default branch to renew its baseline, or to record the first. A changed file becomes a step output."""
    from eval_assets.cli.launching import launch_and_print
    from eval_assets.config import RunOptions, load_project
    from eval_assets.defs import launcher
    from eval_assets.github.changes import content_of
    from eval_assets.regression import BaselineAction
    from eval_assets.steps.approval import relevant_digest
    from eval_assets.steps.launch import Launch
    from eval_assets.support.git import git

    project = load_project(config)
    baseline = Launch(project, tier).baseline
    if not (baseline.file or os.environ.get("EVALS_DATABASE_URL")):
        print(
            f"::warning::Not run: a runner keeps no baseline. Give {tier} a `baseline` file, or set EVALS_DATABASE_URL."
        )
        return
    before, now = (relevant_digest(project, project.root, each, without=baseline.file) for each in (since, "HEAD"))
    if (current := baseline.current()) and now and now == before:
        print("Not run: no file that can change the results was pushed.")
        return
    options = RunOptions(baseline_action=None if current else BaselineAction("record"), fresh=True)
    path = (project.root / baseline.file).resolve() if baseline.file else None
    content = content_of(path)
    card = launch_and_print(config, None, lambda id_: launcher.evaluate(project, id_, options, tier=tier))
    if path and content_of(path) != content:
        _append("GITHUB_OUTPUT", f"file={os.path.relpath(path, git(project.root, 'rev-parse', '--show-toplevel'))}")
    kept = baseline.current()
    raise typer.Exit(0 if kept and kept.eval_run_id == card.eval_run_id else EXIT_CODES[card.verdict])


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
