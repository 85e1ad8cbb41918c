"""Values that a store makes once and keeps."""

import secrets

from sqlalchemy import select

from eval_assets.store import tables
from eval_assets.store.connection import Store


def redaction_key(store: Store) -> bytes:
    """The key of the pseudonyms for personal data. Without one, a guessed value could be checked against them."""
    query = select(tables.settings.c.value).filter_by(name="redaction_key")
    if store.value(query) is None:
        row = {"name": "redaction_key", "value": secrets.token_hex(32)}
        store.execute(store.insert(tables.settings).values(row).on_conflict_do_nothing())
    return bytes.fromhex(store.value(query))
