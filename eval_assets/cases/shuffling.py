"""The variant of a multiple-choice case that has its options in another order."""

import re
from dataclasses import replace
from random import Random

from eval_assets.model import Case, Json
from eval_assets.support.answer_options import LETTERS, letter_of, options_of, with_options
from eval_assets.support.equality import listed, normalised

_ABOUT_THE_OTHERS = re.compile(
    r"\b(?:all|none|both|neither|any) of (?:the|these)\b|\b(?:above|below)\W*\Z", re.IGNORECASE
)
_NAMES_OTHERS = re.compile(r"\(?\b[A-E]\)?(?:,| and| or| nor| &) \(?[A-E]\b|\([a-e]\)|(?i:\b(?:option|choice) [a-e]\b)")


def shuffled(case: Case, random: Random) -> Case | None:
    """The case with its options shuffled so that the right one moves, and with the label that now names it.

    None where that could change the right answer, or where it is not certain which option the label names.
    """
    options = options_of(case.input)
    if not options or case.checks or case.turns or any(map(_NAMES_OTHERS.search, options)):
        return None
    parts = case.expected if isinstance(case.expected, dict) else {"": case.expected}
    naming = [key for key, label in parts.items() if _places(label, options)]
    # "None of the above" keeps its place, and no option crosses it.
    movable = next((at for at, option in enumerate(options) if _ABOUT_THE_OTHERS.search(option)), len(options))
    if len(naming) != 1 or movable < 2:
        return None
    label = parts[naming[0]]
    order, right = list(range(movable)), _places(label, options)[0]
    while order == sorted(order) or (right < movable and order[right] == right):
        random.shuffle(order)
    order += range(movable, len(options))
    moved = _moved(label, order)
    return replace(
        case,
        input=with_options(case.input, [options[at] for at in order]),
        expected=parts | {naming[0]: moved} if isinstance(case.expected, dict) else moved,
    )


def _places(label: Json, options: list[str]) -> list[int]:
    """The positions of the options that a label names by letter or by text. Empty if it names anything else."""
    texts, places = list(map(normalised, options)), []
    for each in listed(label):
        if letter := letter_of(each):
            places.append(LETTERS.index(letter))
        else:
            # A small number may be a position, and not the text of an option.
            may_be_a_position = normalised(each) in map(str, range(len(options) + 1))
            is_a_text = normalised(each) in texts and not may_be_a_position
            places.append(texts.index(normalised(each)) if is_a_text else len(options))
    return places if all(place < len(options) for place in places) else []


def _moved(label: Json, order: list[int]) -> Json:
    """The label with its new letter, spelled as before. A label that is an option's text stays as it is."""
    if isinstance(label, list):
        return [_moved(each, order) for each in label]
    if not (letter := letter_of(label)):
        return label
    new = LETTERS[order.index(LETTERS.index(letter))]
    return re.sub(r"\b[A-Za-z]\b", lambda old: new if old[0].isupper() else new.lower(), label)
