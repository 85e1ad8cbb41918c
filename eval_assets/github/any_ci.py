"""Judges the present checkout by a base branch's rules, as the bot does, in a CI system that is not GitHub's."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from eval_assets.config import load_project
from eval_assets.errors import BadInput
from eval_assets.github.evaluate import Checkouts, evaluate, scratch_variables
from eval_assets.github.handover import RESULT_FILE, Request, Result
from eval_assets.github.report import Conclusion, conclude
from eval_assets.github.shared_store import read_shared
from eval_assets.reports.files import write
from eval_assets.support.git import checkout, commit_of, git, worktree
from eval_assets.support.home import clear_verdict

_ACCEPT = "runs this job with `--accept NAME`"


def judge_change(config: Path, base: str, tier: str, out: Path, *, accepted_by: str | None, always: bool) -> Conclusion:
    """Leave report.md and the run's report files in `out`."""
    for folder in filter(Path.is_dir, (out, out / "own")):
        clear_verdict(folder)
    project = load_project(config)
    root, tree = project.root, checkout(project.root, project.home)
    top, tip = git(root, "rev-parse", "--show-toplevel"), commit_of(root, base)
    if not (top and tip and tree.commit):
        raise BadInput(f"git knows no commit '{base}' in {root}. Fetch the base branch first, or check its name.")
    if not (start := git(root, "merge-base", tip, tree.commit)):
        raise BadInput(f"git cannot tell where this commit left {base}. A shallow clone needs `git fetch --unshallow`.")
    request = Request(
        number=0,
        project=project.file.name,
        tier=project.tier(tier).name,
        head=tree.commit,
        base=tip,
        start=start,
        base_branch=base,
        into_default=True,
        accepted_by=accepted_by,
        # A commit that the base already has, as when a branch is given as its own base, differs from it in nothing.
        may_skip=not (always or tree.dirty or start == tree.commit),
        run_url="",
    )
    shared = read_shared(project.store, tier)
    os.environ.pop("EVALS_DATABASE_URL", None)  # the runs get a scratch store, so that they move no baseline
    with (
        TemporaryDirectory(prefix="eval-assets-") as temporary,
        worktree(root, tip, Path(temporary, "base")),
        worktree(root, start, Path(temporary, "start")),
    ):
        inside = Path(git(root, "rev-parse", "--show-prefix") or "")
        evaluate(
            request, Checkouts(Path(temporary), inside, Path(config.name), Path(top)), shared, out, _in_this_python
        )
    found = conclude(request, Result.model_validate_json((out / RESULT_FILE).read_bytes()), _ACCEPT, tree.why_dirty)
    (out / RESULT_FILE).unlink()
    write(out / "report.md", ["\n".join([found.heading(request), "", *found.details, ""])])
    return found


def _in_this_python(arguments: list[str], folder: Path, home: Path, hidden: bool) -> int:
    """The run's own report is left out, since the commands that it suggests need the scratch store."""
    return subprocess.run(
        [sys.executable, "-P", "-m", "eval_assets", *arguments],
        cwd=folder,
        env=os.environ | scratch_variables(home),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL if hidden else None,
    ).returncode
