"""Turns what a target gave into JSON within the limits, or says why that cannot be done."""

import dataclasses
import json
from collections.abc import Mapping, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from eval_assets.errors import describe
from eval_assets.limits import MAX_DEPTH, MAX_OUTPUT_BYTES, too_deep, too_large
from eval_assets.llm import CallFailed
from eval_assets.model import Json


def to_output(value: Any) -> Json:
    if (output := to_json(value, "the output")) is None:
        raise CallFailed("the target gave no output")
    return output


def to_json(value: Any, what: str) -> Json:
    """A copy made of JSON's types alone. Raises CallFailed, in which the value is called `what`."""
    try:
        text = value if type(value) is str else json.dumps(value, default=_plain, allow_nan=False, ensure_ascii=False)
        if len(text) > MAX_OUTPUT_BYTES or len(text.encode()) > MAX_OUTPUT_BYTES:
            raise CallFailed(too_large(what))
        if text is value:
            return text
        copy = json.loads(text)
        if text.count("[") + text.count("{") > MAX_DEPTH and too_deep(copy):
            raise RecursionError
    except CallFailed:
        raise
    except RecursionError:
        raise CallFailed(f"{what} nests deeper than the limit of {MAX_DEPTH} levels") from None
    except Exception as error:  # a user's own type may raise anything
        raise CallFailed(f"{what} is not JSON: {describe(error)}") from None
    return copy


def encodable(text: str) -> str:
    """Text without lone surrogates, which no database stores."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, UUID | PurePath) or type(value).__module__ == "pydantic.networks":
        return str(value)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}; return text, numbers, lists or mappings")
