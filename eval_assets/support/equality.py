"""Decides when two values are the same, for graders, shadow runs and dataset checks alike."""

import html
import re
import unicodedata

from eval_assets.model import Json, as_text
from eval_assets.support.dates import date_readings, iso_date
from eval_assets.support.json_text import structured
from eval_assets.support.numerals import formatted_number, number

# Compatibility normalisation would do much of this too, but it also turns x² into x2.
_LOOK_ALIKES = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
    **str.maketrans("‘’“”\u2015\ufe58", "''\"\"\u2014\u2014"),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212\u02d7\u2796\ufe63"), ord("-")),
    **dict.fromkeys((0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000), ord(" ")),
}
# Soft hyphens, zero-width characters, marks of writing direction, variation selectors and the byte-order mark.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]"
)
# A true minus sign that stands apart from its number, and that is not a subtraction.
_DETACHED_MINUS = re.compile(r"(?<![0-9)])(?<![0-9)] )(?<!\b\w )\u2212 (?=\W?[0-9])")
_EMPHASIS = re.compile(r"(?<![A-Za-z0-9*_`])(\*{1,3}|_{1,3}|`)(?![\s*])([^\n]{1,300}?)(?<!\s)\1(?![A-Za-z0-9])")
_EMPHASIS_TAG = re.compile(r"</?(?:b|i|u|em|strong|code|mark)>")
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#[0-9]{2,6}|#[xX][0-9a-fA-F]{2,5});")
_WRAPPERS = ("**", '"', "'", "`")


def visible(text: str) -> str:
    """`text` without the characters that a reader cannot see, such as a soft hyphen or a zero-width space."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def plain_characters(text: str) -> str:
    """The visible text, with one spelling for characters that differ only in width, typography or composition."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _DETACHED_MINUS.sub("-", visible(text)).translate(_LOOK_ALIKES))


def without_emphasis(text: str) -> str:
    """`text` as it reads once its Markdown or HTML is rendered: `a **full** refund` gives `a full refund`."""
    return _EMPHASIS.sub(lambda marked: without_emphasis(marked[2]), _EMPHASIS_TAG.sub("", without_entities(text)))


def without_entities(text: str) -> str:
    """`£7` for `&pound;7`. Angle brackets stay escaped, since that is what keeps them from being markup."""

    def character(entity: re.Match[str]) -> str:
        return entity[0] if (found := html.unescape(entity[0])) in ("<", ">") else found

    return _ENTITY.sub(character, text)


def fold(text: str) -> str:
    """`plain_characters`, and without differences of letter case or spacing."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", plain_characters(text).casefold())
    return " ".join(text.lower().split())


def normalised(value: Json) -> str:
    """The one spelling of an answer: folded, without quotes around it or a full stop after it, a number as a number."""
    text = _without_stop(fold(as_text(value)))
    for mark in _WRAPPERS if text.startswith(_WRAPPERS) else ():
        inner = text[len(mark) : -len(mark)].strip()
        if text.startswith(mark) and text.endswith(mark) and inner and mark not in inner:
            text = _without_stop(inner)
    return number(text) or text


def grouping_key(value: Json) -> str:
    """Equal for single values that are the same, to sort many of them into groups without comparing every pair."""
    text = normalised(value)
    return formatted_number(text) or text


def same(actual: Json, label: Json) -> bool:
    """Whether two values are equal once normalised. JSON text is read, and in a mapping a null equals no key."""
    if isinstance(actual, str) and actual == label:
        return True
    actual, label = structured(actual), structured(label)
    if isinstance(actual, dict) and isinstance(label, dict):
        return all(same(actual.get(key), label.get(key)) for key in actual.keys() | label.keys())
    if isinstance(actual, list) and isinstance(label, list):
        return len(actual) == len(label) and all(map(same, actual, label))
    if actual is None or label is None:
        return actual is label
    one, other = normalised(actual), normalised(label)
    # Only a plain number on the other side shows that `1,20` is a number and not a list.
    return one == other or formatted_number(one) == other or formatted_number(other) == one


def accepted(actual: Json, label: Json) -> bool:
    """Whether `actual` is the label or, where the label is a list, one of its answers."""
    answers = [label, *label] if isinstance(label, list) else [label]
    return any(same(actual, each) or is_resaved_date(actual, each) for each in answers)


def is_resaved_date(actual: Json, label: Json) -> bool:
    """Whether `actual` is an ISO date, and the label is that date, and no other, as a spreadsheet saves it.

    It does not hold the other way round: an ISO label may be there to test that the target writes ISO dates.
    """
    moment = iso_date(normalised(actual)) if isinstance(actual, str) else None
    if moment is None:
        return False
    written = normalised(label)
    is_iso = iso_date(written) is not None and " " not in written  # pandas adds a time after a space
    return not is_iso and date_readings(written) == {moment}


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
        is_number = isinstance(actual, float) or (isinstance(label, str | float) and isinstance(actual, int))
        spelled = is_number and same(actual, label)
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


def _without_stop(text: str) -> str:
    stop = text.endswith((".", "。")) or (text.endswith("!") and text[-2:-1].isalpha())  # 5! is not 5
    return text[:-1].rstrip() if stop and text.strip(".。") else text
