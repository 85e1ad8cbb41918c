"""Digests of the project's code, by which a resume knows that it still evaluates the system that the run began with."""

import os
from pathlib import Path

from eval_assets.model import Run, digest
from eval_assets.steps.launch import Launch
from eval_assets.support.git import git
from eval_assets.support.source_files import file_digest, folder_digest, import_folders, prompts_digest

_UNCOMMITTED = "uncommitted changes"
_PROMPTS = "prompts and settings"


def code_digests(launch: Launch) -> dict[str, str]:
    """Call it once the target is imported, so that folders which it adds to `sys.path` are covered too."""
    root = launch.target_root
    names = [".", *(os.path.relpath(folder, root) for folder in import_folders() if folder != root)]
    return {name: _digest(launch, name) for name in [*names, _UNCOMMITTED, _PROMPTS]}


def changed_code(launch: Launch, run: Run, *, python_only: bool) -> bool:
    names = [name for name in run.code_digests if not (python_only and name in (_UNCOMMITTED, _PROMPTS))]
    return any(_digest(launch, name) != run.code_digests[name] for name in names)


def _digest(launch: Launch, name: str) -> str:
    root = launch.target_root
    if name not in (_UNCOMMITTED, _PROMPTS):
        return folder_digest(root / name)
    # The config has digests of its own, and its limits may change. So may a baseline file.
    project = launch.project
    baselines = [project.root / tier.spec.baseline for tier in project.tiers.values() if tier.spec.baseline]
    skipped = {path.resolve() for path in (project.path, *baselines)}
    if name == _PROMPTS:
        return prompts_digest(root, skipped)
    changed = git(root, "diff", "--name-only", "--no-relative", "-z", "HEAD")
    top = git(root, "rev-parse", "--show-toplevel") if changed else None
    files = {each: Path(top, each) for each in changed.split("\0") if each} if changed and top else {}
    return digest({each: path.is_file() and file_digest(path) for each, path in files.items() if path not in skipped})
