"""Dataset versions, by digest, and the frozen dataset of each daily partition."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from sqlalchemy import Connection, delete, or_, select, update

from eval_assets.errors import BadInput
from eval_assets.model import Case, Finding, Selection
from eval_assets.model.production import ProductionRecord
from eval_assets.store import tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode, encode

_CHUNK = 5000


@dataclass(frozen=True, kw_only=True)
class DatasetVersion:
    """A stored dataset, with what its checks found."""

    digest: str
    name: str
    findings: tuple[Finding, ...] = ()
    selection: Selection | None = None
    """Set if these are only some of the cases of a dataset."""
    policy: str | None = None
    """For a sample of production, the digest of the redaction policy that its cases meet."""
    production: ProductionRecord | None = None


def save(store: Store, cases: Sequence[Case]) -> str:
    """Store a version, unless it is there already, and give its digest. Either way, `prune` counts its age from now."""
    documents = [encode(case) for case in cases]
    hashed = hashlib.sha256()
    for document in documents:
        hashed.update(document.encode())
    digest = hashed.hexdigest()[:32]

    def write(connection: Connection) -> None:
        claim = store.insert(tables.datasets).values(digest=digest, cases=len(cases), created=datetime.now(UTC))
        if connection.scalar(claim.on_conflict_do_nothing().returning(tables.datasets.c.digest)):
            for start in range(0, len(cases), _CHUNK):
                rows = [
                    {
                        "dataset_digest": digest,
                        "position": position,
                        "case_id": case.id,
                        "document": documents[position],
                    }
                    for position, case in enumerate(cases[start : start + _CHUNK], start)
                ]
                connection.execute(tables.cases.insert(), rows)
        else:
            connection.execute(update(tables.datasets).filter_by(digest=digest).values(created=datetime.now(UTC)))

    store.transaction(write)
    return digest


@lru_cache(maxsize=1)
def load(store: Store, digest: str) -> list[Case]:
    """The cases, in order. Each step of a run asks for them, and all get the same list."""
    query = select(tables.cases.c.document).filter_by(dataset_digest=digest).order_by(tables.cases.c.position)
    cases = store.transaction(lambda connection: [decode(text, Case) for text in connection.scalars(query)])
    if not cases and store.value(select(tables.datasets.c.cases).filter_by(digest=digest)) is None:
        raise BadInput(f"dataset {digest[:12]} was pruned from the store. Materialize the tier's dataset again.")
    return cases


def some(store: Store, digest: str, case_ids: Collection[str]) -> list[Case]:
    """These cases, and then their variants."""
    column = tables.cases.c.case_id
    wanted = or_(column.in_(case_ids), *(column.startswith(f"{each}~", autoescape=True) for each in case_ids))
    query = select(tables.cases.c.document).filter_by(dataset_digest=digest).where(wanted)
    return [decode(row.document, Case) for row in store.rows(query.order_by(tables.cases.c.position))]


def frozen(store: Store, tier: str, day: str) -> DatasetVersion | None:
    query = select(tables.partitions.c.document).filter_by(day=day)
    text = next(filter(None, (store.value(query.filter_by(tier=key)) for key in store.keys(tier))), None)
    return decode(text, DatasetVersion) if text else None


def refreeze(store: Store, tier: str, day: str, version: DatasetVersion) -> DatasetVersion:
    """Replace a partition's dataset, because its text may no longer be used as it is."""
    store.put(tables.partitions, tier=store.key(tier), day=day, dataset_digest=version.digest, document=encode(version))
    return version


def thaw(store: Store, tier: str, day: str) -> None:
    store.execute(delete(tables.partitions).filter_by(day=day).where(tables.partitions.c.tier.in_(store.keys(tier))))


def freeze(store: Store, tier: str, day: str, version: DatasetVersion) -> DatasetVersion:
    """Fix a partition's dataset. If another run got there first, its version stands and is returned."""
    row = {"tier": store.key(tier), "day": day, "dataset_digest": version.digest, "document": encode(version)}
    store.execute(store.insert(tables.partitions).values(row).on_conflict_do_nothing())
    return frozen(store, tier, day) or version
