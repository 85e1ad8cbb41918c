"""Tells a harmless change of word order from one that swaps roles, for `fuzzy_match`."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate, chain
from typing import TypeAlias

Phrase: TypeAlias = tuple[str, ...]

_BETWEEN_PHRASES = re.compile(r"[,;.!?](?!\d)|&|\b(?:and|or)\b")
_WORD_OR_SIGN = re.compile(r"[^\W\d_]+|\d+|[^\w\s\"():]")
_WITHOUT_DIRECTION = frozenset(("a", "an", "the", "is", "are", "was", "were", "="))
"""Words that give no role to what stands on each side of them."""


def phrases_of(text: str) -> list[Phrase]:
    """The words of each clause of a lower-case text, or of each item where it is a list."""
    parts = _BETWEEN_PHRASES.split(text.replace("'", ""))
    return [tuple(word for word in _WORD_OR_SIGN.findall(part) if word not in _WITHOUT_DIRECTION) for part in parts]


def swaps_roles(answer: list[Phrase], label: list[Phrase], corrections: Mapping[str, str]) -> bool:
    """Whether two words have changed sides around a third, as in `London to Paris` and `Paris to London`.

    A phrase that both texts have may stand anywhere, so a list can be in any order. `corrections` gives the label's
    spelling of each word that the answer has mistyped.
    """
    answer = [tuple(corrections.get(word, word) for word in phrase) for phrase in answer]
    given, wanted = Counter(chain(*answer)), Counter(chain(*label))
    shared = {word for word in given if given[word] == wanted[word]}
    answer, label = ([tuple(filter(shared.__contains__, phrase)) for phrase in text] for text in (answer, label))
    in_both = Counter(answer) & Counter(label)
    words, label_words = _words_outside(answer, in_both), _words_outside(label, in_both)

    # The first occurrence of a word is paired with its first in the label, and so on.
    places_of: dict[str, list[int]] = {}
    for place, word in reversed(list(enumerate(label_words))):
        places_of.setdefault(word, []).append(place)
    places = [places_of[word].pop() for word in words]
    latest_before, earliest_after = accumulate(places, max), reversed(list(accumulate(reversed(places), min)))
    return any(late > place > early for late, place, early in zip(latest_before, places, earliest_after, strict=True))


def _words_outside(phrases: list[Phrase], left_out: Counter[Phrase]) -> list[str]:
    left_out, words = left_out.copy(), list[str]()
    for phrase in phrases:
        if left_out[phrase]:
            left_out[phrase] -= 1
        else:
            words += phrase
    return words
