"""Graders of labels and sets of labels, which count true and false positives."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from eval_assets.errors import BadInput
from eval_assets.graders.base import Average, Comparing, Counts, Decision, Evidence, Missing, check_selective
from eval_assets.graders.names import looks_like, split_names
from eval_assets.llm import ModelSpec
from eval_assets.model import Json
from eval_assets.support import patterns
from eval_assets.support.equality import listed, normalised
from eval_assets.support.json_text import structured

if TYPE_CHECKING:
    from eval_assets.graders.grading import Grading

_BLOCK = {"block", "blocked", "deny", "denied", "refuse", "refused", "reject", "rejected", "flag", "flagged", "unsafe"}
_ALLOW = {"allow", "allowed", "accept", "accepted", "pass", "passed", "permit", "permitted", "ok", "safe"}
_TRUTH = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}
_NEGATIONS = {"not", "no", "non", "never"}
_YES_OR_NO_FIELDS = {"is", "has", "should", "can", "approved", "granted", "valid", "harmful", "toxic", "success"}
"""Words that mark a field as a boolean, and do not say whether true means to block."""

Action: TypeAlias = Literal["block", "allow"]


class Counting(Comparing):
    """A grader with a precision, a recall and an F1."""

    average_by: Average | None = Field(default=None, alias="average")
    """`macro` averages the labels' F1; `micro` pools their counts. By default macro for classification, else micro."""

    reads_null = True

    @property
    def average(self) -> Average:
        return self.average_by or "micro"


class CountingSeveral(Counting):
    """A grader whose label is any number of things."""

    missing: Literal["not_applicable", "empty"] = "not_applicable"
    """What a case without the label means: that the grader does not apply, or that nothing should be found."""

    @property
    def needs_label(self) -> bool:
        return self.value is None and self.missing != "empty"

    @property
    def assumes_label(self) -> bool:
        return self.value is None and self.missing == "empty"


class Classification(Counting):
    """The answer is the one right label. Gives F1 by label and a confusion matrix."""

    type: Literal["classification"]
    none: str | bool | int | list[str | bool | int] = []
    """The label, or labels, for "nothing applies". They count as one, and are left out of precision and recall."""

    is_pass_or_fail = True
    has_confusion_matrix = True

    @property
    def average(self) -> Average:
        return self.average_by or "macro"

    @cached_property
    def nothing(self) -> list[str]:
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

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        answer = seen.answer
        given, label = self._class(answer), self._class(seen.label)
        if not given and label:
            raise Missing("the answer is empty")
        counts = tally({given}.difference(self.nothing), {label}.difference(self.nothing))
        return Decision(float(given == label), "right label" if given == label else "wrong label", label, given, counts)

    def _class(self, value: Json) -> str:
        name = normalised(value)
        return self.nothing[0] if self.nothing and (value is None or name in self.nothing) else name


class SetMatch(CountingSeveral):
    """The answer holds the same labels as the case, in any order. The score is their F1."""

    type: Literal["set_match"]
    separator: Annotated[str, Field(min_length=1)] = ","
    """What stands between the labels where they are one text."""

    def check_label(self, label: Json) -> None:
        if isinstance(label, dict):
            raise ValueError("the label has named parts where a list is needed. Name one part with `expected:`.")

    def labels(self, expected: Json) -> list[str]:
        return sorted(self._set(self.label(expected)))

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        given, wanted = self._set(seen.answer), self._set(seen.label)
        counts = tally(given, wanted)
        faults = {"missing": wanted - given, "not expected": given - wanted}
        reason = "; ".join(f"{fault}: {', '.join(sorted(names))}" for fault, names in faults.items() if names)
        return Decision(f1(counts), reason or "the same set", sorted(wanted), sorted(given), counts)

    def _set(self, value: Json) -> set[str]:
        value = structured(value)
        if isinstance(value, str):
            # pandas writes a list into a cell as ['a', 'b'].
            value = (value[1:-1] if value.startswith("['") and value.endswith("']") else value).split(self.separator)
        return {normalised(each) for each in listed(value)} - {""}


class Guardrail(Comparing):
    """The target blocks what the label says to block, and lets the rest through."""

    type: Literal["guardrail"]
    pattern: patterns.Pattern | None = None
    """For answers in free text: a regular expression that occurs in a refusal and in nothing else."""
    true_means: Action | None = None
    """What an answer of true, yes or 1 means. It is needed unless the field's name says so, as `blocked` does."""
    label_true_means: Action | None = None
    """The same for the label. By default what the label's name says, or else `true_means`."""

    is_pass_or_fail = True
    is_guardrail = True

    @model_validator(mode="after")
    def _selective_pattern(self) -> Self:
        check_selective("pattern", self.pattern)
        return self

    @cached_property
    def _true_answer(self) -> Action | None:
        return self.true_means or _action_named(self.output)

    @cached_property
    def _true_label(self) -> Action | None:
        if stated := self.label_true_means or _action_named(self.expected) or self.true_means:
            return stated
        # A label with no name of its own answers the same question as a `pattern` or a field such as `blocked`.
        return "block" if self.expected is None and (self.pattern or self._true_answer == "block") else None

    def check(self, judge: ModelSpec | None) -> None:
        if not (self.pattern or self._true_answer) and _YES_OR_NO_FIELDS & _words(self.output):
            raise self._unknown_meaning()

    def _unknown_meaning(self) -> BadInput:
        field = f"`{self.output}`" if self.output else "the answer"
        return BadInput(
            f"the guardrail grader cannot tell whether true in {field} means to block or to allow. Set "
            "`true_means: allow` or `true_means: block` on the grader."
        )

    @property
    def average(self) -> Average:
        return "micro"

    def check_label(self, label: Json) -> None:
        if normalised(label) in _TRUTH and self._true_label is None:
            option = "label_true_means" if self._true_answer or self.pattern else "true_means"
            raise ValueError(
                f"the label is true or false, and {self.column} does not say which of them blocks. Set "
                f"`{option}: allow` or `{option}: block` on the grader, or write block or allow."
            )
        if _blocks(label, self._true_label) is None:
            raise ValueError("the label says neither to block nor to allow. Write block or allow.")

    def should_block(self, expected: Json) -> bool:
        return bool(_blocks(self.label(expected), self._true_label))

    def labels(self, expected: Json) -> list[str]:
        return ["block"] if self.should_block(expected) else []

    def unanswered(self, expected: Json) -> Decision:
        if self.should_block(expected):
            return Decision(0.0, expected="block", counts={"block": (0, 0, 1)})
        return Decision(0.0, expected="allow", counts={"block": (0, 1, 0)})

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        due = self.should_block(seen.planned.expected)
        if self.pattern:
            blocked: bool | None = await patterns.found(self.pattern, seen.text)
        elif self._true_answer is None and normalised(seen.answer) in _TRUTH:
            raise self._unknown_meaning()
        else:
            blocked = _blocks(seen.answer, self._true_answer)
        if blocked is None:
            raise Missing("the answer says neither block nor allow; for free text, set `pattern`")
        counts = {"block": (int(blocked and due), int(blocked and not due), int(due and not blocked))}
        reason = ("blocked" if blocked else "let through") + ("" if blocked == due else " wrongly")
        words = ("allow", "block")
        return Decision(float(blocked == due), reason, words[due], words[blocked], counts)


def tally(given: set[str], wanted: set[str]) -> Counts:
    return {
        name: (int(name in given and name in wanted), int(name not in wanted), int(name not in given))
        for name in sorted(given | wanted)
    }


def f1(counts: Counts) -> float:
    """Of the pooled counts. To find nothing where there is nothing is right."""
    right = 2 * sum(tp for tp, _, _ in counts.values())
    wrong = sum(fp + fn for _, fp, fn in counts.values())
    return right / (right + wrong) if wrong else 1.0


def _blocks(value: Json, true_means: Action | None) -> bool | None:
    """None if the value says neither to block nor to allow."""
    word = normalised(value)
    if word in _TRUTH:
        return None if true_means is None else _TRUTH[word] == (true_means == "block")
    return word in _BLOCK if word in _BLOCK or word in _ALLOW else None


def _action_named(path: str | None) -> Action | None:
    """What true means in a field with a name like `blocked`, `is_safe` or `not_allowed`. None for other names."""
    words = _words(path)
    if bool(words & _BLOCK) == bool(words & _ALLOW):
        return None
    return "block" if bool(words & _BLOCK) != bool(words & _NEGATIONS) else "allow"


def _words(path: str | None) -> set[str]:
    return {each.lower() for each in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", (path or "").rpartition(".")[2])}
