"""Counts how often people corrected production's own answers, by day and tenant. It takes no call to any model."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import TypeAlias

from eval_assets.model import Finding, Json, Trace, leaves, pick
from eval_assets.model.production import AnswerTally, ProductionRecord
from eval_assets.privacy.redaction import Redactor, declared_personal
from eval_assets.production.label_mix import corrections, is_only_corrections
from eval_assets.production.rises import FEWEST_ROWS, Rate, Rises
from eval_assets.support.wording import some

_LISTED_TENANTS = 20


def right_by_path(output: Json, expected: Json) -> dict[str, bool]:
    """By the path of each label that production gave an answer to, whether that answer was right."""
    wrong = corrections(output, expected)
    answered = (path for path in leaves(expected) if path in wrong or pick(output, path or None) is not None)
    return {path: path not in wrong for path in answered}


ByDaysAgo: TypeAlias = dict[int, AnswerTally]


class OwnAnswers:
    """Counts a stream of traces. `day_starts` has the first moment of each day, up to and including `last_day`."""

    def __init__(self, day_starts: Sequence[datetime], last_day: date, trailing_days: int, redactor: Redactor) -> None:
        self._day_starts, self._last_day, self._trailing_days = day_starts, last_day, trailing_days
        self._redactor = redactor
        self._tenants: dict[str | None, ByDaysAgo] = {}
        self._personal: dict[str | None, tuple[str, ...]] = {}
        """By tenant, the personal values of one of its rows, which include its name if that is declared personal."""

    def add(self, trace: Trace) -> int:
        """Returns how many days before the last one the trace came."""
        starts = self._day_starts
        days_ago = len(starts) - (bisect_right(starts, trace.time or starts[0]) or 1)
        if (days := self._tenants.get(trace.tenant)) is None:
            days = self._tenants[trace.tenant] = defaultdict(AnswerTally)
            self._personal[trace.tenant] = declared_personal(trace)
        tally, output, label = days[days_ago], trace.output, trace.expected
        if output is not None:
            tally.answered += 1
            if trace.corrected or (label is not None and (label == output or right_by_path(output, label))):
                tally.labelled += 1
                tally.corrected += trace.corrected
        return days_ago

    def record(self, *, stopped_days_ago: int | None = None) -> ProductionRecord:
        """`stopped_days_ago` is the last day with traffic, if the traffic has stopped."""
        days = self._in_all()
        whole = {name: AnswerTally.total(each.values()) for name, each in self._tenants.items() if name is not None}
        by_size = sorted((-tally.answered, name) for name, tally in whole.items() if tally.answered)
        largest = {self.name(name): name for _, name in by_size[:_LISTED_TENANTS]}
        return ProductionRecord(
            last_day=self._date(0),
            by_day={self._date(days_ago): days[days_ago] for days_ago in sorted(days, reverse=True)},
            by_tenant={shown: whole[name] for shown, name in largest.items()},
            last_day_by_tenant={shown: self._tenants[name].get(0, AnswerTally()) for shown, name in largest.items()},
            only_corrections=_only_corrections(AnswerTally.total(days.values())),
            stopped_after=None if stopped_days_ago is None else self._date(stopped_days_ago),
        )

    def rise(self, name: str, rises: Rises, *, level: float, blocking: bool) -> Finding:
        """The check that corrections have not risen, in all and in each tenant.

        Reviews may take days. Where most of the last day's are still to come, the newest reviewed day is tested too.
        """
        in_all = self._in_all()
        day, trailing = self._split(in_all, 0)
        of_all_answers = _only_corrections(trailing)

        def rate(tally: AnswerTally) -> Rate:
            return Rate(tally.corrected, tally.answered if of_all_answers else tally.labelled)

        groups = []
        for tenant in sorted(filter(None, self._tenants), key=lambda each: (-self._corrected_last(each), each)):
            days = self._tenants[tenant]
            if days_ago := [n for n in self._to_test(days) if n in days and rate(days[n]).rows >= FEWEST_ROWS]:
                groups.append((f"in tenant {self.name(tenant)}", days, days_ago))
        risen: dict[str, str] = {}
        awaits_reviews = False
        for where, days, days_ago in [*groups, ("overall", in_all, self._to_test(in_all))]:
            for n in days_ago:
                now, before = self._split(days, n)
                share = level / (len(groups) + 1) / len(days_ago)
                # Corrections may arrive sooner than confirmations do, which raises the rate for a while.
                if _is_partly_reviewed(now, before, rises.max_rise):
                    awaits_reviews |= not n and rises.is_large(rate(now), rate(before))
                elif usual := rises.rose_from(name, where, rate(now), rate(before), share):
                    risen[where] = _compared(rate(now), usual, self._date(n) if n else "the day")
                    break

        if risen:
            overall = risen.pop("overall", None)
            places = some([f"{where}, where {figures}" for where, figures in risen.items()]) or "overall"
            message = f"Corrections of production's own answers rose {places}." + f" In all, {overall}." * bool(overall)
            return Finding(name=name, passed=False, blocking=blocking, message=message + rises.note(name))
        if not (rate(day).rows and rate(trailing).rows and trailing.labelled + day.labelled):
            why = "it needs rows with an output and a label, on the day and on the days before it"
        elif awaits_reviews and _is_partly_reviewed(day, trailing, rises.max_rise):
            why = (
                f"only {day.labelled:,} of the day's {day.answered:,} answers have a label so far, and the corrections "
                "among them are no more than usual for the whole day"
            )
        else:
            message = f"Of production's own answers, {_compared(rate(day), rate(trailing), 'the day')}."
            return Finding(name=name, passed=True, blocking=blocking, message=message)
        return Finding(name=name, passed=not blocking, blocking=False, measured=False, message=f"Not measured: {why}.")

    def name(self, tenant: str) -> str:
        """The name that the tenant's sampled cases have."""
        return self._redactor.tenant(tenant, self._personal[tenant])

    def _corrected_last(self, tenant: str) -> int:
        return self._tenants[tenant].get(0, AnswerTally()).corrected

    def _in_all(self) -> ByDaysAgo:
        tallies = defaultdict(list)
        for days in self._tenants.values():
            for days_ago, tally in days.items():
                tallies[days_ago].append(tally)
        return {days_ago: AnswerTally.total(each) for days_ago, each in tallies.items()}

    def _split(self, days: ByDaysAgo, days_ago: int) -> tuple[AnswerTally, AnswerTally]:
        """The tally of one day, and that of the trailing days before it."""
        before = (tally for n, tally in days.items() if days_ago < n <= self._trailing_days)
        return days.get(days_ago, AnswerTally()), AnswerTally.total(before)

    def _to_test(self, days: ByDaysAgo) -> list[int]:
        """The last day, and the newest day that has at least half of the usual share of labels."""
        shares = {n: each.labelled / each.answered for n, each in days.items() if each.answered}
        usual = max((share for n, share in shares.items() if 0 < n <= self._trailing_days), default=0)
        return sorted({0, min((n for n, share in shares.items() if 2 * share >= usual), default=0)})

    def _date(self, days_ago: int) -> str:
        return (self._last_day - timedelta(days=days_ago)).isoformat()


def _only_corrections(tally: AnswerTally) -> bool:
    return is_only_corrections(tally.corrected, tally.labelled, tally.answered)


def _is_partly_reviewed(day: AnswerTally, before: AnswerTally, max_rise: float) -> bool:
    """Whether the day has far fewer labels than usual, and no more corrections than a whole day usually has."""
    if not (day.answered and before.answered):
        return False
    has_few_labels = day.labelled / day.answered * (1 + max_rise) < before.labelled / before.answered
    return has_few_labels and day.corrected / day.answered <= before.corrected / before.answered * (1 + max_rise)


def _compared(now: Rate, usual: Rate, day: str) -> str:
    return f"{now} were corrected on {day}, against {usual} before"
