"""Finds rows whose label stands under a name that no grader reads, and which would silently go ungraded."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from eval_assets.errors import BadInput
from eval_assets.graders.base import label_at
from eval_assets.graders.evidence import PlannedGrade
from eval_assets.graders.names import looks_like
from eval_assets.model import Case, Json

_ROWS_SHOWN = 10


def refuse_unread_labels(
    cases: Sequence[Case],
    read: Collection[str],
    planned_grades: Callable[[Case], Sequence[PlannedGrade]],
    *,
    has_every_skill: bool,
) -> None:
    """Raise BadInput for rows that lack a label which graders `read`, and seem to hold it under another name.

    That is so if the other name looks like the label's, or if nothing reads any label of the row or turn. The second
    sign counts only in a tier that has every skill, and not for a column of notes, which also stands beside labels.
    """
    misspelt: dict[tuple[str, str], list[Case]] = defaultdict(list)
    unread: dict[str, list[Case]] = defaultdict(list)
    graded: list[Json] = []
    for case in cases:
        for expected in (case.expected, *(turn.expected for turn in case.turns)):
            lacking = [path for path in read if label_at(expected, path) is None]
            for path in lacking:
                for name in _names(expected, path.count(".") + 1):
                    if name not in read and looks_like(name, path):
                        misspelt[name, path].append(case)
            has_none = bool(lacking) and len(lacking) == len(read)
            if has_none and not any(_reads(each, expected) for each in planned_grades(case)):
                for name in _names(expected):
                    unread[name].append(case)
            else:
                graded.append(expected)
    for (name, path), rows in (misspelt | _under_a_longer_name(cases, read, planned_grades)).items():
        raise _refusal(name, rows, [path], len(cases))
    if unread and graded and has_every_skill:
        notes = {name for expected in graded for name in _names(expected)}
        for name, rows in unread.items():
            if name not in notes:
                raise _refusal(name, rows, read, len(cases))


def _under_a_longer_name(
    cases: Sequence[Case], read: Collection[str], planned_grades: Callable[[Case], Sequence[PlannedGrade]]
) -> dict[tuple[str, str], list[Case]]:
    """The rows with a name like `price_gbp` or `unit_price`, if nothing reads it and no row also has `price`."""
    rows: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in cases:
        for name in case.expected if isinstance(case.expected, dict) else ():
            for path in read if name not in read else ():
                is_longer = name.startswith(f"{path}_") or name.endswith(f"_{path}")
                if is_longer and label_at(case.expected, name) is not None:
                    rows[name, path].append(case)
    return {
        (name, path): own
        for (name, path), own in rows.items()
        if all(label_at(case.expected, path) is None for case in own)
        if not any(each.grader.may_read_any_label for each in planned_grades(own[0]))
    }


def check_no_label_is_overridden(case: Case, planned: PlannedGrade, others: Sequence[PlannedGrade]) -> None:
    """Raise ValueError if a chain has an earlier label for a grader that only ever compares the latest."""
    grader = planned.grader
    if not (grader.at_end and grader.needs_label and grader.expected):
        return
    if any(not each.grader.at_end and each.grader.expected == grader.expected for each in others):
        return
    for turn, expected in enumerate((case.expected, *(each.expected for each in case.turns)), 1):
        if grader.label(expected) not in (None, grader.label(planned.expected)):
            raise ValueError(
                f"it grades once, at the end, so the label {grader.column} of turn {turn} would never be checked. "
                "Remove that label, and add a case that ends with that turn."
            )


def _reads(planned: PlannedGrade, expected: Json) -> bool:
    """Whether the grader reads a label among these, which are those of one turn."""
    grader = planned.grader
    has_label = (grader.needs_label or grader.assumes_label) and grader.label(expected) is not None
    return grader.may_read_any_label or (has_label and (grader.at_end or planned.expected == expected))


def _names(expected: Json, depth: int = -1, path: str = "") -> Iterator[str]:
    """The dotted paths of the labels that are filled in, down to `depth`. The whole `expected` has the empty path."""
    if isinstance(expected, dict) and depth:
        for key, value in expected.items():
            yield from _names(value, depth - 1, f"{path}.{key}" if path else key)
    elif label_at(expected, None) is not None:
        yield path


def _refusal(name: str, rows: Sequence[Case], read: Collection[str], total: int) -> BadInput:
    places = list(dict.fromkeys(case.source.partition(", from ")[0] or f"case {case.id}" for case in rows))
    more = f" and {len(places) - _ROWS_SHOWN:,} more" if len(places) > _ROWS_SHOWN else ""
    column = f"expected.{name}" if name else "expected"
    wanted = " or ".join(f"`expected.{path}`" for path in sorted(read))
    return BadInput(
        f"{len({case.id for case in rows}):,} of {total:,} rows have `{column}`, which no grader reads, and lack "
        f"{wanted}: {', '.join(places[:_ROWS_SHOWN])}{more}. Rename the label, or add a grader that reads it."
    )
