"""Reads the unit or currency of an extracted number, so that `5 g` does not pass for `5 mg`."""

import re
from itertools import takewhile
from typing import NamedTuple

from eval_assets.graders.extraction.number import NumberReader
from eval_assets.graders.extraction.reader import Extracted, NoAnswer
from eval_assets.graders.units import CURRENCIES, MONEY, PERIODS, unit_symbol, units_differ_by_case
from eval_assets.model import Json, as_text
from eval_assets.support.equality import listed
from eval_assets.support.numerals import CURRENCY_SIGNS

_NEARBY = 60
_LAYOUT = re.compile(r"\\(?:text|math)[a-z]*|\^\{?\\circ|\\[,;! )]|\bdegrees?\b|[\\{}*_`~°]")
_BEFORE_A_UNIT = re.compile(
    r"\b(?:business|work(?:ing)?|calendar|full|whole|consecutive|more|extra)[ -]", re.IGNORECASE
)
"""A word between a number and its unit, as in `4 business days`."""
_SIGN = re.compile(f"[{CURRENCY_SIGNS}]")
_CODE_BEFORE = re.compile(rf"\b({'|'.join(CURRENCIES)}) ?\Z", re.IGNORECASE)
# "in" is an inch only where no word follows it, and a dollar sign directly after a number closes a formula.
_UNIT_AFTER = re.compile(
    rf"\$? *(?:(?P<shape>square|sq|cubic|cu)\.? |(?!in +\S|\$))"
    rf"(?P<unit>[%{CURRENCY_SIGNS}]|[^\W\d_²³]+(?P<hours>(?<=watt)[ -]hour)?)(?P<power>\^?[23]\b|[²³]| squared| cubed)?"
)
_PER = re.compile(r"(?: of(?: [a-z]+){1,2}?)?(?: ?/ ?| (?:per|an?|each|every) )(?:\d+ ?(?=[a-zμµ]))?")
_NEGATIVE_POWER = re.compile(r"[ ·⋅]([a-z]+)(?:\^-|⁻)(?:[1¹]|([23²³]))", re.IGNORECASE)
_POWERS = dict.fromkeys(("2", "²", "square", "sq", "squared"), 2) | dict.fromkeys(("3", "³", "cubic", "cu", "cubed"), 3)
_DOLLARS = {"usd", "cad", "aud", "nzd", "hkd", "sgd"}
_BEFORE_A_DOLLAR = re.compile(r"\b[A-Z]{1,2}\Z")
_DOLLAR_OF = {"US": "usd", "C": "cad", "CA": "cad", "A": "aud", "AU": "aud", "NZ": "nzd", "HK": "hkd", "S": "sgd"}
_COUNTED = {"tablet": {"pill"}, "pill": {"pill"}, "capsule": {"pill"}, "dose": {"dose"}, "drop": {"drop"}}
_COUNTED |= {name: {"pack"} for name in ("pack", "packet", "box", "boxe", "carton", "bottle")}
"""Things that are counted. The plural has lost its last letter by the time that it is looked up."""
_MEANINGS = {
    **_COUNTED,
    **{name: {"iu"}.union(*_COUNTED.values()) for name in ("unit", "item", "piece")},
    **{"$": _DOLLARS, "dollar": _DOLLARS, "¥": {"jpy", "cny"}, "pound": {"gbp", "lb"}, "calorie": {"cal", "kcal"}},
    **{"€": {"eur"}, "£": {"gbp"}, "₹": {"inr"}, "¢": {"cent"}, "%": {"percent"}, "m": {"m", "min"}},
    **{name: {"penny"} for name in ("p", "pence", "penny")},
}
"""What each sign may stand for, and each word that names several units."""
_ADVERBS = {"hourly": "h", "daily": "d", "weekly": "wk", "monthly": "mo", "yearly": "yr", "annually": "yr"}
_ADVERB = re.compile(rf"\b(?:{'|'.join(_ADVERBS)})\b")
_ASKS_FOR_A_COUNT = re.compile(r"\bhow (?:many|long|old|far)\b", re.IGNORECASE)
_LIMIT_BEFORE = re.compile(
    r"\b(?:at least|at most|(?<!adds )(?<!add )(?<!sums )(?<!sum )(?<!ed )(?<!round )(?<!rounds )(?<!ing )up to|"
    r"start(?:s|ing)? (?:from|at)|a (?:minimum|maximum) of) *\Z",
    re.IGNORECASE,
)
_LIMIT_AFTER = re.compile(r"\+(?=[.,!]?(?:\s+[A-Za-z]{4}|\s*\Z))")
_ASKS_FOR_A_LIMIT = re.compile(
    r"\b(?:minim\w+|maxim\w+|min|max|least|most|up to|limit\w*|cap|start\w*|from|can|could|may|must|should|needs?|"
    r"have to|allow\w*|requir\w+|\w{3,}est)\b|\d\+",
    re.IGNORECASE,
)
_PERCENTAGE = re.compile(r"%|\bper ?cent", re.IGNORECASE)
_PHRASE = re.compile(r"[a-z ]+")
_GOES_ON = frozenset(
    """after altogether and are as at because before but by exactly for from here if in is left more now of on only or
    remain remaining since so than that the then to total was were when which will with""".split()  # noqa: SIM905
)
_NO_NOUNS = ("per", "each", "a", "an", "degree", "degrees")
_MOST_NOUNS = 3
_SYNONYMS = {"work": "business", "working": "business"}
_SPEEDS = {"mph": "mi", "kph": "km"}


class _Quantity(NamedTuple):
    value: str
    units: set[str]
    """The symbols of the units that it may have. Empty if it names no known unit."""
    power: int
    """The 2 of `m²`."""
    per: frozenset[tuple[str, int]]
    """The units that it is divided by, each with its power, such as the `h` of `km/h`."""
    written_unit: str

    def clashes_with(self, other: "_Quantity") -> bool:
        if self.units and other.units:
            if self.units.isdisjoint(other.units) or self.power != other.power:
                return True
            # "$20" may stand for "$20 an hour" and "5 mg" for "5 mg a day", but "5 mg/kg" is another quantity.
            is_money = bool(self.units & other.units & MONEY)
            if not is_money and any(unit not in PERIODS for unit, _ in self.per ^ other.per):
                return True
        has_another_rate = not (self.per <= other.per or other.per <= self.per)
        return has_another_rate or units_differ_by_case(f"1 {self.written_unit}", f"1 {other.written_unit}")


def has_another_unit(chosen: Extracted, reply: str, label: Json, question: str) -> bool:
    """Whether the number has a unit, currency or rate, and each accepted answer that it could be has another.

    A question such as "How many eggs are left?" asks for no percentage, although its label names no unit.
    """
    given = _quantity(chosen, reply)
    asks_for_a_count = _ASKS_FOR_A_COUNT.search(question) and not _PERCENTAGE.search(f"{question} {label}")
    if asks_for_a_count and given.units == {"percent"}:
        return True
    if not (given.units or given.per):
        return False
    wanted = [_quantity_of_label(as_text(each)) for each in listed(label)]
    wanted = [each for each in wanted if each and each.value == given.value] or wanted
    return bool(wanted) and all(each and each.clashes_with(given) for each in wanted)


def unasked_limit(chosen: Extracted, reply: str, label: Json, question: str) -> str | None:
    """Words such as `at least` beside the number, unless the label has such words or the question may ask for them."""
    before = _LAYOUT.sub("", reply[max(0, chosen.start - _NEARBY) : chosen.start])
    limit = _LIMIT_BEFORE.search(before) or _LIMIT_AFTER.match(reply, chosen.end)
    return limit[0].strip() if limit and not _ASKS_FOR_A_LIMIT.search(f"{question} {as_text(label)}") else None


def other_noun(chosen: Extracted, reply: str, label: Json) -> tuple[str, str] | None:
    """The words after the number in the reply and in the label, if they differ and are not both known units.

    Only a reader could tell that `12 pallets` are not `12 containers`, while `12 guests` may be `12 people`.
    """
    found = None
    for each in map(as_text, listed(label)):
        number = _number_of_label(each)
        if number and number.value == chosen.value:
            if len(each.split()) > 1 + _MOST_NOUNS:
                return None
            given, wanted = _nouns(reply[chosen.end :]), _nouns(each[number.end :])
            given_unit, wanted_unit = _measure(chosen, reply), _measure(number, each)
            if bool(given_unit) != bool(wanted_unit):
                given, wanted = given_unit or given, wanted or wanted_unit
            in_reply = {_stem(word) for word in re.findall(r"[^\W\d]+", reply.lower())}
            missing = [word for word in wanted if _stem(word) not in in_reply]
            if not (missing and (others := [word for word in given if _stem(word) not in map(_stem, wanted)])):
                return None
            found = others[0], missing[0]
    return found


def _measure(number: Extracted, text: str) -> list[str]:
    """The number's unit as it is written, if it is one of measurement and not money or a thing that is counted."""
    word = _quantity(number, text).written_unit.lower()
    return [word] if unit_symbol(word) not in (None, *MONEY) else []


def _nouns(after_number: str) -> list[str]:
    """The words that say what a number counts, up to the first that goes on with the sentence."""
    phrase = _PHRASE.match(after_number.lower().replace("*", "")[:_NEARBY])
    words = takewhile(lambda word: word not in _GOES_ON, phrase[0].split() if phrase else ())
    return [word for word in words if word not in _NO_NOUNS and not _meanings(word)][:_MOST_NOUNS]


def _stem(word: str) -> str:
    return _SYNONYMS.get(word, word).removesuffix("s")[:4]


def _number_of_label(label: str) -> Extracted | None:
    try:
        return NumberReader(label, "").answer()
    except NoAnswer:
        return None


def _quantity_of_label(label: str) -> _Quantity | None:
    number = _number_of_label(label)
    return number and _quantity(number, label)


def _quantity(number: Extracted, text: str) -> _Quantity:
    value, start, end = number
    before, after = (
        _LAYOUT.sub("", part) for part in (text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY])
    )
    sign = None if after.startswith("$") else _SIGN.search(text, start, end)
    currency = code[1] if (code := _CODE_BEFORE.search(before)) else sign[0] if sign else ""
    if currency == "$" and sign and (country := _BEFORE_A_DOLLAR.search(text, max(0, sign.start() - 3), sign.start())):
        currency = _DOLLAR_OF.get(country[0], f"{country[0]}$")
    after = _BEFORE_A_UNIT.sub("", " ".join(after.partition("\n")[0].split()))
    after = re.sub(r"(?i)\A([ap])\.m\b", r"\1m", after)
    after = _NEGATIVE_POWER.sub(r"/\1\2", after)
    after = _ADVERB.sub(lambda adverb: f"per {_ADVERBS[adverb[0]]}", after)
    found = _UNIT_AFTER.match(after)
    word = found["unit"] if found else ""
    per = _divisors(f" {after}", 0) or _divisors(after, found.end() if found else 0)
    if found and found["hours"]:
        word = f"{unit_symbol(word[: -len(found['hours'])].lower())}h"
    elif word.lower() in _SPEEDS:
        word, per = _SPEEDS[word.lower()], per | {("h", 1)}
    units = _meanings(word)
    # "$20 CAD" is in Canadian dollars alone, while a "$20 day pass" is still in dollars.
    units = units if units & set(CURRENCIES) else units | _meanings(currency)
    return _Quantity(value, units, _power(found) if found else 1, per, word)


def _divisors(text: str, position: int) -> frozenset[tuple[str, int]]:
    """The known units in words such as `/kg/day` or ` per square metre`, which begin at this position."""
    divisors = set()
    while (per := _PER.match(text, position)) and (found := _UNIT_AFTER.match(text, per.end())):
        if symbol := unit_symbol(found["unit"].casefold()):
            divisors.add((symbol, _power(found)))
        position = found.end()
    return frozenset(divisors)


def _power(unit: re.Match[str]) -> int:
    return _POWERS.get((unit["shape"] or unit["power"] or "").strip(" ^"), 1)


def _meanings(word: str) -> set[str]:
    word = word.casefold()
    if meanings := _MEANINGS.get(word.removesuffix("s") if len(word) > 2 else word):
        return meanings
    symbol = word if _SIGN.search(word) else unit_symbol(word)
    return {symbol} if symbol else set()
