"""Recognises labels that a spreadsheet or pandas rewrote when it saved the dataset."""

import re
from decimal import Decimal

from eval_assets.model import Case, Json, as_text
from eval_assets.support.dates import date_readings, iso_date, time_of_day
from eval_assets.support.equality import fold, grouping_key, normalised
from eval_assets.support.numerals import CURRENCY_SIGNS, MINUS, number, respell_numbers

_TABLE_ROW = re.compile(r".*?\.(?:[ct]sv(?:\.gz)? line|xls[xm] row) \d", re.IGNORECASE)
_WITH_UNIT = re.compile(
    rf"(?:[a-z]{{0,3}}[{CURRENCY_SIGNS}]|[a-z]{{3}} )?({MINUS}?[0-9.]+) ?([%{CURRENCY_SIGNS}]|°?[^\W\d]{{1,12}})?"
)
_ERROR = re.compile(r"#(?:n/a|name\?|(?:value|ref|div/0|num|null|spill)!?)|#{5,}")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DAY_AND_MONTH = re.compile(rf"[0-9]{{1,2}}-{_MONTH}|{_MONTH}-[0-9]{{2}}")
_BECOMES_A_DATE = re.compile(rf"[0-9]{{1,4}}[-/][0-9]{{1,2}}|{_MONTH}[a-z]* ?[0-9]{{1,2}}")
_TRANSLATED = {
    "true": ("wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"),
    "false": ("falsch", "faux", "falso", "onwaar"),
}


def is_from_table(case: Case) -> bool:
    return _TABLE_ROW.match(case.source) is not None


def resaving_doubt(answer: Json, label: Json) -> str | None:
    """If a spreadsheet could have turned this very answer into the label, say how, and what to do. Otherwise None."""
    if isinstance(answer, dict | list) or isinstance(label, dict | list):
        return None
    given, wanted = normalised(answer), normalised(label)
    if given == wanted:
        return None
    if _ERROR.fullmatch(wanted):
        return "the label is a spreadsheet's error value. Type it again, in a column formatted as text"
    if (date := iso_date(given)) and len(readings := date_readings(wanted)) > 1 and date in readings:
        return "the label's day and month can be read both ways. Write dates as 2026-03-14"
    if change := _change_of_number(as_text(answer).strip(), label) or _change_of_format(given, wanted):
        return f"{change}. If a spreadsheet did that, mend the label and format its column as text"
    return None


def change_of_identifier(given: str, label: Json) -> str | None:
    """How a spreadsheet, taking these digits for a number, could have turned them into the label. Otherwise None."""
    written, wanted = fold(as_text(label)), grouping_key(label)
    if given.isdecimal() and given != wanted and (given.lstrip("0") or "0") == wanted:
        return "the label is the answer without its leading zeros"
    if given.isascii() and given.isdecimal() and 11 < len(given) < 100:
        rounded = re.fullmatch(r"[0-9](?:[.,]([0-9]+))?e\+[0-9]+", written)
        if rounded and f"{Decimal(given):.{len(rounded[1] or '')}e}" == written.replace(",", "."):
            return "the label is the answer rounded to scientific notation"
        if len(given) > 15 and wanted == given[:15].ljust(len(given), "0"):
            return "the label is the answer with only its first 15 digits kept"
    return None


def _change_of_number(given: str, label: Json) -> str | None:
    if change := change_of_identifier(given, label):
        return change
    written = fold(as_text(label))
    if not (plain := number(given)):
        return None
    if re.fullmatch(r"-?[0-9]{1,3}[.,][0-9]{3}", written):
        readings = (number(re.sub("[.,]", "", written)), number(written.replace(",", ".")))
        return "the label's separator can mark thousands or decimals" if plain in readings else None
    amount = _WITH_UNIT.fullmatch(respell_numbers(written))
    if amount and (value := number(amount[1].replace(MINUS, "-"))):
        if amount[2] == "%" and Decimal(value) == 100 * Decimal(plain):
            return "the label is the answer as a percentage"
        if value == plain and amount[0] != amount[1]:
            return "the label is the answer with a unit or currency added"
    return None


def _change_of_format(given: str, wanted: str) -> str | None:
    if wanted in _TRANSLATED.get(given, ()):
        return "the label is the answer's true or false in another language"
    if _DAY_AND_MONTH.fullmatch(wanted) and _BECOMES_A_DATE.fullmatch(given):
        return "the label has been turned into a date"
    if (time := time_of_day(given)) is not None and time == time_of_day(wanted):
        return "the label is the answer's time in another format"
    return None
