"""The base of graders that count true and false positives, and so have a precision, a recall and an F1."""

from typing import Literal

from pydantic import Field

from eval_assets.graders.base import Average, Comparing
from eval_assets.graders.evidence import Counts


class Counting(Comparing):
    """A grader with a precision, a recall and an F1."""

    average_by: Average | None = Field(default=None, alias="average")
    """`macro` averages the labels' F1; `micro` pools their counts. By default macro for classification, else micro."""

    reads_null = True

    @property
    def average(self) -> Average:
        return self.average_by or "micro"


class CountingSeveral(Counting):
    """A grader whose label holds any number of items, such as tags or fields."""

    missing: Literal["not_applicable", "empty"] = "not_applicable"
    """What a case without the label means: that the grader does not apply, or that nothing should be found."""

    @property
    def needs_label(self) -> bool:
        return self.value is None and self.missing != "empty"

    @property
    def assumes_label(self) -> bool:
        return self.value is None and self.missing == "empty"


def tally(given: set[str], wanted: set[str]) -> Counts:
    """The counts of one answer, for each label that is given or wanted."""
    return {
        name: (int(name in given and name in wanted), int(name not in wanted), int(name not in given))
        for name in sorted(given | wanted)
    }


def f1(counts: Counts) -> float:
    """The F1 of the pooled counts. It is 1 where there was nothing to find and nothing was found."""
    right = 2 * sum(tp for tp, _, _ in counts.values())
    wrong = sum(fp + fn for _, fp, fn in counts.values())
    return right / (right + wrong) if wrong else 1.0
