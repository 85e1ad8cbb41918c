"""Finds and hashes the source files of a user's project, without running them."""

import ast
import contextlib
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from eval_assets.model import digest

_STARTING_PATH = frozenset(sys.path)
_PROMPT_FILE = re.compile(
    r"(?<!report)\.(md|j2|jinja2?|prompty?|tmpl|ya?ml|toml)$|(prompt|system|instruction|template|config).*\.(txt|json)$",
    re.IGNORECASE,
)


def source_digest(reference: str, root: Path) -> str:
    """Changes when the function's module changes, or any module of the project that it imports. Runs no code."""
    modules = project_modules(reference.partition(":")[0], root)
    return digest([reference, {name: file_digest(path) for name, path in modules.items()}])


def statements_of(module: Path) -> list[ast.stmt]:
    try:
        return ast.parse(module.read_bytes()).body
    except (SyntaxError, ValueError):  # it is reported when the module is imported
        return []


def import_folders() -> list[Path]:
    """The folders that PYTHONPATH and the user's code have put on `sys.path`, apart from installed packages."""
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *(set(sys.path) - _STARTING_PATH)]
    folders = {Path(entry).resolve() for entry in entries if entry}
    return sorted(folder for folder in folders if folder.is_dir() and "site-packages" not in folder.parts)


def folder_digest(folder: Path) -> str:
    """A digest of every Python file that could be imported from the folder."""
    return _digest_of(folder, str.isidentifier, lambda path: path.suffix == ".py")


def prompts_digest(folder: Path, skipped: Collection[Path]) -> str:
    """A digest of the files that look like prompts or settings. What a target writes, such as a log, does not."""

    def is_prompt(path: Path) -> bool:
        return bool(_PROMPT_FILE.search(path.relative_to(folder).as_posix())) and path.resolve() not in skipped

    return _digest_of(folder, _is_visible, is_prompt)


def _is_visible(folder_name: str) -> bool:
    return not folder_name.startswith((".", "__"))


def _digest_of(folder: Path, enters: Callable[[str], bool], takes: Callable[[Path], bool]) -> str:
    files = {}
    for path in filter(takes, files_under(folder, enters)):
        with contextlib.suppress(OSError):  # the target cannot read such a file either
            files[path.relative_to(folder).as_posix()] = file_digest(path)
    return digest(files)


def files_under(folder: Path, enters: Callable[[str], bool] = _is_visible) -> Iterator[Path]:
    """Virtual environments and installed packages are passed over."""
    for parent, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if enters(name) and name not in ("node_modules", "eval_assets")]
        yield from (Path(parent, name) for name in names)


def file_digest(path: Path) -> str:
    """A hash of a file that is the same on a checkout with other line endings."""
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while lines := file.read(2**20) + file.readline():
            hashed.update(lines.replace(b"\r\n", b"\n"))
    return hashed.hexdigest()[:32]


def project_modules(module_name: str, root: Path) -> dict[str, Path]:
    """The module and all that it imports, as far as they are files under `root` or `root/src`."""
    found: dict[str, Path] = {}
    queue = [module_name]
    while queue:
        name = queue.pop()
        if not name or name in found or name.partition(".")[0] == "eval_assets":
            continue
        queue.append(name.rpartition(".")[0])
        if path := _module_file(name, root):
            found[name] = path
            queue.extend(each.full_name for each in imports_of(name, path, statements_of(path)))
    return found


def _module_file(name: str, root: Path) -> Path | None:
    stem = name.replace(".", "/")
    places = (base / file for base in (root, root / "src") for file in (f"{stem}/__init__.py", f"{stem}.py"))
    return next(filter(Path.is_file, places), None)


def script_modules(script: Path, top: Path) -> set[Path]:
    """A Python script and all that it imports, from its own folder or from any above it as far as `top`."""
    found = {script}
    for folder in (each for each in script.parents if each.is_relative_to(top)):
        found.update(project_modules(".".join(script.relative_to(folder).with_suffix("").parts), folder).values())
    return found


def files_in_command(command: Sequence[str], folder: Path) -> list[Path]:
    """The files that a command names if it is run in `folder`: as a word, as `--option=file` or as `-m module`."""
    found: list[Path | None] = []
    for before, word in pairwise(["", *command]):
        with contextlib.suppress(OSError):  # a word may be too long for a file's name
            if before == "-m" and all(map(str.isidentifier, word.split("."))):
                found.append(_module_file(f"{word}.__main__", folder) or _module_file(word, folder))
            elif (path := folder / (word.partition("=")[2] if word.startswith("-") else word)).is_file():
                found.append(path)
    return [Path(os.path.normpath(path)) for path in found if path]


class Import(NamedTuple):
    full_name: str
    variable: str
    """The name that it binds in the importing module."""
    bound_to: str
    """The full name that the variable stands for. `import a.b` binds `a` to `a`."""


def imports_of(module_name: str, path: Path, statements: list[ast.stmt]) -> Iterator[Import]:
    package = module_name if path.stem == "__init__" else module_name.rpartition(".")[0]
    for node in ast.walk(ast.Module(statements, type_ignores=[])):
        if isinstance(node, ast.Import):
            for each in node.names:
                top = each.name.partition(".")[0]
                yield Import(each.name, each.asname or top, each.name if each.asname else top)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # One that reaches above its package is reported when it is run.
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for each in node.names:
                    yield Import(full_name := f"{base}.{each.name}", each.asname or each.name, full_name)
