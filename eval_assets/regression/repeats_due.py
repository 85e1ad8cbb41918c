"""Which cases the regression gate needs more trials of."""

from eval_assets.model.outcomes import Outcomes
from eval_assets.regression.flips import REPEATS, Comparison, FlipTest
from eval_assets.regression.pairing import Series, measured

_ROUNDS = (REPEATS // 2, REPEATS, 2 * REPEATS)
"""Repeats come in rounds that end at these counts, so that a case that is plainly flaky stops early."""

_WORTH_NAMING = 100
"""Once a broad drop has decided the verdict, flips are repeated only to name the broken cases, and only this many."""


def repeats_due(now: Outcomes, baseline: Outcomes) -> dict[str, int]:
    """By case, the trials that it needs in all. Run them and ask again, until the answer holds nothing new.

    A case whose repeats stay unmeasured keeps its number, so that the loop ends and a resume tries them again.
    """
    comparison = Comparison(now, baseline)
    unsettled = [test for flip, test in comparison.flips() if flip.change == "unconfirmed"]
    tests = [test for test in unsettled if test.can_be_confirmed]
    if not (comparison.best.dropped or comparison.best.dropped_groups):
        tests += _worth_clearing(comparison)
    elif len(tests) > _WORTH_NAMING:
        return {}
    due = {} if comparison.best.regressed else _second_looks(comparison)
    for test in filter(_has_repeats_left, tests):
        count = min(test.repeats_needed, next((end for end in _ROUNDS if end > _repeated(test)), test.repeats_needed))
        due[test.pair.case_id] = max(due.get(test.pair.case_id, 0), now.planned + count)
    return due


def _second_looks(comparison: Comparison) -> dict[str, int]:
    """By case, the trials that settle a suspected drop in its group, or whether it fails every time as a new case."""
    best, planned = comparison.best, comparison.pairing.now.planned
    due = {case: count for test in comparison.worst.misses.values() for case, count in test.trials_due.items()}
    for test in best.groups.values():
        for case in test.unrepeated:
            due[case] = max(due.get(case, 0), planned + test.extra_trials)
    return due


def _worth_clearing(comparison: Comparison) -> list[FlipTest]:
    """The cases to repeat among those that got worse, but have too few baseline trials for that to be confirmed.

    Repeats can only show that such a case is flaky. One that never recovers leaves the gate inconclusive whatever the
    others do. So they are repeated one at first, and one more for each that has proved flaky.
    """
    waiting: list[FlipTest] = []
    never_recovered: dict[Series, float] = {}
    cleared = 0
    for flip, test in comparison.flips():
        series = Series(flip.skill, flip.metric)
        if test.can_be_confirmed or not test.move.down or series not in comparison.worst.broke:
            continue
        if flip.change == "flaky":
            cleared += 1
        elif _has_repeats_left(test):
            waiting.append(test)
        else:
            never_recovered[series] = never_recovered.get(series, 0.0) + test.move.size
    for series, lost in never_recovered.items():
        fixes = comparison.best.confirmed(series, down=False)
        if lost > sum(fix.move.size for fix in fixes if fix.can_be_confirmed):
            return []
    return waiting[: cleared + 1]


def _repeated(test: FlipTest) -> int:
    return len(measured(test.pair.repeats[: test.repeats_needed]))


def _has_repeats_left(test: FlipTest) -> bool:
    return _repeated(test) < test.repeats_needed
