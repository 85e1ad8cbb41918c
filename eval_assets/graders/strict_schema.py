"""Reads the schema of a `json_schema` grader strictly. Slow to import.

JSON Schema ignores whatever it does not understand, so a slip in a schema lets every answer pass.
"""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from jsonschema import Draft4Validator, Draft6Validator, Draft7Validator, FormatChecker

from eval_assets.errors import BadInput, suggest
from eval_assets.model import Json
from eval_assets.support import patterns
from eval_assets.support.equality import listed
from eval_assets.support.json_schemas import Schema, Validator, draft_of, subschemas, validator_of

_WRAPPED_IN = ("json_schema", "schema", "function", "parameters", "input_schema")
_WRAPPER_KEYS = {"type", "name", "description", "strict"}

_NOTES = {
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment"),
    *("$defs", "definitions", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "contentSchema"),
    # From OpenAPI, model providers and editors.
    *("example", "discriminator", "nullable", "externalDocs", "xml", "propertyOrdering", "markdownDescription"),
}
"""Keywords that are not meant to reject anything."""

_READ_WITH = {
    "then": "if",
    "else": "if",
    "minContains": "contains",
    "maxContains": "contains",
    "exclusiveMinimum": "minimum",
    "exclusiveMaximum": "maximum",
}
"""Keywords that a draft may read only as a part of another."""

_KEYWORDS_BY_TYPE = {
    "object": {"properties", "required", "patternProperties", "propertyNames", "minProperties", "maxProperties"},
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"},
    "string": {"pattern", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}

_TYPED_ELSEWHERE = frozenset(("$ref", "allOf", "anyOf", "oneOf", "enum", "const", "nullable"))
"""Beside these, a part with no `type` may be meant to allow several."""

_DESCRIPTIVE_FORMATS = {
    *("int32", "int64", "float", "double", "decimal", "byte", "binary", "base64", "base64url", "password", "enum"),
    *("path", "file-path", "directory-path"),
}
"""Formats from OpenAPI and pydantic that say how a value is stored or shown, and ask nothing of it."""

_TIME = r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)?"
_FORMAT_PATTERNS = {
    "time": _TIME,
    "duration": r"-?P(?!$)(\d+Y)?(\d+M)?(\d+W)?(\d+D)?(T(?!$)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?",
    "hostname": r"(?=.{1,253}$)(?!-)[a-z\d-]{1,63}(?<!-)(\.(?!-)[a-z\d-]{1,63}(?<!-))*\.?",
    "json-pointer": r"(/([^/~]|~[01])*)*",
    **dict.fromkeys(("uri", "iri"), r"[a-z][a-z\d+.-]*:\S+"),
    **dict.fromkeys(("uri-reference", "iri-reference"), r"\S*"),
    **dict.fromkeys(("email", "idn-email"), r"[^\s@]+@[^\s@]+"),
    **{f"uuid{n}": rf"[\da-f]{{8}}-[\da-f]{{4}}-{n}[\da-f]{{3}}-[\da-f]{{4}}-[\da-f]{{12}}" for n in range(1, 9)},
}


def _is_date_time(text: str) -> bool:
    written_out = re.fullmatch(rf"\d{{4}}-\d\d-\d\d[T ]{_TIME}", text, re.IGNORECASE)
    return bool(written_out and datetime.fromisoformat(text[:10]))


def _format_checker() -> FormatChecker:
    """jsonschema checks most formats only if some other package is installed. A grade must not depend on that."""
    checker = FormatChecker(["date", "ipv4", "ipv6", "uuid"])

    def add(name: str, test: Callable[[str], object]) -> None:
        checker.checks(name, raises=ValueError)(lambda value: not isinstance(value, str) or bool(test(value)))

    add("date-time", _is_date_time)
    add("regex", patterns.compiled)
    for name, pattern in _FORMAT_PATTERNS.items():
        add(name, re.compile(pattern, re.IGNORECASE).fullmatch)
    return checker


_FORMATS = _format_checker()


def strict_validator(written: Schema) -> Validator:
    """Raises BadInput for a schema that cannot be used, or of which some part would be ignored."""
    schema = _unwrapped(written)
    draft = draft_of(schema)
    validator_of(schema)
    for place, part in subschemas(schema):
        for fault in _faults(part, draft):
            raise BadInput(f"the schema, at {place}, {fault}")
    if not any(keyword in draft.VALIDATORS and value not in ({}, []) for keyword, value in schema.items()):
        raise BadInput("the schema accepts every answer. Give it a `type`, and `properties` and `required` if needed.")
    return validator_of(_with_implied_type(schema), _FORMATS)


def _unwrapped(schema: Schema) -> Schema:
    """The schema inside a provider's response format or tool definition, such as OpenAI's {name, strict, schema}."""
    for key in _WRAPPED_IN:
        is_wrapper = schema.keys() - _WRAPPER_KEYS == {key} and schema.get("type") in (None, "json_schema", "function")
        if is_wrapper and isinstance(schema[key], dict):
            return _unwrapped(schema[key])
    return schema


def _with_implied_type(schema: Schema) -> Schema:
    """`required: [team]` alone would accept any answer that is not an object, such as `[]` or `5`."""
    implied = [kind for kind in ("object", "array") if schema.keys() & _KEYWORDS_BY_TYPE[kind]]
    return _with_typed_parts({"type": implied} | schema if implied else schema)


def _with_typed_parts(schema: Schema) -> Schema:
    """Likewise, `minimum: 0` alone would accept the text "-5" for a field or an item."""

    def typed(part: Json) -> Json:
        if not isinstance(part, dict):
            return part
        implied = [kind for kind, keywords in _KEYWORDS_BY_TYPE.items() if part.keys() & keywords]
        if part.get("format") in _FORMATS.checkers and "string" not in implied:
            implied.append("string")
        is_open = implied and _TYPED_ELSEWHERE.isdisjoint(part.keys() | schema.keys())
        return _with_typed_parts({"type": implied} | part if is_open else part)

    parts = {"items": typed(schema["items"])} if "items" in schema else {}
    if "properties" in schema:
        parts["properties"] = {name: typed(part) for name, part in schema["properties"].items()}
    return schema | parts


def _faults(schema: Schema, draft: Any) -> Iterator[str]:
    """What would be ignored in one schema, each as the rest of a sentence and its cure."""
    keywords = [key for key in schema if key not in _NOTES and not key.startswith("x-")]
    for keyword in keywords:
        partner = _READ_WITH.get(keyword)
        if keyword in draft.VALIDATORS or (partner in schema and partner in draft.VALIDATORS):
            continue
        if partner in draft.VALIDATORS:
            yield f"has `{keyword}` without `{partner}`, so it would be ignored. Add `{partner}`."
        yield (
            f"has '{keyword}', which is not a keyword of its draft and would be ignored. A field of the answer belongs "
            f"under `properties`, and the name of a note starts with `x-`. {suggest(keyword, draft.VALIDATORS)}"
        )
    beside_reference = [key for key in keywords if key not in ("$ref", "type")] if "$ref" in schema else []
    if beside_reference and draft in (Draft4Validator, Draft6Validator, Draft7Validator):
        yield f"has `{beside_reference[0]}` beside `$ref`, where its draft ignores it. Put both in an `allOf`."
    types = {"number" if each == "integer" else each for each in listed(schema.get("type", []))}
    for kind, own in _KEYWORDS_BY_TYPE.items():
        if types and kind not in types and (misplaced := own.intersection(keywords)):
            yield f"has `{min(misplaced)}`, which applies only to the type {kind}. Change the keyword or the `type`."
    if (name := schema.get("format")) is not None and name not in {*_FORMATS.checkers, *_DESCRIPTIVE_FORMATS}:
        yield f"has the format '{name}', which cannot be checked. Use a `pattern`. {suggest(name, _FORMATS.checkers)}"
