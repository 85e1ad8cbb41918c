"""Adds up what a Python target reports of its cost and what was captured."""

import math
from collections.abc import Sequence
from dataclasses import replace

from eval_assets.model import Usage

_ROUNDING = 0.05
"""Dollars within this share of the captured cost are taken for the same calls."""


def turn_usage(reports: Sequence[Usage], captured: Usage) -> Usage:
    """A report adds to the captured calls, unless its tokens or its dollars show that it repeats them."""
    with_tokens = [each for each in reports if each != Usage(usd=each.usd)]
    usage = _with_tokens(Usage.total(with_tokens), captured) if with_tokens else captured
    if not (dollars := [each.usd or 0.0 for each in reports if each == Usage(usd=each.usd)]):
        return usage
    if captured.usd is not None and math.isclose(sum(dollars), captured.usd, rel_tol=_ROUNDING):
        return replace(usage, usd=max(usage.usd or 0.0, sum(dollars)))
    known_usd = sum(each.usd or 0.0 for each in (*with_tokens, captured)) if usage.usd is None else usage.usd
    return replace(usage, usd=known_usd + sum(dollars))


def _with_tokens(reported: Usage, captured: Usage) -> Usage:
    # One equal count is enough, since a provider may count cached or reasoning tokens apart from the others.
    has_same_output = bool(captured.output_tokens) and reported.output_tokens == captured.output_tokens
    if captured.input_tokens is None or reported.input_tokens == captured.input_tokens or has_same_output:
        return replace(reported, usd=captured.usd if reported.usd is None else reported.usd)
    return Usage.total([reported, captured])
