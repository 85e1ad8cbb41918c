"""`monitor`, `shadow`, `ab` and `mine`."""

import json
import secrets
import shlex
import sys
from collections import Counter
from contextlib import redirect_stdout
from datetime import date as Date
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from eval_assets.cli.common import CONFIG, Config, Day, console, store_of
from eval_assets.errors import EXIT_CODES, BadInput

if TYPE_CHECKING:
    from eval_assets.online.daily_reports import DailyReport
    from eval_assets.steps.analysis import AnalysisName

app = typer.Typer()

AsJson = Annotated[bool, typer.Option("--json", help="Print the whole report as JSON.")]
Stored = Annotated[
    bool, typer.Option("--stored", help="Run nothing: print the stored report, by default the newest day's.")
]
Unattended = Annotated[bool, typer.Option("--unattended", help="Run as a schedule does, with a cap on calls.")]
TraceFormat = Annotated[
    str, typer.Option("--format", metavar="NAME", help="auto, otel, langfuse, claude_code, codex or messages.")
]


@app.command()
def monitor(
    config: Config = CONFIG,
    date: Day = None,
    as_json: AsJson = False,
    stored: Stored = False,
    unattended: Unattended = False,
) -> None:
    """Check a day of production traffic against your limits, and against the days before it."""
    day, report = _report("monitor", config, date, stored, unattended)
    _conclude(report, f"monitor of {day}", day, as_json)


@app.command()
def shadow(
    config: Config = CONFIG,
    date: Day = None,
    as_json: AsJson = False,
    stored: Stored = False,
    review: Annotated[bool, typer.Option("--review", help="Print every row to review, and no figures.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Print every row, side by side.")] = False,
    unattended: Unattended = False,
) -> None:
    """Compare a candidate's answers with production's, and say whether it is ready to replace it."""
    from eval_assets.cli.online_screen import print_rows, to_review
    from eval_assets.online.report_tables import command
    from eval_assets.online.shadow import ShadowReport

    day, report = _report("shadow", config, date, stored, unattended)
    assert isinstance(report, ShadowReport)
    rows = to_review(report)
    if review and not as_json:
        print_rows(f"To review: {len(rows):,} of the {len(report.rows):,} rows of {day}", rows, console())
        raise typer.Exit(EXIT_CODES[report.verdict])
    hint = f"See them all: {command(report, day)} --review{_named(config)}" if rows and not everything else ""
    _conclude(report, f"shadow of {day}", day, as_json, everything, hint)


@app.command()
def ab(config: Config = CONFIG, date: Day = None, as_json: AsJson = False, stored: Stored = False) -> None:
    """Analyse an A/B test on production traffic, up to the day that --date gives."""
    day, report = _report("experiment", config, date, stored)
    _conclude(report, f"A/B test up to {day}", day, as_json)


@app.command()
def mine(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Traces or agent logs; by default production's.")
    ] = None,
    config: Config = CONFIG,
    date: Day = None,
    as_json: AsJson = False,
    format: TraceFormat = "auto",
    stored: Stored = False,
    everything: Annotated[bool, typer.Option("--all", help="Print every pattern.")] = False,
) -> None:
    """Count how an agent's traces ended, and group its recurring tool errors. With PATH, it needs no config."""
    from eval_assets.online.mine import MiningReport

    if paths:
        if date or stored:
            raise BadInput("--date and --stored are for production's traffic, and a PATH is mined whole. Drop one.")
        named = getattr(context.get_parameter_source("config"), "name", "") == "COMMANDLINE"
        day, report = None, _mine_files(paths, format, config if named else None)
        subject, where = ", ".join(map(str, paths[:3])) + ", ..." * (len(paths) > 3), shlex.join(map(str, paths))
    else:
        if format != "auto":
            raise BadInput("--format describes a PATH. Name one, or set `production.format`.")
        day, report = _report("failure_patterns", config, date, stored)
        subject, where = str(day), f"--date {day}{_named(config)}"
    assert isinstance(report, MiningReport)
    where = where if len(where) < 200 else "PATH..."
    hint = (
        f"Make cases of one: eval-assets promote --pattern {report.patterns[0].id} {where}" if report.patterns else ""
    )
    _conclude(report, f"Failure patterns of {subject}", day, as_json, everything, hint)


def _mine_files(paths: list[Path], format: str, config: Path | None) -> "DailyReport":
    from eval_assets.config import load_project
    from eval_assets.online import mine as mining
    from eval_assets.privacy.redaction import Redactor
    from eval_assets.production.importers import import_traces

    skipped: Counter[str] = Counter()
    spec = load_project(config).file.failure_patterns if config else None
    # With no store to keep a key in, the pseudonyms differ from one run to the next.
    return mining.mine(import_traces(paths, format, skipped), Redactor(secrets.token_bytes(32)), spec, skipped)


def _report(
    kind: "AnalysisName", config: Path, date: datetime | None, stored: bool, unattended: bool = False
) -> tuple[Date, "DailyReport"]:
    from eval_assets.online import daily_reports
    from eval_assets.steps.analysis import REPORTS

    day, version = date.date() if date else None, None
    if not stored:
        day, version = _run(kind, config, day, unattended)
    store = store_of(config)
    days = daily_reports.days(store, kind)
    day = day or max(days, default=None)
    if day and (report := daily_reports.load(store, kind, day, REPORTS[kind], version)):
        return day, report
    if not stored:
        raise BadInput(f"`{kind}` or its code changed while it ran. Run the command again.")
    newest = f" The newest is of {days[-1]}." if days else ""
    raise BadInput(f"there is no stored {kind} report{f' of {day}' if day else ''}.{newest} Run it without --stored.")


def _run(kind: "AnalysisName", config: Path, day: Date | None, unattended: bool) -> tuple[Date, str]:
    """Run the day's job, and give the day and the version that its report is stored under."""
    from eval_assets.config import RunOptions, load_project
    from eval_assets.steps.analysis import stored_under

    instead = ", or name a PATH of traces" if kind == "failure_patterns" else ""
    if instead and not config.exists():
        raise BadInput(f"there is no {config} here. Name one with --config{instead}.")
    project = load_project(config)
    if not project.has(kind):
        raise BadInput(f"{project.path.name} has no `{kind}:` section. Add `{kind}: {{}}` for the defaults{instead}.")
    version = stored_under(project, kind)

    from eval_assets.defs.execute import execute
    from eval_assets.defs.launcher import check_day, new_run_id
    from eval_assets.defs.online import job_name

    day, run_id = check_day(project, day), new_run_id()
    # What a candidate or a grader prints must not end up inside the JSON.
    with store_of(config).hold(run_id), redirect_stdout(sys.stderr):
        execute(project, job_name(kind), RunOptions(job_id=run_id, unattended=unattended), day=day)
    return day, version


def _named(config: Path) -> str:
    return "" if config == CONFIG else f" --config {shlex.quote(str(config))}"


def _conclude(
    report: "DailyReport", subject: str, day: Date | None, as_json: bool, everything: bool = False, hint: str = ""
) -> NoReturn:
    if as_json:
        print(json.dumps(({"date": str(day)} if day else {}) | report.model_dump(mode="json"), indent=2))
    else:
        from eval_assets.cli.online_screen import print_daily
        from eval_assets.support.terminal import line

        screen = console()
        print_daily(report, subject, screen, everything=everything)
        if hint:
            screen.line()
            line(screen, hint)
    raise typer.Exit(EXIT_CODES[report.verdict])
