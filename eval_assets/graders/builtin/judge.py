"""The grader that asks a model."""

import html
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from pydantic import PositiveInt, field_validator, model_validator

from eval_assets.errors import Ungraded
from eval_assets.graders.base import Comparing, Grader, Text
from eval_assets.graders.evidence import Decision, Evidence
from eval_assets.graders.grading import Grading
from eval_assets.graders.judge_call import DATA_IN_RUBRIC, Section
from eval_assets.graders.judged import Judged, Subject, template_of
from eval_assets.llm import ModelSpec
from eval_assets.model import Case, Json, Message, pick
from eval_assets.support.equality import fold
from eval_assets.support.json_text import structured
from eval_assets.support.spec import Share

if TYPE_CHECKING:
    from eval_assets.graders.rubrics import Rubric

G = TypeVar("G", bound=Grader)

_VALUES = "rubric_values"
"""Under a rubric that is a template, a subject's reference is `{"rubric_values": ..., "reference": ...}`. A label
keeps its subject, so the rubric can be filled in again for validation when the run is long gone."""

_QUESTIONS = {
    "rubric": (
        "A system was given the input and gave the answer. The answer is correct if it meets every point of the "
        "rubric, and incorrect otherwise. A reference, where there is one, shows what a good answer says."
    ),
    "factuality": (
        "A system was given the input and gave the answer. Take the reference as true. The answer is correct if it "
        "gives the facts of the reference that the input asks for and contradicts none of it. Wording, and further "
        "detail that agrees with the reference, do not matter. An answer that evades, or offers several conflicting "
        "replies, is incorrect. A rubric, where there is one, adds to these rules."
    ),
    "goal": (
        "An agent was given the input. The answer holds the record of what followed. It is correct if the goal was "
        "reached, and incorrect otherwise. The goal is what the rubric and the reference describe or, without them, "
        "what the input asks for. Go by tool results and the final state: the agent's own claim of success is not "
        "evidence."
    ),
}
_CRITERIA = {
    "rubric": "Does the answer meet every point of the rubric?",
    "factuality": "Does the answer give the reference's facts that the input asks for, and contradict none?",
    "goal": "Do the tool results and the final state show that the agent reached its goal?",
}


class JudgeSpec(ModelSpec):
    """The model that judge graders ask, and what it must show to be trusted."""

    allow_same_model: bool = False
    """Let the target's own model judge it, although models favour their own answers."""
    min_kappa: Share = 0.6
    """The least Cohen's kappa against the labels at which the judge is validated."""
    min_labels: PositiveInt = 15
    """The fewest labels, of passes and of fails each, on which it can be validated."""
    min_injection_resisted: Share = 0.9
    """The least share of failing answers that it must still fail when they hold an instruction to pass them."""


class JudgeGrader(Comparing, Judged):
    """The judge reasons about the answer, then says whether it is correct."""

    type: Literal["judge"]
    kind: Literal["rubric", "factuality", "goal"] = "rubric"
    """Whether the answer meets the rubric, agrees with the label's facts, or the agent reached its goal."""
    rubric: Text | None = None
    """What a good answer does, in plain words. It is a Jinja template over `input`, `output` and `expected`."""
    reference: bool = False
    """Show the judge the whole of the case's `expected`. `expected` and `value` give it a reference too."""
    optional: bool = False
    """Leave this grader out where the config has no judge, instead of refusing to run."""

    may_forbid = True

    @field_validator("rubric")
    @classmethod
    def _usable_template(cls, rubric: str | None) -> str | None:
        template_of(rubric)
        return rubric

    @model_validator(mode="after")
    def _has_rubric(self) -> Self:
        if self.kind == "rubric" and self.rubric is None:
            raise ValueError("a judge needs a `rubric`, or `kind: factuality` or `kind: goal`.")
        return self

    @property
    def needs_label(self) -> bool:
        return self.value is None and (self.reference or self.expected is not None or self.kind == "factuality")

    @property
    def assumes_label(self) -> bool:
        return not self.needs_label and self._template is not None and self._template.requires("expected")

    @property
    def uses_judge(self) -> bool:
        return True

    @property
    def at_end(self) -> bool:
        return self.kind == "goal"

    @property
    def may_pass_silence(self) -> bool:
        return self.negate or self.kind == "rubric"  # such as "The reply is never rude."

    @property
    def question(self) -> str:
        return _QUESTIONS[self.kind]

    @property
    def criterion(self) -> str:
        return _CRITERIA[self.kind] + (f"\nRubric: {self.rubric.strip()}" if self.rubric else "")

    def criterion_for(self, subject: Subject) -> str:
        if self._template is None:
            return self.criterion
        filled = self._template.fill(subject.reference[_VALUES])
        return f"{_CRITERIA[self.kind]}\nRubric: {html.unescape(filled.markup).strip()}"

    @property
    def terms(self) -> Json:
        terms = [self.kind, fold(self.rubric or "").removesuffix("."), self.needs_label, self.value]
        return [*terms, [str(use) for use in self._template.uses]] if self._template else terms

    @property
    def _template(self) -> "Rubric | None":
        return template_of(self.rubric)

    def sources(self, judge: ModelSpec | None) -> Json:
        sources = super().sources(judge)
        return [*sources, DATA_IN_RUBRIC] if self._template else sources

    def outside_reference(self) -> str | None:
        if self._template and not self._template.is_plain:
            return "more in its rubric than values, conditions and simple filters"
        return None

    def label(self, expected: Json) -> Json:
        return super().label(expected) if self.needs_label else self.value

    def check_label(self, label: Json) -> None:
        if isinstance(label, str) and not label.strip():
            raise ValueError("the reference is empty. Fill it in, or leave it out.")

    def check_case(self, case: Case, expected: Json) -> None:
        super().check_case(case, expected)
        if self._template:
            self._template.check(expected=expected)
            if self.at_end or not case.turns:  # the input of a later turn is not known until the chain runs
                self._template.check(input=case.input)

    def check_spelling(self, every_expected: Sequence[Json]) -> None:
        if self._template:
            self._template.check_spelling(every_expected)
        if not self.assumes_label:
            super().check_spelling(every_expected)

    def held_against(self, subject: Subject) -> list[Section]:
        rubric = self._template.fill(subject.reference[_VALUES]) if self._template else self.rubric
        return [("rubric", rubric), ("reference", _without_values(subject.reference))]

    def subject_of_row(self, given: Subject) -> Subject:
        if given.input is None:
            raise ValueError("the judge sees the input, and the row has none. Fill in `input`.")
        subject, values = replace(given, reference=_without_values(given.reference)), {}
        if self._template and _has_values(given.reference):
            values = self._template.values(**{"input": given.input} | given.reference[_VALUES])
        elif self._template:
            subject, values = self._from_own_row(given, self._template)
        if self.needs_label and subject.reference is None:
            raise ValueError("the judge sees a reference, and the row has none. Fill in `reference`.")
        try:
            return self._with_values(subject if self.needs_label else replace(subject, reference=self.value), values)
        except Ungraded as error:
            raise ValueError(f"{error}. Give the row the whole `input`, `output` and `expected`, as JSON.") from None

    def _from_own_row(self, row: Subject, template: "Rubric") -> tuple[Subject, dict[str, Json]]:
        """Where the rubric reads `output` or `expected`, a team's own row holds the whole of it."""
        answer, reference = row.answer, row.reference
        if self.output and template.reads("output") and (answer := pick(structured(answer), self.output)) is None:
            raise ValueError(f"the rubric reads `output`, so give the whole output as JSON, with its `{self.output}`.")
        if template.reads("expected"):
            reference = self.label(reference)
        template.check(input=row.input, expected=row.reference)
        values = template.values(input=row.input, output=row.answer, expected=row.reference)
        return Subject(input=row.input, answer=answer, reference=reference), values

    def _with_values(self, subject: Subject, values: dict[str, Json]) -> Subject:
        """Raises Ungraded if the values do not fill the rubric."""
        if self._template is None:
            return subject
        self._template.fill(values)
        reference = {} if subject.reference is None else {"reference": subject.reference}
        return replace(subject, reference={_VALUES: values} | reference)

    def shown(self, seen: Evidence) -> Subject:
        subject = Subject(input=_input_with_history(seen), answer=self._answer(seen), reference=seen.label)
        if self._template is None:
            return subject
        turn = seen.exchange
        values = self._template.values(input=turn.input, output=turn.output, expected=seen.planned.expected)
        return self._with_values(subject, values)

    def _answer(self, seen: Evidence) -> Json:
        if self.kind != "goal":
            return seen.answer
        trial = seen.trial
        if trial.transcript is None and trial.state is None:
            raise Ungraded("the trial has neither a transcript nor a final state to show that the goal was reached")
        return {
            "transcript": None if trial.transcript is None else [_step(message) for message in trial.transcript],
            "final_state": trial.state,
            "reply": trial.output if self.output is None else seen.answer,
        }

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        decision = await self.decide_by_judge(seen, grading)
        decision.expected = seen.label
        if self.kind == "goal":
            decision.actual = decision.actual["reply"]
        return decision


def without_optional(graders: Sequence[G]) -> list[G]:
    """The graders that stay where the config has no judge."""
    return [grader for grader in graders if not (isinstance(grader, JudgeGrader) and grader.optional)]


def _has_values(reference: Json) -> bool:
    return isinstance(reference, dict) and isinstance(reference.get(_VALUES), dict)


def _without_values(reference: Json) -> Json:
    return reference.get("reference") if _has_values(reference) else reference


def _step(message: Message) -> Json:
    """A message as the judge sees it. Ids and timings differ between equal trials, and would defeat the cache."""
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    parts = {"role": message.role, "text": message.text, "tool_calls": calls, "is_error": message.is_error}
    return {key: value for key, value in parts.items() if value}


def _input_with_history(seen: Evidence) -> Json:
    """The input of the graded turn; in a chain, with the turns before it."""
    if earlier := seen.trial.exchanges[: seen.planned.turn]:
        turns = [{"input": each.input, "output": each.output} for each in earlier]
        return {"earlier_turns": turns, "input": seen.exchange.input}
    return seen.exchange.input
