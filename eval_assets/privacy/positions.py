"""Finds latitudes and longitudes that are exact enough to show a house."""

import re
from collections import Counter
from collections.abc import Iterator

from eval_assets.model import Json
from eval_assets.privacy.spans import PersonalSpan

_COORDINATE_NAME = r"(?<![a-z])(?:lat|latitude|lng|lon|long|longitude)"
FIELD_OF_COORDINATE = re.compile(rf"{_COORDINATE_NAME}$|(?<![a-z])(?:coord(?:inate)?s|gps)$", re.IGNORECASE)

_DECIMALS = r"\.[0-9]{2}([0-9]{2,15})(?![0-9])"
"""The first two decimals stay. They give a place to about a kilometre, so the nearest shop is usually the same."""
_PAIR = re.compile(
    rf"(?<![\w.$€£-])(?P<first>-?[1-8]?[0-9]){_DECIMALS}(?:°? ?[NS])?°?(?:, ?| ?[;|/] ?|%2C| )"
    rf"(?P<second>-?1?[0-9]{{1,2}}){_DECIMALS}"
)
_SOUTH_OF_SPAIN = 38
"""The latitude from which the prime meridian runs through Europe."""
_ITEM_BEFORE, _ITEM_AFTER = re.compile(r"[0-9]\.[0-9]{3,20}, ?\Z"), re.compile(r", ?-?[0-9]+\.[0-9]{3}")
_PATTERNS = [
    re.compile(rf"(?:{_COORDINATE_NAME}|coord(?:inate)?s|gps)[\"']? ?[:=]? ?[\"']?-?[0-9]{{1,3}}{_DECIMALS}", re.I),
    # Well-known text, in which the longitude comes first.
    re.compile(rf"\bPOINT ?Z? ?\( ?-?[0-9]{{1,3}}{_DECIMALS} -?[0-9]{{1,3}}{_DECIMALS}", re.IGNORECASE),
    # Whole numbers of ten millionths of a degree, as in `latE7`.
    re.compile(rf"{_COORDINATE_NAME}_?E7[\"']? ?[:=]? ?[\"']?-?[0-9]{{1,5}}([0-9]{{5}})(?![0-9])", re.IGNORECASE),
    # A pair with decimal commas.
    re.compile(
        r"(?<![\w.,])-?[1-8]?[0-9],[0-9]{2}([0-9]{3,15})(?:[;,]? |;)"
        r"-?1?[0-9]{1,2},[0-9]{2}([0-9]{3,15})(?![0-9]|,[0-9])"
    ),
    # Degrees and minutes, as on a chart. The whole minutes stay, and so do the tens of the seconds.
    re.compile(r"(?<![\w.])[0-9]{1,3}(?:[°º] ?| )[0-5]?[0-9]\.([0-9]{2,6})['′’]? ?[NSEW]\b"),
    re.compile(r"\b[NSEW] ?[0-9]{1,3}(?:[°º] ?| )[0-5][0-9]\.([0-9]{3,6})(?![0-9])"),
    re.compile(r"(?<![\w.])[0-9]{1,3}[°º] ?[0-5]?[0-9]['′’] ?[0-5]?([0-9](?:\.[0-9]{1,6})?)\\?[\"″”'′]{1,2} ?[NSEW]\b"),
]


def are_coordinates(value: Json) -> bool:
    """Whether a list of two numbers, or an object of `x` and `y`, looks like a position, whatever its field is called.

    Two numbers below 1 are more often scores, and a number with many decimals is more often the result of a sum.
    """
    pair = [*value.values()] if isinstance(value, dict) and value.keys() == {"x", "y"} else value
    if not (isinstance(pair, list) and len(pair) == 2 and all(isinstance(each, float) for each in pair)):
        return False
    small, large = sorted(map(abs, pair))
    return small <= 90 and 1 <= large <= 180 and all(4 <= len(repr(each).partition(".")[2]) <= 8 for each in pair)


def positions(text: str) -> Iterator[PersonalSpan]:
    for pattern in _PATTERNS:
        for match in pattern.finditer(text):
            yield from (PersonalSpan(*match.span(group), "position") for group in range(1, pattern.groups + 1))
    for pair in _pairs(text):
        yield from (PersonalSpan(*pair.span(group), "position") for group in (2, 4))


def _pairs(text: str) -> Iterator[re.Match[str]]:
    """Two items of a longer list are a position only if they are part of a track, whose points lie close together."""
    # A first number below 1 is more often a score, unless it is a longitude near Greenwich.
    pairs = [each for each in _PAIR.finditer(text) if int(each["first"]) or abs(int(each["second"])) >= _SOUTH_OF_SPAIN]
    places = Counter(pair.group("first", "second") for pair in pairs)
    for pair in pairs:
        follows_an_item = _ITEM_BEFORE.search(text, max(0, pair.start() - 24), pair.start())
        is_in_a_track = places[pair.group("first", "second")] > 1 and pair["first"] != pair["second"]
        if is_in_a_track or not (follows_an_item or _ITEM_AFTER.match(text, pair.end())):
            yield pair
