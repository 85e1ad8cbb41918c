"""A seeded random draw from a stream, which depends on the rows' content and never on their order."""

from collections import defaultdict
from hashlib import blake2b
from heapq import heappush, heapreplace
from typing import NamedTuple

from eval_assets.cases.labels import leaves
from eval_assets.model import Json, Trace
from eval_assets.production.label_mix import category

_TICKETS = 2**128


class Drawn(NamedTuple):
    ticket: int
    trace: Trace


def ticket(value: Json, seed: int) -> int | None:
    """A random number that belongs to this input, whatever its letter case and spacing. None for an empty input."""
    text = _content(value)
    return _hashed(text.casefold(), seed) if text else None


def _content(value: Json) -> str:
    if isinstance(value, str):
        tidy = "  " not in value and value.isprintable()  # most text is, and splitting it is the dearest step
        return value.strip() if tidy else " ".join(value.split())
    if isinstance(value, dict | list):
        items = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
        return "".join([f"\2{key}\1{text}\3" for key, each in items if (text := _content(each))])
    return "" if value is None else str(value)


def _hashed(text: str, seed: int) -> int:
    return int.from_bytes(blake2b(f"{seed}:{text}".encode(errors="surrogatepass"), digest_size=16).digest())


class Pool:
    """The distinct inputs with the lowest tickets: a uniform sample, most of which is still there the next night."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._highest_first: list[int] = []
        self._kept: dict[int, tuple[tuple[bool, bool, int], Trace]] = {}

    def offer(self, number: int, trace: Trace, stored_label: bool) -> None:
        full = len(self._kept) == self._size
        if full and number > -self._highest_first[0]:
            return
        # Of the rows that share an input, a labelled one stands for them all, and chance decides the rest.
        rank = (not stored_label, trace.expected is None, _hashed(f"{trace.id} {trace.time} {trace.input}", 0))
        if number in self._kept:
            if rank >= self._kept[number][0]:
                return
        elif full:
            del self._kept[-heapreplace(self._highest_first, -number)]
        else:
            heappush(self._highest_first, -number)
        self._kept[number] = rank, trace

    def drawn(self) -> list[Drawn]:
        return [Drawn(number, self._kept[number][1]) for number in sorted(self._kept)]


def balanced(drawn: list[Drawn], seed: int) -> list[Drawn]:
    """Reorder a uniform sample so that however many are taken from its front, tenants and labels have their shares."""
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
