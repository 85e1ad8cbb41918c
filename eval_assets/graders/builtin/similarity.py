"""Graders that hold free text against a reference text."""

import asyncio
import math
import re
import string
from collections import Counter
from types import ModuleType
from typing import Any, Literal, Self

from pydantic import JsonValue, PositiveFloat, model_validator

from eval_assets.errors import Ungraded
from eval_assets.graders import pretrained
from eval_assets.graders.base import Grader, Text
from eval_assets.graders.builtin.text import AcceptedTexts
from eval_assets.graders.evidence import Decision, Evidence
from eval_assets.graders.grading import Grading
from eval_assets.llm import ModelSpec
from eval_assets.model import Json, digest
from eval_assets.support import source_files
from eval_assets.support.equality import fold, listed, prose, visible

NLI_MODEL = "cross-encoder/nli-deberta-v3-small"

_MEANINGFUL = r"(?<=\d)(?:[-./:+*^]\d|,(?!\d{3}\b)\d)|(?<!\S)[-.]\d|[<>]=? ?\d|(?<=[\w+])[+#](?!\w)"
"""Punctuation that changes what a word says, as in 1.5, 1-2, 3/4, -5, <5, C# and C++."""
_PUNCTUATION = re.compile(rf"(?!{_MEANINGFUL})[{re.escape(string.punctuation)}]")
_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\s\u3000-\u9fff]+")
_ERROR_RATES = ("wer", "cer", "ter", "character", "charcut_mt")
"""The `evaluate` modules whose figure rises as the answer gets worse."""


class ReferenceGrader(AcceptedTexts):
    """A grader that scores the answer against the best of the label's texts."""

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        label = self.label_of(seen)
        text, references = visible(seen.text), [visible(prose(each)) for each in listed(label)]
        score = await self.measure(text, references, grading) if text.strip() else 0.0
        return Decision(score, f"{self.type} {score:.3f}, to pass {self.pass_mark:g}", label, seen.answer)

    async def measure(self, text: str, references: list[str], grading: Grading) -> float:
        raise NotImplementedError


class SimilarityGrader(ReferenceGrader):
    """A grader of how alike two texts look. They may still say opposite things, so it gates only on request."""

    default_threshold = 0.5

    @property
    def gates(self) -> bool:
        return self.threshold is not None if self.gating is None else self.gating


class WithModel(Grader):
    """A grader that runs a pretrained model on this machine."""

    model: Text

    def sources(self, judge: ModelSpec | None) -> Json:
        return pretrained.fingerprint(self.model, self.root)

    def outside_reference(self) -> str | None:
        return "a model" if "model" in self.model_fields_set else None

    def check(self, judge: ModelSpec | None) -> None:
        pretrained.check_model(self.located)

    @property
    def located(self) -> str:
        """The model's folder or its name on the hub. The default model always comes from the hub."""
        return pretrained.locate(self.model, self.root) if "model" in self.model_fields_set else self.model


class WordOverlap(SimilarityGrader):
    async def measure(self, text: str, references: list[str], grading: Grading) -> float:
        return await grading.in_batch(_overlaps, (text, references), self.type)


class BleuGrader(WordOverlap):
    """Sentence BLEU as sacreBLEU computes it, from 0 to 1."""

    type: Literal["bleu"]

    default_threshold = 0.3


class RougeLGrader(WordOverlap):
    """The F1 of the longest run of words, with gaps, that the answer shares with the label."""

    type: Literal["rouge_l"]


class TokenF1Grader(SimilarityGrader):
    """The F1 of the words that the answer shares with the label, without articles and punctuation, as in SQuAD."""

    type: Literal["token_f1"]

    async def measure(self, text: str, references: list[str], grading: Grading) -> float:
        given = _tokens(text)
        return max(
            2 * (given & wanted).total() / (given.total() + wanted.total()) for wanted in map(_tokens, references)
        )


class EvaluateGrader(SimilarityGrader):
    """A figure from any Hugging Face `evaluate` module. The module is code, and runs on this machine."""

    type: Literal["evaluate"]
    module: Text
    """Its name on the hub, or the path of a local one."""
    config: Text | None = None
    """The module's configuration, where it has several."""
    key: Text | None = None
    """The figure of its result to use; needed where there are several."""
    scale: PositiveFloat = 1.0
    """The figure's highest value, such as 100."""
    options: dict[str, JsonValue] = {}
    """Further arguments for its `compute`."""

    @model_validator(mode="after")
    def _higher_is_better(self) -> Self:
        if self.module.removeprefix("evaluate-metric/") in _ERROR_RATES and self.gates and not self.negate:
            raise ValueError(f"{self.module} is an error rate, so the worst answers would pass. Add `negate: true`.")
        return self

    def sources(self, judge: ModelSpec | None) -> Json:
        path = self.root / self.module
        files = [path] if path.is_file() else sorted(path.glob("*.py"))
        return [source_files.file_digest(file) for file in files]

    def outside_reference(self) -> str:
        return "an evaluate module"

    def check(self, judge: ModelSpec | None) -> None:
        self.load()

    def load(self) -> Any:
        path = self.root / self.module
        return _evaluate_modules().module(
            str(path) if path.exists() else self.module, self.config, digest(self.sources(None))
        )

    async def measure(self, text: str, references: list[str], grading: Grading) -> float:
        score = await grading.in_batch(_figures, (self, text, references)) / self.scale
        if not (math.isfinite(score) and 0 <= round(score, 6) <= 1):
            raise Ungraded(f"{self.module} gave {score * self.scale:g}, outside 0 to {self.scale:g}; set `scale`")
        return min(max(score, 0.0), 1.0)


class LevenshteinGrader(SimilarityGrader):
    """One minus the share of characters to edit, without regard to letter case and spacing."""

    type: Literal["levenshtein"]

    default_threshold = 0.8

    async def measure(self, text: str, references: list[str], grading: Grading) -> float:
        from rapidfuzz.distance.Levenshtein import normalized_similarity

        return round(max(normalized_similarity(fold(text), fold(each)) for each in references), 12)


class CosineGrader(SimilarityGrader, WithModel):
    """The cosine between the embeddings of the answer and the label; 0 where it is negative."""

    type: Literal["cosine"]
    model: Text = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence-transformers model, by its name on Hugging Face or its folder."""

    default_threshold = 0.8

    async def measure(self, text: str, references: list[str], grading: Grading) -> float:
        asks = (grading.in_batch(pretrained.cosines, (text, each), self.located) for each in references)
        return min(max(0.0, *await asyncio.gather(*asks)), 1.0)


class EntailsGrader(ReferenceGrader, WithModel):
    """A local model finds that the answer implies the label. It tells "approved" from "not approved"."""

    type: Literal["entails"]
    model: Text = NLI_MODEL
    """A natural language inference model, by its name on Hugging Face or its folder."""
    direction: Literal["states", "supported", "both"] = "states"
    """The answer states what the label says; the label supports all that the answer says; or both."""

    default_threshold = 0.5

    async def measure(self, text: str, references: list[str], grading: Grading) -> float:
        return max(await asyncio.gather(*(self._entailment(text, each, grading) for each in references)))

    async def _entailment(self, text: str, reference: str, grading: Grading) -> float:
        states, supported = (text, reference), (reference, text)
        pairs = {"states": [states], "supported": [supported], "both": [states, supported]}[self.direction]
        found = await asyncio.gather(*(grading.in_batch(pretrained.entailments, p, self.located) for p in pairs))
        if None in found:
            raise Ungraded("the answer and the label are too long for the model to read together; use a judge")
        return min(each for each in found if each is not None)


def _tokens(text: str) -> Counter[str]:
    """A text of nothing but articles or punctuation, such as the option `A`, keeps them."""
    words = _TOKEN.findall(_PUNCTUATION.sub("", fold(text)))
    return Counter([word for word in words if word not in ("a", "an", "the")] or words or [fold(text)])


def _evaluate_modules() -> ModuleType:
    """Imported on first use, because that is slow and the Hugging Face libraries must be silenced first."""
    pretrained.quiet()
    from eval_assets.graders import evaluate_modules

    return evaluate_modules


def _overlaps(items: list[tuple[str, list[str]]], metric: str) -> list[float]:
    return list(_evaluate_modules().overlaps(items, metric))


def _figures(items: list[tuple[EvaluateGrader, str, list[str]]]) -> list[float]:
    figure = _evaluate_modules().figure
    return [figure(grader.load(), text, references, grader.key, grader.options) for grader, text, references in items]
