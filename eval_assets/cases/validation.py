"""Checks a dataset before any call is made. Findings name rows and never quote cells."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from eval_assets.cases.case_table import failed_expectations
from eval_assets.cases.expectations import Suite, some_value_in
from eval_assets.errors import suggest
from eval_assets.model import Case, Finding, Json, as_text, digest, leaves, pick
from eval_assets.support.equality import grouping_key, listed, visible
from eval_assets.tables.cells import fold_name

CHECKS = {
    "enough_cases": True,
    "unique_ids": True,
    "no_empty_input": True,
    "labels_present": True,
    "no_duplicates": False,
    "no_conflicting_labels": False,
    "has_should_not_cases": False,
}
"""The findings that `validate` always gives, and whether each blocks a run."""

_NOTHING_APPLIES = {
    "",
    "[]",
    "none",
    "null",
    "n/a",
    "na",
    "nothing",
    "notapplicable",
    "other",
    "unknown",
    "oos",
    "outofscope",
}
_NOTHING_APPLIES |= {"no", "n", "false", "0", "negative", "allow", "allowed", "accept", "pass", "ok", "safe"}
_SHOWN = 10


def validate(
    cases: Sequence[Case],
    *,
    min_cases: int,
    labels: Mapping[str, str | None],
    should_not: Collection[str | None] | Mapping[str | None, Collection[Json]] = (),
) -> list[Finding]:
    """One finding for each of CHECKS, in that order.

    `labels` maps whoever needs a label to its path in `expected` (None for the whole); some case must have it.
    `should_not` holds the paths of the labels that should say "nothing applies" in some case, as `none` does. As a
    mapping, it gives further labels with that meaning for each path, with None among them if a missing label has it.
    """
    least = max(min_cases, 1)
    paths = list(dict.fromkeys(labels.values()))
    failed = failed_expectations(cases, _suite(least, paths))
    rows = {name: [cases[row] for row in numbers] for name, numbers in failed.items()}
    absent = [path for path in paths if _column(path) in failed]
    repeated, conflicting = _same_inputs(rows.get("unique_inputs", []))
    found = f"{len(cases):,} {'case' if len(cases) == 1 else 'cases'} found"
    too_few = f"{found}, and the tier needs at least {least:,}. Add rows."

    faults = {
        "enough_cases": too_few if "enough_cases" in failed else "",
        "unique_ids": _naming("Rows share an id", _same_ids(rows.get("unique_ids", [])), "Give each its own."),
        "no_empty_input": _naming("The input is empty", [[c] for c in rows.get("no_empty_input", [])], "Fill it in."),
        "labels_present": " ".join(_no_label(cases, path, labels) for path in absent),
        "no_duplicates": _naming("Rows repeat a case, which then counts more", repeated, "Keep one of each."),
        "no_conflicting_labels": _naming("One input has different labels", conflicting, "Make them agree."),
        "has_should_not_cases": " ".join(_without_should_not_cases(cases, should_not)),
    }
    sound = {
        "enough_cases": f"{found}.",
        "unique_ids": "No two rows share an id.",
        "no_empty_input": "No input is empty.",
        "labels_present": "Each label that a grader reads is there." if paths else "No grader needs a label.",
        "no_duplicates": "No row repeats another.",
        "no_conflicting_labels": "No input has two different labels.",
        "has_should_not_cases": "No label set lacks cases where nothing applies.",
    }
    return [
        Finding(name=name, passed=not faults[name], blocking=blocking, message=faults[name] or sound[name])
        for name, blocking in CHECKS.items()
    ]


def _suite(min_cases: int, label_paths: Iterable[str | None]) -> Suite:
    suite: Suite = {
        "enough_cases": {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": min_cases}},
        "unique_ids": {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "id"}},
        "no_empty_input": {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "input"}},
        "unique_inputs": {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "input"}},
    }
    for column in map(_column, label_paths):
        suite[column] = some_value_in(column)
    return suite


def _all_expected(case: Case) -> list[Json]:
    return [case.expected, *(turn.expected for turn in case.turns)]


def _no_label(cases: Sequence[Case], path: str | None, labels: Mapping[str, str | None]) -> str:
    who = ", ".join(name for name, needed in labels.items() if needed == path)
    column = _column(path)
    depth = column.count(".")
    known = {each for case in cases[:1000] for expected in _all_expected(case) for each in _columns(expected, depth)}
    hint = f" {suggest(column, known)}" if known else ""
    return f"No case has `{column}`, needed by {who}. Fill that column in, or map the file's own in `columns`.{hint}"


def _columns(expected: Json, depth: int, name: str = "expected") -> Iterator[str]:
    if isinstance(expected, dict) and depth:
        for key, value in expected.items():
            yield from _columns(value, depth - 1, f"{name}.{key}")
    elif expected is not None:
        yield name


def _same_ids(cases: Iterable[Case]) -> list[list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.id, []).append(case)
    return list(groups.values())


def _same_inputs(cases: Sequence[Case]) -> tuple[list[list[Case]], list[list[Case]]]:
    """Of the cases that share a first input: the groups that are repeats, and the groups whose labels conflict."""
    first: dict[object, Case] = {}
    groups: dict[object, list[Case]] = {}
    for case in cases:
        plain = isinstance(case.input, str) and not case.turns
        key = visible(case.input).strip() if plain else (digest([case.input, [[t.input, t.user] for t in case.turns]]),)
        if key in first:
            groups.setdefault(key, [first[key]]).append(case)
        else:
            first[key] = case
    repeated, conflicting = [], []
    for group in groups.values():
        alike: dict[str, list[Case]] = {}
        answers: dict[str, set[str]] = {}
        for case in group:
            by_turn = {str(turn): each for turn, each in enumerate(_all_expected(case))}
            labels = {path: _comparable(label) for path, label in leaves(by_turn).items()}
            alike.setdefault(digest([labels, case.checks, [turn.checks for turn in case.turns]]), []).append(case)
            for path, label in labels.items():
                answers.setdefault(path, set()).add(label)
        repeated += [same for same in alike.values() if len(same) > 1]
        if any(len(labels) > 1 for labels in answers.values()):
            conflicting.append(group)
    return repeated, conflicting


def _comparable(label: Json) -> str:
    """A label without the differences of spelling and order that graders ignore."""
    return "\n".join(sorted(map(grouping_key, listed(label))))


def _without_should_not_cases(cases: Sequence[Case], should_not: Collection[str | None]) -> Iterator[str]:
    for path in dict.fromkeys(should_not):
        own = should_not[path] if isinstance(should_not, Mapping) else ()
        nothing = _NOTHING_APPLIES | {fold_name(as_text(label)) for label in own}
        labels = (pick(expected, path) for case in cases for expected in _all_expected(case))
        seen = {fold_name(as_text(label)) for label in labels if label is not None or None in own}
        if seen and not seen & nothing:
            rows = f"{_place(cases[0])} to {_place(cases[-1])}"
            yield (
                f"In no row ({rows}) does `{_column(path)}` say that nothing applies, so a target that always acts is "
                "never caught. Add cases labelled `none`, `allow` or `[]`."
            )


def _naming(fault: str, groups: Sequence[Sequence[Case]], cure: str) -> str:
    if not groups:
        return ""
    rows = "; ".join(" and ".join(map(_place, group[:_SHOWN])) + _more(group) for group in groups[:_SHOWN])
    return f"{fault}: {rows}{_more(groups)}. {cure}"


def rows_named(cases: Sequence[Case]) -> str:
    """The places of the first few cases, and how many more there are."""
    return ", ".join(map(_place, cases[:_SHOWN])) + _more(cases)


def _more(items: Sequence[object]) -> str:
    return f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""


def _place(case: Case) -> str:
    """The file and line of a case. The row's own `source` column is cut off, because no message may quote a cell."""
    return case.source.partition(", from ")[0] or f"case {case.id}"


def _column(path: str | None) -> str:
    return "expected" if path is None else f"expected.{path}"
