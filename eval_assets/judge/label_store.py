"""Labels, and the validations of the judge that rest on them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from typing import Literal

from sqlalchemy import delete, select

from eval_assets.graders import Subject
from eval_assets.model import Json
from eval_assets.model.scorecard import Validation
from eval_assets.privacy.secrets import known
from eval_assets.store import tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode, encode
from eval_assets.support.equality import normalised

Kind = Literal["verdict", "expected"]
MadeBy = Literal["person", "model"]

_labels = tables.labels
_EXPORTED = "exported"


@dataclass(frozen=True, kw_only=True, slots=True)
class Item:
    """What a label answers, with all that the labeller is shown, so that it outlives the run that it came from."""

    id: str
    kind: Kind
    name: str
    """A judge grader, as `tone/judge`, or a label, as `expected.team`."""
    about: str
    """The digest of the grader's question, or the id of the production row."""
    question: str
    source: str = ""
    input: Json = None
    reference: Json = None
    answer: Json = None
    path: str | None = None
    """Where in `expected` the label goes."""
    requires: tuple[str | None, ...] = ()
    """The paths that a grader would take to be empty if the row had other labels and not these."""

    @property
    def subject(self) -> Subject:
        return Subject(input=self.input, reference=self.reference, answer=self.answer)


@dataclass(frozen=True, kw_only=True, slots=True)
class Label:
    item: Item
    value: Json
    """The expected answer, or whether the answer to the judge's question is yes."""
    labeller: str
    made_by: MadeBy


def save(store: Store, given: Sequence[Label]) -> None:
    """All of them or none. Each replaces its labeller's earlier label of that item."""
    _write(store, [(each.item.kind, each.item.id, each.labeller, encode(each)) for each in given])


def load(store: Store, kind: Kind | None = None) -> list[Label]:
    """Oldest first."""
    query = select(_labels.c.document).where(_labels.c.kind == kind if kind else _labels.c.kind != _EXPORTED)
    ordered = query.order_by(_labels.c.created, _labels.c.subject, _labels.c.labeller)
    return [decode(row.document, Label) for row in store.rows(ordered)]


def remove(store: Store, labeller: str, item: Item | None = None) -> int:
    """Delete a labeller's label of one item, or all of their labels, and say how many."""
    statement = delete(_labels).where(_labels.c.kind != _EXPORTED).filter_by(labeller=labeller)
    statement = statement.filter_by(subject=item.id) if item else statement
    return store.transaction(lambda connection: connection.execute(statement).rowcount)


def note_exported(store: Store, items: Iterable[Item]) -> None:
    """Keep what went out in a file, since a spreadsheet rewrites cells and the run may be gone when it comes back."""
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


def by_item(given: Iterable[Label]) -> dict[str, list[Label]]:
    grouped = defaultdict(list)
    for label in given:
        grouped[label.item.id].append(label)
    return dict(grouped)


def spelling(value: Json) -> str:
    """Equal for two labels that say the same."""
    return ", ".join(sorted(map(spelling, value))) if isinstance(value, list) else normalised(value)


def agreed(values: Sequence[Json]) -> Json:
    """What the values say together, or None if they contradict each other. Objects may each give other fields."""
    if all(isinstance(value, dict) and value for value in values):
        parts = defaultdict(list)
        for key, part in (pair for value in values for pair in value.items() if pair[1] is not None):
            parts[key].append(part)
        merged = {key: agreed(each) for key, each in parts.items()}
        return None if None in merged.values() else merged
    return values[0] if len(set(map(spelling, values))) == 1 else None


def undisputed(given: Iterable[Label]) -> list[tuple[Item, Json]]:
    """The gold set, in the order of the items' ids, which is a random one."""
    found = ((each[0].item, agreed([one.value for one in each])) for _, each in sorted(by_item(given).items()))
    return [(item, value) for item, value in found if value is not None]


def expected_by_source(store: Store) -> dict[str, Json]:
    """The expected answers that no labeller disputes, by the id of the production row."""
    rows = defaultdict(list)
    for item, value in undisputed(load(store, "expected")):
        rows[item.about].append((item, value))
    found = {}
    for source, parts in rows.items():
        paths = {item.path for item, _ in parts}
        if all(paths.issuperset(item.requires) for item, _ in parts):
            found[source] = agreed([_nested(item.path, value) for item, value in parts])
    return {source: expected for source, expected in found.items() if expected is not None}


def _nested(path: str | None, value: Json) -> Json:
    return reduce(lambda inner, key: {key: inner}, reversed(path.split(".")) if path else (), value)


def validations(store: Store) -> dict[str, Validation]:
    """The validation that stands for each judge grader, by the grader's digest."""
    rows = store.rows(select(tables.validations.c.grader_digest, tables.validations.c.document))
    return {row.grader_digest: Validation.model_validate_json(row.document) for row in rows}


def record_validation(store: Store, grader_digest: str, validation: Validation) -> None:
    document = validation.model_dump_json()
    store.put(tables.validations, grader_digest=grader_digest, created=datetime.now(UTC), document=document)
