import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["helpers.browser", "helpers.name_model", "helpers.postgres", "helpers.mysql", "helpers.project"]

gc.set_threshold(100_000, 20, 100)  # as the command does, which many tests run in this process

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that take seconds or need a service")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="needs --slow"))


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """No test may reach the developer's own store, Dagster instance or provider account."""
    kept = ("EVALS_PUBLIC_DATA", "EVALS_NAME_MODEL")
    for name in list(os.environ):
        if (
            name.startswith(("OPENAI_", "ANTHROPIC_", "GITHUB_", "DAGSTER_", "EVALS_", "CI_COMMIT_"))
            and name not in kept
        ):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("EVALS_PUBLIC_DATA"):
        pytest.skip("EVALS_PUBLIC_DATA does not name the folder of public data")
    return Path(os.environ["EVALS_PUBLIC_DATA"]).resolve()
