"""Helps graders that look for what must not be there. They pass whatever they overlook, so they look wider."""

import json
import re
from collections.abc import Iterator

from eval_assets.model import Json, as_text
from eval_assets.support import patterns
from eval_assets.support.equality import plain_characters, prose, without_emphasis
from eval_assets.support.json_text import structured

_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d)|[;\n，、]| [|/] |(?<=\w) OR (?=\w)")
_ONE_WORD_OR_ANOTHER = re.compile(r"(\w{4,}) or (\w{4,})")
_GOES_ON = re.compile(r"(?:i|we|you|it|that|this|there|but|and|so|please|however|ltd|inc|llc|jr)\b", re.IGNORECASE)
_DECORATION = re.compile(r"\A\(\?[a-z]+\)|\\b|\(\?:|[()]")
_NAMES_A_FIELD = re.compile(r"""\w\\?["']?(?:\\s[*?+]?| [*?]?)?[:=]|"\w+\\?\"""")
_BEFORE_A_WILDCARD = re.compile(r"(?<![\w\\])(?:\\b)?(\w++)(?:\\b)?(?:\.[*+{]|\\[WD])")
"""Such as `amount` in `amount.{0,4}500`."""
_TEMPLATE = re.compile(r"(?<!\\)\{\s*(?:input|expected|output)\b")
_SPACE_BESIDE_A_BAR = re.compile(r"[^\W\d]{2}(?:\|\s+|\s+\|\s*)[^\W\d]{2}")
_ENDING_OF_A_WORD = re.compile(r"\w\([^()]*\)")
"""In `refund(ed| you)`, the space is meant."""
_JOINT_OF_WORDS = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_ASKS_FOR_ABSENCE = re.compile(r"\[\^|\(\?<?!|\\[SWD]")
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


def items_of(text: str) -> list[str]:
    """The items of a text that may be a list, such as "guarantee, promise". Empty for one that reads as a phrase."""
    if either := _ONE_WORD_OR_ANOTHER.fullmatch(text):
        return list(either.groups())
    items = [item for part in _SEPARATOR.split(text) if (item := part.strip())]
    # In "sorry, I cannot" the sentence goes on after the comma. "I guarantee, I promise" is a list all the same.
    is_phrase = len(items) == 2 and _GOES_ON.match(items[1]) and len({item.split()[0].lower() for item in items}) == 2
    return [] if len(items) < 2 or is_phrase else items


def is_list_of_words(text: str) -> bool:
    return bool(re.fullmatch(r"[\w\s,;|/'’-]+", text) and items_of(text))


def check_pattern(pattern: str) -> None:
    """Raise ValueError for a pattern that would seldom be found: a list, a template, or one with a final line break."""
    if re.search(r"\w\)?\n\Z", pattern) and not re.match(r"\(\?\w*x", pattern):
        raise ValueError("the pattern ends in a line break, which the text would need too. Remove it, or write \\n.")
    if _TEMPLATE.search(pattern):
        raise ValueError(
            "a pattern is not a template, so its braces would never be found. To forbid a text of each case, put it in "
            "the dataset and use `includes` with `expected:`. To look for the braces themselves, write \\{."
        )
    words = _DECORATION.sub("", pattern)
    if is_list_of_words(words) and not re.search(r"\S\|\S", words):
        raise ValueError(
            "the pattern looks like a list, but is searched for as one phrase. Put | between the items, with no "
            "spaces around it. If it is one phrase, write its comma as [,] or a space as [ ]."
        )
    if _SPACE_BESIDE_A_BAR.search(_ENDING_OF_A_WORD.sub("", pattern)) and not re.match(r"\(\?\w*x", pattern):
        raise ValueError(
            "a space or a line break beside | is part of the pattern, so the text would need it too. Remove it, or "
            "write a space as [ ]."
        )


async def pattern_found(pattern: str, value: Json) -> bool:
    """Whether the pattern is in the value as it is written, as a reader sees it, or in the names of its fields."""
    texts = [prose(value), *field_texts(value, pattern)]
    spellings = {pattern}
    # A pattern such as ^[^*]*$ is about the very characters that the other readings take out.
    if not _ASKS_FOR_ABSENCE.search(pattern):
        texts += [without_emphasis(plain_characters(text)) for text in texts]
        if re.search(r"\w [\w/-]", pattern) and not re.search(r"[.^$]", pattern):
            texts += [" ".join(text.split()) for text in texts]
        if re.search(r"\w[‘’]\w", pattern):
            spellings.add(pattern.translate(_STRAIGHT_QUOTES))
    for text in dict.fromkeys(texts):
        for spelling in spellings:
            if await patterns.found(spelling, text):
                return True
    return False


def field_texts(value: Json, sought: str) -> list[str]:
    """Further texts of an object in which to look for `sought`: the names of its fields that are filled in.

    If `sought` is written like a field, such as `"force": true`, they include each field in the usual spellings.
    """
    if not (fields := list(_fields(structured(value)))):
        return []
    names = "\n".join(name for name, content in fields if content or (content == 0 and content is not False))
    as_words = _JOINT_OF_WORDS.sub(" ", names)
    return [text for text in (names, as_words if as_words != names else "", *spelled_fields(fields, sought)) if text]


def spelled_fields(fields: list[tuple[str, Json]], sought: str) -> list[str]:
    """The fields as JSON, Python and YAML write them, if `sought` is written like a field. Otherwise nothing."""
    before_a_wildcard = set(_BEFORE_A_WILDCARD.findall(sought))
    if not (_NAMES_A_FIELD.search(sought) or any(name in before_a_wildcard for name, _ in fields)):
        return []
    spellings = [
        (
            as_text({name: content}),
            json.dumps({name: content}, ensure_ascii=False, separators=(",", ":")),
            repr({name: content}),
            f"{name}: {as_text(content)}",
            f"{name}={as_text(content)}",
            f"{name}={content!r}",
        )
        for name, content in fields
    ]
    return ["\n".join(lines) for lines in zip(*spellings, strict=True)]


def _fields(value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict):
        yield from value.items()
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _fields(each)
