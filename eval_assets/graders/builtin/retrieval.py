"""The grader of a ranked list of documents. Its measures are trec_eval's."""

import ast
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from eval_assets.graders.base import Comparing, Text
from eval_assets.graders.evidence import Decision, Evidence, Missing
from eval_assets.graders.grading import Grading
from eval_assets.graders.rag.passages import entries, id_of, id_text
from eval_assets.model import Json, as_text
from eval_assets.support.json_text import structured
from eval_assets.support.numerals import as_written, number
from eval_assets.support.wording import some

_IDS_SHOWN = 20


class RetrievalGrader(Comparing):
    """The output ranks the relevant documents first. The label is a list of their ids, or a mapping of id to grade."""

    type: Literal["retrieval"]
    measure: Literal["recall", "precision", "hit", "mrr", "map", "ndcg"] = "recall"
    """The score, as trec_eval defines it."""
    k: PositiveInt | None = None
    """How many of the first results count; by default all."""
    id_field: Text | None = None
    """The dotted path of the id where results are objects; by default `id`, or a usual name such as `doc_id`."""
    min_grade: PositiveFloat = 1
    """The lowest grade that is relevant. `ndcg` uses the grades themselves."""

    unused = ("extract",)

    @property
    def told_apart_by(self) -> str:
        return f"{self.measure}_{self.k}" if self.k else self.measure

    @property
    def empty_answer(self) -> Json:
        return []

    def label(self, expected: Json) -> Json:
        """An empty list is no label: where nothing is to be found, there is nothing to rank."""
        label = super().label(expected)
        return None if self.value is None and label in ([], {}, "[]", "set()") else label

    def check_label(self, label: Json) -> None:
        if not _grades(label):
            raise ValueError("the label names no document. List the ids of the relevant ones.")

    def right_answers(self, expected: Json) -> list[Json]:
        with suppress(ValueError):
            grades = _grades(self.label(expected))
            return [sorted(self._relevant(grades), key=lambda name: -grades[name])]
        return []

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        grades, ranking = _grades(seen.label), self._ranking(seen.answer)[: self.k]
        relevant = self._relevant(grades)
        # A document that comes twice takes up a second place, and earns nothing there.
        unseen = dict(grades)
        gains = [unseen.pop(name, 0.0) for name in ranking]
        ranks = [rank for rank, gain in enumerate(gains, 1) if gain >= self.min_grade]
        ideal = sorted(grades.values(), reverse=True)[: self.k]
        measures: dict[str, Callable[[], float]] = {
            "recall": lambda: _share(len(ranks), len(relevant)),
            "precision": lambda: _share(len(ranks), self.k or len(ranking)),
            "hit": lambda: float(bool(ranks)),
            "mrr": lambda: 1 / ranks[0] if ranks else 0.0,
            "map": lambda: _share(sum(found / rank for found, rank in enumerate(ranks, 1)), len(relevant)),
            "ndcg": lambda: _share(_discounted(gains), _discounted(ideal)),
        }
        score, missed = measures[self.measure](), [name for name in relevant if name in unseen]
        reason = (
            f"{self.measure}{f'@{self.k}' if self.k else ''} {score:.3f}; "
            f"{len(ranks)} of {len(relevant)} relevant found{f', the first at rank {ranks[0]}' if ranks else ''}"
            f"{f'; missed {some(missed)}' if missed else ''}"
        )
        return Decision(score, reason, relevant[:_IDS_SHOWN], ranking[:_IDS_SHOWN])

    def _relevant(self, grades: dict[str, float]) -> list[str]:
        return [name for name, grade in grades.items() if grade >= self.min_grade]

    def _ranking(self, answer: Json) -> list[str]:
        if isinstance(scores := structured(answer), dict):
            if self.output and scores and all(isinstance(each, str) and " " in each for each in scores.values()):
                raise Missing("the answer maps ids to texts, which gives no ranking; return a list, best first")
            if not all(isinstance(each, int | float) and not isinstance(each, bool) for each in scores.values()):
                raise Missing("the answer is not a ranking; name the field that holds the list with `output:`")
            # trec_eval breaks ties by the id, from the last to the first.
            return sorted(scores, key=lambda name: (scores[name], name), reverse=True)
        names = [id_of(entry, self.id_field) for entry in entries(answer)]
        if None in names:
            raise Missing(f"result {names.index(None) + 1} has no id; name the field that holds it with `id_field`")
        return [name for name in names if name]


def _grades(label: Json) -> dict[str, float]:
    """Each judged document's grade, and at least 0. Raises ValueError."""
    label = structured(label)
    if isinstance(label, str) and label.startswith("{") and ":" in label:  # a mapping as pandas saves it
        with suppress(SyntaxError, ValueError, TypeError, RecursionError):
            label = ast.literal_eval(label)
    if not isinstance(label, dict):
        if any(isinstance(each, dict | list) for each in entries(label)):
            raise ValueError(
                "the label is a list of objects. Give a list of ids, or a mapping of each id to its grade."
            )
        if any(as_written(each) is not each for each in entries(label)):
            raise ValueError("an id is written as a number, where 3.10 would be the same as 3.1. Put it in quotes.")
        return dict.fromkeys(filter(None, map(id_text, entries(label))), 1.0)
    grades = {}
    for name, grade in label.items():
        if grade is not None:
            if (plain := number(as_text(int(grade) if isinstance(grade, bool) else grade).strip())) is None:
                raise ValueError(
                    "a grade in the label is not a number. If the ids are one part of it, set `expected:`."
                )
            grades[id_text(name)] = max(float(plain), 0.0)
    return grades


def _discounted(gains: Sequence[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
