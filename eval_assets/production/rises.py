"""Tests whether a rate, such as that of errors or corrections, is higher on one day than it usually is."""

from collections.abc import Mapping
from typing import NamedTuple

from eval_assets.metrics.significance import share_rose_p

FEWEST_ROWS = 5
"""A tenant with fewer rows on the day is not tested alone, so that it takes none of the significance level."""

_LEAST_RISE = 0.01
_STILL_UP_LEVEL = 0.025


class Rate(NamedTuple):
    found: int
    rows: int

    @property
    def value(self) -> float:
        return self.found / self.rows

    def __str__(self) -> str:
        return f"{self.found:,} of {self.rows:,} ({self.value:.1%})"


class Rises:
    """Compares a day's rates with the trailing days', or with their marks.

    A mark is the rate from before a rise. Without it, a lasting fault would fill the trailing days and become the norm.
    `what` is counted and `where` are stored with a mark, and so must not be personal.
    """

    def __init__(self, max_rise: float, marks: Mapping[str, Rate] = {}) -> None:
        self.max_rise = max_rise
        self.marks = dict(marks)
        """The marks for the next day. One whose rate is not tested today stays."""
        self._given = marks
        self._lasting: set[str] = set()

    def rose_from(self, what: str, where: str, day: Rate, trailing: Rate, level: float) -> Rate | None:
        """The usual rate, if the day's is above it by much and by more than chance."""
        mark = self._given.get(key := f"{what} {where}")
        usual = mark or trailing
        if self.is_large(day, usual):
            if share_rose_p(*day, *usual) < (_STILL_UP_LEVEL if mark else level):
                self.marks[key] = usual
                if mark:
                    self._lasting.add(what)
                return usual
        elif mark and day.rows and not self.is_large(trailing, mark):
            self.marks.pop(key, None)
        return None

    def note(self, *what: str) -> str:
        """Sentences to end a message with, if one of these rates was still above its mark."""
        if self._lasting.isdisjoint(what):
            return ""
        return " The rise began on an earlier day. To accept it, set `monitor.compare_from` to that day."

    def is_large(self, now: Rate, then: Rate) -> bool:
        if not (now.rows and then.rows):
            return False
        return now.value > max(then.value * (1 + self.max_rise), then.value + _LEAST_RISE)
