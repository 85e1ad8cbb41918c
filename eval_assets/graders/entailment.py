"""Asks a local natural language inference (NLI) model whether passages support a claim."""

import asyncio
import re
from collections.abc import Sequence

from eval_assets.graders import pretrained
from eval_assets.graders.claims import sentences
from eval_assets.graders.grading import Grading
from eval_assets.support.equality import fold
from eval_assets.support.numerals import respell_numbers

_BEST_SENTENCES = 2
_SUPPORTED = 0.5
_WORD = re.compile(r"[\u2e80-\ud7ff]|\d+(?:\.\d+)?|[^\W\d_]{3,}")
_COMMON = frozenset("the and for are was with that this from you your our can has have will its any not".split())  # noqa: SIM905
_IN_WORDS = re.compile(r"\b(?:one|two|three|four|five|six|seven|eight|nine|ten|twelve|\w+teen|\w{3,}ty|hundred)\b")


def terms(text: str) -> set[str]:
    """The numbers of a text and the beginnings of its words, so that `refunds` meets `refunded`."""
    words = _WORD.findall(respell_numbers(fold(text)))
    return {word if word[0].isdecimal() else word.removesuffix("s")[:5] for word in words if word not in _COMMON}


async def is_supported(claim: str, passages: Sequence[str], model: str, grading: Grading) -> bool | None:
    """None if the model could not read all that bears on the claim.

    Such models are trained on single sentences, and miss support in a long text. So the model reads the sentences that
    share most words with the claim: each alone, each after the one before it, and together.
    """
    wanted = terms(claim)
    spans = [
        (sentence, split[index - 1] if index else "")
        for split in map(sentences, passages)
        for index, sentence in enumerate(split)
    ]
    if fold(claim).rstrip(".") in {fold(sentence).rstrip(".,;") for sentence, _ in spans}:
        return True
    best = sorted(spans, key=lambda span: -len(wanted & terms(span[0])))[:_BEST_SENTENCES]
    alone = [sentence for sentence, _ in best]
    in_context = [f"{before} {sentence}" for sentence, before in best if before]
    undecided = False
    for premises in (alone[:1], [*alone[1:], *in_context, *([" ".join(alone)] if len(alone) > 1 else [])]):
        fitting = [each for each in premises if _could_support(each, wanted)]
        asks = (grading.in_batch(pretrained.entailments, (each, claim), model) for each in dict.fromkeys(fitting))
        found = await asyncio.gather(*asks)
        if any(each is not None and each >= _SUPPORTED for each in found):
            return True
        undecided = undecided or None in found
    return None if undecided else False


def _could_support(premise: str, wanted: set[str]) -> bool:
    """Rules out the model's known slips: it takes $25 for $20, and finds that `battery` implies `allow`."""
    present = terms(premise)
    has_the_figures = all(each in present for each in wanted if each[0].isdecimal())
    return bool(wanted & present) and (has_the_figures or _IN_WORDS.search(premise.lower()) is not None)
