"""Stores the reports of the online analyses: one for each analysis, day and version of its config section."""

import json
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import TypeVar

from sqlalchemy import select

from eval_assets.model import Finding, Verdict
from eval_assets.model.scorecard import Part
from eval_assets.privacy.secrets import known
from eval_assets.store import tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import encode


class DailyReport(Part):
    """The base of the reports of the monitor, the shadow, the A/B test and the failure patterns."""

    verdict: Verdict
    findings: list[Finding]
    """One for each check. A check that could not be measured has not passed."""
    skipped: dict[str, int]
    """How many rows were left out in reading, by cause."""

    @property
    def alerts(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocking and not finding.passed]


R = TypeVar("R", bound=DailyReport)

_reports = tables.daily_reports


def save(store: Store, kind: str, day: date, digest: str, report: R) -> R:
    """Replace the day's earlier report of that version, so that a day that is run twice counts once.

    Returns the report as it was stored, with secrets removed.
    """
    document = known().scrub_json(encode(report.model_dump(mode="json")))
    key = store.shared_key(kind)
    store.put(_reports, kind=key, day=day.isoformat(), digest=digest, created=datetime.now(UTC), document=document)
    return type(report).model_validate_json(document)


def days(store: Store, kind: str) -> list[date]:
    """The days that have a report, oldest first."""
    of_kind = _reports.c.kind.in_(store.shared_keys(kind))
    query = select(_reports.c.day).where(of_kind).distinct().order_by(_reports.c.day)
    return [date.fromisoformat(row.day) for row in store.rows(query)]


def load(store: Store, kind: str, day: date, shape: type[R], digest: str | None = None) -> R | None:
    """The day's report of that version, or else its newest."""
    query = select(_reports.c.document).filter_by(day=day.isoformat()).order_by(_reports.c.created.desc())
    query = query.where(_reports.c.kind.in_(store.shared_keys(kind)))
    text = store.value((query.filter_by(digest=digest) if digest else query).limit(1))
    return shape.model_validate_json(_upgraded(text)) if text else None


def newest_before(store: Store, kind: str, day: date, shape: type[R]) -> R | None:
    """The report of the latest earlier day, of whatever version."""
    earlier = [each for each in days(store, kind) if each < day]
    return load(store, kind, earlier[-1], shape) if earlier else None


def before(store: Store, kind: str, day: date, shape: type[R], digest: str) -> Iterator[R]:
    """That version's reports of earlier days, oldest first and one at a time."""
    for earlier in days(store, kind):
        if earlier < day and (report := load(store, kind, earlier, shape, digest)):
            yield report


def _upgraded(document: str) -> str:
    """Release 0.1.0 stored no `measured` on a finding, and showed it only by the first words of the message."""
    report = json.loads(document)
    for finding in report["findings"]:
        finding.setdefault("measured", not finding["message"].startswith("Not measured"))
    return json.dumps(report)
