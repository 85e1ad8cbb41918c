"""Finds an erased name or phone number in later rows, though only keyed hashes of it are stored."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import chain

from eval_assets.model import Json
from eval_assets.privacy.markup import without_markup
from eval_assets.privacy.people import is_distinctive, person_hash
from eval_assets.privacy.spelling import WORD, bare_words, texts_and_keys_in

_MOST_WORDS = 12
_ANY_PHRASE = "some phrase was erased"
"""Its hash is stored with every phrase, so that a store without one searches no text."""


def phrase_hashes(key: bytes, identifiers: Iterable[str]) -> set[str]:
    """What to store of the identifiers that have several words. The hash of the first word makes the search quick."""
    phrases = [bare_words(each) for each in identifiers if is_distinctive(each) and "@" not in each]
    marks = ((_ANY_PHRASE, _opening(words[0]), _phrase(words[:_MOST_WORDS])) for words in phrases if len(words) > 1)
    return {person_hash(key, each) for each in chain.from_iterable(marks)}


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
            words = WORD.findall(without_markup(text))
            for start in (at for at, word in enumerate(words) if self._opens_a_phrase(word)):
                rest = bare_words(" ".join(words[start : start + _MOST_WORDS]))
                if any(self._has(_phrase(rest[:length])) for length in range(2, len(rest) + 1)):
                    return True
        return False

    def _has(self, mark: str) -> bool:
        return person_hash(self._key, mark) in self._hashes


def _opening(word: str) -> str:
    return "opening " + word


def _phrase(words: list[str]) -> str:
    return "phrase " + " ".join(words)
