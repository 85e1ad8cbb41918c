"""A tier's `expectations`: the team's own checks on its cases, written as Great Expectations defines them."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from eval_assets.cases import expectations
from eval_assets.cases.case_table import cells_of, column_names
from eval_assets.cases.expectations import Columns, Suite
from eval_assets.cases.validation import rows_named
from eval_assets.errors import BadInput, suggest
from eval_assets.model import Case, Finding, Json, pick
from eval_assets.support.equality import listed
from eval_assets.support.patterns import TOO_SLOW, compiled, is_too_slow_in_re
from eval_assets.support.spec import Spec

_ABOUT_THE_HEADER = re.compile(r"expect_table_column|expect_column_to_exist")
_ARITHMETIC = re.compile(r"_(mean|median|sum|stdev|quantile|z_scores|outliers|increasing|decreasing|greater_than_b)")
_BOUNDS_A_COUNT = re.compile(r"_(lengths|count|proportion)_")
_NUMBER = re.compile(r"\s*[-+]?(\d{1,30}\.?\d*|\.\d+)([eE][-+]?\d\d?)?\s*")
_OWN = "the expectation"


class Expectation(Spec):
    """A check of the team's own on the tier's cases, as Great Expectations stores one in a suite."""

    type: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
    """Such as `expect_column_values_to_be_in_set`."""
    kwargs: dict[str, JsonValue] = {}
    """Its arguments. A column is a field of a case, such as `input`, `expected.team` or `tenant`."""
    name: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=100)] | None = None
    """The name of its asset check. By default, the type and the column."""
    blocking: bool | None = None
    """A failure stops the run before any call. By default it does, unless `severity` is `warning` or `info`."""
    severity: Literal["critical", "warning", "info"] = "critical"
    """As in Great Expectations."""
    description: str | None = None
    """Shown with the asset check."""
    id: str | None = None
    """Not used. It is accepted so that a saved suite can be pasted in, as are `meta` and `notes`."""
    meta: dict[str, JsonValue] | None = None
    """Not used."""
    notes: str | list[str] | None = None
    """Not used."""

    @model_validator(mode="after")
    def _able_to_fail(self) -> Self:
        given = {key: value for key, value in self.kwargs.items() if value is not None}
        for pattern in self.patterns:
            compiled(pattern)
        needs_one_of = {
            "_between": ("min_value", "max_value", "quantile_ranges"),
            "_regex": ("regex",),
            "_regex_list": ("regex_list",),
            "_not_be_in_set": ("value_set",),
        }
        for ending, keys in needs_one_of.items():
            if self.type.endswith(ending) and all(given.get(key, "") in ("", []) for key in keys):
                raise ValueError(f"this could never fail. Give it {' or '.join(f'`{key}`' for key in keys[:2])}.")
        if given.get("mostly") == 0:
            raise ValueError("with `mostly: 0` this could never fail. Raise it, or set `blocking: false`.")
        return self

    @property
    def check_name(self) -> str:
        return self.name or re.sub(r"[^A-Za-z0-9_]+", "_", "_".join([self.type, *self.columns]))

    @property
    def patterns(self) -> list[str]:
        return [str(each) for key in ("regex", "regex_list") for each in listed(self.kwargs.get(key) or [])]

    @property
    def blocks(self) -> bool:
        return self.severity == "critical" if self.blocking is None else self.blocking

    @property
    def columns(self) -> list[str]:
        """The columns whose cells it judges."""
        named = (self.kwargs.get(key) for key in ("column", "column_A", "column_B", "column_list"))
        about_cells = self.type == "expect_column_to_exist" or not _ABOUT_THE_HEADER.match(self.type)
        return [str(column) for each in named if each and about_cells for column in listed(each)]


def _distinct_names(items: list[Expectation]) -> list[Expectation]:
    for name, count in Counter(each.check_name for each in items).items():
        if count > 1:
            raise ValueError(f"{count} expectations would be the asset check '{name}'. Give each its own `name`.")
    return items


Expectations = Annotated[list[Expectation], AfterValidator(_distinct_names)]


def check_expectations(
    cases: Sequence[Case], items: Sequence[Expectation], columns: Mapping[str, str]
) -> list[Finding]:
    """A finding for each expectation. Raises BadInput for a definition that Great Expectations does not take.

    With `columns`, the tier's mapping, a field may also be named as the user's own file or table names it.
    """
    fields = {column: field for field, column in columns.items() if column}
    header = column_names(cases)
    with expectations.same_process():
        return [_finding(each, cases, header, fields) for each in items]


def _finding(item: Expectation, cases: Sequence[Case], header: list[str], fields: Mapping[str, str]) -> Finding:
    def finding(message: str, *, passed: bool = False, measured: bool = True) -> Finding:
        # A dataset with no cases never passes, and its own check says why.
        blocking = item.blocks and bool(cases)
        text = f"{item.check_name}: {message}"
        return Finding(name=item.check_name, passed=passed, blocking=blocking, measured=measured, message=text)

    table = _table(item, cases, header, fields)
    texts = {str(cell) for column in item.columns for cell in table[column] if cell is not None}
    if item.patterns and is_too_slow_in_re(item.patterns, texts):
        return finding(f"not checked, since on one case {TOO_SLOW}.", measured=False)
    answer = expectations.ask(_suite(item), table)
    if answer.invalid:
        raise BadInput(f"expectations: {item.check_name}: {answer.invalid}")
    if not cases:
        return finding("not checked, since there are no cases.", measured=False)
    for column, cells in table.items():
        if all(cell is None for cell in cells):
            hint = suggest(column, header)
            return finding(f"none of the {len(cases):,} cases has a value in `{column}`. {hint}", measured=False)
    if answer.undecided:
        return finding(
            f"Great Expectations could not evaluate it on these cases ({answer.undecided}). Check that it works on a "
            "pandas DataFrame, and that the cells are of the type that it compares.",
            measured=False,
        )
    if empty := [column for column in item.columns if f"filled {column}" in answer.failed]:
        return finding(f"no case that meets its `row_condition` has a value in `{empty[0]}`.", measured=False)
    if _OWN not in answer.failed:
        return finding(f"met, on {len(cases):,} cases.", passed=True)
    if rows := answer.failed[_OWN]:
        return finding(f"not met by {len(rows):,} of {len(cases):,} cases: {rows_named([cases[n] for n in rows])}.")
    return finding(f"not met by the {len(cases):,} cases taken together.")


def _suite(item: Expectation) -> Suite:
    """The expectation, and beside it one for each of its columns that fails if it had no cell to judge.

    Great Expectations passes most expectations on a column that is empty in the rows that they look at.
    """
    ignored = ("result_format", "catch_exceptions", "batch_id")
    kwargs = json.loads(json.dumps({key: value for key, value in item.kwargs.items() if key not in ignored}))
    suite: Suite = {_OWN: {"type": item.type, "kwargs": kwargs}}
    if kwargs.get("row_condition"):
        condition = {key: kwargs[key] for key in ("row_condition", "condition_parser") if key in kwargs}
        for column in item.columns:
            suite[f"filled {column}"] = expectations.some_value_in(column, **condition)
    return suite


def _table(item: Expectation, cases: Sequence[Case], header: list[str], fields: Mapping[str, str]) -> Columns:
    """The columns that the expectation needs, each in the type that it compares."""
    compared: dict[str, list[Json]] = {column: [] for column in (header if _ABOUT_THE_HEADER.match(item.type) else [])}
    for column in item.columns:
        compared[column] = _compared_with(item)
    for column, values in _conditions(item.kwargs.get("row_condition"), [*header, *fields]):
        compared[column] = [*compared.get(column, []), *values]
    table = {}
    for column, values in (compared or {"id": []}).items():
        cells = cells_of(cases, column)
        if column in fields and all(cell is None for cell in cells):
            cells = cells_of(cases, fields[column])
        table[column] = _typed_like(cells, values)
    return table


def _compared_with(item: Expectation) -> list[Json]:
    """Values of the kinds that the expectation compares its cells with."""
    if _ARITHMETIC.search(item.type):
        return [0]
    keys = ("value_set",) if _BOUNDS_A_COUNT.search(item.type) else ("value_set", "min_value", "max_value")
    return [value for key in keys for value in listed(item.kwargs.get(key, []))]


def _conditions(condition: Json, known: Collection[str]) -> Iterator[tuple[str, list[Json]]]:
    """Each column that a row condition tests, with the values that it is compared with."""
    if isinstance(condition, str):  # the older form, such as `col("tenant") == "acme"` or `total > 5`
        for column in known:
            if found := re.search(rf"(?<![\w.]){re.escape(column)}(?![\w.])[\"'`)\s]*([<>=!]+\s*-?\d)?", condition):
                yield column, [0] if found[1] else []
    elif isinstance(condition, dict):
        if column := pick(condition, "column.name"):
            yield str(column), listed(condition.get("parameter", []))
        for each in condition.get("conditions") or ():
            yield from _conditions(each, known)


def _typed_like(cells: list[Json], values: list[Json]) -> list[Json]:
    """Every cell of a CSV file is text. Read as a number or a boolean each one that is compared with such values."""
    booleans = {"true": True, "false": False} if any(isinstance(each, bool) for each in values) else {}
    numbers = any(isinstance(each, int | float) and not isinstance(each, bool) for each in values)
    texts = {each for each in values if isinstance(each, str)}

    def typed(cell: Json) -> Json:
        if not isinstance(cell, str) or cell in texts:
            return cell
        if numbers and _NUMBER.fullmatch(cell):
            return int(cell) if cell.strip().lstrip("+-").isdecimal() else float(cell)
        return booleans.get(cell.strip().lower(), cell)

    return list(map(typed, cells)) if booleans or numbers else cells
