"""Takes the quoted text out of stored daily reports. Their figures stay."""

import json
from collections.abc import Callable

from sqlalchemy import ColumnElement, select, update

from eval_assets.model import Json
from eval_assets.store import Store, tables

_reports = tables.daily_reports


def remove_quotes(
    store: Store, where: ColumnElement[bool], is_to_go: Callable[[str, Json], bool], mark: str, *, dry_run: bool
) -> int:
    """Returns how many reports change.

    `is_to_go` takes a report's kind, and a shadow's row or an example of a failure pattern.
    """
    changed = 0
    for key in store.rows(select(*_reports.primary_key).where(where)):
        document = store.value(select(_reports.c.document).filter_by(**key._mapping))
        report = json.loads(document)
        for row in report.get("rows", ()):
            if is_to_go(key.kind, row):
                row |= dict.fromkeys(("input", "production", "candidate"), mark)
                row |= {name: row[name] and mark for name in ("production_error", "candidate_error")}
                row |= {"expected": None, "merged": None, "diff": {}}
        for pattern in report.get("patterns", ()):
            if any(is_to_go(key.kind, example) for example in pattern["examples"]):
                pattern["example"] = mark
        if report != json.loads(document):
            changed += 1
            if not dry_run:
                store.execute(update(_reports).filter_by(**key._mapping).values(document=json.dumps(report)))
    return changed
