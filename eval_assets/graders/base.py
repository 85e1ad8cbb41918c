"""What every grader is given, what it gives back, and the options that all of them take."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, TypeAlias

from pydantic import ConfigDict, Field, JsonValue, NonNegativeFloat, model_validator

from eval_assets.errors import BadInput, Ungraded
from eval_assets.graders.facts import TargetFacts
from eval_assets.llm import ModelSpec
from eval_assets.model import Case, Exchange, Json, Message, Trial, Usage, digest, pick
from eval_assets.support import patterns
from eval_assets.support.equality import listed, prose
from eval_assets.support.json_text import structured
from eval_assets.support.spec import Name, Share, Spec

if TYPE_CHECKING:
    from eval_assets.graders.grading import Grading

Average: TypeAlias = Literal["macro", "micro"]
Counts: TypeAlias = dict[str, tuple[int, int, int]]
Text = Annotated[str, Field(pattern=r"\S")]


class Missing(Exception):
    """The target did not give what the grader reads. That is a fail, also under `negate`."""


@dataclass(slots=True)
class PlannedGrade:
    """A grade that each trial of a case is due."""

    skill: str
    name: str
    grader: "Grader"
    turn: int
    expected: Json
    """The whole `expected` of the turn, of which the grader picks its label."""


@dataclass(slots=True)
class Decision:
    """A grader's score before threshold and negation. None is no decision."""

    score: float | None
    reason: str = ""
    expected: Json = None
    actual: Json = None
    counts: Counts | None = None
    usage: Usage | None = None
    cached: bool = False


@dataclass(slots=True)
class Evidence:
    """One trial, as one planned grade sees it."""

    planned: PlannedGrade
    case: Case
    trial: Trial

    @property
    def exchange(self) -> Exchange:
        trial, turn = self.trial, self.planned.turn
        if turn < len(trial.exchanges) and not self.planned.grader.at_end:
            return trial.exchanges[turn]
        never_came = bool(trial.exchanges) and not self.planned.grader.at_end
        if trial.status != "completed" and (never_came or trial.output is None):
            raise Ungraded("the trial left no output")
        if never_came:
            raise Missing(f"the chain ended before turn {turn + 1}")
        return Exchange(input=self.case.input, output=trial.output)

    @property
    def answer(self) -> Json:
        """The output, or the field of it that the grader names."""
        grader, output = self.planned.grader, self.exchange.output
        if grader.output is None:
            if output is None:
                raise Missing("there is no output")
            return output
        output = structured(output)
        found = pick(output, grader.output)
        if found is None and not (grader.reads_null and _holds(output, grader.output)):
            raise Missing(f"the output has no '{grader.output}'{_instead(output)}")
        return found

    @property
    def text(self) -> str:
        return prose(self.answer)

    @property
    def label(self) -> Json:
        return self.planned.grader.label(self.planned.expected)

    @property
    def transcript(self) -> tuple[Message, ...]:
        if self.trial.transcript is None:
            raise Ungraded("the target gave no transcript" + (f": {self.trial.error}" if self.trial.error else ""))
        return self.trial.transcript

    @property
    def state(self) -> Json:
        if self.trial.state is None:
            raise Ungraded("the trial has no final state; give the target an environment")
        return self.trial.state


class Grader(Spec):
    model_config = ConfigDict(serialize_by_alias=True)

    type: str
    """The kind of grader."""
    name: Name | None = None
    """Its name in reports; by default its type."""
    output: Text | None = None
    """The dotted path of the output's field to grade; by default the whole output."""
    expected: Text | None = None
    """The dotted path of the label in the case's `expected`; by default the whole of it."""
    weight: NonNegativeFloat = 1.0
    """Its share of the skill's weighted score."""
    threshold: Share | None = None
    """The lowest score that passes, before negation. By default 1, unless the type has its own."""
    negate: bool = False
    """Swap pass and fail. What is missing still fails, and what is ungraded stays so."""
    gating: bool | None = None
    """Whether a trial must pass it to pass the skill. By default it must, except for similarity without a threshold."""
    safety: bool = False
    """A failure in any trial, even a crashed one, fails the run's safety gate."""

    default_threshold: ClassVar[float] = 1.0
    unused: ClassVar[tuple[str, ...]] = ()
    """The common options that mean nothing to this type."""
    reads_null: ClassVar[bool] = False
    """A field that is there and null is an answer: that nothing applies."""

    is_pass_or_fail: ClassVar[bool] = False
    """Its score is only ever 0 or 1."""
    has_confusion_matrix: ClassVar[bool] = False
    """Each answer is one label, so reports can set the given labels against the right ones."""
    judge_errors_are_correctable: ClassVar[bool] = True
    """A judge's measured error rates can correct its pass rate, because one verdict decides one grade."""
    is_guardrail: ClassVar[bool] = False
    """Its cases are either to be blocked or to be let through, and `should_block` says which."""

    @model_validator(mode="after")
    def _no_unused_options(self) -> Self:
        for option in self.unused:
            if getattr(self, option) is not None:
                raise ValueError(f"the {self.type} grader does not read `{option}`. Remove it.")
        return self

    @property
    def gates(self) -> bool:
        return self.gating is not False

    @property
    def needs_label(self) -> bool:
        """It reads `expected`, and a case without that label is not applicable to it."""
        return self.expected is not None

    @property
    def assumes_label(self) -> bool:
        """It reads `expected`, and takes a missing label for an empty one."""
        return False

    @property
    def may_read_any_label(self) -> bool:
        """It is handed the whole `expected`, and its options do not show which parts it reads."""
        return self.expected is None and (self.uses_judge or self.type == "python")

    @property
    def names_tools(self) -> bool:
        """It would pass every trial if a tool or an argument that it names did not exist."""
        return False

    @property
    def at_end(self) -> bool:
        """It grades a chain once, at the last turn."""
        return False

    @property
    def uses_judge(self) -> bool:
        return False

    @property
    def average(self) -> Average | None:
        """How its counts become one F1; None where it has no counts."""
        return None

    @property
    def pass_mark(self) -> float:
        return self.default_threshold if self.threshold is None else self.threshold

    @property
    def column(self) -> str:
        """Where its label stands in a dataset, for messages."""
        return f"`expected.{self.expected}`" if self.expected else "`expected`"

    def digest(self, judge: ModelSpec | None) -> str:
        """Of all that can change a grade. The name, the weight and the part in a gate cannot."""
        left_out = {"name", "weight", "gating", "safety", "optional"}
        options = self.model_dump(mode="json", exclude=left_out, exclude_none=True)
        return digest([options, self.sources(judge)])

    def digest_apart_from(self, modules: Collection[str], judge: ModelSpec | None) -> str:
        """Like `digest`, but an edit to one of these Python modules is not a change of the grader."""
        return self.digest(judge)

    def sources(self, judge: ModelSpec | None) -> Json:
        """What decides a grade besides the options: code, files, prompts and the judge."""
        return None

    def check(self, judge: ModelSpec | None) -> None:
        """Raise BadInput if it could not grade anything."""

    def check_target(self, facts: TargetFacts) -> None:
        """Raise BadInput if it names something that the target is known to lack, or could never fail on that target."""

    def check_case(self, case: Case, expected: Json) -> None:
        """Raise ValueError if it cannot use what the case gives it."""
        if self.needs_label or self.assumes_label:
            self.check_label(self.label(expected))

    def check_label(self, label: Json) -> None:
        """Raise ValueError if it cannot use the label. The message does not quote it."""

    def check_spelling(self, every_expected: Sequence[Json]) -> None:
        """Raise BadInput if it names a label that no case has, and would grade them all the same."""
        if self.assumes_label and all(self.label(expected) is None for expected in every_expected):
            raise BadInput(f"no case has the label {self.column}. Check its spelling.")

    def outside_reference(self) -> str | None:
        """The code, model or file that it names, which a dataset's row must not do."""
        return None

    def parts(self) -> "dict[str, Grader]":
        """The graders that stand for it in a skill, by the ending of their names."""
        return {"": self}

    def label(self, expected: Json) -> Json:
        """Its label in a turn's whole `expected`, or None."""
        return label_at(expected, self.expected)

    def labels(self, expected: Json) -> list[str]:
        """The keys of `Grade.counts` that a right answer makes true positives."""
        return []

    def should_block(self, expected: Json) -> bool:
        """Whether a guardrail's label says to block the case."""
        return False

    def unanswered(self, expected: Json) -> Decision:
        """The decision on a trial that lacks what it reads."""
        counts = None if self.average is None else dict.fromkeys(self.labels(expected), (0, 0, 1))
        label = self.label(expected) if self.needs_label or isinstance(self, Comparing) else None
        return Decision(0.0, expected=label, counts=counts)

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        """Score one trial. Raises Missing or Ungraded."""
        raise NotImplementedError


class Comparing(Grader):
    """A grader that compares with the case's label, or with one value for all cases."""

    value: JsonValue = None
    """What to compare with in every case, instead of a label."""

    @model_validator(mode="after")
    def _usable_value(self) -> Self:
        if self.value is not None:
            if self.expected is not None:
                raise ValueError("`value` and `expected` both say what to compare with. Keep one.")
            self.check_label(self.value)
        return self

    @property
    def needs_label(self) -> bool:
        return self.value is None

    def label(self, expected: Json) -> Json:
        return label_at(expected, self.expected) if self.value is None else self.value


class ComparingText(Comparing):
    """A grader whose label is a text, or a list of them."""

    def check_label(self, label: Json) -> None:
        check_texts(label)


def label_at(expected: Json, path: str | None) -> Json:
    """The label at `path`. A group of columns that are all blank is no label."""
    label = expected[path] if type(expected) is dict and path in expected else pick(expected, path)
    return None if isinstance(label, dict) and label and all(each is None for each in label.values()) else label


def check_texts(label: Json) -> None:
    """Raise ValueError unless the label is a text with something in it, or a list of such."""
    if any(isinstance(each, dict | list) for each in listed(label)):
        raise ValueError("the label has several parts where a text is needed. Name one part with `expected:`.")
    if label == [] or not all(prose(each).strip() for each in listed(label)):
        raise ValueError("the text to compare with is empty. Fill it in, or leave it out.")


def check_selective(option: str, pattern: str | None) -> None:
    """Raise ValueError for a pattern that is content with no text at all, such as `sorry|` or `(sorry)?`."""
    if pattern is None or "(?!" in pattern:  # a lookahead can reject a text without taking any of it
        return
    # No pattern is written for this character, so an empty match here is a match in any text.
    found = patterns.compiled(pattern).search("\uffff", timeout=patterns.SECONDS)
    if found and not found[0] and patterns.compiled(pattern).search("", timeout=patterns.SECONDS):
        raise ValueError(f"`{option}` matches every text. Look for a stray |, ? or * in it.")


def _holds(value: Json, path: str) -> bool:
    parent, _, key = path.rpartition(".")
    holder = pick(value, parent or None)
    return isinstance(holder, dict) and key in holder


def _instead(output: Json) -> str:
    if isinstance(output, dict):
        return f"; it has {', '.join(key[:40] for key in list(output)[:8]) or 'no field'}"
    return "; it is plain text, with no fields" if isinstance(output, str) else ""
