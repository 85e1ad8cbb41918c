"""Jinja in a sandbox, for the config's prompts and bodies, and a far smaller language for the turns in a dataset."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from eval_assets.errors import BadInput
from eval_assets.model import Json, as_text
from eval_assets.support.limits import MAX_CELL_BYTES

_ONE_VALUE = re.compile(r"\{\{\s*([A-Za-z_][\w.]*)\s*\}\}")
PLAIN_NODES = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem, nodes.Slice),
    *(nodes.If, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.UnaryExpr, nodes.Test),
    *(nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Filter, nodes.List),
)
_FILTERS = ("default", "first", "float", "int", "join", "last", "length", "lower", "title", "trim", "upper")
_TESTS = ("defined", "undefined", "none", "string", "number", "mapping")
_MOST_PARTS = 500


def _written(value: Any) -> Any:
    return as_text(value) if isinstance(value, dict | list | bool | None) else value


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look for a key before an attribute, so that `input.items` is the field `items` and not the method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


class DataOnly(_Sandbox):
    """Reads keys and indexes but no attribute or method, and does arithmetic on numbers only."""

    intercepted_binops = frozenset(("+", "-", "*", "/", "//"))

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return False

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if not all(isinstance(each, int | float) and abs(each) < 1e100 for each in (left, right)):
            raise TypeError(f"'{operator}' takes two numbers")
        return super().call_binop(context, operator, left, right)


_TRUSTED = _Sandbox(undefined=StrictUndefined, finalize=_written)
_TRUSTED.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
_UNTRUSTED = DataOnly(undefined=StrictUndefined, finalize=_written, keep_trailing_newline=True)
_UNTRUSTED.globals.clear()

Render = Callable[[Mapping[str, Json]], Json]


def prompt(source: str, key: str) -> Callable[[Mapping[str, Json]], str]:
    """Compile a template from the config. `key` names the option in the message for a syntax error."""
    with _explained(key):
        return _TRUSTED.from_string(source).render


def uses(template: Json, name: str) -> bool:
    """Whether a template, or any text in a body of templates, mentions the variable."""
    if isinstance(template, dict | list):
        return any(uses(each, name) for each in (template.values() if isinstance(template, dict) else template))
    variables = _TRUSTED.parse(template).find_all(nodes.Name) if isinstance(template, str) else ()
    return any(each.name == name for each in variables)


def body(template: Json, key: str) -> Render:
    """Compile JSON in which each text is a template. A text that is just `{{ name }}` keeps its value's type."""
    with _explained(key):
        return _structure(template, _body_text)


def turn(template: Json) -> Render:
    """Like `body`, for a dataset's turn. Raises ValueError for a template that could run code, loop or grow."""
    return _structure(template, _turn_text)


@contextmanager
def _explained(key: str) -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        raise BadInput(f"{key}, line {error.lineno}: {error.message} Mend the Jinja template.") from None


def _structure(template: Json, text: Callable[[str], Render]) -> Render:
    if isinstance(template, dict):
        fields = {key: _structure(value, text) for key, value in template.items()}
        return lambda values: {key: render(values) for key, render in fields.items()}
    if isinstance(template, list):
        items = [_structure(value, text) for value in template]
        return lambda values: [render(values) for render in items]
    if isinstance(template, str) and ("{{" in template or "{%" in template):
        return text(template)
    return lambda _: template


def _body_text(source: str) -> Render:
    if not (one := _ONE_VALUE.fullmatch(source)):
        return _TRUSTED.from_string(source).render
    expression = _TRUSTED.compile_expression(one[1], undefined_to_none=False)

    def render(values: Mapping[str, Json]) -> Json:
        value = expression(values)
        return str(value) if isinstance(value, Undefined) else value  # which raises, naming what is missing

    return render


@lru_cache(maxsize=4096)
def _turn_text(source: str) -> Render:
    template = _UNTRUSTED.from_string(plain_tree(source, ("last", "outputs")))
    return lambda values: bounded(template, values)


def plain_tree(source: str, variables: Sequence[str]) -> nodes.Template:
    """Parse a template from a dataset. Raises ValueError for one that could run code, loop or grow."""
    if source.count("{{") + source.count("{%") > _MOST_PARTS or len(source) > 1_000_000:
        raise ValueError("the template is too long")
    tree = _UNTRUSTED.parse(source)
    for number, node in enumerate(tree.find_all(nodes.Node)):
        if number > 4 * _MOST_PARTS:
            raise ValueError("the template is too long")
        _refuse_unless_plain(node, variables)
    return tree


def bounded(template: Template, values: Mapping[str, Json]) -> str:
    """Render a template, and raise ValueError as soon as the text is longer than a cell may be."""
    parts, length = [], 0
    for part in template.generate(values):
        if (length := length + len(part)) > MAX_CELL_BYTES:
            raise ValueError("the text grows past the limit on a cell")
        parts.append(part)
    return "".join(parts)


def _refuse_unless_plain(node: nodes.Node, variables: Sequence[str]) -> None:
    if not isinstance(node, PLAIN_NODES):
        raise ValueError(f"a turn may hold values, conditions and arithmetic, but no '{type(node).__name__.lower()}'")
    if isinstance(node, nodes.Name) and node.name not in variables:
        raise ValueError(f"'{node.name}' is unknown; a turn can use `{'` and `'.join(variables)}`")
    if isinstance(node, nodes.List) and not all(isinstance(item, nodes.Const) for item in node.items):
        raise ValueError("a list may hold only constants")
    if isinstance(node, nodes.Filter | nodes.Test):
        if node.name not in (allowed := _FILTERS if isinstance(node, nodes.Filter) else _TESTS):
            raise ValueError(f"'{node.name}' is not one of {', '.join(allowed)}")
        short = all(isinstance(each, nodes.Const) and len(str(each.value)) <= 8 for each in node.args)
        nested = any(each.name == "join" for each in node.find_all(nodes.Filter))
        if node.dyn_args or node.dyn_kwargs or (node.name == "join" and (nested or not short)):
            raise ValueError("a filter takes plain arguments, and `join` is used once, with a short separator")
