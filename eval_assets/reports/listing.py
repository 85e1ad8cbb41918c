"""The cases of the HTML report, as JSON for its script to filter and page through."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pydantic_core import to_json

from eval_assets.model import Case, Grade, Json, Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.reports import story
from eval_assets.reports.cases import TONES, Casebook, grader_of, passes, sides, status_of, went_wrong
from eval_assets.support.wording import clipped, count, number, one_line, printable, shown

MAX_CASES = 20_000
"""The most cases that a page lists, with as many again for variants. Past this it lists only the worst."""

MAX_DETAIL = 50_000_000
"""The characters of transcripts and grades in one page. They go to the worst cases first."""

_MOST_PASSAGE_CHARACTERS = 6000


class Listing:
    """The cases that the page lists, the worst first."""

    def __init__(self, book: Casebook, baseline: Outcomes | None) -> None:
        self._book, self._baseline = book, baseline
        room = MAX_CASES + min(sum(case.variant is not None for case in book.cases.values()), MAX_CASES)
        ranked = sorted(book.cases.values(), key=self._rank)
        self.cases, self._left_out = ranked[:room], ranked[room:]
        self.statuses = set(map(book.status, self.cases))

    def note(self) -> str:
        """A sentence on the cases that are not listed, if there are any."""
        left_out = Counter(map(self._book.status, self._left_out))
        if not left_out:
            return ""
        kinds = ", ".join(f"{left_out[status]:,} {status}" for status in TONES if left_out[status])
        return (
            f"To keep this page quick, it leaves out {count(left_out.total(), 'case')} ({kinds}). "
            "They count in every figure, and trials.jsonl has them."
        )

    def rows(self) -> Iterator[str]:
        """The items of a JSON array, in which nothing can end or change the script element that holds it."""
        room = MAX_DETAIL
        for at, case in enumerate(self.cases):
            detail = to_json(self._detail(case)).decode() if room > 0 else "null"
            room -= len(detail)
            yield f"{',' if at else ''}[{to_json(self._summary(case)).decode()},{detail}]\n".replace("<", "\\u003c")

    def _rank(self, case: Case) -> tuple[int, bool, int, int]:
        reason_to_look, worst, not_passed = self._book.rank(case.id)
        return reason_to_look, case.variant is not None, worst, not_passed

    def _summary(self, case: Case) -> dict[str, Json]:
        book = self._book
        faults = book.faults(case)
        fault = faults[0].within(160) if faults else None
        return {
            "id": one_line(case.id),
            "status": book.status(case),
            "input": one_line(clipped(" ".join(_values(case.input).split()), 160)),
            "skills": book.result(case.id).statuses,
            "gates": [gate.name for gate in book.gates.get(case.id, ())],
            "changes": [flip.change for flip in book.flips.get(case.id, ())],
            "groups": _groups(case),
            "remarks": [one_line(remark) for remark in book.remarks(case)],
            "fault": fault and [one_line(text) for text in (fault.where, *(fault.sides or ("", "")), fault.reason)],
        }

    def _detail(self, case: Case) -> Json:
        planned = self._book.outcomes.planned
        trials = [
            [one_line(story.heading(trial, grades, planned)), *self._trial(case, trial, grades)]
            for trial, grades in self._book.trials[case.id]
        ]
        return [_passages([*story.about(case), *self._changes(case)]), trials]

    def _trial(self, case: Case, trial: Trial, grades: list[Grade]) -> Json:
        rows = [
            [
                grade.status.replace("_", " "),
                grader_of(case, grade),
                *map(printable, sides(grade) or ("", "")),
                printable(grade.reason) + ("" if grade.score in (None, 0, 1) else f" (score {number(grade.score)})"),
            ]
            for grade in sorted(grades, key=lambda grade: (not grade.is_fault, grade.turn))
        ]
        return went_wrong(trial, grades), _passages(story.events(case, trial, grades)), rows

    def _changes(self, case: Case) -> Iterator[story.Passage]:
        """How the case did in the baseline, in each skill where its status was different."""
        before, now = self._baseline, self._book.outcomes
        if before is None:
            return
        if before.cases.get(case.id) != now.cases.get(case.id):
            yield story.Passage("baseline", "the case is new, or has changed since", "muted")
            return
        for skill, status in self._book.result(case.id).statuses.items():
            earlier = before.results.get(skill, {}).get(case.id)
            if earlier and before.skills.get(skill) == now.skills.get(skill) and status_of(earlier) != status:
                text = f"{skill}: passed {passes(earlier)} before, {passes(now.results[skill][case.id])} now"
                yield story.Passage("baseline", text, TONES[status])


def _values(value: Json) -> str:
    return " · ".join(map(shown, value.values())) if isinstance(value, dict) else shown(value)


def _groups(case: Case) -> list[str]:
    named = [("tenant", case.tenant), ("stratum", case.stratum), ("variant", case.variant and case.variant.name)]
    named += [("tag", tag) for tag in case.tags]
    return [one_line(f"{kind}: {name}") for kind, name in named if name]


def _passages(passages: Iterable[story.Passage]) -> Json:
    rows = []
    for each in passages:
        row = [each.label, printable(story.abridged(each.text, _MOST_PASSAGE_CHARACTERS))]
        css_classes = f"{each.tone} tool".strip() if each.is_tool_use else each.tone
        rows.append([*row, css_classes, one_line(each.aside)] if css_classes or each.aside else row)
    return rows
