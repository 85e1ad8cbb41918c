"""Hands `erasure/` what it needs of a project: its production rows, its report folders and its dataset files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import chain

from sqlalchemy import func, select

from eval_assets.cases import read_cases
from eval_assets.config import Project
from eval_assets.erasure.person import Erased, Person, erase
from eval_assets.erasure.report_files import ReportFiles
from eval_assets.erasure.retention import expire
from eval_assets.errors import BadInput
from eval_assets.model.values import fields_of
from eval_assets.privacy.people import identifiers_in, is_list_of_ids
from eval_assets.production.sampling import Sampling, window
from eval_assets.steps.batches import discard_batches
from eval_assets.store import runs, tables
from eval_assets.store.batches import runs_with_batches


@dataclass(frozen=True)
class Erasure:
    erased: Erased
    reports: dict[str, str]
    """By location, whether its reports were rewritten or deleted."""
    to_retry: list[str]
    """What failed this time, and can be finished by erasing again."""
    out_of_reach: list[str]


def erase_person(project: Project, identifiers: Sequence[str], *, dry_run: bool) -> Erasure:
    if not all(any(map(str.isalnum, each)) for each in identifiers):
        raise BadInput("VALUE has no letter or digit. Give the person's user id or e-mail address.")
    if any(map(is_list_of_ids, identifiers)):
        raise BadInput("VALUE looks like a list of ids. Give each as its own argument, with no commas.")
    store, files = project.store, _report_files(project, dry_run)
    was_redacted = project.has("production") and project.redaction_policy.enabled
    person, out_of_reach = Person(store, identifiers_in(identifiers), was_redacted=was_redacted), []
    try:
        _find_in_production(project, person)
    except BadInput as error:
        out_of_reach.append(f"Rows that release 0.1.0 stored, unless they mention the value. To find those: {error}")
    has_rows = person.has_rows
    with store.apart_from_erasures():
        erased = erase(store, person, files)
    if erased.runs and not has_rows:
        out_of_reach.append("Their other rows, and later ones. To reach those, erase their user id or e-mail address.")
    if erased.is_tenant:
        out_of_reach.append("Dagster's history, which names them as a tenant. Delete those runs in the UI.")
    to_retry = [f"{location}: {why}" for location, why in files.failed.items()]
    not_yet_deleted, foreign_batches = discard_batches(project, erased.runs_ever)
    to_retry += not_yet_deleted
    out_of_reach += foreign_batches
    if erased.log_is_in_use:
        to_retry.append("Another process is reading the SQLite store, so its write-ahead log still holds old text.")
    in_files = dict.fromkeys([*_rows_in_dataset_files(project, person)] or erased.file_rows)
    out_of_reach += [f"{place}: delete this row, and remove it from git's history." for place in in_files]
    out_of_reach += [f"{folder}: moved, deleted or on another machine. Run `erase` there." for folder in files.missing]
    if named := len(set(erased.named_cases)):
        out_of_reach.append(f"Case ids that hold the value: {named:,}. Scores and baselines refer to them.")
    out_of_reach.append(
        "Production itself, backups, exported label files, copies of reports such as CI artifacts, and what a model's "
        "provider has kept."
    )
    if not store.is_sqlite:
        out_of_reach.append("Postgres's free pages and write-ahead log, until it reuses them.")
    return Erasure(erased, files.done, to_retry, out_of_reach)


def expire_old_text(project: Project, *, dry_run: bool = False) -> Counter[str]:
    """Apply `production.keep_days`, and count what went."""
    if project.file.production is None:
        return Counter()
    files = _report_files(project, dry_run)
    counts = expire(project.store, project.file.production, files)
    for location, why in files.failed.items():
        print(f"The reports in {location} are past production.keep_days, and could not be rewritten: {why}")
    if not dry_run:
        store = project.store
        give_up_batches(project, [each for each in runs_with_batches(store) if runs.get(store, each).erased])
    return counts


def give_up_batches(project: Project, eval_run_ids: Sequence[str]) -> None:
    """Delete at the provider the batches of runs that will never be resumed, and say what could not be."""
    for problem in chain(*discard_batches(project, eval_run_ids)):
        print(problem)


def _report_files(project: Project, dry_run: bool) -> ReportFiles:
    return ReportFiles(project.store, project.home, project.file.reports, dry_run)


def _find_in_production(project: Project, person: Person) -> None:
    """Read every day that a stored sample or daily report may have drawn on."""
    days = (project.store.value(select(func.min(table.c.day))) for table in (tables.partitions, tables.daily_reports))
    if project.has("production") and (first := min(filter(None, days), default=None)):
        samplings = [tier.spec.from_production or Sampling() for tier in project.tiers.values()]
        start, _ = window(date.fromisoformat(first), max((each.days for each in samplings), default=1) + 1)
        person.find_rows(project.production.read(start, datetime.now(UTC) + timedelta(days=1)))


def _rows_in_dataset_files(project: Project, person: Person) -> Iterator[str]:
    for tier in project.tiers.values():
        with suppress(BadInput):  # a broken file must not hold up the rest
            cases = read_cases(tier.dataset, tier.columns) if tier.dataset else []
            yield from (case.source for case in cases if person.owns(fields_of(case)))
