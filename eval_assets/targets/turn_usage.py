"""Adds up what a Python target reports of its cost and what was captured."""

import math
from collections.abc import Sequence
from dataclasses import replace

from eval_assets.model import Usage
from eval_assets.targets.capture import Captured

_ROUNDING = 0.05
"""Dollars within this share of the captured cost are taken for the same calls."""


def turn_usage(reports: Sequence[Usage], captured: Captured) -> Usage:
    """A report adds to the captured calls, unless its tokens or its dollars show that it repeats them."""
    total = captured.usage
    with_tokens = [each for each in reports if each != Usage(usd=each.usd)]
    usage = _with_tokens(with_tokens, captured) if with_tokens else total
    if not (dollars := [each.usd or 0.0 for each in reports if each == Usage(usd=each.usd)]):
        return usage
    if total.usd is not None and math.isclose(sum(dollars), total.usd, rel_tol=_ROUNDING):
        return replace(usage, usd=max(usage.usd or 0.0, sum(dollars)))
    known_usd = usage.usd
    if known_usd is None:
        known_usd = sum(each.usd or 0.0 for each in with_tokens) + (captured.known_usd or 0.0)
    return replace(usage, usd=known_usd + sum(dollars))


def _with_tokens(reports: Sequence[Usage], captured: Captured) -> Usage:
    reported, total = Usage.total(reports), captured.usage
    if total.input_tokens is None or _repeats(reported, total):
        return replace(reported, usd=total.usd if reported.usd is None else reported.usd)
    others = list(reports)
    for call in captured.calls:
        if repeated := next((each for each in others if _repeats(each, call)), None):
            others.remove(repeated)
    return Usage.total([*others, total])


def _repeats(reported: Usage, captured: Usage) -> bool:
    """One equal count is enough, since a provider may count cached or reasoning tokens apart from the others."""
    has_same_output = bool(captured.output_tokens) and reported.output_tokens == captured.output_tokens
    return has_same_output or reported.input_tokens == captured.input_tokens
