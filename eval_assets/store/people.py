"""Which people each stored input is about, and who has been erased. People are only ever stored as keyed hashes."""

import json
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from sqlalchemy import func, select

from eval_assets.model import Json, digest
from eval_assets.store import tables
from eval_assets.store.connection import Store

_people, _erased = tables.people, tables.erased_people


def input_key(source: str, input: Json) -> tuple[str, str]:
    """What finds a row again in a case, a label or a daily report. A row's id would not do: projects share ids."""
    return digest(input), digest(source)


def link(store: Store, links: Iterable[tuple[str, tuple[str, str]]]) -> None:
    """Each link is a person's hash and an `input_key`."""
    rows = [{"person": person, "input_digest": key[0], "source_digest": key[1]} for person, key in sorted(links)]
    if rows:
        store.transaction(lambda connection: connection.execute(store.insert(_people).on_conflict_do_nothing(), rows))


def input_keys(store: Store, people: Collection[str]) -> set[tuple[str, str]]:
    query = select(_people.c.input_digest, _people.c.source_digest).where(_people.c.person.in_(people))
    return {(row.input_digest, row.source_digest) for row in store.rows(query)}


def known(store: Store) -> set[str]:
    return {row.person for row in store.rows(select(_people.c.person).distinct())}


def erased(store: Store) -> set[str]:
    return {row.person for row in store.rows(select(_erased.c.person))}


def last_erasure(store: Store) -> datetime | None:
    time: datetime | None = store.value(select(func.max(_erased.c.created)))
    return time


def mark_erased(store: Store, people: Collection[str], run_ids: Collection[str] = ()) -> list[str]:
    """Record that these people are erased, and from which runs. Returns those runs together with the earlier ones."""
    rows = store.rows(select(_erased.c.document).where(_erased.c.person.in_(people)))
    all_runs = sorted({*run_ids, *(each for row in rows for each in json.loads(row.document))})
    for person in people:
        store.put(_erased, person=person, created=datetime.now(UTC), document=json.dumps(all_runs))
    return all_runs
