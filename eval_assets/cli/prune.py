"""`prune`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, store_of

app = typer.Typer()


@app.command()
def prune(
    config: Config = CONFIG,
    older_than: Annotated[
        int, typer.Option(metavar="DAYS", min=0, max=36500, help="Remove only what is older than this.")
    ] = 90,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
) -> None:
    """Remove old runs, datasets and cached replies. Baselines, approvals and labels stay."""
    from eval_assets.config import load_project
    from eval_assets.steps.erasing import expire_old_text, give_up_batches
    from eval_assets.steps.launch import Launch
    from eval_assets.store import prune as pruning
    from eval_assets.store.batches import runs_with_batches

    project = load_project(config)
    needed: dict[str, str] = {}
    for baseline in (Launch(project, tier).baseline for tier in project.tiers):
        needed |= dict.fromkeys(baseline.open_nights(), "no night has passed since")
        needed |= {current.eval_run_id: "it is a baseline"} if (current := baseline.current()) else {}
    before = datetime.now(UTC) - timedelta(days=older_than)
    if not dry_run and runs_with_batches(project.store):
        give_up_batches(project, pruning.prune(project.store, project.home, before, needed, dry_run=True).runs)
    done = pruning.prune(store_of(config), project.home, before, needed, dry_run=dry_run)
    counts = {
        "runs": len(done.runs),
        "datasets": done.datasets,
        "frozen partitions": done.partitions,
        "cache entries": done.cache_entries,
    }
    if done.runs and not dry_run:
        from eval_assets.defs.execute import forget

        counts["Dagster runs"] = forget(project, set(done.runs))
    print(f"{'Would remove' if dry_run else 'Removed'}, from before {before:%Y-%m-%d %H:%M} UTC:")
    for what, count in counts.items():
        print(f"  {what}: {count:,}")
    if (expired := expire_old_text(project, dry_run=dry_run)).total():
        print(f"{'Would remove' if dry_run else 'Removed'} production's text past production.keep_days:")
        for what, count in expired.items():
            print(f"  {what}: {count:,}")
    for eval_run_id in done.runs if dry_run else ():
        print(f"Run {eval_run_id} would go.")
    for eval_run_id, reason in done.kept.items():
        print(f"Run {eval_run_id} stays: {reason}.")
