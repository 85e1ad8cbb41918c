"""The images and PDFs of datasets. Each is stored once by its digest, however many cases and versions use it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import delete, or_, select, update

from eval_assets.errors import BadInput
from eval_assets.model.media import Media, media_in
from eval_assets.store import tables
from eval_assets.store.connection import Store

_media = tables.media
_DIGESTS_AT_ONCE = 500


def save(store: Store, files: Mapping[Media, Path]) -> None:
    """Store those that are new, one at a time. For all of them, `prune` counts the age from now."""
    digests, now = [media.digest for media in files], datetime.now(UTC)
    known: set[str] = set()
    for start in range(0, len(digests), _DIGESTS_AT_ONCE):
        is_among = _media.c.digest.in_(digests[start : start + _DIGESTS_AT_ONCE])
        store.execute(update(_media).where(is_among).values(created=now))
        known.update(row.digest for row in store.rows(select(_media.c.digest).where(is_among)))
    for media, path in files.items():
        if media.digest not in known:
            if Media.of(content := path.read_bytes()) != media:
                raise BadInput(f"{path} changed while the dataset was being read. Run again.")
            row = store.insert(_media).values(digest=media.digest, created=now, content=content)
            store.execute(row.on_conflict_do_nothing())


def read(store: Store, digest: str) -> bytes | None:
    content: bytes | None = store.value(select(_media.c.content).filter_by(digest=digest))
    return content


def remove_unused(store: Store, before: datetime) -> None:
    """Remove those that were last saved before then, and that no stored case or label refers to."""
    is_old = _media.c.created < before
    if not (unused := {row.digest for row in store.rows(select(_media.c.digest).where(is_old))}):
        return
    for document in (tables.cases.c.document, tables.labels.c.document):
        refers = or_(document.contains("[image/"), document.contains("[application/pdf "))
        for row in store.rows(select(document).where(refers)):
            unused -= {media.digest for media in media_in(row.document)}
    for digest in unused:
        store.execute(delete(_media).filter_by(digest=digest).where(is_old))
