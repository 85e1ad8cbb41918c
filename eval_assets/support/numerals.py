"""Reads numbers as people write them: with signs, accounting brackets, digit groups and decimal commas."""

import re
from decimal import Context, Decimal

from eval_assets.model import Json

MINUS = "\u2212"
"""The sign of a negative number in the result of `respell_numbers`, where a hyphen is never a sign."""

CURRENCY_SIGNS = "$¢£¤¥฿\u20a0-\u20c0"
"""For use inside a character class."""

SMALL_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
NUMBER_WORDS = dict(zip([*SMALL_NUMBERS, *TENS], [*range(20), *range(20, 100, 10)], strict=True))

# A leading zero, more than 15 digits or a bare exponent (seat 12E3) marks an identifier.
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d{0,14})(?:\.\d+)?|\.\d+)(?:e[+-]\d{1,3})?|[+-]?\d\.\d+e\d{1,3}", re.ASCII)
_GROUPED = re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:[, ']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?(?:\d+|[1-9]\d{0,2}(?:[. ]\d{3})+),\d+", re.ASCII)
_GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(?:\.\d{3}){2,}", re.ASCII)
_ACCOUNTANTS_NEGATIVE = re.compile(r"\(([\d.][\d.,' ]*)\)|([\d.][\d.,' ]*)-", re.ASCII)

_CURRENCY = rf"(?:[A-Za-z]{{0,2}}[{CURRENCY_SIGNS}]|(?i:usd|eur|gbp|chf|jpy|cny|inr|cad|aud))"
# Spaces group digits only if the whole run has that shape. The telephone number +1 202 555 0143 does not.
_SPACED_DIGITS = r"(?<![0-9+])(?<![0-9] )[1-9][0-9]{0,2}(?: [0-9]{3}){1,4}(?:[.,][0-9]+)?(?! ?[0-9])"
_DIGITS = r"(?:[0-9]+(?:[.,][0-9]+|'[0-9]{3}(?![0-9]))*|(?<![\w.])\.[0-9]+)(?:[eE][+-][0-9]{1,3}(?!\w))?"
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<dash>[-\u2014])?(?P<currency>{_CURRENCY} ?)?(?P<inner>[-(])?"
    rf"(?P<digits>{_SPACED_DIGITS}|{_DIGITS})(?P<close>(?: ?{_CURRENCY}|%)?\)|-(?![\w{CURRENCY_SIGNS}-]))?"
)
# A dash that joins two things is no sign: A-5, 3-5, 5%-10%. Chinese and Japanese put no space before a sign.
_JOINS = re.compile(rf"(?:[^\W\u2e80-\ud7ff]|[.%°)\]-]|[0-9][\u2e80-\ud7ff{CURRENCY_SIGNS}])\Z")
_SIGN_IN_WORDS = re.compile(r"(?<![0-9] )(?<!or )\b(?:minus|negative) \Z", re.IGNORECASE)
# After other words, brackets hold an aside: "your refund ($120.00) is on its way".
_BEFORE_A_FIGURE = re.compile(
    r"(?:\A|[:=|\n\t]|\b(?:is|are|was|were|be|of|at|to|balance|total|net|income|profit|loss|earnings))[ *]*\Z",
    re.IGNORECASE,
)
_BEFORE_A_VERSION = re.compile(
    r"(?:§|\b(?:v|ver\.?|version(?: is|:)?|release|section|chapter|clause|python|java|node|ruby|go|php|perl|rust|"
    r"django|numpy|pandas|kubernetes|ubuntu|linux|ios|macos|android)) ?\Z",
    re.IGNORECASE,
)
_LOOK_BACK = 20


class _Spelled(float):
    """A number such as 1.10, which as an id or a label is not the same as 1.1."""

    text: str


def as_written(value: Json) -> Json:
    """The text of a number whose spelling a float loses. Any other value stays as it is."""
    return value.text if isinstance(value, _Spelled) else value


def spelled_float(text: str) -> float:
    """The number that `text` is, from which `as_written` gets the text back."""
    value = float(text)
    if repr(value) == text:
        return value
    spelled = _Spelled(value)
    spelled.text = text
    return spelled


def number(text: str) -> str | None:
    """The shortest plain spelling of the number that `text` is, if it is one."""
    if not _NUMBER.fullmatch(text):
        return None
    plain = format(_without_float_error(Decimal(text)), "f")
    plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
    return "0" if plain == "-0" else plain


def _without_float_error(value: Decimal) -> Decimal:
    """0.3 for 0.30000000000000004, which is what 0.1 + 0.2 comes to in floating point."""
    _, digits, exponent = value.as_tuple()
    if not 15 <= len(digits) <= 17 or int(exponent) > -8:
        return value
    rounded = value.normalize(Context(prec=13))
    return rounded if len(rounded.as_tuple().digits) <= 10 else value


def formatted_number(text: str) -> str | None:
    """Like `number`, for one with digit groups, a decimal comma, accounting brackets or a minus at its end."""
    if negative := _ACCOUNTANTS_NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if _GROUPED.fullmatch(text):
        return number(re.sub("[, ']", "", text))
    if _DECIMAL_COMMA.fullmatch(text) or _GROUPED_BY_POINTS.fullmatch(text):
        return number(re.sub("[. ]", "", text).replace(",", "."))
    return number(text) if negative else None


def respell_numbers(text: str) -> str:
    """`text` with each number in its shortest spelling, and MINUS directly before the digits of a negative one.

    `-$1,200.50` and `($1,200.50)` both become `$`, MINUS, `1200.5`. The text has been through `plain_characters`.
    """
    return _AMOUNT.sub(_respelled, text)


def is_negative_by_brackets(text: str, start: int, end: int) -> bool:
    """Whether the number between these positions is an amount of money that accounting brackets make negative."""
    amounts = _AMOUNT.finditer(text, max(0, start - 2), end + 1)
    money = (each for each in amounts if each["currency"] or re.search(r"\.\d\d\Z", each["digits"]))
    return any(each[0].endswith(")") and MINUS in _respelled(each) for each in money)


def is_version(text: str, position: int) -> bool:
    """Whether the number at `position` names a version or a section, where 3.10 is not 3.1."""
    return _follows(_BEFORE_A_VERSION, text, position)


def _follows(pattern: re.Pattern[str], text: str, position: int) -> bool:
    return pattern.search(text, max(0, position - _LOOK_BACK), position) is not None


def _respelled(amount: re.Match[str]) -> str:
    text, start = amount.string, amount.start()
    opening, dash, currency, inner, digits, closing = amount.groups("")
    plain = number(digits.lower()) or formatted_number(digits) or digits
    if "." in plain and is_version(text, amount.start("digits")):
        plain = digits
    is_money = bool(currency) or not digits.isdecimal() or len(closing) > 1
    negative = True
    if dash and not _follows(_JOINS, text, amount.start("dash")):
        dash = ""
    elif inner == "-" and currency[-1:] and not currency[-1].isalpha():
        inner = ""
    elif closing.endswith(")") and inner == "(" and currency:
        inner, closing = "", closing[:-1]
    elif closing.endswith(")") and opening and is_money and _follows(_BEFORE_A_FIGURE, text, start):
        opening, closing = "", closing[:-1]
    elif closing == "-" and (is_money or amount.end() == len(text)) and not dash:
        closing = ""
    else:
        negative = _follows(_SIGN_IN_WORDS, text, start)
    if not currency.strip().isalpha():
        currency = currency.rstrip()
    return f"{opening}{dash}{currency}{inner}{MINUS if negative and plain != '0' else ''}{plain}{closing}"
