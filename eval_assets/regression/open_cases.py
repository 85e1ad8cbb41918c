"""Keeps a failed night from being cleared by the loss of its broken cases, as when their rows are erased."""

from collections.abc import Collection

from eval_assets.model import Verdict
from eval_assets.regression.new_cases import read_again
from eval_assets.regression.pairing import Pairing, filled, gated_series, values_by_case


def next_open_cases(pairing: Pairing, verdict: Verdict, blamed: Collection[str]) -> dict[str, list[str]]:
    """The value of `Regression.open_cases`. `blamed` are the ids of the cases that count against the verdict."""
    now, earlier = pairing.now, pairing.baseline.open_cases
    if verdict == "pass" or not now.sampled:
        return {}
    found: dict[str, set[str]] = {}
    for series in gated_series(now):
        values = {case: each for case, each in values_by_case(now, series).items() if case in now.inputs}
        passed = {case for case, each in values.items() if min(filled(each, unknown=0.0), default=0.0) == 1}
        if verdict == "fail":
            still_open = {now.inputs[case] for case in values.keys() & blamed if case not in passed}
            still_open.update(_gone(pairing, series.skill))  # or they could be lost a few at a time
        else:
            still_open = set(earlier.get(series.skill, ())) - {now.inputs[case] for case in passed}
        found.setdefault(series.skill, set()).update(still_open)
    return {skill: sorted(digests) for skill, digests in found.items() if digests}


def why_not_cleared(pairing: Pairing, skill: str) -> str | None:
    """A reason if over a quarter of the cases that failed an earlier night in this skill are no longer there.

    After an outage that failed every case, the loss of a few must not hold up a system that is plainly mended.
    """
    failed, gone = len(pairing.baseline.open_cases.get(skill, ())), len(_gone(pairing, skill))
    if 4 * gone <= failed:
        return None
    return (
        f"{gone} of the {failed} cases of {skill} that failed an earlier night are gone (erased, deleted or older "
        "than `keep_days`), so it may still be broken"
    )


def _gone(pairing: Pairing, skill: str) -> list[str]:
    """The digests of the open cases that tonight lacks. Each row that was read again stands in for one of them."""
    lacking = sorted(set(pairing.baseline.open_cases.get(skill, ())).difference(pairing.now.inputs.values()))
    return lacking and lacking[len(read_again(pairing)) :]
