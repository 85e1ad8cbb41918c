"""Trials and grades. A settled row is never overwritten."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, Table, bindparam, func, select, update

from eval_assets.model import Case, Grade, Results, Run, Trial
from eval_assets.privacy.secrets import Secrets, known
from eval_assets.store import datasets, tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode, encode

T = TypeVar("T", Trial, Grade)

_TABLES: dict[type, tuple[Table, str]] = {Trial: (tables.trials, "unreached"), Grade: (tables.grades, "ungraded")}
"""Each with the one status that is not settled."""
_IDS_AT_ONCE = 10_000
CHARGE = (
    update(tables.runs)
    .filter_by(eval_run_id=bindparam("run"))
    .values(
        calls=tables.runs.c.calls + bindparam("more_calls"), spent_usd=tables.runs.c.spent_usd + bindparam("more_usd")
    )
)


def writer(store: Store, eval_run_id: str, kind: type[T]) -> Callable[[Sequence[T], int, float], None]:
    """A function that commits results together with the calls and dollars that went since its last use."""
    table, open_status = _TABLES[kind]
    insert = store.insert(table)
    upsert = insert.on_conflict_do_update(
        index_elements=list(table.primary_key),
        set_={"status": insert.excluded.status, "document": insert.excluded.document},
        where=table.c.status == open_status,
    )
    _, *fields, _ = table.columns.keys()

    def write(results: Sequence[T], calls: int, spent_usd: float) -> None:
        secrets = known()  # for each batch, since a target may load a .env file when it is first called
        rows = [_row(each, fields, secrets) | {"eval_run_id": eval_run_id} for each in results]

        def work(connection: Connection) -> None:
            if rows:
                connection.execute(upsert, rows)
            if calls or spent_usd:
                connection.execute(CHARGE, {"run": eval_run_id, "more_calls": calls, "more_usd": spent_usd})

        store.transaction(work)

    return write


def charge(store: Store, eval_run_id: str, calls: int, spent_usd: float) -> None:
    """Add calls and dollars that come with no result."""
    writer(store, eval_run_id, Trial)([], calls, spent_usd)


def as_graders_see(trials: Sequence[Trial]) -> list[Trial]:
    """The trials as `read` would give them to graders, once they have been written."""
    secrets, (_, *fields, _) = known(), tables.trials.columns.keys()
    return [decode(secrets.restore_json(_row(trial, fields, secrets)["document"]), Trial) for trial in trials]


def _row(result: Trial | Grade, fields: Sequence[str], secrets: Secrets) -> dict[str, Any]:
    columns, plain = {name: getattr(result, name) for name in fields}, encode(result)
    if (document := secrets.scrub_json(plain)) != plain:
        # The names that identify a result stay as they are, even where one of them equals a secret.
        document = json.dumps(json.loads(document) | columns)
    return columns | {"document": document}


def settled(
    store: Store, eval_run_id: str, kind: type[T], case_ids: Collection[str] | None = None
) -> set[tuple[Any, ...]]:
    """The keys, without the run's id, of the rows that no resume will touch."""
    table, open_status = _TABLES[kind]
    _, *key = table.primary_key
    query = select(*key).where(table.c.eval_run_id == eval_run_id, table.c.status != open_status)
    parts = _by_case(query, table, case_ids)
    return store.transaction(lambda connection: {tuple(row) for part in parts for row in connection.execute(part)})


def count(store: Store, run: Run, kind: type[T]) -> Counter[str]:
    """The rows of the planned trials, by status."""
    table, _ = _TABLES[kind]
    query = select(table.c.status, func.count()).where(
        table.c.eval_run_id == run.eval_run_id, table.c.trial < run.trials
    )
    return Counter({row[0]: row[1] for row in store.rows(query.group_by(table.c.status))})


def read(
    store: Store,
    eval_run_id: str,
    kind: type[T],
    *,
    case_ids: Collection[str] | None = None,
    with_secrets: bool = False,
) -> list[T]:
    """A run's trials or grades. `with_secrets` puts back the secrets that this process knows, for graders alone."""
    table, _ = _TABLES[kind]
    query = select(table.c.document).filter_by(eval_run_id=eval_run_id).order_by(*table.primary_key)
    parts, restore = _by_case(query, table, case_ids), known().restore_json if with_secrets else str
    return store.transaction(
        lambda connection: [decode(restore(text), kind) for part in parts for text in connection.scalars(part)]
    )


def load(store: Store, run: Run, case_ids: Collection[str] | None = None) -> Results:
    """All that is stored of a run, or of a few of its cases and their variants."""
    if case_ids is not None:
        return of_cases(store, run, datasets.some(store, run.dataset_digest, case_ids))
    trials, grades = read(store, run.eval_run_id, Trial), read(store, run.eval_run_id, Grade)
    return Results(run=run, cases=datasets.load(store, run.dataset_digest), trials=trials, grades=grades)


def of_cases(store: Store, run: Run, cases: list[Case]) -> Results:
    case_ids = [case.id for case in cases]
    return Results(
        run=run,
        cases=cases,
        trials=read(store, run.eval_run_id, Trial, case_ids=case_ids),
        grades=read(store, run.eval_run_id, Grade, case_ids=case_ids),
    )


def _by_case(query: Select[Any], table: Table, case_ids: Collection[str] | None) -> list[Select[Any]]:
    """The query for these cases or for all, in parts, since SQLite takes only so many parameters."""
    if case_ids is None:
        return [query]
    ids = sorted(case_ids)
    return [query.where(table.c.case_id.in_(ids[at : at + _IDS_AT_ONCE])) for at in range(0, len(ids), _IDS_AT_ONCE)]
