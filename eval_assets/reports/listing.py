"""The cases of the HTML pages, as JSON for their script to filter and page through."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from urllib.parse import quote

from pydantic_core import to_json

from eval_assets.model import Case, Grade, Json, Trial
from eval_assets.reports import story
from eval_assets.reports.cases import TONES, Casebook, grader_of, sides, went_wrong
from eval_assets.reports.changes import KINDS, CaseChange
from eval_assets.reports.differences import MOST_CHARACTERS, Field, shortened
from eval_assets.reports.embedded_media import EmbeddedMedia
from eval_assets.support.wording import clipped, count, number, one_line, printable, shown

MAX_CASES = 20_000
"""The most cases that a page lists, with as many again for variants. Past this it lists only the worst."""

MAX_DETAIL = 50_000_000
"""The characters of transcripts and grades in one page. They go to the worst cases first."""

_ROW_CHARACTERS = 160
_ROW_FIELDS = 3


class Listing:
    """The cases that the page lists: those that are given, or else all of them, the worst first."""

    def __init__(self, book: Casebook, cases: Sequence[Case] | None = None) -> None:
        self._book = book
        room = MAX_CASES + min(sum(case.variant is not None for case in book.cases.values()), MAX_CASES)
        ranked = sorted(book.cases.values(), key=self._rank) if cases is None else cases
        self.cases, self._left_out = ranked[:room], ranked[room:]

    def note(self) -> str:
        """A sentence on the cases that are not listed, if there are any."""
        left_out = Counter(map(self._book.status, self._book.read_ahead(self._left_out)))
        if not left_out:
            return ""
        kinds = ", ".join(f"{left_out[status]:,} {status}" for status in TONES if left_out[status])
        return (
            f"To keep this page quick, it leaves out {count(left_out.total(), 'case')} ({kinds}). "
            "They count in every figure, and trials.jsonl has them."
        )

    def lines(self) -> Iterator[str]:
        """Two lines of JSON for each case: its row, and its detail, which the script parses only when it needs it."""
        room, media = MAX_DETAIL, EmbeddedMedia(self._book.read_media)
        for case in self._book.read_ahead(self.cases):
            change = self._book.changes.get(case.id)
            fields = change.fields() if change else []
            detail = json_line(self._detail(case, change, fields) if room > 0 else None)
            room -= len(detail)
            yield json_line(self._row(case, change, fields) | media.of(case)) + detail

    def _rank(self, case: Case) -> tuple[int, bool, int, int, int]:
        reason_to_look, worst, not_passed = self._book.rank(case.id)
        change = self._book.changes.get(case.id)
        by_change = list(KINDS).index(change.kind) if change else len(KINDS)
        return reason_to_look, case.variant is not None, by_change, worst, not_passed

    def _row(self, case: Case, change: CaseChange | None, fields: Sequence[Field]) -> dict[str, Json]:
        book = self._book
        faults: dict[str, list[str]] = {}
        for whole in book.faults(case):
            if whole.skill not in faults:
                fault = whole.within(_ROW_CHARACTERS)
                texts = (fault.skill, fault.where, *(fault.sides or ("", "")), fault.reason)
                faults[fault.skill] = list(map(one_line, texts))
        optional = {
            "gates": [gate.name for gate in book.gates.get(case.id, ())],
            "change": change and change.kind,
            "remarks": [one_line(remark) for remark in book.remarks(case)],
            "faults": list(faults.values()),
            "glimpse": fields and glimpse([["before"], ["now"]], fields),
        }
        row = row_of(case) | {"status": book.status(case), "skills": book.result(case.id).statuses}
        return row | {name: value for name, value in optional.items() if value}

    def _detail(self, case: Case, change: CaseChange | None, fields: Sequence[Field]) -> Json:
        about = [*story.about(case), *(story.since(change) if change else ())]
        detail: dict[str, Json] = {"about": passages(about), "planned": self._book.outcomes.planned}
        beside = change.now if change and fields else None
        if change and beside:
            detail["beside"] = side_by_side([[f"before, run {one_line(change.since)}"], ["now"]], fields)
        trials = self._book.trials[case.id]
        detail["trials"] = [self._trial(case, trial, grades, about, trial is beside) for trial, grades in trials]
        return detail

    def _trial(
        self, case: Case, trial: Trial, grades: list[Grade], about: Sequence[story.Passage], is_beside: bool
    ) -> Json:
        once = story.Once(about, output_shown=trial if is_beside else None)
        events = once.passages(story.events(case, trial, grades), trial)
        rows = [
            [
                grade.status.replace("_", " "),
                grader_of(case, grade),
                *(printable(once.text(text)) for text in sides(grade) or ("", "")),
                printable(grade.reason) + ("" if grade.score in (None, 0, 1) else f" (score {number(grade.score)})"),
            ]
            for grade in sorted(grades, key=lambda grade: (not grade.is_fault, grade.turn))
        ]
        heading = one_line(story.heading(trial, grades, self._book.outcomes.planned))
        return heading, went_wrong(trial, grades), passages(events), rows


def case_link(case_id: str) -> str:
    """What follows the address of a page to open it at this case."""
    return f"#cases?case={quote(one_line(case_id), safe='')}"


def slice_links(kind: str) -> Callable[[str], str]:
    """A function that gives the link to the cases of one tenant, tag or stratum."""
    return lambda value: f"#cases?group={quote(one_line(f'{kind}: {value}'), safe='')}"


def json_line(value: Json) -> str:
    """A line in which nothing can end or change the script element that holds it."""
    return to_json(value).decode().replace("<", "\\u003c") + "\n"


def row_of(case: Case) -> dict[str, Json]:
    """What a row of the list says about the case itself."""
    text = " · ".join(map(shown, case.input.values())) if isinstance(case.input, dict) else shown(case.input)
    row: dict[str, Json] = {"id": one_line(case.id), "input": one_line(clipped(" ".join(text.split()), 160))}
    named = [("tenant", case.tenant), ("stratum", case.stratum), ("variant", case.variant and case.variant.name)]
    named += [("tag", tag) for tag in case.tags]
    if groups := [one_line(f"{kind}: {name}") for kind, name in named if name]:
        row["groups"] = groups
    return row | {"variant": True} if case.variant else row


def side_by_side(heads: Sequence[Json], fields: Iterable[Field]) -> Json:
    """Outputs in columns. Each of the `heads` is a title, which a status and a link may follow."""
    return heads, [(one_line(name), [list(map(printable, side)) for side in sides]) for name, sides in fields]


def glimpse(heads: Sequence[Json], fields: Sequence[Field]) -> Json:
    """The first few differences, short enough for a row of the list."""
    differing = [field for field in fields if field.differs][:_ROW_FIELDS]
    short = [Field(name, [shortened(side, _ROW_CHARACTERS) for side in sides]) for name, sides in differing]
    return side_by_side(heads, short) if short else None


def passages(told: Iterable[story.Passage]) -> Json:
    rows = []
    for each in told:
        row = [one_line(each.label), printable(story.abridged(each.text, MOST_CHARACTERS))]
        css_classes = f"{each.tone} code".strip() if each.is_code else each.tone
        rows.append([*row, css_classes, one_line(each.aside)] if css_classes or each.aside else row)
    return rows
