"""Puts a question with options to a model as HELM does: lettered, after solved examples, and ending in `Answer:`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from pydantic import PositiveInt

from eval_assets.cases.reading import read_cases
from eval_assets.errors import BadInput
from eval_assets.model import Case, Json, as_text, pick
from eval_assets.support.answer_options import LETTERS, letter_of, listed_options, options_of
from eval_assets.support.equality import fold, normalised
from eval_assets.support.spec import Spec
from eval_assets.tables.rows import NO_OPTIONS, FileOptions

LabelForm: TypeAlias = Literal["letter", "text", "index_from_0", "index_from_1"]


class MultipleChoice(Spec):
    """Turns each case's question and options into one prompt, and its label into the right option's letter."""

    question: str = "question"
    """The dotted path of the question in the case's input."""
    options: str | None = None
    """The dotted path of the options; by default `options`, `choices`, or the fields `A`, `B` and so on."""
    label: LabelForm | None = None
    """How the case's `expected` names the right option. It is needed only where the labels can be read in two ways."""
    examples: str | None = None
    """A file of solved questions to show first, with the same columns as the dataset."""
    shots: PositiveInt = 5
    """The most examples in a prompt. Those that share a tag with the case come first, then the file's order decides."""
    instructions: str = "The following are multiple choice questions (with answers)."
    """The first line of the prompt."""

    def labelled(self, cases: Sequence[Case]) -> list[Case]:
        """The cases with an input of `question` and `options`, and a letter as their label. Raises BadInput."""
        tidied = [replace(case, input=self._question_and_options(case)) for case in cases]
        letters = self._letters(tidied)
        return [replace(case, expected=letter) for case, letter in zip(tidied, letters, strict=True)]

    def prompted(
        self, cases: Sequence[Case], columns: Mapping[str, str], file_options: FileOptions = NO_OPTIONS
    ) -> list[Case]:
        """`labelled` cases or variants, with the whole prompt as their input. The other arguments read the examples."""
        examples = self._examples(columns, file_options)
        solved = [(_identity(each), f"{_block(each)} {each.expected}") for each in examples]
        examples_by_tags: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        originals = {case.id: case for case in cases}
        prompted = []
        for case in cases:
            if case.tags not in examples_by_tags:
                order = sorted(range(len(examples)), key=lambda at: set(case.tags).isdisjoint(examples[at].tags))
                examples_by_tags[case.tags] = list(dict(solved[at] for at in order).items())[: self.shots + 1]
            # An example that is the case itself would give its answer away.
            own = _identity(originals[case.variant.of] if case.variant else case)
            shown = [text for identity, text in examples_by_tags[case.tags] if identity != own][: self.shots]
            prompted.append(replace(case, input="\n\n".join(filter(None, [self.instructions, *shown, _block(case)]))))
        return prompted

    def _examples(self, columns: Mapping[str, str], options: FileOptions) -> list[Case]:
        if self.examples is None:
            return []
        if not (examples := self.labelled(read_cases(self.root / self.examples, columns, options=options))):
            raise BadInput(f"multiple_choice.examples: {self.examples} has no rows. Fill it in, or remove the option.")
        return examples

    def _question_and_options(self, case: Case) -> Json:
        question = pick(case.input, self.question.removeprefix("input."))
        if self.options:
            options = listed_options(pick(case.input, self.options.removeprefix("input.")))
        else:
            options = options_of(case.input, in_text=False)
        has = f"the fields {', '.join(case.input)}" if isinstance(case.input, dict) else "no fields"
        if not as_text(question).strip():
            problem = f"the input has no `{self.question}`, only {has}. Set `multiple_choice.question`"
        elif len(options) < 2:
            problem = f"the input has no list of options, only {has}. Set `multiple_choice.options`"
        elif len(options) > len(LETTERS) or not all(options):
            problem = f"an option is blank, or there are more than {len(LETTERS)}. Mend the row"
        elif case.turns:
            problem = "a multiple-choice case cannot have `turns`. Move it to another tier"
        else:
            return {"question": as_text(question).strip(), "options": [" ".join(each.split()) for each in options]}
        raise BadInput(f"{case.source}: {problem}.")

    def _letters(self, cases: Sequence[Case]) -> list[str | None]:
        """The labels as letters, by the one way of reading them that fits every case."""
        readings = {form: list(map(_READERS[form], cases)) for form in ([self.label] if self.label else _READERS)}
        fitting = {form: letters for form, letters in readings.items() if None not in letters}
        if not fitting:
            form = min(readings, key=lambda each: readings[each].count(None))
            case = cases[readings[form].index(None)]
            raise BadInput(
                f"{case.source}: the label names none of the {len(case.input['options'])} options, when it is read "
                f"as `{form}` like the others. Mend it."
            )
        if "letter" not in fitting and len(set(map(tuple, fitting.values()))) > 1:
            raise BadInput(
                f"{cases[0].source} and the other rows: the labels can be read as {' or as '.join(fitting)}. Say which "
                "with `multiple_choice.label`."
            )
        return next(iter(fitting.values()))


def _by_letter(case: Case) -> str | None:
    letter = letter_of(case.expected)
    return letter if letter and letter in LETTERS[: len(case.input["options"])] else None


def _by_text(case: Case) -> str | None:
    for spelling in (str, normalised):
        options, label = list(map(spelling, case.input["options"])), spelling(as_text(case.expected))
        if label in options:
            return LETTERS[options.index(label)]
    return None


def _by_index(first: int) -> Callable[[Case], str | None]:
    def read(case: Case) -> str | None:
        letters = {str(first + at): LETTERS[at] for at in range(len(case.input["options"]))}
        # Some sets, such as ARC, number the options of a few rows and letter the rest.
        return letters.get(normalised(case.expected)) or _by_letter(case)

    return read


_READERS: dict[LabelForm, Callable[[Case], str | None]] = {
    "letter": _by_letter,
    "text": _by_text,
    "index_from_0": _by_index(0),
    "index_from_1": _by_index(1),
}


def _block(case: Case) -> str:
    options = "".join(f"{letter}. {text}\n" for letter, text in zip(LETTERS, case.input["options"], strict=False))
    return f"Question: {case.input['question']}\n{options}Answer:"


def _identity(case: Case) -> str:
    return fold("\n".join([case.input["question"], *sorted(case.input["options"])]))
