"""`runs`, `show` and `compare`: they only read the store, and never import Dagster."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, Out, RunId, console, print_scorecard, store_of
from eval_assets.errors import EXIT_CODES, BadInput, suggest
from eval_assets.support.home import COMPARISON_FILE, home_of, report_folder

if TYPE_CHECKING:
    from eval_assets.model.scorecard import Scorecard

app = typer.Typer()


@app.command("runs")
def list_runs(
    config: Config = CONFIG,
    tier: Annotated[str | None, typer.Option(metavar="NAME", help="List only this tier's runs.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="List at most this many runs.")] = 30,
) -> None:
    """List the stored runs, newest first."""
    from eval_assets.store import runs

    rows = [("id", "verdict", "score", "tier", "started (UTC)", "commit", "dataset")]
    store = store_of(config)
    for each in runs.listed(store, tier=tier, limit=limit):
        run = each.run
        commit = (run.commit or "-")[:8] + ("+" if run.dirty else "")
        dataset = (run.partition or run.dataset) + (" (partial)" if run.selection else " (ad hoc)" * run.ad_hoc)
        score = _score(runs.scorecard(store, run.eval_run_id)) if each.verdict else "-"
        started = f"{run.started:%Y-%m-%d %H:%M}"
        rows.append((run.eval_run_id, each.verdict or "unfinished", score, run.tier, started, commit, dataset))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    print("\n".join(lines) if len(rows) > 1 else "No runs yet.")


def _score(card: "Scorecard") -> str:
    """The weighted score, which for one skill with no crashes is that skill's score."""
    from eval_assets.support.wording import number

    measure = card.weighted_score
    return "not measured" if measure.value is None else f"{number(measure.value)} n={measure.n:,}"


@app.command()
def show(
    run_id: RunId,
    config: Config = CONFIG,
    case: Annotated[
        str | None, typer.Option(metavar="ID", help="Show this case's source row, outputs and grades.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Show every gate and metric, and more cases.")] = False,
    out: Out = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print scorecard.json.")] = False,
) -> None:
    """Print a stored run's scorecard, or one of its cases."""
    from eval_assets.reports import print_case, write_reports
    from eval_assets.reports.listing import case_link
    from eval_assets.reports.stored import stored_report
    from eval_assets.store import datasets, report_folders, results, runs

    store = store_of(config)
    run = runs.get(store, run_id)
    if case is not None:
        found = results.load(store, run, [case])
        if case not in (each.id for each in found.cases):
            if (part := run.selection) and case in (each.id for each in datasets.load(store, part.whole_digest)):
                whole = f" Run {part.previous_run} had all the cases." if part.previous_run else ""
                raise BadInput(f"run {run.eval_run_id} is partial ({part.description}), and left out '{case}'.{whole}")
            known = (each.id for each in datasets.load(store, run.dataset_digest))
            raise BadInput(f"run {run.eval_run_id} has no case '{case}'. {suggest(case, known)}")
        report = stored_report(store, run.eval_run_id, [case]) if runs.has_scorecard(store, run.eval_run_id) else None
        chosen = next(each for each in found.cases if each.id == case)
        print_case(
            found, chosen, report.card if report else None, console(), report.changes.get(case) if report else None
        )
        if (page := report_folder(home_of(config), run.eval_run_id) / "report.html").exists():
            print(f"\nIn the report: {page.absolute().as_uri()}{case_link(case)}")
        return
    card = runs.scorecard(store, run.eval_run_id)
    if out:
        write_reports(stored_report(store, run.eval_run_id), out)
        report_folders.record(store, run.eval_run_id, out)
    if as_json:
        print(card.model_dump_json(indent=2))
    else:
        folder = out or report_folder(home_of(config), run.eval_run_id)
        print_scorecard(config, card, folder if folder.exists() else None, full=full)


@app.command()
def compare(
    before: Annotated[str, typer.Argument(metavar="A", help="The run to compare against.")],
    after: Annotated[str, typer.Argument(metavar="B", help="The run to judge.")],
    config: Config = CONFIG,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write compare.html here.")] = None,
) -> None:
    """Compare two stored runs on every metric, with no new calls. Exits with the regression gate's verdict."""
    from eval_assets.regression.verdict import regression
    from eval_assets.reports import print_comparison, write_comparison
    from eval_assets.reports.stored import compared_report
    from eval_assets.store import datasets, report_folders, runs

    store = store_of(config)
    old, new = runs.scorecard(store, before), runs.scorecard(store, after)
    cure = f"`eval-assets regrade {new.eval_run_id} --baseline {old.eval_run_id}` grades both runs in the same way."
    earlier = runs.outcomes(store, old.eval_run_id)
    if new.run.selection:  # the cases outside the part were not removed
        from eval_assets.steps.selection import baseline_for_part

        earlier = baseline_for_part(earlier, datasets.load(store, new.run.dataset_digest), ()) or earlier
    found = regression(runs.outcomes(store, new.eval_run_id), earlier, cure)
    report = compared_report(store, new.eval_run_id, earlier, found)
    page = (out or report_folder(home_of(config), new.eval_run_id)) / COMPARISON_FILE
    report_folders.record(store, new.eval_run_id, page)
    write_comparison(old, report, page)
    print_comparison(old, report, console(), page)
    raise typer.Exit(EXIT_CODES[found.verdict])
