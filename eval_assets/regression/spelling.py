"""Recognises a case whose input has only been spelt in another way, as an editor, a spreadsheet or pandas does."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from eval_assets.model import Case, Json
from eval_assets.model.outcomes import TidyDigests

_DECIMAL = re.compile(r"-?\d+\.\d*")
_PLAIN_MARKS = str.maketrans("‘’“”", "''\"\"", "\u00ad\u200b\u2060\ufeff")
"""Curly quotes become straight ones, and invisible characters go."""


def tidy_digests(cases: Iterable[Case]) -> dict[str, TidyDigests]:
    """By id, the digests of each case with its inputs tidied. A case that tidying does not change is left out."""
    found = {}
    for case in cases:
        first, turns = _tidy(case.input), tuple([replace(turn, input=_tidy(turn.input)) for turn in case.turns])
        if first != case.input or turns != case.turns:
            tidied = replace(case, input=first, turns=turns)
            found[case.id] = TidyDigests(tidied.content_digest(), tidied.input_digest())
    return found


def _tidy(value: Json) -> Json:
    """One spelling for spacing, line endings, Unicode forms, `10` and `10.0`, and `true` and `TRUE`."""
    if isinstance(value, dict):
        return {key: _tidy(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_tidy(each) for each in value]
    if value is None:
        return None
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    text = " ".join(text.split())
    if _DECIMAL.fullmatch(text):
        return text.rstrip("0").removesuffix(".")
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text
