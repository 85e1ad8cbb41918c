"""Validates against a JSON Schema, with its patterns under a time limit. Slow to import."""

import copy
import functools
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

from jsonschema import Draft3Validator, Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from eval_assets.errors import BadInput, Ungraded
from eval_assets.model import Json
from eval_assets.support import patterns

Schema: TypeAlias = dict[str, Json]

SECONDS = 5.0
"""For one answer, whose every key and text may meet a pattern."""

_HOLD_SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_HOLD_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}

_deadline: ContextVar[float] = ContextVar("deadline")


@dataclass(frozen=True)
class Validator:
    """A schema that is ready for `first_fault`."""

    draft: Any
    """jsonschema's validator class for the schema's draft, with timed patterns."""
    schema: Schema
    formats: FormatChecker | None
    has_key_patterns: bool


def draft_of(schema: Schema) -> Any:
    """jsonschema's validator class for the draft that the schema names, by default 2020-12."""
    if not isinstance(schema.get("$schema", ""), str):
        raise BadInput("the schema's `$schema` is not the address of a draft. Remove it.")
    draft = validators.validator_for(schema, default=Draft202012Validator)
    if draft is Draft3Validator:
        raise BadInput("the schema is written in draft 3, which is not supported. Use draft 4 or a later one.")
    return draft


def validator_of(schema: Schema, formats: FormatChecker | None = None) -> Validator:
    """Raises BadInput for a schema that cannot be used. Without `formats`, the keyword `format` is not checked."""
    draft = draft_of(schema)
    usable = FormatChecker(())
    usable.checks("regex", raises=ValueError)(lambda each: not isinstance(each, str) or bool(patterns.compiled(each)))
    try:
        draft.check_schema(schema, format_checker=usable)
    except SchemaError as error:
        raise BadInput(f"the schema is not valid at {error.json_path}: {error.cause or error.message}") from error
    schema = copy.deepcopy(schema)
    parts = [part for _, part in subschemas(schema)]
    for part in parts:
        # Wherever jsonschema meets `$schema`, it goes back to its own keywords, which have no time limit.
        part.pop("$schema", None)
    _check_references(schema, draft)
    return Validator(_timed(draft), schema, formats, any("patternProperties" in part for part in parts))


def first_fault(validator: Validator, value: Json) -> str | None:
    """For a worker thread. Raises Ungraded once the time is up."""
    token = _deadline.set(time.thread_time() + SECONDS)
    try:
        schema = _with_keys_spelt_out(validator.schema, value) if validator.has_key_patterns else validator.schema
        errors = validator.draft(schema, registry=Registry(), format_checker=validator.formats).iter_errors(value)
        error = next(iter(errors), None)
    finally:
        _deadline.reset(token)
    return None if error is None else f"{error.json_path}: {error.message}"


def subschemas(schema: Schema, place: str = "$") -> Iterator[tuple[str, Schema]]:
    """The schema and every schema inside it, each with its place, such as `$.properties.team`."""
    yield place, schema
    for step, child in _children(schema):
        yield from subschemas(child, f"{place}.{step}")


def _children(schema: Schema) -> Iterator[tuple[str, Schema]]:
    for keyword, value in schema.items():
        if keyword in _HOLD_SCHEMAS_BY_NAME and isinstance(value, dict):
            children = {f"{keyword}.{name}": each for name, each in value.items()}
        elif keyword in _HOLD_SCHEMAS and isinstance(value, list):
            children = {f"{keyword}.{index}": each for index, each in enumerate(value)}
        else:
            children = {keyword: value} if keyword in _HOLD_SCHEMAS else {}
        yield from ((step, child) for step, child in children.items() if isinstance(child, dict))


def _check_references(schema: Schema, draft: Any) -> None:
    """Every `$ref` must lead to a schema within this one, so that nothing is fetched and no pattern goes untimed."""
    specification = specification_with(draft.META_SCHEMA["$schema"])
    inside = {id(part) for _, part in subschemas(schema)}

    def check(part: Schema, outer: Any) -> None:
        resolver = outer.in_subresource(specification.create_resource(part))
        if isinstance(reference := part.get("$ref"), str):
            try:
                found = resolver.lookup(reference).contents
            except Unresolvable:
                elsewhere = not reference.startswith("#")
                fault = "another document, which is never fetched" if elsewhere else f"'{reference}', which it lacks"
                raise BadInput(f"the schema has a `$ref` to {fault}. Put it in `$defs`.") from None
            if "/patternProperties/" in reference or not (isinstance(found, bool) or id(found) in inside):
                raise BadInput(f"the schema's `$ref` cannot point to '{reference}'. Put that part in `$defs`.")
        for _, child in _children(part):
            check(child, resolver)

    check(schema, Registry().resolver_with_root(specification.create_resource(schema)))


@functools.cache
def _timed(draft: Any) -> Any:
    def pattern(validator: Any, pattern: str, value: Json, _: Schema) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _search(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def properties(validator: Any, properties: Schema, value: Json, _: Schema) -> Iterator[ValidationError]:
        # By the object's keys, because spelt-out patterns can make `properties` as large as the whole answer.
        for key in value if isinstance(value, dict) else ():
            if key in properties:
                yield from validator.descend(value[key], properties[key], path=key, schema_path=key)

    return validators.extend(draft, {"pattern": pattern, "properties": properties})  # type: ignore[no-untyped-call]


def _with_keys_spelt_out(schema: Schema, value: Json) -> Schema:
    """The same schema for this one value, with `properties` for the keys that its `patternProperties` match.

    `additionalProperties` and `unevaluatedProperties` would otherwise search those patterns too, with no time limit.
    """
    schema, keys = copy.deepcopy(schema), set(_keys(value))
    for _, part in list(subschemas(schema)):
        for pattern, rule in part.pop("patternProperties", {}).items():
            properties = part.setdefault("properties", {})
            for key in filter(functools.partial(_search, pattern), keys):
                properties[key] = {"allOf": [properties[key], rule]} if key in properties else rule
    return schema


def _keys(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _keys(each)


def _search(pattern: str, text: str) -> bool:
    if time.thread_time() > _deadline.get():
        raise Ungraded(f"the schema took more than {SECONDS:g} s; simplify its patterns")
    return patterns.search(pattern, text)
