"""The batches that runs have at a model's provider. A row goes once its batch has been deleted there."""

from dataclasses import dataclass

from sqlalchemy import delete, select

from eval_assets.model.batches import Submission
from eval_assets.store import results, tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode, encode

_batches = tables.batches


@dataclass(frozen=True)
class StoredBatches:
    """Those of one run. Each is saved together with what it adds to the run's calls and dollars."""

    store: Store
    eval_run_id: str

    def submissions(self) -> list[Submission]:
        rows = self.store.rows(select(_batches.c.document).filter_by(eval_run_id=self.eval_run_id))
        return sorted((decode(row.document, Submission) for row in rows), key=lambda each: each.started)

    def save(self, submission: Submission, calls: int = 0, spent_usd: float = 0.0) -> None:
        document = encode(submission)
        row = self.store.insert(_batches).values(eval_run_id=self.eval_run_id, key=submission.key, document=document)
        upsert = row.on_conflict_do_update(index_elements=list(_batches.primary_key), set_={"document": document})
        charge = {"run": self.eval_run_id, "more_calls": calls, "more_usd": spent_usd}
        self.store.transaction(lambda each: (each.execute(upsert), each.execute(results.CHARGE, charge)))

    def remove(self, submission: Submission) -> None:
        self.store.execute(delete(_batches).filter_by(eval_run_id=self.eval_run_id, key=submission.key))


def runs_with_batches(store: Store) -> list[str]:
    """Of this project."""
    has_batches = tables.runs.c.eval_run_id.in_(select(_batches.c.eval_run_id))
    return [row.eval_run_id for row in store.rows(select(tables.runs.c.eval_run_id).where(has_batches, store.owns_run))]
