"""Runs pretrained models on this machine. Each function that takes a batch belongs on the batcher's thread."""

import contextlib
import functools
import hashlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eval_assets.errors import BadInput, describe
from eval_assets.model import Json
from eval_assets.support.hub import quiet_hub
from eval_assets.support.usercode import prefer_installed

_BATCH = 32


def quiet() -> None:
    """Call this before importing any of Hugging Face's libraries."""
    quiet_hub()
    for name in ("datasets", "evaluate"):  # a team's own `datasets` package or evaluate.py would stand in for them
        prefer_installed(name)


def locate(model: str, root: Path) -> str:
    """The folder beside the config that has this name, or else the name on the hub."""
    return str(root / model) if (root / model).is_dir() else model


def fingerprint(model: str, root: Path) -> Json:
    """A hash of each file in a model's folder. It is empty for a model on the hub, which its name identifies."""
    folder = root / model
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): _hash(path, path.stat().st_mtime_ns) for path in files}


def check_model(model: str) -> None:
    """Raise BadInput if the `models` extra or the model is not available. It does not load the model, which is slow."""
    if importlib.util.find_spec("sentence_transformers") is None:
        raise BadInput(
            "it runs a local model, and the `models` extra is not installed. Run `EVALS_EXTRAS=models ./eval.sh`, "
            "or `pip install 'sentence-transformers>=5'`."
        )
    if not Path(model).is_dir():
        quiet()
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        with _loading(model):
            if not isinstance(try_to_load_from_cache(model, "config.json"), str):
                hf_hub_download(model, "config.json")


def cosines(pairs: list[tuple[str, str]], model: str) -> list[float]:
    """The cosine of each pair's embeddings. A long text's embedding is the mean of its pieces', weighted by length."""
    import numpy

    encoder = _encoder(model)
    pieces = {text: _pieces(text, encoder.tokenizer, encoder.max_seq_length) for pair in pairs for text in pair}
    every_piece = [piece for each in pieces.values() for piece in each]
    rows = iter(encoder.encode(every_piece, batch_size=_BATCH, normalize_embeddings=True, show_progress_bar=False))
    sums = {text: sum(next(rows) * max(len(piece), 1) for piece in each) for text, each in pieces.items()}
    vectors = {text: total / numpy.linalg.norm(total) for text, total in sums.items()}
    return [round(float(vectors[one] @ vectors[other]), 5) for one, other in pairs]


def entailments(pairs: list[tuple[str, str]], model: str) -> list[float | None]:
    """The probability that the first text implies the second; None for a pair that the model cannot read whole."""
    encoder, window, column = _cross_encoder(model)
    lengths = {pair: len(encoder.tokenizer(*pair, verbose=False)["input_ids"]) for pair in dict.fromkeys(pairs)}
    fitting = [pair for pair, length in lengths.items() if length <= window]
    rows = encoder.predict(fitting, batch_size=_BATCH, apply_softmax=True, show_progress_bar=False) if fitting else []
    found = {pair: float(row[column]) for pair, row in zip(fitting, rows, strict=True)}
    return [found.get(pair) for pair in pairs]


def highest_probabilities(texts: list[str], model: str, label: str) -> list[float]:
    """The probability of `label` in each text; in a long one, the highest over overlapping pieces."""
    classifier, window = _classifier(model)
    config = classifier.model.config
    name = config.id2label[_label_index(config, model, label)]
    pieces = [_pieces(text, classifier.tokenizer, window, overlap=window // 4) for text in texts]
    # A batch is padded to its longest text, so texts of a similar length go together.
    by_length = sorted(dict.fromkeys(piece for each in pieces for piece in each), key=len)
    results = classifier(by_length, top_k=None, batch_size=_BATCH, truncation=True, max_length=window)
    found = {
        piece: next(entry["score"] for entry in result if entry["label"] == name)
        for piece, result in zip(by_length, results, strict=True)
    }
    return [max(found[piece] for piece in each) for each in pieces]


def _label_index(config: Any, model: str, label: str) -> int:
    labels: dict[str, int] = {name.lower(): index for index, name in config.id2label.items()}
    if label.lower() not in labels:
        raise BadInput(f"the model {model} has no label '{label}', only {', '.join(labels)}. Name one that has.")
    return labels[label.lower()]


def _pieces(text: str, tokenizer: Any, window: int, overlap: int = 0) -> list[str]:
    """`text` in parts that fit the window, with room for special tokens and for a word that the cut splits."""
    spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    size = window - 8
    if len(spans) <= size:
        return [text]
    starts = range(0, len(spans) - overlap, size - overlap)
    return [text[spans[start][0] : spans[min(start + size, len(spans)) - 1][1]] for start in starts]


@functools.cache
def _encoder(model: str) -> Any:
    _quiet_transformers()
    from sentence_transformers import SentenceTransformer

    with _loading(model):
        encoder = SentenceTransformer(model)
        _check_vocabulary(encoder.tokenizer)
    return encoder


@functools.cache
def _cross_encoder(model: str) -> tuple[Any, int, int]:
    """A natural language inference model, the most tokens that it reads, and which of its scores is entailment."""
    # CrossEncoder puts random weights in the place of missing ones without saying so, hence this first load.
    network, _, window = _trained_network(model)
    column = _label_index(network.config, model, "entailment")
    from sentence_transformers import CrossEncoder

    with _loading(model):
        return CrossEncoder(model, max_length=window), window, column


@functools.cache
def _classifier(model: str) -> tuple[Any, int]:
    """A classifier of single texts, which CrossEncoder does not take, and the most tokens that it reads."""
    network, tokenizer, window = _trained_network(model)
    from transformers import pipeline

    return pipeline("text-classification", model=network, tokenizer=tokenizer, device="cpu"), window


def _trained_network(model: str) -> tuple[Any, Any, int]:
    """A classifying network, its tokenizer and its window. Raises BadInput if it lacks any of its weights."""
    _quiet_transformers()
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    with _loading(model):
        tokenizer = AutoTokenizer.from_pretrained(model)
        _check_vocabulary(tokenizer)
        network, report = AutoModelForSequenceClassification.from_pretrained(model, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError("it lacks weights, which would be made up at random")
    return network, tokenizer, min(tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 512))


def _check_vocabulary(tokenizer: Any) -> None:
    """Without its files a tokenizer still loads, and reads every word as the same unknown one, so that all passes."""
    if len(tokenizer) < 2 * len(tokenizer.all_special_tokens) + 10:
        raise ValueError("its tokenizer's files are missing")


def _quiet_transformers() -> None:
    """The library reads the environment only once, and a target may have imported it before `quiet` was called."""
    quiet()
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()


@contextlib.contextmanager
def _loading(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise BadInput(
            f"cannot load the model {model}: {describe(error).splitlines()[0].rstrip('.')}. Name a model on Hugging "
            "Face, which needs the network once, or a folder."
        ) from error


@functools.cache
def _hash(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
