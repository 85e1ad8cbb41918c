"""Finds an erased name or phone number in later rows, though only keyed hashes of it are stored."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import accumulate, chain

from eval_assets.model import Json
from eval_assets.privacy.markup import without_markup
from eval_assets.privacy.people import is_distinctive, person_hash
from eval_assets.privacy.spelling import WORD, bare, bare_words, texts_and_keys_in

_MOST_WORDS = 12
_ANY_PHRASE = "some phrase was erased"
"""Its hash is stored with every phrase, so that a store without one searches no text."""

_ENDING = 9
_PHONE_NUMBER = re.compile(r"[+(0][0-9 ().-]+|[0-9]+[ .-][0-9 ().-]+")
_GROUPS_OF_DIGITS = re.compile(r"[0-9](?:[ ().-]{0,2}[0-9]){8,}")


def phone_ending(identifier: str) -> str | None:
    """The last digits of a phone number, which are the same with and without its country code.

    Digits that are not written like a phone number may be an id, and a longer id that ends in them is someone else's.
    """
    digits = bare(identifier)
    return digits[-_ENDING:] if _PHONE_NUMBER.fullmatch(identifier) and len(digits) > _ENDING else None


def phrase_hashes(key: bytes, identifiers: Collection[str]) -> set[str]:
    """What to store of the identifiers that have several words. The hash of the first word makes the search quick."""
    phrases = [bare_words(each) for each in identifiers if is_distinctive(each) and "@" not in each]
    marks = ((_ANY_PHRASE, _opening(words[0]), _phrase(words[:_MOST_WORDS])) for words in phrases if len(words) > 1)
    numbers = ((_ANY_PHRASE, _number(ending)) for ending in map(phone_ending, identifiers) if ending)
    return {person_hash(key, each) for each in chain(*marks, *numbers)}


class ErasedPhrases:
    """Searches text for the phrases that `phrase_hashes` recorded."""

    def __init__(self, key: bytes, hashes: Collection[str]) -> None:
        self._key, self._hashes = key, hashes
        self._is_empty = not self._has(_ANY_PHRASE)
        self._opens_a_phrase = lru_cache(maxsize=100_000)(lambda word: self._has(_opening(bare_words(word)[0])))

    def occur_in(self, value: Json) -> bool:
        if self._is_empty:
            return False
        for text in texts_and_keys_in(value):
            plain = without_markup(text)
            if any(self._has(_number(ending)) for ending in _endings_in(plain)):
                return True
            words = WORD.findall(plain)
            for start in (at for at, word in enumerate(words) if self._opens_a_phrase(word)):
                rest = bare_words(" ".join(words[start : start + _MOST_WORDS]))
                if any(self._has(_phrase(rest[:length])) for length in range(2, len(rest) + 1)):
                    return True
        return False

    def _has(self, mark: str) -> bool:
        return person_hash(self._key, mark) in self._hashes


def _endings_in(text: str) -> Iterator[str]:
    """The last digits up to the end of each group, since another number may follow a phone number."""
    for groups in _GROUPS_OF_DIGITS.findall(text):
        yield from accumulate(WORD.findall(groups), lambda digits, group: (digits + group)[-_ENDING:], initial="")


def _number(ending: str) -> str:
    return "number " + ending


def _opening(word: str) -> str:
    return "opening " + word


def _phrase(words: list[str]) -> str:
    return "phrase " + " ".join(words)
