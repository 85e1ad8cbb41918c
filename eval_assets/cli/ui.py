"""`ui`: Dagster's web UI and its daemon, on the instance that the command line writes to."""

import os
import socket
import sys
from typing import Annotated

import typer

from eval_assets.cli.common import CONFIG, Config

app = typer.Typer()


@app.command()
def ui(config: Config = CONFIG, port: Annotated[int, typer.Option(min=1, max=65535)] = 3000) -> None:
    """Open Dagster on loopback, with the runs, the lineage, the schedules and the sensors."""
    import asyncio

    from eval_assets.cli.ui_server import HOST, serve
    from eval_assets.config import load_project
    from eval_assets.defs.instance import dagster_home, open_instance

    project = load_project(config)
    store = project.store
    with open_instance(project):  # created under our lock, and not by the daemon and the web server at once
        pass
    environment = os.environ | {
        "DAGSTER_HOME": str(dagster_home(project)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "EVALS_CONFIG": str(project.path),
        "EVALS_HOME": str(project.home),
    }
    # The same location as in workspace.yaml, so that both ways in share the state of schedules and sensors.
    workspace = project.home / "workspace.yaml"
    workspace.write_text(
        "load_from:\n  - python_module: {module_name: eval_assets.definitions, location_name: evals}\n"
    )
    with socket.create_server((HOST, 0)) as probe:
        dagster_port = probe.getsockname()[1]
    print(f"Dagster is starting at http://{HOST}:{port}; Ctrl-C stops it.", flush=True)
    arguments = ["dev", "-w", str(workspace), "--host", HOST, "--port", str(dagster_port), "--log-level", "error"]
    quiet = "ignore:Function `dev_command` is superseded"  # by `dg dev`, which needs a further package and its layout
    command = [sys.executable, "-W", quiet, "-P", "-m", "dagster", *arguments]
    raise typer.Exit(asyncio.run(serve(store, port, dagster_port, command, environment)))
