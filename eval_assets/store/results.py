"""Trials and grades. A settled row is never overwritten."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, Select, Table, bindparam, func, select, update

from eval_assets.model import Case, Grade, Results, Run, Trial, TrialStatus
from eval_assets.privacy.secrets import Secrets, known
from eval_assets.store import datasets, tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode, encode
from eval_assets.support.chunks import chunks

T = TypeVar("T", Trial, Grade)
Query = TypeVar("Query", bound=Select[*tuple[Any, ...]])

_TABLES: dict[type, tuple[Table, str]] = {Trial: (tables.trials, "unreached"), Grade: (tables.grades, "ungraded")}
"""Each with the one status that is not settled."""
CASES_AT_ONCE = 1000
"""The cases whose rows one query reads."""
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
    secrets = known()
    return [decode(secrets.restore_json(document), Trial) for document in _documents(trials, secrets)]


def without_secrets(trials: Sequence[Trial]) -> list[Trial]:
    """Stored trials without the secrets that have become known since they were written."""
    return [decode(document, Trial) for document in _documents(trials, known())]


def _documents(trials: Sequence[Trial], secrets: Secrets) -> list[str]:
    """The trials as they would be stored."""
    _, *fields, _ = tables.trials.columns.keys()
    return [_row(trial, fields, secrets)["document"] for trial in trials]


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


def has_completed_trial(store: Store, eval_run_id: str) -> bool:
    query = select(tables.trials.c.case_id).filter_by(eval_run_id=eval_run_id, status="completed")
    return store.value(query.limit(1)) is not None


def trial_statuses(
    store: Store, eval_run_id: str, case_ids: Collection[str] | None = None
) -> list[tuple[str, int, TrialStatus]]:
    """The case's id, the number and the status of each stored trial, in the order in which `read` gives them."""
    table = tables.trials
    query = select(table.c.case_id, table.c.trial, table.c.status).filter_by(eval_run_id=eval_run_id)
    parts = _by_case(query.order_by(*table.primary_key), table, case_ids)
    return store.transaction(
        lambda connection: [
            (row[0], row[1], cast(TrialStatus, sys.intern(row[2])))
            for part in parts
            for row in connection.execute(part)
        ]
    )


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
    return _read(store, eval_run_id, kind, known().restore_json if with_secrets else str, case_ids)


def trial_reader(store: Store, eval_run_id: str) -> Callable[[Collection[str]], list[Trial]]:
    """A function that reads some cases' trials for graders. It puts back the secrets that are known at this moment."""
    return partial(_read, store, eval_run_id, Trial, known().restore_json)


def _read(
    store: Store, eval_run_id: str, kind: type[T], restore: Callable[[str], str], case_ids: Collection[str] | None
) -> list[T]:
    table, _ = _TABLES[kind]
    query = select(table.c.document).filter_by(eval_run_id=eval_run_id).order_by(*table.primary_key)
    parts = _by_case(query, table, case_ids)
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


def _by_case(query: Query, table: Table, case_ids: Collection[str] | None) -> list[Query]:
    """The query for these cases or for all, in parts, since SQLite takes only so many parameters."""
    if case_ids is None:
        return [query]
    return [query.where(table.c.case_id.in_(ids)) for ids in chunks(sorted(case_ids), CASES_AT_ONCE)]
