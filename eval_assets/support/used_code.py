"""Finds the code that a function uses in the modules which it shares with a target, without running it."""

import ast
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from eval_assets.model import digest
from eval_assets.support.source_files import imports_of, project_modules, statements_of

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_NAMED_LIKE_A_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+")
_PREFIX = re.compile(r"(?:[A-Z][A-Z0-9]*_+)+")
_ENV_PREFIX = re.compile(r"env_prefix'? ?[=:] ?'(\w*)'")
_MOST_PARTS = 20
"""Modules that import each other could make a dotted name grow without end."""


def digest_of_used_code(reference: str, root: Path, shared: Collection[str]) -> str:
    """A digest of `used_code` that ignores comments and layout."""
    used = used_code(reference, root, shared)
    return digest([reference, {module: "\n".join(map(ast.unparse, code)) for module, code in used.items() if code}])


def used_code(reference: str, root: Path, shared: Collection[str]) -> dict[str, list[ast.stmt]]:
    """By module, the top-level statements that `module:function` depends on.

    A module of its own counts whole. Of a `shared` module, only the definitions that it reaches by name do.
    """
    modules = [_Module(name, path) for name, path in project_modules(reference.partition(":")[0], root).items()]
    used = {each: module for module in modules if module.name not in shared for each in module.statements}
    wanted = {reference.replace(":", "."), *(name for each, module in used.items() for name in module.uses(each))}
    followed: set[str] = set()
    while wanted:
        followed |= wanted
        names, wanted = wanted, set()
        for module in modules:
            for name in filter(None, map(module.own_part_of, names)):
                wanted.update(module.imported_as(name))
                for definition in module.definitions.get(name.partition(".")[0], ()):
                    used[definition] = module
                    wanted.update(module.uses(definition))
        wanted = {name for name in wanted - followed if name.count(".") < _MOST_PARTS}
    return {module.name: [each for each in module.statements if each in used] for module in modules}


def variables_read(reference: str, root: Path, shared: Collection[str]) -> dict[str, set[str]]:
    """The name of each environment variable that the `used_code` reads, with the defaults that the code gives it."""
    defaults: dict[str, set[str]] = {}
    statements = [each for code in used_code(reference, root, shared).values() for each in code]
    for node in ast.walk(ast.Module(statements, type_ignores=[])):
        if name := _variable_in(node):
            defaults.setdefault(name, set())
        for field, given in _fields_of_settings(node):
            defaults.setdefault(field, set()).update(given)
        match node:
            case (ast.Call(args=[_, ast.Constant(value=str() | int() | float() as default)]) as read) | ast.BoolOp(
                op=ast.Or(), values=[read, ast.Constant(value=str() | int() | float() as default)]
            ) if name := _variable_in(read):
                defaults.setdefault(name, set()).add(str(default))
    return defaults


def prefixes_of_variables(reference: str, root: Path) -> set[str]:
    """The texts such as `SHOP_` from which code that reads the environment may put a variable's name together."""
    prefixes: set[str] = set()
    for statements in used_code(reference, root, shared=()).values():
        nodes = [*ast.walk(ast.Module(statements, type_ignores=[]))]
        if any((_dotted_name(node) or "").removeprefix("os.") in ("getenv", "environ") for node in nodes):
            texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
            prefixes.update(filter(_PREFIX.fullmatch, texts))
    return prefixes


def _variable_in(node: ast.AST) -> str | None:
    """`NAME` for an expression such as `os.getenv("NAME")`.

    A text such as `"USE_STUB"` counts wherever it stands, since the code may read a copy of the environment.
    """
    match node:
        case ast.Constant(value=str(name)) if _NAMED_LIKE_A_VARIABLE.fullmatch(name):
            return name
        case (
            ast.Call(func=reader, args=[ast.Constant(value=str(name)), *_])
            | ast.Subscript(value=reader, slice=ast.Constant(value=str(name)))
        ):
            is_environment = (_dotted_name(reader) or "").removeprefix("os.") in ("getenv", "environ", "environ.get")
            return name if is_environment or _NAMED_LIKE_A_VARIABLE.fullmatch(name) else None
    return None


def _fields_of_settings(node: ast.AST) -> Iterator[tuple[str, list[str]]]:
    """The variables that a class of pydantic-settings reads, each with its default if that is a plain value."""
    if not (isinstance(node, ast.ClassDef) and any(ast.unparse(each).endswith("BaseSettings") for each in node.bases)):
        return
    prefix = found[1] if (found := _ENV_PREFIX.search(ast.unparse(node))) else ""
    for field in node.body:
        match field:
            case ast.AnnAssign(target=ast.Name(id=name), value=value):
                if isinstance(value, ast.Call):  # such as `Field(default=3)`
                    given = [*value.args, *(each.value for each in value.keywords if each.arg == "default")]
                    value = given[0] if given else None
                default = value.value if isinstance(value, ast.Constant) else None
                yield f"{prefix}{name}".upper(), [] if default is None else [str(default)]


class _Module:
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.statements = name, statements_of(path)
        self.definitions: dict[str, list[ast.stmt]] = {}
        for statement in self.statements:
            for defined in _defined_by(statement):
                self.definitions.setdefault(defined, []).append(statement)
        self._imports = list(imports_of(name, path, self.statements))

    def own_part_of(self, full_name: str) -> str | None:
        """`tidy` for `app.text.tidy`, if this is `app.text`."""
        return full_name.removeprefix(f"{self.name}.") if full_name.startswith(f"{self.name}.") else None

    def imported_as(self, name: str) -> Iterator[str]:
        """The full names that a dotted name may stand for through this module's imports."""
        first, dot, rest = name.partition(".")
        for each in self._imports:
            if each.variable == first:
                yield f"{each.bound_to}{dot}{rest}"
            elif each.variable == "*":
                yield f"{each.bound_to.removesuffix('*')}{name}"

    def uses(self, statement: ast.stmt) -> set[str]:
        """The full names that the statement reads, apart from a function's own variables."""
        nodes = list(ast.walk(statement))
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        if isinstance(statement, _Definition):
            local |= _assigned_in(statement).difference(*(node.names for node in nodes if isinstance(node, ast.Global)))
        names = filter(None, map(_dotted_name, nodes))
        return {f"{self.name}.{name}" for name in names if name.partition(".")[0] not in local}


def _defined_by(statement: ast.stmt) -> set[str]:
    """The names that a top-level statement binds or changes, as `ALIASES.update(more)` changes `ALIASES`."""
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            return {name}
        case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name))]):
            return {name}
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):  # It runs only in a script.
            return set()
    nested = {node.name for node in ast.walk(statement) if isinstance(node, _Definition)}
    return nested | _assigned_in(statement)


def _assigned_in(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _dotted_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Load()):
            return name
        case ast.Attribute(value=value, attr=attribute) if owner := _dotted_name(value):
            return f"{owner}.{attribute}"
    return None
