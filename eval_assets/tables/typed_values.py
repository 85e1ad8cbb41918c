"""Turns the values of Parquet files and DataFrames into JSON."""

import datetime
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

from eval_assets.model import Json
from eval_assets.support.limits import MAX_CELL_BYTES, MAX_DEPTH
from eval_assets.tables.files import megabytes


def iso_text(value: datetime.date | datetime.time | datetime.timedelta) -> str:
    """A date or a time in ISO's order. pandas keeps a date as a midnight, so a midnight with no zone is its date."""
    if isinstance(value, datetime.datetime) and not value.tzinfo and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def json_value(value: Any, depth: int = 0) -> Json:
    """Raises ValueError for a value that a row cannot hold. A decimal becomes text, which keeps all of its digits."""
    if isinstance(value, str):
        if len(value) > MAX_CELL_BYTES:
            raise ValueError(f"is larger than {megabytes(MAX_CELL_BYTES)}. Shorten it")
        return str(value)
    if value is None or isinstance(value, int):
        return value
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep. Flatten it")
    if isinstance(value, float):
        if math.isinf(value):
            raise ValueError("is infinite. Make it null or text")
        return None if math.isnan(value) else float(value)
    if isinstance(value, Mapping):
        return {str(key): json_value(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [json_value(item, depth + 1) for item in items]
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return iso_text(value)
    if isinstance(value, Decimal | UUID):
        return format(value, "f") if isinstance(value, Decimal) else str(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return json_value(value.tolist(), depth + 1)
    raise ValueError(f"holds a value of the type {type(value).__name__}. Make it text, or drop the column")


def json_row(row: Mapping[str, Any], whole_numbers: set[str]) -> dict[str, Json]:
    """Raises ValueError, naming the column.

    pandas turns whole numbers into floats once their column has a blank. `whole_numbers` names such columns, so that
    the id 1182 does not become `1182.0`.
    """
    converted = {}
    for name, cell in row.items():
        try:
            value = json_value(cell)
        except ValueError as error:
            raise ValueError(f"'{name}' {error}.") from None
        if name in whole_numbers and value is not None:
            if abs(value) > 2**53:
                raise ValueError(f"'{name}' is a float too long to have kept its digits. Load the column as text.")
            value = int(value)
        converted[name] = value
    return converted
