"""JSON values, which is what inputs, outputs and labels are."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeAlias

Json: TypeAlias = Any
"""Text, a finite number, a boolean, None, or lists and text-keyed mappings of those."""

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(value: Json) -> str:
    """A content hash that ignores the order of a mapping's keys."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:32]


def as_text(value: Json) -> str:
    """Text as it is, None as nothing, and any other value as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pick(value: Json, path: str | None) -> Json:
    """The part of `value` at a dotted path such as `fields.total` or `items.0`; None where there is no such part."""
    if path is None:
        return value
    if isinstance(value, Mapping) and path in value:
        return value[path]
    head, _, rest = path.partition(".")
    if isinstance(value, Mapping) and head in value:
        return pick(value[head], rest)
    if isinstance(value, list) and head.isdecimal() and int(head) < len(value):
        return pick(value[int(head)], rest or None)
    return None


def leaves(value: Json, at: str = "") -> dict[str, Json]:
    """Flatten nested mappings: `{"a": {"b": 1}}` gives `{"a.b": 1}`. A list is one value, and None is left out.

    A value that is no mapping comes back under the empty path.
    """
    if not isinstance(value, Mapping):
        return {} if value is None else {at: value}
    found = {}
    for key, inner in value.items():
        path = f"{at}.{key}" if at else str(key)
        if not isinstance(inner, str) and isinstance(inner, Mapping):  # the test for text is the quicker one
            found.update(leaves(inner, path))
        elif inner is not None:
            found[path] = inner
    return found


def fields_of(value: Any) -> dict[str, Any]:
    """A slotted dataclass's fields, one level deep: `dataclasses.asdict` copies every value and is ten times slower."""
    return {name: getattr(value, name) for name in value.__slots__}
