"""Finds JSON in a text, such as a model's reply. The functions go from the strictest to the most lenient."""

import ast
import json
import math
import re
from contextlib import suppress

from eval_assets.errors import Ungraded
from eval_assets.model import Json, as_text
from eval_assets.support.limits import MAX_DEPTH, too_deep

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
# In prose, [1] is a footnote and [] a tick box, so neither opens a list.
_OPENING = re.compile(r'\{\s*["}]|\[(?!\d*\])\s*(?:["{\[\d-]|true|false|null)')
_MAX_OPENINGS = 500
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
# pandas writes a list, a set or a tuple with commas, and an array, such as one read from Parquet, without them.
_ITEMS = rf"\s*(?:{_QUOTED},?\s*)+"
_PYTHON_LIST = re.compile(rf"\[{_ITEMS}\]|\{{{_ITEMS}\}}|\((?=.*,){_ITEMS}\)|frozenset\(\{{{_ITEMS}\}}\)")


def object_with_unique_keys(text: str) -> dict[str, Json] | None:
    """The object that the whole text is. None for any other text, and for an object that gives a key twice."""
    try:
        value = json.loads(text, object_pairs_hook=_unless_a_key_repeats)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def parse_json(text: str | bytes) -> Json:
    """The whole text as standard JSON, so without NaN, and within the limit on nesting. Raises ValueError."""
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
        if not too_deep(value):
            as_text(value).encode()  # half a surrogate pair could not be stored
            return value
    except RecursionError:
        pass
    raise ValueError(f"nested more than {MAX_DEPTH} deep")


def without_fence(text: str) -> str:
    """What stands inside a Markdown code fence that encloses the whole text, or else the text. Both are stripped."""
    text = text.strip()
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text


def structured(value: Json) -> Json:
    """The object or list that a text holds, alone or in a Markdown fence. Any other value stays as it is."""
    if not isinstance(value, str):
        return value
    text = without_fence(value)
    try:
        return parse_json(text) if text.startswith(("{", "[")) else value
    except ValueError:
        return value


def python_list(label: Json) -> Json:
    """The list of texts that pandas saved as `['a', 'b']`, or as a set or a tuple. Any other label stays as it is."""
    if isinstance(label, str) and _PYTHON_LIST.fullmatch(label.strip()) and structured(label) is label:
        with suppress(SyntaxError, ValueError):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, label)]
    return label


def contains_json(text: str) -> bool:
    """Whether a whole object or list stands anywhere in the text. Raises Ungraded after too many false starts."""
    position = 0
    for _ in range(_MAX_OPENINGS):
        if not (opening := _OPENING.search(text, position)):
            return False
        try:
            _, position = json.JSONDecoder().raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            # Skip all that was read, so that a whole list inside a cut-off object is not found.
            position = max(error.pos, opening.start() + 1)
        else:
            if not isinstance(structured(text[opening.start() : position]), str):
                return True
    raise Ungraded(f"the answer starts over {_MAX_OPENINGS} objects or lists that are not JSON")


def _unless_a_key_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json] | None:
    found = dict(pairs)
    return found if len(found) == len(pairs) else None


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text[:20]} is not a JSON number")
    return value
