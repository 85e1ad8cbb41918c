"""Turns bounds on figures into a gate, with its verdict and the sentence that explains it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from eval_assets.metrics.rates import EPSILON, Figure
from eval_assets.metrics.three_way import at_least, at_most
from eval_assets.model import Verdict, worst
from eval_assets.model.scorecard import Gate

if TYPE_CHECKING:
    from eval_assets.metrics.ledger import Ledger, LedgerRow

_MOST_BOUNDS_EXPLAINED = 3


@dataclass(frozen=True, slots=True)
class Bound:
    """A floor or a ceiling on a figure."""

    what: str
    """The figure as the subject of a sentence, such as `the crash rate`."""
    figure: Figure
    limit: float
    is_ceiling: bool = False
    cases: Sequence[str] = ()
    """The ids of the cases that count against it."""
    denominator: str = "case"
    """What the figure's `n` counts."""

    @property
    def verdict(self) -> Verdict:
        return self._verdict(self.figure.least, self.figure.most) if self.figure.defined else "inconclusive"

    @property
    def reason(self) -> str:
        figure, measure = self.figure, self.figure.measure
        limit = f"the {'ceiling' if self.is_ceiling else 'floor'} of {self.limit:g}"
        if measure.value is None:
            said = f"{self.what} is not known ({measure.why})"
        else:
            counted = f"{measure.n} {self.denominator}{'' if measure.n == 1 else 's'}"
            said = f"{self.what} is {self._shown(measure.value)} on {counted}"
        if not figure.defined:
            return f"{said}, so {limit} cannot be checked"
        if figure.most - figure.least > EPSILON:
            most = "any amount" if figure.most == math.inf else self._shown(figure.most)
            said += f" and could end at {self._shown(figure.least)} to {most} once all is measured"
        side = {
            "pass": "within" if self.is_ceiling else "at or above",
            "fail": "above" if self.is_ceiling else "below",
            "inconclusive": "on either side of",
        }
        return f"{said}, {side[self.verdict]} {limit}"

    @property
    def margin(self) -> float:
        """How far the figure is on the right side of the limit, at its worst."""
        return self.limit - self.figure.most if self.is_ceiling else self.figure.least - self.limit

    def _verdict(self, least: float, most: float) -> Verdict:
        return (at_most if self.is_ceiling else at_least)(self.limit, least=least, most=most)

    def _shown(self, value: float) -> str:
        """The value in three digits, or in more if rounding would move it to the other side of the limit."""
        for digits in range(3, 13):
            rounded = float(f"{value:.{digits}g}")
            if self._verdict(rounded, rounded) == self._verdict(value, value):
                return f"{rounded:.12g}"
        return repr(value)


def gate_from_bounds(name: str, bounds: Sequence[Bound], skill: str | None = None) -> Gate:
    """A gate with the worst verdict of the bounds. Its reason gives the bounds with that verdict, tightest first."""
    verdict = worst(bound.verdict for bound in bounds)
    deciding = sorted((bound for bound in bounds if bound.verdict == verdict), key=lambda bound: bound.margin)
    explained = 1 if verdict == "pass" else _MOST_BOUNDS_EXPLAINED
    more = f"; the same goes for {len(deciding) - explained} more" if len(deciding) > explained else ""
    reason = "; ".join(bound.reason for bound in deciding[:explained]) + more
    against = deciding if verdict == "pass" else [bound for bound in bounds if bound.verdict != "pass"]
    cases = list(dict.fromkeys(case for bound in against for case in bound.cases))
    return Gate(name=name, verdict=verdict, reason=f"{reason[0].upper()}{reason[1:]}.", skill=skill, cases=cases)


def cases_not_passing(rows: Iterable[LedgerRow]) -> list[str]:
    """The ids of the cases with a failed trial, then of those with an unmeasured one."""
    rows = [row for row in rows if not row.tally.all_passed]
    return [row.case.id for row in sorted(rows, key=lambda row: not row.tally.failed_or_crashed)]


def rests_on_failed_judge(rows: Iterable[LedgerRow], ledger: Ledger) -> bool:
    """Whether a judge that failed validation has a part in the outcome of any of the rows."""
    graders = (row.planned_grades[place].grader for row in rows for place in row.deciding)
    return ledger.is_distrusted is not None and any(map(ledger.is_distrusted, graders))


def downgrade_if_judge_failed(gate: Gate, judge_failed: bool) -> Gate:
    """Make a gate inconclusive if it rests on a judge that failed validation.

    A failed gate stays failed: that judge's grades were left out, so other graders must have failed it.
    """
    if not judge_failed or gate.verdict == "fail":
        return gate
    reason = "It rests on a judge that failed validation; mend the rubric or change the judge, and validate again."
    return gate.model_copy(update={"verdict": "inconclusive", "reason": reason, "cases": []})
