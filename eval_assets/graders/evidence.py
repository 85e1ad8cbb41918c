"""What a grader is given to decide on, and what it gives back."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from eval_assets.errors import Ungraded
from eval_assets.graders.extraction import Extracted, ExtractPattern, NoAnswer, extract, label_as_extracted
from eval_assets.graders.extraction.number_units import has_another_unit, other_noun, unasked_limit
from eval_assets.model import Case, Exchange, Json, Message, Trial, Usage, digest, pick
from eval_assets.model.logprobs import probability_between
from eval_assets.support.empty_replies import has_empty_reply, is_reply_field
from eval_assets.support.equality import prose
from eval_assets.support.failure_reports import reports_failure
from eval_assets.support.json_text import structured

if TYPE_CHECKING:
    from eval_assets.graders.base import Grader

Counts: TypeAlias = dict[str, tuple[int, int, int]]
"""For each label, its true positives, false positives and false negatives."""

CHECKS = "checks"
"""The skill that cases' own checks count in."""
_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 60, 20
_ONLY_A_COMMENT = re.compile(r"\s*<!--(?:[^-]|-(?!->))*+-->\s*")

# Names of an output's fields, in lower case and without punctuation.
_ANSWER = {"answer", "finalanswer"}
_REASONING = {"reasoning", "thinking", "thought", "thoughts", "chainofthought", "cot", "scratchpad", "rationale"}
_BESIDE_AN_ANSWER = {
    *("analysis", "explanation", "justification", "reason", "steps", "work", "working"),
    *("question", "query", "input", "prompt", "options", "choices"),
    *("context", "contexts", "passages", "documents", "chunks", "retrieved", "sourcedocuments"),
}


class Missing(Exception):
    """The target did not give what the grader reads. That is a fail, also under `negate`."""

    def __init__(self, reason: str, actual: Json = None) -> None:
        super().__init__(reason)
        self.actual = actual
        """What the target gave instead, if that is worth showing."""


class NotApplicable(Exception):
    """The grader does not apply to the case, and could tell only when it ran."""


@dataclass(slots=True, eq=False)
class PlannedGrade:
    """One grade that each trial of a case must get: by this grader, in this skill, on this turn."""

    skill: str
    name: str
    """The grader's name within the skill."""
    grader: "Grader"
    turn: int
    expected: Json
    """The whole `expected` of the turn, from which the grader picks its label."""

    def key(self) -> str:
        """Equal for two planned grades in code that would decide the same on any trial."""
        return digest([self.grader.digest(None), self.turn, self.grader.label(self.expected)])[:16]


@dataclass(slots=True)
class Decision:
    """What a grader found in one trial. `Grading` turns it into a grade, by applying `threshold` and `negate`."""

    score: float | None
    """From 0 to 1. None leaves the trial ungraded."""
    reason: str = ""
    expected: Json = None
    actual: Json = None
    """Reports show `expected` and `actual` side by side."""
    counts: Counts | None = None
    usage: Usage | None = None
    """What the judge spent on this decision."""
    cached: bool = False
    confidence: float | None = None
    faulty_calls: tuple[int, ...] = ()
    """The tool calls that broke the rule, by their place among the transcript's calls. Reports mark them."""


@dataclass(slots=True)
class Evidence:
    """One trial, as one grader sees it: `answer`, `text` and `label` already follow the grader's options.

    A property raises Missing where the target is at fault, and Ungraded where the value was not recorded.
    """

    planned: PlannedGrade
    case: Case
    trial: Trial
    extracted: Extracted | None = None
    """What the grader's `extract` found. It is set once `answer` has been read."""

    @property
    def exchange(self) -> Exchange:
        """The input and the output of the turn that is graded."""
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
        """The output, or the field of it that the grader names, or the final answer that it extracts from that."""
        if (what := self.planned.grader.extract) is None:
            return self.reply
        if self.extracted is None:
            text = _conclusion(self.reply)
            if not isinstance(what, ExtractPattern) and _is_only_an_error(self.reply):
                raise Missing(f"the answer is an error message: {_around(text, 0, 0)}")
            try:
                self.extracted = extract(what, text, self.exchange.input)
            except NoAnswer as error:
                raise Missing(f"{error}: {_around(text, len(text), len(text))}") from None
            if what == "number":
                self._check_unit(self.extracted, text)
        return self.extracted.value

    def _check_unit(self, number: Extracted, text: str) -> None:
        """The grader sees only the number. A forbidden one stays forbidden in any unit."""
        grader = self.planned.grader
        if grader.negate:
            return
        label = grader.written_label(self.planned.expected)
        if has_another_unit(number, text, label, prose(self.exchange.input)):
            where = _around(text, number.start, number.end)
            raise Missing(f"the answer has another unit or currency than the label: {where}", number.value)
        if limit := unasked_limit(number, text, label, prose(self.exchange.input)):
            raise Ungraded(f"the answer qualifies its number with '{limit}'; if that is right, write it in the label")
        if nouns := other_noun(number, text, label):
            raise Ungraded(
                f"the answer has '{nouns[0]}' after its number, and the label has '{nouns[1]}'; if they mean the same, "
                "list both as labels, or write the number alone"
            )

    @property
    def note_on_extraction(self) -> str:
        """Says what was extracted and from where, if anything was."""
        if self.extracted is None:
            return ""
        value, start, end = self.extracted
        return f"extracted {value} from {_around(_conclusion(self.reply), start, end)}"

    @property
    def probability_of_extracted(self) -> float | None:
        """The probability of the extracted answer's tokens, where the target gave the logprobs of this turn's reply."""
        trial = self.trial
        if not (self.extracted and trial.token_logprobs and trial.transcript) or self.planned.turn < len(
            self.case.turns
        ):
            return None
        whole, text, (_, start, end) = trial.transcript[-1].text, _conclusion(self.reply), self.extracted
        # In a JSON reply, the same text may stand in other fields too.
        field = (self.planned.grader.output or "").rpartition(".")[2]
        after = max(whole.rfind(f'"{field}"'), 0) + len(field) if field else 0
        if (offset := whole.find(text, after) if field else whole.rfind(text)) < 0:
            # The text is a field of a JSON reply, where its quotes and line breaks are escaped.
            text, start, end = text[start:end], 0, end - start
            offset = whole.rfind(text)
        return probability_between(trial.token_logprobs, offset + start, offset + end) if offset >= 0 else None

    @property
    def reply(self) -> Json:
        """Like `answer`, before `extract`."""
        grader, output = self.planned.grader, self.exchange.output
        if grader.output is None:
            if output is None:
                raise Missing("there is no output")
            return output
        output = structured(output)
        found = pick(output, grader.output)
        if found is None and not (grader.reads_null and _has_key(output, grader.output)):
            raise Missing(f"the output has no '{grader.output}'{_what_it_has(output)}")
        return found

    @property
    def text(self) -> str:
        """The answer as text. An object gives its values, a line each."""
        return "" if self._shows_nothing else prose(self.answer)

    @property
    def conclusion(self) -> str:
        """Like `text`, without an object's fields that only lead up to the answer, such as `reasoning`."""
        return "" if self._shows_nothing else _conclusion(self.answer)

    @property
    def _shows_nothing(self) -> bool:
        """Whether the reply is an HTML comment, or an object whose own text is empty. The rest earns it no pass."""
        grader, answer = self.planned.grader, self.answer
        if grader.negate or grader.may_forbid or not is_reply_field(grader.output):
            return False
        return bool(_ONLY_A_COMMENT.fullmatch(answer)) if isinstance(answer, str) else has_empty_reply(answer)

    @property
    def label(self) -> Json:
        grader = self.planned.grader
        label = grader.label(self.planned.expected)
        return label_as_extracted("choice", label, self.exchange.input) if grader.extract == "choice" else label

    @property
    def transcript(self) -> tuple[Message, ...]:
        if self.trial.transcript is None:
            cure = ". Report its steps, or let them be captured by making its calls in the trial's own thread or task"
            raise Ungraded("the target gave no transcript" + (f": {self.trial.error}" if self.trial.error else cure))
        return self.trial.transcript

    @property
    def state(self) -> Json:
        if self.trial.state is None:
            raise Ungraded("the trial has no final state; give the target an environment")
        return self.trial.state


def _is_only_an_error(answer: Json) -> bool:
    """Whether the answer is an object that describes an error, and has no field that is named like an answer."""
    fields = structured(answer)
    if not isinstance(fields, dict):
        return False
    filled = {re.sub(r"[\W_]", "", key.lower()): value for key, value in fields.items() if value not in (None, "")}
    return reports_failure(fields) and not _ANSWER & filled.keys()


def _conclusion(answer: Json) -> str:
    fields = structured(answer)
    if not isinstance(fields, dict):
        return prose(answer)
    names = {key: re.sub(r"[\W_]", "", key.lower()) for key in fields}
    left_out = _REASONING | _BESIDE_AN_ANSWER if _ANSWER & set(names.values()) else _REASONING
    kept = [value for key, value in fields.items() if names[key] not in left_out]
    return prose(kept) if 0 < len(kept) < len(fields) else prose(answer)


def _around(text: str, start: int, end: int) -> str:
    """A part of a text in quotes, with a little of what stands on each side."""
    left, right = max(0, start - _CHARACTERS_BEFORE), end + _CHARACTERS_AFTER
    return f'"{"…" * (left > 0)}{" ".join(text[left:right].split())}{"…" * (right < len(text))}"'


def _has_key(value: Json, path: str) -> bool:
    parent, _, key = path.rpartition(".")
    holder = pick(value, parent or None)
    return isinstance(holder, dict) and key in holder


def _what_it_has(output: Json) -> str:
    if isinstance(output, dict):
        return f"; it has {', '.join(key[:40] for key in list(output)[:8]) or 'no field'}"
    return "; it is plain text, with no fields" if isinstance(output, str) else ""
