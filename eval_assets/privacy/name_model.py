"""Loads the pretrained model that marks people's names in a sentence. It runs on this machine."""

import os
import sys
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from eval_assets.errors import BadInput, describe
from eval_assets.support.hub import quiet_hub

MODEL = "dslim/distilbert-NER"
REVISION = "dfa2838a127384aabb82ed7719e16dab84c42a2a"
FOLDER_VARIABLE = "EVALS_NAME_MODEL"
_FILES = ("config.json", "tokenizer.json", "model.safetensors")

_NEGLIGIBLE = 0.1
_TOKENS_AT_ONCE = 512
_OVERLAP = 16
_REMEMBERED = 100_000
_PROBE = "Yesterday Maria Garcia wrote to us."


class MarkedWord(NamedTuple):
    start: int
    end: int
    probability: float
    """That it is part of a person's name."""


class NameModel:
    """It remembers its answers, since mails and a target's replies repeat their sentences."""

    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        from eval_assets.privacy.distilbert import DistilBert

        self._network = DistilBert(folder)
        self._person = [number for number, label in enumerate(self._network.labels) if label.endswith("PER")]
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._network.max_tokens, stride=_OVERLAP)
        self._vocabulary = frozenset(self._tokenizer.get_vocab())
        self._answers: dict[str, list[MarkedWord]] = {}
        self._turn = threading.Lock()

    def is_common_word(self, word: str) -> bool:
        """Whether the word is often written in lower case. The model's vocabulary keeps case, so it shows that."""
        return word.lower() in self._vocabulary

    def name_words(self, sentences: Iterable[str]) -> dict[str, list[MarkedWord]]:
        """For each sentence, the words that may be part of a name, in order."""
        wanted = dict.fromkeys(sentences)
        with self._turn:
            if len(self._answers) > _REMEMBERED:
                self._answers.clear()
            self._answers |= self._read([each for each in wanted if each not in self._answers])
            return {each: self._answers[each] for each in wanted}

    def _read(self, sentences: list[str]) -> dict[str, list[MarkedWord]]:
        found: dict[str, list[MarkedWord]] = {sentence: [] for sentence in sentences}
        encoded = ((sentence, self._tokenizer.encode(sentence)) for sentence in sentences)
        waiting = [(sentence, window) for sentence, first in encoded for window in (first, *first.overflowing)]
        while waiting:
            batch, tokens = [], 0
            while waiting and tokens < _TOKENS_AT_ONCE:
                batch.append(waiting.pop())
                tokens += len(batch[-1][1])
            by_window = self._network.probabilities([window.ids for _, window in batch])
            for (sentence, window), by_token in zip(batch, by_window, strict=True):
                likeliest: dict[int, float] = {}  # by word, since a word may be several tokens
                for word, probability in zip(window.word_ids, by_token[:, self._person].sum(axis=1), strict=True):
                    if word is not None and probability > likeliest.get(word, _NEGLIGIBLE):
                        likeliest[word] = float(probability)
                for word, probability in likeliest.items():
                    if place := window.word_to_chars(word):
                        found[sentence].append(MarkedWord(*place, probability))
        return {sentence: sorted(words) for sentence, words in found.items()}


def name_model() -> NameModel:
    """The model, loaded once. Raises BadInput if it cannot be had, so that no text is kept unchecked."""
    return _load(os.environ.get(FOLDER_VARIABLE))


@cache
def _load(folder: str | None) -> NameModel:
    try:
        model = NameModel(Path(folder) if folder else _downloaded())
        if not model.name_words([_PROBE])[_PROBE]:
            raise ValueError("it finds no name in a sentence that has one")
    except Exception as error:
        raise BadInput(
            "production's text cannot be checked for names, so none of it was kept or sent. The model "
            f"{f'in {FOLDER_VARIABLE}={folder}' if folder else MODEL} did not load: "
            f"{describe(error).splitlines()[0].rstrip('.')}. Let this machine reach huggingface.co once. Or run "
            f"`hf download {MODEL} {' '.join(_FILES)} --revision {REVISION} --local-dir DIR` on another, copy DIR "
            f"here, and set {FOLDER_VARIABLE} to it."
        ) from error
    return model


def _downloaded() -> Path:
    """The model's folder in Hugging Face's cache. Once it is there, no request is made."""
    quiet_hub()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(MODEL, name, revision=REVISION) for name in _FILES]
    if not all(isinstance(path, str) for path in paths):
        print(f"Downloading {MODEL} (260 MB, once), which finds names in production's text.", file=sys.stderr)
        paths = [hf_hub_download(MODEL, name, revision=REVISION) for name in _FILES]
    return Path(str(paths[0])).parent
