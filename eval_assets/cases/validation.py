"""Checks a dataset before any call is made. Findings name rows and never quote cells."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from eval_assets.cases import expectations
from eval_assets.cases.labels import leaves
from eval_assets.errors import suggest
from eval_assets.model import Case, Finding, Json, as_text, digest, pick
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

_NOTHING = {"", "[]", "none", "null", "n/a", "na", "nothing", "notapplicable", "other", "unknown", "oos", "outofscope"}
_NOTHING |= {"no", "n", "false", "0", "negative", "allow", "allowed", "accept", "pass", "ok", "safe"}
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
    `should_not` holds the paths of label sets. As a mapping, it adds each one's own labels for "nothing applies",
    with None among them where a missing label means that.
    """
    least = max(min_cases, 1)
    paths = list(dict.fromkeys(labels.values()))
    checked = _expectations(cases, least, paths)
    absent = [path for path, there in zip(paths, checked["labelled"], strict=True) if not there]
    repeated, conflicting = _same_inputs(cases)
    found = f"{len(cases):,} {'case' if len(cases) == 1 else 'cases'} found"

    faults = {
        "enough_cases": "" if checked["enough"] else f"{found}, and the tier needs at least {least:,}. Add rows.",
        "unique_ids": _naming("Rows share an id", _same_ids(cases, checked["same_id"]), "Give each its own."),
        "no_empty_input": _naming("The input is empty", [[cases[at]] for at in checked["no_input"]], "Fill it in."),
        "labels_present": " ".join(_no_label(cases, path, labels) for path in absent),
        "no_duplicates": _naming("Rows repeat a case, which then counts more", repeated, "Keep one of each."),
        "no_conflicting_labels": _naming("One input has different labels", conflicting, "Make them agree."),
        "has_should_not_cases": " ".join(_one_sided(cases, should_not)),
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


def is_empty(value: Json) -> bool:
    """Whether there is nothing in it but white space, at any depth."""
    if isinstance(value, dict):
        is_message = "role" in value and "content" in value
        return is_empty(value["content"]) if is_message else all(map(is_empty, value.values()))
    if isinstance(value, list):
        return all(map(is_empty, value))
    return value is None or (isinstance(value, str) and not visible(value).strip())


def _expectations(cases: Sequence[Case], least: int, paths: Sequence[str | None]) -> expectations.Checked:
    numbers: dict[str, int] = {}
    return expectations.check(
        expectations.Table(
            least=least,
            ids=[numbers.setdefault(case.id, len(numbers)) for case in cases],
            inputs=[None if is_empty(case.input) else 1 for case in cases],
            labels=[[_has_label(case, path) for case in cases] for path in paths],
        )
    )


def _all_expected(case: Case) -> list[Json]:
    return [case.expected, *(turn.expected for turn in case.turns)]


def _has_label(case: Case, path: str | None) -> bool:
    return pick(case.expected, path) is not None or any(pick(turn.expected, path) is not None for turn in case.turns)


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


def _same_ids(cases: Sequence[Case], rows: Iterable[int]) -> list[list[Case]]:
    groups: dict[str, list[Case]] = {}
    for row in rows:
        groups.setdefault(cases[row].id, []).append(cases[row])
    return list(groups.values())


def _same_inputs(cases: Sequence[Case]) -> tuple[list[list[Case]], list[list[Case]]]:
    """The groups of cases that are the same, and those that ask the same and expect something else."""
    first: dict[object, Case] = {}
    groups: dict[object, list[Case]] = {}
    for case in cases:
        plain = isinstance(case.input, str) and not case.turns
        key = visible(case.input).strip() if plain else (digest([case.input, [[t.input, t.user] for t in case.turns]]),)
        if key in first:
            groups.setdefault(key, [first[key]]).append(case)
        elif not is_empty(case.input):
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
    """Without the differences of spelling and order that graders pass over."""
    return "\n".join(sorted(map(grouping_key, listed(label))))


def _one_sided(cases: Sequence[Case], should_not: Collection[str | None]) -> Iterator[str]:
    for path in dict.fromkeys(should_not):
        own = should_not[path] if isinstance(should_not, Mapping) else ()
        nothing = _NOTHING | {fold_name(as_text(label)) for label in own}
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


def _more(items: Sequence[object]) -> str:
    return f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""


def _place(case: Case) -> str:
    """Without the row's own `source`, which is a cell."""
    return case.source.partition(", from ")[0] or f"case {case.id}"


def _column(path: str | None) -> str:
    return "expected" if path is None else f"expected.{path}"
