"""Notes which files this process opens for reading or names in a command, through an audit hook."""

import os
import shlex
import sys
import sysconfig
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from eval_assets.support.source_files import files_in_command

_EVENTS = frozenset(("open", "sqlite3.connect", "subprocess.Popen", "os.system", "os.listdir", "os.scandir"))
_TABLES = (".csv", ".tsv", ".json", ".jsonl")
_NOT_NOTED = tuple(
    f"{folder}{os.sep}" for folder in (*map(sysconfig.get_path, ("stdlib", "purelib")), Path(__file__).parents[1])
)


@dataclass(eq=False)
class OpenedFiles:
    """The files that any thread has opened in the blocks of `noting`, apart from Python's own and ours."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    """The folders whose files were listed."""
    periods: list[tuple[float, float]] = field(default_factory=list)
    """When each block began and ended."""

    @contextmanager
    def noting(self) -> Iterator[None]:
        _add_hook()
        began = time.time()
        _watches.append(self)
        try:
            yield
        finally:
            _watches.remove(self)
            self.periods.append((began, time.time()))


_watches: list[OpenedFiles] = []
"""The record of each open block."""


def only_read(records: Collection[OpenedFiles]) -> set[Path]:
    """The files that were read, without those that this process or another wrote during any of the blocks."""
    read = {file for each in records for file in each.read}
    read |= _read_by_native_code({folder for each in records for folder in each.listed}, read)
    read = read.difference(*(each.written for each in records))
    periods = [period for each in records for period in each.periods]
    times = ((path, modified_at(path)) for path in map(Path, read))
    return {path for path, at in times if at is not None and not any(began <= at <= ended for began, ended in periods)}


def _read_by_native_code(listed: set[str], read: set[str]) -> set[str]:
    """The tables of each folder that was listed although Python opened nothing there, as when PyArrow reads them."""
    tables = set[str]()
    for folder in {*map(Path, listed)} - {Path(file).parent for file in read}:
        with suppress(OSError):
            files = list(folder.iterdir())
            if not any(file.suffix == ".py" for file in files):  # An import lists the folders of modules.
                tables.update(str(file) for file in files if file.suffix in _TABLES)
    return tables


def modified_at(path: Path) -> float | None:
    """None unless it is a file."""
    try:
        return path.stat().st_mtime if path.is_file() else None
    except OSError:
        return None


@cache
def _add_hook() -> None:
    """Python cannot remove a hook, so this one returns at once while nothing is being noted."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _watches and event in _EVENTS:
            # An error in a hook would be raised in the code that is watched. A file descriptor gives a TypeError.
            with suppress(OSError, TypeError, ValueError):
                _note(event, arguments)

    sys.addaudithook(hook)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("os.listdir", "os.scandir"):
        if not (folder := str(Path(os.fsdecode(arguments[0] or ".")).absolute())).startswith(_NOT_NOTED):
            for record in _watches.copy():
                record.listed.add(folder)
        return
    writes = False
    if event == "open":
        name, _, flags = arguments
        file = os.path.abspath(os.fsdecode(name))  # noqa: PTH100 (a Path for each open would triple the time)
        files = [source_from_cache(file) if file.endswith(".pyc") else file]
        writes = bool(flags & (os.O_WRONLY | os.O_TRUNC))
    elif event == "sqlite3.connect":
        files = [str(Path(os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]).absolute())]
    else:
        command, cwd = (["sh", "-c", *arguments], None) if event == "os.system" else arguments[1:3]
        words = [os.fsdecode(word) for word in command]
        if words[1:2] == ["-c"] and words[0].endswith("sh"):
            words = shlex.split(" ".join(words[2:3]))
        files = [*map(str, files_in_command(words, Path(os.fsdecode(cwd or ".")).absolute()))]
    files = [file for file in files if not file.startswith(_NOT_NOTED)]
    for record in _watches.copy():
        (record.written if writes else record.read).update(files)
