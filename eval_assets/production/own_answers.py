"""Counts how often people corrected production's own answers, by day and tenant. It takes no call to any model."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import pairwise

from eval_assets.metrics.significance import share_rose_p
from eval_assets.model import Finding, Json, Trace, leaves, pick
from eval_assets.model.production import AnswerTally, ProductionRecord
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.label_mix import corrections, is_only_corrections
from eval_assets.support.wording import some

_LISTED_TENANTS = 20
_LEAST_RISE = 0.01
_FEWEST_ROWS = 5
"""A tenant with fewer rows on the day is not tested alone, so that it takes none of the significance level."""

_USUAL_SILENCE = range(1, 5)
"""One day without traffic is always allowed, and up to four if the period has had such a gap before."""


def right_by_path(output: Json, expected: Json) -> dict[str, bool]:
    """By the path of each label that production gave an answer to, whether that answer was right."""
    wrong = corrections(output, expected)
    answered = (path for path in leaves(expected) if path in wrong or pick(output, path or None) is not None)
    return {path: path not in wrong for path in answered}


@dataclass(slots=True)
class _Tenant:
    personal: tuple[str, ...]
    """The personal values of one of its rows, which include its name if that is declared personal."""
    earlier: AnswerTally = field(default_factory=AnswerTally)
    trailing: AnswerTally = field(default_factory=AnswerTally)
    last_day: AnswerTally = field(default_factory=AnswerTally)

    @property
    def whole(self) -> AnswerTally:
        return AnswerTally.total([self.earlier, self.trailing, self.last_day])


class OwnAnswers:
    """Counts a stream of traces. `day_starts` has the first moment of each day, up to and including `last_day`."""

    def __init__(self, day_starts: Sequence[datetime], last_day: date, trailing_days: int, redactor: Redactor) -> None:
        self._day_starts, self._last_day, self._trailing_days = day_starts, last_day, trailing_days
        self._redactor = redactor
        self._by_days_ago: dict[int, AnswerTally] = defaultdict(AnswerTally)
        self._tenants: dict[str, _Tenant] = {}

    def add(self, trace: Trace) -> None:
        starts = self._day_starts
        days_ago = len(starts) - max(1, bisect_right(starts, trace.time or starts[0]))
        tallies = [self._by_days_ago[days_ago]]
        if (output := trace.output) is None:
            return
        if trace.tenant is not None:
            tenant = self._tenants.get(trace.tenant) or self._tenants.setdefault(trace.tenant, _Tenant(trace.personal))
            before = tenant.trailing if days_ago <= self._trailing_days else tenant.earlier
            tallies.append(before if days_ago else tenant.last_day)
        label = trace.expected
        labelled = trace.corrected or (label is not None and (label == output or bool(right_by_path(output, label))))
        for tally in tallies:
            tally.answered += 1
            tally.labelled += labelled
            tally.corrected += trace.corrected

    def record(self, *, is_stale: bool = False) -> ProductionRecord:
        """`is_stale` says that the period ends with more silence than the user allows."""
        days = sorted(self._by_days_ago)
        longest_gap = max((later - earlier - 1 for earlier, later in pairwise(days)), default=0)
        stopped = is_stale and days and days[0] > min(max(longest_gap, _USUAL_SILENCE[0]), _USUAL_SILENCE[-1])
        by_size = sorted(self._tenants, key=lambda name: (-self._tenants[name].whole.answered, name))
        largest = {self._name(name): self._tenants[name] for name in by_size[:_LISTED_TENANTS]}
        return ProductionRecord(
            last_day=self._date(0),
            by_day={self._date(days_ago): self._by_days_ago[days_ago] for days_ago in reversed(days)},
            by_tenant={name: tenant.whole for name, tenant in largest.items()},
            last_day_by_tenant={name: tenant.last_day for name, tenant in largest.items()},
            only_corrections=_only_corrections(AnswerTally.total(self._by_days_ago.values())),
            stopped_after=self._date(days[0]) if stopped else None,
        )

    def rise(self, name: str, *, max_rise: float, level: float, blocking: bool) -> Finding:
        """The check that the last day had no more corrections than the trailing days, in all and in each tenant."""
        day = self._by_days_ago.get(0, AnswerTally())
        trailing = AnswerTally.total(each for ago, each in self._by_days_ago.items() if 0 < ago <= self._trailing_days)
        test = _RiseTest(_only_corrections(trailing), max_rise)
        if not (test.rows(day) and test.rows(trailing) and trailing.labelled + day.labelled):
            why = "it needs rows with an output and a label, on the day and on the days before it"
            return Finding(
                name=name, passed=not blocking, blocking=False, measured=False, message=f"Not measured: {why}."
            )
        groups = {
            tenant: (each.last_day, each.trailing)
            for tenant, each in sorted(self._tenants.items(), key=lambda item: (-item[1].last_day.corrected, item[0]))
            if test.rows(each.last_day) >= _FEWEST_ROWS and test.rows(each.trailing)
        }
        level /= len(groups) + 1
        risen = {tenant: pair for tenant, pair in groups.items() if test.rose(*pair, level)}
        risen_in_all = test.rose(day, trailing, level)
        figures = test.describe(day, trailing)
        if not risen and not risen_in_all:
            return Finding(
                name=name, passed=True, blocking=blocking, message=f"Of production's own answers, {figures}."
            )
        risen = {tenant: pair for tenant, pair in risen.items() if not test.awaits_reviews(*pair)}
        if not risen and (not risen_in_all or test.awaits_reviews(day, trailing)):
            message = (
                f"Not measured: only {day.labelled:,} of the day's {day.answered:,} answers have a label so far, and "
                "the corrections among them are no more than usual for the whole day."
            )
            return Finding(name=name, passed=not blocking, blocking=False, measured=False, message=message)
        where = [f"in tenant {self._name(tenant)}, where {test.describe(*pair)}" for tenant, pair in risen.items()]
        message = f"Corrections of production's own answers rose {some(where) or 'overall'}. In all, {figures}."
        return Finding(name=name, passed=False, blocking=blocking, message=message)

    def _date(self, days_ago: int) -> str:
        return (self._last_day - timedelta(days=days_ago)).isoformat()

    def _name(self, tenant: str) -> str:
        """The name that the tenant's sampled cases have."""
        return self._redactor.tenant(tenant, self._tenants[tenant].personal)


def _only_corrections(tally: AnswerTally) -> bool:
    return is_only_corrections(tally.corrected, tally.labelled, tally.answered)


@dataclass(frozen=True)
class _RiseTest:
    of_all_answers: bool
    """Where only corrections are recorded, they are counted against all answers and not the labelled ones."""
    max_rise: float

    def rows(self, tally: AnswerTally) -> int:
        return tally.answered if self.of_all_answers else tally.labelled

    def rose(self, day: AnswerTally, before: AnswerTally, level: float) -> bool:
        now, then = day.corrected / self.rows(day), before.corrected / self.rows(before)
        is_large = now > max(then * (1 + self.max_rise), then + _LEAST_RISE)
        return is_large and share_rose_p(day.corrected, self.rows(day), before.corrected, self.rows(before)) < level

    def awaits_reviews(self, day: AnswerTally, before: AnswerTally) -> bool:
        """Whether the rate may be high only because corrections arrive sooner than confirmations do."""
        return day.corrected / day.answered <= before.corrected / before.answered * (1 + self.max_rise)

    def describe(self, day: AnswerTally, before: AnswerTally) -> str:
        now, then = (
            f"{each.corrected:,} of {self.rows(each):,} ({each.corrected / self.rows(each):.1%})"
            for each in (day, before)
        )
        return f"{now} were corrected on the day, against {then} before"
