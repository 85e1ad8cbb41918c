"""Celery and the shards' Dagster instance, both on the store's Postgres. Importing this needs the `celery` extra."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import dagster as dg
from dagster_celery.make_app import make_app
from sqlalchemy import func, select

from eval_assets.defs.instance import NO_CAPTURE
from eval_assets.store import Store

_SETUP_LOCK = 0x6576616C73  # any number that all processes agree on


def _url(store: Store) -> str:
    return store.engine.url.render_as_string(hide_password=False)


def executor_settings(store: Store) -> dict[str, Any]:
    """Celery's settings. Each machine makes them in memory, so that the password is in no run config and no message."""
    options = {
        "broker_transport_options": {"pool_pre_ping": True},
        "broker_connection_max_retries": None,
        "task_default_queue": "dagster",
        "worker_prefetch_multiplier": 1,
        "worker_enable_remote_control": False,  # it needs broadcasts, which a SQL broker lacks
    }
    return {"broker": f"sqla+{_url(store)}", "backend": f"db+{_url(store)}", "config_source": options}


def celery_app(store: Store) -> Any:
    settings = executor_settings(store)
    app = make_app({"set_as_current": False})
    # The target's own application may set CELERY_BROKER_URL and CELERY_RESULT_BACKEND. Celery lets those override
    # `broker_url` and `result_backend`, but not the settings here.
    app.backend_cls = settings["backend"]
    app.conf.update(settings["config_source"], broker_read_url=settings["broker"], broker_write_url=settings["broker"])
    return app


@contextmanager
def without_celery_variables() -> Iterator[None]:
    """dagster-celery's executor makes an app of its own, which would obey the variables meant for the target's app."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("CELERY_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


@contextmanager
def shard_instance(store: Store) -> Iterator[dg.DagsterInstance]:
    """Where the shards' Dagster runs are kept. With deploy/dagster.yaml that is also what the UI shows."""
    os.environ["EVALS_DAGSTER_URL"] = _url(store)  # each task carries the settings below, and so only this name
    settings = {
        "storage": {"postgres": {"postgres_url": {"env": "EVALS_DAGSTER_URL"}}},
        "compute_logs": NO_CAPTURE,
        "telemetry": {"enabled": False},
    }
    with TemporaryDirectory() as folder:
        with store.engine.begin() as connection:  # workers that start together would race to create the tables
            connection.execute(select(func.pg_advisory_xact_lock(_SETUP_LOCK)))
            app = celery_app(store)
            with app.connection_for_write() as broker:
                app.amqp.queues["dagster"].bind(broker.default_channel).declare()
                broker.default_channel.session.close()  # or it stays in a transaction
            app.backend.get_state("setup")
            instance = dg.DagsterInstance.local_temp(folder, overrides=settings)
        with instance:
            yield instance
