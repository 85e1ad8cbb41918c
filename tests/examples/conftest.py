import os
import shutil
import subprocess
import sys

import pytest
from helpers.project import CHECKOUT


@pytest.fixture
def checkout(project, monkeypatch):
    """A copy of the examples and their config, which a test may edit, laid out as in the repository."""
    for folder in ("examples", "datasets"):
        shutil.copytree(
            CHECKOUT / folder, project.root / folder, ignore=shutil.ignore_patterns("__pycache__", ".evals")
        )
    shutil.copy(CHECKOUT / "evals.yaml", project.config)
    for name in ("ORDERS_AGENT", "INBOX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    forget_examples()
    yield project
    forget_examples()


def forget_examples():
    """Commands run in this process, where a module of one copy would otherwise stand in for another's."""
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__file__", None) or ""
        if f"{os.sep}examples{os.sep}" in path and "site-packages" not in path and not name.startswith("tests."):
            del sys.modules[name]


@pytest.fixture
def python(checkout):
    """Run one of the examples' programs to its end, and give what it printed."""
    return lambda *arguments: subprocess.check_output([sys.executable, *arguments], cwd=checkout.root, text=True)
