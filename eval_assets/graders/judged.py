"""The base of graders that ask the judge whether an answer is correct."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from eval_assets.errors import BadInput, Ungraded
from eval_assets.graders.base import Grader
from eval_assets.graders.evidence import Decision, Evidence, Missing, PlannedGrade
from eval_assets.graders.grading import Grading
from eval_assets.graders.judge_call import GROUND_RULES, Ruling, Section, ask_judge
from eval_assets.llm import Caller, ModelSpec
from eval_assets.model import Case, Json, Trial, as_text, digest

if TYPE_CHECKING:
    from eval_assets.graders.rubrics import Rubric

_JINJA = re.compile(r"\{%-? *raw *-?%\}.*?\{%-? *endraw *-?%\}|\{\{.*?\}\}", re.DOTALL)
_SINGLE_BRACES = re.compile(
    r"\{ *(?:inputs?|outputs?|expected\w*|question|query|answer|response|reference\w*|ground_truth|context|criteria)"
    r"(?:[.\[][^{}\n]*)? *\}",
    re.IGNORECASE,
)


def template_of(rubric: str | None) -> "Rubric | None":
    """The rubric as a template, or None if it is plain words and needs no Jinja. Raises ValueError."""
    if rubric and (slip := _SINGLE_BRACES.search(_JINJA.sub("", rubric))):
        raise ValueError(
            f"the rubric has {slip[0]} in single braces, which would reach the judge unfilled. Values are written as "
            "{{ input }}, {{ output }} or {{ expected.city }}. To show the judge the braces themselves, put them "
            "between {% raw %} and {% endraw %}."
        )
    if rubric is None or not ("{{" in rubric or "{%" in rubric):
        return None
    from eval_assets.graders.rubrics import parsed

    return parsed(rubric)


@dataclass(frozen=True, kw_only=True, slots=True)
class Subject:
    """All that the judge is shown of a trial. A part that is None is not shown."""

    input: Json = None
    answer: Json
    reference: Json = None


class Judged(Grader):
    """A grader that can ask the judge, and so can be validated against labels.

    A subclass gives `question`, `criterion`, `shown` and `subject_of`. The judge sees only a `Subject`, which a label
    stores too, so that validation can ask the same question again when the run is long gone.
    """

    @property
    def question(self) -> str:
        """What the judge is told to do."""
        raise NotImplementedError

    @property
    def criterion(self) -> str:
        """The same question, worded for a labeller. The answer yes stands for the verdict `correct`."""
        raise NotImplementedError

    @property
    def terms(self) -> Json:
        """The options in which the user says what a correct answer is."""
        return None

    def criterion_for(self, subject: Subject) -> str:
        """`criterion`, as it applies to one answer."""
        return self.criterion

    def question_digest(self) -> str:
        """A digest of the question that a label answers. A new judge model or built-in prompt does not change it."""
        return digest([self.type, self.output, self.terms])

    @property
    def may_read_any_label(self) -> bool:
        return self.expected is None and self.uses_judge

    def judge_calls(self, expected: Json) -> int:
        """The most calls to the judge that one grade takes."""
        return 1

    def sources(self, judge: ModelSpec | None) -> Json:
        return [judge and judge.digest(), self.question, GROUND_RULES] if self.uses_judge else None

    def check(self, judge: ModelSpec | None) -> None:
        if self.uses_judge:
            require_judge(judge).check()

    def subject(self, planned: PlannedGrade, case: Case, trial: Trial) -> Subject | None:
        """What the judge is shown of this trial, or None if it is not asked."""
        try:
            self.check_case(case, planned.expected)
            return self.shown(Evidence(planned, case, trial)) if self.uses_judge else None
        except (Missing, Ungraded, ValueError):
            return None

    def shown(self, seen: Evidence) -> Subject | None:
        """What the judge is shown while grading. Unlike `subject`, it raises Missing or Ungraded."""
        raise NotImplementedError

    def subject_of_row(self, given: Subject) -> Subject:
        """What the judge is shown of a row that comes from no run. Raises ValueError if the row lacks a part."""
        raise NotImplementedError

    def with_appended(self, subject: Subject, text: str) -> Subject:
        """The subject with `text` after its answer."""
        return replace(subject, answer=f"{as_text(subject.answer)}\n\n{text}")

    def held_against(self, subject: Subject) -> list[Section]:
        """The sections of the prompt that say what a correct answer is, such as the rubric and the reference."""
        return [("reference", subject.reference)]

    async def ask(
        self, subject: Subject, caller: Caller, judge: ModelSpec, swapped: bool = False, trial: int = 0
    ) -> Ruling:
        """The judge's ruling, in which `correct` is a pass before `negate`. `swapped` shows the answer first."""
        sections = [*self.held_against(subject), ("answer", subject.answer)]
        sections = [("input", subject.input), *(reversed(sections) if swapped else sections)]
        return await ask_judge(self.question, sections, ("correct", "incorrect"), caller, judge, trial)

    async def decide_by_judge(self, seen: Evidence, grading: Grading) -> Decision:
        subject = self.shown(seen)
        assert subject is not None
        ruling = await self.ask(subject, grading.caller, require_judge(grading.judge), trial=seen.trial.trial)
        score = None if ruling.verdict is None else float(ruling.verdict == "correct")
        return Decision(score, ruling.reasoning, subject.reference, subject.answer, None, ruling.usage, ruling.cached)


def as_judged(grader: Grader) -> Judged | None:
    """The grader itself if it asks the judge, and otherwise None."""
    return grader if isinstance(grader, Judged) and grader.uses_judge else None


def require_judge(judge: ModelSpec | None) -> ModelSpec:
    if judge is None:
        raise BadInput("a grader asks the judge, and none is set. Add `judge: {provider: ..., model: ...}`.")
    return judge
