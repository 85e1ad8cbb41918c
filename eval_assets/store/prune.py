"""Removes old runs and what only they needed, and gives the space back."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, delete, func, select

from eval_assets.errors import BadInput
from eval_assets.model.outcomes import Outcomes
from eval_assets.store import media, tables
from eval_assets.store.connection import Store
from eval_assets.support.home import report_folder

_runs, _datasets, _partitions, _cache = tables.runs, tables.datasets, tables.partitions, tables.cache
_ROWS_AT_ONCE = 10_000
_PAGES_AT_ONCE = 10_000
_IN_PROGRESS = "it is in progress"


@dataclass
class Pruned:
    runs: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """The old runs that stay, each with the reason."""
    partitions: int = 0
    datasets: int = 0
    cache_entries: int = 0


def prune(store: Store, home: Path, before: datetime, needed: Mapping[str, str], *, dry_run: bool) -> Pruned:
    """`needed` has further runs to keep, with the reason. Each removal is whole, so it can be stopped at any point."""
    old, kept = _sort_runs(store, before, needed)
    done = Pruned(kept=kept)
    for eval_run_id in old:
        if store.is_held(eval_run_id) or not (dry_run or _remove_run(store, home, eval_run_id)):
            done.kept[eval_run_id] = _IN_PROGRESS
        else:
            done.runs.append(eval_run_id)

    gone = set(done.runs)
    rows = store.rows(select(_runs.c.eval_run_id, _runs.c.dataset_digest))
    used = {row.dataset_digest for row in rows if row.eval_run_id not in gone}
    unused = {row.digest for row in store.rows(select(_datasets.c.digest).where(_datasets.c.created < before))} - used
    stale = _cache.c.created < before
    done.partitions = sum(row.dataset_digest in unused for row in store.rows(select(_partitions.c.dataset_digest)))
    done.datasets, done.cache_entries = len(unused), store.value(select(func.count()).where(stale))
    if not dry_run:
        for digest in unused:
            store.transaction(partial(_remove_dataset, digest=digest, before=before))
        media.remove_unused(store, before)
        store.execute(delete(tables.steps).where(tables.steps.c.created < before))
        some = delete(_cache).where(_cache.c.key.in_(select(_cache.c.key).where(stale).limit(_ROWS_AT_ONCE)))
        while store.transaction(lambda connection: connection.execute(some).rowcount):
            pass
        give_space_back(store)
    return done


def _sort_runs(store: Store, before: datetime, needed: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The old runs that can go, and those that are needed, with the reason."""
    is_old = func.coalesce(_runs.c.finished, _runs.c.created) < before
    query = select(_runs.c.eval_run_id, _runs.c.evaluated_commit, is_old.label("old"))
    rows = store.rows(query.where(store.lists_run).order_by(_runs.c.created))
    approved = store.rows(select(tables.approvals.c.eval_run_id))
    reasons = {row.eval_run_id: "it earned an approval" for row in approved}
    documents = (row.document for row in store.rows(select(tables.baselines.c.document)))
    stored = (each for text in documents for each in Outcomes.model_validate_json(text).source_runs())
    reasons |= dict.fromkeys(stored, "a baseline uses its trials") | dict(needed)
    # Any commit can be tried again, and its earlier attempts must still be there to be pooled with the new one.
    attempts = {row.eval_run_id for row in store.rows(select(tables.attempts.c.eval_run_id))}
    for row in rows:
        if row.evaluated_commit or row.eval_run_id in attempts:
            reasons.setdefault(row.eval_run_id, "it is an attempt at a release")
    old = [row.eval_run_id for row in rows if row.old]
    return [each for each in old if each not in reasons], {each: reasons[each] for each in old if each in reasons}


def _remove_run(store: Store, home: Path, eval_run_id: str) -> bool:
    def remove_rows(connection: Connection) -> None:
        for table in (tables.batches, tables.grades, tables.trials, _runs):
            connection.execute(delete(table).filter_by(eval_run_id=eval_run_id))

    with ExitStack() as stack:
        try:
            stack.enter_context(store.hold(eval_run_id))
        except BadInput:
            return False
        folder = report_folder(home, eval_run_id).resolve()
        # An id that came from a run tag in the UI can be any text, such as `..`.
        if folder.is_dir() and (folder.parent, folder.name) == ((home / "runs").resolve(), eval_run_id):
            shutil.rmtree(folder)
        store.transaction(remove_rows)
    return True


def _remove_dataset(connection: Connection, digest: str, before: datetime) -> None:
    """Unless a run has saved or begun to use it meanwhile."""
    idle = (_datasets.c.created < before) & ~select(_runs).filter_by(dataset_digest=digest).exists()
    if connection.execute(delete(_datasets).filter_by(digest=digest).where(idle)).rowcount:
        for table in (tables.cases, _partitions):
            connection.execute(delete(table).filter_by(dataset_digest=digest))


def give_space_back(store: Store) -> None:
    """Neither way needs free disk or keeps other runs waiting, as SQLite's VACUUM and Postgres's VACUUM FULL would."""
    if store.is_sqlite:
        with closing(store.engine.raw_connection()) as connection:
            (free,) = connection.execute("PRAGMA freelist_count").fetchone()
            for _ in range(0, free, _PAGES_AT_ONCE):
                connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
            connection.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
    else:
        with store.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as session:
            session.exec_driver_sql(f"VACUUM {', '.join(tables.metadata.tables)}")
