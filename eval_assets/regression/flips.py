"""Tells broken cases from flaky ones, and a broad drop from chance.

Everything is worked out twice: once with each trial that is unmeasured or still to run as a fail, and once as a pass.
What the two scenarios agree on is settled. Where they differ, repeats are due, or the verdict is inconclusive.
"""

import functools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from eval_assets.metrics.rates import EPSILON
from eval_assets.metrics.significance import discoveries, fisher
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Flip
from eval_assets.regression.drops import Group, GroupTest, broad_drop_p, group_tests, groups_of
from eval_assets.regression.first_answers import wrong_only_at_first
from eval_assets.regression.new_cases import MissTest, miss_tests
from eval_assets.regression.pairing import (
    PASS_RATE,
    PairedCase,
    Pairing,
    Series,
    Values,
    all_series,
    filled,
    gated_series,
    measured,
)

FLIP_LEVEL = 0.01
"""The significance level that all flips in one direction share, over all skills."""

_FLIP_LEVEL_OF_A_SAMPLE = 0.002
"""A nightly sample meets the same trials night after night, so one lucky baseline would raise many false alarms."""

DROP_LEVEL = 0.016
"""The significance level that the tests for a broad drop share. With the flips, false alarms stay within 2%."""

_DROP_LEVEL_BESIDE_GROUPS = 0.004
"""What is left of that level where tenants or a nightly sample are also tested, by the rule in drops.py."""

REPEATS = 8
"""The fewest repeats that confirm a flip."""

_MOST_REPEATS = 40

_SMALLEST_MOVE, _CERTAIN_MOVE = 0.05, 0.4
"""A score has flipped when it moves by three of its standard deviations in the baseline, kept within these bounds."""


@dataclass(frozen=True, slots=True)
class Move:
    """How a case's planned trials differ from its baseline."""

    down: bool
    boundary: float
    """The value halfway between the case's old level and its new one."""
    size: float
    """What it weighs when broken cases are set against fixed ones: 1 for a pass or fail, else the change in score."""

    def at_old_level(self, values: Values) -> int:
        """How many of these trials are on the baseline's side of the boundary."""
        return sum((value > self.boundary) == self.down for value in measured(values))


@dataclass(frozen=True, slots=True)
class FlipTest:
    """Whether the repeats confirm one case's move, in one scenario."""

    pair: PairedCase
    move: Move
    repeats_needed: int
    """The repeats with which it could be confirmed even if no other flip is."""
    confirmed: bool
    level: float

    @property
    def can_be_confirmed(self) -> bool:
        """False where the baseline has so few trials that no number of repeats would be enough."""
        before = self.pair.before
        return fisher(self.move.at_old_level(before), len(before), 0, self.repeats_needed) <= self.level


class Scenario:
    """The comparison if every unknown trial turns out to have the value `unknown`, which is 0 or 1."""

    def __init__(
        self,
        pairing: Pairing,
        pairs: Mapping[Series, list[PairedCase]],
        groups: Mapping[Group, list[PairedCase]],
        wrong_at_first: dict[Series, list[str]],
        unknown: float,
    ) -> None:
        self.flips: dict[tuple[Series, str], FlipTest] = {}
        self._flip_level = _FLIP_LEVEL_OF_A_SAMPLE if pairing.now.sampled else FLIP_LEVEL
        self.p_drop: dict[Series, float] = {}
        level = _DROP_LEVEL_BESIDE_GROUPS if groups else DROP_LEVEL
        self.drop_levels = {series: _drop_level(series, level / len(pairs)) for series in pairs}
        moved: dict[bool, list[tuple[Series, PairedCase, Move]]] = {True: [], False: []}
        for series, cases in pairs.items():
            planned = {values: filled(values, unknown) for values in {pair.planned for pair in cases}}
            self.p_drop[series] = broad_drop_p(
                series, Counter((pair.before_unselected, planned[pair.planned]) for pair in cases)
            )
            for pair in cases:
                if move := _move(pair.before, planned[pair.planned], series.metric != PASS_RATE):
                    moved[move.down].append((series, pair, move))
        for down, flips in moved.items():
            self._test(flips, unknown_supports_them=down != bool(unknown))
        self.dropped = [series for series, p in self.p_drop.items() if p <= self.drop_levels[series]]
        """The series with a broad drop."""
        self.groups: dict[Group, GroupTest] = group_tests(groups, pairing.baseline.open_drops, unknown)
        self.dropped_groups = [group for group, test in self.groups.items() if test.dropped]
        self.misses: dict[Series, MissTest] = miss_tests(pairing, unknown)
        """The series in which the target fails unusually many of the cases that production answered rightly."""
        self.wrong_only_at_first = wrong_at_first
        self._tenants = pairing.now.tenants
        losses: dict[tuple[Series, str | None], float] = {}
        for (series, case), test in self.flips.items():
            if test.confirmed:
                key = series, self._tenants.get(case)
                losses[key] = losses.get(key, 0.0) + (test.move.size if test.move.down else -test.move.size)
        self.broke: dict[Series, list[str | None]] = {}
        """By series, the tenants in which the broken cases outweigh the fixed ones. None is the cases of no tenant."""
        for (series, tenant), loss in sorted(losses.items(), key=lambda item: -item[1]):
            if loss > EPSILON:
                self.broke.setdefault(series, []).append(tenant)

    @property
    def regressed(self) -> set[Series]:
        in_groups = (group.series for group in self.dropped_groups)
        return {*self.dropped, *self.broke, *self.misses, *self.wrong_only_at_first, *in_groups}

    def confirmed(self, series: Series, down: bool, tenants: Collection[str | None] | None = None) -> list[FlipTest]:
        """The broken cases of a series, or the fixed ones. With `tenants`, only theirs."""
        return [
            test
            for (each, case), test in self.flips.items()
            if each == series and test.confirmed and test.move.down == down
            if tenants is None or self._tenants.get(case) in tenants
        ]

    def _test(self, flips: list[tuple[Series, PairedCase, Move]], unknown_supports_them: bool) -> None:
        """Test each flip on its repeats alone. Its planned trials made it a suspect, so they would bias the test."""
        tests = []
        for _, pair, move in flips:
            old, trials = move.at_old_level(pair.before), len(pair.before)
            needed = _repeats_needed(old, trials, self._flip_level / len(flips))
            repeats = pair.repeats[:needed]
            size = needed if unknown_supports_them else max(REPEATS, len(repeats))
            against = move.at_old_level(repeats) + (0 if unknown_supports_them else size - len(measured(repeats)))
            tests.append((needed, fisher(old, trials, against, size), against))
        found = discoveries([p for _, p, _ in tests], self._flip_level)
        for (series, pair, move), (needed, _, against), significant in zip(flips, tests, found, strict=True):
            # A short baseline may confirm nothing. A flip that no repeat contradicts must still stay possible.
            confirmed = significant or (unknown_supports_them and not against)
            self.flips[series, pair.case_id] = FlipTest(pair, move, needed, confirmed, self._flip_level)


class Comparison:
    """A run against its baseline, in the worst scenario and in the best."""

    def __init__(self, now: Outcomes, baseline: Outcomes) -> None:
        self.pairing = Pairing(now, baseline)
        self.pairs = {series: self.pairing.pairs(series) for series in all_series(now)}
        self.tested = {series: self.pairs[series] for series in gated_series(now) if self.pairs[series]}
        groups = groups_of(self.pairing, self.tested)
        at_first = wrong_only_at_first(self.pairing, self.tested)  # it rests on measured trials alone
        self.worst, self.best = (Scenario(self.pairing, self.tested, groups, at_first, each) for each in (0.0, 1.0))

    def flips(self) -> Iterator[tuple[Flip, FlipTest]]:
        """The cases whose measured trials flipped, each with the test of the scenario that needs the most repeats."""
        for (series, case), worst in self.worst.flips.items():
            best = self.best.flips.get((series, case))
            if best is None or best.move.down != worst.move.down:
                continue
            change: Literal["broken", "fixed", "flaky", "unconfirmed"] = "unconfirmed"
            if worst.confirmed == best.confirmed:
                change = "flaky" if not worst.confirmed else "broken" if worst.move.down else "fixed"
            test = max(worst, best, key=lambda each: each.repeats_needed)
            yield _flip(series, test, change), test


def _drop_level(series: Series, share: float) -> float:
    """One series' share of the significance level. It is halved for scores.

    A test on passes has many ties, and raises far fewer false alarms than its level allows. One on scores does not.
    """
    return share / (1 if series.metric == PASS_RATE else 2)


@functools.lru_cache(maxsize=4096)
def _move(before: tuple[float, ...], now: tuple[float, ...], are_scores: bool) -> Move | None:
    """The case's move, if it has flipped.

    It has if at least four in five of its baseline trials are on one side of a boundary, and at least half of its
    trials are now on the other.
    """
    old, new = fmean(before), fmean(now)
    if are_scores:
        spread = math.sqrt(math.fsum((value - old) ** 2 for value in before) / max(1, len(before) - 1))
        if abs(new - old) < max(_SMALLEST_MOVE, min(_CERTAIN_MOVE, 3 * spread)) - EPSILON:
            return None
        move = Move(down=new < old, boundary=(old + new) / 2, size=abs(new - old))
    else:
        move = Move(down=old > 0.5, boundary=0.5, size=1.0)
    was_steady = 5 * move.at_old_level(before) >= 4 * len(before)
    return move if was_steady and 2 * move.at_old_level(now) <= len(now) else None


def _flip(series: Series, test: FlipTest, change: Literal["broken", "fixed", "flaky", "unconfirmed"]) -> Flip:
    pair, move = test.pair, test.move
    repeats = measured(pair.repeats[: test.repeats_needed])
    # A flaky case's repeats may all have passed, so the trials that failed are shown with them.
    after = measured(pair.planned) + repeats if change == "flaky" or not repeats else repeats
    p = fisher(move.at_old_level(pair.before), len(pair.before), move.at_old_level(repeats), len(repeats))
    return Flip(
        skill=series.skill,
        case_id=pair.case_id,
        change=change,
        before=(sum(value > move.boundary for value in pair.before), len(pair.before)),
        after=(sum(value > move.boundary for value in after), len(after)),
        p=p if repeats else None,
        metric=series.metric,
        scores=(fmean(pair.before), fmean(after)) if series.metric != PASS_RATE and after else None,
    )


@functools.lru_cache(maxsize=1024)
def _repeats_needed(old: int, trials: int, level: float) -> int:
    """The repeats that could confirm a flip at `level`, if `old` of its baseline `trials` were at the old level."""
    most = min(_MOST_REPEATS, REPEATS * trials)
    return next((size for size in range(REPEATS, most) if fisher(old, trials, 0, size) <= level), most)
