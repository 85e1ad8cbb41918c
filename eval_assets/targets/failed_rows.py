"""Finds a failure that a row of results reports in a column which no field reads."""

import re
from collections.abc import Mapping, Sequence

from eval_assets.model import Json, as_text, pick
from eval_assets.support.failure_reports import is_error
from eval_assets.tables.columns import find_column

_SIGNS = ("error_message", "exception", "status", "status_code")
_FAILED_STATUS = re.compile(r"error|errored|crashed|time[d _]{0,2}out|5\d\d(?:\.0)?", re.IGNORECASE)
_FAILED_OR_GRADE = re.compile(r"fail(?:ed|ure)?", re.IGNORECASE)


def columns_that_report_failure(unused: Sequence[str]) -> dict[str, str]:
    """By its usual name, each such column as it is spelt among the `unused` ones."""
    return {sign: name for sign in _SIGNS if (name := find_column(sign, unused))}


def failure_in(row: Json, columns: Mapping[str, str], *, may_be_graded: bool) -> str | None:
    """What the row says has gone wrong. `columns` come from `columns_that_report_failure`.

    In a row that `may_be_graded`, the status `failed` may be an earlier grade, and so is no failure of the call.
    """
    for sign, column in columns.items():
        text = as_text(pick(row, column)).strip()
        has_failed = _FAILED_STATUS.fullmatch(text) or (not may_be_graded and _FAILED_OR_GRADE.fullmatch(text))
        if has_failed if sign.startswith("status") else is_error(text):
            return f"the column {column} reports a failure (`columns: {{error: null}}` ignores it): {text}"
    return None
