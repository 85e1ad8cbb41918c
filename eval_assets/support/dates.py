"""Reads the spellings that a spreadsheet gives to an ISO date or time when it saves a file."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

ISO = re.compile(r"(?<![0-9])[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[tT ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?(?![0-9])")

_DAYS = (
    *("%d/%m/{}", "%m/%d/{}", "%d-%m-{}", "%m-%d-{}", "%d.%m.{}"),
    *("%d %b {}", "%d %B {}", "%d-%b-{}", "%b %d, {}", "%B %d, {}", "%A, %B %d, {}", "%A, %d %B {}"),
)
_DAY_FORMATS = (*(day.format(year) for year in ("%Y", "%y") for day in _DAYS), "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d")
_CLOCK = re.compile(r"(?:\A|[ t])([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?(?: ?([ap])m)?\Z")
_SERIAL = re.compile(r"[1-7][0-9]{4}(?:\.[0-9]+)?")
_SERIAL_ZERO = datetime.fromisoformat("1899-12-30")
_LONGEST = 50


def iso_date(text: str) -> datetime | None:
    """The moment that `text` is, if it is written as 2026-03-14, with or without a time."""
    with suppress(ValueError):
        return datetime.fromisoformat(text) if ISO.fullmatch(text) else None
    return None


def date_readings(text: str) -> set[datetime]:
    """Every moment that a lower-case label may stand for. `02/04/2026` has two, and `46095` is a serial number."""
    if len(text) > _LONGEST:
        return set()
    if _SERIAL.fullmatch(text):
        return {_SERIAL_ZERO + timedelta(seconds=round(float(text) * 86400))}
    clock = _CLOCK.search(text)
    day, time = (text[: clock.start()], _since_midnight(clock)) if clock else (text, timedelta())
    readings = set()
    for spelling in _DAY_FORMATS if day[-2:].isdecimal() else ():
        with suppress(ValueError, OverflowError):
            readings.add(datetime.strptime(day, spelling) + time)  # noqa: DTZ007 (a spreadsheet has no time zones)
    return readings


def time_of_day(text: str) -> timedelta | None:
    """The time that a lower-case text such as `14:30` or `2:30:00 pm` is."""
    clock = _CLOCK.fullmatch(text)
    return _since_midnight(clock) if clock else None


def _since_midnight(clock: re.Match[str]) -> timedelta:
    hours, minutes, seconds, half = clock.groups()
    hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
    return timedelta(hours=hour, minutes=int(minutes), seconds=int(seconds or 0))
