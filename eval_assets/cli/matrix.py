"""`matrix`: several targets over the same cases, side by side."""

import typer

from eval_assets.cli.common import CONFIG, Config, Dataset, Day, JobId, Out, TierName, console
from eval_assets.cli.launching import offer_resume, resumable
from eval_assets.errors import EXIT_CODES

app = typer.Typer()


@app.command()
def matrix(
    dataset: Dataset = None,
    config: Config = CONFIG,
    tier: TierName = "prime",
    date: Day = None,
    job_id: JobId = None,
    out: Out = None,
) -> None:
    """Run each target of the config's `matrix` on the same cases. Exits with 0 if any of them passes."""
    from eval_assets.config import RunOptions, load_project
    from eval_assets.defs import launcher
    from eval_assets.reports import print_matrix, write_matrix
    from eval_assets.reports.matrix import clear_matrix
    from eval_assets.reports.stored import stored_run
    from eval_assets.steps import resuming
    from eval_assets.steps.dataset import build_dataset
    from eval_assets.steps.launch import Launch
    from eval_assets.steps.preflight import preflight
    from eval_assets.steps.start import check_run_id, new_run
    from eval_assets.store import datasets, runs
    from eval_assets.support.home import report_folder

    if out:
        clear_matrix(out)
    project, job_id = load_project(config), job_id or launcher.new_run_id()
    check_run_id(job_id)
    folder = out.absolute() if out else report_folder(project.home, job_id)
    day = launcher.check_day(project, date and date.date()) if project.tier(tier).spec.from_production else None
    cases = str(project.find(dataset)) if dataset else None
    cells = {
        name: RunOptions(matrix_target=name, dataset=cases, out=str(folder / name))
        for name in project.section("matrix")
    }
    launches = [Launch(project, tier, options, day) for options in cells.values()]
    version = build_dataset(launches[0])
    for launch in launches:  # a mistake in the last cell must not come to light after the others have spent
        preflight(launch.tier, version, datasets.load(launch.store, version.digest))
    # A resumed matrix keeps the cells that had finished, provided that they would be the same runs today.
    finished = {}
    for name, launch in zip(cells, launches, strict=True):
        earlier = runs.find(launch.store, f"{job_id}-{name}")
        if earlier and not resuming.has_work_left(launch, earlier):
            finished[name] = launch, earlier
    if len(finished) == len(cells):
        raise resuming.already_finished(f"{job_id}-{next(iter(cells))}")
    for launch, earlier in finished.values():
        resuming.refuse_changes(launch, earlier, new_run(launch, earlier.eval_run_id, version, launch.checkout()))
    with resumable(job_id):
        cards = {
            name: runs.scorecard(launches[0].store, f"{job_id}-{name}")
            if name in finished
            else launcher.evaluate(project, f"{job_id}-{name}", options, tier=tier, day=day).card
            for name, options in cells.items()
        }
    write_matrix(cards, {name: stored_run(project.store, card.eval_run_id) for name, card in cards.items()}, folder)
    print_matrix(cards, console())
    print(f"Report, with the cases on which the targets differ: {folder / 'matrix.html'}")
    offer_resume(job_id, *cards.values())
    verdicts = {card.verdict for card in cards.values()}
    raise typer.Exit(next(EXIT_CODES[best] for best in ("pass", "inconclusive", "fail") if best in verdicts))
