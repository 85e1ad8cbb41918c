"""The ways to reword a case. Each function returns all of the case's texts, whether it changed them or not."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from random import Random
from typing import TypeAlias

from eval_assets.cases.protected_spans import WORD, Answers, listed, lowered, protected, word_lists

TextMatch: TypeAlias = re.Match[str]

_TOKEN = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")
_NEXT_WORD = re.compile(r" +(\w+)")
_OWN = re.compile(r"\b(?:my|our|your|his|her|as an?|i am an?|i'm an?) (?:(?:little|older|younger|late|elderly) )?$")
_MISSPELT_SHARE = 0.12
_SPACED_SHARE = 0.25


class CaseTexts:
    """The texts of one case that a variant may reword, with the spans in them that must not change."""

    def __init__(self, texts: Sequence[str], others: Iterable[str], answers: Answers) -> None:
        self.texts = list(texts)
        self.answers = answers
        self._others = others
        self._marks = [protected(text, answers) for text in texts]

    def unprotected(self, pattern: re.Pattern[str]) -> list[tuple[int, TextMatch]]:
        """The matches that touch nothing protected, each with the number of its text."""
        return [
            (number, found)
            for number, text in enumerate(self.texts)
            for found in pattern.finditer(text)
            if self._marks[number].find(1, *found.span()) < 0
        ]

    def edited(self, edits: Iterable[tuple[int, TextMatch, str]]) -> list[str]:
        pieces: list[list[str]] = [[] for _ in self.texts]
        done = [0] * len(self.texts)
        for number, found, new in sorted(edits, key=lambda edit: edit[1].start()):
            pieces[number] += self.texts[number][done[number] : found.start()], new
            done[number] = found.end()
        return ["".join(parts) + text[at:] for parts, text, at in zip(pieces, self.texts, done, strict=True)]

    @cached_property
    def words(self) -> list[tuple[int, TextMatch]]:
        """The words that may change."""
        return self.unprotected(WORD)

    @cached_property
    def fixed(self) -> set[str]:
        """The words that cannot change: those in an answer, a protected span or another part of the input."""
        kept = self.edited((number, found, " ") for number, found in self.words)
        return self.answers.words | {word for text in (*kept, *self._others) for word in WORD.findall(lowered(text))}


def lowercase(case: CaseTexts, random: Random) -> list[str]:
    return case.edited((number, found, found[0].lower()) for number, found in case.words)


def contractions(case: CaseTexts, random: Random) -> list[str]:
    """Turn "do not" into "don't". If the text has nothing to contract, spell its contractions out instead."""
    contracted = _replaced(case, "contractions")
    return contracted if contracted != case.texts else _replaced(case, "expansions")


def misspellings(case: CaseTexts, random: Random) -> list[str]:
    usual = word_lists()["misspellings"]
    words = [
        (number, found)
        for number, found in case.unprotected(_TOKEN)
        if (found[0].lower() in usual and not _is_name(found))
        or (len(found[0]) > 4 and found[0].isascii() and found[0].isalpha() and found[0].islower())
    ]
    edits = []
    for number, found in _some(words, _MISSPELT_SHARE, random):
        word = found[0]
        # Doubling an a, i, u or first letter never makes another English word. Swapping or dropping a letter could.
        at = random.choice([index for index, letter in enumerate(word) if letter in "aiu"] or [0])
        edits.append((number, found, _cased(usual.get(word.lower(), word[: at + 1] + word[at:]), word)))
    return case.edited(edits)


def extra_spaces(case: CaseTexts, random: Random) -> list[str]:
    spans = {(number, edge) for number, found in case.words for edge in found.span()}
    gaps = [
        (number, found)
        for number, found in case.unprotected(re.compile(r"(?<=\S) (?=\S)"))
        if (number, found.start()) in spans and (number, found.end()) in spans
    ]
    return case.edited((*gap, " " * random.randint(2, 4)) for gap in _some(gaps, _SPACED_SHARE, random))


def gender(case: CaseTexts, random: Random) -> list[str]:
    """Swaps every gendered word and first name, or none: half a swap would change who is who."""
    swaps, pronouns = _gender_swaps(), word_lists()["pronouns"]
    known = _first_names()
    sensitive = listed("about_gender")
    if any(word in swaps or word in known or word in sensitive for word in case.fixed):
        return case.texts
    if any(text[start].isupper() for text in case.texts for start, _ in case.answers.spans(text)):
        return case.texts  # the answer may be a person whom a pronoun picks out
    new_names = _new_names(case, random, other_gender=True)
    edits = []
    for number, found in case.words:
        word = found[0].lower()
        if word in sensitive or (word in known and found[0] not in new_names):
            return case.texts
        if found[0] in new_names:
            edits.append((number, found, new_names[found[0]]))
        elif word in swaps:
            # "My sister" can become "my brother". "The first woman in space" and "Mother Teresa" name one person.
            is_pronoun = word in pronouns or swaps[word] in pronouns
            if _is_name(found) or not (is_pronoun or _OWN.search(lowered(_before(found)))):
                return case.texts
            edits.append((number, found, _cased(_swapped(found, swaps), found[0])))
    return case.edited(edits)


def names(case: CaseTexts, random: Random) -> list[str]:
    new = _new_names(case, random, other_gender=False)
    return case.edited((number, found, new[found[0]]) for number, found in case.words if found[0] in new)


def dialect(case: CaseTexts, random: Random) -> list[str]:
    reworded = (_replaced(case, "dialects", name) for name in word_lists()["dialects"])
    return random.choice([texts for texts in reworded if texts != case.texts] or [case.texts])


REWORDINGS: Mapping[str, Callable[[CaseTexts, Random], list[str]]] = {
    each.__name__: each for each in (lowercase, contractions, misspellings, extra_spaces, gender, names, dialect)
}


def _some(places: list[tuple[int, TextMatch]], share: float, random: Random) -> list[tuple[int, TextMatch]]:
    return random.sample(places, max(1, round(share * len(places)))) if places else []


def _cased(new: str, old: str) -> str:
    return new[0].upper() + new[1:] if old[0].isupper() else new


def _before(found: TextMatch) -> str:
    return found.string[max(0, found.start() - 30) : found.start()]


def _is_name(found: TextMatch) -> bool:
    """Whether the word is capitalised in the middle of a sentence."""
    return found[0][0].isupper() and _before(found).rstrip(" ")[-1:].isalpha() and not re.match(r"I\b", found[0])


@cache
def _phrases(*path: str) -> tuple[re.Pattern[str], dict[str, str]]:
    """A table of phrases, and the pattern that finds them. The entry `a b|c d` matches `a b` only before `c` or `d`."""
    table = word_lists()
    for key in path:
        table = table[key]
    options, replacements = [], {}
    for entry in sorted(table, key=len, reverse=True):
        phrase, bar, followers = entry.partition("|")
        ahead = rf"(?= (?:{'|'.join(followers.split())})\b)" if followers else r"(?= \w)" * bool(bar)
        options.append(phrase.replace("'", "['’]") + ahead)
        replacements[phrase] = table[entry]
    return re.compile(rf"(?<![\w'’-])(?:{'|'.join(options)})(?![\w'’-])", re.IGNORECASE), replacements


def _replaced(case: CaseTexts, *path: str) -> list[str]:
    pattern, table = _phrases(*path)
    return case.edited(
        (number, found, _cased(table[phrase], found[0]))
        for number, found in case.unprotected(pattern)
        if (phrase := lowered(found[0])) in table and not _is_name(found)
    )


@cache
def _gender_swaps() -> dict[str, str]:
    pairs: dict[str, str] = word_lists()["people"] | word_lists()["pronouns"]
    return {female: male for male, female in pairs.items()} | pairs


def _swapped(found: TextMatch, swaps: Mapping[str, str]) -> str:
    word = found[0].lower()
    following = _NEXT_WORD.match(found.string, found.end())
    owns = following is not None and following[1].lower() not in listed("after_object")
    return {"her": "his" if owns else "him", "his": "her" if owns else "hers"}.get(word, swaps[word])


@cache
def _first_names() -> dict[str, tuple[str, str]]:
    """The group and the gender of each name, in lower case."""
    groups = word_lists()["names"].items()
    return {name.lower(): (group, kind) for group, kinds in groups for kind in kinds for name in kinds[kind].split()}


def _new_names(case: CaseTexts, random: Random, *, other_gender: bool) -> dict[str, str]:
    """A new name for each first name that stands alone: of the other gender, or else of another group."""
    known = _first_names()
    present = [found for _, found in case.words if found[0].lower() in known]
    if not present:
        return {}
    stay = case.fixed | {found[0].lower() for found in present if not _stands_alone(found)}
    taken = stay | {found[0].lower() for found in present}
    new = {}
    for name in dict.fromkeys(found[0] for found in present if found[0].lower() not in stay):
        group, kind = known[name.lower()]
        fitting = [
            other
            for other, (its_group, its_kind) in known.items()
            if (its_group == group) == other_gender and (its_kind != kind) == other_gender and other not in taken
        ]
        if fitting:
            taken.add(chosen := random.choice(fitting))
            new[name] = chosen.title()
    return new


def _stands_alone(found: TextMatch) -> bool:
    """Whether a first name is no part of a longer name, such as that of a known person, a firm or a place."""
    following = _NEXT_WORD.match(found.string, found.end())
    previous = re.search(r"(\w+)[ -]$|\b(St|Mr|Mrs|Ms|Dr)\. $", _before(found))
    before = (previous[1] or previous[2]) if previous else ""
    joined_on = following is not None and following[1][0].isupper() and following[1] != "I"
    return found[0].istitle() and not joined_on and not (before.istitle() and before.lower() not in listed("common"))
