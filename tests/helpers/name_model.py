"""A name model of a few kilobytes, so that the quick tests run the real code without a download.

It has no layers, and marks exactly the words in NAMES. Tests that need the real model use the `real_name_model`
fixture and are slow.
"""

import json
import os
import re
import tempfile
from pathlib import Path

import pytest

from eval_assets.privacy.name_model import FOLDER_VARIABLE

NAMES = "Maria Garcia Anna Berg Priya Raman Tobias Lindqvist Adaeze Okonkwo Will".split()  # noqa: SIM905
_ALSO_COMMON = "will pay order please refund phone card number address hello late lamp desk bill wrong".split()  # noqa: SIM905
_COMMON_WORDS_FROM = Path(__file__).parents[2] / "LICENSE"


def write_small_model(folder, names=NAMES):
    import numpy
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, pre_tokenizers

    common = sorted({*re.findall("[a-z]+", _COMMON_WORDS_FROM.read_text().lower()), *_ALSO_COMMON})
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *common, *names])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    weights = {
        "distilbert.embeddings.word_embeddings.weight": [[0, 1] if word in names else [1, 0] for word in vocabulary],
        "distilbert.embeddings.position_embeddings.weight": [[0, 0]] * 64,
        "distilbert.embeddings.LayerNorm.weight": [1, 1],
        "distilbert.embeddings.LayerNorm.bias": [0, 0],
        "classifier.weight": [[5, 0], [0, 5]],
        "classifier.bias": [0, 0],
    }
    save_file({name: numpy.array(each, "float32") for name, each in weights.items()}, folder / "model.safetensors")
    config = {"model_type": "distilbert", "activation": "gelu", "n_layers": 0, "n_heads": 1}
    config |= {"max_position_embeddings": 64, "id2label": {"0": "O", "1": "B-PER"}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session", autouse=True)
def small_name_model():
    with tempfile.TemporaryDirectory() as folder:
        os.environ[FOLDER_VARIABLE] = str(write_small_model(Path(folder)))
        yield


@pytest.fixture
def real_name_model(monkeypatch):
    monkeypatch.delenv(FOLDER_VARIABLE)
