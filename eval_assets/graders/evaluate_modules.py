"""Word overlap as `evaluate` modules that need no download, and the modules that users name. Slow to import."""

import functools
from collections.abc import Callable
from numbers import Real
from typing import Any

import datasets
import evaluate
import regex
from rapidfuzz.distance import Indel
from sacrebleu.metrics.bleu import BLEU

from eval_assets.errors import BadInput, Ungraded, describe, suggest
from eval_assets.model import Json
from eval_assets.support.equality import fold

# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\p{M}*")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|\p{So}")


class Overlap(evaluate.Metric):  # type: ignore[misc]
    """Gives a score for each prediction, where the hub's modules give one for all."""

    def _info(self) -> Any:
        text = datasets.Value("string")
        features = datasets.Features({"predictions": text, "references": datasets.Sequence(text)})
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, predictions: list[str], references: list[list[str]], score: Callable[..., float]) -> Any:
        return {"scores": list(map(score, predictions, references))}


def overlaps(items: list[tuple[str, list[str]]], metric: str) -> list[float]:
    predictions, references = zip(*items, strict=True)
    score = {"bleu": _bleu, "rouge_l": _rouge_l}[metric]
    found = Overlap(keep_in_memory=True).compute(predictions=predictions, references=references, score=score)
    return list(found["scores"])


@functools.cache
def module(path: str, config: str | None, content: str) -> Any:
    """`content` tells the versions of a local module apart."""
    try:
        return evaluate.load(path, config, keep_in_memory=True)
    except Exception as error:
        raise BadInput(
            f"cannot load the evaluate module {path}: {describe(error).rstrip('.')}. Name a module on Hugging Face, "
            "which needs the network, or a local one."
        ) from error


def figure(loaded: Any, answer: Json, references: list[Json], key: str | None, options: dict[str, Json]) -> float:
    """One figure of a module's result for one answer; the highest, where it takes one reference at a time."""
    formats = loaded.features if isinstance(loaded.features, list) else [loaded.features]
    takes_several = any(not isinstance(each["references"], datasets.Value) for each in formats)
    figures = []
    for reference in [references] if takes_several else references:
        result = loaded.compute(predictions=[answer], references=[reference], **options)
        found = result if isinstance(result, dict) else {loaded.name: result}
        name = key or (next(iter(found)) if len(found) == 1 else loaded.name)
        if name not in found:
            raise BadInput(f"set `key` to the figure of {loaded.name} to use. {suggest(key or '', found)}")
        value = found[name][0] if isinstance(found[name], list) and len(found[name]) == 1 else found[name]
        if not isinstance(value, Real):
            raise Ungraded(f"the figure '{name}' is not a number")
        figures.append(float(value))
    return max(figures)


def _spaced(text: str) -> str:
    return _UNSPACED.sub(r" \g<0> ", text)


_SENTENCE_BLEU = BLEU(effective_order=True)


def _bleu(answer: str, references: list[str]) -> float:
    return round(_SENTENCE_BLEU.sentence_score(_spaced(answer), list(map(_spaced, references))).score / 100, 12)


def _rouge_l(answer: str, references: list[str]) -> float:
    # The F1 of the longest common subsequence is the Indel similarity, which needs no table of both texts' lengths.
    words, *others = (_WORD.findall(_spaced(fold(text))) or text.split() for text in (answer, *references))
    return round(max(Indel.normalized_similarity(words, other) for other in others), 12)
