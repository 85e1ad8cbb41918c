"""promptfoo's Nunjucks templates, as far as Jinja reads them in the same way."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from jinja2 import ChainableUndefined, Template, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from eval_assets.errors import describe
from eval_assets.model import Json
from eval_assets.promptfoo.suite import Unsupported
from eval_assets.support import templates


def js_text(value: Json) -> str:
    """A value as JavaScript writes it: 3.0 is `3`."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _output(value: Json) -> str:
    if value is None or isinstance(value, ChainableUndefined):
        return ""
    return ",".join(map(_output, value)) if isinstance(value, list) else js_text(value)


_NUNJUCKS = ImmutableSandboxedEnvironment(undefined=ChainableUndefined, finalize=_output, keep_trailing_newline=True)
_NUNJUCKS.filters |= {"dump": js_text, "load": json.loads}


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def render(source: str, variables: Mapping[str, Json]) -> str:
    """Fill in a test's variables. One that the test lacks is empty, as in promptfoo."""
    if not is_template(source):
        return source
    with _explained():
        return templates.bounded(_compiled(source), variables)


@lru_cache(maxsize=1024)
def _compiled(source: str) -> Template:
    variables_in(source)
    return _NUNJUCKS.from_string(source)


def variables_in(source: str) -> set[str]:
    with _explained():
        names = meta.find_undeclared_variables(_NUNJUCKS.parse(source))
    if special := names & {"env", "_conversation"}:
        raise Unsupported(f"a template here cannot read `{min(special)}`")
    return names


def over_input(source: str) -> str:
    """The template with `input.NAME` for each variable."""
    names, parts, previous = variables_in(source), [], ""
    with _explained():
        tokens = [(kind, text) for _, kind, text in _NUNJUCKS.lex(source)]
        for kind, text in tokens:
            if kind == "name" and previous == "|":
                parts.append({"dump": "tojson"}.get(text, text))
            elif kind == "name" and text in names and previous not in (".", "is"):
                parts.append(f"input.{text}")
            else:
                parts.append(text)
            previous = previous if kind == "whitespace" else text
        templates.prompt(rewritten := "".join(parts), "the template")
    return rewritten


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Unsupported:
        raise
    except Exception as error:
        raise Unsupported(f"the template does not work as Jinja ({describe(error).removesuffix('.')})") from None
