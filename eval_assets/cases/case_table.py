"""Lays cases out as the table that Great Expectations checks: a row for each case, and a column for each field."""

import json
from collections.abc import Callable, Sequence
from operator import attrgetter

from eval_assets.cases.expectations import FailedRows, Suite, run_suite
from eval_assets.model import Case, Json, fields_of, leaves, pick
from eval_assets.support.equality import visible

_as_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False, default=str).encode
_PLAIN_FIELDS = ("id", "tenant", "tags", "must_pass", "checks", "turns", "stratum", "source_id", "reason")


def failed_expectations(cases: Sequence[Case], suite: Suite) -> FailedRows:
    """Run the suite on the cases. Only the columns that it names are built, since a dataset may be large.

    A column is `id`, `tenant` or another field of a case; `input` or `expected`, whole or at a path such as
    `expected.team`; or `labels`, which is all of `expected`, flattened. A `row_condition` may test `stratum`.
    """
    named = [each["kwargs"]["column"] for each in suite.values() if "column" in each["kwargs"]]
    if any("row_condition" in each["kwargs"] for each in suite.values()):
        named.append("stratum")
    readers = {column: _reader(column) for column in ("id", *named)}
    return run_suite(suite, {column: [_cell(read(case)) for case in cases] for column, read in readers.items()})


def column_names(cases: Sequence[Case]) -> list[str]:
    """The columns in which some case has a value, with `input` and `expected` in their parts where they have any."""
    names: dict[str, None] = {}
    for case in cases:
        names |= dict.fromkeys([*leaves(case.input, "input"), *leaves(case.expected, "expected")])
    return ["id", *names, *(name for name in _PLAIN_FIELDS[1:] if any(getattr(case, name) for case in cases))]


def cells_of(cases: Sequence[Case], column: str) -> list[Json]:
    """A column for a team's own expectation, with each text exactly as it is. An unknown column is all None."""
    field, _, path = column.partition(".")

    def read(case: Case) -> Json:
        if field == "expected":
            return _first_label(case, path or None)
        if field == "input":
            return None if is_empty(value := pick(case.input, path or None)) else value
        if column == "turns":
            return [fields_of(turn) for turn in case.turns] or None
        value = getattr(case, column) if column in _PLAIN_FIELDS else None
        return None if value in ((), "") else value

    return [_cell(read(case)) for case in cases]


def is_empty(value: Json) -> bool:
    """Whether there is nothing in the value but white space, at any depth."""
    if isinstance(value, dict):
        is_message = "role" in value and "content" in value
        return is_empty(value["content"]) if is_message else all(map(is_empty, value.values()))
    if isinstance(value, list):
        return all(map(is_empty, value))
    return value is None or (isinstance(value, str) and not visible(value).strip())


def _reader(column: str) -> Callable[[Case], Json]:
    field, _, path = column.partition(".")
    if field == "input":
        return lambda case: _trimmed(pick(case.input, path or None))
    if field == "expected":
        return lambda case: _first_label(case, path or None)
    if field == "labels":
        return lambda case: leaves(case.expected) or None
    return attrgetter(column)


def _trimmed(value: Json) -> Json:
    """An input without the white space around it. An empty one is None, as a blank cell is in any table."""
    if isinstance(value, str):
        return visible(value).strip() or None
    return None if is_empty(value) else value


def _first_label(case: Case, path: str | None) -> Json:
    """The case's label at this path or, in a chain, that of the first turn that has one."""
    label = pick(case.expected, path)
    for turn in case.turns:
        if label is None:
            label = pick(turn.expected, path)
    return label


def _cell(value: Json) -> Json:
    """A value that pandas can hash: an object or a list becomes JSON text, and half a surrogate pair is spelt out."""
    if isinstance(value, dict | list | tuple):
        value = _as_json(value)
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) and not value.isascii() else value
