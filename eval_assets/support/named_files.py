"""Finds the files that Python code names, such as `HERE / "data" / "aliases.json"`, without running it."""

import ast
import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from eval_assets.support.git import git
from eval_assets.support.source_files import file_digest, files_under, statements_of
from eval_assets.support.used_code import used_code

_JOINS_A_PATH = ("Path", "join", "joinpath", "glob", "rglob")


def data_file_digests(
    reference: str, root: Path, shared: Collection[str], *, only_relative: bool = False
) -> dict[str, str]:
    """By path from `root`, a digest of each data file that `module:function` names in its `used_code`.

    Where there is a repository, only tracked files count, since the others include the logs and caches that the code
    writes. `only_relative` leaves out the paths that start from a folder which the code works out.
    """
    code = used_code(reference, root, shared).values()
    paths = [path for statements in code for each in statements for path in _paths(each)]
    paths = [path for path in paths if not (only_relative and path.startswith("*"))]
    tracked = git(root, "ls-files", "-z", "--", ":(top)")
    files = tracked.split("\0") if tracked else [path.relative_to(root).as_posix() for path in files_under(root)]
    data = [file for file in files if not file.endswith((".py", ".pyc", ".log"))]
    # A bare name, such as `settings.json`, does not stand for the files of the repository's other projects.
    is_named, is_named_outside = matcher(paths), matcher(paths, unless=[f for f in data if not f.startswith("../")])
    named = (file for file in data if (is_named_outside if file.startswith("../") else is_named)(file))
    return {file: file_digest(root / file) for file in named if (root / file).is_file()}


def matcher(paths: Iterable[str], unless: Collection[str] = ()) -> Callable[[str], bool]:
    """A test of whether one of the paths is the end of a file's path, or of its folder's. They may hold wildcards.

    A path that matches one of the files in `unless` is left out.
    """
    patterns = []
    for path in set(paths):
        # `*` crosses folders, so it stands for `**/` too.
        tail = "/".join(part for part in path.split("/") if part.strip(".")).replace("**/", "*").replace("[", "[[]")
        tail = re.sub(r"^(\*+/)+|(/\*+)+$", "", tail)
        is_wording = "\n" in path or len(path) > 255 or ("*" in tail and not re.search("[./]", path))  # as f"{n}s"
        if re.search(r"\w", tail) and not is_wording:
            pattern = fnmatch.translate(f"*/{tail}/*")
            if not any(re.match(pattern, f"/{file}/") for file in unless):
                patterns.append(pattern)
    compiled = re.compile("|".join(patterns))
    return lambda file: bool(patterns and compiled.match(f"/{file}/"))


def paths_in(module: Path) -> list[str]:
    """The texts in a module that may be paths, with `*` for the parts that are worked out when it runs."""
    return [path for each in statements_of(module) for path in _paths(each)]


def _paths(node: ast.AST) -> Iterator[str]:
    """Docstrings, files opened for writing and keys are passed over, so that `output["docs"]` names no folder."""
    children: Iterable[ast.AST]
    match node:
        case ast.Expr(value=ast.Constant()):
            return
        case ast.Subscript(value=value):
            children = [value]
        case ast.Call(func=ast.Name(id="open"), args=[_, ast.Constant(value="a" | "w" | "ab" | "wb"), *_]):
            return
        case ast.Dict(values=values):
            children = values
        case ast.Call(func=ast.Attribute(attr="get", value=value), args=[_, *defaults]):
            children = [value, *defaults]
        case _:
            text, children = _as_path(node)
            yield text
    for child in children:
        yield from _paths(child)


def _as_path(node: ast.AST) -> tuple[str, list[ast.AST]]:
    """The expression as a path, and the expressions within it that are no part of that."""
    parts: list[ast.expr]
    match node:
        case ast.Constant(value=str(text)):
            return text, []
        case ast.JoinedStr(values=parts):
            separator = ""
        case ast.BinOp(left=left, op=ast.Div() | ast.Add() as operator, right=right):
            parts, separator = [left, right], "/" if isinstance(operator, ast.Div) else ""
        case ast.Call(func=ast.Name(id=name), args=parts) if name in _JOINS_A_PATH:
            separator = "/"
        case ast.Call(func=ast.Attribute(attr=name, value=owner), args=arguments) if name in _JOINS_A_PATH:
            parts, separator = [owner, *arguments], "/**/" if name == "rglob" else "/"
        case _:
            return "*", list(ast.iter_child_nodes(node))
    found = [_as_path(part) for part in parts]
    return separator.join(text for text, _ in found), [each for _, rest in found for each in rest]
