"""Turns what a target gave into JSON within the limits, or says why that cannot be done."""

import dataclasses
import json
import math
import sqlite3
import sys
from collections.abc import Mapping, Sequence, Set, ValuesView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

from eval_assets.errors import describe
from eval_assets.llm import CallFailed
from eval_assets.model import Json
from eval_assets.support.limits import MAX_DEPTH, MAX_OUTPUT_BYTES, too_large

_WRITTEN_AS_TEXT = ("pydantic.networks", "ipaddress")
_DURATION = TypeAdapter(timedelta)


def to_output(value: Any) -> Json:
    if (output := to_json(value, "the output")) is None:
        raise CallFailed("the target gave no output")
    return output


def to_json(value: Any, what: str) -> Json:
    """A copy made of JSON's types alone. Raises CallFailed, in which the value is called `what`."""
    try:
        copy = _plain(value)
        text = copy if type(copy) is str else json.dumps(copy, ensure_ascii=False)
        if len(text) > MAX_OUTPUT_BYTES or len(text.encode()) > MAX_OUTPUT_BYTES:
            raise CallFailed(too_large(what))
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


def _plain(value: Any, depth: int = 0) -> Json:
    """The value in JSON's types, without losing a field's name or a number's digits."""
    kind = type(value)
    if value is None or kind is str or kind is int or kind is bool:
        return value
    if kind is float:
        return value if math.isfinite(value) else _not_finite(value)
    if kind is not dict and kind is not list:
        value = _simpler(value)
        if type(value) not in (dict, list):
            return _plain(value, depth)
    if depth >= MAX_DEPTH:
        raise RecursionError
    if type(value) is list:
        return [_plain(item, depth + 1) for item in value]
    named = {key if type(key) is str else _key(key): _plain(item, depth + 1) for key, item in value.items()}
    return named if len(named) == len(value) else _plain(list(value.items()), depth)  # as with the keys 1 and "1"


def _key(key: Any) -> str:
    return plain if isinstance(plain := _plain(key), str) else json.dumps(plain, ensure_ascii=False)


def _not_finite(number: float) -> str | None:
    """JSON has no such numbers. NaN is how pandas and NumPy say that a value is missing."""
    return None if math.isnan(number) else json.dumps(number)


def _simpler(value: Any) -> Any:
    """Convert a value of any other type one level down. Its parts may still need converting."""
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, Enum):
        return value.value
    if library == "numpy" and hasattr(value, "dtype"):
        return _from_numpy(value)
    if (pandas := sys.modules.get("pandas")) and (library == "pandas" or hasattr(value, "iloc")):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.Series | pandas.DataFrame):
            return _from_pandas(value)
        if isinstance(value, pandas.Timedelta) and value.nanoseconds:
            return value.isoformat()
        if isinstance(value, pandas.Period | pandas.Interval):
            return str(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if hasattr(value, "_asdict"):  # a namedtuple, or a row of SQLAlchemy's
        return value._asdict()
    if hasattr(value, "model_dump"):
        return _with_names(value.model_dump(), value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in value.__attrs_attrs__}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, Mapping | sqlite3.Row):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _DURATION.dump_python(value, mode="json")
    if isinstance(value, Decimal):
        return _from_decimal(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, UUID | PurePath | Fraction | complex) or type(value).__module__ in _WRITTEN_AS_TEXT:
        return str(value)
    for method in ("tolist", "to_dicts", "to_pylist", "to_list"):  # tensors, and the tables of Polars and Arrow
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Sequence | ValuesView):
        if len(value) > MAX_OUTPUT_BYTES:  # a range can be of any length
            raise ValueError(f"it holds a {type(value).__name__} of {len(value):,} items")
        return list(value)
    raise TypeError(f"it holds a {type(value).__name__}; return text, numbers, lists or mappings")


def _with_names(dumped: Any, original: Any) -> Any:
    """Put the original namedtuples back into a pydantic dump, which has turned them into plain tuples."""
    if isinstance(dumped, tuple) and hasattr(original, "_asdict"):
        return original
    if isinstance(dumped, dict):
        parts = original if isinstance(original, dict) else getattr(original, "__dict__", {})
        return {key: _with_names(item, parts.get(key)) for key, item in dumped.items()}
    if isinstance(dumped, list | tuple) and isinstance(original, list | tuple) and len(dumped) == len(original):
        return list(map(_with_names, dumped, original))
    return dumped


def _from_decimal(value: Decimal) -> int | float | str:
    """A number where that loses no digit, and otherwise its text."""
    if not value.is_finite():
        return math.nan if value.is_nan() else float(value)
    if 15 <= value.adjusted() < 100 and value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)


def _from_numpy(value: Any) -> Any:
    """`tolist` alone would drop the names of fields, and turn a time in nanoseconds into a bare number."""
    names, is_time = value.dtype.names, value.dtype.kind in "mM"
    if value.ndim:
        return list(value) if names or is_time else value.tolist()
    if names:
        return {name: value[name] for name in names}
    item = value.tolist()
    if is_time and isinstance(item, int):
        import pandas

        return pandas.Timedelta(value[()]) if value.dtype.kind == "m" else pandas.Timestamp(value[()])
    return Decimal(str(value)) if type(item) is type(value) else item  # a long double has no Python type


def _from_pandas(value: Any) -> Any:
    """A Series becomes a mapping by its index, and a DataFrame a list of rows. Mere row numbers are left out."""
    index = value.index
    numbered = index.name is None and index.dtype.kind == "i" and index.tolist() == list(range(len(index)))
    if value.ndim == 1:
        return value.tolist() if numbered else _mapping(index, value)
    table = value if numbered else value.reset_index(allow_duplicates=True)
    return [_mapping(table.columns, row) for row in table.itertuples(index=False, name=None)]


def _mapping(names: Any, values: Any) -> Any:
    pairs = list(zip(names, values, strict=True))
    return dict(pairs) if names.is_unique else pairs
