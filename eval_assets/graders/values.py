"""Reads outputs and labels, and says when two of them mean the same."""

import json
import math
import re
import unicodedata
from decimal import Decimal

from eval_assets.limits import MAX_DEPTH, too_deep
from eval_assets.model import Json, as_text

# Compatibility normalisation would do this too, but it also turns x² into x2.
_LOOK_ALIKES = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("‘’“”−‐‑", "''\"\"---")
_WRAPPERS = ("**", '"', "'", "`")
# A leading zero, more than 15 digits or a bare exponent (seat 12E3) marks an identifier.
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d{0,14})(?:\.\d+)?|\.\d+)(?:e[+-]\d{1,3})?|[+-]?\d\.\d+e\d{1,3}", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:[, ]\d{3})+(?:\.\d+)?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?(?:\d+|[1-9]\d{0,2}(?:[. ]\d{3})+),\d+", re.ASCII)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def fold(text: str) -> str:
    """`text` without differences of letter case, spacing, width or Unicode composition."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_LOOK_ALIKES).casefold())
    return " ".join(text.lower().split())


def normalised(value: Json) -> str:
    """The one spelling of an answer: folded, without quotes around it or a full stop after it, a number as a number."""
    text = _without_stop(fold(as_text(value)))
    for mark in _WRAPPERS if text.startswith(_WRAPPERS) else ():
        inner = text[len(mark) : -len(mark)].strip()
        if text.startswith(mark) and text.endswith(mark) and inner and mark not in inner:
            text = _without_stop(inner)
    return number(text) or text


def number(text: str) -> str | None:
    """The shortest plain spelling of the number that `text` is, if it is one."""
    if not _NUMBER.fullmatch(text):
        return None
    plain = format(Decimal(text), "f")
    plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
    return "0" if plain == "-0" else plain


def same(actual: Json, label: Json) -> bool:
    """Whether two values are equal once normalised. In a mapping, a null is the same as no key."""
    if isinstance(actual, str) and actual == label:
        return True
    if isinstance(actual, dict) and isinstance(label, dict):
        return all(same(actual.get(key), label.get(key)) for key in actual.keys() | label.keys())
    if isinstance(actual, list) and isinstance(label, list):
        return len(actual) == len(label) and all(map(same, actual, label))
    if actual is None or label is None:
        return actual is label
    one, other = normalised(actual), normalised(label)
    # Only a plain number on the other side shows that `1,20` is a number and not a list.
    return one == other or _without_separators(one) == other or _without_separators(other) == one


def accepted(actual: Json, label: Json) -> bool:
    """Whether `actual` is the label or, where the label is a list, one of its answers."""
    return same(actual, label) or (isinstance(label, list) and any(same(actual, each) for each in label))


def difference(actual: Json, label: Json, *, subset: bool = False, at: str = "") -> str | None:
    """Where two JSON values first differ. A label's text also equals the number or boolean that it spells."""
    if isinstance(actual, dict) and isinstance(label, dict):
        if absent := label.keys() - actual.keys():
            return f"{at}{min(absent)} is missing"
        if not subset and (extra := actual.keys() - label.keys()):
            return f"{at}{min(extra)} is not expected"
        parts = [(key, actual[key], label[key]) for key in label]
    elif isinstance(actual, list) and isinstance(label, list) and len(actual) == len(label):
        parts = [(index, actual[index], each) for index, each in enumerate(label)]
    else:
        spelled = isinstance(label, str) and isinstance(actual, int | float) and same(actual, label)
        equal = actual == label and isinstance(actual, bool) == isinstance(label, bool)
        return None if spelled or equal else f"{at.removesuffix('.') or 'the value'} differs"
    differences = (difference(one, other, subset=subset, at=f"{at}{key}.") for key, one, other in parts)
    return next(filter(None, differences), None)


def prose(value: Json) -> str:
    """The text in a value, a line for each part. The keys of a mapping are not something that the target said."""
    if isinstance(value, dict | list):
        return "\n".join(map(prose, value.values() if isinstance(value, dict) else value))
    return as_text(value)


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]


def parse_json(text: str | bytes) -> Json:
    """JSON as its standard defines it, so without NaN, and within the limits. Raises ValueError."""
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
        if not too_deep(value):
            as_text(value).encode()  # half a surrogate pair could not be stored
            return value
    except RecursionError:
        pass
    raise ValueError(f"nested more than {MAX_DEPTH} deep")


def structured(value: Json) -> Json:
    """The object or list that a text holds, alone or in a Markdown fence. Any other value stays as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    text = fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
    try:
        return parse_json(text) if text.startswith(("{", "[")) else value
    except ValueError:
        return value


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text[:20]} is not a JSON number")
    return value


def _without_stop(text: str) -> str:
    stop = text.endswith((".", "。")) or (text.endswith("!") and text[-2:-1].isalpha())  # 5! is not 5
    return text[:-1].rstrip() if stop and text.strip(".。") else text


def _without_separators(text: str) -> str | None:
    if _GROUPED.fullmatch(text):
        return number(text.replace(",", "").replace(" ", ""))
    if _DECIMAL_COMMA.fullmatch(text):
        return number(text.replace(".", "").replace(" ", "").replace(",", "."))
    return None
