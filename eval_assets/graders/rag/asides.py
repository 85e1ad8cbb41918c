"""Finds the parts of an answer that are no claims but may still state something, such as a heading or an offer."""

import re
from collections.abc import Sequence
from itertools import chain

from eval_assets.graders.rag.addresses import ADDRESS
from eval_assets.graders.rag.claims import Claim
from eval_assets.graders.rag.entailment import stems
from eval_assets.graders.rag.joined_names import joined_names, names_agree
from eval_assets.graders.rag.link_words import own_words
from eval_assets.graders.rag.markers import MARKER
from eval_assets.graders.rag.pages import PAGE_BESIDE
from eval_assets.graders.rag.passage_names import cited_passage
from eval_assets.graders.rag.passages import RetrievedPassage
from eval_assets.graders.rag.phrases import (
    admits_not_knowing,
    is_fixed_phrase,
    is_yes_or_no,
    openers,
    telling_words,
    without_directions,
    without_openers,
)
from eval_assets.graders.rag.sentences import NEGATION, STOPS, WORD, plain_answer, sentences, words_of
from eval_assets.graders.rag.source_lists import without_sources_heading
from eval_assets.graders.rag.yes_or_no import OPEN_QUESTION

_ASKED_FOR = "price pricing cost fee amount number date duration length name location reason"
"""What an abstention may call the thing that was asked for, as `the price` for `How much is it?`"""
_CLAUSE_END = re.compile(r"[,|&:()]|\b(?:and|or|but|while|whereas)\b", re.IGNORECASE)


def asides_of(answer: str, passages: Sequence[RetrievedPassage], claims: Sequence[Claim]) -> list[Claim]:
    """Each yes or no, and each sentence with words that are in none of the claims, unless those are a fixed phrase.

    This reads the answer afresh, and does not ask why a word was left out. So whatever `claims_of` takes for a
    courtesy, a heading or a source is still checked. Only addresses and the names of retrieved passages are left out.
    """
    # An item of a list is claimed together with its lead-in.
    texts = [ADDRESS.sub("", each.text) for each in claims]
    claimed = {tuple(words_of(part)) for each in texts for part in (each, *each.split(": ", 1))}
    longest_first = sorted({tuple(words_of(each)) for each in texts}, key=lambda words: (-len(words), words))
    text = MARKER.sub(lambda marker: own_words(marker, passages), plain_answer(answer))
    asides: list[Claim] = []
    for sentence in sentences(ADDRESS.sub("", text)):
        if tuple(words_of(sentence)) not in claimed and not _only_names_sources(sentence, passages):
            asides += _asides_in(sentence, longest_first)
    return list(dict.fromkeys(asides))


def _asides_in(sentence: str, claimed: Sequence[Sequence[str]]) -> list[Claim]:
    """The sentence's yes or no, and the sentence itself if it has words that nothing else checks."""
    rest = without_openers(sentence).strip(STOPS)
    replies = [opener["yes_or_no"] for opener in openers(sentence) if opener["yes_or_no"]]
    replies += [rest] if is_yes_or_no(rest) else []
    asides = [Claim(f"{each}.", is_aside=True) for each in replies]
    unclaimed = sentence
    for words in chain(map(words_of, dict.fromkeys(replies)), claimed):
        unclaimed = _without(words, unclaimed)
    # Plain words state nothing around a claim or in a fixed phrase. In a sentence of their own they may.
    may_be_plain = unclaimed != sentence or is_fixed_phrase(rest) or not rest
    if telling_words(unclaimed) if may_be_plain else words_of(unclaimed):
        asides.append(Claim(sentence, is_aside=True, unclaimed=unclaimed))
    return asides


def _without(words: Sequence[str], sentence: str) -> str:
    """The sentence without the words, if it has them all in that order. The last such run is taken."""
    left = list(words)
    spans = []
    for word in reversed(list(WORD.finditer(sentence))) if left and left[0] in sentence.casefold() else ():
        if left and word[0].casefold() == left[-1]:
            left.pop()
            spans.append(word.span())
    for start, end in () if left else spans:
        sentence = sentence[:start] + sentence[end:]
    return sentence


def _only_names_sources(sentence: str, passages: Sequence[RetrievedPassage]) -> bool:
    listed = without_sources_heading(sentence)
    joined = joined_names(listed, passages)
    if joined.is_joined and all(names_agree(each, passages) for each in joined.groups):
        return True
    return any(
        all(cited_passage(name, passages) for each in names if (name := each.strip(STOPS + '"()<>-')))
        for text in (listed, re.sub(PAGE_BESIDE, "", listed))
        for names in ([text], text.split(","))
    )


def only_names_topics(aside: Claim, question: str, passages: Sequence[str]) -> bool:
    """Whether an aside brings in nothing: each thing that it names is one known word, or stands in a passage's clause.

    Only an abstention or an open question may repeat more of the question. An offer of "your free upgrade" would
    answer it.
    """
    clauses = [part for text in passages for each in sentences(text) for part in _CLAUSE_END.split(each)]
    known = [stems(each) for each in clauses if not NEGATION.search(each)]
    anywhere = stems(question).union(*known) - {"free"}
    telling = stems(" ".join(telling_words(without_directions(aside.unclaimed))))
    if admits_not_knowing(aside.text) or OPEN_QUESTION.match(aside.text):
        telling -= stems(f"{question} {_ASKED_FOR}")
    if any(each[0].isdecimal() for each in telling):
        return False
    topics = [stems(each) & telling for each in _CLAUSE_END.split(aside.unclaimed)]
    return all((len(topic) < 2 and topic <= anywhere) or any(topic <= each for each in known) for topic in topics)
