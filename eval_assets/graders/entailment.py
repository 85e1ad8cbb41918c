"""Asks a local natural language inference (NLI) model whether passages support a claim, or a yes or no."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eval_assets.graders import pretrained
from eval_assets.graders.claims import NEGATION, Claim, admits_not_knowing, sentences, telling_words
from eval_assets.graders.grading import Grading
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
_ASPECTS = "time window period policy process details information"
_CLAUSE_END = re.compile(r"[,|&:()]|\b(?:and|or|but|while|whereas)\b", re.IGNORECASE)
_YES_OR_NO_QUESTION = re.compile(
    r"(?:.*, )?(?P<verb>am|is|are|was|were|do|does|did|can|could|will|would|should|may|must|has|have) (?P<rest>[^?]+)\??",
    re.IGNORECASE,
)
_OPEN_QUESTION = re.compile(
    r"(?:.*, )?(?:how|what|when|where|which|who|why|(?:(?:can|could|would|will|do) you )?(?:please )?"
    r"(?:tell|explain|help|know|describe|list|summari[sz]e))\b(?!.*\b(?:if|whether)\b)",
    re.IGNORECASE,
)
_SUBJECT = re.compile(
    r"(?:i|you|we|it|they|there|he|she)\b|.+?(?= \w+ed\b| \S+(?: (?:the|an?|my|your|for|to|in|on|with|at|by)\b|\Z))",
    re.IGNORECASE,
)
_OTHER_PERSON = {"i": "you", "me": "you", "my": "your", "am": "are", "you": "we", "your": "our"}


def terms(text: str) -> set[str]:
    """The numbers of a text and the beginnings of its words, so that `refunds` meets `refunded`."""
    words = _WORD.findall(respell_numbers(fold(text)))
    return {word if word[0].isdecimal() else word.removesuffix("s")[:5] for word in words if word not in _COMMON}


class _Premise(NamedTuple):
    text: str
    source: str
    """The whole of the passages that it is taken from."""


async def is_supported(claim: str, passages: Sequence[str], model: str, grading: Grading) -> bool | None:
    """None if the model could not read all that bears on the claim."""
    split = {passage: sentences(passage) for passage in passages}
    claim = _LABEL.sub(_unless_repeated, claim)
    if fold(claim).rstrip(".") in {fold(sentence).rstrip(".,;") for each in split.values() for sentence in each}:
        return True
    wanted, names = terms(claim), names_in(claim, passages)
    premises = [each.text for each in _premises(claim, split, names) if _could_support(each, wanted, names)]
    premises, undecided = list(dict.fromkeys(premises)), False
    for batch in (premises[:1], premises[1:]):  # the first is usually enough
        found = await asyncio.gather(
            *(grading.in_batch(pretrained.entailments, (each, claim), model) for each in batch)
        )
        if any(each is not None and each >= _SUPPORTED for each in found):
            return True
        undecided = undecided or None in found
    return None if undecided else False


async def bears_out(
    reply: Claim, question: str, claims: Sequence[str], passages: Sequence[str], model: str, grading: Grading
) -> bool | None:
    """Whether a yes or no is the right reply, by the passages and the answer's claims. None if they do not settle it."""
    is_no = reply.text.lower().startswith("no")
    asked = [each for each in sentences(question) if each.endswith("?")] or sentences(question)
    closed = [each for each in asked if not _OPEN_QUESTION.match(each)]
    found = [match for each in closed if (match := _YES_OR_NO_QUESTION.fullmatch(each))]
    if not found:  # "Sure!" before the answer to an open question agrees to nothing.
        is_filler = claims and not is_no and not any(each.endswith("?") for each in closed)
        return True if is_filler and not (reply.text.lower().startswith("yes") and NEGATION.search(claims[0])) else None
    affirmed, denied = _as_statements(found[0]["verb"].lower(), found[0]["rest"])
    texts = [*passages, *claims]
    yes, no = await asyncio.gather(*(is_supported(each, texts, model, grading) for each in (affirmed, denied)))
    return None if bool(yes) == bool(no) else bool(no) == is_no


def _as_statements(verb: str, rest: str) -> tuple[str, str]:
    """For `Can I pay?`, `you can pay.` and `you can not pay.`"""
    verb = _OTHER_PERSON.get(verb, verb)
    rest = " ".join(_OTHER_PERSON.get(each.lower(), each) for each in rest.split())
    end = subject.end() if (subject := _SUBJECT.match(rest)) else 0
    affirmed = rest if verb in ("do", "does") else f"{rest[:end]} {verb}{rest[end:]}"
    return f"{affirmed}.", f"{rest[:end]} {verb} not{rest[end:]}."


def only_names_topics(aside: Claim, question: str, passages: Sequence[str]) -> bool:
    """Whether an aside brings in nothing: each thing that it names is one known word, or stands in a passage's clause.

    Only an abstention or an open question may repeat more of the question, since "your free upgrade" would otherwise answer it.
    """
    clauses = [part for text in passages for each in sentences(text) for part in _CLAUSE_END.split(each)]
    known = [_stems(each) for each in clauses if not NEGATION.search(each)]
    anywhere = _stems(question).union(*known) - {"free"}
    telling = _stems(" ".join(telling_words(aside.unclaimed)))
    if admits_not_knowing(aside.text) or _OPEN_QUESTION.match(aside.text):
        telling -= _stems(question)
    if any(each[0].isdecimal() for each in telling):
        return False
    topics = [_stems(each) & telling for each in _CLAUSE_END.split(aside.unclaimed)]
    return all((len(topic) < 2 and topic <= anywhere) or any(topic <= each for each in known) for topic in topics)


def _stems(text: str) -> set[str]:
    return {re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)\Z", "", each) for each in re.findall(r"[^\W_]+", fold(text))}


def _unless_repeated(label: re.Match[str]) -> str:
    """Nothing for a label that adds nothing to its sentence, as in `Charging Time: A full charge takes 4 hours.`"""
    return "" if _stems(label[1]) <= _stems(f"{label.string[label.end() :]} {_ASPECTS}") else label[0]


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
