"""Graders of what an agent left behind."""

import math
from fnmatch import fnmatchcase
from posixpath import normpath
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator

from eval_assets import patterns, threads
from eval_assets.errors import Ungraded
from eval_assets.graders import database
from eval_assets.graders.base import Comparing, Decision, Evidence, Missing, Text
from eval_assets.graders.values import accepted, difference, normalised, same, structured
from eval_assets.model import Case, Json, as_text, pick

if TYPE_CHECKING:
    from eval_assets.graders.grading import Grading


class Outcome(Comparing):
    unused = ("output",)

    @property
    def at_end(self) -> bool:
        return True


class Sql(Outcome):
    """A query on the final database gives the label: one value, one row as an object, or a list of rows."""

    type: Literal["sql"]
    query: Annotated[str, AfterValidator(database.check_query)]
    """One SELECT. `:name` is bound to that field of the case's input, else of its `expected`."""

    def check_case(self, case: Case, expected: Json) -> None:
        self._values(case, expected)

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        if not isinstance(dump := pick(seen.state, "database"), str):
            raise Ungraded("the final state has no `database`")
        values = self._values(seen.case, seen.slot.expected)
        columns, rows = await threads.call(database.run_query, dump, self.query, values)
        rows = [[str(cell) if cell in (math.inf, -math.inf) else cell for cell in row] for row in rows]
        label = structured(seen.label)
        # A flat list is one row where the query has several columns, and else the values of its one column.
        flat = isinstance(label, list) and label and not isinstance(label[0], dict | list)
        several = isinstance(label, list) and not (flat and len(columns) > 1)
        wanted = label if several else [label]
        given = [_shaped(row, columns, wanted[0] if wanted else None) for row in rows]
        if not several and not rows:
            raise Missing("the query gave no row")
        sides = [_cells(given), _cells(wanted)]
        equal = same(*(sides if database.is_ordered(self.query) else (sorted(side, key=as_text) for side in sides)))
        reason = "the query gives what is expected" if equal else "the query gives something else"
        return Decision(float(equal), reason, label, given[0] if len(given) == 1 and not several else given)

    def _values(self, case: Case, expected: Json) -> dict[str, Json]:
        whole = {"input": case.input, "expected": expected, "tenant": case.tenant}
        values = {}
        for name in database.parameters(self.query):
            found = (pick(source, name) for source in (case.input, expected, case.expected, whole))
            if (value := next((each for each in found if each is not None), None)) is None:
                raise ValueError(f"the query has :{name}. Give the case input.{name} or expected.{name}.")
            values[name] = as_text(value) if isinstance(value, dict | list) else value
        return values


class File(Outcome):
    """A file is there at the end and, where `value`, `expected` or `pattern` is given, has that content."""

    type: Literal["file"]
    path: Text
    """Its path inside the trial's folder. With wildcards, one such file is enough."""
    pattern: patterns.Pattern | None = None
    """A regular expression that occurs in it."""

    @property
    def needs_label(self) -> bool:
        return self.expected is not None

    def label(self, expected: Json) -> Json:
        return super().label(expected) if self.needs_label else self.value

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        if not isinstance(files := pick(seen.state, "files"), dict):
            raise Ungraded("the final state has no `files`")
        path, label = normpath(self.path), seen.label
        names = [path] if path in files else [name for name in files if fnmatchcase(name, path)]
        if label is None and self.pattern is None:
            return Decision(float(bool(names)), f"{path} is {'' if names else 'not '}there", path, names)
        if not names:
            raise Missing(f"{path} is not there")
        for name in names:
            content = structured(files[name]) if isinstance(label, dict | list) else files[name]
            equal = label is None or accepted(content, label)
            if equal and (self.pattern is None or await patterns.found(self.pattern, as_text(files[name]))):
                return Decision(1.0, f"{name} has the content", label or self.pattern, files[name])
        return Decision(0.0, f"{names[0]} has other content", label or self.pattern, files[names[0]])


class State(Outcome):
    """The final state, or a part of it, is the same JSON as the label."""

    type: Literal["state"]
    path: Text | None = None
    """The dotted path of the part; by default the whole state."""
    subset: bool = False
    """Let the state's objects have keys that the label lacks."""

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        if (part := pick(seen.state, self.path)) is None:
            raise Missing(f"the final state has no '{self.path}'")
        part, label = structured(part), structured(seen.label)
        fault = difference(part, label, subset=self.subset)
        return Decision(float(fault is None), fault or "the state is as expected", label, part)


def _shaped(row: list[Json], columns: list[str], like: Json) -> Json:
    if isinstance(like, dict):
        return dict(zip(columns, row, strict=True))
    return row if isinstance(like, list) or len(row) > 1 else row[0]


def _cells(value: Json) -> Json:
    """SQLite has no booleans, and a sum of its prices carries binary noise."""
    if isinstance(value, dict):
        return {key: _cells(value[key]) for key in sorted(value) if value[key] is not None}
    if isinstance(value, list):
        return [_cells(each) for each in value]
    text = normalised(float(f"{value:.14g}") if isinstance(value, float) else value)
    return None if value is None else {"true": "1", "false": "0"}.get(text, text)
