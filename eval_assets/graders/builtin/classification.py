"""Graders of an answer that is one label, or a set of labels."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from eval_assets.errors import BadInput
from eval_assets.graders.base import Average
from eval_assets.graders.counting import Counting, CountingSeveral, f1, tally
from eval_assets.graders.evidence import Decision, Evidence, Missing
from eval_assets.graders.grading import Grading
from eval_assets.graders.names import looks_like, split_names
from eval_assets.model import Json
from eval_assets.support.equality import listed, normalised
from eval_assets.support.json_text import python_list, structured

_BRACKETED = re.compile(r"\[([^][]*)\]|\{([^{}]*)\}|\(([^()]*,[^()]*)\)|(?:frozen)?set\(\)|\(\)")
"""A list, a set or a tuple as Python or a database prints it, such as {1, 2} or {a,b}."""


class ClassificationGrader(Counting):
    """The answer is the one right label. Gives F1 by label and a confusion matrix."""

    type: Literal["classification"]
    none: str | bool | int | list[str | bool | int] = []
    """The label, or labels, for "nothing applies". They count as one, and are left out of precision and recall."""

    is_pass_or_fail = True
    has_confusion_matrix = True

    @property
    def average(self) -> Average:
        return self.average_by or "macro"

    @property
    def none_labels(self) -> list[Json]:
        return listed(self.none)

    @property
    def empty_answer(self) -> Json:
        return None if self.output else ""

    @cached_property
    def nothing(self) -> list[str]:
        """The labels of `none`, normalised."""
        several = isinstance(self.none, str) and split_names(self.none)
        return [normalised(each) for each in several or listed(self.none)]

    def check_spelling(self, every_expected: Sequence[Json]) -> None:
        if not self.nothing:
            return
        known = {normalised(label) for expected in every_expected if (label := self.label(expected)) is not None}
        if isinstance(self.none, str) and len(self.nothing) > 1 and normalised(self.none) in known:
            raise BadInput("`none` reads as several labels, and the cases have it as one. Put it in a list of one.")
        for name in sorted(set(self.nothing) - known):
            if meant := [each for each in sorted(known) if each not in self.nothing and looks_like(name, each)]:
                raise BadInput(f"`none` names the label '{name}', which no case has. Did you mean '{meant[0]}'?")

    def check_label(self, label: Json) -> None:
        if isinstance(label, dict):
            raise ValueError("the label has several parts where one is needed. Name one part with `expected:`.")
        if isinstance(label, list):
            raise ValueError("the label is a list. Use set_match for several labels, or match for accepted answers.")
        if not normalised(label) and not self.nothing:
            raise ValueError("the label is empty. Fill it in, or name the label for 'nothing applies' with `none:`.")

    def labels(self, expected: Json) -> list[str]:
        label = self._class(self.label(expected))
        return [label] if label and label not in self.nothing else []

    def unanswered(self, expected: Json) -> Decision:
        decision = super().unanswered(expected)
        decision.expected = self._class(decision.expected)
        return decision

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        answer = seen.answer
        given, label = self._class(answer), self._class(seen.label)
        if not given and label:
            raise Missing("the answer is empty")
        counts = tally({given}.difference(self.nothing), {label}.difference(self.nothing))
        return Decision(float(given == label), "right label" if given == label else "wrong label", label, given, counts)

    def _class(self, value: Json) -> str:
        name = normalised(value)
        return self.nothing[0] if self.nothing and (value is None or name in self.nothing) else name


class SetMatchGrader(CountingSeveral):
    """The answer holds the same labels as the case, in any order, or with `negate` none. The score is their F1."""

    type: Literal["set_match"]
    separator: Annotated[str, Field(min_length=1)] = ","
    """What stands between the labels where they are one text."""

    @property
    def none_labels(self) -> list[Json]:
        return [None] if self.assumes_label else []

    @property
    def empty_answer(self) -> Json:
        return []

    def check_label(self, label: Json) -> None:
        if isinstance(label, dict):
            raise ValueError("the label has named parts where a list is needed. Name one part with `expected:`.")

    def labels(self, expected: Json) -> list[str]:
        return sorted(self._set(self.label(expected)))

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        given, wanted = self._set(seen.answer), self._set(seen.label)
        counts = tally(given, wanted)
        if self.negate and self.threshold is None and wanted:
            reason = f"has {', '.join(sorted(given & wanted)) or 'none of the labels'}"
            return Decision(float(bool(given & wanted)), reason, sorted(wanted), sorted(given), counts)
        faults = {"missing": wanted - given, "not expected": given - wanted}
        reason = "; ".join(f"{fault}: {', '.join(sorted(names))}" for fault, names in faults.items() if names)
        return Decision(f1(counts), reason or "the same set", sorted(wanted), sorted(given), counts)

    def _set(self, value: Json) -> set[str]:
        value = python_list(structured(value))
        if isinstance(value, str):
            bracketed = _BRACKETED.fullmatch(value.strip())
            value = ("".join(bracketed.groups("")) if bracketed else value).split(self.separator)
        return {normalised(each) for each in listed(value)} - {""}
