"""Reads a time as databases, loggers and spreadsheets write it, and never guesses between two readings."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from dateutil import parser

EPOCH_RANGE = (631_152_000, 4_102_444_800)
"""The years 1990 to 2099, in seconds. So narrow a range tells the units apart."""
EPOCH_UNITS = (1, 10**3, 10**6, 10**9)

_NUMBER = re.compile(r"\d{5,}(?:[.,]\d+)?")
_CLOCK = re.compile(
    r"(?:T|:|\bat )?(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([AP])\.?M\b\.?)?\s*"
    r"(?:(?:UTC|GMT)?\s*([+-])(\d\d?):?(\d\d)?(?:\s*\([^)]*\)|\s+[A-Z]{3,5}\b)?|([A-Z]{1,5})$)?",
    re.IGNORECASE,
)
_UNREADABLE = "is not a time that can be read. Write it like 2026-03-01T14:30:00Z, or as seconds since 1970"


def read_time(value: object, zone: tzinfo, date_order: str | None) -> datetime:
    """The time in UTC.

    A time with no offset is read as being in `zone`. A ValueError's message is written to follow the column's name.
    """
    try:
        if isinstance(value, str):
            moment = _from_text(value.strip(), zone, date_order)
        elif isinstance(value, int | float):
            moment = _from_number(float(value))
        else:
            raise ValueError(_UNREADABLE)
        return (moment if moment.tzinfo else datetime.combine(moment, moment.time(), zone)).astimezone(UTC)
    except OverflowError:
        raise ValueError(_UNREADABLE) from None


def _from_number(number: float) -> datetime:
    for unit in EPOCH_UNITS:
        if EPOCH_RANGE[0] <= number / unit < EPOCH_RANGE[1]:
            return datetime.fromtimestamp(number / unit, UTC)
    if 32_874 <= number < 73_051:  # a spreadsheet's day number
        return datetime.fromisoformat("1899-12-30") + timedelta(seconds=round(number * 86_400))
    if 2_447_892 <= number < 2_488_070:  # SQLite's julianday()
        return datetime.fromtimestamp(round((number - 2_440_587.5) * 86_400, 3), UTC)
    if len(digits := f"{number:.0f}") in (8, 14):
        try:
            return datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}")
        except ValueError:
            pass
    raise ValueError(_UNREADABLE)


def _from_text(text: str, zone: tzinfo, date_order: str | None) -> datetime:
    if text[4:5] != "-" and _NUMBER.fullmatch(text):
        return _from_number(float(text.replace(",", ".")))
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if len(text) > 100:
            raise ValueError(_UNREADABLE) from None
    if not (clock := _CLOCK.search(text)):
        return _day(text, date_order)
    hour, minute, second, fraction, half, sign, offset_hours, offset_minutes, name = clock.groups()
    day = _day(f"{text[: clock.start()]} {text[clock.end() :]}".strip(" ,"), date_order)
    try:
        moment = day.replace(
            hour=int(hour) % 12 + 12 * (half.upper() == "P") if half else int(hour),
            minute=int(minute),
            second=int(second or 0),
            microsecond=int(f"{fraction or ''}000000"[:6]),
        )
        if sign:
            offset = timedelta(hours=int(offset_hours), minutes=int(offset_minutes or 0))
            return moment.replace(tzinfo=timezone(-offset if sign == "-" else offset))
    except ValueError:
        raise ValueError(_UNREADABLE) from None
    if not name:
        return moment
    # A short name such as CST means several zones, so it is read only as a name of the configured one.
    for reading in (moment.replace(tzinfo=UTC), moment.replace(tzinfo=zone), moment.replace(tzinfo=zone, fold=1)):
        if reading.tzname() == {"Z": "UTC", "GMT": "UTC"}.get(name.upper(), name.upper()):
            return reading
    raise ValueError(f"is in the zone '{name}'. Set `production.timezone` to that zone, such as America/New_York")


@lru_cache(maxsize=4096)
def _day(text: str, date_order: str | None) -> datetime:
    """Midnight of a date that is spelt in full."""
    if numeric := re.fullmatch(r"(\d\d?)([ ./-]) ?(\d\d?)\2 ?(\d\d|\d{4})\.?", text):
        first, second, year = int(numeric[1]), int(numeric[3]), f"20{numeric[4]}"[-4:]
        if date_order is None and first != second and max(first, second) <= 12:
            raise ValueError(
                f"holds {text}, which could have the day or the month first. "
                "Set `production.date_order` to day_first or month_first"
            )
        month, day = (
            (second, first) if date_order == "day_first" or (not date_order and first > 12) else (first, second)
        )
        if month > 12 and date_order:
            raise ValueError(f"holds {text}, which is not {date_order}. Correct it, or `production.date_order`")
        text = f"{year}-{month:02}-{day:02}"
    try:
        # dateutil fills what is missing from the default, so two defaults show whether anything was.
        defaults = map(datetime.fromisoformat, ("2000-01-01", "2001-03-02"))
        one, other = (parser.parse(text, default=default, tzinfos=_no_zone) for default in defaults)
    except (ValueError, ArithmeticError):
        raise ValueError(_UNREADABLE) from None
    if one != other:
        raise ValueError(_UNREADABLE)
    return one


def _no_zone(name: str | None, offset: int | None) -> None:
    if name or offset:
        raise ValueError(_UNREADABLE)
