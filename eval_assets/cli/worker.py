"""`worker`: takes shards of the runs that ask for workers."""

import typer

from eval_assets.cli.common import CONFIG, Config

app = typer.Typer()


@app.command()
def worker(config: Config = CONFIG) -> None:
    """Run and grade trials for `run --workers`, through the Postgres at EVALS_DATABASE_URL."""
    from eval_assets.config import load_project
    from eval_assets.defs.workers.coordinator import check_setup

    project = load_project(config)
    store = project.store
    check_setup(store)

    from eval_assets.defs.workers.worker import serve

    serve(project, store)
