"""Precision, recall and F1 of one grader's counts. Slow to import."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from eval_assets.graders import Grader
from eval_assets.metrics.ledger import Row
from eval_assets.metrics.rates import Figure, undefined, with_interval
from eval_assets.model import as_text
from eval_assets.model.scorecard import LabelScore, LabelScores, Measure

CRASHED = "(crashed)"
NO_ANSWER = "(no answer)"

_METRICS = {"precision": (1.0, 1.0, 0.0), "recall": (1.0, 0.0, 1.0), "f1": (2.0, 1.0, 1.0)}
"""Each is a x tp / (a x tp + b x fp + c x fn)."""

Array = NDArray[np.float64]


class LabelCounts:
    """The counts of the grader `name` over the planned trials of some cases.

    With `for_skill`, they are counted for the skill's score. A trial that another gating grader failed is then a wrong
    answer, whatever labels it gave: each right one becomes a false positive and a false negative.
    """

    def __init__(self, rows: Sequence[Row], name: str, grader: Grader, planned: int, for_skill: bool = False) -> None:
        self._for_skill = for_skill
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
                weights.append(due / measured)
        for label in self._unmeasured:
            self._places.setdefault(label, len(self._places))
        self.n = len(weights)
        table = np.array(flat, dtype=np.int64).reshape(-1, 5)
        self._case, self._label, counts = table[:, 0], table[:, 1], table[:, 2:]
        # The unit is the case: the measured trials of one stand for all of its trials.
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

    def scores(self, confusion: bool) -> LabelScores:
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
            confusion=self._confusion() if confusion else None,
        )

    def _add(self, row: Row, case: int, flat: list[int]) -> tuple[int, int]:
        """Append (case, label, tp, fp, fn) for each count. Returns the grades that are due, and those measured."""
        due = measured = 0
        for place, planned_grade in enumerate(row.planned_grades):
            for number in range(self._planned if planned_grade.name == self._name else 0):
                due += 1
                letter, grade = row.letter_of(number, place), row.grades[number][place]
                counts = grade.counts if grade and letter != "c" else None
                others = row.uncounted_letter(number) if self._for_skill and letter in "pf" else "p"
                # An answer with nothing right in it counts the same whatever the other graders make of it.
                all_wrong = others == "u" and letter == "f" and not any(tp for tp, _, _ in (counts or {}).values())
                if letter in "un" or (others == "u" and not all_wrong):
                    labels = planned_grade.grader.labels(planned_grade.expected)
                    self._unmeasured.update(labels)
                    self._wrong += max(1, len(labels), sum(tp + fp for tp, fp, _ in (counts or {}).values()))
                    continue
                measured += 1
                if counts is None or (letter == "f" and not counts):
                    counts = dict.fromkeys(
                        planned_grade.grader.labels(planned_grade.expected), (1, 0, 0) if letter == "p" else (0, 0, 1)
                    )
                    if letter != "p" and not counts:
                        counts = {CRASHED if letter == "c" else NO_ANSWER: (0, 1, 0)}
                if others == "f":
                    counts = {label: (0, tp + fp, tp + fn) for label, (tp, fp, fn) in counts.items() if tp + fp + fn}
                    counts = counts or {NO_ANSWER: (0, 1, 0)}
                for label, count in counts.items():
                    flat += (case, self._places.setdefault(label, len(self._places)), *count)
        return due, measured

    def _by_label(self, counts: Array) -> Array:
        return np.stack([np.bincount(self._label, column, len(self._places)) for column in counts.T], 1).astype(float)

    def _spread(self, counts: Array) -> Array:
        """Share the false positives that name no label among the labels. As a label, one would sink a macro average."""
        nameless = np.array([label in (CRASHED, NO_ANSWER) for label in self._places], dtype=bool)
        named = counts.any(axis=1) & ~nameless
        if not named.any():
            return counts
        return np.where(named[:, None], counts + counts[nameless].sum(axis=0) / named.sum(), 0.0)

    def _measure(self, metric: str) -> Measure:
        """The metric is a weighted mean of values from 0 to 1, one a case: Wilson's interval at Kish's sample size."""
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
            for place, planned_grade in enumerate(row.planned_grades):
                for number in range(self._planned if planned_grade.name == self._name else 0):
                    if row.letter_of(number, place) == "c":
                        cells[as_text(planned_grade.grader.unanswered(planned_grade.expected).expected), CRASHED] += 1
                    elif grade := row.grades[number][place]:
                        cells[as_text(grade.expected), as_text(grade.actual) or NO_ANSWER] += 1
        matrix: dict[str, dict[str, int]] = {}
        for (expected, given), count in sorted(cells.items()):
            matrix.setdefault(expected, {})[given] = count
        return matrix


def _divide(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _score(counts: Array, metric: str, average: str) -> float | None:
    """As scikit-learn has it: over the labels that were expected or given, with 0 / 0 as 0."""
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
    # Each falls on the label that it harms most, or is a label of its own that scores 0.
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
