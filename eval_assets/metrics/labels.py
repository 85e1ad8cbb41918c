"""Precision, recall and F1 of one grader's counts. Slow to import."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from eval_assets.graders import Grader
from eval_assets.metrics.ledger import LedgerRow
from eval_assets.metrics.rates import Figure, undefined, with_interval
from eval_assets.model import as_text
from eval_assets.model.outcomes import CRASHED, FAILED, PASSED, UNGRADED, UNMEASURED, TrialOutcome
from eval_assets.model.scorecard import LabelScore, LabelScores, Measure

CRASH_LABEL = "(crashed)"
NO_ANSWER_LABEL = "(no answer)"

_METRICS = {"precision": (1.0, 1.0, 0.0), "recall": (1.0, 0.0, 1.0), "f1": (2.0, 1.0, 1.0)}
"""The weights (a, b, c) that make each metric a * tp / (a * tp + b * fp + c * fn)."""

Array = NDArray[np.float64]
_Counts = dict[str, tuple[int, int, int]]
"""By label, the true positives, false positives and false negatives."""


class LabelCounts:
    """The counts of the grader `name` over the planned trials of some cases.

    `with_other_graders` counts them for the skill's score. A trial that another gating grader failed is then a wrong
    answer, whatever labels it gave: each right one becomes a false positive and a false negative.
    """

    def __init__(
        self, rows: Sequence[LedgerRow], name: str, grader: Grader, planned: int, with_other_graders: bool = False
    ) -> None:
        self._with_other_graders = with_other_graders
        self.average: Literal["macro", "micro"] = grader.average or "micro"
        self._rows, self._name, self._planned = rows, name, planned
        self._places: dict[str, int] = {}
        self._unmeasured: Counter[str] = Counter()
        """By label, the unmeasured trials that should find it."""
        self._wrong = 0
        """The false positives that the unmeasured trials would make as wrong answers."""
        self._applicable = 0
        flat: list[int] = []
        weights: list[float] = []
        for row in rows:
            due, measured = self._add(row, len(weights), flat)
            self._applicable += bool(due)
            if measured:
                weights.append(due / measured * (planned / row.planned))
        for label in self._unmeasured:
            self._places.setdefault(label, len(self._places))
        self.n = len(weights)
        table = np.array(flat, dtype=np.int64).reshape(-1, 5)
        self._case, self._label, counts = table[:, 0], table[:, 1], table[:, 2:]
        # Every case weighs the same, so the counts of its measured trials are scaled up to all its planned ones.
        self._weighted = counts * np.array(weights)[self._case, None]
        self._pooled, self._totals = self._by_label(counts.astype(float)), self._by_label(self._weighted)
        self._scored = self._spread(self._totals)

    def figure(self, metric: str) -> Figure:
        if not self._applicable:
            return undefined("no case applies")
        pending = np.array([self._unmeasured[label] for label in self._places], dtype=float)
        best, worst = (self._spread(self._pooled + np.outer(pending, count)) for count in ((1, 0, 0), (0, 0, 1)))
        most = _score(best, metric, self.average)
        least = _least(worst, self._wrong, metric, self.average)
        return Figure(self._measure(metric), least, 1.0 if most is None else most, most is not None)

    def scores(self, with_confusion: bool) -> LabelScores:
        return LabelScores(
            average=self.average,
            precision=self._measure("precision"),
            recall=self._measure("recall"),
            f1=self._measure("f1"),
            micro_f1=_score(self._scored, "f1", "micro"),
            macro_f1=_score(self._scored, "f1", "macro"),
            by_label={
                label: _label_score(*map(int, self._pooled[place]))
                for label, place in sorted(self._places.items())
                if self._pooled[place].any()
            },
            confusion=self._confusion() if with_confusion else None,
        )

    def _add(self, row: LedgerRow, case: int, flat: list[int]) -> tuple[int, int]:
        """Append (case, label, tp, fp, fn) for each count. Returns how many grades are due, and how many measured."""
        due = measured = 0
        for place in row.places_of(self._name):
            planned = row.planned_grades[place]
            for number in range(row.planned):
                due += 1
                outcome, grade = row.grade_outcome(number, place), row.grades[number][place]
                counts = grade.counts if grade and outcome is not CRASHED else None
                others = PASSED
                if self._with_other_graders and outcome in (PASSED, FAILED):
                    others = _outcome_in_other_graders(row, number)
                # An answer with nothing right in it counts the same whatever the other graders make of it.
                if outcome in UNMEASURED or (others is UNGRADED and not _has_nothing_right(outcome, counts)):
                    labels = planned.grader.labels(planned.expected)
                    self._unmeasured.update(labels)
                    self._wrong += max(1, len(labels), sum(tp + fp for tp, fp, _ in (counts or {}).values()))
                    continue
                measured += 1
                if counts is None or (outcome is FAILED and not counts):
                    counts = _counts_from_outcome(outcome, planned.grader.labels(planned.expected))
                if others is FAILED:
                    counts = {label: (0, tp + fp, tp + fn) for label, (tp, fp, fn) in counts.items() if tp + fp + fn}
                    counts = counts or {NO_ANSWER_LABEL: (0, 1, 0)}
                for label, count in counts.items():
                    flat += (case, self._places.setdefault(label, len(self._places)), *count)
        return due, measured

    def _by_label(self, counts: Array) -> Array:
        return np.stack([np.bincount(self._label, column, len(self._places)) for column in counts.T], 1).astype(float)

    def _spread(self, counts: Array) -> Array:
        """Share out among the labels the false positives of crashes and empty answers.

        Counted as a label of their own, with a score of 0, a single one would pull a macro average far down.
        """
        nameless = np.array([label in (CRASH_LABEL, NO_ANSWER_LABEL) for label in self._places], dtype=bool)
        named = counts.any(axis=1) & ~nameless
        if not named.any():
            return counts
        return np.where(named[:, None], counts + counts[nameless].sum(axis=0) / named.sum(), 0.0)

    def _measure(self, metric: str) -> Measure:
        """The metric with its interval.

        The metric is a weighted mean of one value from 0 to 1 for each case, so the interval is Wilson's at Kish's
        effective sample size.
        """
        value = _score(self._scored, metric, self.average)
        if value is None:
            return Measure(n=self.n, why="no label was expected or given" if self.n else "nothing was measured")
        shares = self._weighted @ _METRICS[metric]
        if self.average == "macro":
            shares = _divide(shares, (self._totals @ _METRICS[metric])[self._label])
        by_case = np.bincount(self._case, shares)
        effective = float(by_case.sum() ** 2 / (by_case @ by_case)) if by_case.any() else 1.0
        found = with_interval(value, self.n, effective)
        if self.average == "micro":
            return found
        # Labels with few cases pull a macro average below its true value, so the upper end allows each one more hit.
        cases = (self._scored @ _METRICS["f1"]) / (2 * self._planned)
        raised = value + (1 - value) * min(1.0, float(np.mean(1 / cases[cases > 0])))
        return found.model_copy(update={"high": with_interval(raised, self.n, effective).high})

    def _confusion(self) -> dict[str, dict[str, int]]:
        cells: Counter[tuple[str, str]] = Counter()
        for row in self._rows:
            for place, planned in enumerate(row.planned_grades):
                for number in range(row.planned if planned.name == self._name else 0):
                    if row.grade_outcome(number, place) is CRASHED:
                        cells[as_text(planned.grader.unanswered(planned.expected).expected), CRASH_LABEL] += 1
                    elif (grade := row.grades[number][place]) and grade.confusion_cell:
                        expected, given = grade.confusion_cell
                        cells[expected, given or NO_ANSWER_LABEL] += 1
        matrix: dict[str, dict[str, int]] = {}
        for (expected, given), count in sorted(cells.items()):
            matrix.setdefault(expected, {})[given] = count
        return matrix


def _outcome_in_other_graders(row: LedgerRow, number: int) -> TrialOutcome:
    """A completed trial's outcome in the gating graders that give no label counts.

    A trial that passed the skill passes here too, since the skill's `threshold` may excuse one grader.
    """
    in_skill = row.outcomes[number] if row.outcomes else None
    if in_skill is PASSED:
        return PASSED
    others = {
        row.grade_outcome(number, place) for place in row.deciding if not row.planned_grades[place].grader.average
    }
    if FAILED in others and in_skill is FAILED:
        return FAILED
    return UNGRADED if others & {FAILED, UNGRADED} else PASSED


def _has_nothing_right(outcome: TrialOutcome, counts: _Counts | None) -> bool:
    return outcome is FAILED and not any(tp for tp, _, _ in (counts or {}).values())


def _counts_from_outcome(outcome: TrialOutcome, labels: Iterable[str]) -> _Counts:
    """The counts of a trial whose grade has none: it found all its labels or missed them all."""
    if outcome is PASSED:
        return dict.fromkeys(labels, (1, 0, 0))
    missed = dict.fromkeys(labels, (0, 0, 1))
    return missed or {CRASH_LABEL if outcome is CRASHED else NO_ANSWER_LABEL: (0, 1, 0)}


def _divide(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _score(counts: Array, metric: str, average: str) -> float | None:
    """The metric as scikit-learn defines it: over the labels that were expected or given, with 0 / 0 as 0."""
    counts = counts[counts.any(axis=1)]
    if not len(counts):
        return None
    if average == "micro":
        counts = counts.sum(axis=0, keepdims=True)
    return float(_divide(counts[:, 0] * _METRICS[metric][0], counts @ _METRICS[metric]).mean())


def _least(counts: Array, wrong: int, metric: str, average: str) -> float:
    """The lowest score that `wrong` more false positives can bring about."""
    if average == "micro" or not wrong:
        return _score(np.vstack([counts, (0, wrong, 0)]), metric, average) or 0.0
    counts = counts[counts.any(axis=1)]
    tops, bottoms = counts[:, 0] * _METRICS[metric][0], counts @ _METRICS[metric]
    # Each false positive either goes to the label that it harms most, or makes a new label that scores 0.
    sums = [float(_divide(tops, bottoms).sum())]
    for loss in _losses(zip(tops.tolist(), bottoms.tolist(), strict=True), wrong if _METRICS[metric][1] else 0):
        sums.append(sums[-1] - loss)
    return min(total / (len(counts) + wrong - used) for used, total in enumerate(sums))


def _losses(fractions: Iterable[tuple[float, float]], steps: int) -> Iterable[float]:
    """What each of `steps` additions of 1 to a denominator takes off the sum, largest first."""
    heap = [(top / (bottom + 1) - top / bottom, top, bottom + 1) for top, bottom in fractions if top]
    heapq.heapify(heap)
    for _ in range(steps if heap else 0):
        change, top, bottom = heap[0]
        heapq.heapreplace(heap, (top / (bottom + 1) - top / bottom, top, bottom + 1))
        yield -change


def _label_score(tp: int, fp: int, fn: int) -> LabelScore:
    return LabelScore(
        tp=tp,
        fp=fp,
        fn=fn,
        precision=tp / (tp + fp) if tp + fp else None,
        recall=tp / (tp + fn) if tp + fn else None,
        f1=2 * tp / (2 * tp + fp + fn),
    )
