"""Reads the cells that say how a request went. A ValueError's message follows the column's name: "is not a number"."""

# ruff: noqa: SIM905 (a list of words reads best as words)

import math
import re
import unicodedata

from eval_assets.llm import parse_messages
from eval_assets.model import Json, Message, as_text
from eval_assets.tables.cells import parse_cell

_NULL = frozenset(["", "null", "\\n", "nan", "nat", "none", "n/a", "na", "#n/a", "<na>", "-"])
_FIRST_NAMES = ("Na", "Nan", "Nat")
_NO = frozenset(["false", "f", "no", "n", "0", "0.0", "off", "[]", "{}", "falsch", "faux", "falso"])
_NOT_YET = frozenset(["new", "open", "pending", "queued", "todo", "unassigned", "unhandled", "unreviewed"])
_FINE = frozenset(["ok", "success", "succeeded", "completed"])
_GOOD_HTTP_STATUS = re.compile(r"20[0-6](?:\.0| ok)?")
_UNHAPPY = frozenset("down thumbsdown 👎 bad negative dislike disliked unhelpful nothelpful wrong incorrect".split())
_HAPPY = frozenset("up thumbsup 👍 good positive like liked helpful right correct neutral ok true t yes y".split())
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,.])\d{3})(?:\1\d{3})*")


def is_null(value: Json) -> bool:
    """Exports write an empty cell in many ways."""
    if isinstance(value, str) and len(value) < 9:
        return (word := value.strip()).lower() in _NULL and word not in _FIRST_NAMES
    return value is None


def _word(value: Json) -> str:
    return str(value).strip().lower()


def flag(value: Json) -> bool:
    """Whether the cell says anything but no. True, a time, a name and the text of a complaint all count as yes."""
    return _word(value) not in _NO


def handled(value: Json) -> bool:
    if type(value) is int:  # such as the feedback's id, on each of its rows
        return value != 0
    return (word := _word(value)) not in _NO and word not in _NOT_YET


def error(value: Json) -> str | None:
    is_fine = _word(value) in _FINE or _GOOD_HTTP_STATUS.fullmatch(_word(value))
    return as_text(value) if flag(value) and not is_fine else None


def name(value: Json) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and value.is_integer():  # pandas writes a column of ids with a gap in it as floats
        value = int(value)
    return str(value) if type(value) is int else as_text(value)


def unhappy(value: Json, below: float | None) -> bool:
    """Whether feedback is a complaint."""
    word = re.sub(r"[\s_]|(?<=[a-z])-", "", _word(value))
    if word in _HAPPY or word in _UNHAPPY or (word in _NO and not word.startswith("0")):
        return word not in _HAPPY
    try:
        rating = number(value)
    except ValueError:
        raise ValueError(
            "is neither up nor down, true nor false, nor a rating. If any text there is a complaint, map the column "
            "to `complaint`"
        ) from None
    if below is None and rating not in (-1, 0, 1):
        raise ValueError("holds ratings. Set `production.complaint_below`: 3 makes complaints of one and two stars")
    return rating < (1 if below is None else below)


def number(value: Json) -> float:
    if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
        text = re.sub(r"[\s$'’]|USD", "", unicodedata.normalize("NFKC", value))
        if _GROUPED.fullmatch(text) and text.count(",") == 1:
            raise ValueError(f"holds {text}, in which the comma could mark decimals or thousands. Use a decimal point")
        decimal_comma = text.rfind(",") > text.rfind(".") and text.count(",") == 1
        text = text.replace(".", "").replace(",", ".") if decimal_comma else text.replace(",", "")
        return number(_float(text[:-1]) / 100) if text.endswith("%") else _float(text)
    return _float(value)


def _float(value: Json) -> float:
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("is not a number. Correct it, or map another column")


def tokens(value: Json) -> int:
    grouped = isinstance(value, str) and _GROUPED.fullmatch(value.strip())
    return round(number(re.sub("[,.]", "", value) if grouped else value))


def confidence(value: Json) -> float:
    if not 0 <= (share := value if type(value) is float else number(value)) <= 1:
        raise ValueError("is not between 0 and 1. Map a column of probabilities, or scale it in a view")
    return share


def transcript(value: Json) -> tuple[Message, ...]:
    try:
        return parse_messages(parse_cell(value))
    except ValueError:  # its message may quote the cell
        raise ValueError("is not a list of OpenAI or Anthropic messages. Correct it, or leave it unmapped") from None
