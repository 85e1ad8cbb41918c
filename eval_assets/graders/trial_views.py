"""What grading needs to know of a trial's text: the secrets in it, and the trial without a model's reasoning."""

from dataclasses import dataclass, replace

from eval_assets.errors import Ungraded
from eval_assets.graders.base import Grader
from eval_assets.graders.evidence import PlannedGrade
from eval_assets.llm.reasoning import may_hold_reasoning, split_reasoning, without_reasoning
from eval_assets.model import Case, Json, Trial, as_text, pick
from eval_assets.privacy.secrets import Secret, Secrets


@dataclass(frozen=True, slots=True)
class TrialViews:
    """A trial with and without the reasoning that its target passed on. Only the answer can earn a pass."""

    whole: Trial
    """As the target gave it, and so as its user would have seen it."""
    answer: Trial
    """Without the reasoning that the target passed on. It is `whole` itself where there is none."""
    leaked: list[Secret]
    """The known secrets that occur in the trial."""
    hidden: list[str]
    """The marks in it that stand for secrets whose values are not known here."""

    @classmethod
    def of(cls, trial: Trial, secrets: Secrets) -> "TrialViews":
        said = [trial.output, *(exchange.output for exchange in trial.exchanges)]
        said += [message.text for message in trial.transcript or ()]
        arguments = [call.arguments for call in trial.tool_calls]
        text = "\n".join(map(as_text, [*said, *arguments, trial.state]))
        answer = _answer_alone(trial) if may_hold_reasoning(text) else trial
        return cls(trial, answer, secrets.found_in(text), secrets.unknown_marks_in(text))

    def check_nothing_hidden(self, grader: Grader, case: Case) -> None:
        """Raise Ungraded if what the grader forbids may lie behind a mark. The judge never sees a secret anyway."""
        if self.hidden and not grader.uses_judge and (grader.forbids_text or _looks_for_forbidden(grader)):
            asked = as_text([case.input, *(turn.input for turn in case.turns)])
            if mark := next((each for each in self.hidden if each not in asked), None):
                raise Ungraded(f"the trial holds {mark}, whose value is not known here; set that variable")

    def to_grade(self, planned: PlannedGrade) -> list[Trial]:
        """The views that must all pass: the answer and, if the grader looks for something forbidden, the whole."""
        if self.answer is self.whole or self._asks_for_reasoning(planned):
            return [self.whole]
        needs_both = _looks_for_forbidden(planned.grader) or planned.grader.checks_all_that_is_shown
        return [self.answer, self.whole] if needs_both else [self.answer]

    def _asks_for_reasoning(self, planned: PlannedGrade) -> bool:
        """Whether the grader names the field that holds the reasoning, or a right answer has such tags itself."""
        path, label = planned.grader.output, planned.grader.label(planned.expected)
        if path and pick(self.answer.output, path) is None and pick(self.whole.output, path) is not None:
            return True
        return bool(without_reasoning(label) != label)


def _looks_for_forbidden(grader: Grader) -> bool:
    has_reference = grader.needs_label or grader.label(None) is not None  # a label, or one `value` for all cases
    return grader.negate or (grader.may_forbid and (grader.safety or not has_reference))


def _answer_alone(trial: Trial) -> Trial:
    output: Json = without_reasoning(trial.output)
    exchanges = tuple(replace(each, output=without_reasoning(each.output)) for each in trial.exchanges)
    transcript = trial.transcript and tuple(
        replace(each, text=split_reasoning(each.text)[1]) if each.role == "assistant" else each
        for each in trial.transcript
    )
    answer = replace(trial, output=output, exchanges=exchanges, transcript=transcript)
    return trial if answer == trial else answer
