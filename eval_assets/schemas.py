"""Validates against a JSON Schema, with its patterns under a time limit. Slow to import."""

import json
import re
import time
from contextvars import ContextVar
from importlib import import_module
from types import SimpleNamespace

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, validators
from jsonschema.protocols import Validator
from referencing import Registry

from eval_assets import patterns
from eval_assets.errors import BadInput, Ungraded
from eval_assets.model import Json

SECONDS = 5.0
"""For one answer, whose every key and text may meet a pattern."""

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


def validator_of(schema: dict[str, Json]) -> Validator:
    """Raises BadInput for a schema that cannot be used."""
    draft = validators.validator_for(schema, default=Draft202012Validator)
    formats = FormatChecker(())
    formats.checks("regex", raises=ValueError)(lambda each: not isinstance(each, str) or bool(patterns.compiled(each)))
    try:
        draft.check_schema(schema, format_checker=formats)  # type: ignore[call-arg]
    except SchemaError as error:
        raise BadInput(f"the schema is not valid at {error.json_path}: {error.cause or error.message}") from error
    written = json.dumps(schema)
    own = re.findall(r'"\$id": "([^"#]+)', written)
    others = re.findall(r'"\$ref": "([^"#]+)', written)
    if not all(any(f"/{name}".endswith(f"/{other.lstrip('/')}") for name in own) for other in others):
        raise BadInput("the schema has a `$ref` to another document, which is never fetched. Put it in `$defs`.")
    return draft(schema, registry=Registry())


def first_fault(validator: Validator, value: Json) -> str | None:
    """For a worker thread. Raises Ungraded once the time is up."""
    token = _deadline.set(time.thread_time() + SECONDS)
    try:
        error = next(iter(validator.iter_errors(value)), None)
    finally:
        _deadline.reset(token)
    return None if error is None else f"{error.json_path}: {error.message}"


def _search(pattern: str, text: str) -> object:
    """Timed within `first_fault`. Whoever else uses jsonschema in this process gets `re.search`."""
    if (deadline := _deadline.get()) is None:
        return re.search(pattern, text)
    if time.thread_time() > deadline:
        raise Ungraded(f"the schema took more than {SECONDS:g} s; simplify its patterns")
    return patterns.search(pattern, text)


# jsonschema has no option for the engine. To extend its keywords is not enough: `unevaluatedProperties` searches in a
# helper of its own, and a subschema with a `$schema` goes back to the plain keywords.
for _module in ("_keywords", "_legacy_keywords", "_utils"):
    vars(import_module(f"jsonschema.{_module}"))["re"] = SimpleNamespace(**{**vars(re), "search": _search})
