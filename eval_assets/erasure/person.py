"""Erases one person from every project in the store, and from the reports that were written from it."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Column, ColumnElement, Executable, Text, and_, delete, func, or_, select, true, update

from eval_assets.erasure.daily_reports import remove_quotes
from eval_assets.erasure.mentions import ERASED, Mentions
from eval_assets.erasure.removal import Removal, datasets_of_other_projects, overwrite_free_space
from eval_assets.erasure.report_files import ReportFiles
from eval_assets.model import Json, Trace, as_text, digest
from eval_assets.privacy.erased_phrases import phrase_hashes
from eval_assets.privacy.people import is_about, person_hash
from eval_assets.store import Store, datasets, media, people, settings, tables
from eval_assets.store.production_cache import PREFIX

_DISTINCTIVE_INPUT = 20
"""A copy of an input, such as a promoted row, is recognised from this many characters. Anyone may write "hello"."""


@dataclass
class Erased:
    counts: Counter[str] = field(default_factory=Counter)
    runs: list[str] = field(default_factory=list)
    runs_ever: list[str] = field(default_factory=list)
    """With the runs of any earlier attempt. Empty in a dry run."""
    file_rows: list[str] = field(default_factory=list)
    """The places in dataset files that cases of the person were read from."""
    named_cases: list[str] = field(default_factory=list)
    """The cases whose id names the person. Ids stay, since scores and baselines refer to them."""
    is_tenant: bool = False
    log_is_in_use: bool = False
    """Another process kept SQLite's write-ahead log from being emptied."""


class Person:
    """Recognises what is stored about someone who is known by these user ids or e-mail addresses."""

    def __init__(self, store: Store, identifiers: Sequence[str], *, was_redacted: bool) -> None:
        self._key = settings.redaction_key(store)
        self.hashes = {person_hash(self._key, each) for each in identifiers}
        self.phrase_hashes = phrase_hashes(self._key, identifiers)
        self.mentions = Mentions(self._key, identifiers, was_redacted=was_redacted)
        self._input_keys = people.input_keys(store, self.hashes)
        self._inputs = {input for input, _ in self._input_keys}
        self.row_ids: set[str] = set()
        """The ids of their rows in this project's production."""

    def find_rows(self, traces: Iterable[Trace]) -> None:
        """Production itself knows the rows that were stored with no link to a person, as the first release did."""
        self.row_ids |= {trace.id for trace in traces if is_about(self._key, trace, self.hashes)}

    @property
    def has_rows(self) -> bool:
        """Whether rows are known to be theirs, and not only to mention them. Later rows will then be recognised too."""
        return bool(self._input_keys or self.row_ids)

    def add_input(self, source: str, input: Json) -> None:
        self._input_keys.add(people.input_key(source, input))
        self._inputs.add(digest(input))

    def owns(self, holder: dict[str, Json]) -> bool:
        """Whether a case, a labelled item, a shadow's row or a line of a report is theirs, or mentions them."""
        input = holder.get("input")
        if digest(input) in self._inputs:
            is_their_row = people.input_key(holder.get("source", ""), input) in self._input_keys
            if is_their_row or (not holder.get("stratum") and len(as_text(input)) >= _DISTINCTIVE_INPUT):
                return True
        return self.mentions.occur_in(holder)


def erase(store: Store, person: Person, files: ReportFiles) -> Erased:
    """`files` also says whether this is a dry run. It is safe to repeat, and then finishes what was cut short."""
    dry_run, done = files.dry_run, Erased()
    if not dry_run:
        # This comes first, so that no sample that starts now takes them in.
        people.mark_erased(store, person.hashes | person.phrase_hashes)
    removal = Removal(store, ERASED, _their_cases(store, person, done), _results_that_mention(store, person))
    done.counts, done.runs = removal.counts(), list(removal.by_run)
    done.counts["labels"] = _erase_labels(store, person, dry_run)
    own_kinds = {*store.shared_keys("shadow"), *store.shared_keys("failure_patterns")}

    def is_theirs(kind: str, quoted: Json) -> bool:
        return person.owns(quoted) or (kind in own_kinds and quoted["trace_id"] in person.row_ids)

    done.counts["daily reports"] = remove_quotes(store, true(), is_theirs, ERASED, dry_run=dry_run)
    done.counts["cached replies"] = _erase_cache(store, person, done.runs, dry_run)
    run_ids = done.runs
    if not dry_run:
        # With the runs of any earlier attempt, which may not have got as far as their reports.
        run_ids = done.runs_ever = people.mark_erased(store, person.hashes, done.runs)
        removal.apply()
        media.remove_unused(store, datetime.now(UTC))
        done.counts["mentions in other records"] = _erase_mentions(store, person.mentions, done)
    files.rewrite(run_ids)
    files.delete_where(person.owns)
    if not dry_run:
        done.log_is_in_use = not overwrite_free_space(store)
    return done


def _their_cases(store: Store, person: Person, done: Erased) -> dict[str, set[str]]:
    """By dataset, the ids of their cases and of the variants of those."""
    foreign, table = datasets_of_other_projects(store), tables.cases
    everything = select(table.c.dataset_digest, table.c.document)
    # The first pass learns their inputs, so that the second also finds the copies of those, such as promoted rows.
    for dataset, case in _documents(store, everything.where(table.c.document.contains('"source_id"'))):
        if not case.get("erased") and (
            person.owns(case) or (dataset not in foreign and case.get("source_id") in person.row_ids)
        ):
            person.add_input(case.get("source", ""), case["input"])
            person.row_ids |= {case["source_id"]} if dataset not in foreign and case.get("source_id") else set()
    found: dict[str, set[str]] = {}
    for dataset, case in _documents(store, everything):
        if not case.get("erased") and person.owns(case):
            found.setdefault(dataset, set()).add(case["id"])
            done.file_rows += [case["source"]] if case.get("source") and not case.get("stratum") else []
        done.is_tenant |= person.mentions.occur_in(case.get("tenant"))
        done.named_cases += [case["id"]] if person.mentions.occur_in(case["id"]) else []
    for dataset, case_ids in found.items():
        case_ids |= {case.id for case in datasets.load(store, dataset) if case.variant and case.variant.of in case_ids}
    return found


def _results_that_mention(store: Store, person: Person) -> dict[str, set[str]]:
    """By run, the cases about which the target or a grader said something that names the person."""
    found: dict[str, set[str]] = {}
    for table in (tables.trials, tables.grades):
        query = select(table.c.eval_run_id, table.c.document).where(person.mentions.may_occur_in(table.c.document))
        for eval_run_id, result in _documents(store, query):
            case_id = result.pop("case_id")
            if person.mentions.occur_in(result):
                found.setdefault(eval_run_id, set()).add(case_id)
    return found


def _erase_labels(store: Store, person: Person, dry_run: bool) -> int:
    table = tables.labels
    theirs = [
        {"kind": row.kind, "subject": row.subject, "labeller": row.labeller}
        for row in store.rows(select(table))
        for label in [json.loads(row.document)]
        if person.owns(label.get("item", label)) or person.mentions.occur_in(label.get("value"))
    ]
    for key in () if dry_run else theirs:
        store.execute(delete(table).filter_by(**key))
    return len(theirs)


def _erase_cache(store: Store, person: Person, run_ids: Collection[str], dry_run: bool) -> int:
    """A reply does not say which case it is about. So all replies about production go, as do those that name the
    person, and those that were stored while one of their runs was going on."""
    cache, runs = tables.cache, tables.runs
    likely = select(cache.c.key, cache.c.document).where(person.mentions.may_occur_in(cache.c.document))
    conditions: list[ColumnElement[bool]] = [
        cache.c.key.in_([key for key, reply in _documents(store, likely) if person.mentions.occur_in(reply)])
    ]
    if run_ids or person.row_ids:
        during = and_(runs.c.eval_run_id.in_(run_ids), cache.c.created.between(runs.c.created, runs.c.finished))
        conditions += [cache.c.key.startswith(PREFIX), select(runs).where(during).exists()]
    count: int = store.value(select(func.count()).select_from(cache).where(or_(*conditions)))
    if not dry_run:
        store.execute(delete(cache).where(or_(*conditions)))
    return count


def _erase_mentions(store: Store, mentions: Mentions, done: Erased) -> int:
    """Look through every JSON column of every table, for what is left: a tenant's name, a source, a note."""
    changed = 0
    for table in tables.metadata.sorted_tables:
        columns: list[Column[Any]] = [each for each in table.columns if isinstance(each.type, Text)]
        for column in columns if table is not tables.settings else ():
            for *key, old in store.rows(select(*table.primary_key, column).where(mentions.may_occur_in(column))):
                if (new := mentions.removed_from_json(old, kept=done.named_cases)) != old:
                    where = [each == value for each, value in zip(table.primary_key, key, strict=True)]
                    store.execute(update(table).where(*where).values({column: new}))
                    changed += 1
    datasets.load.cache_clear()
    return changed


def _documents(store: Store, query: Executable) -> Iterator[tuple[str, Json]]:
    """Streams a query for a key and a document, since a store may hold more than fits in memory."""
    with store.engine.connect() as connection:
        for key, document in connection.execution_options(yield_per=1000).execute(query):
            yield key, json.loads(document)
