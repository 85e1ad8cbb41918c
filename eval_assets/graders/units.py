"""The words that say how much a number stands for: units, currencies and magnitudes."""

import re

# The first spelling of each is its symbol. All are in lower case and in the singular.
_UNITS = """
    g gram gramme gm, mg milligram, μg mcg ug microgram, ng nanogram, kg kilogram kilo, t tonne ton, lb, oz ounce,
    m metre meter, mm millimetre millimeter, cm centimetre centimeter, km kilometre kilometer, nm nanometre nanometer,
    mi mile, ft foot feet, in inch inches, yd yard, l litre liter, ml millilitre milliliter, dl, cl, gal gallon,
    s sec second, ms msec millisecond, min minute, h hr hour, d day, wk week, mo month, yr year, mph, kph,
    b byte, kb kilobyte, mb megabyte, gb gigabyte, tb terabyte, kib, mib, gib, kbps, mbps, gbps,
    w watt, kw kilowatt, mw, gw gigawatt, wh, kwh, mwh, v volt, mv, kv, hz hertz, khz, mhz, ghz, cal calorie, kcal,
    acre, ha hectare, n newton, psi, kpa, rpm, mol mole, mmol, iu, c celsius, f fahrenheit, k kelvin,
    bar, mbar millibar, atm, pa pascal, hpa, mpa, mmhg, kn, kj, amp ampere, ma, mah, ohm, db decibel, knot, btu,
    tsp teaspoon, tbsp tablespoon, pint, quart, am, pm, percent, bp, cent
"""
_MONEY = """
    usd dollar, eur euro, gbp pound, jpy yen, cny yuan, inr rupee, chf franc, cad, aud, nzd, hkd, sgd, sek, nok, dkk,
    aed, brl, mxn, pln, zar
"""
_SYMBOLS = {name: unit.split()[0] for unit in f"{_UNITS},{_MONEY}".split(",") for name in unit.split()}
_SYMBOL_PAIRS = [("mW", "MW"), ("mWh", "MWh"), ("mV", "MV"), ("mHz", "MHz"), *((f"{n}b", f"{n}B") for n in "kKMGT")]
"""Units that only letter case tells apart."""

CURRENCIES = tuple(currency.split()[0] for currency in _MONEY.split(","))
MONEY = {*CURRENCIES, "cent"}
PERIODS = {"d", "wk", "mo", "yr"}
"""The rates that a label may leave out, as `5 mg` does for `5 mg a day`."""
MAGNITUDES = ("dozen", "hundred", "thousand", "lakh", "crore", "million", "billion", "trillion", "mn", "bn", "tn")


def unit_symbol(word: str) -> str | None:
    """The symbol of the unit or currency that a lower-case word names, so `g` for `grams`."""
    return _SYMBOLS.get(word) or _SYMBOLS.get(word.removesuffix("s"))


def units_differ_by_case(label: str, answer: str) -> bool:
    """Whether the answer has only `MW` where the label has `mW`, or the like."""
    wanted = _words_after_numbers(label)
    pairs = [pair for both in _SYMBOL_PAIRS for pair in (both, both[::-1]) if pair[0] in wanted]
    given = _words_after_numbers(answer) if pairs else set()
    return any(unit not in given and other in given for unit, other in pairs)


def _words_after_numbers(text: str) -> set[str]:
    return set(re.findall(r"[0-9]\s?([A-Za-z]+)", text))
