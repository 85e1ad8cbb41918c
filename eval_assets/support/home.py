"""Where a project keeps its state and its reports."""

import os
from pathlib import Path

from eval_assets.errors import BadInput

_VERDICT_FILES = ("scorecard.json", "junit.xml", "report.md", "report.html")
COMPARISON_FILE = "compare.html"
REPORT_FILES = (*_VERDICT_FILES, "trials.jsonl", "extra_trials.jsonl", "matrix.json", "matrix.html", COMPARISON_FILE)
LASTING_CONFIG = "EVALS_LASTING_CONFIG"
"""The variable that tells a run in a temporary worktree which config to name in the commands that it suggests."""

REPORT_PATH = "/eval-reports"
"""Where `eval-assets ui` serves each run's report, on the same address as Dagster."""


def home_of(config: Path) -> Path:
    """The folder of a project's SQLite store, Dagster instance and reports."""
    return Path(os.environ.get("EVALS_HOME") or config.absolute().parent / ".evals").absolute()


def report_folder(home: Path, eval_run_id: str) -> Path:
    return home / "runs" / eval_run_id


def clear_verdict(folder: Path | None) -> None:
    """If the coming run is refused, an older verdict must not be read as its own. A target may read the trials."""
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            for name in _VERDICT_FILES:
                (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"--out {folder}: {error.strerror}. Name a folder that can be written to.") from None


def config_text(config: Path) -> str:
    """For a quick look at a config that may be missing or broken."""
    return config.read_text(encoding="utf-8-sig", errors="replace") if config.is_file() else ""
