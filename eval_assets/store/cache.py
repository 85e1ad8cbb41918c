"""Values kept by a digest of all that they depend on: model replies and dataset validations."""

import json
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta

from sqlalchemy import Executable, bindparam, select

from eval_assets.model import Json
from eval_assets.privacy.secrets import known
from eval_assets.store import tables
from eval_assets.store.connection import Store

_cache = tables.cache
_GET = select(_cache.c.key, _cache.c.document).where(_cache.c.key.in_(bindparam("keys", expanding=True)))
_GET_RECENT = _GET.where(_cache.c.created >= bindparam("since"))


class StoreCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        insert = store.insert(_cache)
        newer = {"created": insert.excluded.created, "document": insert.excluded.document}
        self._upsert = insert.on_conflict_do_update(index_elements=[_cache.c.key], set_=newer)

    def get_many(self, keys: Collection[str]) -> dict[str, Json]:
        return self._read(_GET, keys=list(keys))

    def get_recent(self, keys: Collection[str], max_age: timedelta) -> dict[str, Json]:
        return self._read(_GET_RECENT, keys=list(keys), since=datetime.now(UTC) - max_age)

    def update(self, values: Mapping[str, Json]) -> None:
        now, scrub = datetime.now(UTC), known().scrub_json
        # In order, or two runs that write the same keys could deadlock.
        rows = [{"key": key, "created": now, "document": scrub(json.dumps(values[key]))} for key in sorted(values)]
        self._store.transaction(lambda connection: connection.execute(self._upsert, rows))

    def _read(self, query: Executable, **parameters: object) -> dict[str, Json]:
        """Secrets stay marked. A model could write a mark itself, and would then get the secret handed to its tools."""
        rows = self._store.transaction(lambda connection: connection.execute(query, parameters).all())
        return {key: json.loads(text) for key, text in rows}
