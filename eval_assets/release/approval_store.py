"""Approvals. A row names the run that earned it, and the run holds the commit, the dataset and the config."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import select

from eval_assets.model import Run
from eval_assets.store import tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode

_runs = tables.runs


@dataclass(frozen=True)
class Standing:
    """The newest approved run of a commit, and the failure that came after it, if any."""

    approved_by: Run | None
    failed_by: Run | None

    @property
    def approved(self) -> bool:
        return bool(self.approved_by and not self.failed_by)

    @property
    def reason(self) -> str:
        """One sentence on why the commit is approved now, or is not. It holds no case text."""
        passed, failed = self.approved_by, self.failed_by
        if passed and failed:
            return f"Run {failed.eval_run_id} failed on it, which withdrew the approval of run {passed.eval_run_id}."
        if failed:
            return f"Run {failed.eval_run_id} failed on it."
        return f"Run {passed.eval_run_id} passed on it." if passed else "No run has approved it."


def record(store: Store, eval_run_id: str) -> None:
    store.put(tables.approvals, eval_run_id=eval_run_id, created=datetime.now(UTC))


def standing(store: Store, tier: str, commit: str) -> Standing:
    """Withdrawal is worked out here and not written down, so that no crash can leave a failed commit approved."""
    query = (
        select(_runs.c.document, _runs.c.verdict, tables.approvals.c.created.label("approved"))
        .outerjoin(tables.approvals, tables.approvals.c.eval_run_id == _runs.c.eval_run_id)
        .where(store.owns_run, _runs.c.tier == tier, _runs.c.evaluated_commit == commit)
        .order_by(_runs.c.finished.desc())
    )
    failed_by = None
    for row in store.rows(query):
        if row.verdict == "fail":
            failed_by = failed_by or decode(row.document, Run)
        elif row.verdict == "pass" and row.approved:
            return Standing(decode(row.document, Run), failed_by)
    return Standing(None, failed_by)
