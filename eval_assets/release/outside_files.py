"""Finds the code and the files from outside the repository that a target uses in place of a commit's own."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path

from eval_assets.release.target_files import is_older, is_prompt, is_rightly_out_of_git
from eval_assets.support.git import git
from eval_assets.support.source_files import import_folders

_NAMED_BY_A_HASH = re.compile(r"[0-9a-f]{16,}\.(?:json|txt|pkl|pickle)$")


def why_outside(root: Path, files: Iterable[Path]) -> str | None:
    """A reason that names one of the files, if it is outside the repository and is no key, cache or model."""
    if not (top := git(root, "rev-parse", "--show-toplevel")):
        return None
    outside = {path for path in map(Path.resolve, files) if not path.is_relative_to(top)}
    if file := next((each for each in sorted(outside) if not is_rightly_out_of_git(each, root.resolve())), None):
        return f"{file} decides the target's answers, but is outside the repository. Commit a copy, and use that"
    return None


def files_that_belong_inside(
    opened: Collection[Path], named: Collection[Path], written_out: Collection[str], top: Path, started: datetime
) -> list[Path]:
    """The opened files that are part of the system wherever they lie. Any other may be data, like a service's.

    Those are prompts, files behind a link in the repository, stand-ins for a project's file that is `named` in the
    code, and data files whose names are `written_out` there and that no variable gives.
    """
    names, suffixes = {each.name for each in named}, {each.suffix for each in named}
    in_variables = {Path(os.path.normpath(Path(value).absolute())) for value in os.environ.values()}

    def belongs(file: Path) -> bool:
        stands_in = file.name in names or (
            file.suffix in suffixes if file in in_variables else file.name in written_out
        )
        return stands_in or file.is_relative_to(top) or is_prompt(f"{file.parent.name}/{file.name}")

    return [file for file in opened if belongs(file) and is_older(file, started)]


def why_answers_may_be_cached(opened: Iterable[Path], started: datetime) -> str | None:
    """A reason if the target read what looks like an entry of its own cache, which an earlier commit may have made."""
    for file in sorted(opened):
        is_in_a_cache = "cache" in str(file.parent).lower() or file.is_relative_to(tempfile.gettempdir())
        if is_in_a_cache and _NAMED_BY_A_HASH.search(file.name) and is_older(file, started):
            return f"the target read {file}, which may be an answer that other code has cached. Empty that cache"
    return None


def uninstalled_modules(imported: Iterable[Path]) -> list[Path]:
    """The modules that were found through PYTHONPATH or a change to `sys.path`, and that no package has installed."""
    folders = [folder for folder in import_folders() if not any(folder.glob("*.dist-info"))]
    return [file for file in imported if any(map(file.resolve().is_relative_to, folders))]
