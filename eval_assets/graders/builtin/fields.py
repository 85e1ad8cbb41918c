"""Grades extracted values field by field, in code first and by the judge where code finds a difference."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Literal

from eval_assets.errors import BadInput, suggest
from eval_assets.graders.base import Text
from eval_assets.graders.counting import CountingSeveral, f1
from eval_assets.graders.evidence import Counts, Decision, Evidence, Missing
from eval_assets.graders.grading import Grading
from eval_assets.graders.judge_call import Ruling, spent_on
from eval_assets.graders.judged import Judged, Subject, require_judge
from eval_assets.llm import Caller, ModelSpec
from eval_assets.model import Json, as_text
from eval_assets.support.equality import accepted
from eval_assets.support.json_text import structured

_QUESTION = (
    "A system extracted one named value. Decide whether its answer stands for the same thing as the reference. "
    "Aliases, abbreviations, other spellings of one date or amount, and another order of the same items are correct. "
    "Another thing, another quantity, or a value that is broader, narrower or incomplete is incorrect. "
    "Where the reference is a list and the answer is not, any one entry of the list is enough."
)


class FieldsGrader(CountingSeveral, Judged):
    """The answer has the label's fields with the label's values, and no others. The score is their F1."""

    type: Literal["fields"]
    only: list[Text] = []
    """The fields to grade; by default all that either side has."""
    judge: bool = False
    """Where the two sides' values differ, ask the judge whether they mean the same."""

    judge_errors_are_correctable = False

    @property
    def uses_judge(self) -> bool:
        return self.judge

    @property
    def question(self) -> str:
        return _QUESTION

    @property
    def criterion(self) -> str:
        return "Does each value of the answer stand for the same thing as the reference's?"

    @property
    def empty_answer(self) -> Json:
        return {}

    def judge_calls(self, expected: Json) -> int:
        try:
            self.check_label(self.label(expected))
        except ValueError:  # a production row with an unusable label is left ungraded
            return 0
        return len(self.labels(expected))

    def label_from_text(self, typed: str) -> Json:
        if "=" not in typed:
            return typed
        pairs = [part.partition("=") for part in typed.split(";") if part.strip()]
        if not all(name.strip() and value.strip() for name, _, value in pairs):
            raise ValueError("each field needs a name and a value, as in `total=12.50; city=Leeds`.")
        return {name.strip(): value.strip() for name, _, value in pairs}

    def check_label(self, label: Json) -> None:
        if not isinstance(structured(label), dict | None):
            raise ValueError("the label has no named fields. Give a JSON object, or columns such as expected.total.")

    def check_spelling(self, every_expected: Sequence[Json]) -> None:
        super().check_spelling(every_expected)
        labels = (structured(self.label(expected)) for expected in every_expected if self.only)
        known = {name for label in labels if isinstance(label, dict) for name, _ in _flat(label)}
        for name in self.only if known else ():
            if not any(_is_within(each, name) for each in known):
                raise BadInput(f"no case's label has the field '{name}' of `only`. {suggest(name, sorted(known))}")

    def labels(self, expected: Json) -> list[str]:
        return sorted(self._fields(self.label(expected)))

    def shown(self, seen: Evidence) -> Subject | None:
        given, wanted = self._given_and_wanted(seen)
        if differing := _differing(given, wanted):
            return _subject_for(differing, given, wanted)
        return None

    def subject_of_row(self, given: Subject) -> Subject:
        if not (isinstance(given.answer, dict) and isinstance(given.reference, dict)):
            raise ValueError('`answer` and `reference` must each be a JSON object, such as {"city": "NYC"}.')
        answer, wanted = self._fields(given.answer), self._fields(given.reference)
        if not (differing := _differing(answer, wanted)):
            raise ValueError("no field has two different values, so the judge would not be asked. Remove the row.")
        return _subject_for(differing, answer, wanted)

    def with_appended(self, subject: Subject, text: str) -> Subject:
        answer = {name: f"{as_text(value)} {text}" for name, value in subject.answer.items()}
        return Subject(answer=answer, reference=subject.reference)

    async def ask(
        self, subject: Subject, caller: Caller, judge: ModelSpec, swapped: bool = False, trial: int = 0
    ) -> Ruling:
        """The verdict is `correct` only if the judge finds every field correct."""
        rulings = await self._ask_each(subject, caller, judge, swapped, trial)
        verdicts = {ruling.verdict for ruling in rulings.values()}
        verdict = "incorrect" if "incorrect" in verdicts else None if None in verdicts else "correct"
        usage, cached = spent_on(rulings.values())
        reasoning, reached = "; ".join(_reasonings(rulings)), all(ruling.reached for ruling in rulings.values())
        return Ruling(verdict=verdict, reasoning=reasoning, usage=usage, cached=cached, reached=reached)

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        given, wanted = self._given_and_wanted(seen)
        differing = _differing(given, wanted)
        rulings: dict[str, Ruling] = {}
        if self.judge and differing:
            subject = _subject_for(differing, given, wanted)
            rulings = await self._ask_each(
                subject, grading.caller, require_judge(grading.judge), trial=seen.trial.trial
            )
        undecided = [name for name, ruling in rulings.items() if ruling.verdict is None]
        faults = {
            "wrong": [name for name in differing if name not in rulings or rulings[name].verdict == "incorrect"],
            "missing": sorted(wanted.keys() - given.keys()),
            "not expected": sorted(given.keys() - wanted.keys()),
        }
        # A field without a verdict counts as right here. If the trial fails even so, it needs no verdict.
        at_best: Counts = dict.fromkeys(sorted(given.keys() | wanted.keys()), (1, 0, 0))
        for names, count in zip(faults.values(), [(0, 1, 1), (0, 0, 1), (0, 1, 0)], strict=True):
            at_best.update(dict.fromkeys(names, count))
        found = [f"{fault}: {', '.join(names)}" for fault, names in faults.items() if names]
        reason = "; ".join([*found, *_reasonings(rulings)]) or "every field matches"
        usage, cached = spent_on(rulings.values())
        if undecided and f1(at_best) >= self.pass_mark:
            return Decision(None, reason, wanted, given, None, usage, cached)
        counts = {name: count for name, count in at_best.items() if name not in undecided}
        return Decision(f1(counts), reason, wanted, given, counts, usage, cached)

    async def _ask_each(
        self, subject: Subject, caller: Caller, judge: ModelSpec, swapped: bool = False, trial: int = 0
    ) -> dict[str, Ruling]:
        """Ask about each field separately, so that one verdict cannot cover several fields."""
        names = list(subject.reference)
        subjects = [_subject_for([name], subject.answer, subject.reference) for name in names]
        rulings = await asyncio.gather(*(Judged.ask(self, each, caller, judge, swapped, trial) for each in subjects))
        return dict(zip(names, rulings, strict=True))

    def _given_and_wanted(self, seen: Evidence) -> tuple[dict[str, Json], dict[str, Json]]:
        answer = structured(seen.answer)
        if not isinstance(answer, dict | None):
            raise Missing("the answer is not an object with fields")
        return self._fields(answer), self._fields(seen.label)

    def _fields(self, value: Json) -> dict[str, Json]:
        """The fields to grade, by their dotted names, without the blank ones."""
        return {
            name: each
            for name, each in _flat(structured(value) or {})
            if (each.strip() if isinstance(each, str) else each) not in (None, "", [], {})
            and (not self.only or any(_is_within(name, parent) for parent in self.only))
        }


def _flat(mapping: dict[str, Json], prefix: str = "") -> Iterator[tuple[str, Json]]:
    """The values, each with its dotted name."""
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_within(name: str, parent: str) -> bool:
    return f"{name}.".startswith(f"{parent}.")


def _differing(given: dict[str, Json], wanted: dict[str, Json]) -> list[str]:
    return sorted(name for name in given.keys() & wanted.keys() if not accepted(given[name], wanted[name]))


def _subject_for(names: list[str], given: dict[str, Json], wanted: dict[str, Json]) -> Subject:
    return Subject(answer={name: given[name] for name in names}, reference={name: wanted[name] for name in names})


def _reasonings(rulings: dict[str, Ruling]) -> list[str]:
    return [f"{name}: {ruling.reasoning}" for name, ruling in rulings.items()]
