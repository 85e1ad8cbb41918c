"""Finds a fault that shows only the first time a question is asked, as when the target keeps a cache of its own.

Repeats cannot confirm such a fault, since they are served from that cache, and so its cases look flaky. What gives it
away is that the target was never flaky before. Whatever a target's rate of random failures, the chance is under 1% that
it has none in five trials of every case, and then two in the first trials.
"""

from collections.abc import Mapping

from eval_assets.model.outcomes import FAILED
from eval_assets.regression.pairing import BASELINE_TRIALS, PASS_RATE, PairedCase, Pairing, Series, measured

_FEWEST_CASES = 2


def wrong_only_at_first(pairing: Pairing, pairs: Mapping[Series, list[PairedCase]]) -> dict[Series, list[str]]:
    """By series, the ids of the cases that show such a fault. It is empty unless chance is ruled out."""
    passes = {series: cases for series, cases in pairs.items() if series.metric == PASS_RATE}
    baselines = (pair.before for cases in passes.values() for pair in cases)
    # A sample meets the same baseline night after night, so a lucky one would raise many false alarms.
    if pairing.now.sampled or any(len(each) < BASELINE_TRIALS or len(set(each)) > 1 for each in baselines):
        return {}
    found: dict[Series, list[str]] = {}
    for series, cases in passes.items():
        for pair in cases:
            failed_at_first = pairing.now.results[series.skill][pair.case_id][0] is FAILED
            if failed_at_first and all(pair.before) and set(measured(pair.planned[1:] + pair.repeats)) == {1.0}:
                found.setdefault(series, []).append(pair.case_id)
    return found if len({case for cases in found.values() for case in cases}) >= _FEWEST_CASES else {}
