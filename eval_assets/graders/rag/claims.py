"""Splits an answer into the claims that it makes, each with the passages that it cites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

from eval_assets.graders.abstentions import ABSTENTION, after_abstention, without_where_it_looked
from eval_assets.graders.rag.citations import citations_in
from eval_assets.graders.rag.entailment import terms
from eval_assets.graders.rag.layouts import as_running_text
from eval_assets.graders.rag.link_words import is_running_text
from eval_assets.graders.rag.markers import MARKER
from eval_assets.graders.rag.passage_names import cited_passage
from eval_assets.graders.rag.passages import RetrievedPassage
from eval_assets.graders.rag.phrases import admits_not_knowing, claim_in, is_yes_or_no, telling_words, without_openers
from eval_assets.graders.rag.sentences import PLACEHOLDER, STOPS, plain_answer, sentences
from eval_assets.graders.rag.source_lists import with_sources_marked

_AFTER_A_CITED_CLAUSE = re.compile(
    r"(?<=\d\0)(?:, ?(?:(?:and|while|whereas|so) )?| (?:and|but|while|whereas|so) )(?=[^\0]+\0)|"
    r",? (?:and|but|while|whereas) (?=according to ?\0)",
    re.IGNORECASE,
)
_ONLY_CITATIONS_IN_BRACKETS = re.compile(r"\((?:see )?((?:\0\d+\0[,; ]*)+)\)", re.IGNORECASE)
_THE_ANSWER = re.compile(r" the answer(?: to (?:that|this|your question))?\Z", re.IGNORECASE)
_PLACE = re.compile(r" (?:in|within|from|among|on (?:the|our)) .*", re.IGNORECASE)
"""The end of `I could not find that in the Acme travel wiki`, which names nothing that was not found."""


@dataclass(frozen=True, slots=True)
class Claim:
    text: str
    citations: tuple[str, ...] = ()
    """As the answer writes them. A sentence without any shares those of the next that has some, or else the last."""
    group: int = field(default=0, compare=False)
    """The same number for the claims that share their citations in that way."""
    is_aside: bool = False
    """Whether it only may state something. An aside can count against an answer, but never for it."""
    doubted_citation: str | None = field(default=None, compare=False)
    """One of its citations that seems to have nothing to do with it, and so has to support it alone."""
    unclaimed: str = field(default="", compare=False)
    """For an aside, its text without the words that a claim already holds."""

    @property
    def is_yes_or_no(self) -> bool:
        return is_yes_or_no(self.text)


def claims_of(answer: str, passages: Sequence[RetrievedPassage], *, by_citation: bool = False) -> list[Claim]:
    """A claim for each sentence or item of a list, except for headings, courtesies and abstentions.

    With `by_citation`, each clause that has a citation of its own is a claim.
    """
    markers: list[list[str]] = []

    def set_aside(marker: re.Match[str]) -> str:
        if not (cited := citations_in(marker, passages)):
            return marker[1] if marker[2] else marker[0]
        if _is_quoted(marker, passages):
            return marker[1]
        markers.append(cited)
        words = marker[1] if is_running_text(marker, passages) else ""
        return f"{words}\0{len(markers) - 1}\0"

    claims: list[Claim] = []
    waiting: list[str] = []
    last_group = 0
    answer_abstains = admits_not_knowing(answer)
    marked = with_sources_marked(plain_answer(answer), passages, for_citations=by_citation)
    parts = sentences(as_running_text(_ONLY_CITATIONS_IN_BRACKETS.sub(r"\1", MARKER.sub(set_aside, marked))))
    for sentence in chain.from_iterable(map(_cited_clauses, parts)) if by_citation else parts:
        cited = tuple(each for number in PLACEHOLDER.findall(sentence) for each in markers[int(number)])
        if text := claim_in(PLACEHOLDER.sub("", sentence), answer_abstains=answer_abstains):
            waiting.append(text)
        if cited and waiting:
            last_group = len(claims)
            claims += [Claim(each, cited, last_group) for each in waiting]
            waiting = []
        elif cited:  # a line of sources under the text
            further = _not_cited_yet(cited, claims, passages)
            claims[last_group:] = [replace(each, citations=each.citations + further) for each in claims[last_group:]]
    claims += [Claim(each, claims[-1].citations if claims else (), last_group) for each in waiting]
    # A yes or no is an aside, unless it is all that the answer says.
    claims = [each for each in claims if not each.is_yes_or_no] or [
        each for each in claims if each.text.lower().startswith(("ye", "no"))
    ]
    if by_citation:  # a source is invented even where no claim rests on it
        unused = set(chain.from_iterable(markers)).difference(*(each.citations for each in claims))
        claims += [Claim(f"[{each}]", (each,), -1) for each in sorted(unused) if not cited_passage(each, passages)]
    return list(dict.fromkeys(claims))


def _is_quoted(marker: re.Match[str], passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the brackets are a passage's own, as in `Press [Start]`. Its footnote `[3]` is still a wrong citation."""
    is_in_words = marker[0] == f"[{marker[1]}]" and re.search(r"[^\W\d]", marker[1])
    return bool(
        is_in_words and any(marker[0] in each.text for each in passages) and not cited_passage(marker[1], passages)
    )


def abstains(answer: str) -> bool:
    """Whether the answer says that it does not know, and claims nothing."""
    return admits_not_knowing(answer) and not claims_of(answer, [])


def declines(answer: str, question: str, admissions: Sequence[str] = ()) -> bool:
    """Whether the answer abstains on the question itself, so that whatever else it states is not offered as the answer.

    It may abstain on one part of the question, if it names that part and its claims take up another. `admissions` are
    the claims that the judge took for abstentions.
    """
    before_any_claim: list[str] = []
    later: list[str] = []
    stated: list[str] = []
    for previous, sentence in pairwise(["", *sentences(MARKER.sub("", plain_answer(answer)))]):
        said = without_openers(sentence).strip(STOPS)
        # A bare "I don't know" takes back the statement before it. After a heading or a question, it answers that.
        if stated and previous.rstrip().endswith(".") and ABSTENTION.fullmatch(_THE_ANSWER.sub("", said)):
            return True
        if any(each.strip(STOPS) == said for each in admissions):
            (later if stated else before_any_claim).append(said)
            continue
        if (rest := after_abstention(said)) is not None:
            (later if stated else before_any_claim).append(said.removesuffix(rest))
        stated += [each.text for each in claims_of(sentence, []) if not each.is_yes_or_no]
    asked = _topics([question])
    taken_up = asked & terms("\n".join(stated))
    if before_any_claim:
        declined = [without_where_it_looked(each) for each in before_any_claim]
        names_a_part = asked & _topics(declined) or _topics([_PLACE.sub("", each) for each in declined])
        return not (names_a_part and taken_up - _topics(before_any_claim))
    return bool(asked & _topics(later)) and not taken_up


def _topics(texts: Sequence[str]) -> set[str]:
    return terms(" ".join(chain.from_iterable(map(telling_words, texts))))


def _not_cited_yet(
    citations: Sequence[str], claims: Sequence[Claim], passages: Sequence[RetrievedPassage]
) -> tuple[str, ...]:
    """The citations that do not merely repeat, perhaps by another name, a passage that one of the claims cites."""
    earlier = {cited_passage(each, passages) for each in {each for claim in claims for each in claim.citations}}
    return tuple(each for each in citations if cited_passage(each, passages) not in earlier - {None})


def _cited_clauses(sentence: str) -> list[str]:
    """The clauses of `Returns are free [1], and repairs cost $5 [2].` But `Bikes [1] and hats [2] are new.` is one."""
    ends_with_citation = sentence.rstrip(STOPS).endswith("\0")
    clauses, start = [], 0
    for joint in _AFTER_A_CITED_CLAUSE.finditer(sentence):
        clause = sentence[start : joint.start()]
        words = without_openers(PLACEHOLDER.sub("", clause) + ", ").split()
        if "\0" in clause and len(words) >= (2 if ends_with_citation else 4):
            clauses.append(clause)
            start = joint.end()
    return [*clauses, sentence[start:]]
