"""Compares values whatever their spelling. A "bare" value is its letters and digits, in lower case and unaccented."""

# ruff: noqa: SIM905 (a list of words reads best as words)

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote, unquote_plus

from eval_assets.model import Json
from eval_assets.privacy.markup import without_escapes, without_markup

# Thai, Japanese, Chinese and Korean put no space after a name, so each of their characters counts as a word.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
WORD = re.compile(rf"(?=\w)[{_UNSPACED}]|(?:[^\W_{_UNSPACED}][\u0300-\u036f]*)+")

FUNCTION_WORDS = frozenset(
    "a about after again all also am an and any are as at be because been before both but by can cannot could d dear "
    "did do does each for from had has have he hello her here hey hi him his how however i if in into is it its just "
    "let ll m me my no not now of off ok okay on once one only or our out over please re s she should since so some "
    "sorry still t than thank thanks that the their them then there these they this those to too unfortunately up us "
    "ve very was we were what when where whether which while who why with would yes yet you your yours".split()
)

URL_ENCODED = re.compile(r"(?<![\w.~%-])(?=[\w.~%-]*?%[0-9A-Fa-f]{2})[\w.~%-]+")
"""A segment of a URL's path, or a value in its query, that has a percent escape."""
_PART_OF_A_URL = re.compile(r"(?<=[/?&])[\w.,'~%+=-]++|(?<![^\s\"'])\w++=[\w.,'~%+-]++")


class _Bare(dict[int, str | None]):
    """For str.translate: keeps letters and digits, one for one, without their case, accent or width."""

    def __missing__(self, code: int) -> str | None:
        character = chr(code)
        base = unicodedata.normalize("NFKD", character)[0] if code < 0x2000 or code > 0xFF00 else character
        self[code] = base.lower()[0] if character.isalnum() else None
        return self[code]


_BARE = _Bare()


def bare(text: str) -> str:
    return text.translate(_BARE)


def bare_words(text: str) -> list[str]:
    return [bare(word) for word in WORD.findall(text)]


def with_layout_of(new: str, layout: str) -> str:
    """The characters of `new` with the spacing, punctuation, letter case and accents of `layout`."""
    parts: list[str] = []
    accents: dict[int, str] = {}
    used = 0
    for old in layout:
        if unicodedata.combining(mark := unicodedata.normalize("NFD", old)[-1]):
            accents[len(parts) - (not old.isalnum())] = mark
        if old.isalnum():
            parts.append(new[used : used + 1].upper() if old.isupper() else new[used : used + 1])
            used += 1
        elif used <= len(new):
            parts.append("" if unicodedata.category(old).startswith("M") else old)
    for at, mark in accents.items():
        _accent_nearest_vowel(parts, at, mark)
    return "".join(parts) + new[used:]


def _accent_nearest_vowel(characters: list[str], at: int, mark: str) -> None:
    """Without the accent, `José` and `Jose` would have one pseudonym, and a target that drops accents would pass."""
    for each in (at, at - 1, at + 1):
        if 0 <= each < len(characters) and characters[each].lower() in set("aeiou"):
            accented = (unicodedata.normalize("NFC", characters[each] + accent) for accent in (mark, "\u0301"))
            characters[each] = next(letter for letter in accented if len(letter) == 1)
            return


def url_decoded(text: str) -> list[str]:
    """What each part of the text stands for that has percent escapes, or a plus for each space."""
    escaped = map(unquote, URL_ENCODED.findall(text)) if "%" in text else ()
    with_pluses = (each for each in _PART_OF_A_URL.findall(text) if "+" in each[1:]) if "+" in text else ()
    return [*escaped, *map(unquote_plus, with_pluses)]


def email_spelling(address: str) -> str:
    return re.sub(r" ?(?:@|%40|[(\[]at[)\]]) ?", "@", unicodedata.normalize("NFKC", address).lower())


def as_digits(value: Json) -> str | None:
    whole = type(value) is int or (isinstance(value, float) and value.is_integer())
    return str(int(value)) if whole and abs(value) < 10**30 else None


def texts_and_keys_in(value: Json) -> Iterator[str]:
    """Every text, key and whole number in a value."""
    if isinstance(value, dict):
        yield from texts_and_keys_in([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for each in value:
            yield from texts_and_keys_in(each)
    elif text := value if isinstance(value, str) else as_digits(value):
        yield text


class ClearedText:
    """Text that needs no redaction: a case that has been redacted already, or the team's own config.

    What a target or a judge repeats from it must stay as it is, or a right answer would no longer match its label.
    """

    def __init__(self, value: Json = None, also: "ClearedText | None" = None) -> None:
        spellings = (dict.fromkeys((without_escapes(text), without_markup(text))) for text in texts_and_keys_in(value))
        self.text = "\n".join(text for each in spellings for text in each)
        self._also = also

    def has_word(self, word: str) -> bool:
        """`word` is bare."""
        return word in self._words or bool(self._also and self._also.has_word(word))

    def has_capitalised(self, word: str) -> bool:
        return word in self._capitalised or bool(self._also and self._also.has_capitalised(word))

    def has(self, value: str) -> bool:
        """Whether the bare value occurs in any spelling. A short one must be a word, or it would match by chance."""
        is_here = value in (self._bare if len(value) >= 6 else self._words)
        return is_here or bool(self._also and self._also.has(value))

    @cached_property
    def _bare(self) -> str:
        return bare(self.text)

    @cached_property
    def _words(self) -> set[str]:
        return set(bare_words(self.text))

    @cached_property
    def _capitalised(self) -> set[str]:
        return {bare(word) for word in WORD.findall(self.text) if word[0].isupper()}
