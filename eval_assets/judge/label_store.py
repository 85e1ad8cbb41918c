"""Stores labels, exported items and the judge's validations in SQL."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import get_args

from sqlalchemy import ColumnElement, delete, select

from eval_assets.judge.consensus import expected_answers
from eval_assets.judge.labels import Item, ItemKind, Label
from eval_assets.model import Json
from eval_assets.model.scorecard import Validation
from eval_assets.privacy.secrets import known
from eval_assets.store import tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode, encode

_labels = tables.labels
_EXPORTED = "exported"


def save(store: Store, given: Sequence[Label]) -> None:
    """Save all of the labels or none. Each replaces its labeller's earlier label of that item."""
    _write(store, [(store.shared_key(each.item.kind), each.item.id, each.labeller, encode(each)) for each in given])


def load(store: Store, kind: ItemKind | None = None) -> list[Label]:
    """The labels of one kind, or of both, oldest first."""
    query = select(_labels.c.document).where(_of_kind(store, kind))
    ordered = query.order_by(_labels.c.created, _labels.c.subject, _labels.c.labeller)
    labels = (decode(row.document, Label) for row in store.rows(ordered))
    # A labeller may have labelled an item both before and after the project got its name.
    return list({(label.item.id, label.labeller): label for label in labels}.values())


def _of_kind(store: Store, kind: ItemKind | None) -> ColumnElement[bool]:
    kinds = [kind] if kind else get_args(ItemKind)
    return _labels.c.kind.in_([key for each in kinds for key in store.shared_keys(each)])


def expected_by_source(store: Store) -> dict[str, Json]:
    """The stored expected answers that no labeller disputes, by the id of the production row."""
    return expected_answers(load(store, "expected"))


def remove(store: Store, labeller: str, item: Item | None = None) -> int:
    """Delete a labeller's label of one item, or all of their labels, and say how many."""
    statement = delete(_labels).where(_of_kind(store, None)).filter_by(labeller=labeller)
    statement = statement.filter_by(subject=item.id) if item else statement
    return store.transaction(lambda connection: connection.execute(statement).rowcount)


def note_exported(store: Store, items: Iterable[Item]) -> None:
    """Remember the items of an export. When the file comes back, its cells may be rewritten and the run pruned."""
    _write(store, [(_EXPORTED, item.id, "", encode(item)) for item in {item.id: item for item in items}.values()])


def exported(store: Store) -> dict[str, Item]:
    rows = store.rows(select(_labels.c.subject, _labels.c.document).filter_by(kind=_EXPORTED))
    return {row.subject: decode(row.document, Item) for row in rows}


def _write(store: Store, rows: Sequence[tuple[str, str, str, str]]) -> None:
    insert, scrub, now = store.insert(_labels), known().scrub_json, datetime.now(UTC)
    upsert = insert.on_conflict_do_update(
        index_elements=list(_labels.primary_key),
        set_={"created": insert.excluded.created, "document": insert.excluded.document},
    )
    values = [
        {"kind": kind, "subject": subject, "labeller": labeller, "created": now, "document": scrub(document)}
        for kind, subject, labeller, document in rows
    ]
    if values:
        store.transaction(lambda connection: connection.execute(upsert, values))


def validations(store: Store) -> dict[str, Validation]:
    """The validation that stands for each judge grader, by the grader's digest."""
    rows = store.rows(select(tables.validations.c.grader_digest, tables.validations.c.document))
    return {row.grader_digest: Validation.model_validate_json(row.document) for row in rows}


def record_validation(store: Store, grader_digest: str, validation: Validation) -> None:
    document = validation.model_dump_json()
    store.put(tables.validations, grader_digest=grader_digest, created=datetime.now(UTC), document=document)
