"""Reads the unit or currency of an extracted number, so that `5 g` does not pass for `5 mg`."""

import re
from typing import NamedTuple

from eval_assets.graders.extraction.number import NumberReader
from eval_assets.graders.extraction.reader import Extracted, NoAnswer
from eval_assets.graders.units import CURRENCIES, unit_symbol, units_differ_by_case
from eval_assets.model import Json, as_text
from eval_assets.support.equality import listed
from eval_assets.support.numerals import CURRENCY_SIGNS

_NEARBY = 60
_LAYOUT = re.compile(r"\\(?:text|math)[a-z]*|\^\{?\\circ|\\[,;! )]|\bdegrees?\b|[\\{}*_`~°]")
_SIGN = re.compile(f"[{CURRENCY_SIGNS}]")
_CODE_BEFORE = re.compile(rf"\b({'|'.join(CURRENCIES)}) ?\Z", re.IGNORECASE)
# "in" is an inch only where no word follows it, and a dollar sign directly after a number closes a formula.
_UNIT_AFTER = re.compile(rf"\$? *(?!in +\S|\$)(?P<unit>[%{CURRENCY_SIGNS}]|[^\W\d_²³]+(?P<hours>(?<=watt)[ -]hour)?)")
_PER = re.compile(r"(?:\S* ?/ ?|(?:\S+ )?per )([a-z]+)")
_DOLLARS = {"usd", "cad", "aud", "nzd"}
_MEANINGS = {
    **{"$": _DOLLARS, "dollar": _DOLLARS, "¥": {"jpy", "cny"}, "pound": {"gbp", "lb"}, "calorie": {"cal", "kcal"}},
    **{"€": {"eur"}, "£": {"gbp"}, "₹": {"inr"}, "¢": {"cent"}, "%": {"percent"}, "m": {"m", "min"}},
}
"""What each sign may stand for, and each word that names several units."""
_SPEEDS = {"mph": "mi", "kph": "km"}


class _Quantity(NamedTuple):
    value: str
    units: set[str]
    """The symbols of the units that it may have. Empty if it names no known unit."""
    per: str | None
    """The `h` of `km/h`."""
    written_unit: str

    def clashes_with(self, other: "_Quantity") -> bool:
        return bool(
            (self.units and other.units and self.units.isdisjoint(other.units))
            or (self.per and other.per and self.per != other.per)
            or units_differ_by_case(f"1 {self.written_unit}", f"1 {other.written_unit}")
        )


def has_another_unit(chosen: Extracted, reply: str, label: Json) -> bool:
    """Whether the number has a unit or currency, and each accepted answer that it could be has a different one."""
    given = _quantity(chosen, reply)
    if not given.units:
        return False
    wanted = [_quantity_of_label(as_text(each)) for each in listed(label)]
    wanted = [each for each in wanted if each and each.value == given.value] or wanted
    return bool(wanted) and all(each and each.clashes_with(given) for each in wanted)


def _quantity_of_label(label: str) -> _Quantity | None:
    try:
        return _quantity(NumberReader(label, "").answer(), label)
    except NoAnswer:
        return None


def _quantity(number: Extracted, text: str) -> _Quantity:
    value, start, end = number
    before, after = (
        _LAYOUT.sub("", part) for part in (text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY])
    )
    sign = None if after.startswith("$") else _SIGN.search(text, start, end)
    currency = code[1] if (code := _CODE_BEFORE.search(before)) else sign[0] if sign else ""
    after = " ".join(after.partition("\n")[0].split())
    found, rate = _UNIT_AFTER.match(after), _PER.match(after)
    word, per = found["unit"] if found else "", unit_symbol(rate[1]) if rate else None
    if found and found["hours"]:
        word = f"{unit_symbol(word[: -len(found['hours'])].lower())}h"
    elif word.lower() in _SPEEDS:
        word, per = _SPEEDS[word.lower()], "h"
    units = _meanings(word)
    # "$20 CAD" is in Canadian dollars alone, while a "$20 day pass" is still in dollars.
    return _Quantity(value, units if units & set(CURRENCIES) else units | _meanings(currency), per, word)


def _meanings(word: str) -> set[str]:
    word = word.casefold()
    if meanings := _MEANINGS.get(word.removesuffix("s") if len(word) > 2 else word):
        return meanings
    symbol = word if _SIGN.fullmatch(word) else unit_symbol(word)
    return {symbol} if symbol else set()
