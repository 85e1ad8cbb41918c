"""The cache as it is used for calls about production's rows."""

from collections.abc import Callable, Collection, Mapping
from datetime import timedelta

from eval_assets.model import Json
from eval_assets.store.cache import StoreCache
from eval_assets.store.connection import Store

PREFIX = "production:"
"""Marks the keys of these entries, so that `erase` and the retention period can remove them."""


class ProductionCache:
    """Keeps a reply only if `redact` leaves it as it is. A redacted one would not do: it is not what the model said."""

    def __init__(self, store: Store, redact: Callable[[Json], Json]) -> None:
        self._cache = StoreCache(store)
        self._redact = redact

    def get_many(self, keys: Collection[str]) -> dict[str, Json]:
        return _without_prefix(self._cache.get_many([PREFIX + key for key in keys]))

    def get_recent(self, keys: Collection[str], max_age: timedelta) -> dict[str, Json]:
        return _without_prefix(self._cache.get_recent([PREFIX + key for key in keys], max_age))

    def update(self, values: Mapping[str, Json]) -> None:
        if kept := {PREFIX + key: value for key, value in values.items() if self._redact(value) == value}:
            self._cache.update(kept)


def _without_prefix(found: Mapping[str, Json]) -> dict[str, Json]:
    return {key.removeprefix(PREFIX): value for key, value in found.items()}
