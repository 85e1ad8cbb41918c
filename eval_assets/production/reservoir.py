"""Reservoir sampling by hash: a seeded, uniform sample from one pass over a stream, whatever the stream's order.

Each row gets a ticket, which is a hash of the row and the seed, and the rows with the lowest tickets are kept.
"""

from collections import defaultdict
from collections.abc import Callable
from hashlib import blake2b, sha256
from heapq import heappush, heapreplace
from typing import Generic, NamedTuple, TypeVar

from eval_assets.model import Json, Trace, leaves
from eval_assets.production.label_mix import category

T = TypeVar("T")

_TICKETS = 2**128


class Reservoir(Generic[T]):
    """Keeps the `size` items with the lowest tickets."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._added = 0
        self._highest_first: list[tuple[int, int, T]] = []
        self.limit = _TICKETS if size else 0
        """A ticket must be under this to be kept."""

    def add(self, ticket: int, item: T) -> T | None:
        """Add an item whose ticket is under the limit. Returns the item that it pushed out, if any."""
        self._added += 1
        heap, pushed_out = self._highest_first, None
        entry = -ticket, self._added, item  # the count breaks ties, so that items are never compared
        if len(heap) == self._size:
            pushed_out = heapreplace(heap, entry)[2]
        else:
            heappush(heap, entry)
        if len(heap) == self._size:
            self.limit = -heap[0][0]
        return pushed_out

    def items(self) -> list[T]:
        """Lowest ticket first."""
        return [item for _, _, item in sorted(self._highest_first, reverse=True)]


class TraceSample(Generic[T]):
    """A sample of traces, with a ticket for each trace id. `keep` gives what is held of a sampled trace."""

    def __init__(self, size: int, seed: int, keep: Callable[[Trace], T]) -> None:
        self._reservoir: Reservoir[T] = Reservoir(size)
        self._seed, self._keep = seed, keep
        self.offered = 0

    def offer(self, trace: Trace) -> None:
        self.offered += 1
        ticket = int.from_bytes(sha256(ascii((self._seed, trace.id)).encode()).digest()[:8])
        if ticket < self._reservoir.limit:
            self._reservoir.add(ticket, self._keep(trace))

    def items(self) -> list[T]:
        return self._reservoir.items()


class SampledInput(NamedTuple):
    ticket: int
    trace: Trace
    """The trace that represents all those with this input."""


class InputSample:
    """A sample of distinct inputs. An input keeps its ticket, so most of one night's sample is in the next night's."""

    def __init__(self, size: int) -> None:
        self._reservoir: Reservoir[int] = Reservoir(size)
        self._best: dict[int, tuple[tuple[bool, bool, int], Trace]] = {}
        self.limit = self._reservoir.limit
        """An input with a higher ticket has no place. That is nearly every input of a large window."""

    def offer(self, ticket: int, trace: Trace, has_stored_label: bool) -> None:
        """`ticket` comes from `input_ticket`."""
        if ticket > self.limit:
            return
        held = self._best.get(ticket)
        # Among the rows that share an input, a labelled one is preferred, and a hash decides between the rest.
        rank = (not has_stored_label, trace.expected is None, _hashed(f"{trace.id} {trace.time} {trace.input}", 0))
        if not held and (pushed_out := self._reservoir.add(ticket, ticket)) is not None:
            del self._best[pushed_out]
        self.limit = self._reservoir.limit
        if not held or rank < held[0]:
            self._best[ticket] = rank, trace

    def items(self) -> list[SampledInput]:
        return [SampledInput(ticket, self._best[ticket][1]) for ticket in self._reservoir.items()]


def input_ticket(value: Json, seed: int) -> int | None:
    """The ticket of an input, which ignores letter case and spacing. None for an empty input."""
    text = _content(value)
    return _hashed(text.casefold(), seed) if text else None


def _content(value: Json) -> str:
    if isinstance(value, str):
        tidy = "  " not in value and value.isprintable()  # true of most text, which saves the slow split
        return value.strip() if tidy else " ".join(value.split())
    if isinstance(value, dict | list):
        items = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
        return "".join([f"\2{key}\1{text}\3" for key, each in items if (text := _content(each))])
    return "" if value is None else str(value)


def _hashed(text: str, seed: int) -> int:
    return int.from_bytes(blake2b(f"{seed}:{text}".encode(errors="surrogatepass"), digest_size=16).digest())


def balanced(drawn: list[SampledInput], seed: int) -> list[SampledInput]:
    """Reorder a uniform sample so that its first N items, for any N, have the same mix of tenants and labels."""
    labels = [{path: category(value) for path, value in leaves(each.trace.expected).items()} for each in drawn]
    values: dict[str, list[str]] = defaultdict(list)
    for label in labels:
        for path, value in label.items():
            values[path].append(value)
    # A label that seldom repeats, such as an extracted amount, has no mix to keep.
    paths = sorted(path for path, seen in values.items() if len(set(seen)) * 4 <= len(seen))[:3]
    keys = [(each.trace.tenant, *map(label.get, paths)) for each, label in zip(drawn, labels, strict=True)]

    def spread(members: list[int], depth: int) -> list[int]:
        if depth > len(paths):
            return members
        groups: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
        for member in members:
            groups[keys[member][: depth + 1]].append(member)
        places = []
        for key, group in groups.items():
            # Rounding to the nearest place would shut out every small group. A random offset gives each its chance.
            offset = _hashed(repr(key), seed) / _TICKETS
            places += [((n + offset) / len(group), member) for n, member in enumerate(spread(group, depth + 1))]
        return [member for _, member in sorted(places)]

    return [drawn[member] for member in spread(list(range(len(drawn))), 0)]
