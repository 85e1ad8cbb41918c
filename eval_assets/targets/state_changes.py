"""What a trial changed in its environment. Only the changes are stored, since the state may be a whole database."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from eval_assets.model import Json, StateChange, as_text
from eval_assets.privacy.secrets import scrub
from eval_assets.support.wording import clipped

_MOST_CHANGES = 50
_MOST_CHARACTERS = 2000


def state_changes(before: Json, after: Json) -> tuple[StateChange, ...]:
    changes = _changes("", before, after)
    kept = tuple(islice(changes, _MOST_CHANGES))
    if more := sum(1 for _ in changes):
        return (*kept, StateChange(path="...", after=f"and {more:,} more changes"))
    return kept


def _changes(path: str, before: Json, after: Json) -> Iterator[StateChange]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _changes(f"{path}.{key}" if path else key, before.get(key), after.get(key))
        return
    old, new = _lines(before), _lines(after)
    removed, added = _missing(old, new), _missing(new, old)
    if not removed and not added:  # only the order has changed
        removed, added = old, new
    yield StateChange(path=path, before=_text(removed), after=_text(added))


def _lines(value: Json) -> list[str]:
    """The lines of a text, or the items of a list."""
    if value is None:
        return []
    return list(map(as_text, value)) if isinstance(value, list) else as_text(value).split("\n")


def _missing(lines: list[str], others: list[str]) -> list[str]:
    return list((Counter(lines) - Counter(others)).elements())


def _text(lines: list[str]) -> str | None:
    # Secrets go before the cut, since the store would not recognise half of one.
    return clipped(scrub("\n".join(lines)), _MOST_CHARACTERS) if lines else None
