"""Finds an installed copy of one of the repository's own packages that differs from the commit."""

import filecmp
import re
from collections.abc import Iterable
from pathlib import Path

from eval_assets.support.git import git

_INSTALLED = re.compile(r"/(?:site|dist)-packages/(.+\.py)\Z")
_PROJECT_FILES = (":(glob)**/pyproject.toml", ":(glob)**/setup.py")


def stale_copy(root: Path, imported: Iterable[str]) -> tuple[str, str] | None:
    """An imported file that was installed from a project in the repository, and the file that it differs from."""
    if not (top := git(root, "rev-parse", "--show-toplevel")):
        return None
    projects = {Path(file).parent for file in _tracked(Path(top), *_PROJECT_FILES)}
    installed = {found[1]: file for file in imported if (found := _INSTALLED.search(file))}
    for file in _tracked(Path(top), ":(glob)**/*.py") if projects else ():
        for folder in Path(file).parents:
            if folder in projects or (folder.name == "src" and folder.parent in projects):
                copy = installed.get(Path(file).relative_to(folder).as_posix())
                if copy and not filecmp.cmp(copy, Path(top, file), shallow=False):
                    return copy, file
    return None


def _tracked(top: Path, *patterns: str) -> list[str]:
    """Without the files that a sparse checkout lacks."""
    files = (git(top, "ls-files", "-z", "--", *patterns) or "").split("\0")
    return [file for file in files if (top / file).is_file()]
