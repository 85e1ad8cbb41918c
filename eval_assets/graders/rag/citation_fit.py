"""Judges by shared words whether a claim cites the passages that it comes from."""

from collections.abc import Mapping, Sequence
from itertools import chain

from eval_assets.graders.rag.claims import Claim
from eval_assets.graders.rag.entailment import names_in, stems, terms
from eval_assets.graders.rag.passage_names import cited_passage
from eval_assets.graders.rag.passages import RetrievedPassage
from eval_assets.graders.rag.phrases import is_yes_or_no
from eval_assets.graders.rag.sentences import sentences

_MOSTLY = 0.6
"""A passage that holds this share of a claim's words is taken to be where the claim comes from."""


def misfit(claim: Claim, claims: Sequence[Claim], passages: Sequence[RetrievedPassage]) -> str | None:
    """Why the retrieved passages that the claim cites seem to be the wrong ones, or None if they fit."""
    cited, texts = _cited_by(claim, passages), _texts_in_group(claim, claims)
    for citation, passage in cited.items():
        if all(_comes_from_elsewhere(text, passage, passages) for text in texts):
            return f"[{citation}] has few of its words, or another passage has far more"
    cited_text = "\n".join(each.text for each in cited.values())
    if _another_has_far_more(claim.text, cited_text, passages):
        return "a passage that it does not cite has far more of its words"
    if _stated_only_elsewhere(claim.text, cited_text, passages):
        return "a passage that it does not cite states it, with words that the cited ones lack"
    if needless := _needless(cited, texts):
        return f"[{needless}] adds nothing to its other citations, which fit it better"
    return None


def needless_citation(claim: Claim, claims: Sequence[Claim], passages: Sequence[RetrievedPassage]) -> str | None:
    """A citation whose passage adds no word to the other cited ones, and fits worse, in each claim that shares it.

    A model that is shown all the cited passages at once would pass an answer that cites everything it retrieved.
    """
    return _needless(_cited_by(claim, passages), _texts_in_group(claim, claims))


def _cited_by(claim: Claim, passages: Sequence[RetrievedPassage]) -> dict[str, RetrievedPassage]:
    return {each: passage for each in claim.citations if (passage := cited_passage(each, passages))}


def _texts_in_group(claim: Claim, claims: Sequence[Claim]) -> list[str]:
    """The texts of the claims that share this one's citations."""
    return [each.text for each in claims if each.group == claim.group and not each.is_aside]


def _needless(cited: Mapping[str, RetrievedPassage], texts: Sequence[str]) -> str | None:
    for citation, passage in cited.items():
        if not (others := [each for each in cited.values() if each != passage]):
            continue
        only_here = terms(passage.text) - terms("\n".join(each.text for each in others))
        fits_worse = (
            _another_has_far_more(text, passage.text, others) or _stated_only_elsewhere(text, passage.text, others)
            for text in texts
        )
        if all(fits_worse) and not any(only_here & terms(text) for text in texts):
            return citation
    return None


def _comes_from_elsewhere(claim: str, cited: RetrievedPassage, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether the cited passage shares no word with the claim, or under half as many as one that has most of them."""
    wanted = terms(claim)
    # A claim such as `UK` has only words that are too short to be terms.
    shares_a_word = wanted & terms(cited.text) if wanted else stems(claim) <= stems(cited.text)
    return not (shares_a_word or is_yes_or_no(claim)) or _another_has_far_more(claim, cited.text, passages)


def _another_has_far_more(claim: str, cited: str, passages: Sequence[RetrievedPassage]) -> bool:
    wanted = terms(claim)
    most = max(len(wanted & terms(each.text)) for each in passages)
    return most >= _MOSTLY * len(wanted) and 2 * len(wanted & terms(cited)) < most


def _stated_only_elsewhere(claim: str, cited: str, passages: Sequence[RetrievedPassage]) -> bool:
    """Whether one sentence of another passage has all that the cited text has of the claim, and what sets it apart.

    Passages of one pattern, such as those on two products, share most of their words. A claim is set apart by a number,
    a name or any two words. One ordinary word is not enough, since the claim may only have reworded its passage.
    """
    wanted = terms(claim)
    in_cited = wanted & terms(cited)
    if in_cited == wanted:
        return False
    texts = [each.text for each in passages]
    telling = names_in(claim, texts) | {each for each in wanted if each[0].isdecimal()}
    for sentence in chain.from_iterable(map(sentences, texts)):
        shared = wanted & terms(sentence)
        only_here = shared - in_cited
        if shared > in_cited and len(shared) >= _MOSTLY * len(wanted) and (len(only_here) > 1 or only_here & telling):
            return True
    return False
