"""The names of `eval_assets.equality` that graders use."""

from eval_assets.equality import accepted, difference, fold, listed, normalised, parse_json, prose, same, structured
from eval_assets.numerals import number

__all__ = [
    "accepted",
    "difference",
    "fold",
    "listed",
    "normalised",
    "number",
    "parse_json",
    "prose",
    "same",
    "structured",
]
