"""What needs no server: how limits are shared out, and the refusals that come before any connection."""

import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eval_assets.config import RunOptions, load_project
from eval_assets.defs.workers import coordinator
from eval_assets.defs.workers.shard import split
from eval_assets.errors import BadInput
from eval_assets.model import Run, Trial
from eval_assets.steps.launch import Launch
from eval_assets.store import open_store, results, runs


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    workers=st.integers(1, 12),
    concurrency=st.integers(1, 40),
    max_calls=st.integers(1, 60),
    calls=st.integers(0, 40),
    cents=st.integers(0, 150),
)
def test_shares_add_up_to_what_is_left(project, workers, concurrency, max_calls, calls, cents):
    project.configure(limits={"concurrency": concurrency, "max_calls": max_calls, "max_usd": 1})
    launch = Launch(load_project(project.config), "prime", RunOptions())
    texts = dict.fromkeys(
        ("dataset", "dataset_digest", "target", "target_digest", "graders_digest", "config_digest"), ""
    )
    run = Run(
        eval_run_id=f"r{len(runs.listed(launch.store))}", tier="prime", started=datetime.now(UTC), trials=1, **texts
    )
    runs.create(launch.store, run, [], None)
    results.writer(launch.store, run.eval_run_id, Trial)([], calls, cents / 100)

    parts = split(launch, run, "trials", workers, "coordinator", None)

    count = min(workers, concurrency, 8)
    assert [(part.number, part.of) for part in parts] == [(number, count) for number in range(count)]
    assert min(part.limits.concurrency for part in parts) >= 1
    assert sum(part.limits.concurrency for part in parts) == concurrency
    assert all(part.calls <= max_calls and part.spent_usd <= 1 for part in parts)
    assert sum(max_calls - part.calls for part in parts) == max(max_calls - calls, 0)
    assert sum(1 - part.spent_usd for part in parts) == pytest.approx(max(1 - cents / 100, 0))


@pytest.mark.slow
@pytest.mark.parametrize("command", [("worker",), ("run", "--workers")])
def test_sqlite_is_refused_before_a_run_begins(project, command):
    refused = project.cli(*command)
    assert refused.code == 2 and "EVALS_DATABASE_URL" in refused.err
    assert project.calls() == runs.listed(open_store(project.root / ".evals")) == []


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dagster_celery", None)
    with pytest.raises(BadInput, match=r"eval-assets\[celery\]"):
        coordinator.check_setup(SimpleNamespace(is_sqlite=False))
