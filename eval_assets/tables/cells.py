"""What the text of a cell stands for, and how to write a value so that it reads back the same."""

import json
import re
from functools import lru_cache

from eval_assets.model import Json, as_text
from eval_assets.tables.json_rows import loads

_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_MEANT_AS_JSON = re.compile(r'\{\s*["“]|\[\s*["“]|\[\s*\{\s*["“]')
_SPACING = re.compile(r"[\s_\-\ufeff\u200b]+")


@lru_cache(maxsize=4096)
def fold_name(name: str) -> str:
    """A column's name without letter case or spacing, so that `Must pass` is `must_pass`."""
    return _SPACING.sub("", name).casefold()


def parse_cell(cell: Json, *, strict: bool = False) -> Json:
    """The JSON object or list that a text is, else the cell as it is: `007`, `true` and `[urgent] help` stay text.

    An apostrophe before JSON keeps it text. With `strict`, JSON with a slip in it raises ValueError.
    """
    if not isinstance(cell, str) or not (text := cell.strip()).endswith(("}", "]")):
        return cell
    if cell.startswith("'"):
        return cell[1:] if _looks_like_json(cell) else cell
    if not text.startswith(("{", "[")):
        return cell
    try:
        return loads(text)
    except ValueError as error:
        if strict and _MEANT_AS_JSON.match(text):
            fault = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise ValueError(f"is not valid JSON ({fault})") from None
        return cell


def format_cell(value: Json) -> str:
    """The inverse of `parse_cell`, except that a number or a boolean comes back as text."""
    return f"'{value}" if isinstance(value, str) and _looks_like_json(value) else as_text(value)


def csv_cell(value: Json) -> str:
    """A value as the text for a CSV writer. No spreadsheet runs it, and `read_rows` then `parse_cell` give it back."""
    text = format_cell(value)
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    """A cell without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _looks_like_json(cell: str) -> bool:
    text = cell.lstrip("'").strip()
    if not (text.startswith(("{", "[")) and text.endswith(("}", "]"))):
        return False
    return bool(_MEANT_AS_JSON.match(text)) or not isinstance(parse_cell(text), str)
