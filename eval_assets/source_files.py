"""Finds and hashes the source files of a user's project, without running them."""

import ast
import contextlib
import hashlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path

from eval_assets.model import digest


def source_digest(reference: str, root: Path) -> str:
    """Changes when the function's module changes, or any module of the project that it imports. Runs no code."""
    modules = project_modules(reference.partition(":")[0], root)
    return digest([reference, {name: file_digest(path) for name, path in modules.items()}])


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
        stem = name.replace(".", "/")
        places = (base / file for base in (root, root / "src") for file in (f"{stem}/__init__.py", f"{stem}.py"))
        if path := next(filter(Path.is_file, places), None):
            found[name] = path
            queue.extend(_imports(path, name if path.stem == "__init__" else name.rpartition(".")[0]))
    return found


def _imports(path: Path, package: str) -> Iterator[str]:
    # A module that does not parse, or that reaches above its package, is reported when it is imported.
    with contextlib.suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
