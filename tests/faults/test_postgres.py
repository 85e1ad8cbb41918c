"""Postgres, which holds the store and Dagster's storage, is restarted in the middle of a run."""

import asyncio
import shutil
import threading
import time

import pytest
from helpers.postgres import Postgres
from helpers.project import CHECKOUT, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def own_server(postgres):
    """The session's server must stay up for the other tests."""
    server = Postgres(postgres.binaries)
    server.start()
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture
def database(own_server, project, monkeypatch):
    monkeypatch.setenv("EVALS_DATABASE_URL", own_server.new_database())
    project.write("dagster.yaml", (CHECKOUT / "deploy/dagster.yaml").read_text())
    return own_server


class Gate:
    """From a call on, the server holds its answers until it is opened, and then gives them 0.3 s apart."""

    def __init__(self, scene, model, count):
        self.reached, self.opened, self.held = threading.Event(), threading.Event(), 0

        async def hold(request):
            self.held += 1
            place = self.held
            self.reached.set()
            while not self.opened.is_set():
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.3 * place)
            return scene.answer(request)

        def trouble(request):
            due = request.body["model"] == model and scene.calls(model) > count and not self.opened.is_set()
            return hold(request) if due else None

        scene.trouble = trouble


def test_a_restart_during_trials_and_another_during_grading_lose_nothing(scene, database):
    """The first outage is longer than the time-out, and no call in flight may be blamed for it."""
    scene.configure(cache=True, timeout=6)
    gate, launched = Gate(scene, "test-model", 20), scene.launch()
    for seconds in (7, 0.5):
        wait_for(gate.reached.is_set)
        database.stop()
        gate.opened.set()
        gate = Gate(scene, "judge", 10) if seconds > 1 else gate
        time.sleep(seconds)
        database.start()
    launched.expect(0)
    assert scene.counted_once()["latency"]["p99"] < 6
    assert scene.calls() == scene.planned


def test_the_run_is_still_held_after_a_restart(scene, database):
    first, launched = Gate(scene, "test-model", 10), scene.launch()
    wait_for(first.reached.is_set)
    database.stop()
    database.start()
    wait_for(lambda: scene.rows("SELECT pid FROM pg_locks WHERE locktype = 'advisory'"))
    try:
        assert "another process is working on run j" in scene.project.cli("--job-id", "j", "--max-time", 2).err
    finally:
        first.opened.set()
    launched.expect(0)
    scene.counted_once()
    assert scene.calls() == scene.planned


def short_patience():
    from eval_assets.store import connection

    connection._OUTAGE_SECONDS = 1


def test_a_server_that_stays_down_gives_no_verdict_and_the_run_resumes(scene, database):
    gate, launched = Gate(scene, "test-model", 20), scene.launch(fault=short_patience)
    wait_for(gate.reached.is_set)
    database.stop()
    gate.opened.set()
    try:
        assert "--job-id j" in launched.expect(3).text
    finally:
        database.start()
    scene.launch().expect(0)
    scene.counted_once()
    assert scene.calls() <= scene.planned + scene.at_once
