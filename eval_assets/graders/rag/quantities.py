"""Finds the changes around a number that a natural language inference model overlooks: its unit, bound or order."""

import re
from collections.abc import Sequence

from eval_assets.graders.units import unit_symbol
from eval_assets.support.equality import fold
from eval_assets.support.numerals import respell_numbers

_NUMBER = re.compile(r"([$€£]?)(?<![\d.])(\d+(?:\.\d+)?)[ -]?(?:°|degrees? (?=celsius|fahrenheit))?(%|[^\W\d]*)")
_IN_A_NAME = re.compile(r"(?:(?<=[a-z] )[A-Z][A-Za-z]{1,30} |[A-Za-z])(\d+)")
"""The number in `fault E14` or `the Model 8`. The word after it need not be a unit."""
_NO_UNIT = frozenset(
    """
    a after an and are as at before but by can each every for from has have if in is must of on or per that the to until
    was were when which will with
    """.split()  # noqa: SIM905
)
_SIGNS = {"$": "usd", "€": "eur", "£": "gbp", "%": "percent"}
_MORE, _LESS = "(?:more|longer|greater|higher|later|older)", "(?:less|fewer|shorter|lower|earlier|younger)"
_BOUND = re.compile(
    rf"\b(?:(?P<upper>not? {_MORE} than|not exceed|{_LESS} than|at most|up to|within|under|below|max(?:imum)?|"
    rf"or {_LESS})|(?P<lower>not? {_LESS} than|{_MORE} than|at least|over|above|exceed(?:s|ing)?|minimum|or {_MORE}))\b"
)
_LIMIT = re.compile(r"\b(?:cap(?:s|ped)?|limit(?:s|ed)?)\b")
_NEAR = 2
"""A bound belongs to a number that is at most this many words away, as in `a maximum of 3`."""
_ORDER = re.compile(r"\b(before|after) (?:(?:the|an?|your?) )?(\w{1,4})")


def changes_a_quantity(claim: str, stated: Sequence[str]) -> bool:
    """Whether the claim has `3 psi` or `at most 3 bar` where the sentences have `3 bar`, or `before` for `after`."""
    named = set(_IN_A_NAME.findall(claim))
    claim, *stated = (respell_numbers(fold(each)) for each in (claim, *stated))
    for found in _NUMBER.finditer(claim):
        same = [each for sentence in stated for each in _NUMBER.finditer(sentence) if each[2] == found[2]]
        unit, units = _unit(found), {_unit(each) for each in same}
        is_a_unit = unit and (found[2] not in named or unit_symbol(unit))
        if same and is_a_unit and not units & {unit, ""}:
            return True
        if same and not _bounds_near(found) <= set().union(*map(_bounds_stated, same)):
            return True
    return _reverses_an_order(claim, " ".join(stated))


def _unit(number: re.Match[str]) -> str:
    word = number[1] or number[3]
    return "" if word in _NO_UNIT else _SIGNS.get(word) or unit_symbol(word) or word.removesuffix("s")


def _bounds(text: str) -> set[str | None]:
    return {each.lastgroup for each in _BOUND.finditer(text)}


def _bounds_near(number: re.Match[str]) -> set[str | None]:
    """`upper` or `lower` for each bound just before the number, or just after it, as in `3 bar or more`."""
    text = number.string
    return {
        each.lastgroup
        for each in _BOUND.finditer(text)
        if (each.end() <= number.start() and len(text[each.end() : number.start()].split()) <= _NEAR)
        or (each.start() == number.end() + 1 and each[0].startswith(("or ", "at ", "max", "min")))
    }


def _bounds_stated(number: re.Match[str]) -> set[str | None]:
    """A passage may name the bound earlier in the sentence, as in `The maximum load of the shelf is 9 kg.`"""
    lead = re.split(r"\d", number.string[: number.start()])[-1]
    return _bounds_near(number) or _bounds(lead) or ({"upper"} if _LIMIT.search(lead) else set())


def _reverses_an_order(claim: str, stated: str) -> bool:
    """Whether the claim's `before` or `after` is the opposite of the only one stated, or of that for the same event."""
    orders = set(_ORDER.findall(stated))
    for word, event in set(_ORDER.findall(claim)) - orders:
        if orders and (word not in dict(orders) or any(event == its_event for _, its_event in orders)):
            return True
    return False
