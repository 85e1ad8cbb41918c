"""Evaluates a release candidate from a clean worktree of its tag, whatever state the checkout is in."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from eval_assets.errors import PROBLEM_FILE, BadInput
from eval_assets.support.git import commit_of, git, worktree
from eval_assets.support.home import LASTING_CONFIG, home_of
from eval_assets.tables.database import parse_url


def evaluate_candidate(config: Path, reference: str, arguments: Sequence[str], problem_file: Path | None = None) -> int:
    """Run `eval-assets run` on that commit's own code, config and cases, into this project's store; give its exit code.

    It takes a new process, so that nothing is imported from the checkout. If it gives no verdict, it leaves the reason
    in `problem_file`.
    """
    root = config.absolute().parent
    commit, inside = commit_of(root, reference), git(root, "rev-parse", "--show-prefix")
    if not commit or inside is None:
        raise BadInput(f"git knows no commit '{reference}' in {root}. Fetch it, or check the name.")
    with (
        tempfile.TemporaryDirectory(prefix="eval-assets-") as folder,
        worktree(root, commit, Path(folder, "tree")) as tree,
    ):
        # An editable install of the team's package points at the checkout, so the worktree must come first.
        top = Path(git(root, "rev-parse", "--show-toplevel") or root)
        ours = [path.relative_to(top) for each in sys.path if (path := Path(each).resolve()).is_relative_to(top)]
        folders = [*(Path(base, sub) for base in (inside, "") for sub in ("", "src")), *ours]
        paths = [str(tree / each) for each in folders if (tree / each).is_dir()]
        variables = {
            "EVALS_HOME": str(home_of(config)),
            LASTING_CONFIG: str(config),
            PROBLEM_FILE: str(problem_file or ""),
            "PWD": str(tree / inside),  # or code that reads it would open the checkout's files
            "PYTHONPATH": os.pathsep.join([*paths, *filter(None, [os.environ.get("PYTHONPATH")])]),
        }
        command = [sys.executable, "-m", "eval_assets", "run", "--config", str(tree / inside / config.name), *arguments]
        code = subprocess.run(command, env=os.environ | _absolute_state() | variables, cwd=tree / inside).returncode
    return code if 0 <= code <= 3 else 3


def _absolute_state() -> dict[str, str]:
    """A relative path would put the results into the worktree, which is removed."""
    state = {}
    if home := os.environ.get("DAGSTER_HOME"):
        state["DAGSTER_HOME"] = str(Path(home).expanduser().absolute())
    if url := os.environ.get("EVALS_DATABASE_URL"):
        state["EVALS_DATABASE_URL"] = parse_url(url, Path.cwd()).render_as_string(hide_password=False)
    return state
