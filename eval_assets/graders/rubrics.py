"""A rubric as a Jinja template over `input`, `output` and `expected`. Slow to import.

The rubric instructs the judge, and the values that fill it may come from the target. So each value is escaped and
stands between <data> tags, which the judge is told not to obey.
"""

import html
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import ChainableUndefined, StrictUndefined, Template, TemplateSyntaxError, Undefined, nodes
from jinja2.runtime import LoopContext

from eval_assets.errors import BadInput, Ungraded, describe, suggest
from eval_assets.graders.judge_call import FilledRubric
from eval_assets.model import Json, as_text
from eval_assets.support import templates
from eval_assets.support.json_text import structured

VARIABLES = ("input", "output", "expected")

_ALLOWED = (*templates.PLAIN_NODES, nodes.For, nodes.Assign, nodes.Tuple, nodes.Keyword, nodes.Concat)
_LITERAL_BRACES = "To show the judge the braces themselves, put them between {% raw %} and {% endraw %}."
_ABSENT: Any = object()


@dataclass(frozen=True, slots=True)
class VariableUse:
    """A place where a rubric reads a variable, such as `output.contexts`."""

    path: tuple[str | int, ...]
    """The variable's name, then the keys and indexes after it."""
    required: bool
    """False where the rubric may do without it: in a branch or a loop's body, or with `default` or `is defined`."""
    may_be_blank: bool
    """It is only the condition of an `if`."""

    def __str__(self) -> str:
        return ".".join(map(str, self.path))

    def find(self, values: Mapping[str, Json]) -> Json:
        value: Any = values
        for key in self.path:
            in_list = isinstance(value, list | str) and isinstance(key, int) and key < len(value)
            if not (in_list or (isinstance(value, Mapping) and key in value)):
                return _ABSENT
            value = value[key]
        return value


class Rubric:
    """A parsed template that knows which values it reads, so that they can be checked before any call."""

    def __init__(self, source: str) -> None:
        """Raises ValueError for a template that no trial could fill. Nothing in it is evaluated here."""
        self.source = source
        try:
            tree = _ENVIRONMENT.parse(source)
        except TemplateSyntaxError as error:
            problem = f"the rubric is not a valid template (line {error.lineno}: {error.message})."
            raise ValueError(f"{problem} {_LITERAL_BRACES}") from None
        except RecursionError:
            raise ValueError("the rubric's template is nested too deeply. Simplify it.") from None
        own = {node.name for node in tree.find_all(nodes.Name) if node.ctx == "store"}
        for node in tree.find_all(nodes.Node):
            _refuse_unknown(node, own)
        self.uses = list(_uses(tree))

    def reads(self, variable: str) -> bool:
        return any(use.path[0] == variable for use in self.uses)

    def requires(self, variable: str) -> bool:
        return any(use.required and use.path[0] == variable for use in self.uses)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it can neither loop nor grow, so that a dataset's row may hold it."""
        try:
            templates.plain_tree(self.source, VARIABLES)
        except ValueError:
            return False
        return True

    def values(self, **variables: Json) -> dict[str, Json]:
        """Those of the variables, and of their fields, that the rubric reads. Text that holds JSON is read as JSON."""
        kept = {}
        for name, given in variables.items():
            paths = [use.path for use in self.uses if use.path[0] == name]
            if not paths or given is None:
                continue
            kept[name] = value = structured(given)
            if isinstance(value, dict) and all(len(path) > 1 for path in paths):
                fields = {path[1] for path in paths}
                kept[name] = {key: each for key, each in value.items() if key in fields}
        return kept

    def check(self, **variables: Json) -> None:
        """Raise ValueError if one of these variables lacks a part that the rubric cannot do without."""
        values = self.values(**variables)
        for use in self.uses:
            if not use.required or use.path[0] not in variables:
                continue
            found = use.find(values)
            if found is _ABSENT or (not use.may_be_blank and (found is None or found == "")):
                raise ValueError(
                    f"the rubric reads `{use}`, which is {'missing' if found is _ABSENT else 'blank'} here. Fill it "
                    f"in, or give it a default: {{{{ {use} | default('none', true) }}}}."
                )

    def check_spelling(self, every_expected: Sequence[Json]) -> None:
        """Raise BadInput for a label that no case has, even where the rubric would go on without it."""
        for use in self.uses:
            if use.path[0] != "expected":
                continue
            if all(use.find(self.values(expected=each)) in (_ABSENT, None) for each in every_expected):
                known = {f"expected.{key}" for each in every_expected if isinstance(each, dict) for key in each}
                hint = suggest(str(use), sorted(known)) if known else "Check its spelling."
                raise BadInput(f"the rubric reads `{use}`, and no case has that label. {hint}")

    def fill(self, values: Mapping[str, Json]) -> FilledRubric:
        """Raises Ungraded if a value is missing, or is not of the kind that the rubric takes it for."""
        for use in self.uses:
            if use.required and use.find(values) is _ABSENT:
                raise Ungraded(f"the rubric reads `{use}`, which this trial does not have")
        try:
            return FilledRubric(templates.bounded(self._template, values))
        except Exception as error:
            raise Ungraded(f"the rubric could not be filled in: {describe(error)}") from error

    @cached_property
    def _template(self) -> Template:
        tree = _ENVIRONMENT.parse(self.source)
        for text in tree.find_all(nodes.TemplateData):
            text.data = html.escape(text.data, quote=False)
        return _ENVIRONMENT.from_string(tree)


@lru_cache(maxsize=4096)
def parsed(source: str) -> Rubric:
    return Rubric(source)


class _Missing(ChainableUndefined, StrictUndefined):
    """Raises when it is used. Its fields are missing too, so `expected.note | default(...)` needs no `expected`."""

    __slots__ = ()


def _as_data(value: Any) -> str:
    if isinstance(value, Undefined):
        return str(value)  # which raises, naming what is missing
    text = "null" if value is None else as_text(list(value) if isinstance(value, Iterator) else value)
    return f"<data>{html.escape(str(text), quote=False)}</data>"


class _Environment(templates.DataOnly):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return isinstance(obj, LoopContext) and attr in ("index", "index0", "first", "last", "length")


_ENVIRONMENT = _Environment(undefined=_Missing, finalize=_as_data)
_ENVIRONMENT.globals.clear()
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"ensure_ascii": False}


def _refuse_unknown(node: nodes.Node, own_names: Collection[str]) -> None:
    if not isinstance(node, _ALLOWED):
        kind = type(node).__name__.lower()
        raise ValueError(f"a rubric may hold values, filters, conditions and loops, but no '{kind}'. Remove it.")
    if isinstance(node, nodes.Name) and node.name not in (*VARIABLES, *own_names, "loop"):
        raise ValueError(
            f"the rubric reads `{node.name}`, and a rubric has only `input`, `output` and `expected`. Write "
            f"`input.{node.name}` for a field of the input. {_LITERAL_BRACES}"
        )
    if isinstance(node, nodes.Filter | nodes.Test):
        known = _ENVIRONMENT.filters if isinstance(node, nodes.Filter) else _ENVIRONMENT.tests
        if node.name not in known:
            raise ValueError(f"the rubric uses '{node.name}', which Jinja does not have. {suggest(node.name, known)}")


def _uses(node: nodes.Node, required: bool = True, may_be_blank: bool = False) -> Iterator[VariableUse]:
    if path := _path(node):
        yield VariableUse(path, required, may_be_blank)
        return
    if isinstance(node, nodes.If | nodes.CondExpr):
        always = [node.test]
        may_be_blank = True
    elif isinstance(node, nodes.For):
        always = [node.iter]
    elif isinstance(node, nodes.And | nodes.Or):
        always = [node.left]
        may_be_blank = True
    elif isinstance(node, nodes.Filter | nodes.Test) and node.name in ("default", "d", "defined", "undefined"):
        always = []
    else:
        always = list(node.iter_child_nodes())
    certain = {id(child) for child in always}
    for child in node.iter_child_nodes():
        yield from _uses(child, required and id(child) in certain, may_be_blank)


def _path(node: nodes.Node) -> tuple[str | int, ...]:
    """The variable and the keys that an expression such as `output.hits[0]` spells out; empty for any other."""
    if isinstance(node, nodes.Name):
        return (node.name,) if node.name in VARIABLES and node.ctx == "load" else ()
    if isinstance(node, nodes.Getattr) and (parent := _path(node.node)):
        return (*parent, node.attr)
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const) and (parent := _path(node.node)):
        return (*parent, node.arg.value)
    return ()
