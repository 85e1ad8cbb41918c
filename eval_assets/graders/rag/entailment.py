"""Asks a local natural language inference (NLI) model whether passages support a claim."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eval_assets.graders import pretrained
from eval_assets.graders.grading import Grading
from eval_assets.graders.rag.quantities import changes_a_quantity
from eval_assets.graders.rag.sentences import NEGATION, sentences
from eval_assets.support.equality import fold
from eval_assets.support.numerals import respell_numbers

_BEST_SENTENCES = 2
_SUPPORTED = 0.5
_WORD = re.compile(r"[\u2e80-\ud7ff]|\d+(?:\.\d+)?|[^\W\d_]{3,}")
_COMMON = frozenset("the and for are was with that this from you your our can has have will its any not".split())  # noqa: SIM905
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}")
_TWO_PARTS = re.compile(r"\b(?:and|while|whereas|than)\b")
_IN_WORDS = re.compile(r"\b(?:one|two|three|four|five|six|seven|eight|nine|ten|twelve|\w+teen|\w{3,}ty|hundred)\b")
_LABEL = re.compile(r"\A([^\W\d]+(?: [^\W\d]+){0,3}): (?=[A-Z]\w* \S+ \S+ \S)")
_QUANTITY = re.compile(r"([$€£]?)(?<![\d.])(\d+(?:\.\d+)?) ?(%|[^\W\d]*)")
_RATE = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)(?: [^\W\d]+)? per ([^\W\d]+)")
_CONDITION = re.compile(r"\b(?:only (?:if|when|on|for|with|after|in|during)|unless)\b", re.IGNORECASE)
_DENIED = re.compile(rf"(?:{NEGATION.pattern}) (?:be )?\w+", re.IGNORECASE)
_ASPECTS = "time window period policy process details information"


def terms(text: str) -> set[str]:
    """The numbers of a text and the beginnings of its words, so that `refunds` meets `refunded`."""
    words = _WORD.findall(respell_numbers(fold(text)))
    return {word if word[0].isdecimal() else word.removesuffix("s")[:5] for word in words if word not in _COMMON}


class _Premise(NamedTuple):
    text: str
    source: str
    """The whole of the passages that it is taken from."""


async def is_supported(claim: str, passages: Sequence[str], model: str, grading: Grading) -> bool | None:
    """None if the model could not read all that bears on the claim, or would overlook a change in it."""
    split = {passage: sentences(passage) for passage in passages}
    claim = _LABEL.sub(_unless_repeated, claim)
    if fold(claim).rstrip(".") in {fold(sentence).rstrip(".,;") for each in split.values() for sentence in each}:
        return True
    if _takes_a_number_from_elsewhere(claim, split):
        return False
    wanted, names = terms(claim), names_in(claim, passages)
    premises = [each.text for each in _premises(claim, split, names) if _could_support(each, wanted, names)]
    premises, undecided = list(dict.fromkeys(premises)), False
    for batch in (premises[:1], premises[1:]):  # the first is usually enough
        found = await asyncio.gather(
            *(grading.in_batch(pretrained.entailments, (each, claim), model) for each in batch)
        )
        if supporting := [each for each, score in zip(batch, found, strict=True) if (score or 0) >= _SUPPORTED]:
            if all(changes_a_quantity(claim, sentences(each)) for each in supporting):
                return None
            # Given two sentences, the model may take the "never" of one for the other.
            is_doubtful = batch != premises[:1] and _differ_in_a_denial(claim, premises[0])
            return None if is_doubtful or _changes_a_rate_or_condition(claim, split) else True
        undecided = undecided or None in found
    return None if undecided else False


def _takes_a_number_from_elsewhere(claim: str, split: dict[str, list[str]]) -> bool:
    """Whether a sentence with another number in its place is more like the claim than any sentence with its number.

    Given `Parents get 20 weeks. Partners get 6 weeks.` at once, the model accepts `Partners get 20 weeks.`
    """
    words, claimed = {each for each in terms(claim) if not each[0].isdecimal()}, _quantities(claim)
    stated = [
        (_quantities(sentence), words & terms(sentence), in_passage)
        for passage, each in split.items()
        for in_passage in [words & terms(passage)]
        for sentence in each
    ]
    for number, unit in claimed:
        rivals = {
            frozenset(shared)
            for quantities, shared, _ in stated
            if (number, unit) not in quantities and unit in {its_unit for _, its_unit in quantities - claimed}
        }
        # A sentence may leave its subject to the rest of its passage, so a rival must have those words too.
        outdone = [
            any(rival > shared and rival >= in_passage for rival in rivals)
            for quantities, shared, in_passage in stated
            if number in {its_number for its_number, _ in quantities}
        ]
        if outdone and all(outdone):
            return True
    return False


def _quantities(text: str) -> set[tuple[str, str]]:
    """Each number with its currency, or else with the word after it."""
    found = _QUANTITY.findall(respell_numbers(fold(text)))
    return {(number, currency or word.removesuffix("s")) for currency, number, word in found}


def _changes_a_rate_or_condition(claim: str, split: dict[str, list[str]]) -> bool:
    """Whether the claim has `$9 per stay` for `$9 per night`, or has no word of an `only if` in the closest sentence.

    The model accepts both. Words cannot fail them either, since the claim may use a synonym.
    """
    wanted, stated = terms(claim), [sentence for each in split.values() for sentence in each]
    rates = {rate for each in stated for rate in _rates(each)}
    if any(number in dict(rates) for number, _ in _rates(claim) - rates):
        return True
    closest = max(stated, key=lambda each: len(wanted & terms(each)))
    rule, *conditions = _CONDITION.split(closest, maxsplit=1)
    return any(not wanted & (terms(each) - terms(rule)) for each in conditions)


def _differ_in_a_denial(claim: str, sentence: str) -> bool:
    """Whether one only denies a word that the other only affirms, as `never reimbursed` and `reimbursed` do."""
    (denied, affirmed), (its_denied, its_affirmed) = _denied_and_affirmed(claim), _denied_and_affirmed(sentence)
    return bool((denied - affirmed) & (its_affirmed - its_denied) or (affirmed - denied) & (its_denied - its_affirmed))


def _denied_and_affirmed(text: str) -> tuple[set[str], set[str]]:
    """The terms that directly follow a negation, and the others."""
    return terms(" ".join(each[0] for each in _DENIED.finditer(text))), terms(_DENIED.sub(" ", text))


def _rates(text: str) -> set[tuple[str, str]]:
    return set(_RATE.findall(respell_numbers(fold(text))))


def is_copied(claim: str, passages: Sequence[str]) -> bool:
    """Whether one sentence of the passages has every word of the claim, and agrees with it in having a denial."""
    words, denies = stems(claim) - {"a", "an", "the"}, bool(NEGATION.search(claim))
    said = (sentence for passage in passages for sentence in sentences(passage))
    return any(words <= stems(each) and bool(NEGATION.search(each)) == denies for each in said)


def stems(text: str) -> set[str]:
    """Every word without its ending. Unlike `terms`, this keeps short words, and tells `contact` from `contain`."""
    return {re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s|al)\Z", "", each) for each in re.findall(r"[^\W_]+", fold(text))}


def _unless_repeated(label: re.Match[str]) -> str:
    """Nothing for a label that adds nothing to its sentence, as in `Charging Time: A full charge takes 4 hours.`"""
    return "" if stems(label[1]) <= stems(f"{label.string[label.end() :]} {_ASPECTS}") else label[0]


def _premises(claim: str, split: dict[str, list[str]], names: set[str]) -> Iterator[_Premise]:
    """The sentences that share most words with the claim: each alone, each in its context, and together.

    An NLI model is trained on single sentences, and misses support in a long text.
    """
    wanted = terms(claim)
    named = {passage: len(names & terms(passage)) for passage in split}
    places = [(passage, index) for passage, each in split.items() for index in range(len(each))]

    def closeness(place: tuple[str, int]) -> int:
        return named[place[0]] + len(wanted & terms(split[place[0]][place[1]]))

    best = sorted(places, key=closeness, reverse=True)[:_BEST_SENTENCES]
    for passage, index in best:
        yield _Premise(split[passage][index], passage)
    for passage, index in best:
        # The opening or the sentence before says what "it" stands for.
        yield _Premise(" ".join(split[passage][at] for at in sorted({0, max(index - 1, 0), index})), passage)
    # Given sentences of two passages, the model mixes up their subjects. Only a claim in two parts needs both.
    sources = dict.fromkeys(passage for passage, _ in best)
    if len(sources) == 1 or (sources and _TWO_PARTS.search(claim)):
        yield _Premise(" ".join(split[passage][index] for passage, index in best), "\n".join(sources))


def names_in(claim: str, passages: Sequence[str]) -> set[str]:
    """The claim's terms that have a capital in the middle of a sentence, there or in a passage."""
    return terms(claim) & terms(" ".join(name for text in (claim, *passages) for name in _NAME.findall(text)))


def _could_support(premise: _Premise, wanted: set[str], names: set[str]) -> bool:
    """Rules out the model's known slips: it takes one number or name for another, and guesses on unrelated text."""
    present = terms(premise.text)
    has_the_figures = all(each in present for each in wanted if each[0].isdecimal())
    may_spell_them = _IN_WORDS.search(premise.text.lower()) is not None
    return bool(wanted & present) and (has_the_figures or may_spell_them) and names <= terms(premise.source)
