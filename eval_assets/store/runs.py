"""Runs, with their scorecards once they finish."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, literal, select, update

from eval_assets.errors import BadInput
from eval_assets.model import Finding, Run, Verdict
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Scorecard
from eval_assets.store import tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode, encode
from eval_assets.store.scope import UNKNOWN

_runs = tables.runs


@dataclass(frozen=True)
class Listed:
    run: Run
    verdict: Verdict | None
    """None until it finishes."""


def create(
    store: Store, run: Run, findings: Sequence[Finding], baseline: Outcomes | None, *, copy_grades: bool = False
) -> None:
    """Begin a run. One that regrades another starts with a copy of its trials, so the other stays as it was."""
    store.record_name_use()
    row = {
        "eval_run_id": run.eval_run_id,
        "project": store.project,
        "tier": run.tier,
        "dataset_digest": run.dataset_digest,
        "created": run.started,
        "document": encode(run),
        "findings": encode(list(findings), list[Finding]),
        "baseline": baseline.model_dump_json() if baseline else None,
        "calls": 0,
        "spent_usd": 0.0,
    }

    def write(connection: Connection) -> None:
        claim = store.insert(_runs).values(row).on_conflict_do_nothing().returning(_runs.c.eval_run_id)
        if connection.scalar(claim) and run.regraded_from:
            for table in (tables.trials, tables.grades) if copy_grades else (tables.trials,):
                _, *rest = table.columns
                copied = select(literal(run.eval_run_id), *rest).where(table.c.eval_run_id == run.regraded_from)
                connection.execute(table.insert().from_select(list(table.columns), copied))

    store.transaction(write)


def _column(store: Store, eval_run_id: str, name: str) -> Any:
    return store.value(select(_runs.c[name]).filter_by(eval_run_id=eval_run_id))


def _set(store: Store, eval_run_id: str, **values: Any) -> None:
    store.execute(update(_runs).filter_by(eval_run_id=eval_run_id).values(values))


def find(store: Store, eval_run_id: str) -> Run | None:
    text = _column(store, eval_run_id, "document")
    return decode(text, Run) if text else None


def get(store: Store, eval_run_id: str) -> Run:
    """The run with this id; `latest` is the newest."""
    newest = listed(store, limit=1) if eval_run_id == "latest" else []
    if run := newest[0].run if newest else find(store, eval_run_id):
        return run
    raise BadInput(f"there is no run '{eval_run_id}' in the store. `eval-assets runs` lists them.")


def listed(store: Store, *, tier: str | None = None, limit: int | None = None) -> list[Listed]:
    """Newest first."""
    query = (
        select(_runs.c.document, _runs.c.verdict).where(store.lists_run).order_by(_runs.c.created.desc()).limit(limit)
    )
    rows = store.rows(query.filter_by(tier=tier) if tier else query)
    return [Listed(decode(row.document, Run), row.verdict) for row in rows]


def adopt_earlier(store: Store, run: Run) -> None:
    """Let a named project keep the rows of unknown project, if a run among them had this run's tier and target."""
    if UNKNOWN not in store.own_projects():
        rows = store.rows(select(_runs.c.document).filter_by(project=UNKNOWN, tier=run.tier))
        if any(decode(row.document, Run).target == run.target for row in rows):
            store.put(tables.settings, name=f"adopted by {store.project}", value=run.eval_run_id)


def amend(store: Store, run: Run) -> None:
    """Record what a resume found changed, such as the gates or the commit."""
    _set(store, run.eval_run_id, document=encode(run))


def findings(store: Store, eval_run_id: str) -> list[Finding]:
    return decode(_column(store, eval_run_id, "findings"), list[Finding])


def baseline(store: Store, eval_run_id: str) -> Outcomes | None:
    """The baseline as it was when the run began, which is the one that judges it."""
    text = _column(store, eval_run_id, "baseline")
    return Outcomes.model_validate_json(text) if text else None


def with_baseline_from(store: Store, eval_run_id: str) -> list[str]:
    """The ids of the runs whose baseline names this run, as its own or as the source of some of its outputs."""
    query = select(_runs.c.eval_run_id).where(_runs.c.baseline.contains(f'"{eval_run_id}"', autoescape=True))
    return [row.eval_run_id for row in store.rows(query)]


def set_baseline(store: Store, eval_run_id: str, outcomes: Outcomes) -> None:
    _set(store, eval_run_id, baseline=outcomes.model_dump_json())


def spending(store: Store, eval_run_id: str) -> tuple[int, float]:
    """The calls made and the dollars known to be spent, over all launches of the run."""
    (row,) = store.rows(select(_runs.c.calls, _runs.c.spent_usd).filter_by(eval_run_id=eval_run_id))
    return row.calls, row.spent_usd


def failed_commit(store: Store, eval_run_id: str) -> str | None:
    """The commit that the run's failure counts against, if it does."""
    query = select(_runs.c.evaluated_commit).filter_by(eval_run_id=eval_run_id, verdict="fail")
    return store.value(query)  # type: ignore[no-any-return]


def finish(store: Store, card: Scorecard, outcomes: Outcomes, evaluated_commit: str | None) -> None:
    """Store the scorecard. A run that is scored again with the same verdict keeps its place in time.

    A failure also goes on counting against its commit, in whatever checkout it is scored again.
    """
    same = _column(store, card.eval_run_id, "verdict") == card.verdict
    _set(
        store,
        card.eval_run_id,
        verdict=card.verdict,
        finished=_runs.c.finished if same else datetime.now(UTC),
        evaluated_commit=evaluated_commit or (failed_commit(store, card.eval_run_id) if same else None),
        scorecard=card.model_dump_json(),
        outcomes=outcomes.model_dump_json(),
    )


def has_scorecard(store: Store, eval_run_id: str) -> bool:
    return _column(store, eval_run_id, "verdict") is not None


def _finished(store: Store, eval_run_id: str, name: str) -> str:
    eval_run_id = get(store, eval_run_id).eval_run_id
    if text := _column(store, eval_run_id, name):
        return str(text)
    raise BadInput(f"run {eval_run_id} has not finished. Resume it with `eval-assets run --job-id {eval_run_id}`.")


def scorecard(store: Store, eval_run_id: str) -> Scorecard:
    return Scorecard.model_validate_json(_finished(store, eval_run_id, "scorecard"))


def outcomes(store: Store, eval_run_id: str) -> Outcomes:
    return Outcomes.model_validate_json(_finished(store, eval_run_id, "outcomes"))


def finished(store: Store, tier: str) -> Iterator[Run]:
    """The tier's runs that have a scorecard, newest first."""
    query = select(_runs.c.document).where(store.owns_run, _runs.c.tier == tier, _runs.c.verdict.is_not(None))
    return (decode(row.document, Run) for row in store.rows(query.order_by(_runs.c.created.desc())))


def history(store: Store, run: Run, limit: int = 30) -> list[Scorecard]:
    """The scorecards of the tier's own runs before this one, oldest first.

    Nights go by their date, whenever they were run, and a night that was run twice counts with its newest run.
    """
    earlier: dict[str, Run] = {}
    for each in finished(store, run.tier):
        is_earlier = each.partition < run.partition if each.partition and run.partition else each.started < run.started
        if is_earlier and not each.ad_hoc:
            earlier.setdefault(each.partition or each.eval_run_id, each)
        if len(earlier) == limit and not run.partition:
            break
    in_order = sorted(earlier.values(), key=lambda each: (each.partition or "", each.started))
    return [scorecard(store, each.eval_run_id) for each in in_order[-limit:]]
