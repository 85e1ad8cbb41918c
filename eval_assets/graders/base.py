"""The class that every grader extends, and the options that all graders take."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, TypeAlias

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, NonNegativeFloat, model_validator

from eval_assets.errors import BadInput
from eval_assets.graders.evidence import Decision, Evidence
from eval_assets.graders.extraction import Extract, label_as_extracted, parse_extract
from eval_assets.graders.target_facts import TargetFacts
from eval_assets.llm import ModelSpec
from eval_assets.model import Case, Json, digest, pick
from eval_assets.support.answer_options import letter_of, options_of
from eval_assets.support.equality import listed, prose
from eval_assets.support.spec import Name, Share, Spec

if TYPE_CHECKING:
    from eval_assets.graders.grading import Grading

Average: TypeAlias = Literal["macro", "micro"]
Text = Annotated[str, Field(pattern=r"\S")]


class Grader(Spec):
    """Scores one trial from 0 to 1. An instance is one entry of a skill's `graders`, and its fields are the options.

    A new grader needs only a `type` and `decide`, and its line in catalog.py. It extends `Comparing` if it compares
    the answer with the case's label, or `ComparingText` if that label must be a text:

        class StartsWithGrader(ComparingText):
            type: Literal["starts_with"]

            async def decide(self, seen: Evidence, grading: Grading) -> Decision:
                starts = seen.text.startswith(prose(seen.label))
                return Decision(float(starts), "starts so" if starts else "starts otherwise", seen.label, seen.answer)

    Every other member has a default that suits such a grader. They are grouped below by who asks. Code outside this
    package asks these members, and never looks at a grader's type.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    type: str
    """The kind of grader."""
    name: Name | None = None
    """Its name in reports; by default its type."""
    output: Text | None = None
    """The dotted path of the output's field to grade; by default the whole output."""
    extract: Annotated[Extract | None, BeforeValidator(parse_extract)] = None
    """Grade only the final answer of a longer reply: `number`, `choice`, or `{pattern: REGEX}`."""
    expected: Text | None = None
    """The dotted path of the label in the case's `expected`; by default the whole of it."""
    weight: NonNegativeFloat = 1.0
    """Its share of the skill's weighted score."""
    threshold: Share | None = None
    """The lowest score that passes, before negation. By default 1, unless the type has its own."""
    negate: bool = False
    """Swap pass and fail. A missing output still fails, and an ungraded trial stays ungraded."""
    gating: bool | None = None
    """Whether a trial must pass it to pass the skill. By default it must, except for similarity without a threshold."""
    safety: bool = False
    """A failure in any trial, even a crashed one, fails the run's safety gate."""

    unused: ClassVar[tuple[str, ...]] = ()
    """The options above that this type does not read, and so refuses."""

    @model_validator(mode="after")
    def _no_unused_options(self) -> Self:
        for option in (*self.unused, "extract") if "output" in self.unused else self.unused:
            if getattr(self, option) is not None:
                raise ValueError(f"the {self.type} grader does not read `{option}`. Remove it.")
        return self

    # Grading one trial.

    default_threshold: ClassVar[float] = 1.0
    reads_null: ClassVar[bool] = False
    """Whether an output's field that is null is an answer ("nothing applies"), and not a missing field."""
    may_forbid: ClassVar[bool] = False
    """Whether it may look for what must not be there, without `negate`. If so, it also sees a model's reasoning."""

    checks_all_that_is_shown: ClassVar[bool] = False
    """Whether any sentence can fail it, so that it must also see the reasoning that a target shows to its user."""

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        """Score one trial. Raise Missing if the target left out what is needed, and Ungraded if it cannot be told."""
        raise NotImplementedError

    def unanswered(self, expected: Json) -> Decision:
        """The decision that stands in when `decide` raises Missing. Every label counts as missed."""
        counts = None if self.average is None else dict.fromkeys(self.labels(expected), (0, 0, 1))
        return Decision(0.0, expected=self._compared_with(expected), counts=counts)

    @property
    def pass_mark(self) -> float:
        """The threshold that applies."""
        return self.default_threshold if self.threshold is None else self.threshold

    @property
    def forbids_text(self) -> bool:
        """Whether it looks for text that must not be there, which a pseudonym could hide."""
        return self.negate

    @property
    def may_pass_silence(self) -> bool:
        """Whether its rule may only say what an answer must not do, so that saying nothing would meet it."""
        return self.negate

    @property
    def checks_fixed_text(self) -> bool:
        """Whether it passes or fails by a pattern or a value in its own options, and so reads nothing of the case."""
        return False

    @property
    def needs_unredacted(self) -> bool:
        """Whether a pseudonym could change its grade, and it may be trusted with the real trial."""
        return (self.forbids_text or self.checks_fixed_text) and not (self.uses_judge or self.may_forbid)

    # The label. As an argument, `expected` is always the whole `expected` of a case or of one of its turns.

    def label(self, expected: Json) -> Json:
        """The part of `expected` that this grader reads, or None."""
        return label_at(expected, self.expected)

    def written_label(self, expected: Json) -> Json:
        """The label that it compares the answer with, before `extract` has read it. None if it compares with none."""
        return None

    @property
    def needs_label(self) -> bool:
        """Whether it reads a label, and does not apply to a case without one."""
        return self.expected is not None

    @property
    def assumes_label(self) -> bool:
        """Whether it reads a label, and takes a missing one for an empty one."""
        return False

    @property
    def may_read_any_label(self) -> bool:
        """Whether it is handed the whole `expected`, so that its options do not show which parts it reads."""
        return False

    @property
    def none_labels(self) -> list[Json] | None:
        """If its labels are classes, the further ones that mean "nothing applies" to it. Otherwise None."""
        return None

    @property
    def column(self) -> str:
        """Where its label stands in a dataset, for messages."""
        return f"`expected.{self.expected}`" if self.expected else "`expected`"

    def label_from_text(self, typed: str) -> Json:
        """The label that a labeller means by a line of text. Raises ValueError."""
        return typed

    def _compared_with(self, expected: Json) -> Json:
        return self.label(expected) if self.needs_label else None

    # Planning a run.

    @property
    def at_end(self) -> bool:
        """Whether it grades a chain once, at the last turn, and not at every turn."""
        return False

    @property
    def uses_judge(self) -> bool:
        return False

    @property
    def reads_latency(self) -> bool:
        return False

    @property
    def told_apart_by(self) -> str | None:
        """What is added to its type for a name, where a skill has several graders of that type."""
        return self.output or self.expected

    def parts(self) -> "dict[str, Grader]":
        """The graders that it is split into, by the suffix of their names. Most graders are not split."""
        return {"": self}

    # Checks before any call, so that a grader which could never fail is refused.

    def check(self, judge: ModelSpec | None) -> None:
        """Raise BadInput if it could not grade anything."""

    def check_target(self, facts: TargetFacts) -> None:
        """Raise BadInput if it names something that the target is known to lack, or could never fail on that target."""

    def check_case(self, case: Case, expected: Json) -> None:
        """Raise ValueError if it cannot use what the case gives it."""
        if self.needs_label or self.assumes_label:
            self.check_label(self.label(expected))

    def check_label(self, label: Json) -> None:
        """Raise ValueError if it cannot use the label. The message must not quote the label, which may be private."""

    def check_spelling(self, every_expected: Sequence[Json]) -> None:
        """Raise BadInput if it names a label that no case has, and would grade the cases regardless."""
        if self.assumes_label and all(self.label(expected) is None for expected in every_expected):
            raise BadInput(f"no case has the label {self.column}. Check its spelling.")

    def outside_reference(self) -> str | None:
        """The code, model or file that it names, in a few words. A case's own check may name none."""
        return None

    @property
    def names_tools(self) -> bool:
        """Whether it would pass every trial if a tool or an argument that it names did not exist."""
        return False

    # What the sanity agents answer.

    @property
    def empty_answer(self) -> Json:
        """The answer that says nothing, in the form that this grader reads."""
        return ""

    def right_answers(self, expected: Json) -> list[Json]:
        """The answers that the label shows to be right, before `negate`."""
        label = self._compared_with(expected)
        return [] if label is None else [label]

    # What metrics and baselines ask.

    is_pass_or_fail: ClassVar[bool] = False
    """Whether its score is only ever 0 or 1."""
    has_confusion_matrix: ClassVar[bool] = False
    """Whether each answer is one label, so that reports can set the given labels against the right ones."""
    judge_errors_are_correctable: ClassVar[bool] = True
    """Whether the judge's measured error rates can correct its pass rate. That takes one verdict for each grade."""
    is_guardrail: ClassVar[bool] = False
    """Whether each of its cases is to be blocked or let through. `should_block` says which."""

    @property
    def gates(self) -> bool:
        """Whether a trial must pass it to pass the skill."""
        return self.gating is not False

    @property
    def average(self) -> Average | None:
        """How its counts of true and false positives become one F1. None if it gives no counts."""
        return None

    def labels(self, expected: Json) -> list[str]:
        """The keys of `Grade.counts` that are true positives when the answer is right."""
        return []

    def should_block(self, expected: Json) -> bool:
        """Whether a guardrail's label says to block the case."""
        return False

    # Telling whether the grader has changed since a run was stored.

    may_read_files: ClassVar[bool] = False
    """Whether it may read what no digest covers, so that its stored grades cannot be taken for today's."""

    def sources(self, judge: ModelSpec | None) -> Json:
        """What decides a grade besides the options: code, files, prompts and the judge."""
        return None

    def digest(self, judge: ModelSpec | None) -> str:
        """A digest of all that can change a grade. The name, the weight and the part in a gate cannot."""
        return self._digest_with(self.sources(judge))

    def digest_apart_from(self, modules: Collection[str], judge: ModelSpec | None) -> str:
        """Like `digest`, but a comment, or an edit to one of these Python modules, is not a change of the grader."""
        return self.digest(judge)

    def data_files(self, modules: Collection[str]) -> dict[str, str]:
        """A digest of each file and `$VARIABLE` that its code names outside these modules. `digest` leaves them out."""
        return {}

    def _digest_with(self, sources: Json) -> str:
        left_out = {"name", "weight", "gating", "safety", "optional"}
        return digest([self.model_dump(mode="json", exclude=left_out, exclude_none=True), sources])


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

    def written_label(self, expected: Json) -> Json:
        return label_at(expected, self.expected) if self.value is None else self.value

    def label(self, expected: Json) -> Json:
        label = self.written_label(expected)
        return label if self.extract is None else label_as_extracted(self.extract, label)

    def check_case(self, case: Case, expected: Json) -> None:
        super().check_case(case, expected)
        if self.extract == "choice" and options_of(case.input):
            for label in listed(label_as_extracted(self.extract, self.label(expected), case.input)):
                if not letter_of(label) and prose(label).isdecimal():
                    raise ValueError(
                        "the label is a number, and the options have letters. Write the letter, or let the tier's "
                        "`multiple_choice` turn positions into letters."
                    )

    def right_answers(self, expected: Json) -> list[Json]:
        if self.assumes_label and self.label(expected) is None:
            return [self.empty_answer]
        return super().right_answers(expected)

    def _compared_with(self, expected: Json) -> Json:
        return self.label(expected)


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
