"""Runs a DistilBERT token classifier with NumPy.

The usual runtimes would bring torch, which takes gigabytes to install and nine seconds to import. The model's maker
publishes its weights as safetensors, and inference is a few matrix products.
"""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy
from numpy.typing import NDArray
from safetensors.numpy import load_file

Matrix: TypeAlias = NDArray[numpy.float32]


class DistilBert:
    """The `DistilBertForTokenClassification` in a folder with config.json and model.safetensors."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        if (config.get("model_type"), config.get("activation")) != ("distilbert", "gelu"):
            raise ValueError("it is not a DistilBERT model")
        self.labels: list[str] = [config["id2label"][str(number)] for number in range(len(config["id2label"]))]
        self.max_tokens: int = config["max_position_embeddings"]
        self._layers: int = config["n_layers"]
        self._heads: int = config["n_heads"]
        self._weights = load_file(folder / "model.safetensors", backend="pread")  # a mapped file doubles the memory

    def probabilities(self, sequences: Sequence[Sequence[int]]) -> list[Matrix]:
        """For each sequence of token ids, the probability of each label at each token.

        The sequences are laid end to end rather than padded. Only attention needs to take them one at a time.
        """
        bounds = list(pairwise(numpy.cumsum([0, *map(len, sequences)])))
        positions = numpy.concatenate([numpy.arange(len(ids)) for ids in sequences])
        states = self._weights["distilbert.embeddings.word_embeddings.weight"][numpy.concatenate(sequences)]
        states += self._weights["distilbert.embeddings.position_embeddings.weight"][positions]
        states = self._normalised(states, "distilbert.embeddings.LayerNorm")
        for number in range(self._layers):
            layer = f"distilbert.transformer.layer.{number}"
            query, key, value = (self._linear(states, f"{layer}.attention.{part}_lin") for part in "qkv")
            attended = numpy.concatenate([self._attention(query[a:b], key[a:b], value[a:b]) for a, b in bounds])
            states += self._linear(attended, f"{layer}.attention.out_lin")
            states = self._normalised(states, f"{layer}.sa_layer_norm")
            states += self._linear(_gelu(self._linear(states, f"{layer}.ffn.lin1")), f"{layer}.ffn.lin2")
            states = self._normalised(states, f"{layer}.output_layer_norm")
        by_token = _softmax(self._linear(states, "classifier"))
        return [by_token[start:end] for start, end in bounds]

    def _linear(self, states: Matrix, name: str) -> Matrix:
        product: Matrix = states @ self._weights[f"{name}.weight"].T
        product += self._weights[f"{name}.bias"]
        return product

    def _normalised(self, states: Matrix, name: str) -> Matrix:
        scaled: Matrix = states - states.mean(axis=-1, keepdims=True)
        scaled /= numpy.sqrt((scaled * scaled).mean(axis=-1, keepdims=True) + 1e-12)
        scaled *= self._weights[f"{name}.weight"]
        scaled += self._weights[f"{name}.bias"]
        return scaled

    def _attention(self, query: Matrix, key: Matrix, value: Matrix) -> Matrix:
        tokens = len(query)
        query, key, value = (each.reshape(tokens, self._heads, -1).swapaxes(0, 1) for each in (query, key, value))
        shares = _softmax(query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5)
        return (shares @ value).swapaxes(0, 1).reshape(tokens, -1)


def _softmax(scores: Matrix) -> Matrix:
    raised: Matrix = numpy.exp(scores - scores.max(axis=-1, keepdims=True))
    raised /= raised.sum(axis=-1, keepdims=True)
    return raised


def _gelu(x: Matrix) -> Matrix:
    """The tanh form, which is within 0.001 of the exact function and which NumPy computes far faster."""
    result: Matrix = numpy.tanh(x * (0.7978846 + 0.0356774 * x * x))
    result += 1
    result *= x
    result *= 0.5
    return result
