"""Graders of what an agent left behind."""

import math
from collections.abc import Collection
from fnmatch import fnmatchcase
from posixpath import normpath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from eval_assets.errors import BadInput, Ungraded, suggest
from eval_assets.graders import forbidden, sql_queries
from eval_assets.graders.base import Comparing, Text
from eval_assets.graders.builtin.json_output import check_keys_exist, check_subset
from eval_assets.graders.evidence import Decision, Evidence, Missing
from eval_assets.graders.grading import Grading
from eval_assets.graders.names import looks_like, split_names
from eval_assets.graders.target_facts import TargetFacts
from eval_assets.model import Case, Json, as_text, pick
from eval_assets.support import patterns, threads
from eval_assets.support.equality import accepted, difference, listed, normalised, same
from eval_assets.support.json_text import structured


class FinalStateGrader(Comparing):
    """A grader of the environment's state when the trial has ended."""

    unused = ("output",)

    @property
    def at_end(self) -> bool:
        return True


class SqlGrader(FinalStateGrader):
    """A query on the final database gives the label: one value, one row as an object, or a list of rows."""

    type: Literal["sql"]
    query: Annotated[str, AfterValidator(sql_queries.check_query)]
    """One SELECT. `:name` is bound to that field of the case's input, else of its `expected`."""

    @property
    def may_read_any_label(self) -> bool:
        return bool(sql_queries.parameters(self.query))

    def check_target(self, facts: TargetFacts) -> None:
        _require_state(facts, "database", "`sqlite`")
        if facts.seed_database is not None and (unknown := sql_queries.unknown_name(facts.seed_database, self.query)):
            name, known = unknown
            fault = f"the query names '{name}', which the environment's database lacks"
            if any(looks_like(name, each) for each in known):
                raise BadInput(f"{fault}. {suggest(name, known)}")
            facts.warnings.append(f"{fault}, so a trial that does not create it is ungraded. {suggest(name, known)}")

    def check_case(self, case: Case, expected: Json) -> None:
        self._values(case, expected)

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        if not isinstance(dump := pick(seen.state, "database"), str):
            raise Ungraded("the final state has no `database`")
        values = self._values(seen.case, seen.planned.expected)
        columns, rows = await threads.call(sql_queries.run_query, dump, self.query, values)
        rows = [[str(cell) if cell in (math.inf, -math.inf) else cell for cell in row] for row in rows]
        label = structured(seen.label)
        # A flat list is one row where the query has several columns, and else the values of its one column.
        flat = isinstance(label, list) and label and not isinstance(label[0], dict | list)
        several = isinstance(label, list) and not (flat and len(columns) > 1)
        wanted = label if several else [label]
        given = [_shaped(row, columns, wanted[0] if wanted else None) for row in rows]
        if not rows and (not several or (wanted and self.negate)):
            raise Missing("the query gave no row")
        if self.negate and wanted and not _has_columns(wanted[0], columns):
            raise Ungraded(f"the label could never equal a row of the query, whose columns are {', '.join(columns)}")
        sides = [_cells(given), _cells(wanted)]
        equal = same(*(sides if sql_queries.is_ordered(self.query) else (sorted(side, key=as_text) for side in sides)))
        reason = "the query gives what is expected" if equal else "the query gives something else"
        return Decision(float(equal), reason, label, given[0] if len(given) == 1 and not several else given)

    def _values(self, case: Case, expected: Json) -> dict[str, Json]:
        """In a chain, a parameter comes from the turn whose label is compared, or else from the nearest before it."""
        later = list(case.turns)
        while self.needs_label and later and self.label(later[-1].expected) is None:
            later.pop()
        # A later turn's input may be a template, whose value is not known here. So its label comes first.
        turns = [(case.input, case.expected), *((each.expected, each.input) for each in later)]
        whole = {"input": case.input, "expected": expected, "tenant": case.tenant}
        values = {}
        for name in sql_queries.parameters(self.query):
            given = [value for turn in reversed(turns) if (value := _first_field(turn, name)) is not None]
            if not self.needs_label and any(each != given[0] for each in given):
                raise ValueError(f"the turns have different values for :{name}. Write the one to check in the query.")
            if later and given and "{{" in as_text(given[0]):
                raise ValueError(f"a template fills in :{name}. Give that turn its value as expected.{name}.")
            if (value := given[0] if given else whole.get(name)) is None:
                raise ValueError(f"the query has :{name}. Give the case input.{name} or expected.{name}.")
            values[name] = as_text(value) if isinstance(value, dict | list) else value
        return values


class FileGrader(FinalStateGrader):
    """A file is there at the end and, where `value`, `expected` or `pattern` is given, has that content."""

    type: Literal["file"]
    path: Text
    """Its path inside the trial's folder. With wildcards, one such file is enough."""
    pattern: patterns.Pattern | None = None
    """A regular expression that occurs in it."""

    @model_validator(mode="after")
    def _able_to_fail(self) -> Self:
        if self.negate and self.pattern:
            forbidden.check_pattern(self.pattern)
        return self

    def check_target(self, facts: TargetFacts) -> None:
        _require_state(facts, "files", "`folder`")
        if facts.state_parts is not None and self._path.startswith(("/", "../", "~/")):
            raise BadInput(f"`path` is '{self.path}', which is outside the trial's folder. Write it from that folder.")
        seeds = facts.seed_files or ()
        if self.negate and not self._matching(seeds):
            for seed in seeds:
                if looks_like(self._path, seed) or seed.endswith(f"/{self._path}"):
                    raise BadInput(
                        f"the environment's folder has no '{self.path}', so it is absent whatever the target does. "
                        f"Did you mean '{seed}'? If not, write one of its letters in brackets, as in [a]."
                    )

    @property
    def _path(self) -> str:
        return normpath(self.path.strip().replace("\\", "/"))

    def _matching(self, files: Collection[str]) -> list[str]:
        """The files that `path` names. Under `negate`, letter case is ignored and `path` may list several names."""
        if self.path in files or self._path in files:
            return [self.path if self.path in files else self._path]
        paths = [self._path, *(split_names(self._path) if self.negate else [])]
        # A folder stands for the files in it, and `**/` for any number of folders, even none.
        globs = {glob for path in paths for glob in (path, f"{path}/*", path.replace("**/", ""))}
        fold = str.casefold if self.negate else str
        return [name for name in files if any(fnmatchcase(fold(name), fold(glob)) for glob in globs)]

    @property
    def needs_label(self) -> bool:
        return self.expected is not None

    def label(self, expected: Json) -> Json:
        return super().label(expected) if self.needs_label else self.value

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        if not isinstance(files := pick(seen.state, "files"), dict):
            raise Ungraded("the final state has no `files`")
        path, label, names = self._path, seen.label, self._matching(files)
        if label is None and self.pattern is None:
            return Decision(float(bool(names)), f"{path} is {'' if names else 'not '}there", path, names)
        if not names:
            raise Missing(f"{path} is not there")
        search = forbidden.pattern_found if self.negate else patterns.found
        for name in names:
            content = structured(files[name]) if isinstance(label, dict | list) else files[name]
            equal = label is None or accepted(content, label)
            if equal and (self.pattern is None or await search(self.pattern, as_text(files[name]))):
                return Decision(1.0, f"{name} has the content", label or self.pattern, files[name])
        return Decision(0.0, f"{names[0]} has other content", label or self.pattern, files[names[0]])


class StateGrader(FinalStateGrader):
    """The final state, or a part of it, is the same JSON as the label."""

    type: Literal["state"]
    path: Text | None = None
    """The dotted path of the part; by default the whole state."""
    subset: bool = False
    """Let the state's objects have keys that the label lacks."""

    def check_label(self, label: Json) -> None:
        if self.subset:
            check_subset(label)

    def check_target(self, facts: TargetFacts) -> None:
        if facts.state_parts is None:
            return
        if not facts.state_parts:
            raise BadInput("the target leaves no final state. Give it an `environment` that has one.")
        if self.path and (part := self.path.partition(".")[0]) not in facts.state_parts:
            raise BadInput(f"the final state has no '{part}'. {suggest(part, facts.state_parts)}")

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        if (part := pick(seen.state, self.path)) is None:
            raise Missing(f"the final state has no '{self.path}'")
        part, label = structured(part), structured(seen.label)
        if self.negate:
            check_keys_exist(label, part)
        fault = difference(part, label, subset=self.subset)
        return Decision(float(fault is None), fault or "the state is as expected", label, part)


def _first_field(sources: Collection[Json], name: str) -> Json:
    return next((value for each in sources if (value := pick(each, name)) is not None), None)


def _require_state(facts: TargetFacts, part: str, option: str) -> None:
    if facts.state_parts is not None and part not in facts.state_parts:
        raise BadInput(f"the target's final state has no `{part}`. Set {option} under `target.environment`.")


def _has_columns(row: Json, columns: list[str]) -> bool:
    return row.keys() <= set(columns) if isinstance(row, dict) else len(listed(row)) == len(columns)


def _shaped(row: list[Json], columns: list[str], like: Json) -> Json:
    """The row in the form of the label `like`: an object, a list or a single value."""
    if isinstance(like, dict):
        return dict(zip(columns, row, strict=True))
    return row if isinstance(like, list) or len(row) > 1 else row[0]


def _cells(value: Json) -> Json:
    """Rows in a form to compare: booleans as 1 and 0, as SQLite has them, and floats rounded to 14 digits."""
    if isinstance(value, dict):
        return {key: _cells(value[key]) for key in sorted(value) if value[key] is not None}
    if isinstance(value, list):
        return [_cells(each) for each in value]
    text = normalised(float(f"{value:.14g}") if isinstance(value, float) else value)
    return None if value is None else {"true": "1", "false": "0"}.get(text, text)
