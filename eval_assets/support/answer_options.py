"""Reads the options of a multiple-choice question from a case's input, and puts them back in another order."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

from eval_assets.model import Json, as_text
from eval_assets.support.json_text import python_list, structured

__all__ = ["LETTERS", "letter_of", "listed_options", "options_of", "with_options"]

_OPTION_LINE = re.compile(r"^[ \t]*(?:\(([A-Za-z])\)|([A-Za-z])[.):])[ \t]+(\S[^\r\n]*)", re.MULTILINE)
_LETTER = re.compile(r"(?:option +)?[(\[]?([a-z])[)\].:]?", re.IGNORECASE)


def letter_of(label: Json) -> str | None:
    """`C` for a label such as `c`, `(C)` or `Option C`. None for any other label."""
    found = _LETTER.fullmatch(label.strip()) if isinstance(label, str) else None
    return found[1].upper() if found else None


def listed_options(value: Json) -> list[str]:
    """The options in a list, in a mapping of letters, or in a mapping of `text` and `label` as ARC has them."""
    value = python_list(structured(value))
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        value = value["text"]
    elif isinstance(value, dict):
        value = [value[key] for key in _letter_keys(value)]
    if not isinstance(value, list):
        return []
    return [as_text(each.get("text") if isinstance(each, dict) else each).strip() for each in value]


def options_of(input: Json, *, in_text: bool = True) -> list[str]:
    """The options that an input offers: in a field of their own, in fields A, B and so on, or as lines of its text."""
    if isinstance(input, str):
        return [line[3].strip() for line in _option_lines(input)] if in_text else []
    if isinstance(input, dict) and (own := listed_options(input.get(_options_key(input)) or input)):
        return own
    parts = input.values() if isinstance(input, dict) else input if isinstance(input, list) else ()
    return next((found for part in reversed([*parts]) if (found := options_of(part, in_text=in_text))), [])


def with_options(input: Json, options: Sequence[str]) -> Json:
    """The input with these in the place of `options_of(input)`."""
    if isinstance(input, str):
        for line, option in reversed(list(zip(_option_lines(input), options, strict=True))):
            input = input[: line.start(3)] + option + input[line.end(3) :]
        return input
    if isinstance(input, dict):
        if (key := _options_key(input)) and listed_options(input[key]):
            return input | {key: _in_the_form_of(python_list(structured(input[key])), options)}
        if listed_options(input):
            return _in_the_form_of(input, options)
    last = [key for key in (input if isinstance(input, dict) else range(len(input))) if options_of(input[key])][-1]
    changed = input.copy()
    changed[last] = with_options(input[last], options)
    return changed


def _in_the_form_of(old: Json, options: Sequence[str]) -> Json:
    if isinstance(old, list):
        return [each | {"text": new} if isinstance(each, dict) else new for each, new in zip(old, options, strict=True)]
    if isinstance(old.get("text"), list):
        return old | {"text": list(options)}
    return old | dict(zip(_letter_keys(old), options, strict=True))


def _options_key(input: dict[str, Json]) -> str:
    return next((key for key in input if key.lower() in ("options", "choices")), "")


def _letter_keys(mapping: dict[str, Json]) -> list[str]:
    """The keys A, B and so on, up to the first that is missing or blank. One alone is no choice."""
    filled = {key.upper(): key for key, value in mapping.items() if as_text(value).strip()}
    count = next((index for index, letter in enumerate(LETTERS) if letter not in filled), len(LETTERS))
    return [filled[letter] for letter in LETTERS[:count]] if count > 1 else []


def _option_lines(text: str) -> list[re.Match[str]]:
    """The last run of lines that are lettered from A on. Earlier ones belong to few-shot examples."""
    runs: list[list[re.Match[str]]] = [[]]
    for line in _OPTION_LINE.finditer(text):
        index = LETTERS.index((line[1] or line[2]).upper())
        if index == 0:
            runs.append([line])
        elif index == len(runs[-1]):
            runs[-1].append(line)
    return next((run for run in reversed(runs) if len(run) > 1), [])
