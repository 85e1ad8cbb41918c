"""Tests for a drop that is spread over many cases, and in particular for one that is confined to a tenant.

One trial each of a tenant's few cases is weak evidence. So a group of cases that looks worse gets a second look: each
of its cases runs a few more times, and all of those trials are tested together at a strict level.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from eval_assets.metrics.significance import drop_p, rank_drop_p
from eval_assets.model.scorecard import Drop
from eval_assets.regression.pairing import BASELINE_TRIALS, PASS_RATE, PairedCase, Pairing, Series, filled, measured

GROUP_LEVEL = 0.01
"""The significance level that all groups share, at each of the two looks."""

_SUSPECT_LEVEL, _MOST_SUSPECT_LEVEL = 0.4, 0.08
"""The level for a second look that all groups share, and the most that one gets. These bound its cost in calls."""

_STILL_OPEN_LEVEL = 0.05
"""A drop that an earlier night found needs less evidence, or a lucky night would let it into the baseline."""

_SECOND_LOOK_CALLS, _MOST_EXTRA_TRIALS = 250, 4
"""A second look takes about this many calls. A group that is too large for one has evidence enough without it."""


class Group(NamedTuple):
    """One tenant's cases in a series or, with no tenant, all of them."""

    series: Series
    tenant: str | None = None

    @property
    def drop(self) -> Drop:
        return Drop(skill=self.series.skill, metric=self.series.metric, tenant=self.tenant)


@dataclass(frozen=True)
class GroupTest:
    group: Group
    cases: list[PairedCase]
    p: float
    level: float
    extra_trials: int
    """The repeats of each case that the test rests on. It is 0 unless the group gets a second look."""

    @property
    def dropped(self) -> bool:
        return self.p <= self.level

    @property
    def unrepeated(self) -> list[str]:
        """The ids of the cases that lack some of those repeats."""
        extra = self.extra_trials
        return [pair.case_id for pair in self.cases if len(measured(pair.repeats[:extra])) < extra] if extra else []

    def describe(self) -> str:
        whose = "its" if self.group.tenant is None else f"tenant {self.group.tenant}'s"
        how = "is still down" if self.level == _STILL_OPEN_LEVEL else "dropped"
        return f"{self.group.series} {how} across {whose} {len(self.cases)} cases ({significance(self.p, self.level)})"


def significance(p: float, level: float) -> str:
    return f"p = {max(p, 1e-12):.2g}, where {level:.2g} or less rules out chance"


def broad_drop_p(series: Series, cases: Counter[tuple[tuple[float, ...], tuple[float, ...]]]) -> float:
    """The p-value of a drop across the cases. `cases` counts how many have each pair of values before and now."""
    if series.metric != PASS_RATE:
        return rank_drop_p(cases)
    counts: Counter[tuple[int, int, int, int]] = Counter()
    for (before, now), count in cases.items():
        counts[int(sum(before)), len(before), int(sum(now)), len(now)] += count
    return drop_p(counts)


def groups_of(pairing: Pairing, pairs: Mapping[Series, list[PairedCase]]) -> dict[Group, list[PairedCase]]:
    """All cases, and those of each tenant. There are no groups in a dataset file without tenants."""
    tenant_of = pairing.now.tenants
    has_tenants = bool(tenant_of) and len(set(map(tenant_of.get, pairing.now.cases))) > 1
    if pairing.baseline.planned < BASELINE_TRIALS or not (has_tenants or pairing.now.sampled):
        return {}
    groups = {Group(series): cases for series, cases in pairs.items()}
    for series, cases in pairs.items() if has_tenants else ():
        for pair in cases:
            if pair.case_id in tenant_of:
                groups.setdefault(Group(series, tenant_of[pair.case_id]), []).append(pair)
    return groups


def group_tests(
    groups: Mapping[Group, list[PairedCase]], open_drops: Collection[Drop], unknown: float
) -> dict[Group, GroupTest]:
    """Test each group, with the value `unknown` for each trial that is unmeasured or still to run."""
    tests = {}
    for group, cases in groups.items():
        is_open = bool(open_drops) and group.drop in open_drops
        level = _STILL_OPEN_LEVEL if is_open else GROUP_LEVEL / len(groups)
        p, extra = _steady_drop_p(group.series, cases, 0, unknown), 0
        is_suspect = is_open or p <= min(_MOST_SUSPECT_LEVEL, _SUSPECT_LEVEL / len(groups))
        if is_suspect and p > level:
            extra = min(_MOST_EXTRA_TRIALS, round(_SECOND_LOOK_CALLS / len(cases)))
            p = _steady_drop_p(group.series, cases, extra, unknown)
        tests[group] = GroupTest(group, cases, p, level, extra)
    return tests


def _steady_drop_p(series: Series, cases: list[PairedCase], extra: int, unknown: float) -> float:
    """The test for a broad drop, without the cases that fail too often to show one.

    A case is left out if it has more fails, in the baseline and the run together, than the run has trials. That does
    not depend on which side the fails are, so the test stays exact, and flaky cases no longer drown out steady ones.
    """
    kinds: Counter[tuple[tuple[float, ...], tuple[float, ...]]] = Counter()
    trials = Counter((pair.before_unselected, pair.planned, pair.repeats[:extra]) for pair in cases)
    for (before, planned, repeats), count in trials.items():
        now = filled(planned + repeats, unknown, len(planned) + extra)
        if series.metric != PASS_RATE or (before + now).count(0.0) <= len(now):
            kinds[before, now] += count
    return broad_drop_p(series, kinds)
