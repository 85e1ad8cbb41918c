"""Finds dates of birth, and writes another date in the same spelling."""

import calendar
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from eval_assets.model import Json

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = rf"(?:{'|'.join(_MONTHS)}|sept|{'|'.join(name[:3] for name in _MONTHS)})"
_DAY, _YEAR = r"[0-3]?\d(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
_ANY_YEAR = rf"(?:{_YEAR}|['\u2019]?\d\d(?![:a-z]))"
_DIGITS_ONLY = re.compile(rf"[0-3]\d[0-3]\d(?:{_YEAR}|\d\d)")
"""A date with the year last and no separators, such as 030481."""
_DATE = re.compile(
    rf"(?<![\w./-])(?:{_YEAR}(?:[./-][01]?\d[./-][0-3]?\d|[01]\d[0-3]\d)"
    rf"|[0-3]?\d ?[./-] ?[0-3]?\d ?[./-] ?(?:{_YEAR}|\d\d)|[0-3]?\d [0-3]?\d {_YEAR}"
    rf"|{_DIGITS_ONLY.pattern}|(?:(?<=date\()|(?<=datetime\()){_YEAR}, [01]?\d, [0-3]?\d"
    rf"|{_DAY}\.?(?: of)?[ /-]?{_MONTH}\.?,?[ /-]?{_ANY_YEAR}|{_MONTH}\.?[ /-]{_DAY},?[ /-]{_ANY_YEAR})"
    r"(?![0-9]|[./-][0-9])"
    rf"|(?<![0-9]){_YEAR} ?[年년] ?[01]?\d ?[月월] ?[0-3]?\d(?= ?[日일])",
    re.IGNORECASE,
)
_PART = re.compile(rf"(\A\d{{4}}|(?<=\d{{4}})\d\d|\d+)(st|nd|rd|th)?|{_MONTH}", re.IGNORECASE)
_PART_OF_DIGITS = re.compile(r"(\A\d\d|(?<=\A\d\d)\d\d|\d+)(st|nd|rd|th)?")
_FIELD = re.compile(r"(.*?)[ _-]?(year|month|day)(?:[ _-]?of[ _-]?(birth))?", re.IGNORECASE)
_BIRTH = re.compile(
    r"(?<![a-z])(?:born(?:ed)?|b(?=\. \d)|(?:(?<=\()|(?<=, ))b(?=\. ?\Z)|birth(?:day|date)?|bday|d\.?o\.?b"
    r"|geboren|geburtsdatum|naissance|nacimiento|nascimento|nascita|生年月日|出生|生日|生まれ|생년월일)(?![a-z])",
    re.IGNORECASE,
)
_CUE = re.compile(rf"{_BIRTH.pattern}[^.\d]{{0,24}}\.?[:\s]{{0,3}}$", re.IGNORECASE)
_CUE_OF_DIGITS = re.compile(rf"{_BIRTH.pattern}(?: is| on)?\W{{1,4}}$", re.IGNORECASE)
_START_OF_CELL = re.compile(r"(?:[,;|\t] ?\\?[\"']?|date\()\Z")
_END_OF_CELL = re.compile(r"\\?[\"']? ?(?:[,;|\t)\]\r\n]|\Z)")
_FIRST_YEAR_OF_RECORDS = 2010
"""An earlier date in a customer's row is more likely a birth than an order or a sign-up."""
_NEARBY = 120


class WrittenDate(NamedTuple):
    """A date in a text. In one such as 04/05/1990, the day and the month may really be the other way round."""

    start: int
    end: int
    year: int
    month: int
    day: int

    @property
    def key(self) -> tuple[int, ...]:
        """Equal for all spellings of one date, whichever way round they are and however long their year is."""
        return self.year % 100, *sorted((self.month, self.day))


def dates(text: str) -> Iterator[WrittenDate]:
    for match in _DATE.finditer(text):
        parts = list(_part_pattern(match[0]).finditer(match[0]))
        value = {role: _number(part) for role, part in zip(_roles(parts), parts, strict=True)}
        if 1 <= value["month"] <= 12 and 1 <= value["day"] <= calendar.monthrange(2000, value["month"])[1]:
            yield WrittenDate(*match.span(), **value)


def birth_dates(text: str, cue: str) -> Iterator[WrittenDate]:
    """The dates that follow a word such as "born". `cue` is read as standing before the text.

    A date before 2020 is seldom that of an order, so it counts if such a word is anywhere near it. An older one in a
    customer's row needs none.
    """
    for found in dates(text):
        before = text[max(0, found.start - _NEARBY) : found.start]
        before = before if found.start > _NEARBY else f"{cue}: {before}"
        is_recent = found.year >= 2020 or 20 <= found.year < 40
        if _DIGITS_ONLY.fullmatch(text, found.start, found.end):  # It could be any number, so the cue must touch it.
            if _CUE_OF_DIGITS.search(before):
                yield found
        elif (
            _CUE.search(before)
            or (not is_recent and _BIRTH.search(before + text[found.start : found.end + _NEARBY]))
            or _is_in_a_persons_row(text, found)
        ):
            yield found


def _is_in_a_persons_row(text: str, found: WrittenDate) -> bool:
    """Whether an old date is a whole cell of a row that has no headings, beside a value that was masked with #."""
    if not 1900 < found.year < _FIRST_YEAR_OF_RECORDS:
        return False
    before, after = text[max(0, found.start - _NEARBY) : found.start], text[found.end : found.end + _NEARBY]
    is_cell = _START_OF_CELL.search(before) and _END_OF_CELL.match(after)
    return bool(is_cell) and "######" in before + after


def date_fields(fields: Mapping[str, Json]) -> Iterator[tuple[str, str, list[str]]]:
    """Each date whose year, month and day are fields: what their names share, the date in ISO form, and their keys."""
    groups: dict[str, dict[str, str]] = {}
    for key, value in fields.items():
        if (name := _FIELD.fullmatch(str(key)[:60])) and re.fullmatch(r"[0-9]{1,4}", str(value)[:5]):
            groups.setdefault(name[1] or name[3] or "", {})[name[2].lower()] = key
    for shared, by_role in groups.items():
        if len(by_role) == 3:
            keys = [by_role[role] for role in ("year", "month", "day")]
            yield shared, "-".join(str(fields[key]) for key in keys), keys


def respelt(written: str, year: int, month: int, day: int) -> str:
    """Another date in the spelling of `written`."""
    roles = iter(_roles(list(_part_pattern(written).finditer(written))))
    is_padded = not re.search(r"[A-Za-z,]|(?<!\d)\d(?!\d)", written)

    def new_part(part: re.Match[str]) -> str:
        role = next(roles)
        if role == "year":
            return f"{year % 10 ** len(part[1]):0{len(part[1])}}"
        if not part[1]:
            name = _MONTHS[month - 1] if part[0].lower() in _MONTHS else _MONTHS[month - 1][:3]
            return name.upper() if part[0].isupper() else name if part[0].islower() else name.title()
        number = month if role == "month" else day
        ordinal = {1: "st", 2: "nd", 3: "rd"}.get(number % 10 if number // 10 != 1 else 0, "th") if part[2] else ""
        return f"{number:0{2 if is_padded or part[1][0] == '0' else 1}}{ordinal}"

    return _part_pattern(written).sub(new_part, written)


def _part_pattern(written: str) -> re.Pattern[str]:
    return _PART_OF_DIGITS if _DIGITS_ONLY.fullmatch(written) else _PART


def _roles(parts: list[re.Match[str]]) -> tuple[str, str, str]:
    if len(parts[0][1] or "") == 4:
        return "year", "month", "day"
    is_month_first = not parts[0][1] or (parts[1][1] and int(parts[1][1]) > 12)
    return ("month", "day", "year") if is_month_first else ("day", "month", "year")


def _number(part: re.Match[str]) -> int:
    return int(part[1]) if part[1] else [name[:3] for name in _MONTHS].index(part[0].casefold()[:3]) + 1
