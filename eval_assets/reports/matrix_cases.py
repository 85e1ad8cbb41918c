"""The cases on which the targets of a matrix differ, with their outputs side by side."""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from eval_assets.model import Case, Json, Trial
from eval_assets.reports import story
from eval_assets.reports.cases import Casebook, went_wrong
from eval_assets.reports.differences import compare_outputs, fields_of
from eval_assets.reports.listing import MAX_DETAIL, case_link, glimpse, json_line, passages, row_of, side_by_side
from eval_assets.support.wording import one_line

MAX_CASES = 5000


def report_link(target: str) -> str:
    return f"./{quote(target, safe='')}/report.html"


class MatrixListing:
    """Lists the cases whose results differ, and then those in which only the outputs do. `books` are by target."""

    def __init__(self, books: Mapping[str, Casebook]) -> None:
        self._books = books
        cases = next(iter(books.values())).cases.values() if books else ()
        shared = [case for case in cases if all(case.id in book.cases for book in books.values())]
        shared.sort(key=lambda case: case.variant is not None)
        self.by_result = [case for case in shared if self._results_differ(case)]
        self.by_output = [case for case in shared if not self._results_differ(case) and self._outputs_differ(case)]

    def note(self) -> str:
        left_out = len(self.by_result) + len(self.by_output) - MAX_CASES
        return f"To keep this page quick, it leaves out {left_out:,} more that differ." if left_out > 0 else ""

    def lines(self) -> Iterator[str]:
        """In the form of `Listing.lines`."""
        listed = [(case, "result differs") for case in self.by_result]
        listed += [(case, "only the output differs") for case in self.by_output]
        room = MAX_DETAIL
        for case, kind in listed[:MAX_CASES]:
            fields = compare_outputs(self._trials(case))
            heads = [[one_line(name), book.status(case)] for name, book in self._books.items()]
            place = case_link(case.id)
            linked = [[*head, report_link(name) + place] for head, name in zip(heads, self._books, strict=True)]
            about = {"about": passages([*story.about(case), *self._faults(case)]), "trials": []}
            detail = json_line(about | {"beside": side_by_side(linked, fields)} if room > 0 else None)
            room -= len(detail)
            row: dict[str, Json] = {"change": kind, "glimpse": glimpse(heads, fields) or [heads, []]}
            yield json_line(row_of(case) | row) + detail

    def _results_differ(self, case: Case) -> bool:
        first, *others = (book.result(case.id).statuses for book in self._books.values())
        return any(each != first for each in others)

    def _outputs_differ(self, case: Case) -> bool:
        first, *others = map(fields_of, self._trials(case))
        return any(each != first for each in others)

    def _trials(self, case: Case) -> list[Trial]:
        """For each target, its first trial that went wrong, or else its first."""
        return [max(book.planned(case), key=lambda each: went_wrong(*each)).trial for book in self._books.values()]

    def _faults(self, case: Case) -> Iterator[story.Passage]:
        for name, book in self._books.items():
            if faults := book.faults(case):
                text = "\n".join(f"{fault.where}: {fault.within(300).reason}" for fault in faults)
                yield story.Passage(name, text, "fail")
