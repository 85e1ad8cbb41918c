"""`promote`: grows a tier's dataset from what production met."""

import os
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, complain, console, store_of
from eval_assets.cli.online import TraceFormat
from eval_assets.errors import BadInput, suggest

if TYPE_CHECKING:
    from eval_assets.config import Project
    from eval_assets.model import Json
    from eval_assets.production.promote import Promoter, ProposedCase
    from eval_assets.store import Store

app = typer.Typer()


@app.command()
def promote(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CASE... | PATH...]",
            help="Ids of nightly cases. With --trace or --pattern, files of traces to read in place of production.",
        ),
    ] = None,
    to: Annotated[str, typer.Option(metavar="TIER", help="The tier whose dataset gets the cases.")] = "prime",
    trace: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Take the production trace with this id. May be repeated.")
    ] = None,
    pattern: Annotated[
        str | None, typer.Option(metavar="ID", help="Take the traces of a failure pattern that `mine` listed.")
    ] = None,
    expected: Annotated[str | None, typer.Option(metavar="LABEL", help="The right answer, as text or JSON.")] = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Take the cases from this run.")] = None,
    date: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The night to take cases from, or the last day to search."
        ),
    ] = None,
    days: Annotated[
        int, typer.Option(metavar="N", min=1, max=3660, help="How many days to search for a pattern's traces.")
    ] = 30,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Take at most this many traces of a pattern.")] = 20,
    format: TraceFormat = "auto",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the cases, and write nothing.")] = False,
    config: Config = CONFIG,
) -> None:
    """Copy cases from production into a tier's dataset, so that every later run tests them."""
    from eval_assets.config import load_project
    from eval_assets.online.mine import pattern_ids
    from eval_assets.tables.cells import parse_cell

    if (trace and pattern) or not (names or trace or pattern):
        raise BadInput("name what to promote: nightly case ids, or --trace ID, or --pattern ID.")
    paths = [Path(name) for name in names or ()] if trace or pattern else []
    if (run and (trace or pattern or date)) or (date and (trace or paths)):
        raise BadInput("case ids take --run or --date, and a pattern in production takes --date. Leave the rest out.")
    try:
        label = parse_cell(expected, strict=True) if expected and expected.strip() else None
    except ValueError as error:
        raise BadInput(f"--expected {error}. Check its quotes and commas.") from None
    project = load_project(config)
    promoter = _promoter(project, store_of(config), to, label, paths, format)
    rest = ""
    if pattern:
        last = date.date() if date else project.last_full_day() + timedelta(days=1)
        chosen, total = promoter.pattern(pattern.strip().lower(), pattern_ids, last, days, limit)
        rest = f" The pattern has {total:,} traces; --limit takes more." if total > len(chosen) else ""
    elif trace:
        chosen = promoter.reported(trace)
    else:
        chosen = promoter.nightly(names or (), run, date.date() if date else None)
    if any(each.case.replaced for each in chosen) and any(tier.spec.real_values for tier in project.tiers.values()):
        rest += " A dataset file has no `real_values`, so the target will be sent these pseudonyms."
    _add(promoter, chosen, all_or_none=not pattern, dry_run=dry_run, rest=rest)


def _promoter(
    project: "Project", store: "Store", to: str, expected: "Json", paths: list[Path], format: str
) -> "Promoter":
    from eval_assets.cases.writing import check_appendable
    from eval_assets.judge import label_store
    from eval_assets.production.promote import Destination, Promoter
    from eval_assets.steps.dataset import traffic_of

    tier = project.tier(to)
    if tier.dataset is None:
        with_files = [name for name, each in project.tiers.items() if each.dataset]
        raise BadInput(f"--to: {to} has no dataset file. {suggest(to, with_files)}")
    check_appendable(tier.dataset, tier.columns, tier.file_options)
    destination = Destination(
        name=tier.name,
        dataset=tier.dataset,
        columns=tier.columns,
        rules=tier.rules,
        graders=tier.graders,
        target=None if isinstance(tier.target_or_problem, str) else tier.target,
        approves=tier.spec.approval,
    )
    return Promoter(
        tier=destination,
        store=store,
        traffic=lambda: traffic_of(project, store),
        labels=label_store.expected_by_source(store),
        expected=expected,
        paths=paths,
        format=format,
    )


def _add(promoter: "Promoter", chosen: "list[ProposedCase]", *, all_or_none: bool, dry_run: bool, rest: str) -> None:
    from eval_assets.support.terminal import line, passage, styled
    from eval_assets.support.wording import clipped, count, one_line, shown, some

    problems: dict[str, list[str]] = {}
    for each in chosen:
        if each.problem:
            problems.setdefault(each.problem, []).append(each.case.id)
    refused = "\n".join(f"{some(ids)}: {problem}" for problem, ids in problems.items())
    cases = [each.case for each in chosen if not each.problem]
    if refused and (all_or_none or not cases):
        raise BadInput(f"{refused}\nNothing was added.")
    added = 0 if dry_run else promoter.add(cases)

    screen, file = console(), os.path.relpath(promoter.tier.dataset)
    for case in cases:
        line(screen, styled(f"{case.id}  ", bold=True), styled(f"{case.source}; {case.reason}", "muted"))
        passage(screen, "input", clipped(one_line(shown(case.input)), 200), width=13)
        passage(
            screen, "expected", "no label" if case.expected is None else clipped(shown(case.expected), 500), width=13
        )
        passage(screen, "graded in", ", ".join(promoter.skills(case)), width=13)
    if refused:
        complain(f"Left out: {refused}")
    if dry_run:
        line(screen, f"Would add up to {count(len(cases), 'case')} to {file}.{rest}")
        return
    kept = f" {len(cases) - added:,} of these it had already; to change a label, edit it." if added < len(cases) else ""
    care = " Read them before you commit: redaction does not find all personal data." if added else ""
    line(screen, f"Added {count(added, 'case')} to {file}.{kept}{rest}{care}")
