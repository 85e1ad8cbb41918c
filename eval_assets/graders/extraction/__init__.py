"""The `extract` option: finds the final answer in a longer reply, so that a grader sees that alone."""

from typing import Literal, TypeAlias

from eval_assets.graders.extraction.choice import ChoiceReader
from eval_assets.graders.extraction.failures import is_part_of_a_failure
from eval_assets.graders.extraction.number import NumberReader, written_number
from eval_assets.graders.extraction.pattern import ExtractPattern
from eval_assets.graders.extraction.reader import Extracted, NoAnswer
from eval_assets.model import Json, as_text
from eval_assets.support.answer_options import LETTERS, letter_of, options_of
from eval_assets.support.equality import normalised, prose

__all__ = ["Extract", "ExtractPattern", "Extracted", "NoAnswer", "extract", "label_as_extracted", "parse_extract"]

Extract: TypeAlias = Literal["number", "choice"] | ExtractPattern


def parse_extract(written: Json) -> Json:
    """Check the option before Pydantic does, which would give one error for each of its forms. Raises ValueError."""
    if isinstance(written, dict):
        return ExtractPattern.model_validate(written)
    if not (written in (None, "number", "choice") or isinstance(written, ExtractPattern)):
        raise ValueError("write `number`, `choice` or, for a regular expression, {pattern: '...'}.")
    return written


def extract(what: Extract, reply: str, input: Json) -> Extracted:
    """The answer that a reader would take from a reply to `input`. Raises NoAnswer if it has none, or several."""
    if isinstance(what, ExtractPattern):
        return what.last_match(reply)
    question = prose(input)
    reader = NumberReader(reply, question) if what == "number" else ChoiceReader(reply, options_of(input))
    chosen = reader.answer()
    if is_part_of_a_failure(chosen, reply, question) and not reader.announces_an_answer():
        raise NoAnswer("the answer is an error message")
    return chosen


def label_as_extracted(what: Extract | None, label: Json, input: Json = None) -> Json:
    """The label as `extract` spells an answer: `C` for `(C)`, and `18` for `$18` or a solution that ends in `#### 18`.

    Given the `input`, a label that is the text of one of its options becomes that option's letter.
    """
    if isinstance(label, list):
        return [label_as_extracted(what, each, input) for each in label]
    if label is None or isinstance(label, dict):
        return label
    if what == "number":
        return written_number(as_text(label)) or label
    if what == "choice":
        options, letter = [normalised(each) for each in options_of(input)], letter_of(label)
        if letter and (not options or letter in LETTERS[: len(options)]):
            return letter
        if options.count(normalised(label)) == 1:
            return LETTERS[options.index(normalised(label))]
    return label
