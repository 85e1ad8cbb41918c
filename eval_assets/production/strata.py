"""Shares a sample's places out among its strata. docs/nightly.md describes them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import chain, islice, zip_longest

from eval_assets.cases.labels import without
from eval_assets.graders import Grader
from eval_assets.model import Json, Stratum, Trace
from eval_assets.production.reservoir import InputSample, SampledInput, balanced

_SPARE = 2000
"""The mix of tenants and labels is taken from this many inputs beyond the places, which gives it to about 1%."""

_ENOUGH_FOR_A_TENANT = 50
_MOST_TENANTS = 200
"""With more tenants than this none gets a supplement, which bounds the rows that are held."""


class Pools:
    """The inputs that could get a place, from one pass over the window.

    `graders` are those that decide the verdict. Where they all need a label, the places go to the rows that have one.
    """

    def __init__(self, size: int, seed: int, graders: Sequence[Grader]) -> None:
        self._size, self._seed = size, seed
        self._label_readers = [grader for grader in graders if grader.needs_label or grader.assumes_label]
        self._only_labelled = 0 < len(self._label_readers) == len(graders)
        """Whether a row without a label could be scored by no gating grader."""
        self._everything, self._labelled = InputSample(size + _SPARE), InputSample(size + _SPARE)
        self._by_tenant: dict[str | None, InputSample] = {}
        self._failures: dict[str, InputSample] = {}

    def offer(self, ticket: int, trace: Trace, has_stored_label: bool, failure: str | None) -> None:
        self._everything.offer(ticket, trace, has_stored_label)
        if failure:
            if failure not in self._failures:
                self._failures[failure] = InputSample(self._size)
            self._failures[failure].offer(ticket, trace, has_stored_label)
        own = self._by_tenant.get(trace.tenant)
        if ticket > self._labelled.limit and (ticket > own.limit if own else len(self._by_tenant) > _MOST_TENANTS):
            return
        # A label from the queue wins no place, because people are asked about failures first.
        if self._has_label(trace.expected):
            self._labelled.offer(ticket, trace, has_stored_label)
            if len(self._by_tenant) <= _MOST_TENANTS:
                if trace.tenant not in self._by_tenant:
                    self._by_tenant[trace.tenant] = InputSample(_ENOUGH_FOR_A_TENANT)
                self._by_tenant[trace.tenant].offer(ticket, trace, has_stored_label)

    def _has_label(self, expected: Json) -> bool:
        """Whether a grader that reads a label finds one. With no such grader, every row will do."""
        if expected is None or not self._label_readers:
            return not self._label_readers
        return any(grader.assumes_label or grader.label(expected) is not None for grader in self._label_readers)

    def draw(
        self, failure_places: int, unlabelled_places: int, ignored_labels: Collection[str]
    ) -> list[tuple[Stratum, SampledInput]]:
        """Fill the places. Labels at the paths `ignored_labels` count as missing.

        The representative stratum is drawn first and with the failures left in, or its score would be too high.
        """

        def has_label(each: SampledInput) -> bool:
            return self._has_label(without(each.trace.expected, ignored_labels))

        main, unlabelled = self._everything.items(), []
        if self._only_labelled and (labelled := list(filter(has_label, self._labelled.items()))):
            tickets = {each.ticket for each in labelled}
            main, unlabelled = labelled, [each for each in main if not has_label(each) and each.ticket not in tickets]
        # The kinds of failure take turns, so that a flood of one does not hide the others.
        turns = zip_longest(*(pool.items() for _, pool in sorted(self._failures.items())))
        failures: dict[int, SampledInput] = {}
        for each in filter(None, chain(*turns)):
            failures.setdefault(each.ticket, each)
        by_tenant = self._by_tenant if len(self._by_tenant) <= _MOST_TENANTS else {}
        supplement = _Supplement(by_tenant, has_label, places=self._size - failure_places - unlabelled_places)

        taken: dict[int, tuple[Stratum, SampledInput]] = {}

        def represent(each: SampledInput) -> None:
            taken[each.ticket] = "representative", each
            failures.pop(each.ticket, None)

        for each in unlabelled[:unlabelled_places]:
            represent(each)
        in_order = iter(balanced(main, self._seed))
        while len(taken) + supplement.size + min(len(failures), failure_places) < self._size:
            if (following := next(in_order, None)) is None:
                break
            represent(following)
            supplement.count(following)
        taken |= {each.ticket: ("supplement", each) for each in supplement.cases(taken)}
        waiting = [each for each in failures.values() if each.ticket not in taken]
        taken |= {each.ticket: ("failure", each) for each in waiting[:failure_places]}
        # Places are left over if one input was drawn for two strata, or if few rows have a label.
        for each in chain(in_order, unlabelled[unlabelled_places:]):
            if len(taken) >= self._size:
                break
            represent(each)
        return list(taken.values())


class _Supplement:
    """The further cases of tenants that have too few in the representative stratum for a fault to be seen.

    Each tenant is due nine tenths of an even share of the `places`, as if there were four tenants at least. The
    supplement takes a third of the places at most.
    """

    def __init__(
        self, pools: dict[str | None, InputSample], has_label: Callable[[SampledInput], bool], places: int
    ) -> None:
        self._has_label, self._most = has_label, max(0, places) // 3
        self._pools = {tenant: list(filter(has_label, pool.items())) for tenant, pool in pools.items()}
        due = int(0.9 * places / max(4, len(pools)))
        self._lacking = +Counter({tenant: min(due, len(pool)) for tenant, pool in self._pools.items()})
        self._total = self._lacking.total()

    @property
    def size(self) -> int:
        return min(self._total, self._most)

    def count(self, representative: SampledInput) -> None:
        if self._lacking[representative.trace.tenant] and self._has_label(representative):
            self._lacking[representative.trace.tenant] -= 1
            self._total -= 1

    def cases(self, taken: Collection[int]) -> list[SampledInput]:
        """The tenants that lack the most are served first."""
        wanted = [
            (served - lacking, each.ticket, str(tenant), each)
            for tenant, lacking in self._lacking.items()
            for served, each in enumerate(
                islice((each for each in self._pools[tenant] if each.ticket not in taken), lacking)
            )
        ]
        return [each for *_, each in sorted(wanted, key=lambda entry: entry[:3])[: self.size]]
