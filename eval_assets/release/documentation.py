"""Tells the files that only people read from those that the system under test may read."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path

from eval_assets.model import Json
from eval_assets.support.named_files import matcher, paths_in
from eval_assets.support.source_files import files_under, project_modules
from eval_assets.targets import Target

_DOCUMENT = re.compile(r"\.(md|mdx|markdown|rst|adoc)$|(^|/)docs?/.*\.(txt|html|pdf|png|jpe?g|gif|svg)$", re.IGNORECASE)
_PROMPT = re.compile(r"(^|[/_.-])(prompts?|instructions?|templates?)[/_.-]|(^|/)(system|skill)\.\w+$", re.IGNORECASE)
_DATA_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".csv", ".tsv", ".txt", ".md")
_HOLDS_KEYS = re.compile(r"secret|credential|token|password|account|(?<![a-z])(?:api)?keys?(?![a-z])", re.IGNORECASE)
_PROMPT_SUFFIXES = (".txt", ".md", ".j2", ".jinja", ".jinja2", ".prompt", ".prompty", ".tmpl", ".yaml", ".yml")


def documentation_test(target: Target, relevant_files: Iterable[str]) -> Callable[[str], bool]:
    """A test for a document that is not named like a prompt, and that neither the target nor `relevant_files` names.

    It can take a file that the system does read for documentation. That only pools more attempts, but it is no ground
    for skipping a run.
    """
    paths = [*_texts(target.model_dump(mode="json")), *(each for each in relevant_files if not each.startswith("!"))]
    is_named = matcher([*paths, *_paths_in_code(target)])
    return lambda file: bool(_DOCUMENT.search(file)) and not (_PROMPT.search(file) or is_named(file))


def deciding_files(target: Target) -> list[Path]:
    """The files that decide a target's answers: those in its options, and the prompts that its code names."""
    files = target.environment.server_files() if target.environment else []
    if not (python := target.python):
        return files + (target.chat.named_files() if target.chat else [])
    # A folder in `files` may also hold what an editor or a file browser leaves there.
    files += [path for path in python.named_files() if not (path.name.startswith(".") or path.name.endswith("~"))]
    named = _files_named(python.root, _paths_in_code(target))
    return files + [path for file, path in named if path.suffix in _PROMPT_SUFFIXES and _PROMPT.search(file)]


def data_files_in_code(target: Target, unchanged_since: datetime) -> list[Path]:
    """The data files whose names stand in a Python target's code, such as `routes.local.json`.

    A file that has changed since the run began is taken for the target's output. Keys are rightly kept out of git.
    """
    if not (python := target.python):
        return []
    names = [path for path in _paths_in_code(target) if "*" not in path and path.endswith(_DATA_SUFFIXES)]
    data = [
        path for _, path in _files_named(python.root, names) if path.is_file() and not _HOLDS_KEYS.search(path.name)
    ]
    return [path for path in data if path.stat().st_mtime < unchanged_since.timestamp()]


def _files_named(root: Path, names: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Each file under `root` that one of the names fits, as its path from `root` and its whole path."""
    is_named = matcher(names)
    for path in files_under(root):
        if is_named(file := path.relative_to(root).as_posix()):
            yield file, path


def _paths_in_code(target: Target) -> list[str]:
    if not (python := target.python):
        return []
    modules = project_modules(python.function.partition(":")[0], python.root)
    return [path for module in modules.values() for path in paths_in(module)]


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
