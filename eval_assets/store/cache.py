"""Values kept by a digest of all that they depend on: model replies and dataset validations."""

import json
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from sqlalchemy import bindparam, select

from eval_assets.model import Json
from eval_assets.secrets import scrubber
from eval_assets.store import tables
from eval_assets.store.connection import Store

_cache = tables.cache
_GET = select(_cache.c.key, _cache.c.document).where(_cache.c.key.in_(bindparam("keys", expanding=True)))


class StoreCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._scrub = scrubber()
        insert = store.insert(_cache)
        newer = {"created": insert.excluded.created, "document": insert.excluded.document}
        self._upsert = insert.on_conflict_do_update(index_elements=[_cache.c.key], set_=newer)

    def get_many(self, keys: Collection[str]) -> dict[str, Json]:
        rows = self._store.transaction(lambda connection: connection.execute(_GET, {"keys": list(keys)}).all())
        return {key: json.loads(text) for key, text in rows}

    def update(self, values: Mapping[str, Json]) -> None:
        now = datetime.now(UTC)
        # In order, or two runs that write the same keys could deadlock.
        rows = [
            {"key": key, "created": now, "document": self._scrub(json.dumps(values[key]))} for key in sorted(values)
        ]
        self._store.transaction(lambda connection: connection.execute(self._upsert, rows))
