"""Removes production's text once it is older than `production.keep_days`."""

import sqlite3
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, func, select

from eval_assets.erasure.daily_reports import remove_quotes
from eval_assets.erasure.removal import Removal, datasets_of_other_projects, overwrite_free_space
from eval_assets.erasure.report_files import ReportFiles
from eval_assets.model import Case
from eval_assets.production.source import Production
from eval_assets.store import Store, datasets, tables
from eval_assets.store.documents import decode
from eval_assets.store.production_cache import PREFIX

EXPIRED = "[expired]"


def expire(store: Store, production: Production, files: ReportFiles) -> Counter[str]:
    """Remove the project's text that is too old, and count it. `files` also says whether this is a dry run."""
    if production.keep_days is None:
        return Counter()
    before = datetime.now(UTC) - timedelta(days=production.keep_days)
    if "keep_days" not in production.model_fields_set and _first_applied(store) > before:
        return Counter()
    removal = Removal(store, EXPIRED, _old_samples(store, before), keeps_classes=True)
    counts, reports, cache = removal.counts(), tables.daily_reports, tables.cache
    is_own = reports.c.kind.in_([*store.shared_keys("shadow"), *store.shared_keys("failure_patterns")])
    is_old = is_own & (reports.c.created < before)
    counts["daily reports"] = remove_quotes(store, is_old, lambda *_: True, EXPIRED, dry_run=files.dry_run)
    is_stale = cache.c.key.startswith(PREFIX) & (cache.c.created < before)
    counts["cached replies"] = store.value(select(func.count()).where(is_stale))
    if not files.dry_run:
        store.execute(delete(cache).where(is_stale))
        removal.apply()
    files.rewrite(removal.by_run)
    if counts.total() and store.is_sqlite and not files.dry_run:
        with suppress(sqlite3.OperationalError):  # a busy store or a full disk; the next text to expire tries again
            overwrite_free_space(store)
    return counts


def _first_applied(store: Store) -> datetime:
    """The default period starts when a store first meets it, so that an upgrade removes nothing at once."""
    row = {"name": "retention_since", "value": datetime.now(UTC).isoformat()}
    store.execute(store.insert(tables.settings).values(row).on_conflict_do_nothing())
    return datetime.fromisoformat(store.value(select(tables.settings.c.value).filter_by(name=row["name"])))


def _old_samples(store: Store, before: datetime) -> dict[str, set[str]]:
    """By dataset, the ids of its cases. While a run is working on any of them, they all wait for the next time."""
    first_cases = (
        select(tables.cases.c.dataset_digest, tables.cases.c.document)
        .join(tables.datasets, tables.datasets.c.digest == tables.cases.c.dataset_digest)
        .where(tables.cases.c.position == 0, tables.datasets.c.created < before)
    )
    first = {row.dataset_digest: decode(row.document, Case) for row in store.rows(first_cases)}
    old = {dataset for dataset, case in first.items() if case.stratum and case.input != EXPIRED}
    old -= datasets_of_other_projects(store)
    expiring = {dataset: datasets.load(store, dataset) for dataset in old}
    found = {dataset: {case.id for case in cases} for dataset, cases in expiring.items()}
    # A later night may have kept a copy of a case, to compare with its baseline. The copy is as old as the case.
    inputs = {(case.source, case.input_digest()) for cases in expiring.values() for case in cases if not case.erased}
    held = select(tables.cases).where(tables.cases.c.document.contains('"stratum":"held"'))
    for row in store.rows(held) if inputs else ():
        case = decode(row.document, Case)
        if (case.source, case.input_digest()) in inputs:
            found.setdefault(row.dataset_digest, set()).add(case.id)
    using = store.rows(select(tables.runs.c.eval_run_id, tables.runs.c.dataset_digest))
    is_in_use = any(row.dataset_digest in found and store.is_held(row.eval_run_id) for row in using)
    return {} if is_in_use else found
