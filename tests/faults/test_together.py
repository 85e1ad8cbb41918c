"""Several launches share one store."""

import asyncio
import os
import threading
from signal import SIGKILL

import pytest
from helpers.project import CHECKOUT, wait_for

from eval_assets.config import load_project
from eval_assets.defs.instance import open_instance


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, project, monkeypatch):
    """Nothing has touched it yet. On Postgres, Dagster's storage is there too."""
    if request.param == "postgres":
        monkeypatch.setenv("EVALS_DATABASE_URL", request.getfixturevalue("postgres_url"))
        project.write("dagster.yaml", (CHECKOUT / "deploy/dagster.yaml").read_text())
    return request.param


@pytest.mark.slow
def test_eight_runs_at_once_as_the_first_ever(scene, database, tmp_path):
    """On Postgres each has a Dagster home of its own, as on eight machines."""
    scene.configure(cache=True)
    homes = [{"DAGSTER_HOME": str(tmp_path / f"home{n}")} if database == "postgres" else {} for n in range(8)]
    for launched in [scene.launch(f"r{n}", **home) for n, home in enumerate(homes)]:
        launched.expect(0)
    for n in range(8):
        scene.counted_once(f"r{n}")
    with open_instance(load_project(scene.project.config)) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True] * 8


@pytest.mark.slow
def test_of_two_launches_of_one_job_id_one_proceeds_and_its_death_blocks_no_resume(scene, database):
    go = threading.Event()

    async def held(request):
        while not go.is_set():
            await asyncio.sleep(0.02)
        return scene.answer(request)

    scene.trouble = lambda request: held(request) if request.number >= 20 else None
    both = [scene.launch(), scene.launch()]
    (refused,) = wait_for(lambda: [each for each in both if not each.process.is_alive()])
    assert "another process is working on run j" in refused.expect(2).text
    both.remove(refused)
    wait_for(lambda: scene.calls() == 20 + scene.at_once)
    os.kill(both[0].process.pid, SIGKILL)
    both[0].expect(-SIGKILL)
    go.set()
    scene.launch().expect(0)
    scene.counted_once()
    assert scene.calls() == scene.planned + scene.at_once
