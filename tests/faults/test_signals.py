"""A run is stopped at seeded points of each of its phases, and resumed each time."""

import os
import random
import sqlite3
from contextlib import closing
from functools import partial
from signal import SIGINT, SIGKILL, SIGTERM

import pytest
from faults.launching import signal_at_file, signal_at_statement

from eval_assets.config import load_project
from eval_assets.defs.instance import open_instance

SEED = int(os.environ.get("FAULT_SEED", 1))
STORE_TABLES, DAGSTER_INDEXES = 13, 25


def stopped(launched, number):
    launched.expect(-SIGKILL if number == SIGKILL else 3)
    assert number == SIGKILL or "interrupted" in launched.text, launched.text


def stop_at_call(scene, number, model, count):
    """The signal comes from outside, while the server holds that call."""
    due = scene.calls(model) + count

    def trouble(request):
        if request.body["model"] == model and scene.calls(model) == due:
            os.kill(launched.process.pid, number)

    scene.trouble = trouble
    launched = scene.launch()
    stopped(launched, number)
    scene.server.drain()
    scene.trouble = lambda request: None


@pytest.mark.slow
@pytest.mark.parametrize("number", [SIGKILL, SIGINT, SIGTERM])
def test_stopped_in_each_phase(scene, number):
    draw = random.Random(SEED * 100 + number).randint
    stopped(scene.launch(fault=partial(signal_at_statement, number, "CREATE TABLE", draw(1, STORE_TABLES))), number)
    stopped(scene.launch(fault=partial(signal_at_statement, number, "INSERT", draw(1, 25))), number)
    stop_at_call(scene, number, "test-model", draw(10, 45))
    made, kept = scene.calls(), scene.settled()
    assert 0 < kept < scene.planned
    assert made - kept <= scene.at_once
    stop_at_call(scene, number, "judge", draw(5, 15))
    assert scene.calls() == made + scene.planned - kept
    reports = scene.project.root / ".evals/runs"
    stopped(scene.launch(fault=partial(signal_at_file, number, reports, draw(1, 10))), number)
    assert not (reports / "j/scorecard.json").exists()
    judged = scene.calls("judge")

    scene.launch().expect(0)
    scene.counted_once()
    assert (scene.calls(), scene.calls("judge")) == (made + scene.planned - kept, judged)
    with open_instance(load_project(scene.project.config)) as instance:
        assert [run.status for run in instance.get_runs() if not run.is_finished] == []


def schemas(home):
    """The tables, indexes and version of each of the instance's databases."""
    found = {}
    for name in ("history/runs.db", "history/runs/index.db", "schedules/schedules.db"):
        with closing(sqlite3.connect(home / name)) as connection:
            found[name] = set(connection.execute("SELECT name FROM sqlite_master UNION SELECT * FROM alembic_version"))
    return found


@pytest.mark.slow
def test_killed_while_dagster_makes_its_tables(scene, tmp_path, monkeypatch):
    for index in sorted(random.Random(SEED).sample(range(1, DAGSTER_INDEXES), 3), reverse=True):
        stopped(scene.launch(fault=partial(signal_at_statement, SIGKILL, " INDEX ", index + 1)), SIGKILL)
    scene.launch().expect(0)
    scene.counted_once()
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "undisturbed"))
    with open_instance(load_project(scene.project.config)):
        assert schemas(scene.project.root / ".evals/dagster") == schemas(tmp_path / "undisturbed")
